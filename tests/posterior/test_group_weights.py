"""The law of the groups' weights, given one seating."""

import numpy as np
import pytest

import pymc_bnp as bnp
from pymc_bnp.priors.seating import Seating
from pymc_bnp.results.group_weights import Franchises
from pymc_bnp.results.measure import Measures
from tests.monte_carlo import assert_mean

# Groups 0 and 2 share the first restaurant. The shared measure has an atom that no table holds.
CODES = np.repeat([0, 1, 2], [4, 1, 3])
SEATING = Seating(*map(np.array, ([0, 0, 0, 1], [0, 1, 0, 1], [4, 2, 1, 1], [0, 1, 0])))
SHARED, NEW, DRAWS = np.array([0.5, 0.3, 0.2]), 3, 20_000
WITHIN = [bnp.DirichletProcess(0.7), bnp.PitmanYor(-0.2, 0.4), bnp.NormalizedStable(0.8)]


def measures(within, groups, across=None, detail="full", n=DRAWS):
    prior = bnp.Hierarchical(CODES, bnp.DirichletProcess(1.0), within, across)
    values = np.tile(list(prior.parameters.values()), (n, 1))
    draws = Franchises(prior, values, [SEATING] * n, np.arange(n, dtype=np.uint64))
    shared = Measures(np.full(n, 3), np.tile([5, 3, 0], n), np.tile(SHARED, n)[:, None], None)
    return draws.in_groups(shared, groups and np.array(groups), detail)


def weights(*args, **kwargs):
    """Return them as (1, draw, atom, group)."""
    found = measures(*args, **kwargs)
    return found.weights.reshape(1, len(found), 3, -1)


def chance_of_run(within, tables, atom, length):
    """Return the chance that the next rows of a restaurant all take an atom, by its urn."""
    if not length:
        return 1.0
    chances = within.predictive([size for _, size in tables])
    total = chances[-1] * SHARED[atom]
    total *= chance_of_run(within, [*tables, (atom, 1)], atom, length - 1)
    for j, (cluster, size) in enumerate(tables):
        grown = [*tables[:j], (cluster, size + 1), *tables[j + 1 :]]
        total += chances[j] * (cluster == atom) * chance_of_run(within, grown, atom, length - 1)
    return total


def moments(within, power):
    """Return the (atom, restaurant) means of a power of the weights. The last has no tables."""
    restaurants = [[(0, 4), (1, 2), (0, 1)], [(1, 1)], []]
    return np.array([[chance_of_run(within, r, k, power) for r in restaurants] for k in range(3)])


@pytest.mark.parametrize("within", WITHIN, ids=repr)
def test_moments_are_those_of_the_urn(within):
    drawn = weights(within, [0, 1, NEW])
    for power in 1, 2, 4:
        assert_mean(drawn**power, moments(within, power))
    assert_mean(drawn[..., 0] * drawn[..., 1], moments(within, 1)[:, :2].prod(axis=1))


def test_a_new_group_joins_a_block_by_the_predictive_rule():
    drawn = weights(WITHIN[0], [0, 1, 2, NEW], bnp.PitmanYor(1.0, 0.5))
    np.testing.assert_array_equal(drawn[..., 0], drawn[..., 2])
    joins = (drawn[..., :2] == drawn[..., 3:]).all(axis=2)
    assert_mean(joins, [1.5 / 4, 0.5 / 4])
    assert_mean(drawn[..., 3], moments(WITHIN[0], 1) @ [1.5 / 4, 0.5 / 4, 2 / 4])


def test_all_groups_together_are_their_means_by_size():
    expected = moments(WITHIN[1], 1) @ [7 / 8, 1 / 8, 0]
    np.testing.assert_allclose(weights(WITHIN[1], None, n=2)[0, 1, :, 0], expected)


def test_occupied_weights_are_shares_of_the_rows():
    drawn = weights(WITHIN[1], [0, 1], detail="occupied", n=1)[0, 0]
    np.testing.assert_allclose(drawn.T, [[5 / 7, 2 / 7, 0], [0, 1, 0]])


def test_each_row_chooses_by_the_weights_of_its_own_group():
    chosen = measures(WITHIN[0], [1, 0, 1]).choose(3, np.random.default_rng(0)) % 3
    assert_mean(chosen[None, :, None] == np.arange(3)[:, None], moments(WITHIN[0], 1)[:, [1, 0, 1]])
