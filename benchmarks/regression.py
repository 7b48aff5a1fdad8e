"""Speed and accuracy of density regression with every default, for docs/performance.md."""

import logging

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_bnp as bnp
from benchmarks.measure import warm_sample
from benchmarks.pages import PERFORMANCE, figure, write_facts, write_table

CRASH = bnp.datasets.motorcycle().set_axis(["x", "y"], axis="columns")


def two_curves(rng, n, n_irrelevant=0):
    """Return rows, and the true density of each y given its x."""
    x = rng.uniform(size=n)
    share, first, second = np.exp(-2 * x), stats.norm(x, 0.1), stats.norm(x**4, 0.2)
    y = np.where(rng.uniform(size=n) < share, rng.normal(x, 0.1), rng.normal(x**4, 0.2))
    noise = {f"noise {j}": rng.normal(size=n) for j in range(n_irrelevant)}
    truth = share * first.pdf(y) + (1 - share) * second.pdf(y)
    return pd.DataFrame({"x": x, "y": y, **noise}), truth


def fitted_density(train, test, draws=1000):
    """Return the draws of the density at the test rows, and the CPU seconds of the fit."""
    x = train.drop(columns="y")
    with pm.Model():
        prior, kernel = bnp.CovariateDependent(x), bnp.kernels.LinearRegression(x)
        bnp.Mixture("y", prior, kernel, observed=train["y"])
        idata, seconds = warm_sample(draws, draws, 2)
        found = bnp.density(idata, test["y"], covariates=test[x.columns], progressbar=False)
    return found.values, seconds


def speed(data):
    draws, seconds = fitted_density(data, data.sample(20, random_state=1))
    rates = [az.ess(draws[..., point]) / seconds for point in range(20)]
    return figure(np.median(rates)), figure(min(rates))


def log_score():
    folds = [np.arange(len(CRASH)) % 5 == fold for fold in range(5)]
    means = [fitted_density(CRASH[~held], CRASH[held])[0].mean(axis=(0, 1)) for held in folds]
    return np.log(np.concatenate(means)).mean()


def error(seed, n_irrelevant):
    rng = np.random.default_rng(seed)
    (train, _), (test, truth) = (two_curves(rng, n, n_irrelevant) for n in (500, 1000))
    draws, _ = fitted_density(train, test, 300 if n_irrelevant else 1000)
    return np.maximum(1 - draws.mean(axis=(0, 1)) / truth, 0).mean()


def main():
    logging.getLogger("pymc").setLevel(logging.ERROR)
    sets = {"Motorcycle": CRASH, "Simulated": two_curves(np.random.default_rng(1), 2000)[0]}
    rows = [(name, f"{len(data):,}", *speed(data)) for name, data in sets.items()]
    columns = ["Data", "Rows", "Speed at the median row", "At the slowest"]
    write_table(PERFORMANCE, "regression", pd.DataFrame(rows, columns=columns))
    plain, noisy = (np.mean([error(seed, count) for seed in (1, 2, 3)]) for count in (0, 20))
    facts = {
        "Log score on the motorcycle data": f"{log_score():.3f}",
        "Error": f"{plain:.3f}",
        "Error with 20 irrelevant covariates, from 300 draws a chain": f"{noisy:.3f}",
    }
    write_facts("regression accuracy", facts)


if __name__ == "__main__":
    main()
