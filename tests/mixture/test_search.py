"""The search for a table's rival clusterings while tuning, and the jumps between them."""

from collections import Counter
from functools import cache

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
from pymc_bnp.samplers.conjugate import effort, explorer
from pymc_bnp.samplers.conjugate.jumps import PROMISE, TRIES
from pymc_bnp.samplers.conjugate.repertoire import Repertoire
from pymc_bnp.samplers.conjugate.rivalries import Rivalry, rivalries_between, side_by_side
from pymc_bnp.samplers.conjugate.search import RivalSearch
from pymc_bnp.samplers.conjugate.sweep import sweep
from pymc_bnp.samplers.conjugate.view import Candidate, ChainView
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from tests.kernels.cases import wishart_with_gaps
from tests.mixture.fitting import exact_case, sample
from tests.monte_carlo import assert_mean, assert_partitions

Y = np.array([[0, 0.2], [0.3, 0], [1.5, 1], [1.2, 1.6], [3, 2], [3.3, 2.4]])
PRIOR = bnp.PitmanYor(0.5, 0.2)
SHAPE = {"mu": 1, "nu": 5}
FIXED = {**SHAPE, "psi": 1.5}


class LearnsPsi(bnp.kernels.MvNormal):
    def defaults(self, table):
        return {"psi": factor("psi", 2.0) * np.eye(2)}


def open_view(kernel, y, labels, prior=PRIOR):
    """Return a view of a chain, and a function that sweeps it."""
    kernel, rng = kernel.scaled_to(y), np.random.default_rng(0)
    points, allocation = kernel.points(y), allocation_of(prior, np.array([len(y)]), 64, rng)
    chain, filled, learner = open_chain(MixtureState(labels), kernel, points, allocation, rng)
    return ChainView(chain, filled, learner, kernel, points), lambda: sweep(chain, 5)


def labels_of(view):
    return chains.snapshot(view.chain)[0]


def blurred(before, after, shift, rng):
    """Each side gives the points' components: 0 for the rest, and -1 to leave a point out."""
    labels = np.array([before, after])
    chances = (labels[:, None] == np.arange(labels.max() + 1)[:, None]) * 1.0
    is_present = chances.any(axis=2, keepdims=True)
    is_present[:, 0] = True
    chances += rng.uniform(0, 0.35, chances.shape) * is_present
    chances *= (labels[0] >= 0) / chances.sum(axis=1, keepdims=True)
    return Rivalry.of(chances[:, 1:], np.array(shift), rng)


def stacked(jumps, rng):
    """Make one side of each rivalry three times as likely to be picked as the other."""
    return jumps.with_cards(rng.permuted(np.tile([1, 3], (len(jumps.cards), 1)), axis=1))


def assert_reversible(starts, ends):
    """Bowker's test, which shows a fault in rare jumps that averages would hide."""
    keys = ([(z[:, None] == z).tobytes() for z in each] for each in (starts, ends))
    flows = Counter(zip(*keys, strict=True))
    pairs = {tuple(sorted(pair)) for pair in flows if pair[0] != pair[1]}
    there, back = np.array([(flows[a, b], flows[b, a]) for a, b in pairs]).T
    assert there.sum() > 250
    assert stats.chi2.sf(((there - back) ** 2 / (there + back)).sum(), len(pairs)) > 1e-5


def crisp(labels):
    chances = (np.unique(labels)[:, None] == labels) * 1.0
    return Candidate(labels, np.empty(0), np.empty(0), 0.0, chances, np.empty(0))


