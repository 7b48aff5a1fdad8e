"""Time bnp.cluster beside the default search of R's salso, on the same 1,000 draws.

    python -m benchmarks.clustering

salso is skipped if the command in $SALSO_RSCRIPT cannot load it.
"""

import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp
from benchmarks.pages import PERFORMANCE, figure, write_table

N_DRAWS = 1000
SIZES = (82, 1000, 10_000)
LOSSES = ("vi", "binder")


def posterior_labels(n):
    """Fit the galaxies, or else n points from four overlapping normals."""
    if n == 82:
        y, centre = bnp.datasets.galaxies()["velocity"] / 1000, 20
    else:
        rng = np.random.default_rng(1)
        z = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
        y, centre = rng.normal(np.array([-4, 0, 2.5, 7])[z], np.array([1, 0.6, 1, 1.5])[z]), 0
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1), bnp.kernels.Normal(centre, 0.1, 2, 1), observed=y)
        idata = pm.sample(
            N_DRAWS // 2,
            tune=300,
            chains=2,
            cores=1,
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
        return bnp.labels(idata).values.reshape(N_DRAWS, n)


def run_bnp(draws, loss, repeats):
    bnp.cluster(draws[:50, :50], loss)  # compiles
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        estimate = bnp.cluster(draws, loss, progressbar=False)
        seconds.append(time.process_time() - start)
    return {"Expected loss": f"{estimate.expected_loss:.6f}", "Seconds": figure(min(seconds))}


def has_salso(rscript):
    try:
        return (
            subprocess.run([*rscript, "-e", "library(salso)"], capture_output=True).returncode == 0
        )
    except FileNotFoundError:
        return False


def run_salso(draws, loss, repeats, rscript):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "draws"
        (draws.astype(np.int32) + 1).tofile(path)
        arguments = Path(__file__).with_suffix(".R"), path, len(draws), loss, repeats
        output = subprocess.check_output([*rscript, *map(str, arguments)], text=True).split()
    loss, _, seconds = map(float, output)
    return {"salso's loss": f"{loss:.6f}", "salso's seconds": figure(seconds)}


if __name__ == "__main__":
    rscript = shlex.split(os.environ.get("SALSO_RSCRIPT", "Rscript"))
    with_peer, rows = has_salso(rscript), []
    for n in SIZES:
        draws, repeats = posterior_labels(n), 5 if n < 1000 else 1
        for loss in LOSSES:
            peer = run_salso(draws, loss, repeats, rscript) if with_peer else {}
            rows.append({"n": f"{n:,}", "Loss": loss} | run_bnp(draws, loss, repeats) | peer)
    columns = ["n", "Loss", "Expected loss", "salso's loss", "Seconds", "salso's seconds"]
    write_table(PERFORMANCE, "clustering", pd.DataFrame(rows).filter(columns))
