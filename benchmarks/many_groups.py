"""The time and memory of summaries of 10,000 groups of 10 rows.

python -m benchmarks.many_groups
"""

import logging
import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp
from benchmarks.measure import QUIET, timed
from benchmarks.pages import PERFORMANCE, figure, write_table

GROUPS, ROWS, DRAWS = 10_000, 10, 25


def data():
    """Four normals, on which each group has uniformly random weights."""
    rng, groups = np.random.default_rng(0), np.arange(GROUPS).repeat(ROWS)
    totals = rng.dirichlet(np.ones(4), GROUPS).cumsum(axis=1)
    return groups, rng.normal(4 * (rng.random((len(groups), 1)) > totals[groups]).sum(axis=1))


def summaries(labels):
    grid, quiet = np.linspace(-3, 15, 200), {"progressbar": False}
    return {
        "`density` of one group, at 200 points": lambda x: bnp.density(x, grid, group=0),
        "`cdf` of every group, at one point": lambda x: bnp.cdf(x, 6.0, **quiet),
        "`mean` of every group": lambda x: bnp.mean(x, **quiet),
        "`quantile` of every group, at one level": lambda x: bnp.quantile(x, 0.5, **quiet),
        "`group_weights` of every group": lambda x: bnp.group_weights(x, labels, **quiet),
    }


def working_megabytes(summary, idata):
    tracemalloc.start()
    result = summary(idata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - result.nbytes) / 1e6


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    (groups, y), rows = data(), []
    with pm.Model():
        bnp.Mixture("y", bnp.Hierarchical(groups), observed=y)
        idata = pm.sample(DRAWS, tune=DRAWS, chains=1, **QUIET)
        for name, summary in summaries(np.digitize(y, [2, 6, 10])).items():
            summary(idata.isel(draw=[0]))  # compiles
            seconds = timed(summary, idata)[1]
            figures = 1000 * seconds / DRAWS, working_megabytes(summary, idata)
            rows.append([name, *map(figure, figures)])
    columns = ["Summary", "ms a draw", f"MB, at {DRAWS} draws"]
    write_table(PERFORMANCE, "many groups", pd.DataFrame(rows, columns=columns))
