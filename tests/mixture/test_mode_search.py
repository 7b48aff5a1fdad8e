"""The search for a table's modes while tuning, and the jumps between them."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.kernels.defaults.learned import factor
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate import effort
from pymc_bnp.samplers.conjugate.jumps import Mode, ModeJumps
from pymc_bnp.samplers.conjugate.search import ModeSearch
from pymc_bnp.samplers.conjugate.sweep import sweep
from pymc_bnp.samplers.conjugate.view import ChainView
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from tests.mixture.fitting import exact_case, sample
from tests.monte_carlo import assert_mean, assert_partitions

Y = np.array([[0, 0.2], [0.3, 0], [1.5, 1], [1.2, 1.6], [3, 2], [3.3, 2.4]])
PRIOR = bnp.PitmanYor(0.5, 0.2)
FIXED = {"mu": 1, "nu": 5, "psi": 1.5}


class LearnsKappa(bnp.kernels.MvNormal):
    def defaults(self, table):
        return {"kappa": factor("kappa", 1.0, median=0.2)}


def open_view(kernel, y, labels, prior=PRIOR):
    """Return a view of a chain, a function that sweeps it, and the chain."""
    kernel, rng = kernel.scaled_to(y), np.random.default_rng(0)
    points, allocation = kernel.points(y), allocation_of(prior, np.array([len(y)]), 64, rng)
    chain, filled, learner = open_chain(MixtureState(labels), kernel, points, allocation, rng)
    return ChainView(chain, filled, learner, prior, kernel, points), lambda: sweep(chain, 5), chain


def blurred_mode(labels, log_learned, rng):
    chances = np.eye(max(labels) + 1)[labels].T + rng.uniform(
        0, 0.4, (max(labels) + 1, len(labels))
    )
    return Mode.of(0.0, chances, np.array(log_learned), rng)


def test_jumps_keep_the_posterior_of_the_partition_and_a_learned_factor():
    """Each run starts from an exact draw, so no other move can hide a fault."""
    rng, grid = np.random.default_rng(1), np.linspace(-6.5, 3.5, 101)
    kernels = (bnp.kernels.MvNormal(kappa=kappa, **FIXED) for kappa in np.exp(grid))
    fits = [bnp.exact.exact_mixture(PRIOR, kernel, Y) for kernel in kernels]
    weights = special.softmax(
        [fit.log_evidence for fit in fits] + stats.norm.logpdf(grid, np.log(0.2))
    )
    modes = [[0] * 6, [0, 0, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 2, 2]]
    jumps = ModeJumps([blurred_mode(z, [-0.4 * j], rng) for j, z in enumerate(modes)])
    view, *_ = open_view(LearnsKappa(**FIXED), Y, np.zeros(6, int))
    labels, logs, n_moved = [], [], 0
    for j in rng.choice(len(grid), 2500, p=weights):
        start = rng.choice(np.asarray(fits[j].partitions), p=fits[j].probabilities)
        view.take_up(start.astype(np.int32), np.exp(grid[[j]]))
        jumps.run(view, 5, rng)
        labels.append(view.labels)
        logs.append(np.log(view.learned[0]))
        n_moved += not np.array_equal(view.labels, start)
    assert n_moved > 500
    names = "n_clusters_pmf", "similarity"
    case = {name: np.tensordot(weights, [getattr(f, name) for f in fits], 1) for name in names}
    assert_partitions(np.array(labels)[None], case)
    assert_mean(np.array(logs)[None], weights @ grid)


def test_a_jump_is_as_frequent_as_its_reverse():
    """Bowker's test, which shows a fault in rare jumps that averages would hide."""
    rng, kernel = np.random.default_rng(2), bnp.kernels.MvNormal(kappa=0.2, **FIXED)
    fit = bnp.exact.exact_mixture(PRIOR, kernel, Y[:4])
    modes = [0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 1, 0]
    jumps = ModeJumps([blurred_mode(z, [], rng) for z in modes])
    view, *_ = open_view(kernel, Y[:4], np.zeros(4, int))
    flows, pairs = np.zeros((64, 64)), np.triu_indices(4, 1)
    for start in rng.choice(np.asarray(fit.partitions, np.int32), 6000, p=fit.probabilities):
        view.take_up(start, np.empty(0))
        jumps.run(view, 1, rng)
        codes = [(z[pairs[0]] == z[pairs[1]]) @ 2 ** np.arange(6) for z in (start, view.labels)]
        flows[*codes] += 1
    seen = np.triu(flows + flows.T, 1) > 0
    assert flows.sum() - flows.trace() > 500
    statistic = ((flows - flows.T)[seen] ** 2 / (flows + flows.T)[seen]).sum()
    assert stats.chi2.sf(statistic, seen.sum()) > 1e-5


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=6, max_size=6), st.permutations(range(4)))
def test_the_nearest_mode_ignores_how_clusters_are_numbered(labels, order):
    crisp = [np.eye(max(z) + 1)[z].T for z in ([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2])]
    jumps = ModeJumps([Mode.of(0, each, np.empty(0), np.random.default_rng(0)) for each in crisp])
    assert jumps.nearest(np.array(labels)) == jumps.nearest(np.array(order)[labels])


