from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

from pymc_bnp.exact import bayes_estimate
from tests.exact.cases import normal_mixture, posterior

GAMMA = stats.gamma(3)
LOSSES = [
    ("quadratic", {}, lambda theta, d: (theta - d) ** 2, 3),
    ("absolute", {}, lambda theta, d: abs(theta - d), GAMMA.median()),
    ("quantile", {"q": 0.9}, lambda theta, d: (theta - d) * (0.9 - (theta < d)), GAMMA.ppf(0.9)),
    (
        "linex",
        {"a": 2},
        lambda theta, d: np.expm1(2 * (d - theta)) - 2 * (d - theta),
        1.5 * np.log(3),
    ),
    ("zero-one", {"tolerance": 1}, lambda theta, d: abs(theta - d) > 1, 1 / np.tanh(0.5)),
]


@pytest.fixture(scope="module")
def gamma():
    return posterior(GAMMA.logpdf)


@pytest.mark.parametrize(("name", "parameters", "loss", "best"), LOSSES)
def test_named_and_custom_losses_match_closed_forms(gamma, name, parameters, loss, best):
    edges = [0, best - 1, best, best + 1, 100]
    risk = sum(GAMMA.expect(lambda x: loss(x, best), lb=a, ub=b) for a, b in pairwise(edges))
    for estimate in (gamma.estimate(name, **parameters), gamma.estimate(loss)):
        assert_allclose(estimate, best, atol=1e-4)
        assert_allclose(estimate.expected_loss, risk)


@pytest.mark.parametrize(("name", "parameters", "loss", "best"), LOSSES)
def test_estimates_from_draws_minimise_the_average_loss(name, parameters, loss, best):
    draws = GAMMA.rvs((2, 200), random_state=1)
    estimate = bayes_estimate(draws, name, **parameters)
    least = loss(draws.reshape(-1, 1), np.linspace(0, 8, 4001)).mean(axis=0).min()
    assert estimate.expected_loss <= least + 1e-12
    assert_allclose(estimate.expected_loss, loss(draws, estimate.value).mean())


def test_zero_one_loss_gives_the_mode(gamma):
    estimate = gamma.estimate("0-1")
    assert_allclose([estimate, estimate.expected_loss], [2, 1])
    # Most draws are in the wide component, but the narrow one is higher.
    rng = np.random.default_rng(1)
    draws = np.append(rng.normal(1e6, 0.01, 300), rng.standard_cauchy(700))
    assert abs(bayes_estimate(draws, "zero-one") - 1e6) < 0.01


def test_linex_follows_the_mass_into_the_tail():
    normal = posterior(stats.norm(5000, 2).logpdf)
    for a in (-100, 1e-7, 100):
        estimate = normal.estimate("linex", a=a)
        assert_allclose(estimate - 5000, -2 * a, rtol=1e-4)


def test_custom_loss_need_not_be_vectorised_or_minimised_near_the_mass():
    two_modes = posterior(normal_mixture([0.25, 0.75], [0, 1000], 0.01))
    assert_allclose(two_modes.estimate(lambda theta, d: (theta - d) ** 2), 750)
    assert_allclose(
        bayes_estimate([1, 2, 3], lambda theta, d: max(d - theta - 50, theta + 50 - d)), 52
    )


def test_heavy_tails():
    cauchy = posterior(stats.cauchy(1).logpdf)
    median = cauchy.estimate("absolute")
    assert_allclose([median, median.expected_loss], [1, np.inf])
    for loss, parameters in (("quadratic", {}), ("linex", {"a": 1}), (LOSSES[0][2], {})):
        with pytest.raises(ValueError, match="does not exist"):
            cauchy.estimate(loss, **parameters)


def test_draws_as_users_hold_them():
    values = [1, 2, 6]
    dataset = xr.Dataset({"a": (("chain", "draw"), [values]), "b": (("chain", "draw"), [[0] * 3])})
    for draws in (
        values,
        pd.Series(values, dtype="Int64"),
        np.float32(values),
        dataset["a"],
        dataset[["a"]],
        pd.DataFrame({"a": values}),
    ):
        assert bayes_estimate(draws) == 3
    assert bayes_estimate(xr.DataTree.from_dict({"posterior": dataset}), var_name="a") == 3
    for draws, message in (
        (dataset, "var_name"),
        (dataset.to_dataframe(), "var_name"),
        (xr.DataArray(np.ones((2, 3)), dims=("group", "sample")), "one scalar"),
        ([], "shape"),
        ([1, np.nan], "finite"),
        (np.ones((2, 3, 4)), "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            bayes_estimate(draws)


@pytest.mark.parametrize(
    ("loss", "parameters", "message"),
    [
        ("hinge", {}, "one of quadratic"),
        ("quantile", {}, "needs q"),
        ("quantile", {"q": 1}, "needs q"),
        ("linex", {"a": 0}, "other than 0"),
        ("absolute", {"q": 0.2}, "q is not a parameter"),
        ("zero-one", {"tolerance": -1}, "tolerance"),
        (lambda theta, d: theta - d, {}, "no minimum"),
    ],
)
def test_bad_losses(loss, parameters, message):
    with pytest.raises(ValueError, match=message):
        bayes_estimate([1.0, 2.0], loss, **parameters)
