"""What differs between PyMC 5 and 6, and every use of their private API."""

import warnings
from typing import Any

import xarray as xr


def run_in_python_under_numba(op_type: type) -> None:
    """Have PyTensor's numba backend call an Op's ``perform``, without its warning."""
    from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

    @numba_funcify.register(op_type)
    def funcify(op: Any, node: Any, **kwargs: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            return generate_fallback_impl(op, node, **kwargs)


def group(idata: Any, name: str) -> xr.Dataset | None:
    """Return a group of a DataTree (ArviZ 1) or an InferenceData (ArviZ 0), if it is there."""
    if name not in idata:
        return None
    found = idata[name]
    return found.to_dataset() if isinstance(found, xr.DataTree) else found


def is_inference_data(value: Any) -> bool:
    """Tell whether a value is of the type that ``pm.sample`` returns."""
    return type(value) is xr.DataTree or type(value).__name__ == "InferenceData"
