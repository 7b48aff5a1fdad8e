"""Whether the chains can be trusted, judged by quantities that ignore the order of labels."""

from dataclasses import dataclass
from typing import Any, cast

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from pymc import Model
from scipy.special import entr

from pymc_bnp.compat import group
from pymc_bnp.model.atoms import AtomsRV
from pymc_bnp.model.partition import PartitionRV
from pymc_bnp.model.seats import SeatsRV
from pymc_bnp.model.stick_breaking import StickBreakingRV
from pymc_bnp.posterior.angles import angle_names, unwrapped
from pymc_bnp.posterior.clustering import search
from pymc_bnp.posterior.densities import curves
from pymc_bnp.posterior.partitions import Items, Partitions
from pymc_bnp.posterior.printing import Printable
from pymc_bnp.posterior.readers import Fit, find_fit
from pymc_bnp.posterior.search.draws import Draws
from pymc_bnp.posterior.search.losses import LOSSES
from pymc_bnp.posterior.workload import evenly
from pymc_bnp.priors import Hierarchical

MAX_R_HAT = 1.01
STUCK_R_HAT = 1.05
ESS_PER_CHAIN = 100
MIN_DRAWS = 8
N_PROBES = 5
COMPARED_ITEMS = 1000
COMPARED_DRAWS = 2000
MAX_ELEMENTS = 10
"""How many elements of one variable the table shows."""
BATCHES_PER_CHAIN = 8
LONG_TAIL, FEW_VALUES = 1.0, 20
"""A column with more skewness and more distinct values than these is better on a log scale."""


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Printable):
    """The result of `diagnose`. Printed, it gives the table and says what to do."""

    table: pd.DataFrame
    """The mean, sd, ESS and R-hat of each quantity. The last two are NaN for a constant."""
    chain_distances: pd.DataFrame
    """The variation of information, in bits, between the clusterings of single chains."""
    partition_r_hat: float
    """The worst R-hat of the distance from a draw to one of those clusterings."""
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def _parts(self) -> list[str | pd.DataFrame]:
        formats = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
        text = {k: x.map(formats.get(k, "{:.4g}").format, "ignore") for k, x in self.table.items()}
        parts: list[str | pd.DataFrame] = [pd.DataFrame(text, dtype=object).fillna("-")]
        if len(self.chain_distances) > 1:
            parts.append(
                f"The chains' own clusterings are at most {self.chain_distances.max(axis=None):.2f}"
                f" bits apart, and the R-hat of the partition is {self.partition_r_hat:.3f}."
            )
        return [*parts, *(self.problems or ["No problem found."])]


def diagnose(
    idata: Any, *, model: Model | None = None, var_name: str | None = None, progressbar: bool = True
) -> Diagnosis:
    """Check the mixing of a clustered variable, and say what to do about any trouble.

    It reports R-hat and ESS for the number of clusters, the entropy, the largest cluster's share,
    the density at five observations and the model's free parameters, other than those of single
    clusters. It compares the chains' partitions on up to 1,000 observations, and looks for
    divergences and for a truncation or a cap that binds.

    Parameters
    ----------
    idata, model, var_name, progressbar
        As in `density`.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model():
    ...     y = bnp.Mixture("y", observed=[0.9, 1.0, 1.1, 1.2, 9.0, 9.1, 9.2])
    ...     idata = pm.sample(chains=4, progressbar=False, random_seed=1)
    ...     diagnosis = bnp.diagnose(idata)
    >>> diagnosis.ok
    True
    """
    fit = find_fit(idata, model, var_name)
    quantities = monitored(fit, "diagnose")
    shape = fit.result.sample_shape
    table = pd.DataFrame({name: mixing_row(x.reshape(shape)) for name, x in quantities.items()}).T
    distances, partition_r_hat = _compare_chains(fit, "observations", progressbar)
    problems = [
        *_mixing_advice(fit, table, partition_r_hat),
        *_group_advice(fit, progressbar),
        *_divergence_advice(idata),
        *fit.advice(quantities["n_clusters"]),
    ]
    return Diagnosis(table, distances, partition_r_hat, tuple(problems))


def monitored(fit: Fit, caller: str) -> dict[str, np.ndarray]:
    """Return the draws of the quantities by which mixing is judged."""
    if len(shape := fit.result.sample_shape) != 2:
        raise ValueError(
            f"{caller} compares chains, so it needs idata's draws as they were sampled."
        )
    if shape[1] < MIN_DRAWS:
        raise ValueError(f"idata has {shape[1]} draws in a chain; {caller} needs {MIN_DRAWS}.")
    return (
        _partition_summaries(fit)
        | _probes(fit.pooled())
        | _own_probes(fit)
        | _free_parameters(fit.result.posterior, fit.result.model, fit.component_axes)
    )


