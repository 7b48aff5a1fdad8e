"""The traces that show whether the chains mix."""

from typing import Any

import numpy as np
from pymc import Model

from pymc_bnp.arguments import as_count
from pymc_bnp.plots.style import legend, new_panels
from pymc_bnp.posterior.diagnostics import mixing_row, monitored
from pymc_bnp.posterior.readers import find_fit

ALWAYS_SHOWN = "n_clusters", "entropy"
SPIKE = 20
"""A peak of this many medians would flatten the rest of a trace, so it gets a log scale."""


def plot_trace(
    idata: Any,
    *,
    max_panels: int = 8,
    model: Model | None = None,
    var_name: str | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Plot each chain's trace of the quantities that `diagnose` checks, with their R-hat and ESS.

    None depends on the order of the labels. The number of clusters and the entropy are always
    shown. If the others are too many, those with the least effective sample size are.

    Parameters
    ----------
    idata, model, var_name
        As in `pymc_bnp.density`.
    max_panels : int
    ax : array of Axes, optional
        One for each panel. Their number then replaces ``max_panels``.

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=bnp.datasets.galaxies()["velocity"])
    ...     idata = pm.sample(200, tune=200, chains=2, progressbar=False, random_seed=1)
    ...     panels = bnp.plot_trace(idata)
    """
    most = as_count(max_panels, "max_panels") if ax is None else np.size(ax)
    fit = find_fit(idata, model, var_name)
    traces = {
        name: values.reshape(fit.result.sample_shape)
        for name, values in monitored(fit, "plot_trace").items()
    }
    rows = {name: mixing_row(values) for name, values in traces.items()}
    ess = {name: np.nan_to_num(row["ess_bulk"], nan=np.inf) for name, row in rows.items()}
    chosen = sorted(traces, key=lambda name: (name not in ALWAYS_SHOWN, ess[name]))[:most]

    panels = _panels(len(chosen)) if ax is None else np.ravel(ax)
    chains, draws = map(fit.result.posterior.get_index, fit.result.sample_dims)
    for panel, name in zip(panels, (name for name in traces if name in chosen), strict=False):
        for chain, values in zip(chains, traces[name], strict=True):
            panel.plot(draws, values, linewidth=0.6, alpha=0.7, label=f"chain {chain}")
        verdict = f"R-hat {rows[name]['r_hat']:.3f}, ESS {ess[name]:.0f}"
        title = f"{name}: {verdict if np.isfinite(ess[name]) else 'constant'}"
        panel.set_title(title, fontsize="medium", loc="left", parse_math=False)
        panel.margins(x=0)
        if traces[name].min() > 0 and traces[name].max() > SPIKE * np.median(traces[name]):
            panel.set_yscale("log")
    for panel in panels[len(chosen) :]:
        panel.set_axis_off()
    legend(panels[0], ncols=4, loc="upper right", columnspacing=0.8, handlelength=1)
    return panels[: len(chosen)]


def _panels(count: int) -> np.ndarray:
    shape = -(-count // 2), min(count, 2)
    panels = new_panels(shape, (4.8 * shape[1], 0.4 + 1.6 * shape[0])).ravel()
    panels[0].figure.supxlabel("draw", fontsize="medium")
    return panels
