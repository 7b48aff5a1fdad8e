"""Where a graph finds the record of a draw id.

PyMC's predictive and log-likelihood functions hand a graph only the posterior group. So each record
enters one table, under its hash, when it is sampled, unpickled or attached. The table is weak: a
record leaves it with the last result that holds it.
"""

import hashlib
import os
import uuid
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

import numpy as np

ID_BITS = 48

Run = tuple[str, Hashable, Hashable]
"""The key of a `LatestRun`, one of its calls of ``pm.sample``, and a chain of that call."""


class StoredRecord(np.bytes_):  # type: ignore[misc]
    """An encoded record that is in the table. Files take it as the bytes that it is.

    NumPy would cut a subclass of plain ``bytes`` to four characters when xarray saves it.
    """

    page: "_Page"
    run: Run | None
    """Set in a worker process, for the parent to keep the record."""

    def __reduce__(self) -> tuple[Any, ...]:
        return stored, (self.tobytes(), self.run)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __str__(self) -> str:
        return self.decode()  # what ZarrTrace stores


class _Page:
    """Records that were registered together. It lives as long as any of them is held.

    Python has no weak references to bytes, so the table refers to this.
    """

    def __init__(self) -> None:
        self.texts: dict[float, StoredRecord] = {}
        self.next: ref[_Page] | None = None
        """The page that its chain, or else the file that was being read, gave next."""
        self._table = _table  # which may be gone by the time that Python exits

    def __del__(self) -> None:
        for key in self.texts:
            if (page := self._table.get(key)) and page() in (None, self):
                del self._table[key]


class LatestRun:
    """Holds the draws of a Mixture's latest run, for as long as its model lives.

    Nothing else would, after ``az.extract(pm.sample())`` or with a ``ZarrTrace``.
    """

    def __init__(self) -> None:
        self.key = uuid.uuid4().hex
        self._call: Hashable = None
        self._texts: dict[float, StoredRecord] = {}
        _latest_runs[os.getpid(), self.key] = self

    def keep(self, texts: Iterable[tuple[float, StoredRecord]], call: Hashable) -> None:
        if call != self._call:
            self._call, self._texts = call, {}
        self._texts.update(texts)


_table: dict[float, ref[_Page]] = {}
_last_pages: WeakValueDictionary[Run | None, _Page] = WeakValueDictionary()
_latest_runs: WeakValueDictionary[tuple[int, str], LatestRun] = WeakValueDictionary()
_runs_of_models: WeakKeyDictionary[Any, dict[str, LatestRun]] = WeakKeyDictionary()


def latest_run_key(model: Any, mixture: str) -> str:
    return _runs_of_models.setdefault(model, {}).setdefault(mixture, LatestRun()).key


def draw_id(content: bytes) -> float:
    """Return the hash of an encoded record, as a number in (0, 1]."""
    return (int.from_bytes(hashlib.sha256(content).digest()[: ID_BITS // 8]) + 1) / 2**ID_BITS


def register(contents: Iterable[bytes], run: Run | None = None) -> list[tuple[float, StoredRecord]]:
    """Enter encoded records, and return them with their ids.

    Equal ones become one object, so that any result that holds it keeps it in the table.
    """
    latest = run and _latest_runs.get((os.getpid(), run[0]))
    page, entries = _Page(), []
    # Shared, since the garbage collector's work on objects of their own would slow small draws.
    reference, attributes = ref(page), {"page": page, "run": None if latest else run}
    for content in contents:
        key = draw_id(content)
        if (text := _find(key)) is None:
            text = page.texts[key] = StoredRecord(content)
            text.__dict__, _table[key] = attributes, reference
        entries.append((key, text))
    if page.texts:
        if previous := _last_pages.get(run):
            previous.next = reference
        _last_pages[run] = page
    if run and latest:
        latest.keep(entries, run[1])
    return entries


def stored(content: bytes, run: Run | None = None) -> StoredRecord:
    """Enter one record. Pickles name this function."""
    return register([content], run)[0][1]


def _find(key: float) -> StoredRecord | None:
    reference = _table.get(key)
    page = reference and reference()
    return page.texts[key] if page else None


def following(text: StoredRecord, key: float) -> Iterator[tuple[float, StoredRecord]]:
    """Give the records, with their ids, that were entered after one. Most are its next draws."""
    page = text.page
    yield from list(page.texts.items())[list(page.texts).index(key) + 1 :]
    while page.next and (later := page.next()):
        page = later
        yield from page.texts.items()


class MissingDrawError(LookupError, ValueError):
    """A draw id has no record."""


def look_up(key: float, mixture: str) -> StoredRecord:
    if (text := _find(key)) is not None:
        return text
    if 0 < key < 1 and (key * 2**ID_BITS).is_integer():
        raise MissingDrawError(
            f"The clusters of a draw of {mixture!r} are not in memory. Keep the whole result of "
            "pm.sample, with its sample_stats. If it was loaded, call bnp.attach(idata) first."
        )
    raise MissingDrawError(
        f"Only pm.sample, with the step bnp.MacEachern, can fit the Mixture {mixture!r}: "
        f"{mixture}_draw_id names a draw's clusters, and {key:g} names none. pm.find_MAP, "
        "pm.sample_smc, pm.fit and other steps are not supported. They can fit a StickBreaking."
    )
