"""Envelopes, and acceptance–rejection under them."""

from typing import Any, NamedTuple

import numpy as np

from pymc_bnp.scalar.survey import ResolutionError, Survey, Target

NEGLIGIBLE = 1e-9
"""The share of the mass that a proposal may leave uncovered in the far tails."""
MIN_ACCEPTANCE = 1e-5


class EnvelopeError(ValueError):
    """The density exceeds its envelope at ``point``."""

    def __init__(self, message: str, point: float = np.nan) -> None:
        super().__init__(message)
        self.point = point


class Proposals(NamedTuple):
    """Points drawn uniformly under an envelope."""

    x: np.ndarray
    log_height: np.ndarray
    accepted: np.ndarray


class StepEnvelope:
    """A step function over the cells of a survey, continued by the survey's tails."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        tops = survey.tops()
        self._levels = tops + 2 * survey.slack(tops)
        self._widths = np.diff(survey.x)
        log_masses = np.append(
            self._levels + np.log(self._widths), [tail.log_mass for tail in survey.tails]
        )
        cumulative = np.cumsum(np.exp(log_masses - log_masses.max()))
        self._cumulative = cumulative / cumulative[-1]

    def log_height(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the log of the envelope. In a tail it is the density itself."""
        cell = np.searchsorted(self.survey.x, x, side="right") - 1
        stepped = np.append(self.survey.cells(), False)[cell]
        heights = np.append(self._levels, 0)[cell]
        if not stepped.all():
            heights[~stepped] = self.survey.target(x[~stepped])
        return heights

    def propose(self, rng: np.random.Generator, size: int) -> Proposals:
        """Draw and judge proposals. Raises EnvelopeError if any shows a violation."""
        pieces = np.searchsorted(self._cumulative, rng.random(size), side="right")
        n_cells = len(self._levels)
        cells = np.minimum(pieces, n_cells - 1)
        x = self.survey.x[cells] + rng.random(size) * self._widths[cells]
        in_tail = pieces >= n_cells
        for piece in np.unique(pieces[in_tail]):
            chosen = pieces == piece
            x[chosen] = self.survey.tails[piece - n_cells].draw(rng, chosen.sum())
        # A tail stands in for the density, which cannot be evaluated reliably there.
        proposals = _judge(
            self.survey.target, x, np.where(in_tail, np.inf, self._levels[cells]), rng
        )
        return proposals._replace(accepted=proposals.accepted | in_tail)


class ScaledProposal:
    """A proposal density times ``exp(log_bound)``; by default, times the least bound that holds.

    Proposals alone would never reveal a mode that they do not reach, so the bound is first
    checked all over the survey.
    """

    @np.errstate(all="ignore")
    def __init__(self, survey: Survey, proposal: Any, log_bound: float | None) -> None:
        if log_bound is not None and not np.isfinite(log_bound):
            raise ValueError(f"log_bound must be finite; got {log_bound}.")
        self.survey, self._proposal = survey, proposal
        log_total = np.logaddexp.reduce(survey.log_masses())
        relevant = _relevant(survey)
        x, log_density = survey.x[relevant], survey.log_density[relevant]
        log_ratios = log_density - proposal.logpdf(x)
        worst = log_ratios.argmax()
        if not log_ratios[worst] < np.inf:
            raise EnvelopeError(f"the proposal has no mass at {x[worst]:g}", x[worst])
        self.log_bound = log_ratios[worst] + 0.05 if log_bound is None else log_bound
        _check(x, log_density, self.log_height(x))
        if log_total - self.log_bound < np.log(MIN_ACCEPTANCE):
            raise ValueError(
                f"Only one proposal in 10^{(self.log_bound - log_total) / np.log(10):.3g} would be "
                f"accepted; this proposal needs a log_bound of {log_ratios[worst]:.6g}."
            )

    def log_height(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the log of the envelope."""
        return self.log_bound + self._proposal.logpdf(x)

    def propose(self, rng: np.random.Generator, size: int) -> Proposals:
        """Draw and judge proposals. Raises EnvelopeError if any shows a violation."""
        x = np.asarray(self._proposal.rvs(size=size, random_state=rng), dtype=float)
        return _judge(self.survey.target, x, self.log_height(x), rng)


Envelope = StepEnvelope | ScaledProposal
"""A function above a surveyed density, with a way to draw from it."""


def rehearsed_envelope(target: Target, points: np.ndarray) -> StepEnvelope:
    """Build an envelope for long use, rebuilding it until it passes a trial run of proposals."""
    rng = np.random.default_rng(0)
    for _ in range(8):
        envelope = StepEnvelope(Survey(target, points))
        try:
            envelope.propose(rng, 4096)
        except EnvelopeError as error:
            points = np.append(points, error.point)
        else:
            return envelope
    raise ResolutionError("its density has more spikes than the search can find")


def check_against(envelope: Envelope, survey: Survey) -> None:
    """Raise EnvelopeError unless an envelope covers what another survey found."""
    relevant = _relevant(survey)
    x = survey.x[relevant]
    _check(x, survey.log_density[relevant], envelope.log_height(x))


def _relevant(survey: Survey) -> np.ndarray:
    """Return the indices of the points that stand for some mass."""
    widths = np.diff(survey.x)
    log_masses = survey.log_density + np.log(np.append(widths, 0) + np.append(0, widths))
    return np.flatnonzero(log_masses > survey.log_masses().max() + np.log(NEGLIGIBLE))


def _judge(
    target: Target, x: np.ndarray, log_envelope: np.ndarray, rng: np.random.Generator
) -> Proposals:
    log_density = target(x)
    _check(x, log_density, log_envelope)
    log_height = log_envelope - rng.exponential(size=len(x))
    return Proposals(x, log_height, log_height < log_density)


@np.errstate(invalid="ignore")
def _check(x: np.ndarray, log_density: np.ndarray, log_envelope: np.ndarray) -> None:
    excess = log_density - log_envelope
    violated = excess > 1e-9 + 1e-13 * np.abs(log_density)
    if violated.any():
        worst = np.where(violated, excess, 0).argmax()
        raise EnvelopeError(
            f"the envelope is violated at {x[worst]:.10g}, where the log-density exceeds its "
            f"bound by {excess[worst]:.4g}",
            x[worst],
        )
