"""CPU time of the priors' calculus, and of StickBreaking against PyMC's own weights.

Run as ``OMP_NUM_THREADS=1 python benchmarks/priors.py [calculus] [sticks]``.
"""

import logging
import sys
import time

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp

N = 10_000
SIZES = np.array([5000, 3000, 1500, 400, 90, 9, 1])


def seconds(function, *arguments, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        function(*arguments)
    return (time.process_time() - start) / repeats


def log_space_recursion(n, discount):
    """The textbook way to the generalised Stirling numbers, as a yardstick."""
    row = np.zeros(1)
    for i in range(1, n):
        stays = row + np.log(i - discount * np.arange(1, i + 1))
        row = np.logaddexp(np.append(stays, -np.inf), np.append(-np.inf, row))
    return row


def calculus():
    named = [
        bnp.DirichletProcess(1.0),
        bnp.PitmanYor(1.0, 0.25),
        bnp.NormalizedStable(0.4),
        bnp.NormalizedGeneralizedGamma(1.0, 0.5, 1.0),
        bnp.MixtureOfFiniteMixtures(stats.poisson(3, loc=1)),
        bnp.MixtureOfFiniteMixtures(stats.geom(0.1)),
        bnp.Gnedin(0.5),
    ]
    yardstick = seconds(log_space_recursion, N, 0.25)
    print(f"Law of the number of clusters, n = {N:,}; log-space recursion: {yardstick:.2f} s")
    for prior in named:
        taken = seconds(prior.n_clusters_pmf, N)
        error = abs(prior.n_clusters_pmf(N).sum() - 1)
        print(f"{taken:7.3f} s {yardstick / taken:7.1f}x  |sum - 1| = {error:.0e}  {prior}")

    print("\nAt n = 1,000,000, in ms: the mean number of clusters, and a draw of a partition")
    for prior in named[:3] + named[4:]:
        calls = prior.expected_clusters, prior.sample_partition
        print(*(f"{1e3 * seconds(call, 10**6):8.2f}" for call in calls), prior)

    print(f"\nA sampler's calls at n = {N:,}, in microseconds: log_eppf, urn, sample_weights")
    rng = np.random.default_rng(1)
    for prior in [*named, bnp.NormalizedLevy(lambda x: x**-1.5 * np.exp(-x))]:
        prior.log_eppf(SIZES)
        calls = (
            (prior.log_eppf, SIZES),
            (prior.urn, SIZES, 32, rng),
            (prior.sample_weights, SIZES, rng),
        )
        print(*(f"{1e6 * seconds(*call, repeats=50):8.0f}" for call in calls), prior)


def sticks():
    makers = {
        "StickBreaking": lambda alpha: bnp.StickBreaking("w", bnp.DirichletProcess(alpha), 100),
        "pm.StickBreakingWeights": lambda alpha: pm.StickBreakingWeights("w", alpha, 99),
    }
    options = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
    print("\nNUTS on 100 weights alone, 500 + 1,000 draws; after a warm-up run")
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
                print(
                    f"{name:24} concentration {alpha:<5}"
                    f"{int(idata.sample_stats['diverging'].sum()):5} divergences  "
                    f"first weight {first.mean():.3f} (exact {1 / (1 + alpha):.3f})  "
                    f"{az.ess(first) / taken:6.0f} effective draws/s"
                )


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for part in sys.argv[1:] or ["calculus", "sticks"]:
        {"calculus": calculus, "sticks": sticks}[part]()