def _partition_summaries(fit: Fit) -> dict[str, np.ndarray]:
    batches = []
    for sizes in fit.sizes():
        # Sorted and added in order, so that equal partitions tie exactly.
        shares = np.sort(sizes) / len(fit.items)
        entropy = entr(shares).cumsum(axis=1)[:, -1]
        batches.append([np.count_nonzero(sizes, axis=1), entropy, shares[:, -1]])
    return dict(zip(["n_clusters", "entropy", "largest_share"], np.hstack(batches), strict=True))


def _probes(fit: Fit) -> dict[str, np.ndarray]:
    """Return the density at some observations spread through the data, if the model has one."""
    if fit.data is None or not (fit.prior is None or fit.prior.consistent):
        return {}
    if (values := fit.column) is not None:
        levels = (np.arange(N_PROBES) + 0.5) / N_PROBES
        at = np.unique(np.quantile(values, levels, method="nearest"))
        names = [f"density at {value:.12g}" for value in at.round(_decimals(at))]
    else:
        rows = evenly(len(fit.data), N_PROBES)
        at, names = fit.data.iloc[rows], [f"density at row {row}" for row in rows]
    return _densities(fit, at, names)


def _own_probes(fit: Fit) -> dict[str, np.ndarray]:
    """Return the density of some observations in their own groups, and at their own covariates."""
    covariates = fit.probed_covariates
    if fit.data is None or (fit.groups is None and not covariates):
        return {}
    rows, where = evenly(len(fit.data), N_PROBES), "at its covariates"
    if covariates:
        fit = fit.about(covariates={name: values[rows] for name, values in covariates.items()})
    if fit.groups is not None:
        own = pd.Series(fit.groups.levels[fit.groups.codes[rows]])
        fit, where = fit.about(group=own), "in its group"
    at = cast(pd.DataFrame, fit.data).iloc[rows].reset_index(drop=True)
    return _densities(fit, at, [f"density of row {row} {where}" for row in rows])


def _densities(fit: Fit, at: Any, names: list[str]) -> dict[str, np.ndarray]:
    try:
        fit.rows(at)
    except ValueError:  # the density is conditional on covariates
        return {}
    heights = curves(fit, "density", at).values.reshape(fit.n_draws, -1)
    return dict(zip(names, heights.T, strict=True))


def _decimals(values: np.ndarray) -> int:
    """Return enough decimals to tell sorted values apart."""
    gap = np.diff(values).min() if len(values) > 1 else abs(values[0]) or 1
    return 1 - int(np.floor(np.log10(gap)))


def _free_parameters(
    posterior: xr.Dataset, model: Model, lengths: set[int]
) -> dict[str, np.ndarray]:
    """Return the (chain, draw) values of the elements of the variables that labels do not index."""
    angles = angle_names(model)
    variables = [rv for rv in model.free_RVs if rv.name in posterior]
    draws = {rv: posterior[rv.name].transpose("chain", "draw", ...) for rv in variables}
    # Only its length shows that an axis runs over the components of a StickBreaking.
    truncations = {draws[rv].shape[-1] for rv in draws if isinstance(rv.owner.op, StickBreakingRV)}
    truncations |= lengths
    quantities = {}
    for rv, array in draws.items():
        if (
            isinstance(rv.owner.op, PartitionRV | AtomsRV | SeatsRV)
            or rv.name.endswith(("_draw_id", "_n_clusters", "_entropy"))
            or not truncations.isdisjoint(array.shape[2:])
            or not array.size
        ):
            continue
        values = array.values.reshape(*array.shape[:2], -1)
        if rv.name in angles:
            values = unwrapped(np.concatenate(values)).reshape(values.shape)
        for j in _slowest_elements(values):
            index = zip(array.dims[2:], np.unravel_index(j, array.shape[2:]), strict=True)
            suffix = ", ".join(str(array.get_index(dim)[i]) for dim, i in index)
            quantities[f"{rv.name}[{suffix}]" if rv.ndim else rv.name] = values[..., j]
    return quantities


def _slowest_elements(values: np.ndarray) -> np.ndarray:
    """Pick the elements of (chain, draw, element) values whose means drift the most, in order."""
    batches = np.array_split(values, BATCHES_PER_CHAIN, axis=1)
    between = np.concatenate([batch.mean(axis=1) for batch in batches]).var(axis=0)
    drift = between / np.maximum(values.var(axis=(0, 1)), np.finfo(float).tiny)
    return np.sort(np.argsort(-drift, kind="stable")[:MAX_ELEMENTS])


