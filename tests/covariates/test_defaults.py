"""Default fits as a user makes them, and the input that is refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_bnp as bnp
from pymc_bnp.kernels.ranks import Ladder
from pymc_bnp.samplers.conjugate.guesses import with_leading_covariates
from tests.covariates.cases import sample


@pytest.fixture(scope="module")
def wide():
    """The spread follows x, and the mean a slope. Twenty more columns share a factor."""
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(200, 20)) + rng.normal(size=(200, 1))
    frame = pd.DataFrame(noise).add_prefix("noise ")
    frame["x"], frame["dose"] = rng.uniform(-1, 1, 200), rng.normal(size=200)
    y = rng.normal(2 * frame["dose"], np.where(frame["x"] < 0, 0.1, 2.0))
    with_gaps = frame.assign(x=frame["x"].mask(frame.index < 10))
    kernel = bnp.kernels.LinearRegression(frame.drop(columns="x"))
    with pm.Model() as model:
        # With censoring, the compiled kernel is that of test_moves.py.
        bnp.Mixture("y", bnp.CovariateDependent(with_gaps), kernel, observed=y, censored=0 * y)
        return sample(80, tune=80, chains=1), model, frame


def test_irrelevant_covariates_are_told_apart(wide):
    chances = bnp.relevance(wide[0], model=wide[1])
    assert set(chances.index[chances > 0.5]) == {"x", "dose"}


def test_irrelevant_covariates_do_not_drown_the_response(wide):
    idata, model, frame = wide
    new = frame[:2].assign(x=[-0.7, 0.7], dose=1.0)[frame.columns[::-1]]
    quartiles = bnp.quantile(idata, [0.25, 0.75], covariates=new, model=model)
    low, high = quartiles.median(["chain", "draw"]).values.T
    assert (high - low) / 1.349 == pytest.approx([0.1, 2.0], rel=0.3)
    assert (high + low)[0] / 2 == pytest.approx(2, abs=0.1)


def test_new_rows_need_every_covariate(wide):
    with pytest.raises(ValueError, match="lacks the columns"):
        bnp.density(wide[0], 0.0, covariates={"x": 0.5, "dose": 1.0}, model=wide[1])


def test_a_start_follows_only_covariates_that_go_with_the_response():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(300, 10))
    response = (table[:, [7]] ** 2 > 0.5) * 1.0
    found = with_leading_covariates(response, table)
    np.testing.assert_array_equal(found, np.hstack([response, table[:, [7]]]))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=60), st.floats(1e-6, 1e6))
def test_scores_are_standard_in_any_units(numbers, unit):
    column = np.array(numbers, float) ** 3
    ladder, shares = Ladder.of(column), np.unique(column, return_counts=True)[1] / len(column)
    assert np.all(np.diff(ladder.means) > 0)
    assert shares @ ladder.means == pytest.approx(0, abs=1e-9)
    assert shares @ (ladder.means**2 + ladder.variances) == pytest.approx(1)
    np.testing.assert_allclose(Ladder.of(column * unit).means, ladder.means, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("x", [1.0, 2.0]), TypeError, "takes no name"),
        (([1.0, 2.0], bnp.Hierarchical(["a", "b"])), TypeError, "cannot hold a Hierarchical"),
        (([1.0, 2.0], bnp.kernels.Normal()), TypeError, "prior must be"),
        (([1.0, 2.0], None, "normal"), TypeError, "kernel must be"),
        (([1.0, np.inf],), ValueError, "covariates"),
        (([np.nan, np.nan],), ValueError, "covariates"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        bnp.CovariateDependent(*arguments)


def test_other_rows_than_the_covariates_are_refused():
    x = pd.Series([1.0, 2.0, 4.0], ["a", "b", "c"])
    with pm.Model() as model:
        with pytest.raises(ValueError, match="covariates of the prior have 3"):
            bnp.Mixture("y", bnp.CovariateDependent(x), observed=[1.0, 2.0])
        with pytest.raises(ValueError, match="order"):
            bnp.Mixture("y", bnp.CovariateDependent(x), observed=x[::-1])
        with pytest.raises(ValueError, match="3 rows"):
            bnp.Partition("z", bnp.CovariateDependent(x), n=4)
    assert not model.named_vars
