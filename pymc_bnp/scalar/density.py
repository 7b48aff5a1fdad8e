"""A model's log-density as a vectorised function of one scalar, on that scalar's own scale."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import Constant, Variable, ancestors, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out

from pymc_bnp.scalar.envelope import EnvelopeError
from pymc_bnp.scalar.floats import thin
from pymc_bnp.scalar.landmarks import components, residuals, slopes, zero_crossings
from pymc_bnp.scalar.survey import ResolutionError, Target
from pymc_bnp.scalar.tails import DivergenceError

BATCH_ELEMENTS = 1_000_000
"""Points are evaluated in batches whose intermediate arrays have about this many elements."""


def free_scalar(variable: Any, model: pm.Model) -> Variable:
    """Return the model's free continuous scalar, given as itself, its value or its name."""
    if isinstance(variable, str):
        variable = model.named_vars.get(variable, variable)
    if isinstance(variable, Variable):
        variable = model.values_to_rvs.get(variable, variable)
    if not any(variable is free for free in model.free_RVs):
        names = ", ".join(free.name for free in model.free_RVs) or "none"
        raise ValueError(f"{variable} is not a free variable of the model, which has: {names}.")
    if not variable.dtype.startswith("float"):
        raise ValueError(f"{variable.name} must be continuous, but it is discrete.")
    shape = variable.type.shape
    if None in shape:
        shape = tuple(map(int, model.eval_rv_shapes()[variable.name]))
    if shape != (1,) * variable.ndim:
        raise ValueError(f"{variable.name} must be a scalar, but has shape {shape}.")
    return variable


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Put the name of the variable into the errors of the array layer."""
    try:
        yield
    except DivergenceError as error:
        raise DivergenceError(f"The posterior of {name} is improper: {error}.") from None
    except ResolutionError as error:
        raise ResolutionError(f"Cannot resolve the posterior of {name}: {error}.") from None
    except EnvelopeError as error:
        raise EnvelopeError(
            f"Cannot sample {name}: {error}. Widen the proposal or raise its log_bound, if you "
            f"gave one; otherwise pass points=[{float(error.point)!r}].",
            error.point,
        ) from None


class ScalarDensity:
    """The compiled terms of a model's log-density that involve ``variable``, or all terms.

    The other free variables keep their transforms and Jacobians, since another step holds their
    transformed values fixed.
    """

    _residuals: Any
    _components: Any

    def __init__(
        self,
        variable: Variable,
        model: pm.Model,
        *,
        all_terms: bool = False,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        point = pt.tensor(name=variable.name, dtype=variable.dtype, shape=(1,) * variable.ndim)
        log_density, transformed = _graphs(variable, point, model, all_terms)
        leaves = [leaf for leaf in ancestors([log_density, transformed]) if leaf.owner is None]
        others = [value for value in model.value_vars if value in leaves]
        arrays = [leaf for leaf in leaves if isinstance(leaf, pt.TensorVariable)]

        self.depends_on: list[str] = [value.name for value in others]
        self._shared = [leaf for leaf in arrays if isinstance(leaf, SharedVariable)]
        self._constants = [leaf.data for leaf in arrays if isinstance(leaf, Constant)]
        if isinstance(start := model.rvs_to_initial_values[variable], Real | np.ndarray):
            self._constants.append(np.asarray(start))
        self._is_transformed = transformed is not point

        # Data are inputs, so that a density outlives a later pm.set_data.
        x, data = pt.dvector("x"), [shared.type() for shared in self._shared]
        inputs = {point: x[(slice(None), *[None] * variable.ndim)]}
        inputs |= zip(self._shared, data, strict=True)

        def build(outputs: list[Variable], **options: Any) -> Any:
            options = {"on_unused_input": "ignore", **(compile_kwargs or {}), **options}
            return pm.compile([x, *others, *data], vectorize_graph(outputs, inputs), **options)

        self._evaluate = build([log_density, transformed.sum()])
        # On small data, compiling the search's helpers would take longer than it could save.
        is_small = self._batch([shared.get_value() for shared in self._shared]) >= 1000
        interpret = {"mode": Mode("py", "fast_compile")} if is_small else {}
        self._residuals, self._components = (
            build(outputs, **interpret) if outputs else None
            for outputs in (residuals(log_density, point), components(log_density, point))
        )

    def arguments(self, point: PointType) -> list[np.ndarray]:
        """Return all that the density depends on: other variables, and copies of the data."""
        values = [np.asarray(point[name]) for name in self.depends_on]
        return values + [shared.get_value() for shared in self._shared]

    def target(self, arguments: Sequence[np.ndarray]) -> Target:
        """Return the log-density given its arguments."""
        return Target(partial(self._output, 0, arguments), partial(self._landmarks, arguments))

    def transform(self, x: np.ndarray, arguments: Sequence[np.ndarray]) -> np.ndarray:
        """Map points to the scale on which PyMC stores the variable."""
        return self._output(1, arguments, x) if self._is_transformed else x

    def _batch(self, arguments: Sequence[np.ndarray]) -> int:
        size = max([1, *(array.size for array in (*arguments, *self._constants))])
        return max(BATCH_ELEMENTS // size, 1)

    @np.errstate(all="ignore")
    def _output(self, index: int, arguments: Sequence[np.ndarray], x: np.ndarray) -> np.ndarray:
        batch = self._batch(arguments)
        result = np.empty(len(x))
        for start in range(0, len(x), batch):
            points = np.ascontiguousarray(x[start : start + batch])
            result[start : start + batch] = self._evaluate(points, *arguments)[index]
        return result

    def _landmarks(
        self, arguments: Sequence[np.ndarray], grid: np.ndarray, thorough: bool
    ) -> np.ndarray:
        """Return where residuals vanish; if thorough, also components' peaks and the data."""
        batch = self._batch(arguments)
        limit = min(max(20 * batch, 128), 2048) if thorough else 64
        functions = []
        if self._residuals is not None:
            functions.append(lambda x: self._residuals(x, *arguments))
        if self._components is not None and thorough:
            functions.append(slopes(lambda x: self._components(x, *arguments)))
        found = [zero_crossings(function, grid, limit, batch) for function in functions]
        if thorough:
            for array in (*arguments, *self._constants):
                found.append(thin(np.unique(array[(grid[0] < array) & (array < grid[-1])]), limit))
        return np.concatenate([np.empty(0), *found])


def _graphs(
    variable: Variable, point: Variable, model: pm.Model, all_terms: bool
) -> tuple[Variable, Variable]:
    """Return the log-density at ``point``, and the point on the transformed scale."""
    replacements = {
        "rvs_to_values": {**model.rvs_to_values, variable: point},
        "rvs_to_transforms": {**model.rvs_to_transforms, variable: None},
    }
    terms = transformed_conditional_logp(model.basic_RVs, jacobian=True, **replacements)
    terms += replace_rvs_by_values(model.potentials, **replacements)
    terms = [term.sum() for term in terms if all_terms or point in ancestors([term])]
    log_density, transformed = pt.add(pt.zeros((), "float64"), *terms), point
    if (transform := model.rvs_to_transforms[variable]) is not None:
        forward = transform.forward(point, *variable.owner.inputs)
        [transformed] = replace_rvs_by_values([forward], **replacements)
        # A transform confines the variable, also where its distribution does not.
        log_density = pt.switch(pt.isnan(transformed.sum()), -np.inf, log_density)
    # Before vectorising, or one invalid point would fail the check for its whole batch.
    checks = in2out(local_check_parameter_to_ninf_switch)
    return rewrite_graph(log_density, include=(), custom_rewrite=checks), transformed
