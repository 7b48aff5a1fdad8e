"""Pictures of a random measure and of its distribution function."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pymc_bnp.arguments import as_count
from pymc_bnp.plots.style import NEUTRAL, axes, band_label, legend, next_color, once, own_label
from pymc_bnp.priors import DiscreteMeasure, MeasurePosterior, Prior
from pymc_bnp.priors.conjugate import as_numbers
from pymc_bnp.priors.measure import base_cdf, draw_atoms
from pymc_bnp.priors.pitman_yor import PitmanYorFamily

MAX_STEMS = 2000


def plot_measure(measure: DiscreteMeasure, *, ax: Axes | None = None, **kwargs: Any) -> Axes:
    """Plot a draw of a random measure: a stem at each atom, as tall as its weight.

    Parameters
    ----------
    measure : DiscreteMeasure
        From ``sample_measure``. Its 2,000 heaviest stems are drawn.
    ax : Axes, optional
    **kwargs
        For ``Axes.vlines``.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> from scipy import stats
    >>> ax = plot_measure(bnp.DirichletProcess(5.0).sample_measure(stats.norm(), random_seed=1))
    """
    if not isinstance(measure, DiscreteMeasure):
        raise TypeError(f"measure must come from prior.sample_measure(base); got {measure!r}.")
    if measure.atoms.ndim != 1:
        raise ValueError(f"Stems need scalar atoms; these have shape {measure.atoms.shape[1:]}.")
    # Under a discrete base, atoms coincide.
    atoms, which = np.unique(measure.atoms, return_inverse=True)
    weights = np.bincount(which, measure.weights)
    shown = np.sort(np.argsort(weights)[-MAX_STEMS:])

    ax = axes(ax)
    kwargs["color"] = next_color(ax, kwargs.get("color"))
    stems = ax.vlines(atoms[shown], 0, weights[shown], **kwargs)
    stems.sticky_edges.y.append(0)
    ax.set(xlabel="atom", ylabel="weight")
    if "label" in kwargs:
        legend(ax)
    return ax


def plot_measure_cdf(
    law: Prior | MeasurePosterior,
    base: Any = None,
    *,
    at: Any = None,
    draws: int = 10,
    ci_prob: float | None = None,
    simultaneous: bool = False,
    random_seed: Any = None,
    color: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot draws of a random measure's CDF, with the base measure's.

    A Dirichlet, Pitman-Yor or stable process also gets a credible band, and a posterior its mean
    and the empirical CDF.

    Parameters
    ----------
    law : Prior or MeasurePosterior
        A prior, or the result of ``prior.posterior(observations, base)``.
    base : SciPy or PyMC distribution
        The base measure of a prior. A posterior has its own.
    at : array_like, optional
        Where to evaluate. By default, across the base measure and the observations.
    draws : int, default 10
        How many curves to draw.
    ci_prob : float, optional
        The probability of the band; by default ArviZ's.
    simultaneous : bool, default False
        Whether the band holds whole curves, and not each point in turn.
    random_seed : int or Generator, optional
    color, label : optional
        By default, the next colour of the axes, and a label that says what is drawn.
    ax : Axes, optional

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> from scipy import stats
    >>> posterior = bnp.DirichletProcess(2.0).posterior([0.3, 1.1, 1.1, 2.0], stats.norm())
    >>> ax = plot_measure_cdf(posterior, ci_prob=0.9, random_seed=1)
    """
    if not isinstance(law, MeasurePosterior if base is None else Prior):
        raise TypeError("Pass a prior with its base, or a posterior alone.")
    rng, draws = np.random.default_rng(random_seed), as_count(draws, "draws", minimum=0)
    law = law.posterior([], base) if isinstance(law, PitmanYorFamily) else law
    base, seen = (law.base, law.atoms) if isinstance(law, MeasurePosterior) else (base, np.empty(0))
    x = _grid(base, seen, rng) if at is None else np.unique(as_numbers(at, "at"))
    curves = [_sample_cdf(law, base, x, rng) for _ in range(draws)]

    ax = axes(ax)
    color = next_color(ax, color)
    steps: dict[str, Any] = {"drawstyle": "steps-post"}
    for i, curve in enumerate(curves):
        text = None if i or (label and len(seen)) else own_label(ax, label or "draws")
        ax.plot(x, curve, color=color, alpha=0.4, lw=0.7, label=text, **steps)
    if isinstance(law, MeasurePosterior):
        band = law.cdf(x, ci_prob, simultaneous, rng)
        text = once(ax, band_label(band.ci_prob, simultaneous))
        ax.fill_between(x, band.lower, band.upper, step="post", fc=color, alpha=0.2, label=text)
        if len(seen):
            empirical = DiscreteMeasure(seen, law.counts / law.counts.sum(), 0.0).cdf(x)
            ax.plot(x, empirical, color="k", lw=1, label=once(ax, "empirical"), **steps)
            text = own_label(ax, label or "posterior mean")
            ax.plot(x, band["mean"], color=color, lw=2, label=text, **steps)
    ax.plot(x, base_cdf(base, x), color=NEUTRAL, ls="--", label=once(ax, "base measure"))
    ax.set(xlabel="x", ylabel="F(x)")
    legend(ax, loc="upper left")
    return ax


def _grid(base: Any, seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    low, first, third, high = np.quantile(draw_atoms(base, 2000, rng), [0.002, 0.25, 0.75, 0.998])
    # A heavy tail would squeeze everything else out of view.
    reach = 5 * (third - first) or np.inf
    ends = np.r_[max(low, first - reach), min(high, third + reach), seen]
    margin = 0.04 * np.ptp(ends) or 1.0
    jumps = seen[:: 1 + len(seen) // 400]
    return np.union1d(np.linspace(ends.min() - margin, ends.max() + margin, 400), jumps)


def _sample_cdf(
    law: Prior | MeasurePosterior, base: Any, x: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if isinstance(law, MeasurePosterior):
        return law.sample_cdf(x, 1, rng)[0]
    weights, leftover = law.sample_weights([], rng)
    measure = DiscreteMeasure(draw_atoms(base, len(weights), rng), weights, leftover)
    return measure.cdf(x) + leftover * base_cdf(base, x)
