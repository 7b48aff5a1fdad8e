"""One clustering, with its uncertainty."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_bnp.arguments import as_credibility
from pymc_bnp.posterior.angles import angle_names, circular_mean, unwrapped
from pymc_bnp.posterior.described import column_names, data_of, positions_of
from pymc_bnp.posterior.export import scalar_columns
from pymc_bnp.posterior.intervals import interval
from pymc_bnp.posterior.partitions import Partitions
from pymc_bnp.posterior.printing import Printable
from pymc_bnp.posterior.profile import ClusterProfile, Statistic, profile_of
from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.search.draws import Draws, by_size
from pymc_bnp.posterior.search.losses import LOSSES
from pymc_bnp.posterior.search.membership import certainty, membership, wholeness
from pymc_bnp.posterior.workload import check_fits, evenly
from pymc_bnp.results.weights import draw_weights, with_values

SUMMARY_DRAWS = 1000
SHOWN_CLUSTERS = 15


@dataclass(frozen=True, eq=False, repr=False)
class CredibleBall:
    """The smallest ball around an estimate that holds a given share of the draws.

    Its bounds are draws inside it (Wade and Ghahramani, 2018): ``coarsest`` has the fewest
    clusters, ``finest`` the most, and ``farthest`` lies on the edge. Among draws with as many
    clusters, the farthest from the estimate is taken.
    """

    radius: float
    probability: float
    """The share of the draws inside. Ties on the edge can put it above what was asked for."""
    distance: str
    coarsest: xr.DataArray
    finest: xr.DataArray
    farthest: xr.DataArray

    def __repr__(self) -> str:
        return (
            f"CredibleBall({self.probability:.1%} of the draws within {self.distance} distance "
            f"{self.radius:.3g}, with {int(self.coarsest.max()) + 1} to "
            f"{int(self.finest.max()) + 1} clusters)"
        )


class Clustering(Printable):
    """The result of `cluster`. Printed, it gives each cluster's size, and how sure it is.

    Attributes
    ----------
    labels : DataArray
        Each observation's cluster. Clusters are numbered from 0, the largest first.
    n_clusters : int
    by : {"components", "modes"}
    loss : str
    expected_loss : float
        The mean loss over the draws.
    n_draws, total_draws : int
        How many draws were used, and how many there are.
    """

    def __init__(self, labels: np.ndarray, loss: str, draws: Draws, source: Partitions) -> None:
        self.draws, self.items, self.fit = draws, source.items, source.fit
        self.labels = xr.DataArray(labels, [source.items], name="cluster")
        self.n_clusters = int(labels.max()) + 1
        self.by, self.loss = source.by, loss
        self.n_draws, self.total_draws = draws.n_draws, source.total
        self._metric = "vi" if loss == "vi" else "binder"
        self._distances = LOSSES[self._metric].distances(draws, labels)
        # Binder's distance is a ratio of integers, so it is exactly 0 for equal partitions.
        losses = self._distances > 0 if loss == "zero-one" else self._distances
        self.expected_loss = float(losses.mean())

    def _parts(self) -> list[str | pd.DataFrame]:
        used = f"{self.n_draws:,}"
        if self.n_draws < self.total_draws:
            used += f" evenly spaced of {self.total_draws:,}"
        items = "groups" if self.items.name == "group" else "observations"
        title = (
            f"{len(self.items):,} {items} in {self.n_clusters} "
            f"cluster{'s' * (self.n_clusters > 1)}{' by modes' * (self.by == 'modes')}"
        )
        basis = f"Expected {self.loss} loss {self.expected_loss:.4g}, from {used} draws."
        shown, rest = self._overview[:SHOWN_CLUSTERS], self._overview["size"][SHOWN_CLUSTERS:]
        text = shown.map("{:.2f}".format).assign(size=shown["size"].map("{:,}".format))
        text.insert(1, "share", (shown["size"] / len(self.items)).map("{:.1%}".format))
        more = [f"{len(rest):,} more hold {rest.sum():,} in all: see .summary()."] * (len(rest) > 0)
        return [title, text.rename_axis(index=None, columns="cluster"), *more, basis, *self._notes]

    @cached_property
    def _overview(self) -> pd.DataFrame:
        sizes = np.bincount(labels := self.labels.values)
        cohesion, split = wholeness(self.draws, labels)
        mean_certainty = np.bincount(labels, self.certainty.values) / sizes
        table = {"size": sizes, "certainty": mean_certainty, "cohesion": cohesion, "split": split}
        return pd.DataFrame(table).rename_axis("cluster")

    @property
    def _notes(self) -> list[str]:
        """Point out the clusters that most draws split."""
        split = self._overview[:SHOWN_CLUSTERS].query("split > 0.5")
        notes = [
            f"Cluster {k} is a union of smaller ones in {row['split']:.0%} of the draws; on "
            f"average the largest holds {row['cohesion']:.0%} of it, or "
            f"{row['cohesion'] * row['size'] / len(self.items):.0%} of the whole."
            for k, row in split.iterrows()
        ]
        return [" ".join([*notes, "bnp.plot_similarity shows the parts."])] if notes else []

    @cached_property
    def membership(self) -> xr.DataArray:
        """The probability that each observation lies with each cluster, or last with none.

        In each draw, an observation goes with the cluster of the estimate that holds the most of
        its companions. Where it has none it is in a "new" cluster, unless the estimate leaves it
        alone too.
        """
        shape = (len(self.items), self.n_clusters + 1)
        check_fits("The membership", shape, "Use the certainty instead.")
        shares = membership(self.draws, self.labels.values)
        clusters = with_new(np.arange(self.n_clusters))
        return xr.DataArray(shares, [self.items, clusters], name="membership")

    @cached_property
    def certainty(self) -> xr.DataArray:
        """Each observation's `membership` of its own cluster."""
        shares = certainty(self.draws, self.labels.values)
        return xr.DataArray(shares, [self.items], name="certainty")

    def credible_ball(self, ci_prob: float | None = None) -> CredibleBall:
        """Return the smallest ball around the estimate that holds ``ci_prob`` of the draws.

        Distance is the loss, or Binder's for the most frequent partition.
        """
        distances = self._distances.round(12)
        radius = np.quantile(distances, as_credibility(ci_prob), method="inverted_cdf")
        inside = np.flatnonzero(distances <= radius)
        inside = inside[np.argsort(-distances[inside], kind="stable")]
        counts = self.draws.n_clusters[inside]
        bounds = (
            self.labels.copy(data=by_size(self.draws.codes[:, s]))
            for s in (inside[counts.argmin()], inside[counts.argmax()], inside[0])
        )
        return CredibleBall(float(radius), len(inside) / self.n_draws, self._metric, *bounds)

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """Return a table of each cluster's size, how sure it is, its weight and its parameters.

        ``certainty`` is the mean of its observations'. ``cohesion`` is the mean share of them that
        a draw keeps together. ``split`` is the share of the draws in which a fifth of them, or
        more, form clusters of their own. Where that is high, the cluster is a union of several,
        and its weight and parameters are those of the union.

        The weight and the parameters are posterior means given this partition. The columns that
        end in ``_lower`` and ``_upper`` hold their intervals, with the defaults of `band`. For an
        array of labels, or where the prior gives this partition no weights, the weight is the
        cluster's share of the observations.

        Only a `Mixture` gives the exact law of the parameters. For the other forms, a cluster
        takes in each draw the atom that holds the most of its observations.

        For many columns, `profile` is easier to read. A cluster by modes is made of several
        components, so it has a weight but no parameters: `profile` describes it.

        An angle has its mean direction, and an interval around that, whose ends may pass ±π.
        """
        ci_prob = as_credibility(ci_prob)
        table = {name: column.to_numpy() for name, column in self._overview.items()}
        table["weight"] = table["size"] / len(self.items)
        angles = set() if self.fit is None else angle_names(self.fit.result.model)
        for name, values in self._parameter_draws.items():
            if name.partition("[")[0] in angles:
                table[name], values = circular_mean(values), unwrapped(values)
            else:
                table[name] = values.mean(axis=0)
            table[f"{name}_lower"], table[f"{name}_upper"] = interval(values, ci_prob, ci_kind)
        return pd.DataFrame(table).rename_axis("cluster")

    def profile(
        self, data: Any = None, *, columns: Any = None, statistic: Statistic = "mean"
    ) -> ClusterProfile:
        """Describe the observations of each cluster, column by column.

        Measurements get their mean and standard deviation, and categories their shares. Missing
        values are left out. These describe the rows as `labels` assigns them, and are not
        estimates with an error: for those, see `summary`.

        Parameters
        ----------
        data : array_like or DataFrame, optional
            One row for each thing clustered. By default, the observed data, and the covariates of a
            `CovariateDependent`. It may have columns that the model never saw, such as an outcome.
        columns : name or list of names, optional
            By default all, with those that differ most between clusters first.
        statistic : {"mean", "median"}
            "median" shows the median and quartiles, which suit skewed columns.

        Examples
        --------
        >>> import pymc_bnp as bnp
        >>> rows = {"age": [23, 31, 64, 70], "smokes": [True, True, False, True]}
        >>> clustering = bnp.cluster([[0, 0, 1, 1]])
        >>> clustering.profile(rows).to_frame()  # doctest: +NORMALIZE_WHITESPACE
                        cluster 0   cluster 1          all explained
        size                    2           2            4
        age            27.0 (5.7)  67.0 (4.2)  47.0 (23.5)       97%
        smokes = True        100%         50%          75%       33%
        """
        frame, titles = data_of(self.fit, data, self.items)
        if data is None and self.fit is not None and (followed := self.fit.followed) is not None:
            frame = pd.concat([frame, followed.set_axis(frame.index)], axis=1)
            titles += column_names(followed, "covariates")
        shown = slice(None) if columns is None else positions_of(frame, columns)
        frame = frame.set_axis(pd.Index(titles, tupleize_cols=False), axis=1).iloc[:, shown]
        notes = self._notes
        if data is None and self.fit is not None and self.fit.bounds is not None:
            notes.append("Censored values count as if they had been observed at their bounds.")
        return profile_of(frame, self.labels.values, statistic, notes, sort=columns is None)

    @cached_property
    def _parameter_draws(self) -> dict[str, np.ndarray]:
        """(draw, cluster) values of every scalar that describes a cluster."""
        if self.fit is None:
            return {}
        labels, chosen = self.labels.values, evenly(self.total_draws, SUMMARY_DRAWS)
        scalars = _weights(self.fit, np.bincount(labels), chosen)
        if self.by == "modes":
            return scalars
        parameters = self.fit.cluster_parameters(labels, chosen)
        return scalars | dict(scalar_columns(parameters, 2, [*self._overview, "weight"]))


def with_new(clusters: np.ndarray) -> pd.Index:
    """Return the coordinate of the clusters and, last, of a new one."""
    return pd.Index([*clusters.tolist(), "new"], name="cluster")


def _weights(fit: Fit, sizes: np.ndarray, chosen: np.ndarray) -> dict[str, np.ndarray]:
    if fit.prior is None or not (fit.prior.consistent and fit.prior.exchangeable):
        return {}
    values = fit.prior_values(chosen)
    if with_values(fit.prior, *values[0]).log_eppf(sizes) == -np.inf:
        return {}
    all_sizes, keys = np.tile(sizes, (len(chosen), 1)), chosen.astype(np.uint64)
    return {"weight": draw_weights(fit.prior, values, all_sizes, keys, "pooled")[0]}
