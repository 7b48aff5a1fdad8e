"""The law of new rows in a cluster, in closed form, where they are linear in normal variables.

That covers normal random effects, centred or not, and the response of a linear mixed model. Each
normal variable is restated as its mean plus a multiple of standard noise. The rows at no noise are
then their mean, and those at each unit of noise give a square root of their covariance.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable

from pymc_bnp.model.likelihood.graphs import Interpreted, free_inputs, rebuild
from pymc_bnp.model.likelihood.new_rows import NewRows

Array = np.ndarray


class NoClosedFormError(ValueError):
    """The rows are not linear in normal variables."""


def is_normal(rv: TensorVariable) -> bool:
    return isinstance(rv.owner.op, pm.Normal | pm.MvNormal)


class Normals(NamedTuple):
    """Each (slot, row) has the law of ``means + roots @ noise``."""

    means: Array
    """(slot, row, column)"""
    roots: Array
    """(slot, row, column, noise)"""


class NormalRows:
    """The law of some of the variables of a `NewRows`, with the others integrated out."""

    def __init__(self, law: NewRows, names: Sequence[str]) -> None:
        self.law, self.names = law, names
        if others := [name for name, rv in law.laws.items() if not is_normal(rv)]:
            raise self._no_closed_form(f"{others[0]} is not a pm.Normal or a pm.MvNormal")
        self._shapes = {name: law.examples[name].shape[1:] for name in law.variables}
        is_shared = [
            law.is_per_item(name) for name, own in self._shapes.items() for _ in np.ndindex(own)
        ]
        self.is_shared = np.array(is_shared, bool)
        """Which of the noises are the same in all the rows of an item."""
        self._first_rows = [law.first_rows(name) for name in names]
        self._evaluate = Interpreted(self._batched())
        self._check_linear()

    def _no_closed_form(self, cause: str) -> ValueError:
        return NoClosedFormError(
            f"The law of {', '.join(self.names)} in a new item has no closed form, since {cause}. "
            "bnp.sample_new_rows gives draws of it."
        )

    def _batched(self) -> list[TensorVariable]:
        """Return the graphs for several sets of labels, noise and covariates at once."""
        law, reading = self.law, self.law.reading
        given = law.fixed()
        for name, rv in law.variables.items():
            node = law.laws[name].owner
            mean, spread = rebuild(node.op.dist_params(node), given)
            if isinstance(node.op, pm.Normal):
                given[rv] = mean + spread * law.value(name)
            else:
                root = pt.linalg.cholesky(spread)
                given[rv] = mean + (root * law.value(name)[..., None, :]).sum(axis=-1)
        graphs = law.outputs(self.names, given)
        moved = [v for v in free_inputs(graphs) if v is reading.labels or v in law.inputs.values()]
        batches = {v: pt.tensor(v.name, dtype=v.dtype, shape=(None, *v.type.shape)) for v in moved}
        return vectorize_graph(graphs, batches)

    def _check_linear(self) -> None:
        law, count = self.law, len(self.is_shared)
        tried = np.random.default_rng(0).normal(size=(4, count)) * [[0.5], [1], [2], [4]]
        covariates = {data.name: law.examples[data.name] for data in law.data}
        rows = {name: each[[0, -1]] for name, each in covariates.items()}  # a 0 may hide an effect
        point, slots = law.reading.point, np.arange(law.reading.law.n_slots)
        means, roots = self.of(point, slots, rows)
        found = self._at(point, slots, rows, tried) - means[:, :, None]
        if not np.allclose(found, tried @ roots.mT, 1e-5, 1e-8 * abs(means).max()):
            raise self._no_closed_form(f"it is not linear in {', '.join(law.variables)}")

    def of(
        self, point: Mapping[str, Any], slots: Array, covariates: Mapping[str, Array]
    ) -> Normals:
        """Return the laws in one draw. With no covariates, there is one row."""
        units = np.eye(len(self.is_shared) + 1)[:, 1:]
        values = self._at(point, slots, covariates, units)
        return Normals(values[:, :, 0], (values[:, :, 1:] - values[:, :, :1]).mT)

    def _at(
        self, point: Mapping[str, Any], slots: Array, covariates: Mapping[str, Array], noise: Array
    ) -> Array:
        """Return the (slot, row, noise, column) values."""
        law = self.law
        shape = len(slots), max(map(len, covariates.values()), default=1), len(noise)
        slot, row, which = np.indices(shape).reshape(3, -1)
        cells, start = {name: each[row] for name, each in covariates.items()}, 0
        for name, own in self._shapes.items():
            cells[name] = noise[which, start : (start := start + math.prod(own))].reshape(-1, *own)
        held = np.array(list(law.batches(len(slot))))
        found = self._evaluate(
            {**point, **law.place(cells, held), law.reading.labels.name: slots[slot[held]]}
        )
        columns = [
            each[:, rows[: len(slot)]].reshape(-1, math.prod(each.shape[2:]))[: len(slot)]
            for each, rows in zip(found, self._first_rows, strict=True)
        ]
        return np.hstack(columns).reshape(*shape, -1)
