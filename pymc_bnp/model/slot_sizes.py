"""The sizes of the slots and their summaries, as Ops: as graphs, they take seconds to compile."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from pymc_bnp._numba.memory import zeros
from pymc_bnp.compat import is_raveled
from pymc_bnp.model.variables import only_maceachern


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

    def prepare_node(self, node: Apply, *_: Any, **__: Any) -> None:
        """Refuse, as it is compiled, a sampler that takes the labels for plain integers."""
        if is_raveled(node.inputs[0]):
            cause = "pm.sample_smc and steps such as pm.Metropolis cannot move its labels"
            raise ValueError(only_maceachern("Partition", cause))


@register_funcify_default_op_cache_key(SlotSizes)
def _funcify(op: SlotSizes, node: Apply, **kwargs: Any) -> Any:
    op.prepare_node(node)
    n_slots = op.n_slots

    @numba_njit
    def slot_sizes(labels: np.ndarray) -> np.ndarray:
        sizes = zeros(n_slots, np.int64)
        for label in labels:
            if 0 <= label < n_slots:
                sizes[label] += 1
        return sizes

    return slot_sizes


class SizeSummaries(Op):
    """The number of clusters and the entropy of their shares, from the sizes of the slots."""

    __props__ = ()

    def make_node(self, sizes: Any) -> Apply:
        return Apply(self, [sizes], [pt.lscalar(), pt.dscalar()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = _summarize(inputs[0])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, False]]


def _summarize(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total, count, entropy = 0, 0, 0.0
    for size in sizes:
        total += size
    for size in sizes:
        if size:
            count, entropy = count + 1, entropy + size / total * math.log(total / size)
    return np.array(count), np.array(entropy)


@register_funcify_default_op_cache_key(SizeSummaries)
def _funcify_summaries(op: SizeSummaries, **kwargs: Any) -> Any:
    return numba_njit(_summarize)
