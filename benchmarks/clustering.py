"""Time bnp.cluster beside the default search of R's salso, on the same 1,000 draws.

    python benchmarks/clustering.py [--sizes 82 1000 10000] [--rscript "COMMAND"]

The command that runs R may also be set as SALSO_RSCRIPT. Without salso, only bnp is timed.
"""

import argparse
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
    return {
        "expected_loss": estimate.expected_loss,
        "clusters": estimate.n_clusters,
        "seconds": min(seconds),
    }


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
    return {
        "salso_loss": float(output[0]),
        "salso_clusters": int(output[1]),
        "salso_seconds": float(output[2]),
    }


def run(sizes=SIZES, losses=LOSSES, rscript=None):
    """Return a table with a row for each size and loss."""
    rscript = shlex.split(rscript or os.environ.get("SALSO_RSCRIPT", "Rscript"))
    with_peer, rows = has_salso(rscript), []
    for n in sizes:
        draws, repeats = posterior_labels(n), 5 if n < 1000 else 1
        for loss in losses:
            row = {"n": n, "loss": loss} | run_bnp(draws, loss, repeats)
            if with_peer:
                row |= run_salso(draws, loss, repeats, rscript)
                row["time_ratio"] = row["seconds"] / row["salso_seconds"]
            rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=LOSSES)
    parser.add_argument("--rscript")
    table = run(**vars(parser.parse_args()))
    print(table.to_string(index=False))
    if "salso_loss" not in table:
        print("salso was not found, so it was skipped.")
