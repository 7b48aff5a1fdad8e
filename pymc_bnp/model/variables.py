"""What the random variables of a Mixture and of a Partition have in common."""

import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pymc as pm
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.printing import str_for_dist
from pytensor.graph import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from pymc_bnp.compat import set_print_name, uniform_draw
from pymc_bnp.model.hidden_data import new_stream


class SeededRV(SymbolicRandomVariable):
    """A function of its inputs and of one uniform draw, which seeds the Python code behind it."""

    default_output = 1

    @classmethod
    def build(
        cls,
        title: str,
        graph: Callable[..., TensorVariable],
        inputs: Sequence[TensorVariable],
        ndim_supp: int = 0,
        **attributes: Any,
    ) -> TensorVariable:
        """Make the variable ``graph(uniform, *inputs)``, whose Op has these attributes."""
        rng = new_stream()
        inner_rng, inner_inputs = rng.type(), [value.type() for value in inputs]
        next_rng, uniform = uniform_draw(inner_rng)
        outputs = [next_rng, graph(uniform, *inner_inputs)]
        op = cls([inner_rng, *inner_inputs], outputs, ndim_supp=ndim_supp, name=title)
        for name, value in attributes.items():
            setattr(op, name, value)
        set_print_name(op, title)
        return op(rng, *inputs)

    def update(self, node: Apply) -> dict[Any, Any]:
        return {node.inputs[0]: node.outputs[0]}


def add_variable(rv: TensorVariable, name: str, **kwargs: Any) -> TensorVariable:
    """Name a variable in the current model, and have it print as a distribution does."""
    rv = pm.modelcontext(None).register_rv(rv, name, **kwargs)
    rv.str_repr = types.MethodType(str_for_dist, rv)
    rv._repr_latex_ = types.MethodType(partial(str_for_dist, formatting="latex"), rv)
    return rv


def only_maceachern(form: str, cause: str) -> str:
    """Return the message for another way to fit a Mixture or a Partition."""
    return (
        f"Only pm.sample, with the step bnp.MacEachern, can fit a {form}: {cause}. "
        "Other methods can fit a StickBreaking."
    )


def refuse_optimizer(is_sampled: TensorVariable, logp: TensorVariable, form: str) -> TensorVariable:
    """Return a log-probability that raises while the clusters are at their placeholder.

    It must raise at the very start, since PyMC turns an optimiser's later errors into warnings.
    """
    message = only_maceachern(form, "pm.find_MAP cannot move its clusters")
    return CheckAndRaise(ValueError, message)(logp, is_sampled)
