"""Simulation-based calibration of both forms of model, with learned hyperparameters.

    python -m benchmarks.calibration [REPLICATES]

Each replicate draws parameters and data from the prior, with code of its own, and ranks the true
values among posterior draws. A right sampler gives uniform ranks (Talts et al., 2018). Rewrites the
table of docs/calibration.md and its figure, and exits 1 if a quantity is not uniform.
"""

import logging
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_bnp as bnp
from benchmarks.pages import DOCS, write_table

N, DRAWS, THINNING, BINS = 20, 39, 8, 8
LEAST_P_VALUE = 0.001


def seat(concentration, discount, rng):
    labels = [0]
    for _ in range(1, N):
        sizes = np.bincount(labels)
        odds = np.append(sizes - discount, concentration + discount * len(sizes))
        labels.append(rng.choice(len(odds), p=odds / odds.sum()))
    return np.array(labels)


def describe(labels, y):
    """Summaries of (..., N) labels. The last depends on the data, so a prior draw fails on it."""
    together = labels[..., :, None] == labels[..., None, :]
    sizes = together.sum(axis=-1)
    return {
        "clusters": (1 / sizes).sum(axis=-1).round(),
        "entropy": np.log(N / sizes).mean(axis=-1).round(9),
        "size of the first cluster": sizes[..., 0],
        "spread within clusters": np.abs(y - together @ y / sizes).mean(axis=-1).round(9),
    }


def mixture_model():
    with pm.Model() as model:
        prior = bnp.PitmanYor(pm.Gamma("concentration", 2, 2), pm.Beta("discount", 2, 5))
        kernel = bnp.kernels.Normal(0, 0.05, 3, pm.Gamma("b", 3, 3))
        bnp.Mixture("y", prior, kernel, observed=pm.Data("data", np.arange(float(N))))
    return model


def simulate_mixture(rng):
    truth = {"concentration": rng.gamma(2, 1 / 2), "discount": rng.beta(2, 5)}
    truth["b"] = rng.gamma(3, 1 / 3)
    labels = seat(truth["concentration"], truth["discount"], rng)
    sigma = np.sqrt(truth["b"] / rng.gamma(3, size=N))
    mean = rng.normal(0, sigma / np.sqrt(0.05))
    return truth, labels, rng.normal(mean[labels], sigma[labels])


def partition_model():
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(pm.Gamma("concentration", 2, 2)), n=N)
        mu = bnp.Atoms("mu", pm.Normal.dist(pm.Normal("centre", 0, 2), 3), partition=z)
        scale = pm.LogNormal("scale", -0.5, 0.4)
        pm.StudentT("y", 4, mu=mu[z], sigma=scale, observed=pm.Data("data", np.zeros(N)))
    return model


def simulate_partition(rng):
    truth = {"concentration": rng.gamma(2, 1 / 2), "centre": rng.normal(0, 2)}
    truth["scale"] = rng.lognormal(-0.5, 0.4)
    labels = seat(truth["concentration"], 0.0, rng)
    mu = rng.normal(truth["centre"], 3, N)
    return truth, labels, mu[labels] + truth["scale"] * rng.standard_t(4, N)


def ranks(model, simulate, replicates):
    rng, rows = np.random.default_rng(0), []
    with model:
        steps = [bnp.MacEachern()]
        if others := [value for value in model.value_vars if value not in steps[0].vars]:
            steps.append(pm.NUTS(others))
        for seed in range(replicates):
            truth, labels, y = simulate(rng)
            pm.set_data({"data": y})
            idata = pm.sample(
                DRAWS * THINNING,
                tune=150,
                chains=1,
                cores=1,
                step=steps,
                random_seed=seed,
                progressbar=False,
                compute_convergence_checks=False,
            ).isel(draw=slice(None, None, THINNING))
            draws = {name: idata.posterior[name].values[0] for name in truth}
            draws |= describe(bnp.labels(idata).values[0], y)
            truth |= describe(labels, y)
            rows.append({name: rank(truth[name], draws[name], rng) for name in truth})
    return pd.DataFrame(rows)


def rank(value, draws, rng):
    return (draws < value).sum() + rng.integers((draws == value).sum() + 1)


def main(replicates=400):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    forms = {
        "Mixture": ranks(mixture_model(), simulate_mixture, replicates),
        "Partition": ranks(partition_model(), simulate_partition, replicates),
    }
    figure, axes = plt.subplots(2, 7, figsize=(14, 4.2), sharey=True, layout="constrained")
    band = stats.binom(replicates, 1 / BINS).ppf([0.005, 0.995])
    rows = []
    for (form, table), row in zip(forms.items(), axes, strict=True):
        row[0].set_ylabel(form)
        for name, ax in zip(table, row, strict=True):
            ax.axhspan(*band, color="0.88")
            counts, *_ = ax.hist(table[name], BINS, range=(0, DRAWS + 1), rwidth=0.9)
            ax.set_title(name, fontsize=10)
            rows.append((form, name, replicates, round(stats.chisquare(counts).pvalue, 3)))
    figure.supxlabel("rank of the true value")
    figure.savefig(DOCS / "images" / "calibration.png", dpi=80)
    table = pd.DataFrame(rows, columns=["Form", "Quantity", "Replicates", "p-value"])
    write_table("calibration.md", "ranks", table)
    return int(table["p-value"].min() < LEAST_P_VALUE)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
