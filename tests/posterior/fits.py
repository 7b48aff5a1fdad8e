"""The model that most of these tests share."""

import pymc as pm

import pymc_bnp as bnp
from tests.monte_carlo import posterior_case

CASE = posterior_case("location-dp")
SIGMA = 0.1
KERNEL = bnp.kernels.NormalLocation(SIGMA, 0.0, 1.0)
NAMES = [f"$u_{i}$" for i in range(9)]


def sample(draws, chains=1, seed=1, **kwargs):
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=50, chains=chains, cores=1, random_seed=seed, **quiet, **kwargs)
