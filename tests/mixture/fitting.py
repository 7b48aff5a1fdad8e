import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp

QUIET = {"progressbar": False, "compute_convergence_checks": False}
GALAXIES = bnp.datasets.galaxies()["velocity"].to_numpy() / 1000


def interpreted():
    """Options that spare a call its compilation. PyMC 5 changes the dict, so each gets its own."""
    return {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def sample(draws=2000, **kwargs):
    options = {"tune": 100, "chains": 2, "cores": 1, "random_seed": 1} | QUIET | kwargs
    return pm.sample(draws, **options)


def build_prior(spec):
    parameters = {name: value for name, value in spec.items() if name != "prior"}
    if "rate" in parameters:
        parameters["components"] = stats.poisson(parameters.pop("rate"), loc=1)
    return getattr(bnp, spec["prior"])(**parameters)


def build_kernel(spec):
    parameters = {name: value for name, value in spec.items() if name != "kernel"}
    return getattr(bnp.kernels, spec["kernel"])(**parameters)


def exact_case(prior, kernel, y):
    exact = bnp.exact.exact_mixture(prior, kernel, y)
    return {name: np.asarray(getattr(exact, name)) for name in ("n_clusters_pmf", "similarity")}


def standard_kernel(**changes):
    return bnp.kernels.Normal(**{"mu": 0.0, "kappa": 0.1, "a": 2.0, "b": 0.2} | changes)
