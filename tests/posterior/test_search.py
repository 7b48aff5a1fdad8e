import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pymc_bnp as bnp
from pymc_bnp.posterior.search import local, loops, minimize
from pymc_bnp.posterior.search.draws import Draws
from pymc_bnp.posterior.search.losses import LOSSES
from tests.posterior import slow

both_losses = pytest.mark.parametrize("loss", ["vi", "binder"])
quick = settings(max_examples=40)


def label_draws(max_items):
    shapes = st.tuples(st.integers(1, 8), st.integers(1, max_items))
    return arrays(np.int64, shapes, elements=st.integers(0, 4), fill=st.nothing())


@both_losses
@pytest.mark.parametrize("seed", range(3))
def test_nine_items_reach_the_optimum_of_brute_force(loss, seed):
    draws = slow.noisy_draws(np.random.default_rng(seed), 9, 15)
    candidates = slow.all_partitions(9)
    losses = slow.expected_loss(loss, candidates, draws)
    assert bnp.cluster(draws, loss).expected_loss == pytest.approx(losses.min())
    capped = bnp.cluster(draws, loss, max_clusters=2)
    assert capped.expected_loss == pytest.approx(losses[candidates.max(axis=1) < 2].min())


@both_losses
@quick
@given(draws=label_draws(6))
def test_any_small_draws_reach_the_optimum(loss, draws):
    found = bnp.cluster(draws, loss)
    best = slow.expected_loss(loss, slow.all_partitions(draws.shape[1]), draws).min()
    assert found.expected_loss == pytest.approx(best, abs=1e-12)
    assert slow.expected_loss(loss, found.labels, draws) == pytest.approx(best, abs=1e-12)


@both_losses
def test_local_search_reaches_the_exact_optimum(loss, monkeypatch):
    rng = np.random.default_rng(0)
    for _ in range(25):
        draws = slow.noisy_draws(rng, 13, 60, n_groups=rng.integers(2, 6), noise=rng.random() * 0.6)
        draws = draws.repeat(rng.integers(1, 4, 13), axis=1)
        monkeypatch.setattr(minimize, "MAX_EXACT_ITEMS", 13)
        exact = bnp.cluster(draws, loss).expected_loss
        monkeypatch.setattr(minimize, "MAX_EXACT_ITEMS", 0)
        assert bnp.cluster(draws, loss).expected_loss == pytest.approx(exact)


@both_losses
@pytest.mark.parametrize("pilot_items", [10, 10_000])
def test_no_move_or_merge_improves_the_estimate(loss, pilot_items, monkeypatch):
    monkeypatch.setattr(minimize, "PILOT_ITEMS", pilot_items)
    rng = np.random.default_rng(1)
    draws = slow.noisy_draws(rng, 40, 30, n_groups=5, noise=0.25)
    draws[:, :4] = rng.integers(12, size=(30, 4))
    found = bnp.cluster(draws, loss, effort=0.01)
    labels, clusters = found.labels.values, range(found.n_clusters + 1)
    moves = [np.where(np.arange(40) == i, k, labels) for i in range(40) for k in clusters]
    merges = [np.where(labels == j, k, labels) for k in clusters for j in range(k)]
    losses = slow.expected_loss(loss, moves + merges, draws)
    assert found.expected_loss == pytest.approx(losses.min())
    assert found.expected_loss < slow.expected_loss(loss, draws, draws).min()


@both_losses
@quick
@given(draws=label_draws(25), seed=st.integers(0, 100))
def test_the_names_of_labels_change_nothing(loss, draws, seed):
    names = np.random.default_rng(seed).integers(-(2**62), 2**62, size=(len(draws), 5))
    renamed = np.take_along_axis(names, draws, axis=1)
    first, second = (bnp.cluster(each, loss, effort=0.1) for each in (draws, renamed))
    assert first.labels.equals(second.labels)
    assert first.membership.equals(second.membership)


def test_a_pilot_sample_that_misses_a_small_cluster_does_not_lose_it(monkeypatch):
    monkeypatch.setattr(minimize, "PILOT_ITEMS", 50)
    rng = np.random.default_rng(2)
    truth = np.repeat([0, 1, 2], [2000, 995, 5])
    flipped = (rng.random((60, 3000)) < 0.1) & (truth < 2)
    np.testing.assert_array_equal(bnp.cluster(truth ^ flipped).labels, truth)


def test_the_estimate_may_have_more_clusters_than_any_draw():
    draws = np.random.default_rng(3).integers(4, size=(300, 100))
    assert bnp.cluster(draws, "binder").n_clusters == 100
    assert bnp.cluster(draws, "binder", max_clusters=7).n_clusters == 7


def test_a_default_cap_that_binds_is_reported(monkeypatch):
    monkeypatch.setattr(minimize, "MAX_SWEEP_WORK", 0)
    with pytest.warns(UserWarning, match="has 64 clusters.*max_clusters"):
        bnp.cluster(np.random.default_rng(3).integers(4, size=(300, 100)), "binder")


