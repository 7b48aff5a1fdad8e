"""How one draw of a Mixture is written down. docs/saved-results.md has the layout.

A variable in the posterior has one shape for all draws, and ``az.summary`` gives a row to each of
its elements, but a draw has any number of clusters. So the clusters go into a string among the
sampler stats, and the posterior holds only that string's hash, the draw id.
"""

import binascii
import struct
import zlib
from typing import NamedTuple

import numpy as np

from pymc_bnp.priors.seating import Seating

FORMAT = 3
"""Format 2, with a seating between the header and the body. Other records keep format 2."""
_HEADER = struct.Struct("<HB?6Id")
_SEATING_HEADER = struct.Struct("<4B?4I")
_FORMAT_1_HEADER = struct.Struct("<2H4Id")

FEWEST_COMPRESSED_BYTES = 4096
"""To compress a smaller record would cost as much as to sample it."""

NOTHING = np.empty(0)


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
    learned: np.ndarray = NOTHING
    """The factors that the kernel learned. Format 1 lacks this field and the next."""
    origin: bytes = b""
    """An encoded `Origin`."""
    seating: Seating | None = None
    """The tables, if the prior is a `Hierarchical`."""

    @property
    def sizes(self) -> np.ndarray:
        return self.clusters[:, 0].astype(np.int64)

    @property
    def stats(self) -> np.ndarray:
        return np.array(self.clusters[:, 2:])


def encode(record: Record) -> bytes:
    seed, prior_values, hyper, clusters, labels, learned, origin, seating = record
    numbers = b"".join([prior_values, hyper, learned, clusters])
    body = b"".join([numbers, labels, origin])
    # Counts are mostly zero bytes. Measurements would not shrink.
    is_compressed = len(numbers) >= FEWEST_COMPRESSED_BYTES and _is_mostly_zero(numbers)
    lengths = len(prior_values), len(hyper), len(learned), *clusters.shape
    version, tables = (2, b"") if seating is None else (FORMAT, _encode_seating(seating))
    header = _HEADER.pack(version, labels.itemsize, is_compressed, *lengths, len(labels), seed)
    body = zlib.compress(body, level=1) if is_compressed else body
    # Base 64, because files take text, and NumPy's strings lose their trailing zero bytes.
    return binascii.b2a_base64(header + tables + body, newline=False)


def _is_mostly_zero(content: bytes) -> bool:
    return 2 * int(np.count_nonzero(np.frombuffer(content, np.uint8))) < len(content)


def decode(text: bytes) -> Record:
    """Read a record of any format so far. `RecordBatch` checks its numbers."""
    try:
        content = binascii.a2b_base64(text)
        if (version := int.from_bytes(content[:2], "little")) <= FORMAT:
            return _decode_format_1(content) if version == 1 else _decode_later(content)
    except (ValueError, TypeError, OverflowError, struct.error, zlib.error) as error:
        raise damaged("a record cannot be decoded") from error
    raise ValueError(f"This result has format {version}: open it with a later pymc-bnp.")


def _decode_later(content: bytes) -> Record:
    header, body = _HEADER.unpack_from(content), content[_HEADER.size :]
    version, label_bytes, is_compressed, *lengths, k, width, n_labels, seed = header
    seating, body = _decode_seating(body) if version == 3 else (None, body)
    floats, rest = _read_floats(
        zlib.decompress(body) if is_compressed else body, *lengths, k * width
    )
    prior_values, hyper, learned, clusters = floats
    labels = np.frombuffer(rest, f"<u{label_bytes}", n_labels)
    clusters, origin = clusters.reshape(k, width), bytes(rest[labels.nbytes :])
    return Record(seed, prior_values, hyper, clusters, labels, learned, origin, seating)


def _decode_format_1(content: bytes) -> Record:
    _, label_bytes, *lengths, k, width, seed = _FORMAT_1_HEADER.unpack_from(content)
    floats, rest = _read_floats(content[_FORMAT_1_HEADER.size :], *lengths, k * width)
    prior_values, hyper, clusters = floats
    labels = np.frombuffer(rest, f"<u{label_bytes}")
    return Record(seed, prior_values, hyper, clusters.reshape(k, width), labels)


def _read_floats(content: bytes, *lengths: int) -> tuple[list[np.ndarray], bytearray]:
    """Return vectors of these lengths, and the bytes after them."""
    writable = bytearray(content)  # numba would compile anew for read-only arrays
    floats, vectors, start = np.frombuffer(writable, "<f8", sum(lengths)), [], 0
    for length in lengths:
        vectors.append(floats[start : start + length])
        start += length
    return vectors, writable[floats.nbytes :]


def _encode_seating(seating: Seating) -> bytes:
    counts, n_groups = np.bincount(seating.restaurants), len(seating.blocks)
    blocks = seating.blocks[: n_groups if len(counts) < n_groups else 0]
    vectors = [_narrowed(each) for each in (counts, seating.clusters, seating.sizes, blocks)]
    body = b"".join(vectors)
    if is_compressed := len(body) >= FEWEST_COMPRESSED_BYTES // 2:
        # These are few distinct numbers in no order, so a search for repeats would be wasted.
        coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        body = coder.compress(body) + coder.flush()
    widths = (each.itemsize for each in vectors)
    lengths = len(counts), len(seating.sizes), len(blocks), len(body)
    return _SEATING_HEADER.pack(*widths, is_compressed, *lengths) + body


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)).newbyteorder("<"))


def _decode_seating(content: bytes) -> tuple[Seating, bytes]:
    """Return the seating at the start of ``content``, and the bytes after it."""
    header, rest = _SEATING_HEADER.unpack_from(content), content[_SEATING_HEADER.size :]
    *widths, is_compressed, n_restaurants, n_tables, n_blocks, length = header
    body, vectors, start = zlib.decompress(rest[:length]) if is_compressed else rest[:length], [], 0
    for width, count in zip(widths, (n_restaurants, n_tables, n_tables, n_blocks), strict=True):
        vectors.append(np.frombuffer(body, f"<u{width}", count, start).astype(np.int64))
        start += width * count
    counts, clusters, sizes, blocks = vectors
    if counts.min() < 1 or counts.sum() != n_tables:
        raise ValueError("The restaurants do not hold the tables.")
    each = np.arange(n_restaurants)
    seating = Seating(each.repeat(counts), clusters, sizes, blocks if n_blocks else each)
    return seating, rest[length:]


def as_bytes(text: str | bytes) -> bytes:
    """Return a record as it was encoded. Some files give it back as a string."""
    return text.encode() if isinstance(text, str) else text


def damaged(cause: str) -> ValueError:
    return ValueError(f"This result is damaged, or was edited: {cause}.")


def stat_name(mixture: str) -> str:
    return f"{mixture}_clusters"
