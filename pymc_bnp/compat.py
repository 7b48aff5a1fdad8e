"""What differs between PyMC 5 and 6, and the private names imported from them."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.distributions.distribution import _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pytensor.tensor.random.basic import UniformRV

register_logp = _logprob.register
default_transform = _default_transform
register_support_point = _support_point.register

ZARR_TEXT = object if pm.__version__.startswith("5.") else np.dtypes.StringDType()
"""The dtype in which ``ZarrTrace`` takes text of any length."""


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


def uniform_draw(rng: Any, size: Any = None) -> tuple[Any, Any]:
    """Return the graphs of a generator's next state and of its draws from [0, 1)."""
    node = UniformRV(dtype="float64").make_node(rng, size, 0.0, 1.0)
    return node.outputs[0], node.outputs[1]
