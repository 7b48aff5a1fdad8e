"""Every move against a posterior that is known exactly."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp._numba.numerics import reflect_log_gamma
from pymc_bnp.samplers.conjugate import sampler
from pymc_bnp.steps import mixture_chain, mixture_start
from tests.mixture.fitting import (
    GALAXIES,
    build_kernel,
    build_prior,
    exact_case,
    sample,
    standard_kernel,
)
from tests.monte_carlo import assert_mean, assert_partitions, posterior_case, reference

MOVES = {
    "default": {},
    "sweep": {"sweeps": 3, "split_merges": 0},
    "split-merge": {"sweeps": 0, "split_merges": 40},
}
CASES = ["location-dp", *(f"normal-{number}" for number in range(7))]
Y = np.array(posterior_case("normal-0")["y"])
FLAT = bnp.kernels.NormalLocation(sigma=1, mu=0, mu_sigma=1e-9)
"""Under this kernel the data say nothing, so the partition follows its prior."""


def fit_labels(prior, kernel, y, draws=3000, initval=None, **step):
    with pm.Model():
        bnp.Mixture("y", prior, kernel, observed=y, initval=initval)
        return bnp.labels(sample(draws, step=bnp.MacEachern(**step))).values


@pytest.fixture
def rash_forecasts(monkeypatch):
    """Start them at two points, with ceilings so low that they decide most proposals."""
    monkeypatch.setattr(sampler, "PATIENCE", 1)
    monkeypatch.setattr(sampler, "MARGIN", 0.5)


@pytest.mark.parametrize("moves", ["sweep", "split-merge"])
@pytest.mark.parametrize("name", CASES)
def test_moves_match_enumeration(name, moves):
    case = posterior_case(name)
    prior, kernel = build_prior(case["prior"]), build_kernel(case["kernel"])
    assert_partitions(fit_labels(prior, kernel, case["y"], **MOVES[moves]), case)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("rash_forecasts")
def test_proposals_that_stop_early_match_enumeration(name):
    case = posterior_case(name)
    prior, kernel = build_prior(case["prior"]), build_kernel(case["kernel"])
    assert_partitions(fit_labels(prior, kernel, case["y"], **MOVES["split-merge"]), case)


@pytest.mark.parametrize("name", CASES)
def test_the_default_moves_and_the_density_match_enumeration(name):
    case = posterior_case(name)
    with pm.Model():
        bnp.Mixture("y", build_prior(case["prior"]), build_kernel(case["kernel"]), observed=Y)
        # In a tail, a few draws make up the mean. The error is known only once there are many.
        idata = sample(10_000)
        assert_mean(bnp.density(idata, case["predictive"]["at"]), case["predictive"]["density"])
        assert_partitions(bnp.labels(idata).values, case)


@pytest.mark.parametrize("algorithm", ["escobar-west", "neal2", "neal3", "neal8"])
@pytest.mark.parametrize("name", ["location-dp", "normal-2"])
def test_classic_algorithms_match_enumeration(name, algorithm):
    case = posterior_case(name)
    prior, kernel = build_prior(case["prior"]), build_kernel(case["kernel"])
    assert_partitions(fit_labels(prior, kernel, Y, algorithm=algorithm, sweeps=5), case)


@pytest.mark.parametrize("moves", ["sweep", "split-merge"])
@pytest.mark.parametrize(
    "prior",
    [
        bnp.NormalizedLevy(lambda x: np.exp(-x) / x**1.3, mass=2.0),
        bnp.ProductPartition(lambda size: size**2.0 * (size <= 3), by_size=True),
        bnp.ProductPartition(lambda block: 2.0 ** -float(block[-1] - block[0]) * (1 + block[0])),
        bnp.ProductPartition(lambda block: float(block[-1] - block[0] == len(block) - 1)),
        bnp.MixtureOfFiniteMixtures(stats.randint(1, 3), gamma=0.5),
        bnp.GibbsType(0.0, lambda n, k: k * np.log(3) - special.gammaln(3 + n) + np.log(2)),
    ],
    ids=["levy", "size-limit", "by-members", "contiguous", "at-most-two", "own-weights"],
)
@pytest.mark.usefixtures("rash_forecasts")
def test_other_priors_match_enumeration(prior, moves):
    y, kernel = Y[[0, 2, 4, 5, 7]], standard_kernel(b=1.0)
    counts = {"sweep": (1, 0), "split-merge": (0, 6)}[moves]
    labels = fit_labels(prior, kernel, y, 1200, sweeps=counts[0], split_merges=counts[1])
    assert_partitions(labels, exact_case(prior, kernel, y))


@pytest.mark.parametrize("concentration", [1e-5, 1, 1e5])
def test_extreme_concentrations_match_enumeration(concentration):
    prior, kernel = bnp.DirichletProcess(concentration), standard_kernel()
    assert_partitions(fit_labels(prior, kernel, Y[:8]), exact_case(prior, kernel, Y[:8]))


def test_odds_that_leave_single_precision_match_enumeration():
    # Each lone point is e^100 times likelier under its own atom than under any alternative.
    prior, y = bnp.DirichletProcess(1e44), np.array([0.0, 1e-45, 3e-45, 1.0, 1e-44])
    kernel = bnp.kernels.NormalLocation(sigma=2e-45, mu=0, mu_sigma=1)
    labels = fit_labels(prior, kernel, y, **MOVES["sweep"])
    assert_partitions(labels, exact_case(prior, kernel, y))


@pytest.mark.parametrize("start", [[7, 7, 7, 7], [0, 1, 2, 3], [0, 5, 5, 9]])
def test_any_start_gives_the_same_posterior(start):
    prior, kernel, y = bnp.DirichletProcess(1), standard_kernel(), Y[3:7]
    assert_partitions(fit_labels(prior, kernel, y, 1500, start), exact_case(prior, kernel, y))


@pytest.mark.parametrize(
    ("prior", "n", "step"),
    [
        (bnp.DirichletProcess(100), 50, {}),
        (bnp.PitmanYor(1, 0.8), 100, {}),
        (bnp.DirichletProcess(900), 400, {"sweeps": 1, "split_merges": 5}),
        (bnp.DirichletProcess(0.3), 1500, {"sweeps": 4, "split_merges": 8}),
    ],
)
def test_without_information_the_clusters_follow_the_prior(prior, n, step):
    # These span several blocks, outgrow the slots and the urn's table, and fill whole batches.
    with pm.Model():
        bnp.Mixture("y", prior, FLAT, observed=np.zeros(n))
        idata = sample(600, step=bnp.MacEachern(**step))
        labels = bnp.labels(idata).values
    k = idata.posterior["y_n_clusters"].values
    np.testing.assert_array_equal(labels.max(axis=-1) + 1, k)
    assert_mean(k, prior.expected_clusters(n))
    assert_mean((k - prior.expected_clusters(n)) ** 2, prior.std_clusters(n) ** 2)
    assert_mean(labels[..., 0] == labels[..., -1], prior.tie_probability())


@pytest.mark.parametrize("case", reference("galaxies"), ids=["dp", "py"])
def test_galaxies_match_bnpmix(case):
    with pm.Model():
        prior, kernel = build_prior(case["prior"]), build_kernel(case["kernel"])
        bnp.Mixture("y", prior, kernel, observed=GALAXIES)
        idata = sample(8000)
        density = bnp.density(idata.isel(draw=slice(1000)), case["predictive"]["at"])
    k = idata.posterior["y_n_clusters"].values
    assert_mean(k, case["n_clusters_mean"], case["n_clusters_mcse"])
    values, pmf = np.array([(int(k), p) for k, p in case["n_clusters_pmf"].items()]).T
    assert_mean(k[..., None] == values, pmf, reference_error=5e-5)  # the rounding of the table
    assert_mean(density, case["predictive"]["density"])


def test_labels_drawn_on_request_match_enumeration(monkeypatch):
    monkeypatch.setattr(mixture_chain, "MOST_STORED_LABELS", 0)
    case = posterior_case("normal-1")
    with pm.Model():
        bnp.Mixture("y", build_prior(case["prior"]), build_kernel(case["kernel"]), observed=Y)
        idata = sample(3000)
        labels = bnp.labels(idata).values
    assert_partitions(labels, case)
    np.testing.assert_array_equal(labels.max(axis=-1) + 1, idata.posterior["y_n_clusters"])
    assert np.all(labels[..., 1:] <= np.maximum.accumulate(labels, axis=-1)[..., :-1] + 1)


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(mixture_start, "LARGE", 0)
    monkeypatch.setattr(mixture_start, "FIRST_SUBSET", 2)


@pytest.mark.usefixtures("everything_is_large")
def test_the_path_for_large_data_matches_enumeration():
    case = posterior_case("normal-1")
    prior, kernel = build_prior(case["prior"]), build_kernel(case["kernel"])
    assert_partitions(fit_labels(prior, kernel, Y, 1200, **MOVES["sweep"]), case)


@pytest.mark.parametrize("shape", [0.2, 0.51, 1, 2.01, 7.5, 1e6])
def test_reflection_keeps_the_gamma_law_and_overshoots(shape):
    rng = np.random.default_rng(0)
    before = np.log(rng.gamma(shape, size=40_000))
    after = np.array([reflect_log_gamma(value, shape, rng) for value in before])
    assert stats.kstest(np.exp(after), stats.gamma(shape).cdf).pvalue > 1e-4
    assert_mean((after - before)[None], 0.0)
    assert np.corrcoef(before, after)[0, 1] < (-0.5 if shape > 2 else 0.9)
