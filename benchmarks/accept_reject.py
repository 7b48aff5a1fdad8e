"""Time the exact tools on the Tabasco rainfall, beside PyMC's slice sampler.

Run as ``OMP_NUM_THREADS=1 python benchmarks/accept_reject.py``. Times are CPU seconds.
"""

import logging
import time

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp


def timed(function, *args, **kwargs):
    start = time.process_time()
    result = function(*args, **kwargs)
    return result, time.process_time() - start


def sample(step, draws):
    """Return the draws and the time of a run that follows a short one, which compiles."""
    options = {"chains": 1, "random_seed": 1, "progressbar": False, "step": step}
    pm.sample(100, tune=0, compute_convergence_checks=False, **options)
    return timed(pm.sample, draws, tune=0, compute_convergence_checks=False, **options)


def tabasco():
    rain = bnp.datasets.tabasco()["rainfall_mm"]
    with pm.Model():
        theta = pm.HalfFlat("theta", initval=rain.median())
        pm.Cauchy("rain", theta, 1, observed=rain)
        _, first = timed(bnp.exact_posterior, theta)
        exact, again = timed(bnp.exact_posterior, theta)
        print(f"exact_posterior: {first:.2f} s at the first call, then {again:.2f} s")
        ours, seconds = sample(bnp.AcceptReject([theta]), 10_000)
        peer, peer_seconds = sample(pm.Slice([theta]), 10_000)
    rate = float(ours.sample_stats["theta_acceptance_rate"][0, -1])
    print(f"10,000 draws: {seconds:.2f} s (target: under 2), {rate:.1%} accepted (over 90%)")
    speeds = []
    for name, idata, elapsed in (("AcceptReject", ours, seconds), ("Slice", peer, peer_seconds)):
        draws = idata.posterior["theta"].to_numpy()
        speeds.append(float(az.ess(draws)) / elapsed)
        distance = stats.kstest(draws[0], exact.cdf).statistic
        print(f"  {name}: {speeds[-1]:,.0f} effective draws/s, KS distance {distance:.4f}")
    print(f"  ratio: {speeds[0] / speeds[1]:.1f}")
    return seconds < 2 and rate > 0.9


def conditional():
    with pm.Model():
        mu, sigma = pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 3)
        pm.Normal("y", mu, sigma, observed=np.random.default_rng(1).normal(3, 2, 50))
        ours, peer = (sample(step([mu, sigma]), 500)[1] for step in (bnp.AcceptReject, pm.Slice))
    # 500 draws of two variables make 1,000 updates, so seconds are milliseconds per update.
    print(f"in a larger model: {ours:.2f} ms an update, {ours / peer:.0f} times Slice's cost")


def growth():
    with pm.Model():
        theta = pm.Flat("theta")
        pm.Cauchy("y", theta, 1, observed=pm.Data("data", np.zeros(2000)))
        bnp.exact_posterior(theta)
        for n in (1000, 10_000, 100_000):
            pm.set_data({"data": np.random.default_rng(1).standard_cauchy(n)})
            print(f"exact_posterior, n = {n:,}: {timed(bnp.exact_posterior, theta)[1]:.2f} s")


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    targets_met = tabasco()
    conditional()
    growth()
    raise SystemExit(0 if targets_met else "A target was missed.")
