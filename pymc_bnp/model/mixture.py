"""A mixture with a conjugate kernel and any number of clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import intX
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_bnp.kernels import Kernel, Product
from pymc_bnp.kernels.conditional import Conditional, Covariates, as_response
from pymc_bnp.kernels.defaults.choice import usual_parts
from pymc_bnp.kernels.defaults.copies import cluster_penalty
from pymc_bnp.model.censoring import read_censored, with_stand_ins
from pymc_bnp.model.covariates import CovariateDependent, check_parts, unwrapped
from pymc_bnp.model.default_prior import lacks_cluster_prior, with_defaults
from pymc_bnp.model.hyperparameters import claim_hyperparameters
from pymc_bnp.model.mixture_ops import covariate_tensors, draw_id_rv, rows_rv, summary_rvs
from pymc_bnp.model.mixture_spec import MixtureSpec
from pymc_bnp.model.variables import add_variable
from pymc_bnp.parameters import current_value, has_dims, is_symbolic, without_dims
from pymc_bnp.priors import Prior
from pymc_bnp.results.categories import add_to_model, categories_of, tables_of
from pymc_bnp.tables import Table, read_table


class Mixture:
    r"""Observations from a mixture with any number of clusters.

    .. math:: P \sim \text{prior}(G_0), \quad \theta_i \sim P, \quad y_i \sim f(\cdot \mid \theta_i)

    The kernel supplies :math:`f` and :math:`G_0`. A mixture called ``y`` adds ``y_n_clusters``,
    ``y_entropy`` and ``y_draw_id`` to the model. The last identifies a draw's clusters, which are
    kept in ``sample_stats``: read them with `labels`, `density` and `cluster`. If the data have
    categories, it also adds the data ``y_category_codes``, which saves their names with the result.

    Parameters
    ----------
    name : str
    prior : Prior, optional
        By default, a Dirichlet process with ``y_concentration`` ~ LogNormal(-4, 2), or far
        lower if most rows have exact copies. For rows in groups, give a `Hierarchical`, and
        for weights that follow covariates, a `CovariateDependent`.
    kernel : Kernel, optional
        By default, numeric columns get a normal kernel, and boolean and categorical ones their
        own families. The printed model shows the choice.
    observed : array-like, data frame or ``pm.Data``
        One row for each observation. Missing values, as NaN or masked, are integrated out:
        `impute` gives their posterior.
    censored : array of bool, ``pm.Data`` or dict, optional
        True marks a row whose value is known only to exceed ``observed``, as a lifetime is whose
        end was not seen. ``{"left": flags}`` marks those known only to be below it, and may stand
        beside ``"right"``. With ``{"upper": values}``, each lies between ``observed`` and that:
        a missing end is open. The default kernel is then `LogNormal`, unless values are negative.
        Summaries and predictions describe the uncensored value.
    dims : str or sequence of str, optional
        The dimension of the rows, and then that of the columns.
    shape : int, optional
        The number of rows to simulate, if nothing is observed.
    initval : array of int, optional
        Labels at which every chain starts. By default, chains start from different partitions.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_bnp as bnp
    >>> with pm.Model() as model:
    ...     y = bnp.Mixture("y", observed=bnp.datasets.galaxies()["velocity"])
    >>> model.free_RVs
    [y_concentration, y_n_clusters, y_entropy, y_overlap, y_alikeness, y_scale, y_draw_id]
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        prior: Prior | CovariateDependent | None = None,
        kernel: Kernel | None = None,
        *,
        observed: Any = None,
        censored: Any = None,
        dims: str | Sequence[str] | None = None,
        shape: Any = None,
        initval: Any = None,
    ) -> TensorVariable:
        if not isinstance(name, str):
            raise TypeError(f"The first argument of Mixture is its name, not {name!r}.")
        model = pm.modelcontext(None)
        dims = (dims,) if isinstance(dims, str) else dims and tuple(dims)
        if has_dims(observed):
            observed, dims = without_dims(observed), dims or observed.dims or None
        prior, followed = unwrapped(prior)
        check_parts(prior, kernel)
        if model.name_for(name) in model.named_vars:
            raise ValueError(f"Variable name {name} already exists.")

        table = None if observed is None else read_table(observed, "observed")
        kernel = kernel if followed is None else as_response(kernel)
        marks: list[TensorVariable] = []
        if censored is not None:
            kernel, marks = read_censored(censored, table, kernel)
        kernel = _scaled(kernel, with_stand_ins(kernel, table, marks) if marks else table, followed)
        if table is None:
            n_rows, row_shape = _simulated_rows(prior, kernel, shape, dims, model), kernel.row_shape
        else:
            observed = _as_tensor(observed, table, kernel, dims, name)
            # New rows come from new covariates, with no need to resize the observed data as well.
            movable = [each for each in covariate_tensors(kernel) if not isinstance(each, Constant)]
            n_rows = [*movable, observed][0].shape[0]
            row_shape = table.values.shape[1 : observed.ndim]
            _check_dims(dims, (len(table.values), *row_shape), model)
            initval = _checked_labels(initval, len(table.values))
            if prior is not None:
                prior.check_items(len(table.values), "observed", tables_of(table, kernel))

        # Nothing is added to the model until all checks have passed.
        add_to_model(name, categories_of(table, kernel), model)
        if table is not None and row_shape and not dims:
            _name_columns(name, table, model)
        penalty = None
        if lacks_cluster_prior(prior):
            covariates = kernel.given(*kernel.row_inputs).row_inputs
            penalty = 1.0 if table is None else cluster_penalty(table.values, *covariates)
        prior = with_defaults(prior, name, penalty)
        spec = MixtureSpec(model.name_for(name), prior, kernel, n_rows, table, initval, penalty)
        claim_hyperparameters(spec.parameters, model)
        draw = draw_id_rv(spec)
        for suffix, summary in zip(spec.summaries, summary_rvs(spec, draw), strict=True):
            add_variable(summary, f"{name}_{suffix}")
        add_variable(draw, f"{name}_draw_id")  # last, as summaries and plots keep this order
        rows = rows_rv(spec, draw, row_shape, _dtype(kernel, observed), marks)
        return add_variable(rows, name, observed=observed, dims=dims)

    @classmethod
    def dist(cls, prior: Any, kernel: Kernel, *, shape: Any) -> TensorVariable:
        """Return an unnamed variable of ``shape`` rows, for ``pm.draw``."""
        prior, followed = unwrapped(prior)
        check_parts(prior, kernel)
        kernel = _scaled(kernel, None, followed)
        if prior is None:
            raise ValueError("Outside a model, give a prior such as bnp.DirichletProcess(1).")
        prior.check_complete()
        n_rows = _simulated_rows(prior, kernel, shape, None, None)
        spec = MixtureSpec("Mixture.dist", prior, kernel, n_rows, None)
        return rows_rv(spec, draw_id_rv(spec), kernel.row_shape, _dtype(kernel, None))


