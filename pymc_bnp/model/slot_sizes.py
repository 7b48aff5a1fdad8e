"""Count the items in each slot, as one Op: as a graph, this takes numba seconds to compile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key


class SlotSizes(Op):
    """The number of labels equal to each of ``range(n_slots)``. Other labels are not counted."""

    __props__ = ("n_slots",)

    def __init__(self, n_slots: int) -> None:
        self.n_slots = n_slots

    def make_node(self, labels: Any) -> Apply:
        sizes = pt.tensor(dtype="int64", shape=(self.n_slots,))
        return Apply(self, [pt.as_tensor(labels, ndim=1)], [sizes])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        [labels] = inputs
        inside = labels[(labels >= 0) & (labels < self.n_slots)]
        outputs[0][0] = np.bincount(inside, minlength=self.n_slots)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]


@register_funcify_default_op_cache_key(SlotSizes)
def _funcify(op: SlotSizes, **kwargs: Any) -> Any:
    n_slots = op.n_slots

    @numba_njit
    def slot_sizes(labels: np.ndarray) -> np.ndarray:
        sizes = np.zeros(n_slots, np.int64)
        for label in labels:
            if 0 <= label < n_slots:
                sizes[label] += 1
        return sizes

    return slot_sizes
