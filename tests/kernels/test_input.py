"""Covariates, trials and exposures beside their data, and counts of any size."""

from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytest
from scipy import sparse

import pymc_bnp as bnp
from pymc_bnp import kernels

PRIOR = bnp.DirichletProcess(1.0)
FRAME = pd.DataFrame({"y": [3, 0, 7, 2], "size": [10, 8, 9, 30]}, index=list("abcd"))
WITH_SIZES = [
    lambda size: kernels.Binomial(1, 1, n=size),
    lambda size: kernels.Poisson(1, 1, exposure=size),
]
WITH_COVARIATES = [
    *WITH_SIZES,
    lambda x: kernels.LinearRegression(x, 0, 1, 2, 1),
    lambda size: kernels.Product({"y": kernels.Poisson(1, 1, exposure=size)}),
]


def sample():
    options = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(20, tune=20, chains=1, random_seed=1, **options)


@pytest.mark.parametrize("build", WITH_COVARIATES)
@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.reset_index(drop=True), FRAME.set_axis([1, 1, 2, 2])]
)
def test_the_same_index_in_another_order_is_refused(build, frame):
    y, size = frame["y"], frame["size"]
    with pm.Model(), pytest.raises(ValueError, match="has the index of observed, in another order"):
        bnp.Mixture("y", PRIOR, build(size.iloc[::-1]), observed=y)
    build(size).scaled_to(y)
    build(size.iloc[::-1].to_numpy()).scaled_to(y)
    build(size.iloc[::-1]).scaled_to({"y": y.to_numpy()})


@pytest.mark.parametrize("build", WITH_COVARIATES[:3])
def test_covariates_may_be_any_frame(build):
    expected, frame = build(FRAME["size"]).log_marginal(FRAME["y"]), pl.from_pandas(FRAME)
    for size in frame["size"], frame.select("size").to_arrow(), sparse.csr_array(FRAME[["size"]]):
        assert build(size).log_marginal(frame["y"]) == expected


def test_new_rows_may_be_any_frame_but_not_in_another_order():
    y, size = FRAME[["y"]], FRAME[["size"]]
    with pm.Model():
        bnp.Mixture("y", PRIOR, WITH_SIZES[1](size), observed=pl.from_pandas(y))
        idata = sample()
        expected = bnp.density(idata, y, covariates=size)
        for hold in pl.from_pandas, pl.LazyFrame, sparse.csr_array:
            assert bnp.density(idata, hold(y), covariates=hold(size)).equals(expected)
        with pytest.raises(ValueError, match="covariates has the index of at, in another order"):
            bnp.density(idata, y, covariates=size.iloc[::-1])


@pytest.mark.parametrize("build", WITH_SIZES)
def test_sizes_are_matched_to_columns_by_name(build):
    counts, sizes = pd.DataFrame({"u": [1, 2], "v": [3, 0]}), pd.DataFrame({"u": [5, 6], "v": 70})
    assert build(sizes[["v", "u"]]).log_marginal(counts) == build(sizes.values).log_marginal(counts)


@pytest.mark.parametrize("build", WITH_SIZES)
def test_a_size_may_be_missing_where_its_count_is(build):
    counts = [[3, np.nan], [np.nan, 4], [20, 1]]
    sizes = np.array([[50, 60], [np.nan, 55], [48, 70]])
    assert build(sizes).log_marginal(counts) == build(np.nan_to_num(sizes, nan=9)).log_marginal(
        counts
    )
    with pytest.raises(ValueError, match=r"row 1, column 0: .* only where the count is"):
        build(sizes).log_marginal(np.nan_to_num(counts))
    with pm.Model():
        bnp.Mixture("y", PRIOR, build(sizes), observed=counts)
        idata = sample()
        with pytest.warns(UserWarning, match="no count can be drawn"):
            gaps = bnp.impute(idata)
        with pytest.warns(UserWarning, match="no count can be drawn"):
            new = pm.sample_posterior_predictive(idata, progressbar=False).posterior_predictive
    assert gaps["y_0"].isnull().all()
    assert gaps["y_1"].notnull().all()
    assert (np.isnan(new["y"].values) == np.isnan(sizes)).all()


@pytest.mark.parametrize("hold", [np.array, pytensor.shared])
@pytest.mark.parametrize("kernel", [kernels.Poisson(1, 1e-10), kernels.Binomial(1, 1, n=10**10)])
def test_counts_beyond_32_bits_do_not_wrap(kernel, hold):
    counts = np.random.default_rng(0).poisson(5e9, 10)
    with pm.Model():
        bnp.Mixture("y", PRIOR, kernel, observed=hold(counts))
        idata = sample()
        new = pm.sample_posterior_predictive(idata, progressbar=False).posterior_predictive
    np.testing.assert_array_equal(idata.observed_data["y"], counts)
    np.testing.assert_allclose(new["y"].median(), 5e9, rtol=1e-4)


def log_factorial(n):
    """Stirling's series, which at such sizes is exact to 1e-25."""
    n = Decimal(int(n))
    return (n + Decimal("0.5")) * n.ln() - n + Decimal(2 * np.pi).ln() / 2 + 1 / (12 * n)


@pytest.mark.parametrize("total", [1e10, 1e12, 0.99e14])
def test_the_evidence_of_large_counts_keeps_its_stated_accuracy(total):
    counts = np.random.default_rng(0).poisson(total / 50, 50)
    with localcontext(prec=40):
        exact = log_factorial(counts.sum()) - sum(map(log_factorial, counts))
        exact += (
            Decimal(50 / total).ln() - (counts.sum().item() + 1) * (50 + Decimal(50 / total)).ln()
        )
    found = kernels.Poisson(1, 50 / total).log_marginal(counts)
    assert abs(found - float(exact)) < 1e-14 * total


@pytest.mark.parametrize(
    "kernel", [kernels.Poisson(), kernels.Binomial(n=10**14), kernels.Multinomial()]
)
def test_counts_beyond_that_accuracy_are_refused(kernel):
    with pytest.raises(ValueError, match="rounding errors would decide"):
        kernel.scaled_to([[1e14, 1e13]])


def test_labels_may_be_any_frame():
    draws = np.array([[0, 0, 1], [0, 1, 1]])
    assert (
        bnp.similarity(pl.DataFrame(draws, orient="row")).values == bnp.similarity(draws).values
    ).all()
