"""A model reads saved draws only if it has the categories of their fit."""

import arviz as az
import cloudpickle
import pandas as pd
import pymc as pm
import pytest

import pymc_bnp as bnp
from tests.posterior.fits import sample

PETS = ["cat", "dog", "cat", "émeu: 1"]


def build(observed, kernel=None):
    with pm.Model() as model:
        bnp.Mixture("y", bnp.DirichletProcess(1), kernel, observed=observed)
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "pets.nc"
    with build(PETS):
        sample(5).to_netcdf(path)
        return bnp.attach(az.from_netcdf(path))


@pytest.mark.parametrize(
    "other", [["ant", "bee", "cat"], pd.Categorical(PETS, ["dog", "cat", "émeu: 1"])]
)
@pytest.mark.parametrize(
    "read",
    [
        lambda idata: bnp.density(idata, ["cat"]),
        lambda idata: pm.compute_log_likelihood(idata, progressbar=False),
        lambda idata: pm.sample_posterior_predictive(idata, progressbar=False),
    ],
)
def test_other_categories_are_refused(saved, read, other):
    model = cloudpickle.loads(cloudpickle.dumps(build(other)))
    with model, pytest.raises(ValueError, match=r"the categories \['cat', 'dog', 'émeu: 1'\]"):
        read(saved)


def test_the_same_categories_or_their_codes_read_the_same_draws(saved):
    expected = bnp.density(saved, ["dog"], model=build(PETS)).values
    fewer = build(pd.Categorical(["dog"], sorted(set(PETS))))
    assert (bnp.density(saved, ["dog"], model=fewer).values == expected).all()
    codes = build([0, 1, 2], bnp.kernels.Categorical())
    assert (bnp.density(saved, [1], model=codes).values == expected).all()


def test_the_categories_of_covariates_count_too():
    def regression(levels):
        kernel = bnp.kernels.LinearRegression(pd.Categorical(levels * 2), b=1)
        return build([0.0, 1.0, 3.0, 3.1], kernel)

    with regression([4, 6]):
        idata = sample(5)
        expected = bnp.density(idata, [3], covariates=[6])
    assert bnp.density(idata, [3], covariates=[6], model=regression([4.0, 6.0])).equals(expected)
    with pytest.raises(ValueError, match=r"categories \[4, 6\], but this model has \[6, 8\]"):
        bnp.density(idata, [3], covariates=[6], model=regression([6, 8]))
