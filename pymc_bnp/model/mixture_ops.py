"""The random variables that make up a Mixture.

The free ones are a draw id, which stands for the clusters, and its summaries. The summaries are
free rather than deterministic because only free variables enter PyMC's convergence check.

The id has no parents. If it had, PyMC 5 would draw it from the prior whenever one of them was set
anew. So the parameters are inputs of the other variables, which hold the log-probability:

- That of the number of clusters is the prior's, of the whole partition.
- That of the rows is their density under the draw's random measure, for
  ``pm.compute_log_likelihood``. Once another step moves the kernel's parameters from those of the
  draw, the rows also share the change in the clusters' evidence. That gives it the right target.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import (
    is_for_an_optimizer,
    register_logp,
    register_support_point,
)
from pymc_bnp.kernels import Kernel
from pymc_bnp.model.hidden_data import follow_copies, hidden, in_the_copy
from pymc_bnp.model.mixture_spec import UNSAMPLED, MixtureSpec
from pymc_bnp.model.numeric import NumericOp
from pymc_bnp.model.variables import SeededRV, refuse_optimizer
from pymc_bnp.parameters import without_dims


class MixturePart(SeededRV):
    spec: MixtureSpec

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        """The inputs that the printed model shows."""
        return node.inputs[1:2]

    def __eq__(self, other: Any) -> bool:
        """PyTensor 3 compares only the inner graphs, which in two draw ids are the same."""
        return super().__eq__(other) and self.spec is other.spec

    __hash__ = SeededRV.__hash__


class DrawIdRV(MixturePart):
    role = "draw id"


class SummaryRV(MixturePart):
    role = "summary"


class CountRV(SummaryRV):
    """Its inputs are the generator, the draw id, the `items` and the prior's parameters."""

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return node.inputs[3:]


class RowsRV(MixturePart):
    """After the draw id, its inputs are the number of rows, their `row_data` and parameters."""

    def covariates(self, node: Apply) -> list[TensorVariable]:
        return node.inputs[3 : 3 + self.spec.n_covariates]

    def row_data(self, node: Apply) -> list[TensorVariable]:
        """The covariates, and then the marks of censored rows."""
        return node.inputs[3 : 3 + self.spec.n_row_data]

    def parameters(self, node: Apply) -> list[TensorVariable]:
        return node.inputs[3 + self.spec.n_row_data :]

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return [node.inputs[1], *self.row_data(node)]


def draw_id_rv(spec: MixtureSpec) -> TensorVariable:
    return DrawIdRV.build("Hash", lambda uniform: uniform - 1, [], spec=spec)


def summary_rvs(spec: MixtureSpec, draw: TensorVariable) -> list[TensorVariable]:
    """Return the variables of `MixtureSpec.summaries`."""
    items = spec.items(spec.n_rows, covariate_tensors(spec.kernel))
    items = items if spec.table is None else hidden(items)
    of_partition = [draw, items, *spec.split(spec.parameters)[0]]

    def summary(kind: Any, title: str, function: Any, dtype: str, inputs: Any) -> TensorVariable:
        op = NumericOp(function)
        return kind.build(title, lambda _, *own: op(*own).astype(dtype), inputs, spec=spec)

    summaries = [
        summary(CountRV, type(spec.prior).__name__, spec.n_clusters, "int64", of_partition),
        summary(SummaryRV, "Entropy", spec.entropy, "float64", of_partition),
    ]
    if spec.clusters_groups:
        summaries.append(summary(SummaryRV, "GroupClusters", spec.n_blocks, "int64", of_partition))
    return summaries + [
        summary(SummaryRV, "Learned", partial(spec.learned, position), "float64", [draw])
        for position in range(len(spec.kernel.hyperprior.names))
    ]


def _items_of_a_copy(fgraph: FunctionGraph, node: Apply, graph: TensorVariable) -> TensorVariable:
    """Take them from the rows, if those are drawn too. A posterior draw needs none."""
    draw = node.inputs[1]
    for rows, _ in fgraph.clients[draw]:
        if isinstance(rows.op, RowsRV):
            return rows.op.spec.items(rows.inputs[2], rows.op.covariates(rows)).astype("float64")
    return in_the_copy(node, graph, is_unused=draw > UNSAMPLED)


follow_copies(SummaryRV, _items_of_a_copy)


def rows_rv(
    spec: MixtureSpec,
    draw: TensorVariable,
    row_shape: tuple[int, ...],
    dtype: str,
    marks: Sequence[TensorVariable] = (),
) -> TensorVariable:
    def graph(uniform: Any, draw: Any, n: Any, *inputs: Any) -> TensorVariable:
        inputs = inputs[: spec.n_covariates] + inputs[spec.n_row_data :]  # no draw is censored
        rows = NumericOp(spec.sample, ndim=2)(uniform, draw, n, *inputs)
        return rows.reshape((n, *row_shape)).astype(dtype)

    inputs = [draw, spec.n_rows, *covariate_tensors(spec.kernel), *marks, *spec.parameters]
    return RowsRV.build(spec.kernel.title, graph, inputs, len(row_shape), spec=spec)


def covariate_tensors(kernel: Kernel) -> list[TensorVariable]:
    return [pt.as_tensor(without_dims(each)) for each in kernel.row_inputs]


@register_logp(MixturePart)
def _flat_logp(op: MixturePart, values: Any, *inputs: Any, **kwargs: Any) -> Any:
    # A plain 0 would not do: PyMC fails on a free variable that the log-probability ignores.
    return pt.switch(pt.isinf(values[0]), -np.inf, 0.0)


@register_logp(CountRV)
def _count_logp(
    op: CountRV, values: Any, rng: Any, draw: Any, n: Any, *inputs: Any, **options: Any
) -> Any:
    logp = pt.switch(values[0] >= 0, NumericOp(op.spec.log_prior)(draw, *inputs), -np.inf)
    if is_for_an_optimizer(options):
        return refuse_optimizer(pt.neq(draw, UNSAMPLED), logp, "Mixture")
    return logp


@register_logp(RowsRV)
def _rows_logp(op: RowsRV, values: Any, rng: Any, draw: Any, n: Any, *inputs: Any, **_: Any) -> Any:
    spec, [rows] = op.spec, values
    data = rows, *inputs[: spec.n_row_data]
    logp = NumericOp(spec.log_density, ndim=1, n_fixed=1 + len(data))(draw, *data)
    if of_kernel := spec.split(inputs[spec.n_row_data :])[1]:
        logp += NumericOp(spec.evidence_gain, n_fixed=2)(draw, rows.shape[0], *of_kernel)
    return logp


@register_support_point(MixturePart)
def _support_point(op: MixturePart, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.full(rv.shape, UNSAMPLED) if rv.ndim else pt.constant(UNSAMPLED)
