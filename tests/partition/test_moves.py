"""The engine's moves against exact posteriors, with a likelihood written by hand."""

import itertools

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, softmax

import pymc_bnp as bnp
from pymc_bnp._numba.linking import SIGNATURE, Density
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.general import chain
from pymc_bnp.samplers.general.chain import Memory, Moves, advance
from pymc_bnp.samplers.general.density import State
from tests.monte_carlo import assert_mean, assert_partitions, posterior_case
from tests.partition.enumeration import posterior

SWEEPS = Moves(2, 0, scans=2)
Y = np.array([-1.3, -1.0, -0.2, 0.3, 0.5, 1.4])


@numba.cfunc(SIGNATURE, cache=True)
def regression(labels, atoms, constants, terms):
    """Rows of unit noise around x @ atom + offset[slot], with standard normal atoms."""
    n, n_slots, width, per_item = constants[0], constants[1], constants[2], constants[3]
    if per_item < 0:
        return 0
    size = 4 + n_slots + n * per_item * (width + 1)
    numbers = numba.carray(constants, size).view(np.float64)
    for row in range(n * per_item):
        item, start = row // per_item, 4 + n_slots + row * (width + 1)
        residual = numbers[start] - numbers[4 + labels[item]]
        for j in range(width):
            residual -= numbers[start + 1 + j] * atoms[j * n_slots + labels[item]]
        terms[item] -= 0.5 * residual**2
    for slot in range(n_slots):
        for j in range(width):
            terms[n + slot] -= 0.5 * atoms[j * n_slots + slot] ** 2 + 0.5 * np.log(2 * np.pi)
    return 1


def density_of(y, x, n_slots, offsets=0.0):
    n, per_item, width = x.shape
    numbers = np.r_[np.broadcast_to(offsets, n_slots), np.dstack([y, x]).ravel()]
    constants = np.r_[n, n_slots, width, per_item, numbers.view(np.int64)]
    return Density(regression.address, constants, np.empty(n + n_slots + 1), n, width, n_slots)


def sample(prior, y, x, moves, *, n_slots=12, draws=4000, offsets=0.0, labels=None, spread=1.0):
    """Return (1, draw, ...) labels and atoms. ``y`` is (item, row), ``x`` (item, row, column)."""
    (n, _, width), density = x.shape, density_of(y, x, n_slots, offsets)
    labels = np.zeros(n, np.int64) if labels is None else np.array(labels)
    state = State(labels, np.zeros((width, n_slots)), np.bincount(labels, minlength=n_slots))
    rng, memory, kept = np.random.default_rng(1), Memory.start(np.full(width, spread)), []

    def draw_base(count):
        return rng.normal(size=(width, count + 500))

    for draw in range(-min(draws, 300), draws):
        if prior.has_latent or not kept:
            sizes = state.sizes[state.sizes > 0]
            urn = allocation_of(prior, sizes, n_slots, rng)
        advance(density, urn, state, memory, moves, draw_base, rng, tune=draw < 0)
        kept.append((state.labels.copy(), state.atoms[:, state.labels].T))
    return [np.array(values)[None, -draws:] for values in zip(*kept, strict=True)]


def locations(y, sigma=0.4):
    y = np.reshape(y, (len(y), -1))
    return y / sigma, np.tile(np.eye(y.shape[1]), (len(y), 1, 1)) / sigma


def lines():
    """An intercept and a slope that the data leave strongly correlated."""
    x = np.array([2.0, 2.5, 3.0, 2.2, 2.8, 3.4])
    return Y[:, None] / 0.4, np.stack([np.ones(6), x], axis=1)[:, None] / 0.4


def exact(prior, y, x, cap=None, least=1):
    def log_marginal(block):
        design = x[block].reshape(-1, x.shape[2])
        covariance = design @ design.T + np.eye(len(design))
        return stats.multivariate_normal(cov=covariance).logpdf(y[block].ravel())

    return posterior(prior, len(y), log_marginal, cap, least)


