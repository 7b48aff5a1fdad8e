"""CPU time of the priors' calculus, and of StickBreaking against PyMC's own weights.

Run as ``OMP_NUM_THREADS=1 python -m benchmarks.priors [calculus] [sticks]``.
"""

import logging
import sys
import time

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_bnp as bnp
from benchmarks.pages import PERFORMANCE, figure, write_table

N = 10_000


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def log_space_recursion(n, discount):
    """The textbook way to the generalised Stirling numbers, as a yardstick."""
    row = np.zeros(1)
    for i in range(1, n):
        stays = row + np.log(i - discount * np.arange(1, i + 1))
        row = np.logaddexp(np.append(stays, -np.inf), np.append(-np.inf, row))
    return row


def calculus():
    priors = {
        "Dirichlet": bnp.DirichletProcess(1.0),
        "Pitman–Yor": bnp.PitmanYor(1.0, 0.25),
        "Stable": bnp.NormalizedStable(0.4),
        "Generalised gamma": bnp.NormalizedGeneralizedGamma(1.0, 0.5, 1.0),
        "Finite mixture, Poisson": bnp.MixtureOfFiniteMixtures(stats.poisson(3, loc=1)),
        "Finite mixture, geometric": bnp.MixtureOfFiniteMixtures(stats.geom(0.1)),
        "Gnedin": bnp.Gnedin(0.5),
    }
    rows = {}
    for name, prior in priors.items():
        rows[name] = {
            "The law": figure(seconds(prior.n_clusters_pmf, N)),
            "Its error": f"{abs(prior.n_clusters_pmf(N).sum() - 1):.0e}",
        }
        if name != "Generalised gamma":  # whose mean is out of reach
            rows[name]["The mean"] = figure(seconds(prior.expected_clusters, 10**6))
            rows[name]["A partition"] = figure(seconds(prior.sample_partition, 10**6))
    usual = figure(seconds(log_space_recursion, N, 0.25))
    rows["Pitman–Yor, by the usual recursion"] = {"The law": usual}
    write_table(PERFORMANCE, "calculus", pd.DataFrame(rows).T.fillna("").reset_index(names="Prior"))


def sticks():
    makers = {
        "bnp.StickBreaking": lambda alpha: bnp.StickBreaking("w", bnp.DirichletProcess(alpha), 100),
        "pm.StickBreakingWeights": lambda alpha: pm.StickBreakingWeights("w", alpha, 99),
    }
    options = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
    rows = []
    for name, make in makers.items():
        with pm.Model():
            make(pm.Data("alpha", 1.0))
            step = pm.NUTS()
            pm.sample(1, tune=1, step=step, random_seed=1, **options)
            for alpha in 0.01, 0.1, 1.0, 10.0:
                pm.set_data({"alpha": alpha})
                start = time.process_time()
                idata = pm.sample(1000, tune=500, step=step, random_seed=1, **options)
                taken, first = time.process_time() - start, idata.posterior["w"].values[..., 0]
                divergences = int(idata.sample_stats["diverging"].sum())
                rows.append([figure(alpha), name, divergences, figure(az.ess(first) / taken)])
    columns = [
        "Concentration",
        "Weights",
        "Divergences",
        "Effective draws a second of the first weight",
    ]
    write_table(PERFORMANCE, "sticks", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for part in sys.argv[1:] or ["calculus", "sticks"]:
        {"calculus": calculus, "sticks": sticks}[part]()