def test_a_chain_takes_up_more_clusters_than_it_had_room_for():
    y = np.random.default_rng(0).normal(size=(60, 2))
    view, _, chain = open_view(bnp.kernels.MvNormal(kappa=1, **FIXED), y, np.zeros(60, int))
    view.take_up(labels := np.arange(60, dtype=np.int32) % 40, np.empty(0))
    expected = view.kernel.stats(view.kernel.points(y), labels)
    np.testing.assert_allclose(chains.occupied_stats(chain), expected)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_search_mends_a_start_that_sweeps_cannot(has_gaps):
    rng, truth = np.random.default_rng(0), np.arange(4).repeat(40)
    y = 12 * np.eye(4)[truth] + rng.normal(size=(160, 4))
    y[::9, 0] = np.nan if has_gaps else y[::9, 0]
    kernel = bnp.kernels.MvNormal(mu=0, kappa=1e-6, nu=6, psi=3)
    view, relax, _ = open_view(kernel, y, truth // 2, bnp.DirichletProcess(1e-3))
    for _ in range(20):
        relax()
    assert view.labels.max() == 1
    modes, has_found = ModeSearch(view, relax, rng).improve((), 40)
    assert has_found
    assert (
        len(set(zip(view.labels, truth, strict=True))) == view.labels.max() + 1 == modes[0].k == 4
    )


def test_a_fit_that_searches_and_jumps_matches_enumeration(monkeypatch):
    tried, run = [], ModeJumps.run
    monkeypatch.setattr(effort, "DRAWS_PER_SEARCH", 2)
    monkeypatch.setattr(effort, "STAGE", 20)
    monkeypatch.setattr(effort, "TRIAL", 10)
    monkeypatch.setattr(effort, "repeats_needed", lambda *_: 2)
    monkeypatch.setattr(ModeJumps, "run", lambda *a: tried.append(len(a[0].modes)) or run(*a))
    kernel = bnp.kernels.MvNormal(kappa=0.2, **FIXED)
    with pm.Model():
        bnp.Mixture("y", PRIOR, kernel, observed=Y)
        labels = bnp.labels(sample(400))
    assert tried[-1] > 1
    assert_partitions(labels, exact_case(PRIOR, kernel, Y))


@pytest.mark.parametrize(("visited", "repeats"), [(1, 3), (2, 1)])
def test_a_trial_that_misses_a_rival_mode_shows_a_slow_chain(visited, repeats):
    pace, rng = effort.Pace(), np.random.default_rng(0)
    for _ in range(effort.STAGE):
        pace = pace.after([3, rng.integers(visited)], lambda k: 1.0, n_rivals=2)
    assert pace.repeats == repeats
