"""Each move with the labels summed out, alone, on independent draws of an exact posterior."""

from itertools import combinations, starmap

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_bnp as bnp
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.general import jumps
from pymc_bnp.samplers.general.chain import Memory, can_jump
from pymc_bnp.samplers.general.components import Component, Components
from pymc_bnp.samplers.general.density import State
from tests.monte_carlo import assert_mean, assert_partitions
from tests.partition.enumeration import log_joint, summarize
from tests.partition.test_moves import density_of, lines

KINDS = [("birth", "death"), ("split", "merge"), ("shift",), ("trade",)]
N_SLOTS = 60


@pytest.fixture(params=KINDS, ids=" and ".join)
def kind(request, monkeypatch):
    monkeypatch.setattr(jumps, "SHARES", dict.fromkeys(request.param, 1 / len(request.param)))


def urn_of(prior, n):
    return allocation_of(prior, np.array([n]), N_SLOTS, np.random.default_rng(0))


def describe(state, components):
    """Return summaries that an error in a move would shift."""
    sizes, atoms = state.sizes[state.sizes > 0], state.atoms[:, state.sizes > 0]
    squares, masses = (atoms**2).sum(axis=0), np.array([each.mass for each in components.all])
    of_sizes = len(sizes), np.log(sizes).sum(), sizes @ sizes
    of_masses = np.log(masses).sum(), (1 / masses).sum()
    return np.array([squares.sum(), squares @ sizes, *of_sizes, *of_masses])


def assert_stationary(prior, problem, states, directions, floor, count):
    """Move each of ``states``, and check that their summaries do not drift."""
    density, urn = density_of(*problem, N_SLOTS), urn_of(prior, len(problem[0]))
    rng, drifts = np.random.default_rng(2), []
    for state in states:
        components = Components(density, urn, directions, state, floor, rng)
        before = describe(state, components)
        jumps.Jumps(components, lambda: rng.normal(size=len(directions)), rng).run(count)
        drifts.append(components.commit() * (describe(state, components) - before))
    assert np.mean(np.array(drifts)[:, 1] != 0) > 0.1
    assert_mean([drifts], 0.0)


def state_of(labels, width, rng):
    labels = labels.astype(np.int64)
    return State(labels, rng.normal(size=(width, N_SLOTS)), np.bincount(labels, minlength=N_SLOTS))


@pytest.mark.usefixtures("kind")
def test_a_posterior_from_enumeration_is_kept():
    prior, (y, x), rng = bnp.PitmanYor(0.7, 0.3), lines(), np.random.default_rng(1)

    def log_marginal(block):
        covariance = x[block, 0] @ x[block, 0].T + np.eye(len(block))
        return stats.multivariate_normal(cov=covariance).logpdf(y[block, 0])

    partitions, logs = log_joint(prior, len(y), log_marginal)
    states = [state_of(z, 2, rng) for z in rng.choice(partitions, 400, p=softmax(logs))]
    for labels, atoms, _ in states:
        for slot in range(labels.max() + 1):
            design, values = x[labels == slot, 0], y[labels == slot, 0]
            covariance = np.linalg.inv(design.T @ design + np.eye(2))
            noise = np.linalg.cholesky(covariance) @ atoms[:, slot]
            atoms[:, slot] = covariance @ design.T @ values + noise
    assert_stationary(prior, (y, x), states, np.array([[0.9, -0.3], [0.0, 0.2]]), 0.8, 12)
    assert_partitions([[state.labels for state in states]], summarize(partitions, softmax(logs)))


@pytest.mark.usefixtures("kind")
def test_the_prior_of_many_items_is_kept():
    prior, n, rng = bnp.PitmanYor(0.3, 0.3), 400, np.random.default_rng(1)
    states = [state_of(labels, 5, rng) for labels in prior.sample_partition(n, 500, rng)]
    no_data = np.zeros((n, 0)), np.zeros((n, 0, 5))
    assert_stationary(prior, no_data, states, np.eye(5), 6.0, 24)


class PoissonComponents:
    """Stands in for `Components` with a law that is quick to draw and shows small errors."""

    floor, n_items, n_dims, mean_mass = 6.0, 400, 3, 25.0

    def __init__(self, sd, rng):
        self.sd, self.rng, self.offers = sd, rng, []
        masses = self.floor + rng.exponential(self.mean_mass, 5)
        self.all = list(map(Component, range(5), masses, rng.normal(0, sd, (5, 3))))

    def log_density(self, group):
        return -sum(m / self.mean_mass + x @ x / 2 / self.sd**2 for _, m, x in group)

    def offer(self, old, new, log_ratio, with_base):
        gone = {each.slot for each in old}
        after = [*(each for each in self.all if each.slot not in gone), *new]
        self.offers.append((old, new, self.all, after, log_ratio))
        gain = log_ratio + self.log_density(new) - self.log_density(old)
        if min(each.mass for each in new) < self.floor or gain < -self.rng.exponential():
            return False
        self.all = after
        return True


def test_shifts_allow_for_steps_that_depend_on_the_mass():
    rng, drifts = np.random.default_rng(0), []
    for _ in range(1500):
        components = PoissonComponents(0.35, rng)
        moves, before = jumps.Jumps(components, None, rng), components.all
        moves._twins_after = lambda old, new: []  # a shift does not read them
        for _ in range(20):
            moves.shift()
        drifts.append(np.log([[m for _, m, _ in group] for group in (components.all, before)]))
    assert_mean([np.sum(drifts, axis=2) @ [1, -1]], 0.0)


def traded(pair, step):
    """Map two masses and two positions, keeping the sum, the mean and the variance."""
    masses, (first, second) = pair[:2], pair[2:].reshape(2, -1)
    old, new = masses / masses.sum(), softmax(np.log(masses) + np.array([step, 0]))
    mean, gap = old @ [first, second], (second - first) * np.sqrt(old.prod() / new.prod())
    return np.r_[new * masses.sum(), mean - new[1] * gap, mean + new[0] * gap]


def test_a_trade_offers_its_jacobian_and_its_odds_of_being_chosen():
    rng, changes = np.random.default_rng(0), 0
    for _ in range(150):
        components = PoissonComponents(1.3, rng)
        moves = jumps.Jumps(components, None, rng)
        for _ in range(4):
            moves.trade()
        for old, new, before, after, log_ratio in components.offers:
            start, end = (np.r_[a.mass, b.mass, a.position, b.position] for a, b in (old, new))
            step = np.log(end[0] / end[1] * start[1] / start[0])
            np.testing.assert_allclose(traded(start, step), end)
            slopes = [traded(start + e, step) - traded(start - e, step) for e in 1e-5 * np.eye(8)]
            pairs = [sum(starmap(moves._are_twins, combinations(g, 2))) for g in (before, after)]
            expected = np.linalg.slogdet(np.divide(slopes, 2e-5))[1] + np.log(pairs[0] / pairs[1])
            assert log_ratio == pytest.approx(expected, abs=1e-6)
            changes += pairs[0] != pairs[1]
    assert changes


@pytest.mark.parametrize(
    ("prior", "spread", "expected"),
    [
        (bnp.Gnedin(0.5), [1.0], True),
        (bnp.Gnedin(0.5), [1.0, 0.0], False),
        (bnp.Gnedin(0.5), [], False),
        (bnp.ProductPartition(lambda size: size**2, by_size=True), [1.0], False),
    ],
)
def test_jumps_need_a_gibbs_prior_and_a_density(prior, spread, expected):
    assert can_jump(urn_of(prior, 9), Memory.start(np.array(spread))) == expected
