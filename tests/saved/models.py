"""The models of the files in format_1, which release 0.1 wrote.

To write them again, run this file with commit 2cd5879 of the package on the path.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp

FOLDER = Path(__file__).parent / "format_1"


def noise(*shape):
    """Evenly spread numbers in (-1, 1), the same with any version of NumPy."""
    return (np.arange(1, np.prod(shape) + 1) ** 2 * 0.618034 % 2 - 1).reshape(shape).round(3)


def two_groups(n, *columns):
    return (noise(n, *columns).T + 8 * (np.arange(n) % 2)).T


def normal():
    bnp.Mixture("y", observed=two_groups(30))


def table():
    frame = pd.DataFrame(two_groups(30, 2), columns=["height", "weight"])
    frame["pet"] = np.resize(["cat", "dog", "cat", "emu"], 30)
    frame.loc[3, "height"], frame.loc[4, "pet"] = np.nan, None
    bnp.Mixture("y", observed=frame)


def wide():
    bnp.Mixture("y", observed=two_groups(20, 41))


def log_normal():
    bnp.Mixture("y", kernel=bnp.kernels.LogNormal(), observed=np.exp(two_groups(30, 2) / 4))


def regression():
    x = np.linspace(0, 1, 30)
    kernel = bnp.kernels.LinearRegression(pm.Data("x", x))
    bnp.Mixture("y", kernel=kernel, observed=two_groups(30) + 3 * x)


def many_rows():
    counts = np.round(two_groups(4100) * 4 + 4).astype(int)
    bnp.Mixture("y", bnp.PitmanYor(1, 0.1), bnp.kernels.Poisson(), observed=counts)


def partition():
    z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=12)
    pm.Normal("y", bnp.Atoms("mu", pm.Normal.dist(4, 5), partition=z)[z], observed=two_groups(12))


MIXTURES = [normal, table, wide, log_normal, regression, many_rows]


def build(part):
    with pm.Model() as model:
        part()
    return model


if __name__ == "__main__":
    answers = {}
    for part in [*MIXTURES, partition]:
        with build(part):
            idata = pm.sample(10, tune=100, chains=2, cores=1, random_seed=1, progressbar=False)
            compressed = {"/observed_data": {"y": {"zlib": True}, "y_dim_0": {"zlib": True}}}
            idata.to_netcdf(FOLDER / f"{part.__name__}.nc", encoding=compressed)
            scores = pm.compute_log_likelihood(idata, progressbar=False).log_likelihood["y"]
            answers[part.__name__] = {
                "last_labels": bnp.labels(idata).values[-1, -1, :30].tolist(),
                "log_likelihood": scores.values.reshape(20, -1).sum(axis=1).round(2).tolist(),
            }
    lines = [f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items()]
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
