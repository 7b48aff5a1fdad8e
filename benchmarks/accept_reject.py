"""Time the exact tools on the Tabasco rainfall, beside PyMC's slice sampler.

Run as ``OMP_NUM_THREADS=1 python -m benchmarks.accept_reject``. Times are CPU seconds.
"""

import logging

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp
from benchmarks.measure import timed
from benchmarks.pages import write_facts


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
        bnp.exact_posterior(theta)
        exact, again = timed(bnp.exact_posterior, theta)
        ours, seconds = sample(bnp.AcceptReject([theta]), 10_000)
        peer, peer_seconds = sample(pm.Slice([theta]), 10_000)
    draws, peer_draws = (idata.posterior["theta"].to_numpy() for idata in (ours, peer))
    return {
        "`exact_posterior`, s": again,
        "10,000 draws of `AcceptReject`, s": seconds,
        "Share of its proposals accepted": float(ours.sample_stats["theta_acceptance_rate"][0, -1]),
        "Largest gap between their distribution function and the exact one": stats.kstest(
            draws[0], exact.cdf
        ).statistic,
        "The same for `pm.Slice`, started at the median": stats.kstest(
            peer_draws[0], exact.cdf
        ).statistic,
        "Effective draws a second, over those of `pm.Slice`": az.ess(draws)
        / az.ess(peer_draws)
        * peer_seconds
        / seconds,
    }


def conditional():
    with pm.Model():
        mu, sigma = pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 3)
        pm.Normal("y", mu, sigma, observed=np.random.default_rng(1).normal(3, 2, 50))
        ours, peer = (sample(step([mu, sigma]), 500)[1] for step in (bnp.AcceptReject, pm.Slice))
    return {"Cost of an update in a normal model with two unknowns, over `pm.Slice`'s": ours / peer}


def growth():
    facts = {}
    with pm.Model():
        theta = pm.Flat("theta")
        pm.Cauchy("y", theta, 1, observed=pm.Data("data", np.zeros(2000)))
        bnp.exact_posterior(theta)
        for n in (1000, 10_000, 100_000):
            pm.set_data({"data": np.random.default_rng(1).standard_cauchy(n)})
            seconds = timed(bnp.exact_posterior, theta)[1]
            facts[f"`exact_posterior` of {n:,} Cauchy observations, s"] = seconds
    return facts


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    write_facts("exact", tabasco() | conditional() | growth())