def test_labels_widen_when_a_late_draw_has_many_clusters():
    chunks = [np.zeros((2, 300), int), np.arange(300)[None, ::-1]]
    draws = Draws.from_chunks(chunks, 3, 300)
    np.testing.assert_array_equal(draws.codes.T, [[0] * 300, [0] * 300, range(300)])
    np.testing.assert_array_equal(draws.n_clusters, [1, 1, 300])


@both_losses
def test_the_bound_never_hides_the_best_move(loss):
    rng = np.random.default_rng(4)
    labels = slow.noisy_draws(rng, 30, 8, noise=0.05)
    draws, items = Draws.from_array(labels), np.arange(30)
    problem = minimize._pose(draws, LOSSES[loss], items, np.ones(30))
    for i in np.tile(items, 5):
        start = np.where(rng.random(30) < 0.2, rng.integers(6, size=30), labels[-1])
        tables = local.empty_tables(30, 7, draws.n_blocks)
        loops.assign(problem, tables, items, start)
        loops.sweep(problem, tables, np.array([i]), rng.permutation(7), np.zeros(30))
        moves = [np.where(items == i, k, start) for k in range(7)]
        losses = slow.expected_loss(loss, moves, labels)
        assert losses[tables.labels[i]] == pytest.approx(losses.min())


@pytest.fixture
def scouting(monkeypatch):
    """Have small problems scouted, on a few of their draws."""
    monkeypatch.setattr(minimize, "MIN_SCOUTED_LABELS", 0)
    monkeypatch.setattr(minimize, "MIN_SCOUTED_DRAWS", 100)


@both_losses
def test_a_scouted_search_reaches_the_exact_optimum(loss, scouting, monkeypatch):
    rng = np.random.default_rng(5)
    for _ in range(10):
        draws = slow.noisy_draws(rng, 13, 200, n_groups=rng.integers(2, 6), noise=rng.random() / 2)
        draws = draws.repeat(rng.integers(1, 4, 13), axis=1)
        monkeypatch.setattr(minimize, "MAX_EXACT_ITEMS", 13)
        exact = bnp.cluster(draws, loss).expected_loss
        monkeypatch.setattr(minimize, "MAX_EXACT_ITEMS", 0)
        assert bnp.cluster(draws, loss).expected_loss == pytest.approx(exact)
        assert bnp.cluster(draws, loss, max_clusters=2).n_clusters <= 2


def test_a_sweep_in_runs_visits_every_item(monkeypatch):
    monkeypatch.setattr(local, "MAX_SHUFFLED", 10)
    monkeypatch.setattr(local, "RUN", 7)
    draws = np.random.default_rng(3).integers(4, size=(300, 100))
    assert bnp.cluster(draws, "binder", effort=0.01).n_clusters == 100


def scattered(rng, truth, n_draws, noise):
    strays = rng.integers(truth.max() + 3, size=(n_draws, len(truth)))
    return np.where(rng.random(strays.shape) < noise, strays, truth)


@both_losses
@pytest.mark.parametrize("n_clusters", [64, 150, 500])
def test_many_plain_clusters_are_all_found(loss, n_clusters):
    truth = np.arange(n_clusters).repeat(4)
    found = bnp.cluster(scattered(np.random.default_rng(7), truth, 60, 0.05), loss)
    np.testing.assert_array_equal(found.labels, truth)
    assert found.certainty.min() > 0.7


@both_losses
@pytest.mark.parametrize("max_clusters", [None, 45, 25])
@pytest.mark.parametrize("pilot_items", [30, 10_000])
def test_no_draw_beats_the_estimate_of_many_clusters(loss, max_clusters, pilot_items, monkeypatch):
    """Neighbours on a line share items, and the draws have from 20 to 80 clusters."""
    monkeypatch.setattr(minimize, "PILOT_ITEMS", pilot_items)
    rng = np.random.default_rng(8)
    places = np.arange(80).repeat(3) + rng.normal(0, 0.3, (40, 240))
    draws = (places.clip(0, 79) * rng.uniform(0.25, 1, (40, 1))).round().astype(int)
    found = bnp.cluster(draws, loss, max_clusters=max_clusters)
    allowed = draws[[len(set(draw)) <= (max_clusters or 80) for draw in draws]]
    assert found.n_clusters <= (max_clusters or 240)
    assert found.expected_loss < slow.expected_loss(loss, allowed, draws).min()


@both_losses
@pytest.mark.parametrize("side", [10, 40])
def test_the_commoner_of_two_unrelated_partitions_wins_narrowly(loss, side, scouting):
    """A sample of the draws often favours the other."""
    rows, columns = np.divmod(np.arange(side**2), side)
    for seed in range(4):
        draws = np.random.default_rng(seed).permutation([rows] * 103 + [columns] * 97)
        np.testing.assert_array_equal(bnp.cluster(draws, loss, effort=0.1).labels, rows)


def test_a_wide_group_that_every_draw_cuts_at_random_is_one_cluster():
    assert bnp.cluster(np.random.default_rng(10).integers(40, size=(40, 3000))).n_clusters == 1
