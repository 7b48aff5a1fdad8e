"""The random variables that make up a Mixture.

The free ones are a draw id, which stands for the clusters, and two summaries. The summaries are
free rather than deterministic because only free variables enter PyMC's convergence check.

The id's log-probability is that of the partition and the data, with the atoms integrated out. The
rows' log-probability is their density under the draw's random measure. It serves
``pm.compute_log_likelihood``, and since it depends on the id alone, no other step feels it.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph import Apply, Constant
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import register_logp, register_support_point, uniform_draw
from pymc_bnp.model.mixture_spec import UNSAMPLED, MixtureSpec
from pymc_bnp.model.numeric import NumericOp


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
        op.spec, op._print_name = spec, (title, _latex(title))
        return op(rng, *inputs)

    def update(self, node: Apply) -> dict[Any, Any]:
        return {node.inputs[0]: node.outputs[0]}

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        """The inputs that the printed model shows."""
        return node.inputs[1:2]


class DrawIdRV(MixturePart):
    sampled_by_maceachern = True
    updater = "mixture"

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return node.inputs[1:]


class SummaryRV(MixturePart):
    sampled_by_maceachern = True


class RowsRV(MixturePart):
    def covariates(self, node: Apply) -> list[TensorVariable]:
        """They are not inputs of the draw id, which new values would then have PyMC redraw."""
        return node.inputs[3 : 3 + self.spec.n_covariates]

    def dist_params(self, node: Apply) -> Sequence[TensorVariable]:
        return [node.inputs[1], *self.covariates(node)]


def _latex(title: str) -> str:
    """Set a title in which columns may have any names."""
    name, bracket, columns = title.partition("[")
    text = re.sub(r"[\\{}$&#%^~]", " ", bracket + columns)
    return rf"\operatorname{{{name}}}" + (rf"\text{{{text}}}" if text else "")


def draw_id_rv(spec: MixtureSpec) -> TensorVariable:
    title = type(spec.prior).__name__
    return DrawIdRV.build(spec, title, lambda uniform, *_: uniform - 1, spec.parameters)


def summary_rvs(spec: MixtureSpec, draw: TensorVariable) -> dict[str, TensorVariable]:
    """Return the number of clusters, the entropy and what the kernel learns, by name."""

    def summary(title: str, function: Callable[..., float], dtype: str) -> TensorVariable:
        def graph(uniform: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
            return NumericOp(function)(*inputs).astype(dtype)

        return SummaryRV.build(spec, title, graph, [draw, *spec.parameters])

    return {
        "n_clusters": summary("Count", spec.n_clusters, "int64"),
        "entropy": summary("Entropy", spec.entropy, "float64"),
        **{
            name: summary("Learned", partial(spec.learned, position), "float64")
            for position, name in enumerate(spec.kernel.hyperprior.names)
        },
    }


def rows_rv(
    spec: MixtureSpec, draw: TensorVariable, row_shape: tuple[int, ...], dtype: str
) -> TensorVariable:
    def graph(uniform: Any, draw: Any, n: Any, *inputs: Any) -> TensorVariable:
        rows = NumericOp(spec.sample, ndim=2)(uniform, draw, n, *inputs)
        return rows.reshape((n, *row_shape)).astype(dtype)

    covariates = list(map(pt.as_tensor, spec.kernel.row_inputs))
    # New rows come from new covariates, with no need to resize the observed data as well.
    movable = [each for each in covariates if not isinstance(each, Constant)]
    n_rows = movable[0].shape[0] if movable else spec.n_rows
    title, inputs = spec.kernel.title, [draw, n_rows, *covariates, *spec.parameters]
    return RowsRV.build(spec, title, graph, inputs, ndim_supp=len(row_shape))


@register_logp(DrawIdRV)
def _draw_id_logp(op: DrawIdRV, values: Any, rng: Any, *parameters: Any, **kwargs: Any) -> Any:
    return NumericOp(op.spec.log_joint, n_fixed=1)(values[0], *parameters)


@register_logp(SummaryRV)
def _summary_logp(op: SummaryRV, values: Any, *inputs: Any, **kwargs: Any) -> Any:
    # A plain 0 would not do: PyMC fails on a free variable that the log-probability ignores.
    return pt.switch(values[0] >= 0, 0.0, -np.inf)


@register_logp(RowsRV)
def _rows_logp(op: RowsRV, values: Any, rng: Any, draw: Any, *inputs: Any, **kwargs: Any) -> Any:
    data = values[0], *inputs[1 : 1 + op.spec.n_covariates]
    return NumericOp(op.spec.log_density, ndim=1, n_fixed=1 + len(data))(draw, *data)


@register_support_point(MixturePart)
def _support_point(op: MixturePart, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.full(rv.shape, UNSAMPLED) if rv.ndim else pt.constant(UNSAMPLED)
