"""Groups that show as gaps in single columns.

Where there are many, a column's spread says nothing of their width, and a row's near neighbours
soon lie in other groups.
"""

import numpy as np
from scipy.stats import entropy

MANY = 4.5
FEWEST_VALUES_IN_A_GROUP = 5
N_TRIALS = 20


def groups_by_gaps(rows: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the number of groups in standardised rows, and each column's sd within them.

    Groups count by their shares, so that strays add little. A column that shows fewer than `MANY`
    is left out, and its sd is infinite.
    """
    cells, widths = np.zeros(rows.shape, int), np.full(rows.shape[1], np.inf)
    for j, column in enumerate(rows.round(9).T):
        starts, width = _best_cuts(np.unique(column[~np.isnan(column)]))
        groups = starts.searchsorted(column, "right")
        if _count(groups) >= MANY:
            cells[:, j], widths[j] = groups, width
    return _count(cells), widths


def _count(labels: np.ndarray) -> float:
    return float(np.exp(entropy(np.unique(labels, axis=0, return_counts=True)[1])))


def _best_cuts(levels: np.ndarray) -> tuple[np.ndarray, float]:
    """Cut sorted, distinct values at as many of their widest gaps as BIC favours.

    Returns the first value of each group, and the sd within the groups.
    """
    n, widest = len(levels), np.argsort(-np.diff(levels).round(8), kind="stable") + 1
    least_cost, best = np.inf, (levels[:1], np.inf)
    if n < MANY * FEWEST_VALUES_IN_A_GROUP:
        return best
    for k in np.unique(np.geomspace(1, n / FEWEST_VALUES_IN_A_GROUP, N_TRIALS).astype(int)):
        starts = np.sort(np.append(0, widest[: k - 1]))
        sizes = np.diff(starts, append=n)
        means = np.add.reduceat(levels, starts) / sizes
        sd = np.sqrt(np.mean((levels - means.repeat(sizes)) ** 2))
        cost = n * np.log(sd) - sizes @ np.log(sizes / n) + k * np.log(n)
        if cost < least_cost:
            least_cost, best = cost, (levels[starts], sd)
    return best
