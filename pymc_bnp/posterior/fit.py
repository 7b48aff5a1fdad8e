"""What the summaries need to know of a fitted model, whichever form it has."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from pymc_bnp.priors import Prior


class Measure(Protocol):
    """One posterior draw of the random measure.

    Its atoms are the occupied clusters, in the order of their labels, then unoccupied ones. The
    mass that no atom holds is spread as the base measure, and comes last in every array that has
    ``atoms + 1`` rows.
    """

    sizes: np.ndarray
    """The sizes of the occupied clusters."""

    weights: np.ndarray
    """(atoms + 1,), summing to 1."""

    def log_density(self, points: Any) -> np.ndarray:
        """Return (atoms + 1, point) log densities, at points from `Fit.points`."""

    def cdf(self, points: Any) -> np.ndarray:
        """Return (atoms + 1, point) distribution functions. Only for one numeric column."""


class Fit(Protocol):
    """The posterior of one Mixture, Partition or StickBreaking.

    Draws are numbered from 0 through all chains, one chain after another. What a method draws at
    random is the same at every call.
    """

    name: str
    chains: pd.Index
    draws: pd.Index
    """The coordinates of the posterior group."""

    items: pd.Index
    """The things clustered. Its name is that of their dimension."""

    data: pd.DataFrame | None
    """The observed rows with the user's column names, if there is one row to an item."""

    discrete: bool
    """Whether the density is a probability mass function."""

    def labels(self, draws: np.ndarray) -> np.ndarray:
        """Return (draw, item) labels, from 0 in order of first appearance, of a small dtype."""

    def prior(self, draw: int) -> Prior:
        """Return the prior with the numeric parameters of a draw."""

    def points(self, at: Any, covariates: Any = None) -> Any:
        """Check new rows, held as users hold them, and prepare them for a `Measure`.

        ``covariates`` is an array for a regression kernel, or a dict from the names of
        ``pm.Data`` variables to their new values. ``len`` of the result is the number of rows.
        """

    def measure(self, draw: int) -> Measure:
        """Return the random measure of a draw."""

    def cluster_parameters(self, labels: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Return (draw, cluster, ...) draws of each parameter, given the partition ``labels``."""


@runtime_checkable
class DensityFit(Protocol):
    """A `Fit` that has a faster way to its densities than one `Measure` after another."""

    def fill_densities(self, draws: slice, points: Any, occupied: bool, out: np.ndarray) -> None:
        """Fill a row for each draw. With ``occupied``, weights are the clusters' shares."""
