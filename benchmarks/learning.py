"""What it costs the default model of one column to learn its kernel.

    python -m benchmarks.learning

The public columns are the first with over 20 values in each of the first tables of `real_tables`.
"""

import itertools
import logging

import arviz as az
import pandas as pd
import pymc as pm

import pymc_bnp as bnp
from benchmarks import workloads
from benchmarks.measure import warm_sample
from benchmarks.pages import PERFORMANCE, figure, write_table
from benchmarks.real_tables import tables


def public_columns():
    for title, table in tables():
        numbers = table.select_dtypes("float")
        for name in numbers.columns[numbers.nunique() > 20][:1]:
            yield f"{title}, `{name}`", numbers[name].dropna().to_numpy()


def speed(y, kernel):
    """Return the fewest effective draws a second, and the sd of the number of clusters."""
    with pm.Model():
        bnp.Mixture("y", kernel=kernel, observed=y)
        idata, seconds = warm_sample(1000, 1000, 4)
    least = min(float(az.ess(draws.values)) for draws in idata.posterior.data_vars.values())
    return least / seconds, float(idata.posterior["y_n_clusters"].std())


def main():
    columns = [
        ("Galaxies", workloads.normal_data(82)[0]),
        *itertools.islice(public_columns(), 6),
        *(("Four normals", workloads.normal_data(n)[0]) for n in (1000, 10_000)),
    ]
    rows = []
    for title, y in columns:
        learned, spread = speed(y, None)
        fixed, fixed_spread = speed(y, bnp.kernels.Normal().scaled_to(y))
        numbers = len(y), learned, fixed, learned / fixed, spread, fixed_spread
        rows.append([title, f"{numbers[0]:,}", *map(figure, numbers[1:])])
    names = ["Column", "Rows", "Learned", "Fixed", "Ratio", "Spread, learned", "Spread, fixed"]
    write_table(PERFORMANCE, "learning", pd.DataFrame(rows, columns=names))


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    main()
