"""Each move with the labels summed out, alone, on independent draws of an exact posterior."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_bnp as bnp
from pymc_bnp.engine.nonconjugate import jumps
from pymc_bnp.engine.nonconjugate.chain import Memory, can_jump
from pymc_bnp.engine.nonconjugate.components import Components
from pymc_bnp.engine.nonconjugate.density import State
from pymc_bnp.engine.urn import UrnLink
from tests.monte_carlo import assert_mean, assert_partitions
from tests.partition.enumeration import log_joint, summarize
from tests.partition.test_moves import density_of, lines

KINDS = [("birth", "death"), ("split", "merge"), ("shift",), ("trade",)]
N_SLOTS = 60


@pytest.fixture(params=KINDS, ids=" and ".join)
def kind(request, monkeypatch):
    monkeypatch.setattr(jumps, "SHARES", dict.fromkeys(request.param, 1 / len(request.param)))


def urn_of(prior, n):
    return UrnLink(lambda k: prior.urn([n], k, np.random.default_rng(0)), N_SLOTS).compiled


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
