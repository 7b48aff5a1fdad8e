"""The variables that a Partition has under a Hierarchical: its tables, and its blocks of groups.

Summed over them, the labels have no probability that a sampler could afford. As in a Mixture, one
variable holds the whole prior's log-probability, here the labels, and these others hold 0.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import PointType
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import register_logp, register_support_point
from pymc_bnp.model.numeric import NumericOp
from pymc_bnp.model.result import Result
from pymc_bnp.model.seated_law import SeatedLaw
from pymc_bnp.model.variables import SeededRV, add_variable
from pymc_bnp.priors.seating import Seating

Array = np.ndarray


class SeatsRV(SeededRV):
    """Each row's table, or each group's block. They are updated with the labels."""

    role = "seats"
    start: Array

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return [value for value in node.inputs[1:] if value.name]


def _seats(title: str, draw: Callable[..., Array], start: Array, *inputs: Any) -> TensorVariable:
    start = start.astype("int16" if len(start) < 2**15 else "int32")

    def graph(uniform: TensorVariable, *inner: TensorVariable) -> TensorVariable:
        seats = NumericOp(draw, ndim=1)((uniform * 2**53).astype("int64"), *inner)
        return pt.specify_shape(seats.astype(start.dtype), start.shape)

    return SeatsRV.build(title, graph, inputs, 1, start=start)


@register_logp(SeatsRV)
def _seats_logp(op: SeatsRV, values: Any, *inputs: Any, **_: Any) -> TensorVariable:
    return pt.switch(values[0].min() < 0, -np.inf, 0.0)


@register_support_point(SeatsRV)
def _seats_support_point(op: SeatsRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.constant(op.start)


def add_seats(name: str, law: SeatedLaw, dims: Any) -> list[TensorVariable]:
    """Return the blocks and the tables, and add to the model those that are random."""
    prior, model = law.prior, pm.modelcontext(None)
    parameters, blocks = list(prior.symbolic.values()), pt.constant(np.arange(len(prior.levels)))
    if prior.across:
        levels, dim = prior.levels, model.name_for(f"{name}_group")
        model.add_coord(dim, levels.map(str) if levels.dtype == object else levels)
        blocks = _seats("Blocks", law.draw_blocks, np.zeros(len(levels)), *parameters)
        blocks = add_variable(blocks, f"{name}_groups", dims=[dim])
        pm.Deterministic(f"{name}_n_group_clusters", blocks.max().astype("int64") + 1)
    # A table for each row suits any labels and blocks at which a user starts.
    tables = _seats("Tables", law.draw_tables, np.arange(law.n), *parameters, blocks)
    return [blocks, add_variable(tables, f"{name}_tables", dims=dims)]


class SeatingAccess:
    """Reads and writes the `Seating` of one Partition in a point. Its clusters are the slots."""

    def __init__(self, partition: TensorVariable) -> None:
        *_, blocks, tables = partition.owner.inputs
        self.prior = partition.owner.op.law.prior
        self._labels, self._tables = partition.name, tables.name
        self._blocks = blocks.name if self.prior.across else None

    def seats(self, point: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return each row's table and each group's block."""
        blocks = point[self._blocks] if self._blocks else np.arange(len(self.prior.levels))
        return point[self._tables], blocks

    def read(self, point: Mapping[str, Array]) -> Seating:
        tables, blocks = self.seats(point)
        return Seating.of_rows(self.prior.codes, blocks, tables, point[self._labels])

    def write(self, point: PointType, tables: Array, blocks: Array) -> None:
        """Set the `seats`, which may be numbered in any way."""
        for name, values in (self._tables, tables), (self._blocks, blocks):
            if name:
                point[name] = pd.factorize(values)[0].astype(point[name].dtype)

    def stored(self, result: Result, draws: Array) -> list[Seating]:
        """Return those of some draws, with clusters numbered in order of first appearance."""
        held = {n: result.flat(n)[draws] for n in (self._labels, self._tables, self._blocks) if n}
        held[self._labels] = np.array([pd.factorize(labels)[0] for labels in held[self._labels]])
        return [self.read({n: each[i] for n, each in held.items()}) for i in range(len(draws))]