def mixing_row(values: np.ndarray) -> dict[str, float]:
    values = values.astype(float)
    row = {"mean": values.mean(), "sd": values.std()}
    if np.ptp(values) == 0:
        return row | dict.fromkeys(["ess_bulk", "ess_tail", "r_hat"], np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        bulk, tail = az.ess(values, method="bulk"), az.ess(values, method="tail", prob=(0.05, 0.95))
    return row | {"ess_bulk": float(bulk), "ess_tail": float(tail), "r_hat": _r_hat(values)}


@np.errstate(divide="ignore", invalid="ignore")
def _r_hat(values: np.ndarray) -> float:
    """Return the R-hat of (chain, draw) values, or of the halves of a single chain."""
    if np.ptp(values) == 0:
        return 1.0
    if len(values) == 1:
        values = values[0, : values.size // 2 * 2].reshape(2, -1)
    # The folded half of "rank" is NaN when two values are equally frequent.
    return float(np.fmax(az.rhat(values, method="rank"), az.rhat(values, method="z_scale")))


def _compare_chains(fit: Fit, of: Items, progressbar: bool) -> tuple[pd.DataFrame, float]:
    """Estimate the clustering from each chain, and see whether the others come as close to it."""
    source, vi = Partitions.of_fit(fit, of), LOSSES["vi"]
    names, (n_chains, n_draws) = fit.result.posterior.get_index("chain"), fit.result.sample_shape
    per_chain = max(min(len(source.choose(None)), COMPARED_DRAWS) // n_chains, MIN_DRAWS)
    chosen = np.add.outer(np.arange(n_chains) * n_draws, evenly(n_draws, per_chain))
    items = np.random.default_rng(0).permutation(len(source.items))[:COMPARED_ITEMS]
    chains = [source.read(draws, progressbar, items) for draws in chosen]
    estimates = [search(chain, effort=0.25) for chain in chains]
    r_hats = [
        _r_hat(np.array([vi.distances(chain, labels).round(10) for chain in chains]))
        for labels in estimates
    ]
    together = Draws.from_array(np.array(estimates))
    distances = [vi.distances(together, labels).round(10) for labels in estimates]
    return pd.DataFrame(distances, names, names), max(r_hats)


def _mixing_advice(fit: Fit, table: pd.DataFrame, partition_r_hat: float) -> list[str]:
    n_chains, n_draws = fit.result.sample_shape
    advice = []
    if n_chains == 1:
        advice.append("One chain cannot show that it has missed a mode. Sample with chains=4.")
    if is_stuck := partition_r_hat > STUCK_R_HAT:
        advice.append(
            f"The chains disagree about the partition (R-hat {partition_r_hat:.2f}), so do not "
            "rely on the clustering yet. " + fit.remedy
        )
    r_hat = table["r_hat"][table["r_hat"] > MAX_R_HAT]
    if len(r_hat):
        advice.append(
            f"R-hat is above {MAX_R_HAT} for {', '.join(r_hat.index)} (worst {r_hat.max():.4g}): "
            "the chains have not yet settled on the same values. Sample with more tune and draws."
        )
    wanted = ESS_PER_CHAIN * n_chains
    ess = table["ess_bulk"][table["ess_bulk"] < wanted]
    if len(ess):
        draws = float(f"{1.5 * n_draws * wanted / ess.min():.2g}")
        advice.append(
            f"The effective sample size is under {wanted} for {', '.join(ess.index)} (least "
            f"{ess.min():.0f}), too few for reliable intervals. Sample with draws={draws:.0f}."
        )
    if is_stuck or len(r_hat):
        advice += _skew_advice(fit)
    return advice


def _skew_advice(fit: Fit) -> list[str]:
    """Normal clusters can cover a long tail in many ways, between which chains seldom pass."""
    names = [
        str(name)
        for name, values in fit.normal_columns.items()
        if values.min() >= 0 and values.nunique() > FEW_VALUES and values.skew() > LONG_TAIL
    ]
    if not names:
        return []
    more = f" and {len(names) - MAX_ELEMENTS} more" * (len(names) > MAX_ELEMENTS)
    return [
        f"These columns have long right tails: {', '.join(names[:MAX_ELEMENTS])}{more}. Chains "
        "often agree once you take their logarithms, with np.log1p where there are zeros."
    ]


def _group_advice(fit: Fit, progressbar: bool) -> list[str]:
    if not isinstance(fit.prior, Hierarchical) or fit.prior.across is None:
        return []
    if (r_hat := _compare_chains(fit, "groups", progressbar)[1]) <= STUCK_R_HAT:
        return []
    return [
        f"The chains disagree about which groups are alike (R-hat {r_hat:.2f}), so do not rely on "
        "the clustering of the groups yet. Sample with more tune and draws."
    ]


def _divergence_advice(idata: Any) -> list[str]:
    stats = group(idata, "sample_stats")
    if "diverging" not in stats or not stats["diverging"].any():
        return []
    return [
        f"NUTS diverged in {int(stats['diverging'].sum())} draws, which can bias the results. "
        "Raise target_accept, or reparameterise."
    ]
