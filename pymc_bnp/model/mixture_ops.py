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

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import (
    is_for_an_optimizer,
    register_logp,
    register_support_point,
    set_print_name,
    uniform_draw,
)
from pymc_bnp.kernels import Kernel
from pymc_bnp.model.mixture_spec import UNKNOWN_ROWS, UNSAMPLED, MixtureSpec
from pymc_bnp.model.numeric import NumericOp
from pymc_bnp.model.optimizers import refuse_unless
from pymc_bnp.parameters import without_dims


class MixturePart(SymbolicRandomVariable):
    default_output = 1
    spec: MixtureSpec

    @classmethod
    def build(
        cls,
        spec: MixtureSpec,
        title: str,
        graph: Callable[..., TensorVariable],
        inputs: Sequence[TensorVariable],
        ndim_supp: int = 0,
    ) -> TensorVariable:
        """Make the variable ``graph(uniform, *inputs)``."""
        rng = pytensor.shared(np.random.default_rng())
        inner_rng, inner_inputs = rng.type(), [value.type() for value in inputs]
        next_rng, uniform = uniform_draw(inner_rng)
        outputs = [next_rng, graph(uniform, *inner_inputs)]
        op: Self = cls([inner_rng, *inner_inputs], outputs, ndim_supp=ndim_supp, name=title)
        op.spec = spec
        set_print_name(op, title, _latex(title))
        return op(rng, *inputs)

    def update(self, node: Apply) -> dict[Any, Any]:
        return {node.inputs[0]: node.outputs[0]}

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        """The inputs that the printed model shows."""
        return node.inputs[1:2]

    def __eq__(self, other: Any) -> bool:
        """PyTensor 3 compares only the inner graphs, which in two draw ids are the same."""
        return super().__eq__(other) and self.spec is other.spec

    __hash__ = SymbolicRandomVariable.__hash__


class DrawIdRV(MixturePart):
    sampled_by_maceachern = True
    updater = "mixture"


class SummaryRV(MixturePart):
    sampled_by_maceachern = True


class CountRV(SummaryRV):
    """Its inputs are the generator, the draw id, the number of rows and the prior's parameters."""

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return node.inputs[3:]


class RowsRV(MixturePart):
    """After the same first three, its inputs are the covariates, any censoring, and parameters."""

    def covariates(self, node: Apply) -> list[TensorVariable]:
        return node.inputs[3 : 3 + self.spec.n_covariates]

    def row_data(self, node: Apply) -> list[TensorVariable]:
        """The covariates, and then the marks of censored rows."""
        return node.inputs[3 : 3 + self.spec.n_row_data]

    def parameters(self, node: Apply) -> list[TensorVariable]:
        return node.inputs[3 + self.spec.n_row_data :]

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return [node.inputs[1], *self.row_data(node)]


def _latex(title: str) -> str:
    """Set a title in which columns may have any names."""
    name, bracket, columns = title.partition("[")
    text = re.sub(r"[\\{}$&#%^~]", " ", bracket + columns)
    return rf"\operatorname{{{name}}}" + (rf"\text{{{text}}}" if text else "")


def draw_id_rv(spec: MixtureSpec) -> TensorVariable:
    return DrawIdRV.build(spec, "Hash", lambda uniform: uniform - 1, [])


def summary_rvs(spec: MixtureSpec, draw: TensorVariable) -> dict[str, TensorVariable]:
    """Return the number of clusters, the entropy and what the kernel learns, by name."""

    def of(function: Callable[..., float], dtype: str = "float64") -> Callable[..., Any]:
        return lambda uniform, *inputs: NumericOp(function)(*inputs).astype(dtype)

    n_rows = pt.constant(UNKNOWN_ROWS) if spec.hides_n_rows else spec.n_rows
    inputs, title = [draw, n_rows, *spec.split(spec.parameters)[0]], type(spec.prior).__name__
    of_groups = {"n_group_clusters": spec.n_group_clusters} if spec.clusters_groups else {}
    return {
        "n_clusters": CountRV.build(spec, title, of(spec.n_clusters, "int64"), inputs),
        "entropy": SummaryRV.build(spec, "Entropy", of(spec.entropy), inputs),
        **{
            name: SummaryRV.build(spec, "GroupClusters", of(count, "int64"), inputs)
            for name, count in of_groups.items()
        },
        **{
            name: SummaryRV.build(spec, "Learned", of(partial(spec.learned, position)), [draw])
            for position, name in enumerate(spec.kernel.hyperprior.names)
        },
    }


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
    return RowsRV.build(spec, spec.kernel.title, graph, inputs, ndim_supp=len(row_shape))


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
        return refuse_unless(pt.neq(draw, UNSAMPLED), logp, "Mixture")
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