@pytest.mark.parametrize(
    "moves",
    [SWEEPS, Moves(0, 6, 0.0), Moves(0, 6, 1.0), Moves(2, 3, 0.3, scans=3)],
    ids=["sweeps", "plain splits", "launched splits", "all"],
)
@pytest.mark.parametrize("problem", [locations(Y), lines()], ids=["locations", "lines"])
def test_each_move_keeps_the_posterior(moves, problem):
    prior = bnp.PitmanYor(0.7, 0.3)
    labels, _ = sample(prior, *problem, moves, draws=8000)
    assert_partitions(labels, exact(prior, *problem))


def test_sweeps_alone_match_the_reference():
    case = posterior_case("location-dp")
    labels, _ = sample(bnp.DirichletProcess(1.0), *locations(case["y"], 0.1), SWEEPS, n_slots=29)
    assert_partitions(labels, case)


PRIORS = [
    bnp.DirichletProcess(1e-5),
    bnp.DirichletProcess(1e5),
    bnp.PitmanYor(-0.2, 0.5),
    bnp.NormalizedStable(0.8),
    bnp.NormalizedGeneralizedGamma(1.0, 0.5, 1.0),
    bnp.MixtureOfFiniteMixtures(stats.randint(1, 4), 1.0),
    bnp.Gnedin(0.5),
    bnp.NormalizedLevy(lambda x: x**-1.3 * np.exp(-x), 1.0),
    bnp.ProductPartition(lambda size: size**2, by_size=True),
    bnp.ProductPartition(lambda block: 2.0 ** -np.ptp(block) / (1 + block[0])),
]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_every_prior(prior):
    problem = locations(Y[:5])
    is_slow = prior.has_latent or not prior.exchangeable
    labels, _ = sample(prior, *problem, Moves(2, 2, 0.3), draws=700 if is_slow else 3000)
    assert_partitions(labels, exact(prior, *problem))


def test_a_cohesion_that_forbids_singletons():
    prior = bnp.ProductPartition(lambda size: float(size > 1), by_size=True)
    labels, _ = sample(prior, *locations(Y), Moves(2, 4, 0.3))
    assert_partitions(labels, exact(prior, *locations(Y)))


@pytest.mark.parametrize("moves", [SWEEPS, Moves(0, 6, 0.5)], ids=["sweeps", "splits"])
def test_a_cap_conditions_the_posterior(moves):
    prior = bnp.DirichletProcess(5.0)
    labels, _ = sample(prior, *locations(Y), moves, n_slots=3)
    assert_partitions(labels, exact(prior, *locations(Y), cap=3))


@pytest.mark.parametrize("problem", [locations(Y), lines()], ids=["locations", "lines"])
def test_exchanges_keep_the_posterior_at_a_cap(problem):
    prior = bnp.PitmanYor(0.7, 0.3)
    labels, _ = sample(prior, *problem, Moves(0, 0, exchanges=10), n_slots=3, labels=[0, 1, 2] * 2)
    assert_partitions(labels, exact(prior, *problem, cap=3, least=3))


@pytest.mark.parametrize("n_slots", [3, 12])
def test_atoms_made_for_each_item_keep_the_posterior(n_slots, monkeypatch):
    monkeypatch.setattr(chain, "SHARP", 1e-9)
    prior, moves = bnp.PitmanYor(0.7, 0.3), Moves(0, 0, in_order=True, singletons=True)
    labels, _ = sample(prior, *lines(), moves, n_slots=n_slots)
    assert_partitions(labels, exact(prior, *lines(), cap=n_slots))


