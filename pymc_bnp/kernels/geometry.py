"""The scales of several columns, from which kernels take their defaults.

All of them follow a change of any column's units.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from pymc_bnp.kernels.scales import FEWEST_LEVELS_OF_A_GRID, scales

MOST_ROWS = 1000
"""The shape of a cluster is guessed from so many rows."""
N_ROUNDS = 6


class Geometry(NamedTuple):
    centre: np.ndarray
    within: np.ndarray
    """A guess at one cluster's covariance, or at its diagonal."""
    kappa: float
    """The ratio of that to the spread of the data."""
    rounding: np.ndarray
    """Prior sums of squares at which a cluster on one value of a column no longer pays."""


def measure_geometry(values: np.ndarray, diagonal: bool = False) -> Geometry:
    """Measure (row, column) values, ignoring the missing ones."""
    centre, spread, _, rounding = np.transpose([scales(column) for column in values.T])
    return Geometry(centre, spread**2 / 2 if diagonal else np.diag(spread**2 / 2), 0.1, rounding)
