"""How the `Seating` in a record is written down. docs/saved-results.md has the layout."""

import struct
import zlib

import numpy as np

from pymc_bnp.priors.seating import Seating

_HEADER = struct.Struct("<4B?4I")

FEWEST_COMPRESSED_BYTES = 2048


def encode_seating(seating: Seating) -> bytes:
    counts, n_groups = np.bincount(seating.restaurants), len(seating.blocks)
    blocks = seating.blocks[: n_groups if len(counts) < n_groups else 0]
    vectors = [_narrowed(each) for each in (counts, seating.clusters, seating.sizes, blocks)]
    body = b"".join(vectors)
    if is_compressed := len(body) >= FEWEST_COMPRESSED_BYTES:
        # These are few distinct numbers in no order, so a search for repeats would be wasted.
        coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        body = coder.compress(body) + coder.flush()
    lengths = len(counts), len(seating.sizes), len(blocks), len(body)
    return _HEADER.pack(*(each.itemsize for each in vectors), is_compressed, *lengths) + body


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)).newbyteorder("<"))


def decode_seating(content: bytes) -> tuple[Seating, bytes]:
    """Return the seating at the start of ``content``, and the bytes after it."""
    *widths, is_compressed, n_restaurants, n_tables, n_blocks, length = _HEADER.unpack_from(content)
    body = content[_HEADER.size : _HEADER.size + length]
    body, vectors, start = zlib.decompress(body) if is_compressed else body, [], 0
    for width, count in zip(widths, (n_restaurants, n_tables, n_tables, n_blocks), strict=True):
        vectors.append(np.frombuffer(body, f"<u{width}", count, start).astype(np.int64))
        start += width * count
    counts, clusters, sizes, blocks = vectors
    if counts.min() < 1 or counts.sum() != n_tables:
        raise ValueError("The restaurants do not hold the tables.")
    each = np.arange(n_restaurants)
    seating = Seating(each.repeat(counts), clusters, sizes, blocks if n_blocks else each)
    return seating, content[_HEADER.size + length :]
