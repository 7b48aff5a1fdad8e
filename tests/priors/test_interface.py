"""Parameters, input as users hold it, and errors."""

import dataclasses
import math

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.logprob.utils import ParameterValueError
from scipy import stats

import pymc_bnp as bnp
from tests.priors import cases
from tests.priors.cases import ALL, build


@pytest.mark.parametrize(
    ("family", "arguments", "error", "message"),
    [
        (bnp.DirichletProcess, ("G", 1), TypeError, "takes no name"),
        (bnp.PitmanYor, ("G", 1, 0.5), TypeError, "takes no name"),
        (bnp.DirichletProcess, (None,), TypeError, "concentration must be a number"),
        (bnp.DirichletProcess, (0,), ValueError, "concentration must be positive"),
        (bnp.DirichletProcess, (np.array(-1.0),), ValueError, "concentration must be positive"),
        (bnp.DirichletProcess, ([1, -1],), ValueError, "concentration must be positive"),
        (bnp.DirichletProcess, (np.nan,), ValueError, "concentration must be finite"),
        (bnp.DirichletProcess, (np.inf,), ValueError, "concentration must be finite"),
        (bnp.PitmanYor, (1, 1), ValueError, "discount must lie"),
        (bnp.PitmanYor, (-0.5, 0.5), ValueError, "concentration must exceed -discount"),
        (bnp.PitmanYor, (pt.scalar(), -0.1), ValueError, "discount must lie"),
        (bnp.PitmanYor, (-2, pt.scalar()), ValueError, "concentration must exceed -1"),
        (bnp.NormalizedStable, (0,), ValueError, "discount must lie"),
        (bnp.NormalizedGeneralizedGamma, (1, 0, 0), ValueError, "not both be 0"),
        (bnp.NormalizedGeneralizedGamma, (1, 0.5, -1), ValueError, "tilt must not be negative"),
        (bnp.Gnedin, (1,), ValueError, "gamma must lie"),
        (bnp.Gnedin, ([0.1, 0.2],), TypeError, "gamma must be a scalar"),
        (bnp.MixtureOfFiniteMixtures, (3,), TypeError, "frozen SciPy"),
        (bnp.MixtureOfFiniteMixtures, (stats.poisson,), TypeError, "frozen SciPy"),
        (bnp.MixtureOfFiniteMixtures, (stats.norm(),), TypeError, "frozen SciPy"),
        (bnp.MixtureOfFiniteMixtures, (stats.poisson(3),), ValueError, "can be 0"),
        (bnp.MixtureOfFiniteMixtures, (stats.poisson(-3, loc=1),), ValueError, "components"),
        (bnp.MixtureOfFiniteMixtures, (stats.poisson(1e9, loc=1),), ValueError, "out of reach"),
        (bnp.MixtureOfFiniteMixtures, (stats.geom(0.5), 0), ValueError, "gamma must be positive"),
        (bnp.GibbsType, (0.3, cases.pitman_yor_log_v(1, 0.25)), ValueError, "recursion.*n=1, k=1"),
        (bnp.GibbsType, (0.0, lambda n, k: 1.0), ValueError, r"log_v\(1, 1\) must be 0"),
        (bnp.GibbsType, (0.0, lambda n, k: np.nan), ValueError, "must be a number or -inf"),
        (bnp.GibbsType, (pt.scalar(), cases.two_concentrations), TypeError, "must be a number"),
        (bnp.NormalizedLevy, (lambda x: np.exp(-x),), ValueError, "infinitely many"),
        (bnp.NormalizedLevy, (lambda x: x**-2.5,), ValueError, "finite sum"),
        (bnp.NormalizedLevy, (lambda x: 1 / x,), ValueError, "finite integral"),
        (bnp.NormalizedLevy, (lambda x: -1 / x,), ValueError, "must be positive"),
        (bnp.NormalizedLevy, (lambda x: (1 + (x > 2)) * x**-1.5,), ValueError, "must be smooth"),
        (bnp.ProductPartition, (1.0,), TypeError, "must be a function"),
        (bnp.ProductPartition, (lambda block: -1,), ValueError, r"block \[0\] got -1"),
    ],
)
def test_bad_parameters(family, arguments, error, message):
    with pytest.raises(error, match=message):
        family(*arguments)


