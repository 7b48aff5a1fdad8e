"""Many records of a Mixture, read at once."""

import binascii
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pymc_bnp.results.records import HEADER_FIELDS, decode

_HEADER = np.dtype([(name, f"<{code}") for name, code in HEADER_FIELDS.items()])


class RecordBatch:
    """The fields of `Record`, with a first axis for the draws. Each is read when asked for."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        self.first = decode(texts[0])
        self._contents = list(map(binascii.a2b_base64, texts))
        self._headers = np.frombuffer(self._join(0, _HEADER.itemsize), _HEADER)
        layouts = self._headers[["version", "n_prior", "n_hyper", "width"]]
        if (layouts != layouts[0]).any():
            raise ValueError("These draws come from different models.")
        self.seeds = self._headers["seed"]
        self.n_clusters = self._headers["n_clusters"].astype(np.int64)
        self._n_prior, self._width = len(self.first.prior_values), self.first.clusters.shape[1]
        self._clusters_start = _HEADER.itemsize + 8 * (self._n_prior + len(self.first.hyper))
        self._labels_starts = (self._clusters_start + 8 * self._width * self.n_clusters).tolist()

    def __len__(self) -> int:
        return len(self._contents)

    def _join(self, start: int, stop: int) -> bytearray:
        return bytearray().join([content[start:stop] for content in self._contents])

    @cached_property
    def _parameters(self) -> np.ndarray:
        values = np.frombuffer(self._join(_HEADER.itemsize, self._clusters_start), "<f8")
        return values.reshape(len(self), -1)

    @property
    def prior_values(self) -> np.ndarray:
        return self._parameters[:, : self._n_prior]

    @property
    def hyper(self) -> np.ndarray:
        return self._parameters[:, self._n_prior :]

    @cached_property
    def clusters(self) -> np.ndarray:
        """The rows of all the draws, one draw after another."""
        pairs = zip(self._contents, self._labels_starts, strict=True)
        parts = [content[self._clusters_start : stop] for content, stop in pairs]
        return np.frombuffer(bytearray().join(parts), "<f8").reshape(-1, self._width)

    def fill_labels(self, out: np.ndarray) -> np.ndarray:
        """Copy the stored labels into their rows, and return the draws that have none."""
        pairs = zip(self._contents, self._labels_starts, strict=True)
        parts = [content[start:] for content, start in pairs]
        label_bytes = np.where(list(map(len, parts)), self._headers["label_bytes"], 0)
        for size in set(label_bytes.tolist()) - {0}:
            rows = np.flatnonzero(label_bytes == size)
            labels = np.frombuffer(b"".join([parts[row] for row in rows.tolist()]), f"<u{size}")
            out[rows] = labels.reshape(len(rows), -1)
        return np.flatnonzero(label_bytes == 0)
