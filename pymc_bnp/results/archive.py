"""A Mixture's records, checked against the model that reads them."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pymc_bnp.kernels import Kernel
from pymc_bnp.priors import Hierarchical, Prior
from pymc_bnp.results.origin import Origin
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import Record, damaged, decode
from pymc_bnp.results.registry import following, look_up
from pymc_bnp.tables import Table

MOST_AHEAD, BYTES_AHEAD = 128, 2**18


class Archive:
    def __init__(self, mixture: str, prior: Prior, kernel: Kernel, table: Table | None) -> None:
        self.mixture, self.prior, self.kernel = mixture, prior, kernel
        self.origin = Origin.of_model(prior, kernel, table)
        self.latest: tuple[float, Record] | None = None
        """The record that was last sampled or found, which is asked for again and again."""
        self._ahead: tuple[dict[float, int], RecordBatch] | None = None
        self._expected: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"latest": None, "_ahead": None}

    def find(self, draw_id: float) -> Record:
        latest = self.latest
        if latest is None or latest[0] != draw_id:
            batch, position = self.locate(draw_id)
            latest = self.latest = draw_id, batch[position]
        return latest[1]

    def locate(self, draw_id: float, most: int = MOST_AHEAD) -> tuple[RecordBatch, int]:
        """Return a batch of at most ``most`` records that holds a draw, and its position there.

        PyMC asks for one draw at a time, and a batch of one costs ten times as much for each. So
        while the draws are asked for in order, each batch reads twice as far ahead as the last.
        """
        ahead = self._ahead
        if ahead is None or draw_id not in ahead[0] or len(ahead[0]) > most:
            count = min(2 * len(ahead[0]), most) if ahead and draw_id == self._expected else 1
            try:
                ahead = self._read_from(draw_id, count)
            except ValueError:  # the fault may be that of another result's record
                ahead = self._read_from(draw_id, 1)
            self._ahead = ahead
        return ahead[1], ahead[0][draw_id]

    def _read_from(self, draw_id: float, count: int) -> tuple[dict[float, int], RecordBatch]:
        first = look_up(draw_id, self.mixture)
        if count > 1 and not decode(first).origin:  # nothing tells two fits of format 1 apart
            count = 1
        later = following(first, draw_id)
        texts = {draw_id: first} | dict(islice(later, min(count - 1, BYTES_AHEAD // len(first))))
        self._expected, _ = next(later, (None, None))
        return {key: position for position, key in enumerate(texts)}, self.read(texts.values())

    def read(self, texts: Iterable[bytes]) -> RecordBatch:
        records = list(map(decode, texts))
        if records[0].origin:
            Origin.decode(records[0].origin).check_model(self.origin, self.mixture)
        else:
            records = list(map(self._in_today_s_layout, records))
        batch = RecordBatch(records)
        self._check_layout(batch)
        self._check_groups(batch)
        return batch

    def _in_today_s_layout(self, record: Record) -> Record:
        """Format 1 laid some kernels' parameters out in another way, and did not name the model."""
        try:
            hyper = self.kernel.with_hyper(record.hyper).hyper
        except (ValueError, IndexError) as error:
            raise self._other_model() from error
        return record._replace(hyper=hyper)

    def _check_layout(self, batch: RecordBatch) -> None:
        """Compiled code trusts these lengths, and the ones that a kernel keeps in its ``hyper``."""
        found = batch.prior_values.shape[1], batch.stats.shape[1]
        if found != (len(self.prior.numeric_fields), self.kernel.n_stats):
            raise self._other_model()
        example, places = self._example.hyper, self._example.size_places
        if batch.hyper.shape[1] != len(example) or np.any(
            batch.hyper[:, places] != example[places]
        ):
            raise self._other_model()

    def _check_groups(self, batch: RecordBatch) -> None:
        sizes = self.prior.groups.sizes if isinstance(self.prior, Hierarchical) else np.empty(0)
        if len(sizes) != (len(batch.seatings[0].blocks) if batch.seatings else 0):
            raise self._other_model()
        for seating in batch.seatings:
            if not np.array_equal(np.bincount(seating.blocks, sizes), seating.restaurant_sizes()):
                raise damaged("its tables do not add up to its groups")

    @cached_property
    def _example(self) -> Kernel:
        return self.kernel.with_examples(1.0)

    def _other_model(self) -> ValueError:
        return ValueError(
            f"The draws of {self.mixture!r} come from another prior or kernel than this model's, "
            "or from data with other columns or categories."
        )
