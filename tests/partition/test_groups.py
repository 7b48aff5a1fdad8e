"""A Partition under a Hierarchical: each move alone, and whole models, against exact answers."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.franchise.keeper import Keeper, first_seating
from pymc_bnp.samplers.general import chain
from pymc_bnp.samplers.general.chain import Memory, Moves, advance
from pymc_bnp.samplers.general.density import State
from tests.mixture import fitting
from tests.monte_carlo import assert_mean, assert_partitions, reference
from tests.partition.test_moves import SWEEPS, Y, density_of, exact, locations

DP, PY = bnp.DirichletProcess, bnp.PitmanYor
GROUPS = [1, 0, 1, 1, 0, 1]
PROBLEM = locations(Y, 0.7)
CONJUGATE = bnp.Hierarchical(GROUPS, PY(1.5, 0.3), DP(1.5))
DISCOUNTED = bnp.Hierarchical(GROUPS, PY(0.7, 0.3), PY(0.3, 0.5))
FINITE = bnp.Hierarchical(GROUPS, bnp.MixtureOfFiniteMixtures(stats.randint(1, 5), 0.7), DP(2))


def sample(prior, cycle, *, n_slots=8, labels=(0,) * 6, tables=None, reseat=False, draws=3000):
    """Return (1, draw, item) labels. The draws take the moves of ``cycle`` in turn."""
    rng, labels, density = np.random.default_rng(1), np.array(labels), density_of(*PROBLEM, n_slots)
    state = State(labels, np.zeros((1, n_slots)), np.bincount(labels, minlength=n_slots))
    keeper, seats = Keeper(prior.codes, n_slots), first_seating(prior, prior.codes, labels, rng)
    keeper.follow(prior)
    keeper.place(seats[0] if tables is None else tables, seats[1])
    keeper.restart(rng)
    fixed = density, allocation_of(DP(1), state.sizes[:1], n_slots, rng), state
    memory, kept = Memory.start(np.ones(1)), []

    def draw_base(count):
        return rng.normal(size=(1, count + 500))

    for draw in range(-100, draws):
        moves = cycle[draw % len(cycle)]
        advance(*fixed, memory, moves, draw_base, rng, draw < 0, None, keeper.franchise)
        if reseat:
            keeper.without_tables(labels.astype(np.int32), n_slots, rng)
            keeper.reseat(labels.astype(np.int32), n_slots, prior.within.concentration, rng)
        kept.append(labels.copy())
    return np.array(kept)[None, -draws:]


@pytest.mark.parametrize(("prior", "cap"), [(DISCOUNTED, 8), (FINITE, 8), (CONJUGATE, 2)])
def test_sweeps_keep_the_posterior(prior, cap):
    assert_partitions(sample(prior, [SWEEPS], n_slots=cap), exact(prior, *PROBLEM, cap))


@pytest.mark.parametrize("prior", [DISCOUNTED, FINITE])
def test_whole_tables_are_clustered_by_the_shared_prior(prior):
    tables = np.array([0, 1, 0, 2, 3, 2])
    labels = sample(prior, [Moves(2, 0, scans=0)], tables=tables)
    y, x = PROBLEM
    members = np.array([[0, 2], [1, 1], [3, 5], [4, 4]])
    is_row = np.array([[1, 1], [1, 0], [1, 1], [1, 0]])
    merged = y[members, 0] * is_row, x[members, 0] * is_row[..., None]
    assert_partitions(labels[..., members[:, 0]], exact(prior.shared, *merged))


@pytest.mark.parametrize("launched", [0.0, 1.0])
def test_splits_and_merges_keep_the_posterior(launched):
    # They keep the number of tables, which something else must change.
    splits = Moves(0, 10, launched)
    assert_partitions(sample(CONJUGATE, [splits], reseat=True), exact(CONJUGATE, *PROBLEM))
    labels = sample(DISCOUNTED, [splits, splits, SWEEPS])
    assert_partitions(labels[:, 1::3], exact(DISCOUNTED, *PROBLEM))


def test_exchanges_keep_the_posterior_at_a_cap():
    moves = Moves(0, 0, exchanges=10)
    labels = sample(CONJUGATE, [moves], n_slots=3, labels=[0, 1, 2] * 2, reseat=True)
    assert_partitions(labels, exact(CONJUGATE, *PROBLEM, cap=3, least=3))


def test_atoms_made_for_each_item_keep_the_posterior(monkeypatch):
    monkeypatch.setattr(chain, "SHARP", 1e-9)
    labels = sample(DISCOUNTED, [Moves(0, 0, in_order=True, singletons=True)])
    assert_partitions(labels, exact(DISCOUNTED, *PROBLEM))


@pytest.mark.parametrize("case", reference("groups"), ids=lambda case: case["name"])
def test_a_model_matches_the_reference(case):
    parts = {name: fitting.build_prior(spec) for name, spec in case["prior"].items()}
    kernel = case["kernel"]
    with pm.Model():
        z = bnp.Partition("z", bnp.Hierarchical(pd.Categorical(case["groups"]), **parts))
        variance = bnp.Atoms("variance", pm.InverseGamma.dist(kernel["a"], kernel["b"]), z)
        shift = bnp.Atoms("shift", pm.Normal.dist(0, kernel["kappa"] ** -0.5), z)
        pm.Normal("y", (shift * variance**0.5)[z], variance[z] ** 0.5, observed=case["y"])
        idata = fitting.sample(2000, chains=1)
        at, expected = case["predictive"].values()
        heights = bnp.density(idata, at, group=["a", "b", "c", bnp.NEW_GROUP])
    assert_mean(heights, list(expected.values()))
    posterior = idata.posterior
    assert_partitions(posterior["z"], case)
    if "across" in parts:
        of_groups = {"n_clusters_pmf": "n_group_clusters_pmf", "similarity": "group_similarity"}
        assert_partitions(posterior["z_groups"], {key: case[of] for key, of in of_groups.items()})


def test_nothing_may_depend_on_the_tables_or_the_blocks():
    with pm.Model() as model:
        bnp.Partition("z", bnp.Hierarchical(GROUPS, DP(1), DP(1), DP(1)))
        pm.Potential("few", -1.0 * model["z_n_group_clusters"])
        with pytest.raises(ValueError, match="few depends on z_groups"):
            bnp.MacEachern()


def test_splits_and_merges_alone_are_refused():
    with pm.Model():
        bnp.Partition("z", CONJUGATE)
        with pytest.raises(ValueError, match="only a sweep opens the tables"):
            bnp.MacEachern(sweeps=0)


def test_a_start_with_a_table_in_two_clusters_is_refused():
    with pm.Model() as model:
        bnp.Partition("z", CONJUGATE, initval=[0, 0, 0, 0, 0, 1])
        point = model.initial_point() | {"z_tables": np.int16([0, 1, 0, 0, 1, 0])}
        with pytest.raises(ValueError, match="rows at a table share their cluster"):
            bnp.MacEachern(initial_point=point)
