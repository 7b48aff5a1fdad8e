"""The wait for compiled code, beside that of a first model in plain PyMC.

    python -m benchmarks.start

Each job runs in a new process, and is timed in CPU seconds from after PyMC's import.
"""

import os
import subprocess
import sys
import tempfile
import time

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp
from benchmarks import workloads
from benchmarks.pages import PERFORMANCE, figure, write_table

REPEATS = 3
OPTIONS = {"chains": 4, "cores": 1, "random_seed": 1, "quiet": True}
SHORT = {"draws": 5, "tune": 5, "compute_convergence_checks": False, **OPTIONS}


def plain():
    y, centre = workloads.normal_data(82)
    pm.Normal("y", pm.Normal("mu", centre, 10), pm.HalfNormal("sigma", 10), observed=y)
    az.summary(pm.sample(**OPTIONS))


def mixture():
    y, _ = workloads.normal_data(82)
    bnp.Mixture("y", observed=y)
    az.summary(idata := pm.sample(**OPTIONS))
    bnp.density(idata, np.linspace(y.min(), y.max(), 200))


def table():
    bnp.Mixture("y", observed=bnp.datasets.penguins()[["bill_length_mm", "body_mass_g", "sex"]])
    pm.sample(**SHORT)


def partition():
    workloads.cauchy_partition(workloads.normal_data(82)[0])
    pm.sample(**SHORT)


JOBS = {
    plain: "Plain PyMC: one normal, by NUTS, with its summary",
    mixture: "A default `Mixture` of the galaxies, with its summary and density",
    table: "After that, five draws for a table of numbers and categories, with gaps",
    partition: "Five draws of a `Partition`",
}


def seconds(job, cache):
    caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    command = sys.executable, "-m", "benchmarks.start", job.__name__
    return float(subprocess.check_output(command, env=os.environ | caches).split()[-1])


def main():
    rows = []
    for jobs in ([plain], [mixture, table], [partition]) * REPEATS:
        with tempfile.TemporaryDirectory() as cache:
            rows += [(JOBS[job], seconds(job, cache), seconds(job, cache)) for job in jobs]
    frame = pd.DataFrame(rows, columns=["Job", "First time, s", "Later, s"])
    frame = frame.groupby("Job", sort=False).median()
    frame["First time, over plain PyMC's"] = frame["First time, s"] / frame.iloc[0, 0]
    write_table(PERFORMANCE, "start", frame.map(figure).reset_index())


if __name__ == "__main__":
    if sys.argv[1:]:
        start = time.process_time()
        with pm.Model():
            {job.__name__: job for job in JOBS}[sys.argv[1]]()
        print(time.process_time() - start)
    else:
        main()