@pytest.mark.parametrize("moves", [SWEEPS, Moves(0, 8, 0.5)], ids=["sweeps", "splits"])
def test_slots_that_differ(moves):
    prior, offsets, (y, x) = bnp.PitmanYor(1.0, 0.2), np.linspace(-4, 5, 5), locations(Y[::2])
    labelings = np.array(list(itertools.product(range(5), repeat=3)))
    logs = []
    for z in labelings:
        covariance = (z[:, None] == z) / 0.4**2 + np.eye(3)
        likelihood = stats.multivariate_normal(offsets[z], covariance).logpdf(y[:, 0])
        logs.append(prior.log_prob(z) + gammaln(6 - len(set(z))) + likelihood)
    labels, _ = sample(prior, y, x, moves, n_slots=5, offsets=offsets, draws=6000)
    expected = np.tensordot(softmax(logs), labelings[..., None] == np.arange(5), 1)
    assert_mean(labels[..., None] == np.arange(5), expected)


def test_a_base_measure_without_a_density_is_only_drawn_from():
    prior = bnp.DirichletProcess(1.0)
    labels, _ = sample(prior, *locations(Y), Moves(2, 2, 0.5), spread=0.0)
    assert_partitions(labels, exact(prior, *locations(Y)))


@pytest.mark.parametrize("spread", [1.0, 1e-3, 1e3, 0.0])
def test_the_atom_of_one_cluster_has_its_posterior(spread):
    y, x = lines()
    covariance = np.linalg.inv(x[:, 0].T @ x[:, 0] + np.eye(2))
    mean = covariance @ x[:, 0].T @ y[:, 0]
    _, atoms = sample(bnp.DirichletProcess(1.0), y, x, SWEEPS, n_slots=1, spread=spread)
    centred = atoms[:, :, 0] - mean
    assert_mean(centred, 0.0)
    assert_mean(centred[..., None] * centred[..., None, :], covariance)
    if spread:
        # Moves along the axes would leave a correlation of 0.8 between draws.
        assert np.corrcoef(centred[0, 1:, 0], centred[0, :-1, 0])[0, 1] < 0.3


def test_without_a_likelihood_the_clusters_follow_the_prior():
    prior = bnp.DirichletProcess(100.0)
    labels, _ = sample(prior, np.zeros((50, 1)), np.zeros((50, 1, 0)), SWEEPS, n_slots=70)
    n_clusters = 1 + (np.diff(np.sort(labels)) != 0).sum(axis=-1)
    assert_mean(n_clusters[..., None] == np.arange(1, 51), prior.n_clusters_pmf(50))


@pytest.mark.parametrize("n_dims", [6, 10, 20])
def test_two_gaussians_split_in_many_dimensions(n_dims):
    groups = np.arange(60) % 2
    y = np.random.default_rng(0).normal(groups[:, None] - 0.5, 0.15, (60, n_dims))
    labels, _ = sample(bnp.DirichletProcess(1.0), *locations(y, 0.15), Moves(1, 2, 0.1), draws=50)
    assert np.all((labels[0, -1] == labels[0, -1, 0]) == (groups == 0))


@pytest.mark.parametrize("start", [[0, 1, 2, 3, 4, 5], [0, 5, 5, 9, 9, 11]])
def test_the_start_does_not_matter(start):
    prior = bnp.DirichletProcess(1.0)
    labels, _ = sample(prior, *locations(Y), SWEEPS, labels=start, draws=3000)
    assert_partitions(labels, exact(prior, *locations(Y)))


def test_one_item():
    labels, atoms = sample(bnp.DirichletProcess(1.0), *locations([2.0], 1.0), Moves(1, 2, 0.5))
    assert_mean(atoms[..., 0, 0], 1.0)
    assert len(np.unique(labels)) == 12


def test_a_failure_of_the_likelihood_is_raised():
    density = Density(regression.address, np.array([1, 1, 1, -1]), np.empty(3), 1, 1, 1)
    state = State(np.zeros(1, np.int64), np.zeros((1, 1)), np.ones(1, np.int64))
    prior, rng = bnp.DirichletProcess(1.0), np.random.default_rng(0)
    urn = allocation_of(prior, state.sizes, 1, rng)
    memory = Memory.start(np.ones(1))
    with pytest.raises(RuntimeError, match="likelihood raised"):
        advance(density, urn, state, memory, SWEEPS, lambda k: np.zeros((1, k)), rng, False)
