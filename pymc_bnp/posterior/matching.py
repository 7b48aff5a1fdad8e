"""Which cluster of an estimate each component of a draw stands for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_bnp.posterior.clustering import search
from pymc_bnp.posterior.estimate import Clustering
from pymc_bnp.posterior.partitions import Partitions, integer_labels
from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.search.draws import Draws
from pymc_bnp.posterior.workload import evenly
from pymc_bnp.results.measure import Measures
from pymc_bnp.tables import refuse_other_order


@dataclass(frozen=True, eq=False)
class Matching:
    """A component goes with the cluster that holds the most of its observations, or its hill's."""

    names: np.ndarray
    """Those of the clusters."""
    overlaps: sparse.csc_array
    """(cluster, occupied component) counts, for one draw after another."""
    offsets: np.ndarray
    """Where the components of each draw start, and last where they end."""
    is_shared: np.ndarray
    """Whether each component lies under several hills. It is then divided as its rows are."""

    @classmethod
    def of(cls, fit: Fit, clustering: Any, chosen: np.ndarray, progressbar: bool) -> Self:
        """Match the chosen draws to a `Clustering`, to labels, or else to their own estimate."""
        given = None if clustering is None else _labels_of(clustering, fit.items)
        draws = Partitions.of_fit(fit).read(chosen, progressbar)
        if given is None:
            given = search(draws, progressbar=progressbar)
        names, labels = np.unique(given, return_inverse=True)
        overlaps, is_shared = draws.overlaps(labels).tocsc(), np.zeros(draws.n_blocks, bool)
        if isinstance(clustering, Clustering) and clustering.by == "modes":
            hills = _hills(fit, clustering, chosen, progressbar)
            holders, is_shared = draws.blocks_in(hills)
            holders[is_shared] = hills.n_blocks + np.flatnonzero(is_shared)
            overlaps = sparse.hstack([hills.overlaps(labels), overlaps], "csc")[:, holders]
        return cls(names, overlaps, np.append(draws.offsets, draws.n_blocks), is_shared)

    def shares(self, batch: slice, measures: Measures) -> np.ndarray:
        """Return the (cluster, component) shares of a batch. The last cluster is a new one."""
        own = slice(self.offsets[batch.start], self.offsets[batch.stop])
        overlaps, occupied = self.overlaps[:, own].toarray(), measures.sizes > 0
        leads = np.where(self.is_shared[own], overlaps, overlaps == overlaps.max(axis=0))
        shares = np.zeros((len(leads) + 1, len(occupied)))
        shares[:-1, occupied], shares[-1] = leads / leads.sum(axis=0), ~occupied
        return shares

    @np.errstate(invalid="ignore")
    def log_joint(self, batch: slice, measures: Measures) -> np.ndarray:
        """Do `Measures.log_joint`, but give the terms of shared components to the others, pro rata.

        So a new row there goes with the hill that it lies beside, as a fitted row does.
        """
        terms = measures.log_joint()
        is_shared = self.is_shared[self.offsets[batch.start] : self.offsets[batch.stop]]
        if not is_shared.any():
            return terms
        occupied = np.flatnonzero(measures.sizes)
        starts, whole = occupied.searchsorted(measures.starts[:-1]), terms[occupied]
        kept = np.where(is_shared[:, None], -np.inf, whole)
        gains = np.logaddexp.reduceat(whole, starts) - np.logaddexp.reduceat(kept, starts)
        gains = gains.repeat(np.diff(starts, append=len(occupied)), axis=0)
        terms[occupied] = np.where(np.isfinite(gains), kept + gains, whole)
        return terms


def _hills(fit: Fit, clustering: Clustering, chosen: np.ndarray, progressbar: bool) -> Draws:
    """Return the chosen draws by modes: those that the clustering holds, if they are the same."""
    own, held = clustering.fit, evenly(clustering.total_draws, clustering.n_draws)
    is_like = own is not None and own.name == fit.name and np.array_equal(held, chosen)
    if own is not None and is_like and own.result.posterior.equals(fit.result.posterior):
        return clustering.draws
    return Partitions.of_fit(fit, by="modes").read(chosen, progressbar)


def _labels_of(clustering: Any, items: pd.Index) -> np.ndarray:
    """Return the labels of a `Clustering`, or check those that the user gave in its place."""
    given = clustering.labels if isinstance(clustering, Clustering) else clustering
    labels = integer_labels(given, "The labels of clustering")
    refuse_other_order(**{"the fit": items.to_series(), "clustering": given})
    if labels.shape != (n := len(items),):
        raise ValueError(f"clustering must label the {n} observations; got shape {labels.shape}.")
    return labels
