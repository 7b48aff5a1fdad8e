"""How one draw of a Mixture is stored.

A variable in the posterior has one shape for all draws, and ``az.summary`` gives a row to each of
its elements, but a draw has any number of clusters. So the clusters go into a string among the
sampler stats, and the posterior holds only that string's hash, the draw id.
"""

import binascii
import hashlib
import struct
from typing import NamedTuple

import numpy as np

from pymc_bnp.compat import group, results_in_scope

FORMAT_VERSION = 1
HEADER_FIELDS = {
    "version": "H",
    "label_bytes": "H",
    "n_prior": "I",
    "n_hyper": "I",
    "n_clusters": "I",
    "width": "I",
    "seed": "d",
}
"""Their little-endian types, in codes that `struct` and NumPy read alike."""

_HEADER = struct.Struct("<" + "".join(HEADER_FIELDS.values()))


class Record(NamedTuple):
    """One draw of a Mixture."""

    seed: float
    """A number in [0, 1) from which the weights and atoms are drawn."""
    prior_values: np.ndarray
    hyper: np.ndarray
    clusters: np.ndarray
    """A row for each cluster: its size, its first member, and its sufficient statistics."""
    labels: np.ndarray
    """Unsigned labels. Empty for large data, where they are drawn again on request."""

    @property
    def sizes(self) -> np.ndarray:
        return self.clusters[:, 0].astype(np.int64)

    @property
    def first_members(self) -> np.ndarray:
        return self.clusters[:, 1].astype(np.int64)

    @property
    def stats(self) -> np.ndarray:
        return np.array(self.clusters[:, 2:])


def encode(record: Record) -> bytes:
    seed, prior_values, hyper, clusters, labels = record
    header = _HEADER.pack(
        FORMAT_VERSION, labels.itemsize, len(prior_values), len(hyper), *clusters.shape, seed
    )
    numbers = prior_values.tobytes() + hyper.tobytes() + clusters.tobytes()
    # Base 64, because NumPy's strings lose their trailing zero bytes.
    return binascii.b2a_base64(header + numbers + labels.tobytes(), newline=False)


def decode(text: bytes) -> Record:
    content = bytearray(binascii.a2b_base64(text))
    version, label_bytes, n_prior, n_hyper, k, width, seed = _HEADER.unpack_from(content)
    if version > FORMAT_VERSION:
        raise ValueError(f"This result has format {version}: open it with a later pymc-bnp.")
    n_values = n_prior + n_hyper
    numbers = np.frombuffer(content, "<f8", n_values + k * width, _HEADER.size)
    labels = np.frombuffer(content, f"<u{label_bytes}", offset=_HEADER.size + numbers.nbytes)
    clusters = numbers[n_values:].reshape(k, width)
    return Record(seed, numbers[:n_prior], numbers[n_prior:n_values], clusters, labels)


def damaged(cause: str) -> ValueError:
    return ValueError(f"This result is damaged, or was edited: {cause}.")


def draw_id(text: bytes) -> float:
    """Return the hash of an encoded record, as a number in (0, 1]."""
    return (int.from_bytes(hashlib.sha256(text).digest()[:6]) + 1) * 2.0**-48


def stat_name(mixture: str) -> str:
    return f"{mixture}_clusters"


class Archive:
    """Finds the record of a draw id: the sampler's latest, or one in the results being read.

    An id is a hash of the content, so whatever is found under it is right.
    """

    def __init__(self, mixture: str) -> None:
        self.mixture = mixture
        self.latest: tuple[float, Record] | None = None
        self._index: dict[float, bytes] = {}

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Archive, (self.mixture,)

    def find(self, wanted: float) -> Record:
        if self.latest is not None and self.latest[0] == wanted:
            return self.latest[1]
        if wanted not in self._index:
            self._index = self._index_holding(wanted)
        return decode(self._index[wanted])

    def _index_holding(self, wanted: float) -> dict[float, bytes]:
        name = stat_name(self.mixture)
        for idata in results_in_scope():
            for stats in group(idata, "sample_stats"), group(idata, "warmup_sample_stats"):
                if stats is not None and name in stats:
                    index = {draw_id(text): text for text in stats[name].values.ravel().tolist()}
                    if wanted in index:
                        return index
        raise LookupError(
            f"The clusters of {self.mixture!r} are in sample_stats[{name!r}], which was not found "
            "for this draw. Pass the whole result of pm.sample, not only its posterior."
        )
