"""Time a hierarchical mixture on groups of several shapes, beside the same model under NUTS."""

import json
import resource
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_bnp as bnp
from benchmarks import workloads
from benchmarks.measure import QUIET, speed, timed, warm_sample
from benchmarks.pages import PERFORMANCE, figure, write_table

SHAPES = [(10, 100, 3000), (50, 200, 1000), (10_000, 10, 300), (10, 100_000, 300)]
"""Groups, rows of each, and draws."""
AT = np.array([-4.0, 0.0, 2.5, 7.0])


def data(n_groups, size):
    rng = np.random.default_rng(1)
    weights = rng.dirichlet(4 * np.array(workloads.WEIGHTS), n_groups)
    z = np.concatenate([rng.choice(4, size, p=each) for each in weights])
    return rng.normal(workloads.MEANS[z], workloads.SDS[z]), np.arange(n_groups).repeat(size)


def ours(n_groups, size, draws):
    y, groups = data(n_groups, size)
    with pm.Model():
        prior = bnp.Hierarchical(groups, bnp.DirichletProcess(1), bnp.DirichletProcess(1))
        bnp.Mixture("y", prior, bnp.kernels.Normal(0, 0.1, 2, 1), observed=y)
        idata, seconds = warm_sample(draws, draws // 5, 2)
        density = bnp.density(idata, AT, group=0, progressbar=False).values
    return speed(idata.posterior["y_n_clusters"], idata.posterior["y_entropy"], seconds) | {
        "seconds": seconds,
        "density": min(float(az.ess(density[..., j])) for j in range(len(AT))),
        "megabytes": resource.getrusage(0).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3),
    }


def plain_pymc(n_groups, size, sticks=10):
    """The shared measure is truncated. Tuning and the labels, drawn afterwards, are not charged."""
    y, groups = data(n_groups, size)
    with pm.Model():
        shared = pm.StickBreakingWeights("shared", 1.0, sticks - 1)
        w = pm.Dirichlet("w", shared, shape=(n_groups, sticks))
        sigma = pm.Deterministic("sigma", pm.InverseGamma("variance", 2, 1, shape=sticks) ** 0.5)
        mu = pm.Normal("mu", 0, sigma / 0.1**0.5)
        pm.NormalMixture("y", w[groups], mu=mu, sigma=sigma, observed=y)
        options = {"chains": 1, "step": pm.NUTS(), **QUIET}
        pm.sample(2, tune=2, **options)
        idata, seconds = timed(pm.sample, 300, tune=300, **options)
    w, mu, sigma = (idata.posterior[name].values[0] for name in ("w", "mu", "sigma"))
    with np.errstate(divide="ignore"):
        log_odds = np.log(w[:, groups]) + stats.norm.logpdf(y[:, None], mu[:, None], sigma[:, None])
    labels = (log_odds + np.random.default_rng(1).gumbel(size=log_odds.shape)).argmax(axis=-1)
    sizes = (labels[..., None] == np.arange(sticks)).sum(axis=1)
    return speed((sizes > 0).sum(axis=1)[None], stats.entropy(sizes, axis=1)[None], seconds / 2)


def in_own_process(shape):
    command = [sys.executable, "-m", __spec__.name, *map(str, shape)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    # A process's peak memory starts at its parent's, so NUTS comes last.
    rows, runs = [], list(map(in_own_process, SHAPES))
    for shape, run in zip(SHAPES, runs, strict=True):
        peer = plain_pymc(*shape[:2])["speed"] if shape == SHAPES[0] else None
        numbers = run["seconds"], run["megabytes"], run["density"], run["speed"] * run["seconds"]
        speeds = run["speed"], peer and run["speed"] / peer
        rows.append([*map("{:,}".format, shape), *map(figure, (*numbers, *speeds))])
    columns = ["Groups", "Rows of each", "Draws", "CPU s", "Peak, MB", "ESS of a density"]
    columns += ["ESS of the clusters", "The same, per second", "Ratio to NUTS"]
    write_table(PERFORMANCE, "grouped-speed", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    print(json.dumps(ours(*map(int, sys.argv[1:])))) if sys.argv[1:] else main()