SIX_POINTS = [
    ([1, 1, 1, 1, 1, 1], [1, 1, 2, 2, 2, 2], [-0.5]),
    ([0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 2, 2], [-0.8]),
    ([0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [-1.5]),
    ([1, 1, 2, 2, 2, 2], [1, 1, 1, 1, 2, 2], [0.3]),
]
LONG_SHIFT = [([0, 0, 0], [0, 1, 0], [-2.0])]


@pytest.mark.parametrize("sides", [SIX_POINTS, LONG_SHIFT], ids=["six points", "long shift"])
def test_jumps_keep_the_posterior_of_the_partition_and_a_learned_factor(sides):
    """Each run starts from an exact draw, so no other move can hide a fault."""
    y, rng, grid = Y[: len(sides[0][0])], np.random.default_rng(1), np.linspace(-7, 5, 121)
    kernels = (bnp.kernels.MvNormal(kappa=0.2, psi=psi, **SHAPE) for psi in np.exp(grid))
    fits = [bnp.exact.exact_mixture(PRIOR, kernel, y) for kernel in kernels]
    weights = special.softmax([fit.log_evidence for fit in fits] + stats.norm.logpdf(grid, 0, 2))
    jumps = stacked(side_by_side([blurred(*each, rng) for each in sides]), rng)
    view, _ = open_view(LearnsPsi(kappa=0.2, **SHAPE), y, np.zeros(len(y), int))
    starts, labels, logs = [], [], []
    for j in rng.choice(len(grid), 16_000, p=weights):
        start = rng.choice(np.asarray(fits[j].partitions), p=fits[j].probabilities)
        view.take_up(start.astype(np.int32), np.exp(grid[[j]]))
        view.jump(jumps, 60)
        labels.append(labels_of(view))
        logs.append(np.log(view.factors.values[0]))
        starts.append(start)
    assert_reversible(starts, labels)
    names = "n_clusters_pmf", "similarity"
    case = {name: np.tensordot(weights, [getattr(f, name) for f in fits], 1) for name in names}
    assert_partitions(np.array(labels)[None], case)
    assert_mean(np.array(logs)[None], weights @ grid)


def test_jumps_keep_the_posterior_of_the_partition_and_the_missing_values():
    rng, y, base = np.random.default_rng(3), Y.copy(), (np.ones(2), 0.2, 5.0, 1.5 * np.eye(2))
    y[[1, 2, 5], 1] = np.nan
    kernel, partitions = bnp.kernels.MvNormal(*base), bnp.exact.set_partitions(6).astype(np.int32)
    evidence = cache(lambda rows: wishart_with_gaps(*base, y[list(rows)], 0))
    blocks = ([tuple(np.flatnonzero(z == j)) for j in set(z)] for z in partitions)
    log_priors = list(map(PRIOR.log_prob, partitions))
    chances = special.softmax(np.add(log_priors, [sum(map(evidence, each)) for each in blocks]))
    sides = ([1, 1, 1, 1, 1, 1], [1, 1, 1, 2, 2, 2]), ([0, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 1])
    jumps = side_by_side([blurred(*each, [], rng) for each in sides])
    view, _ = open_view(kernel, y, np.zeros(6, int))
    points, complete = view.kernel.points(y), [0, 3, 4]
    changes, n_moved = [], 0
    for start in rng.choice(partitions, 4000, p=chances):
        # Only complete rows bear on the law of the second column given the first.
        stats = np.zeros((6, view.kernel.n_stats))
        view.kernel.accumulate(stats, points.select(complete).blocks, start[complete])
        filled = view.kernel.fill(points, rng, view.kernel.draw_atoms(stats, rng), start)
        view.take_up(start, np.empty(0), filled)
        view.jump(jumps, 60)
        end = view.survey(lambda: None, 1)
        changes.append(features(end.labels, end.filled) - features(start, filled))
        n_moved += not np.array_equal(end.filled, filled)
    assert n_moved > 1000
    assert_mean(np.array(changes)[None], 0)


def test_jumps_of_rows_with_different_gaps_are_reversible():
    """Only then does the order in which they move matter. Sweeps supply the posterior draws."""
    rng, y = np.random.default_rng(4), np.array([[4, np.nan], [np.nan, np.nan], [1, 1]])
    kernel = bnp.kernels.MvNormal(mu=1, kappa=0.2, nu=3, psi=0.5)
    jumps = side_by_side([blurred([1, 1, 1], [2, 2, 1], [], rng)])
    view, relax = open_view(kernel, y, np.zeros(3, int))
    starts, ends = [], []
    for _ in range(8000):
        relax()
        starts.append(labels_of(view))
        view.jump(jumps, 20)
        ends.append(labels_of(view))
    assert_reversible(starts, ends)


def features(labels, filled):
    """Return which points share a cluster, and how near their second values lie if they do."""
    together, second = labels[:, None] == labels, filled[0, 1, :6]
    nearness = together * np.exp(-((second[:, None] - second) ** 2))
    return np.r_[together[np.triu_indices(6, 1)], nearness.sum(axis=0), np.tanh(second - 1)]


@pytest.mark.parametrize(
    "sides",
    [
        ([1, 1, 1, 1, 0], [1, 1, 2, 2, 0]),
        ([0, 0, 0, 0, 0], [0, 1, 1, 0, 0]),
        ([1, 1, 0, 0, 0], [0, 1, 1, 2, 2]),
        ([1, 1, 1, -1, -1, -1], [2, 2, 1, -1, -1, -1]),
    ],
    ids=["split", "birth", "both", "outsiders"],
)
def test_a_jump_is_as_frequent_as_its_reverse(sides):
    rng, kernel = np.random.default_rng(2), bnp.kernels.MvNormal(kappa=0.2, **FIXED)
    y, jumps = Y[: len(sides[0])], side_by_side([blurred(*sides, [], rng)])
    fit = bnp.exact.exact_mixture(PRIOR, kernel, y)
    view, _ = open_view(kernel, y, np.zeros(len(y), int))
    starts, ends = rng.choice(np.asarray(fit.partitions, np.int32), 8000, p=fit.probabilities), []
    for start in starts:
        view.take_up(start, np.empty(0))
        view.jump(jumps, 20)
        ends.append(labels_of(view))
    assert_reversible(starts, ends)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.permutations(range(6)), st.booleans())