@pytest.mark.parametrize(
    ("name", "method", "arguments", "message"),
    [
        ("dirichlet", "log_eppf", ([2, -1],), "entry 1 is -1"),
        ("dirichlet", "log_eppf", ([2, 1.5],), "entry 1 is 1.5"),
        ("dirichlet", "log_prob", ([0, np.nan],), "no value at entry 1"),
        ("dirichlet", "discovery_probability", ([np.nan],), "counts must hold counts"),
        ("dirichlet", "n_clusters_pmf", (0,), "n must be a whole number"),
        ("dirichlet", "n_clusters_pmf", (10**7,), "out of reach"),
        ("dirichlet", "measure_variance", (1.5,), "p must be a probability"),
        ("dirichlet", "measure_covariance", (0.2, 0.3, 0.25), "p_both must lie"),
        ("dirichlet", "sample_measure", (stats.norm(), 0), "leftover must lie"),
        ("bounded-components", "predictive", ([1] * 5,), "no probability to 5 clusters"),
        ("bounded-components", "sample_weights", ([1] * 5, None), "no probability to 5 clusters"),
        ("gnedin", "n_components_pmf", (3, 4, 5), "k must be at most n"),
        ("heavy-components", "asymptotic_clusters", (10,), "no general formula"),
        ("levy", "n_clusters_pmf", (10_000,), "out of reach"),
        ("by-size", "predictive", ([2, 1],), "has no predictive rule"),
        ("by-size", "sample_weights", ([2, 1], None), "has no random measure"),
        ("by-members", "log_eppf", ([2, 1],), "not exchangeable"),
        ("by-members", "predictive", ([2, 1],), "predictive rule"),
        ("by-members", "n_clusters_pmf", (50,), "by_size=True.*out of reach"),
    ],
)
def test_bad_questions(name, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(build(name), method)(*arguments)


def test_gibbs_weights_are_checked_wherever_they_are_used():
    prior = bnp.GibbsType(0.0, lambda n, k: cases.two_concentrations(n, k) + 0.01 * k * (n > 50))
    with pytest.raises(ValueError, match="recursion"):
        prior.log_eppf([60, 40])


def test_an_overflowing_cohesion_names_the_remedy():
    with pytest.raises(ValueError, match="log=True"):
        bnp.ProductPartition(math.gamma, by_size=True).log_eppf([200])


@pytest.mark.parametrize(
    "sizes",
    [
        (200, 100, 1),
        np.array([200, 100, 1], dtype="uint8"),
        np.array([200, 100, 1], dtype="float32"),
        pd.Series([200, 100, 1], index=list("abc"), dtype="Int64"),
        xr.DataArray([200, 100, 1]),
    ],
)
def test_sizes_as_users_hold_them(sizes):
    assert build("stable").log_eppf(sizes) == build("stable").log_eppf([200, 100, 1])


def test_labels_are_only_names():
    prior = build("by-members")
    assert prior.log_prob([7, -1, 7]) == prior.log_prob(list("aba")) == prior.log_prob([0, 1, 0])


def test_variables_are_shown_by_name_and_bound_in_order():
    with pm.Model():
        prior = bnp.NormalizedGeneralizedGamma(pm.Gamma("a", 2, 2), 0.5, pm.Exponential("tau"))
    assert str(prior) == "NormalizedGeneralizedGamma(mass=a, discount=0.5, tilt=tau)"
    assert str(prior.bind(np.array(2.0), 3)).endswith("(mass=2, discount=0.5, tilt=3)")
    with pytest.raises(TypeError, match="PyMC variables for: mass, tilt"):
        prior.log_eppf([1])
    with pytest.raises(ValueError, match="mass must be positive"):
        prior.bind(-1.0, 1.0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        prior.discount = 0.2


@pytest.mark.parametrize("concentration", [[1.0, 2.0], pt.vector("a")])
def test_a_batch_is_no_prior_on_one_partition(concentration):
    prior = bnp.DirichletProcess(concentration)
    for use in (lambda: prior.symbolic, lambda: prior.log_eppf([1])):
        with pytest.raises(TypeError, match="concentration must be a scalar"):
            use()


@pytest.mark.parametrize("name", ALL)
def test_priors_survive_pickling(name):
    expected = build(name).log_prob([0, 0, 1])
    assert cloudpickle.loads(cloudpickle.dumps(build(name))).log_prob([0, 0, 1]) == expected


@pytest.mark.parametrize(
    "family",
    [
        bnp.DirichletProcess,
        bnp.NormalizedStable,
        bnp.Gnedin,
        lambda theta: bnp.PitmanYor(theta, 0.25),
        lambda sigma: bnp.PitmanYor(2.0, sigma),
    ],
)
def test_symbolic_eppf_and_its_gradient(family):
    x, sizes = pt.dscalar("x"), pt.vector("sizes", dtype="int16")
    value = family(x).symbolic_log_eppf(sizes)
    evaluate = pytensor.function([x, sizes], [value, pt.grad(value, x)], mode="FAST_COMPILE")
    for counts in [30_000, 0, 20_000, 1], [1], [4, 0]:
        found, slope = evaluate(0.3, counts)
        low, middle, high = (family(0.3 + h).log_eppf(counts) for h in (-1e-4, 0, 1e-4))
        assert found == pytest.approx(middle, rel=1e-12, abs=1e-12)
        assert slope == pytest.approx((high - low) / 2e-4, abs=1e-5)
    with pytest.raises(ParameterValueError), np.errstate(all="ignore"):
        evaluate(-0.3, [2, 1])


def test_no_symbolic_eppf_without_a_closed_form():
    assert build("generalized-gamma").symbolic_log_eppf(pt.lvector()) is None
