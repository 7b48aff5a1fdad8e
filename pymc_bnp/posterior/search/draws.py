"""Many partitions of the same items, held compactly and free of label order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pymc_bnp.posterior.search import loops

CHUNK_SIZE = 2**23
"""How many labels to handle at a time."""
ROWS_IN_CACHE = 32


def renumber(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number each row's clusters from 0 in order of first appearance, and count them."""
    low, high = int(draws.min()), int(draws.max())
    if low < 0 or high > draws.size:
        draws = np.unique(draws, return_inverse=True)[1].reshape(draws.shape)
        high = int(draws.max())
    codes = np.array(draws, dtype=np.int32, order="C")
    return codes, loops.recode(codes, high + 1)


def by_size(labels: np.ndarray) -> np.ndarray:
    """Number one partition's clusters from the largest down, and equals by first appearance."""
    codes = renumber(labels[None])[0][0]
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]


def members(labels: np.ndarray) -> list[np.ndarray]:
    """List the items of each cluster."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of a partition. Their clusters, numbered across all draws, are called blocks."""

    codes: np.ndarray
    """(item, draw) labels, from 0, in the smallest unsigned type that holds them."""
    n_clusters: np.ndarray

    @classmethod
    def from_chunks(cls, chunks: Iterable[np.ndarray], n_draws: int, n_items: int) -> Self:
        """Collect (draw, item) arrays of any integer labels."""
        codes = np.empty((n_items, n_draws), np.uint8)
        n_clusters = np.empty(n_draws, np.int64)
        done = 0
        for chunk in chunks:
            rows = slice(done, done + len(chunk))
            chunk_codes, n_clusters[rows] = renumber(chunk)
            needed = np.min_scalar_type(n_clusters[rows].max() - 1)
            codes = codes.astype(np.promote_types(codes.dtype, needed), copy=False)
            codes[:, rows] = chunk_codes.astype(codes.dtype).T  # narrow ones transpose faster
            done = rows.stop
        return cls(codes, n_clusters)

    @classmethod
    def from_array(cls, labels: np.ndarray) -> Self:
        """Take a (draw, item) array of any integer labels."""
        step = max(CHUNK_SIZE // labels.shape[1], 1)
        chunks = (labels[start : start + step] for start in range(0, len(labels), step))
        return cls.from_chunks(chunks, *labels.shape)

    @property
    def n_items(self) -> int:
        return self.codes.shape[0]

    @property
    def n_draws(self) -> int:
        return self.codes.shape[1]

    @property
    def n_blocks(self) -> int:
        return int(self.n_clusters.sum())

    @cached_property
    def offsets(self) -> np.ndarray:
        """The number of each draw's first block."""
        return (np.cumsum(self.n_clusters) - self.n_clusters).astype(np.uint32)

    @cached_property
    def block_sizes(self) -> np.ndarray:
        return self.overlaps(np.zeros(self.n_items, np.int64)).toarray()[0]

    def sample(self, count: int, rng: np.random.Generator) -> "Draws":
        """Keep at most so many of the draws, at random."""
        kept = np.sort(rng.permutation(self.n_draws)[:count])
        return Draws(self.codes.take(kept, axis=1), self.n_clusters[kept])

    def overlaps(self, labels: np.ndarray) -> sparse.csr_array:
        """Count the items in each (cluster of ``labels``, block)."""
        items, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        parts = loops.count_overlaps(self.codes, self.offsets, items, sizes, self.n_blocks)
        return sparse.csr_array(parts, shape=(len(sizes), self.n_blocks))

    def blocks_in(self, others: "Draws") -> tuple[np.ndarray, np.ndarray]:
        """Return a block of ``others`` that each block meets, and whether it meets several."""
        holders, is_split = np.empty(self.n_blocks, np.int64), np.zeros(self.n_blocks, bool)
        for draw in range(self.n_draws):
            own = self.codes[:, draw] + self.offsets[draw]
            holders[own] = theirs = others.codes[:, draw] + others.offsets[draw]
            is_split[own[holders[own] != theirs]] = True
        return holders, is_split

    def sum_by_draw(self, values: np.ndarray) -> np.ndarray:
        """Sum a (..., block) array over each draw's blocks."""
        return np.add.reduceat(values, self.offsets.astype(np.intp), axis=-1)

    def similarity(self, report: Callable[[float], None] = lambda share_done: None) -> np.ndarray:
        """Return the share of the draws that join each pair, reporting the share done."""
        n = self.n_items
        matrix = np.empty((n, n))
        for start in range(0, n, ROWS_IN_CACHE):
            loops.co_clustering(self.codes, matrix, start, min(start + ROWS_IN_CACHE, n))
            report((start / n) ** 2)
        matrix /= self.n_draws
        return matrix

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first draw and the count of each distinct partition, commonest first."""
        seen: dict[bytes, int] = {}
        equals = [seen.setdefault(draw.tobytes(), s) for s, draw in enumerate(self.codes.T)]
        first, counts = np.unique(equals, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return first[order], counts[order]

    def twins(self) -> tuple[np.ndarray, np.ndarray]:
        """Group the items that no draw separates: return their firsts, in order, and the groups."""
        multipliers = np.random.default_rng(0).integers(2**64, size=self.n_draws, dtype=np.uint64)
        # Among a million items, two that differ share a hash less than once in a million times.
        hashes = np.einsum("is,s->i", self.codes, multipliers)  # unlike @, it makes no wide copy
        _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
        return np.unique(first[group], return_inverse=True)