def _scaled(kernel: Kernel | None, table: Table | None, followed: Covariates | None) -> Kernel:
    if followed is not None:
        return Conditional.of(_scaled(kernel, table, None), followed, table)
    if table is None:
        if kernel is None or kernel.left_out:
            raise ValueError("Give observed data, or else a kernel with all of its parameters.")
        return kernel.unobserved()
    table.refuse_empty_columns()
    if kernel is None:
        parts = usual_parts(table, list(range(len(table.columns))))
        kernel = parts[0][1] if len(parts) == 1 else Product()
    return kernel.scaled_to(table)


def _dtype(kernel: Kernel, observed: TensorVariable | None) -> str:
    """Counts are integers, unless the data are floats that may hold gaps."""
    is_whole = kernel.discrete and (observed is None or not observed.dtype.startswith("float"))
    return "int64" if is_whole else "float64"


def _simulated_rows(
    prior: Prior | None, kernel: Kernel, shape: Any, dims: Any, model: Any
) -> TensorVariable:
    if prior is None or prior.n_items is None:
        return _rows_asked_for(kernel, shape, dims, model)
    n_rows = _rows_asked_for(kernel, prior.n_items if shape is None else shape, dims, model)
    prior.check_items(int(current_value(n_rows)), "the Mixture")
    _check_dims(dims and dims[:1], (prior.n_items,), model)
    return n_rows


def _rows_asked_for(kernel: Kernel, shape: Any, dims: Any, model: Any) -> TensorVariable:
    for covariates in covariate_tensors(kernel):
        if shape is None or not isinstance(covariates, Constant):
            return covariates.shape[0]
    if shape is not None:
        return pt.as_tensor(shape[0] if isinstance(shape, tuple | list) else shape).astype("int64")
    if not dims:
        raise ValueError("Give observed data, or else the number of rows as shape or dims.")
    return pt.as_tensor(model.dim_lengths[dims[0]]).astype("int64")


def _as_tensor(observed: Any, table: Table, kernel: Kernel, dims: Any, name: str) -> TensorVariable:
    if is_symbolic(observed):
        if observed.ndim == 0:
            raise ValueError("observed must have a row for each observation, not be a scalar.")
        is_narrowed = observed.dtype.startswith("int") and not _fit_in_intx(table.values)
        return observed.astype("float64") if is_narrowed else observed
    is_vector = len(table.columns) == 1 and len(dims or ()) < 2
    values = table.values[:, 0] if is_vector else table.values
    if kernel.discrete and _fit_in_intx(values):
        values = values.astype(np.int64)
    # As a constant, missing values reach the kernel and not PyMC's own imputation.
    return pt.constant(values, name=name)


def _fit_in_intx(values: np.ndarray) -> bool:
    """Tell whether there is no gap, and no value that PyMC's cast of observed integers wraps."""
    return bool(np.abs(values).max() <= np.iinfo(intX(0).dtype).max)


def _check_dims(dims: Any, shape: tuple[int, ...], model: pm.Model) -> None:
    if dims is None:
        return
    if len(dims) != len(shape):
        raise ValueError(f"dims {dims} must name each dimension of observed, of shape {shape}.")
    for dim, length in zip(dims, shape, strict=True):
        if (declared := current_value(model.dim_lengths.get(dim, length))) != length:
            raise ValueError(
                f"dims: the coords of {dim!r} have length {declared}, but observed has {length}."
            )


def _name_columns(name: str, table: Table, model: pm.Model) -> None:
    """Label the dimension that ArviZ makes up for the columns, so that draws keep their names."""
    dim = f"{model.name_for(name)}_dim_1"
    are_named = table.columns.is_unique and all(isinstance(each, str) for each in table.columns)
    if are_named and dim not in model.coords:
        model.add_coord(dim, list(table.columns))


def _checked_labels(initval: Any, n: int) -> np.ndarray | None:
    if initval is None:
        return None
    labels = np.asarray(initval)
    if labels.shape != (n,) or labels.dtype.kind not in "iu":
        raise ValueError(f"initval must hold {n} integer labels, one for each row.")
    return labels
