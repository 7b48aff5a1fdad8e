"""A draw of a discrete random probability measure."""

import dataclasses
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable


@dataclasses.dataclass(frozen=True, eq=False)
class DiscreteMeasure:
    """Atoms and their weights, which sum to one less the ``leftover`` mass."""

    atoms: np.ndarray
    weights: np.ndarray
    leftover: float

    def cdf(self, at: Any) -> np.ndarray:
        """Return the weight at or below each point; the true value is up to ``leftover`` more."""
        if self.atoms.ndim != 1:
            raise ValueError(f"A CDF needs scalar atoms; these have shape {self.atoms.shape[1:]}.")
        order = np.argsort(self.atoms)
        totals = np.r_[0.0, self.weights[order].cumsum()]
        return totals[np.searchsorted(self.atoms[order], at, side="right")]


def draw_atoms(base: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw from a SciPy or PyMC distribution, or a function of a generator and a count."""
    # One more than needed, because both libraries drop the axis of a single draw.
    size = max(count, 2)
    if isinstance(base, Variable):
        atoms = pm.draw(base, draws=size, random_seed=rng)
    elif hasattr(base, "rvs"):
        atoms = base.rvs(size=size, random_state=rng)
    elif hasattr(base, "sample"):
        atoms = base.sample(size, rng=rng)
    elif callable(base):
        atoms = base(rng, size)
    else:
        raise TypeError(
            "base must be a SciPy distribution, a PyMC one such as pm.Normal.dist(), or a "
            f"function (rng, size) -> draws; got {base!r}."
        )
    atoms = np.asarray(atoms)
    if atoms.shape[:1] != (size,):
        raise ValueError(f"base was asked for {size} draws, and gave shape {atoms.shape}.")
    return atoms[:count]


def base_cdf(base: Any, at: np.ndarray) -> np.ndarray:
    """Evaluate the distribution function of a SciPy or PyMC distribution."""
    if isinstance(base, Variable):
        points = np.floor(at) if is_discrete(base) else at
        return np.exp(pm.draw(pm.logcdf(base, points), mode="FAST_COMPILE"))
    if not hasattr(base, "cdf"):
        raise TypeError(f"For a CDF, base must be a SciPy or PyMC distribution; got {base!r}.")
    return np.asarray(base.cdf(at), dtype=float)


def is_discrete(base: Any) -> bool:
    """Tell whether a SciPy or PyMC distribution is on the integers."""
    if isinstance(base, Variable):
        return not base.dtype.startswith("float")
    return hasattr(base, "pmf") and not hasattr(base, "pdf")
