"""Censored data as users give them."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_bnp as bnp
from tests.mixture.fitting import sample

TIMES = [1.0, 2.0, 3.0, 4.0]


@pytest.fixture(scope="module")
def yearly():
    """The trial's times, known only to the year, so that no value is exact."""
    trial = bnp.datasets.colon().iloc[::4]
    years = np.floor(trial["days"] / 365.25)
    upper = (years + 1).where(trial["recurred"])
    with pm.Model() as model:
        bnp.Mixture("y", observed=years.to_numpy(), censored={"upper": upper.to_numpy()})
        return model, sample(200), years, ~trial["recurred"]


def test_defaults_follow_the_life_table(yearly):
    model, idata, years, is_open = yearly
    table = stats.ecdf(stats.CensoredData.right_censored(years + ~is_open, is_open)).sf
    low, high = bnp.survival(idata, TIMES, model=model).quantile([0.05, 0.95], ("chain", "draw"))
    assert np.all((low < table.evaluate(TIMES)) & (table.evaluate(TIMES) < high))


def test_a_row_s_likelihood_is_the_chance_of_its_bounds(yearly, tmp_path):
    model, idata, years, is_open = yearly
    idata.isel(draw=slice(10)).to_netcdf(path := str(tmp_path / "fit.nc"))
    loaded = bnp.attach(az.from_netcdf(path), model)
    found = pm.compute_log_likelihood(
        loaded, model=model, extend_inferencedata=False, progressbar=False
    )["y"]
    beyond = [bnp.survival(loaded, at.to_numpy(), model=model).values for at in (years, years + 1)]
    expected = beyond[0] - np.where(is_open, 0, beyond[1])
    np.testing.assert_allclose(np.exp(found), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("censored", "message"),
    [
        ([1, 0], "one entry for each of the 4 rows"),
        ([1, 2, 2, 1], "as a status does in R"),
        ([0, 1, 2, 0], "True or False"),
        (list("abab"), "holds categories"),
        ([1, None, 0, 0], "missing only where the value is"),
        ([True] * 4, "Every row is censored"),
        ({"lower": TIMES}, "must have the keys"),
        ({"upper": [0, 2, 3, 5]}, "above its bound"),
        ({"left": [1, 0, 0, 0], "right": [1, 0, 0, 0]}, "both sides"),
        (pd.Series([1, 0, 0, 0], [3, 2, 1, 0]), "in another order"),
    ],
)
def test_bad_flags(censored, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        bnp.Mixture("y", observed=pd.Series(TIMES), censored=censored)
