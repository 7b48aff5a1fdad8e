"""A Dirichlet-process mixture of Cauchy laws, beside NIMBLE's dCRP sampler.

    python -m benchmarks.cauchy_mixture

Speed is in effective draws per CPU second of the slower of the number of clusters and the entropy:
one chain, without compilation or tuning. The first result is the CPU time from starting the
interpreter to having 1,000 draws, with empty caches and again with only the engine cached.
NIMBLE is skipped if the command in $NIMBLE_RSCRIPT cannot load it.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp
from benchmarks import nimble
from benchmarks.pages import PERFORMANCE, figure, write_table
from benchmarks.workloads import normal_data

# The data, the mean of the base measure, our draws, and NIMBLE's iterations, if it is run.
WORKLOADS = {
    "galaxies": (*normal_data(82), 10_000, 40_000),
    "1e3": (*normal_data(1000), 5_000, 15_000),
    "1e4": (*normal_data(10_000), 2_000, None),
}


def mixture(y, base_mean):
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=len(y))
        mu = bnp.Atoms("mu", pm.Normal.dist(base_mean, 5), partition=z)
        pm.Cauchy("y", mu[z], 1, observed=y)
    return model


def sample(model, draws, tune, **kwargs):
    options = {"progressbar": False, "compute_convergence_checks": False, "quiet": True}
    return pm.sample(draws, tune=tune, chains=1, model=model, random_seed=1, **options, **kwargs)


def our_speed(y, base_mean, draws):
    clock = []

    def start_clock(trace, draw):
        if not clock and not draw.tuning:
            clock.append(time.process_time())

    posterior = sample(mixture(y, base_mean), draws, 300, callback=start_clock).posterior
    seconds = time.process_time() - clock[0]
    return np.vstack([posterior["z_n_clusters"], posterior["z_entropy"]]), seconds


def child_seconds(command, **environment):
    def clock():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = clock()
    subprocess.run(command, check=True, env=os.environ | environment)
    return clock() - start


def our_first_results(name):
    """Time a first use of the package, and then a model that it has not yet seen."""
    with tempfile.TemporaryDirectory() as cache:
        caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        command = [sys.executable, "-m", "benchmarks.cauchy_mixture", name]
        cold = child_seconds(command, **caches)
        for path in Path(cache).iterdir():
            if not path.name.startswith("general"):
                shutil.rmtree(path)
        return cold, child_seconds(command, **caches)


def report(sampler, summaries, seconds):
    ess = [float(az.ess(values[None])) for values in summaries]
    means = [
        f"{x.mean():.3f} ± {x.std() / e**0.5:.3f}" for x, e in zip(summaries, ess, strict=True)
    ]
    print(f"  {sampler}: {min(ess) / seconds:,.1f} per s; clusters {means[0]}, entropy {means[1]}")
    return min(ess) / seconds


def measure(name):
    y, base_mean, draws, iterations = WORKLOADS[name]
    ours, theirs, first = report("pymc-bnp", *our_speed(y, base_mean, draws)), None, None
    cold, warm = our_first_results(name)
    if iterations and nimble.is_installed():
        summaries, seconds, first = nimble.run("cauchy", y, base_mean, iterations)
        theirs = report("NIMBLE", summaries, seconds)
    return {
        "Effective draws per CPU second": ours,
        "The same for NIMBLE": theirs,
        "Seconds to the first 1,000 draws, after installing": cold,
        "The same for each later model": warm,
        "Seconds to NIMBLE's first 1,000 draws": first,
    }


if __name__ == "__main__":
    if sys.argv[1:]:  # the process that `our_first_results` times
        sample(mixture(*WORKLOADS[sys.argv[1]][:2]), 900, 100)
    else:
        table = pd.DataFrame(
            {f"n = {len(y):,}": measure(name) for name, (y, *_) in WORKLOADS.items()}
        )
        write_table(PERFORMANCE, "cauchy", table.map(figure).reset_index(names="Quantity"))
