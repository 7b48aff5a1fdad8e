"""What differs between PyMC 5 and 6, and the private names imported from them."""

import inspect
import traceback
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr
from pymc.distributions.distribution import _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pytensor.tensor.random.basic import UniformRV

register_logp = _logprob.register
default_transform = _default_transform
register_support_point = _support_point.register


def run_in_python_under_numba(op_type: type) -> None:
    """Have PyTensor's numba backend call an Op's ``perform``, without its warning."""
    from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

    @numba_funcify.register(op_type)
    def funcify(op: Any, node: Any, **kwargs: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            return generate_fallback_impl(op, node, **kwargs)


def numba_function(function: Any) -> Any:
    """Return the numba function inside one that PyTensor compiled with its numba backend."""
    return function.vm.jit_fn


def group(idata: Any, name: str) -> xr.Dataset:
    """Return a group of a DataTree (ArviZ 1) or an InferenceData (ArviZ 0), or else an empty one.

    A dataset on its own, as from ``az.extract``, is taken for the posterior.
    """
    if isinstance(idata, xr.DataTree) and not idata.children:
        idata = idata.to_dataset()
    if isinstance(idata, xr.Dataset):
        idata = {"posterior": idata}
    if not isinstance(idata, Mapping):
        raise TypeError(f"idata must be the result of pm.sample, not a {type(idata).__name__}.")
    found = idata.get(name, xr.Dataset())
    return found.to_dataset() if isinstance(found, xr.DataTree) else found


def results_in_scope() -> Iterator[Any]:
    """Yield the results of ``pm.sample`` that the calling functions hold, innermost first.

    ``pm.sample_posterior_predictive`` and ``pm.compute_log_likelihood`` hand a graph only the
    posterior group. This is how it reaches the other groups of their argument.
    """
    seen = set()
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        for value in (*frame.f_locals.values(), *frame.f_globals.values()):
            if type(value).__name__ in ("DataTree", "InferenceData") and id(value) not in seen:
                seen.add(id(value))
                yield value.root if isinstance(value, xr.DataTree) else value


def cores_per_chain() -> int:
    """Return the threads that the calling ``pm.sample`` allows each chain. It tells no step."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        in_pymc = frame.f_globals.get("__name__") == "pymc.sampling.mcmc"
        if in_pymc and (cores := frame.f_locals.get("num_blas_cores_per_worker")):
            return cores
    return 1


def uniform_draw(rng: Any) -> tuple[Any, Any]:
    """Return the graphs of a generator's next state and of its draw from [0, 1)."""
    node = UniformRV(dtype="float64").make_node(rng, None, 0.0, 1.0)
    return node.outputs[0], node.outputs[1]
