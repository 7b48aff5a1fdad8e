"""The weights that the samplers use, against each prior's own law of partitions."""

import numpy as np
import pytest

import pymc_bnp as bnp
from pymc_bnp.priors import Urn
from pymc_bnp.samplers import callbacks
from pymc_bnp.samplers.allocation import allocation_of, log_joins, log_new, log_split

LABELS = np.array([0, 1, 0, 2, 1, 0, 2])
SIZES = np.bincount(LABELS)
PRIORS = [
    bnp.PitmanYor(0.7, 0.3),
    bnp.ProductPartition(lambda size: 1.5 + size**2, by_size=True),
    bnp.ProductPartition(lambda block: 1.5 + np.ptp(block) + block[0]),
]


@pytest.mark.parametrize("prior", PRIORS)
def test_an_item_s_weights_are_ratios_of_the_prior(prior):
    allocation = allocation_of(prior, SIZES, 2, np.random.default_rng(0))
    weights = log_joins(allocation, LABELS, np.append(SIZES, 0))
    weights[-1] += log_new(allocation, 3)
    for item, own in enumerate(LABELS):
        moved = [np.where(np.arange(7) == item, slot, LABELS) for slot in range(4)]
        expected = [prior.log_prob(labels) - prior.log_prob(LABELS) for labels in moved]
        np.testing.assert_allclose(weights[:, item] - weights[own, item], expected, atol=1e-12)


@pytest.mark.parametrize("prior", PRIORS)
def test_the_odds_of_a_split_are_a_ratio_of_the_prior(prior):
    allocation = allocation_of(prior, SIZES, 8, np.random.default_rng(0))
    members = np.array([4, 0, 5, 1, 2])
    expected = prior.log_prob(LABELS) - prior.log_prob(LABELS // 2)
    assert log_split(allocation, 2, 3, 2, members, LABELS[members]) == pytest.approx(expected)


@pytest.mark.parametrize("urn", [Urn(np.zeros(3)), Urn(np.zeros(4), 0, np.zeros(7))])
def test_a_short_table_is_refused(urn, monkeypatch):
    monkeypatch.setattr(bnp.PitmanYor, "urn", lambda *arguments: urn)
    with pytest.raises(ValueError, match="too short"):
        allocation_of(PRIORS[0], SIZES, 4, np.random.default_rng(0))


def test_nothing_outlives_an_allocation():
    before = len(callbacks._ANSWERS)
    allocation_of(PRIORS[0], SIZES, 4, np.random.default_rng(0))
    assert len(callbacks._ANSWERS) <= before
