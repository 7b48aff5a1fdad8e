"""Many records of a Mixture, as arrays."""

import numpy as np

from pymc_bnp.priors.seating import Seating
from pymc_bnp.results.records import Record, damaged

WEIGHTS, ATOMS, LABELS, GROUP_LABELS = range(4)
"""The purposes for which a draw has random numbers."""


class RecordBatch:
    """The fields of `Record`, with a first axis for the draws.

    ``sizes``, ``first_members`` and ``stats`` hold the clusters of one draw after another: those of
    draw i run from ``starts[i]`` to ``starts[i + 1]``.
    """

    def __init__(self, records: list[Record]) -> None:
        if len(set(map(_layout, records))) > 1:
            raise ValueError("These draws come from different models or data.")
        self._records = records
        self.seeds = np.array([record.seed for record in records])
        self.prior_values = np.array([record.prior_values for record in records])
        self.hyper = np.array([record.hyper for record in records])
        self.n_clusters = np.array([len(record.clusters) for record in records])
        self.starts = np.append(0, self.n_clusters.cumsum())
        self.stats = np.concatenate([record.clusters[:, 2:] for record in records])
        counts = np.concatenate([record.clusters[:, :2] for record in records])
        numbers = self.seeds, self.prior_values, self.hyper, self.stats
        if not (all(np.isfinite(each).all() for each in numbers) and (abs(counts) < 2**53).all()):
            raise damaged("it holds numbers that are not finite")
        self.sizes, self.first_members = counts.T.astype(np.int64, order="C")
        self._check_clusters()
        self.seatings = [record.seating for record in records if record.seating is not None]
        """Each draw's own, or none at all."""
        for seating, record in zip(self.seatings, records, strict=False):
            _check_seating(seating, record.sizes)

    def _check_clusters(self) -> None:
        """Compiled code indexes by these numbers."""
        if self.n_clusters.min() < 1 or self.sizes.min() < 1:
            raise damaged("it has an empty cluster, or none")
        totals = np.add.reduceat(self.sizes, self.starts[:-1])
        self.n_rows = int(totals[0])
        if (totals != self.n_rows).any():
            raise damaged("its draws differ in their number of rows")
        if self.first_members.min() < 0 or self.first_members.max() >= self.n_rows:
            raise damaged("a cluster's first member is not one of the rows")
        for record in self._records:
            if len(record.labels) not in (0, self.n_rows):
                raise damaged("it has more or fewer labels than rows")

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, draw: int) -> Record:
        return self._records[draw]

    @property
    def padded_sizes(self) -> np.ndarray:
        """The (draw, cluster) sizes, with zeros after a draw's last cluster."""
        sizes = np.zeros((len(self), self.n_clusters.max()), np.int64)
        sizes[np.arange(sizes.shape[1]) < self.n_clusters[:, None]] = self.sizes
        return sizes

    def keys(self, purpose: int) -> np.ndarray:
        """Return what decides each draw's random numbers: its seed of 53 bits, under a purpose."""
        return (self.seeds * 2.0**53).astype(np.uint64) + np.uint64(purpose << 53)

    def fill_labels(self, out: np.ndarray) -> np.ndarray:
        """Copy the stored labels into their rows, and return the draws that have none."""
        has_labels = np.array([len(record.labels) > 0 for record in self._records])
        if has_labels.any():
            labels = np.array([record.labels for record in self._records if len(record.labels)])
            if (labels.max(axis=1) >= self.n_clusters[has_labels]).any():
                raise damaged("a label names no cluster")
            out[has_labels] = labels
        return np.flatnonzero(~has_labels)


def _check_seating(seating: Seating, sizes: np.ndarray) -> None:
    clusters = seating.clusters
    if seating.sizes.min() < 1 or clusters.min() < 0 or clusters.max() >= len(sizes):
        raise damaged("a table is empty, or names no cluster")
    if not np.array_equal(np.bincount(clusters, seating.sizes), sizes):
        raise damaged("its tables do not add up to its clusters")
    newest = np.maximum.accumulate(seating.blocks)
    in_order = seating.blocks.min() == 0 and np.diff(newest, prepend=-1).max() == 1
    if not (in_order and newest[-1] + 1 == seating.n_restaurants):
        raise damaged("its groups do not match its restaurants")


def _layout(record: Record) -> tuple[bytes | int, ...]:
    n_groups = 0 if record.seating is None else len(record.seating.blocks)
    lengths = len(record.prior_values), len(record.hyper), record.clusters.shape[1], n_groups
    return record.origin, *lengths
