"""The move that sums the labels out, and the few rows that guide it."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate import surrogate as surrogates
from pymc_bnp.samplers.conjugate.chain import export
from pymc_bnp.samplers.conjugate.excursion import excursion
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from tests.mixture.fitting import exact_case, sample, standard_kernel
from tests.monte_carlo import assert_mean, assert_partitions

NUMBERS, COUNTS = np.array([0.2, 0.5, 0.6, 1.4, 2.2, 2.5]), np.array([0.0, 1, 1, 4, 6, 9])
KERNELS = {
    "normal": (standard_kernel(b=0.5), NUMBERS),
    "location": (bnp.kernels.NormalLocation(sigma=0.6, mu=1, mu_sigma=2), NUMBERS),
    "log-normal": (bnp.kernels.LogNormal(mu=0, kappa=0.2, a=2, b=0.5), NUMBERS),
    "poisson": (bnp.kernels.Poisson(1.0, 0.3), COUNTS),
    "binomial": (bnp.kernels.Binomial(n=10, alpha=1, beta=1), COUNTS),
}
FLAT = bnp.kernels.NormalLocation(sigma=1, mu=0, mu_sigma=1e-9)
PRIORS = {
    "dp": bnp.DirichletProcess(0.7),
    "py": bnp.PitmanYor(0.3, 0.4),
    "at-most-three": bnp.MixtureOfFiniteMixtures(stats.randint(1, 4), gamma=0.8),
}


@pytest.fixture
def any_column_is_long(monkeypatch):
    monkeypatch.setattr(surrogates, "FEWEST_ROWS", 0)


def summarise(kernel, y):
    kernel = kernel.scaled_to(y)
    points = kernel.points(y[:, None])
    return kernel, points, surrogates.make_surrogate(kernel, points)


def excursions_alone(prior, kernel, y, floor, draws=15_000):
    """Run on a surrogate that makes too much of the low values, and misses the highest."""
    kernel, points, surrogate = summarise(kernel, y)
    poor = surrogate._replace(weights=surrogate.weights * np.linspace(1.6, 0, len(np.unique(y))))
    rng, n = np.random.default_rng(0), len(y)
    allocation = allocation_of(prior, np.array([n]), 64, rng)
    chain = open_chain(MixtureState(np.zeros(n, int)), kernel, points, allocation, rng)[0]
    labels = np.empty((1, draws, n), int)
    for draw in range(-100, draws):
        excursion(chain, poor, floor, 12)
        labels[0, draw] = export(chain, n)[2]
    return labels


@pytest.mark.usefixtures("any_column_is_long")
@pytest.mark.parametrize(
    ("kernel", "prior", "floor"),
    [
        *((kernel, "dp", 0.3) for kernel in KERNELS),
        *(("normal", prior, floor) for prior in PRIORS for floor in (0.1, 1.2)),
    ],
)
def test_excursions_match_enumeration(kernel, prior, floor):
    case = PRIORS[prior], *KERNELS[kernel]
    assert_partitions(excursions_alone(*case, floor), exact_case(*case))


@pytest.mark.usefixtures("any_column_is_long")
def test_without_information_excursions_follow_the_prior():
    # Here all components overlap, so it matters which one makes up for a birth or a death.
    prior, y = PRIORS["dp"], np.arange(30) % 3 - 1.0
    labels = excursions_alone(prior, FLAT, y, 0.5, 40_000)
    assert_mean(labels.max(axis=-1) + 1, prior.expected_clusters(len(y)))
    assert_mean((labels == labels[..., :1])[..., 1:].mean(axis=-1), prior.tie_probability())


def test_without_information_a_long_column_follows_the_prior():
    prior, n = bnp.DirichletProcess(0.8), surrogates.FEWEST_ROWS
    with pm.Model():
        bnp.Mixture("y", prior, FLAT, observed=np.arange(n) % 3 - 1.0)
        posterior = sample(400, step=bnp.MacEachern(sweeps=1, split_merges=1)).posterior
    assert_mean(posterior["y_n_clusters"], prior.expected_clusters(n))
    shares = np.arange(1, n + 1) / n
    sizes = 0.8 / (n * shares) * np.cumprod((n - np.arange(n)) / (n - np.arange(n) - 0.2))
    assert_mean(posterior["y_entropy"], -sizes @ (shares * np.log(shares)))
    assert az.ess(posterior["y_entropy"].values) > 200


@pytest.mark.parametrize("decimals", [0, 2, 12])
def test_the_surrogate_has_nearly_the_likelihood_of_the_rows(decimals):
    y = np.random.default_rng(0).standard_t(8, 100_000).round(decimals)
    surrogate = summarise(standard_kernel(), y)[2]

    def log_density(x):
        return np.logaddexp(stats.t.logpdf(x, 8), stats.norm.logpdf(x, 1, 0.4) - 3)

    # An error well under 1 leaves the acceptance rate high.
    assert abs(surrogate.weights @ log_density(surrogate.x[0]) - log_density(y).sum()) < 0.1


def test_a_column_with_gaps_has_no_surrogate():
    y = np.append(np.linspace(0, 1, surrogates.FEWEST_ROWS), np.nan)
    assert summarise(standard_kernel(), y)[2] is None
