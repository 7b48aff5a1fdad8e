"""A Partition under a Hierarchical, as a distribution."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_bnp as bnp
from pymc_bnp.model.seats import SeatingAccess
from pymc_bnp.priors.seating import Seating
from tests.monte_carlo import assert_mean

DP = bnp.DirichletProcess
GROUPS = ["b", "a", "b"]
PYTHON = {"mode": "FAST_COMPILE"}


@pytest.mark.parametrize("across", [None, DP(1.5)])
def test_the_joint_density_sums_to_the_capped_prior_and_matches_the_draws(across):
    with pm.Model() as model:
        theta = pm.Normal("theta", 2, 1e-9)
        prior = bnp.Hierarchical(GROUPS, DP(2 * theta), bnp.PitmanYor(theta, 0.3), across)
        z = bnp.Partition("z", prior, max_clusters=2)
    seats = z.owner.op.seats(z.owner)
    logp = model.compile_logp([z, *seats], **PYTHON)
    states = [
        {"z": labels, "z_tables": tables} | ({"z_groups": blocks} if across else {})
        for labels in itertools.product(range(2), repeat=3)
        for tables in itertools.product(range(3), repeat=3)
        for blocks in [(0, 0), (0, 1), (1, 0)][: 3 if across else 1]
    ]
    points = ({name: np.int16(value) for name, value in state.items()} for state in states)
    chances = np.exp([logp(point | {"theta": np.array(2.0)}) for point in points])
    assert chances.sum() == pytest.approx(1)
    numeric, is_pair = prior.bind(4, 2), [state["z"] == (0, 0, 1) for state in states]
    expected = np.exp(numeric.log_prob([0, 0, 1])) / numeric.n_clusters_pmf(most=2).sum() / 2
    assert chances[is_pair].sum() == pytest.approx(expected)
    for rv, draws in zip([z, *seats], pm.draw([z, *seats], 600, 1, **PYTHON), strict=True):
        ties = [state[rv.name][0] == state[rv.name][-1] for state in states]
        assert_mean((draws[:, 0] == draws[:, -1])[None], chances @ ties)


def test_left_out_parts_are_learned_and_one_step_takes_every_variable():
    with pm.Model() as model:
        bnp.Partition("z", bnp.Hierarchical(GROUPS, across=DP(1)))
    names = ["z_shared_concentration", "z_within_concentration", "z_groups", "z_tables", "z"]
    assert [rv.name for rv in model.free_RVs] == names
    assert all(bnp.MacEachern.competence(rv, False) for rv in model.free_RVs)
    assert model.coords["z_group"] == ("a", "b")
    assert "z_groups, z_tables)" in model.str_repr()
    logp, start = model.compile_logp(**PYTHON), model.initial_point()
    assert np.isfinite([logp(start), logp(start | {"z": np.int16([0, 1, 2])})]).all()
    for name in "z", "z_tables":
        with pytest.raises(ValueError, match="neither can be fixed alone"):
            bnp.MacEachern(model=pm.do(model, {name: np.int16([0, 1, 2])}))


def test_a_seating_comes_back_from_a_point():
    prior = bnp.Hierarchical(np.arange(60) % 7, DP(2), DP(3), DP(2))
    with pm.Model():
        access = SeatingAccess(bnp.Partition("z", prior))
    [blocks], [tables], [labels] = prior.sample_rows(1, np.random.default_rng(1))
    seating = Seating.of_rows(prior.codes, blocks, tables, labels)
    point = {"z": labels, "z_tables": np.int16(0), "z_groups": np.int16(0)}
    access.write(point, 59 - tables, 6 - blocks)
    found = access.read(point)
    assert sorted(zip(*found[:3], strict=True)) == sorted(zip(*seating[:3], strict=True))
    np.testing.assert_array_equal(found.blocks, seating.blocks)


def test_known_labels_have_their_probability_with_the_tables_summed_out():
    with pm.Model() as model:
        bnp.Partition("z", bnp.Hierarchical(GROUPS, DP(2)), observed=["oak", "elm", "oak"])
    logp = model.compile_logp([model["z"]], **PYTHON)
    found = [logp({"z_within_concentration_log__": np.log(alpha)}) for alpha in (1, 3)]
    exact = [bnp.Hierarchical(GROUPS, DP(2), DP(alpha)).log_prob([0, 1, 0]) for alpha in (1, 3)]
    assert np.diff(found) == pytest.approx(np.diff(exact))


@pytest.mark.parametrize(
    ("groups", "arguments", "message"),
    [
        (GROUPS, {"n": 4}, "groups has 3 labels, but the Partition has 4"),
        (pd.Series(GROUPS), {"observed": pd.Series([0, 1, 1])[::-1]}, "in another order"),
        (range(9), {"max_clusters": 3}, "Leave max_clusters out"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(groups, arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        bnp.Partition("z", bnp.Hierarchical(groups, across=DP(1)), **arguments)
    assert not model.named_vars
