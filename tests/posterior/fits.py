"""The models that most of these tests share."""

import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp
from pymc_bnp import kernels
from tests.monte_carlo import posterior_case

CASE = posterior_case("location-dp")
SIGMA = 0.1
KERNEL = bnp.kernels.NormalLocation(SIGMA, 0.0, 1.0)
NAMES = [f"$u_{i}$" for i in range(9)]

TABLE = pd.DataFrame(
    {
        "a": [-1.2, -0.8, 0.1, 1.9, 2.4],
        "visits": [0, 1, 1, 6, 4],
        "b": [-0.9, -1.1, 0.6, 2.2, 1.5],
        "ward": pd.Categorical(["east", "east", "west", "west", "north"]),
        "c": [0.3, 0.1, -0.4, 1.0, 0.7],
    },
    index=pd.Index(list("vwxyz"), name="patient"),
)
MU, KAPPA, NU = np.array([0.5, 0.0, 0.2]), 0.3, 9.0
PSI = 3 * np.array([[1, 0.6, 0.2], [0.6, 1, -0.3], [0.2, -0.3, 1]])
TABLE_KERNEL = kernels.Product(
    {
        ("a", "b", "c"): kernels.MvNormal(MU, KAPPA, NU, PSI),
        "ward": kernels.Categorical(0.7),
        "visits": kernels.Poisson(2.0, 1.0),
    }
)
TABLE_PRIOR = bnp.PitmanYor(1.0, 0.2)


def sample(draws, chains=1, seed=1, **kwargs):
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=50, chains=chains, cores=1, random_seed=seed, **quiet, **kwargs)
