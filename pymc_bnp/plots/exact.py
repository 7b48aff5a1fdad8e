"""Pictures of an exact posterior, and of the envelope that samples it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from pymc.blocking import PointType

from pymc_bnp.arguments import as_count, as_credibility
from pymc_bnp.plots.observed import histogram
from pymc_bnp.plots.style import (
    axes,
    legend,
    name_axes,
    next_color,
    once,
    own_label,
    percent,
)
from pymc_bnp.scalar.accept_reject import AcceptReject
from pymc_bnp.scalar.draws import scalar_draws
from pymc_bnp.scalar.posterior import ExactPosterior
from pymc_bnp.scalar.quadrature import Quadrature

Limits = tuple[float, float]


def plot_exact(
    posterior: ExactPosterior,
    idata: Any = None,
    *,
    ci_prob: float | None = None,
    estimates: Mapping[str, float] | None = None,
    xlim: Limits | None = None,
    color: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot an exact density with its highest-density region, its estimates and some draws.

    Parameters
    ----------
    posterior : ExactPosterior
        The result of ``bnp.exact_posterior``.
    idata : result of ``pm.sample``, or array_like, optional
        Draws to show as a histogram.
    ci_prob : float, optional
        The probability of the region and of the equal-tailed interval; by default ArviZ's.
    estimates : mapping of str to float, optional
        The values to mark, by label. By default the mean, if it exists, the median and the mode.
    xlim : pair of float, optional
        The range to show. By default it holds the region and the estimates, with a margin.
    color, label : optional
        By default, the next colour of the axes, and a label that says what is drawn.
    ax : Axes, optional

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     posterior = bnp.exact_posterior(pm.Gamma("theta", 3, 1))
    >>> ax = bnp.plots.plot_exact(posterior, ci_prob=0.9)
    """
    if not isinstance(posterior, ExactPosterior):
        raise TypeError(
            f"posterior must come from bnp.exact_posterior; got {type(posterior).__name__}."
        )
    prob = as_credibility(ci_prob)
    draws = None if idata is None else scalar_draws(idata, posterior.name)
    region, interval = posterior.hpd(prob), posterior.eti(prob)
    if estimates is None:
        estimates = posterior.summary(prob).iloc[0][["mean", "median", "mode"]].dropna().to_dict()
    xlim = _padded([*region.ravel(), *interval, *estimates.values()]) if xlim is None else xlim
    bulk = _bulk(posterior)
    x = _grid(xlim, np.append(np.linspace(region[:, 0], region[:, 1], 50), bulk))
    density = posterior.pdf(x)

    ax = axes(ax)
    earlier, color = (ax.axis() if ax.has_data() else None), next_color(ax, color)
    if draws is not None:
        edges = np.linspace(*xlim, int(np.clip(np.sqrt(len(draws)), 10, 100)) + 1)
        histogram(ax, draws, edges, discrete=False, label="draws")
    ax.plot(x, density, color=color, label=own_label(ax, label or "exact density"))
    inside = np.searchsorted(region[:, 0], x, "right") > np.searchsorted(region[:, 1], x, "left")
    hpd, eti = (once(ax, f"{percent(prob)} {kind}") for kind in ("HPD", "equal-tailed"))
    ax.fill_between(x, density, where=inside, color=color, alpha=0.25, label=hpd)
    ax.plot(interval, [0, 0], "^", color=color, markersize=14, label=eti)
    for k, (name, value) in enumerate(estimates.items()):
        style, text = ("--", "-.", ":")[k % 3], own_label(ax, f"{name}: {value:.6g}")
        ax.axvline(value, color=color, linestyle=style, label=text)
    top = _ceiling(density, posterior.pdf(bulk))
    if earlier:
        xlim, top = (min(xlim[0], earlier[0]), max(xlim[1], earlier[1])), max(top, earlier[3])
    return _finish(ax, posterior.name, xlim, top)


def plot_envelope(
    step: AcceptReject,
    *,
    size: int = 2000,
    point: PointType | None = None,
    xlim: Limits | None = None,
    random_seed: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a step's envelope, with the accepted points under the density and the rejected above.

    Parameters
    ----------
    step : AcceptReject
        The step for one variable. Its random state is left alone.
    size : int
        The number of fresh proposals.
    point : dict, optional
        Values of the model's other variables, in the form of ``model.initial_point()``.
    xlim : pair of float, optional
        The range to show. By default it holds 98% of the posterior, with a margin.
    random_seed : int or Generator, optional
    ax : Axes, optional

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     step = bnp.AcceptReject([pm.Gamma("theta", 3, 1)], proposal=pm.HalfCauchy.dist(3))
    >>> ax = bnp.plots.plot_envelope(step, random_seed=1)
    """
    if not isinstance(step, AcceptReject):
        raise TypeError(
            f"step must be an AcceptReject for one variable; got {type(step).__name__}."
        )
    envelope = step.envelope(point)
    survey, quadrature = envelope.survey, Quadrature(envelope.survey)
    proposals = envelope.propose(np.random.default_rng(random_seed), as_count(size, "size"))
    bulk = _bulk(quadrature)
    xlim = _padded(bulk) if xlim is None else xlim
    x = _grid(xlim, survey.x)

    def normalised(log_height: np.ndarray) -> np.ndarray:
        return np.exp(log_height - quadrature.log_total)

    ax = axes(ax)
    cover = normalised(envelope.log_height(x))
    ax.plot(x, normalised(survey.target(x)), color="C0", label=once(ax, "exact density"))
    ax.plot(x, cover, color="C1", linewidth=1, label=once(ax, "envelope"))
    for label, chosen, marker, color in (
        ("accepted", proposals.accepted, ".", "C0"),
        ("rejected", ~proposals.accepted, "x", "C3"),
    ):
        heights = normalised(proposals.log_height[chosen])
        label = f"{label}: {chosen.mean():.1%}"
        ax.scatter(proposals.x[chosen], heights, 10, color, marker=marker, alpha=0.6, label=label)
    return _finish(ax, step.var_name, xlim, _ceiling(cover, normalised(envelope.log_height(bulk))))


def _bulk(distribution: ExactPosterior | Quadrature) -> np.ndarray:
    return distribution.quantile(np.linspace(0.01, 0.99, 400))


def _padded(values: Any) -> Limits:
    lower, upper = np.min(values), np.max(values)
    return lower - 0.2 * (upper - lower), upper + 0.2 * (upper - lower)


def _grid(xlim: Limits, details: np.ndarray) -> np.ndarray:
    """Return even points, and those of the details in view: a mode may be thinner than a pixel."""
    visible = details[(xlim[0] < details) & (details < xlim[1])]
    return np.union1d(np.linspace(*xlim, 1000), visible)


def _ceiling(shown: np.ndarray, typical: np.ndarray) -> float:
    """Return a top for the vertical axis that cuts off poles."""
    usual = np.quantile(typical[typical < np.inf], 0.8)
    return 1.08 * (min(shown.max(), 4 * usual) or usual)


def _finish(ax: Axes, name: str, xlim: Limits, top: float) -> Axes:
    ax.set(xlim=xlim, ylim=(0, top))
    legend(ax)
    return name_axes(ax, name, "density")
