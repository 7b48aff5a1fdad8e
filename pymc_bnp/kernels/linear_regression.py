"""The linear regression kernel."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_bnp._numba.family import Routines
from pymc_bnp.kernels.algebra import laws, scatter
from pymc_bnp.kernels.algebra.least_squares import HALF_LOG_DET, MU, A, B, routines_for
from pymc_bnp.kernels.algebra.triangles import pack_positive_definite, triangle, unpack
from pymc_bnp.kernels.censorable import Censorable
from pymc_bnp.kernels.columns import refuse_random
from pymc_bnp.kernels.defaults.learned import Learned, factor, first_guess
from pymc_bnp.kernels.defaults.scales import one_column_floors, scales
from pymc_bnp.kernels.definition import SETTING
from pymc_bnp.parameters import Parameter, is_symbolic, length
from pymc_bnp.tables import Table, read_table, refuse_other_order

MAX_COEFFICIENTS = 200
NOISE_SHARE = 0.1
"""The guess at a cluster's residual variance, as a share of the response's."""
LEAST_NOISE_SHARE = 1e-10
"""Keeps a learned noise from vanishing on points that lie exactly on a line."""


@dataclass(frozen=True, eq=False)
class LinearRegression(Censorable):
    r"""A regression line and a noise level for each cluster.

    .. math::

        \sigma^2 \sim \text{InverseGamma}(a, b), \quad
        \beta \sim N(\mu, \sigma^2 \kappa^{-1}), \quad y \sim N(x^\top \beta, \sigma^2)

    Densities are conditional on the covariates, which have no model: they cannot be missing, and
    the clusters' weights do not depend on them, unless the prior is a `CovariateDependent`.

    Parameters
    ----------
    covariates : array-like, data frame or ``pm.Data``
        One row for each observation. A column of categories gets an indicator for each but the
        first.
    mu : float, vector or PyMC variable, optional
        The centre of the coefficients, the intercept first. By default, a level line through the
        middle of the response.
    kappa : float, vector, matrix or PyMC variable, optional
        Their precision, relative to the noise's. A number or a vector stands for a diagonal
        matrix. By default `Mixture` learns it, starting from a guess that lets each covariate
        explain the spread of the response, in any units.
    a, b : float or PyMC variable, optional
        The shape and scale of the noise variance. By default `Mixture` learns both.
    intercept : bool, optional
        Whether to add one. By default it is added unless a covariate is constant.
    log : bool
        Whether the lines are for log y, as in an accelerated failure time model. The parameters
        are then on that scale, but densities, quantiles and draws are those of y itself.

    Examples
    --------
    >>> import pymc_bnp as bnp
    >>> kernel = bnp.kernels.LinearRegression([0.0, 1.0], mu=0, kappa=1, a=1, b=1)
    >>> round(kernel.log_marginal([0.0, 0.0]), 3)
    -2.643
    """

    covariates: Any = field(default=None, repr=False, metadata=SETTING)
    mu: Parameter = None
    kappa: Parameter = None
    a: Parameter = None
    b: Parameter = None
    intercept: bool | None = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    log: bool = field(default=False, kw_only=True, repr=False, metadata=SETTING)
    known: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    """The covariates that the kernel was built on, for their names and categories."""
    origin: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    """Taken from the regressors, so that the default prior has a diagonal kappa."""
    level: Any = field(default=None, kw_only=True, repr=False, metadata=SETTING)
    """The coefficients that add 1 to every fitted value, or zeros if there are none."""

    takes_gaps = True
    atoms_suffice = True
    support = "positive numbers, with log=True"

    @property
    def routines(self) -> Routines:
        return routines_for(bool(self.log), bool(self.censoring))

    @property
    def variant(self) -> tuple[str, ...]:
        return ("log=True",) * bool(self.log) + super().variant

    def __post_init__(self) -> None:
        if self.known is None:
            self._read_covariates()
        self.check_numbers(positive=("a", "b"))
        self.check_numbers(real=("mu",), ndim=1)
        self.check_numbers(real=("kappa",), ndim=2)
        for name in "mu", "kappa":
            if (found := length(getattr(self, name))) not in (0, len(self.origin)):
                raise ValueError(
                    f"LinearRegression: {name} has length {found}, for the coefficients "
                    f"{self._coefficient_names()}."
                )
        if self.kappa is not None and not is_symbolic(self.kappa):
            self._precision  # noqa: B018

    def _read_covariates(self) -> None:
        if self.covariates is None:
            raise TypeError("LinearRegression needs covariates, with a row for each observation.")
        if is_symbolic(self.covariates):
            refuse_random(self.covariates, "covariates")
        known = _complete(read_table(self.covariates, "covariates"))
        is_constant = (np.ptp(known.values, axis=0) == 0) & (known.values[0] != 0)
        is_constant &= [levels is None for levels in known.categories]
        intercept = not is_constant.any() if self.intercept is None else self.intercept
        covariates = self.covariates if is_symbolic(self.covariates) else known.values
        vars(self).update(known=known, intercept=intercept, covariates=covariates)
        if (p := len(self._coefficient_names())) > MAX_COEFFICIENTS:
            raise ValueError(
                f"covariates give {p:,} coefficients; the limit is {MAX_COEFFICIENTS}."
            )
        regressors = self._regressors(known.values)
        varies, level = np.ptp(regressors, axis=0) > 0, np.zeros(p)
        for j in np.flatnonzero(~varies & (regressors[0] != 0))[:1]:
            level[j] = 1 / regressors[0, j]
        centred = varies & level.any() & (self.kappa is None)
        vars(self).update(level=level, origin=regressors.mean(axis=0) * centred)

    def _coefficient_names(self) -> list[str]:
        names = ["intercept"] if self.intercept else []
        for column, levels in zip(self.known.columns, self.known.categories, strict=True):
            parts = [column] if levels is None else [f"{column}, {each}" for each in levels[1:]]
            names += [f"slope[{part}]" for part in parts]
        return names

    def _regressors(self, values: np.ndarray) -> np.ndarray:
        columns = [np.ones(len(values))] if self.intercept else []
        for column, levels in zip(values.T, self.known.categories, strict=True):
            columns.append(column if levels is None else column[:, None] == range(1, len(levels)))
        return np.column_stack(columns).astype(float)

    @property
    def _design(self) -> np.ndarray:
        return self._regressors(self.covariates) - self.origin

    @property
    def row_inputs(self) -> tuple[Any, ...]:
        return (self.covariates,)

    def settings(self, table: Table) -> dict[str, Any]:
        refuse_other_order(**{table.argument: table}, covariates=self.known)
        return super().settings(table)

    def given(self, *covariates: Any) -> Self:
        [rows] = covariates
        if isinstance(rows, np.ndarray) and rows.dtype == float:  # categories are already coded
            table = read_table(rows, "covariates", like=self.known.as_codes())
        else:
            table = read_table(rows, "covariates", like=self.known)
        return self._with(covariates=_complete(table).values)

    @property
    def n_stats(self) -> int:
        return scatter.n_stats(len(self.origin) + 1)

    @property
    def n_atom(self) -> int:
        return len(self.origin) + 2

    @cached_property
    def _precision(self) -> tuple[np.ndarray, float]:
        return pack_positive_definite(self.kappa, len(self.origin), "LinearRegression: kappa")

    @cached_property
    def hyper(self) -> np.ndarray:
        kappa, half_log_determinant = self._precision
        mu = self.mu + np.zeros(len(self.origin))
        mu += self.level * (mu @ self.origin)
        scalars = len(mu), self.a, self.b, half_log_determinant
        return np.concatenate([scalars, mu, kappa, self.origin, self.level])

    def with_hyper(self, hyper: np.ndarray) -> Self:
        """Stored statistics are about the origin of the fit's covariates, not of this model's."""
        p = len(self.origin)
        return self._with(hyper=hyper, origin=hyper[-2 * p : -p], level=hyper[-p:])

    @property
    def size_places(self) -> Any:
        return [0]

    @property
    def places(self) -> dict[str, Any]:
        p = len(self.origin)
        return {"a": A, "b": B, "kappa": MU + p + np.arange(triangle(p))}

    @property
    def determinants(self) -> dict[str, tuple[int, int]]:
        return {"kappa": (HALF_LOG_DET, len(self.origin))}

    def defaults(self, table: Table) -> dict[str, Any]:
        response = scales(self.working_scale(table.values[:, 0]))
        least, floor = one_column_floors(response)
        variance = response.spread**2 + (0 if self.level.any() else response.centre**2)
        share = factor("noise_share", 3.0, NOISE_SHARE) + LEAST_NOISE_SHARE
        a = 1 + factor("noise_alikeness", 2.0)
        a = self.given_or("a", a if self.b is None else first_guess(a))
        b = a * (share * variance + least) + floor / 2
        if self.b is not None:
            share = self.given_or("b", first_guess(b)) / a / variance
        kappa = share * self._line_alikeness() * np.diag(self.mean_squares)
        return {"mu": response.centre * self.level, "kappa": kappa, "a": a, "b": b}

    def _line_alikeness(self) -> Learned:
        return factor("line_alikeness", 2.0)

    @cached_property
    def mean_squares(self) -> np.ndarray:
        """Those of the regressors that the kernel was built on, or 1 in place of 0."""
        squares = ((self._regressors(self.known.values) - self.origin) ** 2).mean(axis=0)
        return np.where(squares > 0, squares, 1)

    def rescaled(self, table: Table) -> Self:
        rows = replace(self.known, values=self.covariates, index=table.index).to_frame()
        left_out: dict[str, Any] = dict.fromkeys(self.guessed)
        return replace(self, covariates=rows, known=None, **left_out).scaled_to(table)

    def outside(self, values: np.ndarray) -> np.ndarray:
        return values <= self.least

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self.after_bounds(np.column_stack([self._design, self.working_scale(values)]))

    def name_atoms(self, atoms: np.ndarray) -> dict[str, np.ndarray]:
        coefficients = atoms[:, :-2] - np.outer(atoms[:, :-2] @ self.origin, self.level)
        named = dict(zip(self._coefficient_names(), coefficients.T, strict=True))
        return named | {"sigma": atoms[:, -2] ** -0.5}

    def sample(self, atoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.normal(np.vecdot(atoms[:, :-2], self._design), atoms[:, -2] ** -0.5)
        return self.own_scale(drawn[:, None])

    def law(self, atoms: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        law = laws.Gaussian(atoms[:, :-2] @ self._design.T, atoms[:, [-2]] ** -0.5)
        return laws.Exponentiated(law) if self.log else law

    def prior_law(self, hyper: np.ndarray, column: int, given: np.ndarray) -> laws.ColumnLaw:
        p, design = len(self.origin), self._design
        numbers, mu, packed = np.split(hyper[:, : -2 * p], [MU, MU + p], axis=1)
        (_, a, b, _), kappa = numbers.T[..., None], unpack(packed, p)
        solved = np.linalg.inv(kappa + np.tril(kappa, -1).mT) @ design.T
        scale = np.sqrt(b / a * (1 + (design.T * solved).sum(axis=1)))
        law = laws.Student(2 * a, mu @ design.T, scale)
        return laws.Exponentiated(law) if self.log else law


def _complete(covariates: Table) -> Table:
    covariates.refuse(np.isnan(covariates.values), "covariates have no model to fill a gap")
    return covariates
