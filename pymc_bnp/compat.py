"""What differs between PyMC 5 and 6, and every private name of PyMC and PyTensor in use."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.distributions.distribution import _support_point
from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pytensor.graph import ancestors
from pytensor.tensor import special, subtensor
from pytensor.tensor.random.basic import UniformRV
from rich.progress import TextColumn
from rich.table import Column

register_logp = _logprob.register
default_transform = _default_transform
register_support_point = _support_point.register

HurdleRV, LKJCholeskyRV = _HurdleRV, _LKJCholeskyCovRV


def _existing(module: ModuleType, *names: str) -> tuple[type, ...]:
    """Not every version of PyTensor has all of these Ops."""
    return tuple(vars(module)[name] for name in names if name in vars(module))


ADVANCED_GATHERS = _existing(subtensor, "AdvancedSubtensor", "AdvancedSubtensor1")
GATHERS = (subtensor.Subtensor, *ADVANCED_GATHERS)
SCATTERS = _existing(subtensor, "IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
LOG_SUMS = _existing(special, "LogSumExp", "LogAddExp")

ZARR_TEXT = object if pm.__version__.startswith("5.") else np.dtypes.StringDType()
"""The dtype in which ``ZarrTrace`` takes text of any length."""


def is_for_an_optimizer(logp_options: dict[str, Any]) -> bool:
    """Tell it from the keywords of a logp: ``pm.find_MAP`` leaves out the Jacobians."""
    return not logp_options.get("use_jacobian", True)


def is_raveled(value: Any) -> bool:
    """Tell whether a graph reads the one vector in which SMC or Metropolis holds its variables."""
    return any(each.name == "joined_inputs" for each in ancestors([value]))


def distinct(variables: Iterable[Any]) -> list[Any]:
    """List a model's variables once. PyMC 5's posterior predictive repeats its observed ones."""
    return list(dict.fromkeys(variables))


def set_print_name(op: Any, title: str) -> None:
    """Say what a printed model calls an Op, or all those of a class. Any text may follow a "["."""
    name, bracket, rest = title.partition("[")
    text = re.sub(r"[\\{}$&#%^~]", " ", bracket + rest)
    op._print_name = title, rf"\operatorname{{{name}}}" + (rf"\text{{{text}}}" if text else "")


def set_state_class(step: Any, state: type) -> None:
    """Name the dataclass that holds the ``sampling_state`` of a class of steps."""
    step._state_class = state


def set_progress_column(step: Any, title: str, show: Callable[[dict[str, Any]], str]) -> None:
    """Give a class of steps a column in the progress bar, filled from each draw's stats."""

    def configure(n_chains: int = 1) -> tuple[list[TextColumn], dict[str, list[str]]]:
        column = TextColumn(f"{{task.fields[{title}]}}", table_column=Column(title, ratio=1))
        return [column], {title: [""] * n_chains}

    step._progressbar_config = staticmethod(configure)
    step._make_progressbar_update_functions = staticmethod(lambda: (lambda s: {title: show(s)},))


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