def test_separate_changes_make_separate_rivalries_however_clusters_are_numbered(order, reverse):
    one, other = np.repeat([[0, 0, 1, 2, 3, 3, 3], [0, 1, 2, 2, 3, 3, 3]], 10, axis=1)
    rng, pair = np.random.default_rng(0), [crisp(one), crisp(np.array(order)[other])]
    found = list(rivalries_between(*pair[:: -1 if reverse else 1], rng))
    assert sorted(each.points.tolist() for each in found) == [[*range(20)], [*range(20, 40)]]
    known = list(rivalries_between(crisp(one), crisp(other), rng))
    assert [sum(map(each.is_like, known)) for each in found] == [1, 1]


def equal_cost(n_points, n_movers, arrivals):
    return np.full(len(n_points), 1e-3)


def test_hard_jumps_are_tried_more_often_and_hopeless_ones_are_dropped():
    rng = np.random.default_rng(0)
    easy, hard, hopeless = (blurred([1, 1, 1], [1, 1, 2], [], rng) for _ in range(3))
    repertoire = Repertoire().revised([hard, hopeless, easy], equal_cost)
    repertoire.jumps.tally[:] = 1000
    repertoire.jumps.tally[..., PROMISE] = [[50], [0], [800]]
    revised = repertoire.revised([], equal_cost)
    assert list(map(id, revised.rivalries)) == [id(easy), id(hard)]
    assert revised.jumps.cards[1].min() > 10 * revised.jumps.cards[0].max()


def test_a_rare_side_is_picked_more_often():
    rivalry = blurred([1, 1, 1], [1, 1, 2], [], np.random.default_rng(0))
    repertoire = Repertoire().revised([rivalry], equal_cost)
    repertoire.jumps.tally[:] = 1000
    repertoire.jumps.tally[0, 1, TRIES] = 10
    jumps = repertoire.revised([], equal_cost).jumps
    usual, rare = np.bincount(jumps.deck)
    assert rare > 3 * usual
    assert jumps.cards.tolist() == [[usual, rare]]


def test_a_chain_takes_up_more_clusters_than_it_had_room_for():
    y = np.random.default_rng(0).normal(size=(60, 2))
    view, _ = open_view(bnp.kernels.MvNormal(kappa=1, **FIXED), y, np.zeros(60, int))
    view.take_up(labels := np.arange(60, dtype=np.int32) % 40, np.empty(0))
    expected = view.kernel.stats(view.kernel.points(y), labels)
    np.testing.assert_allclose(chains.occupied_stats(view.chain), expected)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_search_mends_a_start_that_sweeps_cannot(has_gaps):
    rng, truth = np.random.default_rng(0), np.arange(4).repeat(40)
    y = 12 * np.eye(4)[truth] + rng.normal(size=(160, 4))
    y[::9, 0] = np.nan if has_gaps else y[::9, 0]
    kernel = bnp.kernels.MvNormal(mu=0, kappa=1e-6, nu=6, psi=3)
    prior = bnp.DirichletProcess(1e-3)
    view, relax = open_view(kernel, y, truth // 2, prior)
    for _ in range(20):
        relax()
    assert labels_of(view).max() == 1
    RivalSearch(view, prior, relax, Repertoire(), rng).run(400, wanders=False)
    assert len(set(zip(labels_of(view), truth, strict=True))) == labels_of(view).max() + 1 == 4


def test_a_fit_that_searches_and_jumps_matches_enumeration(monkeypatch):
    used, run = [], Repertoire.jump
    monkeypatch.setattr(explorer, "MOST_ROUNDS", 100)
    monkeypatch.setattr(effort, "STAGE", 40)
    monkeypatch.setattr(effort, "TRIAL", 10)
    monkeypatch.setattr(effort, "MOST_MILLISECONDS", 0.6)
    monkeypatch.setattr(Repertoire, "jump", lambda *a: used.append(a[0].jumps) or run(*a))
    kernel = bnp.kernels.MvNormal(kappa=0.2, **FIXED)
    with pm.Model():
        bnp.Mixture("y", PRIOR, kernel, observed=Y)
        labels = bnp.labels(sample(400, tune=50))
    assert used[-1].tally[..., TRIES].sum() > 1000
    assert_partitions(labels, exact_case(PRIOR, kernel, Y))


@pytest.mark.parametrize(("while_searching", "is_slow"), [(3, False), (4, True)])
def test_a_trial_that_misses_what_the_search_met_shows_a_slow_chain(while_searching, is_slow):
    pace, rng = effort.Pace(), np.random.default_rng(0)
    for _ in range(effort.STAGE):
        k = 3 if pace.is_on_trial else rng.choice([3, while_searching])
        pace = pace.after([k, rng.normal()], lambda k: 1.0, n_rivals=2)
    assert pace.repeats == (effort.MOST_MILLISECONDS if is_slow else 2)
