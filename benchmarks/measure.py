"""One measurement, in a process of its own so that its peak memory is its own.

    python -m benchmarks.measure FUNCTION ARGUMENT ...

Prints the result as JSON. Times are CPU seconds.
"""

import json
import logging
import resource
import sys
import time
import warnings

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp
from benchmarks import workloads

QUIET = {"cores": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}


def timed(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def warm_sample(draws, tune, chains):
    """Time a whole call of pm.sample, after one that compiles."""
    pm.sample(2, tune=2, chains=1, **QUIET)
    return timed(pm.sample, draws, tune=tune, chains=chains, **QUIET)


def speed(n_clusters, entropy, seconds):
    ess = min(az.ess(np.asarray(draws, float)) for draws in (n_clusters, entropy))
    return {"speed": float(ess / seconds), "clusters": float(np.mean(n_clusters))}


def mixture_speed(n, draws, learn=False):
    """At n = 2,000 the data have five columns."""
    if n == 2000:
        y, kernel = workloads.five_columns(n), bnp.kernels.MvNormal(0, 0.1, 7, np.eye(5))
    else:
        y, centre = workloads.normal_data(n)
        kernel = bnp.kernels.Normal(centre, 0.1, 2, 1)
    with pm.Model():
        prior = bnp.DirichletProcess(pm.Gamma("alpha", 2, 2) if learn else 1.0)
        bnp.Mixture("y", prior, kernel, observed=y)
        idata, seconds = warm_sample(draws, draws // 5, 4)
    summaries = idata.posterior["y_n_clusters"], idata.posterior["y_entropy"]
    return speed(*summaries, seconds) | {"per_draw": seconds / draws / 4}


def plain_pymc_speed(n, centred, sticks=20):
    """The same model, truncated, with NUTS. Labels are drawn afterwards, free of charge."""
    y, centre = workloads.normal_data(n)
    with pm.Model():
        w = pm.StickBreakingWeights("w", 1.0, sticks - 1)
        sigma = pm.Deterministic("sigma", pm.InverseGamma("variance", 2, 1, shape=sticks) ** 0.5)
        if centred:
            mu = pm.Normal("mu", centre, sigma / 0.1**0.5)
        else:
            mu = pm.Deterministic("mu", centre + sigma / 0.1**0.5 * pm.Normal("u", shape=sticks))
        pm.NormalMixture("y", w, mu=mu, sigma=sigma, observed=y)
        options = {"chains": 1, "step": pm.NUTS(), **QUIET}
        pm.sample(2, tune=2, **options)
        idata, seconds = timed(pm.sample, 1000, tune=500, **options)
        seconds *= 2 / 3  # as for NIMBLE, only the draws kept are charged
    w, mu, sigma = (idata.posterior[name].values[0, :, None] for name in ("w", "mu", "sigma"))
    log_odds = np.log(w) + stats.norm.logpdf(y[:, None], mu, sigma)
    labels = (log_odds + np.random.default_rng(1).gumbel(size=log_odds.shape)).argmax(axis=-1)
    sizes = (labels[..., None] == np.arange(sticks)).sum(axis=1)
    return speed((sizes > 0).sum(axis=1)[None], stats.entropy(sizes, axis=1)[None], seconds)


def summaries(idata, at, covariates=None):
    """Time the density on 200 points and the clustering, after calls that compile them."""
    few = idata.isel(draw=slice(2))
    bnp.density(few, at, covariates=covariates), bnp.cluster(few, progressbar=False)
    density, density_time = timed(bnp.density, idata, at, covariates=covariates, progressbar=False)
    clustering, cluster_time = timed(bnp.cluster, idata, progressbar=False)
    return density, clustering, {"density": density_time, "cluster": cluster_time}


def scaling(name, n):
    draws = int(np.clip(2e7 / n, 20, 1000))
    with pm.Model():
        covariates = np.zeros(200) if name == "LinearRegression" else None
        if name == "Partition":
            rows, _ = workloads.normal_data(n)
            workloads.cauchy_partition(rows)
        else:
            kernel, rows = workloads.kernel_case(name, n)
            bnp.Mixture("y", None, kernel, observed=rows)
        idata, seconds = warm_sample(draws, draws, 1)
        at = getattr(rows, "iloc", rows)[np.arange(200) % n]
        return {"draws": draws, "fit": seconds} | summaries(idata, at, covariates)[2]


def million():
    """All defaults, with four chains in turn."""
    y, at = workloads.with_rare_group(10**6), np.linspace(-8, 24, 200)
    with pm.Model():
        bnp.Mixture("y", observed=y)
        idata, seconds = warm_sample(1000, 1000, 4)
        density, clustering, times = summaries(idata, at)
    parameters = [draws.values for draws in idata.posterior.data_vars.values()]
    by_chain = density.mean("draw").values
    labels = np.asarray(clustering.labels)
    return times | {
        "fit": seconds,
        "n_clusters": float(az.ess(idata.posterior["y_n_clusters"].values)),
        "entropy": float(az.ess(idata.posterior["y_entropy"].values)),
        "least": min(float(az.ess(draws)) for draws in parameters),
        "rhat": max(float(az.rhat(draws)) for draws in parameters),
        "disagreement": float(np.ptp(by_chain, axis=0).max() / by_chain.max()),
        "rare_size": int(np.sum(labels == labels[0])),
    }


def sweep_time(n, algorithm):
    """Return the seconds of one sweep, for each point."""
    sweeps = 100 if algorithm == "auto" else 5
    with pm.Model() as model:
        bnp.Mixture("y", bnp.DirichletProcess(1.0), observed=workloads.normal_data(n)[0])
        step = bnp.MacEachern(algorithm=algorithm, sweeps=sweeps, split_merges=0, rng=1)
    point, start = step.step(model.initial_point())[0], time.process_time()
    step.step(point)
    return {"per_point": (time.process_time() - start) / sweeps / n}


def scikit_learn(name, n):
    from sklearn.mixture import BayesianGaussianMixture

    rows = workloads.kernel_case(name, n)[1].reshape(n, -1)
    return {"fit": timed(BayesianGaussianMixture(n_components=10, random_state=1).fit, rows)[1]}


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    result = globals()[sys.argv[1]](*map(json.loads, sys.argv[2:]))
    unit = 1e6 if sys.platform == "darwin" else 1e3
    print(json.dumps(result | {"megabytes": resource.getrusage(0).ru_maxrss / unit}))
