"""Acceptance–rejection on plain functions."""

import numpy as np
import pytest
from scipy import stats

from pymc_bnp.scalar.envelope import (
    EnvelopeError,
    ScaledProposal,
    StepEnvelope,
    check_against,
    rehearsed_envelope,
)
from pymc_bnp.scalar.survey import Survey
from tests.exact.cases import KNOWN, assert_follows, normal_mixture, target
from tests.monte_carlo import assert_mean

NORMAL = Survey(target(stats.norm.logpdf))


@pytest.mark.parametrize("thorough", [True, False])
@pytest.mark.parametrize("name", sorted(KNOWN.keys() - {"steep poles"}))
def test_accepted_points_follow_the_density(name, thorough):
    known = KNOWN[name]
    envelope = StepEnvelope(Survey(target(known.logpdf), [known.ppf(0.8)], thorough=thorough))
    proposals = envelope.propose(np.random.default_rng(1), 50_000)
    assert_follows(proposals.x[proposals.accepted], known.cdf)
    assert proposals.accepted.mean() > 0.65


def test_mass_within_rounding_of_a_pole_is_drawn_next_to_it():
    known = KNOWN["steep poles"]
    proposals = StepEnvelope(Survey(target(known.logpdf))).propose(np.random.default_rng(1), 50_000)
    draws, x = proposals.x[proposals.accepted], np.array([1e-120, 1e-20, 0.5, 1 - 1e-12])
    assert np.all((draws > 0) & (draws < 1))
    assert_mean(draws[None, :, None] < x, known.cdf(x))


def test_proposals_reveal_a_violation_and_the_rehearsal_repairs_it():
    x = NORMAL.x[NORMAL.x > 0.5][:2]
    lower, upper = x[0] + np.diff(x) * 0.1, x[0] + np.diff(x) * 0.9
    bump = target(lambda x: stats.norm.logpdf(x) + 3 * ((lower < x) & (x < upper)))
    with pytest.raises(EnvelopeError, match="violated at"):
        StepEnvelope(Survey(bump)).propose(np.random.default_rng(1), 50_000)
    rehearsed_envelope(bump, np.empty(0)).propose(np.random.default_rng(1), 50_000)


def test_audit_finds_a_missed_mode():
    spiked = Survey(target(normal_mixture([1, 1], [0, 50], [1, 1e-6])), [50])
    check_against(StepEnvelope(NORMAL), NORMAL)
    with pytest.raises(EnvelopeError):
        check_against(StepEnvelope(NORMAL), spiked)


def test_scaled_proposal_accepts_one_in_m():
    log_bound = 0.5 * np.log(2 * np.pi / np.e)
    proposals = ScaledProposal(NORMAL, stats.cauchy(), log_bound).propose(
        np.random.default_rng(1), 50_000
    )
    assert_follows(proposals.x[proposals.accepted], stats.norm.cdf)
    assert_mean(proposals.accepted[None], np.exp(-log_bound))
    assert 0 <= ScaledProposal(NORMAL, stats.cauchy(), None).log_bound - log_bound < 0.1


@pytest.mark.parametrize(
    ("proposal", "log_bound", "message"),
    [
        (stats.cauchy(), 0.4, "violated"),
        (stats.norm(0, 0.5), 8, "violated"),
        (stats.expon(), 5, "no mass at -"),
        (stats.cauchy(), 100, "one proposal in"),
        (stats.cauchy(), np.nan, "log_bound"),
    ],
)
def test_bad_proposals_are_refused_before_any_draw(proposal, log_bound, message):
    with pytest.raises(ValueError, match=message):
        ScaledProposal(NORMAL, proposal, log_bound)
