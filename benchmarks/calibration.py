"""Simulation-based calibration of both forms of model, with learned hyperparameters.

    python -m benchmarks.calibration [REPLICATES [STUDY ...]]

Each replicate draws parameters and data from the prior, with code of its own, and ranks the true
values among posterior draws. A right sampler gives uniform ranks (Talts et al., 2018). Rewrites the
tables of docs/calibration.md and their figures, and exits 1 if a quantity is not uniform.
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
GROUPS = np.repeat([2, 0, 3, 1], [8, 6, 5, 1])


def seat(concentration, discount, rng, n=N):
    labels = [0]
    for _ in range(1, n):
        sizes = np.bincount(labels)
        odds = np.append(sizes - discount, concentration + discount * len(sizes))
        labels.append(rng.choice(len(odds), p=odds / odds.sum()))
    return np.array(labels)


def seat_groups(shared, within, discount, restaurants, rng):
    """Seat each restaurant's rows at tables, and all the tables in clusters."""
    tables = np.full(N, -1)
    for restaurant in np.unique(restaurants):
        here = restaurants == restaurant
        tables[here] = tables.max() + 1 + seat(within, discount, rng, here.sum())
    return seat(shared, 0.0, rng, tables.max() + 1)[tables]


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


def grouped_mixture_model():
    with pm.Model() as model:
        shared = bnp.DirichletProcess(pm.Gamma("shared concentration", 3, 1))
        within = bnp.DirichletProcess(pm.LogNormal("within concentration", 0.5, 1.5))
        across = bnp.DirichletProcess(pm.Gamma("across concentration", 2, 1))
        prior = bnp.Hierarchical(GROUPS, shared, within, across)
        kernel = bnp.kernels.Normal(0, 0.05, 3, 1)
        bnp.Mixture("y", prior, kernel, observed=pm.Data("data", np.arange(float(N))))
    return model


def simulate_grouped_mixture(rng):
    shared, within, across = rng.gamma(3), rng.lognormal(0.5, 1.5), rng.gamma(2)
    labels = seat_groups(shared, within, 0.0, seat(across, 0.0, rng, 4)[GROUPS], rng)
    sigma = np.sqrt(1 / rng.gamma(3, size=N))
    mean = rng.normal(0, sigma / np.sqrt(0.05))
    truth = {"shared concentration": shared, "within concentration": within}
    return truth | {"across concentration": across}, labels, rng.normal(mean[labels], sigma[labels])


def grouped_partition_model():
    with pm.Model() as model:
        shared = bnp.DirichletProcess(pm.Gamma("shared concentration", 3, 1))
        within = pm.LogNormal("within concentration", 0.5, 1.5), pm.Beta("within discount", 2, 5)
        z = bnp.Partition("z", bnp.Hierarchical(GROUPS, shared, bnp.PitmanYor(*within)))
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 3), partition=z)
        pm.StudentT("y", 4, mu=mu[z], sigma=0.6, observed=pm.Data("data", np.zeros(N)))
    return model


def simulate_grouped_partition(rng):
    shared, within, discount = rng.gamma(3), rng.lognormal(0.5, 1.5), rng.beta(2, 5)
    labels = seat_groups(shared, within, discount, GROUPS, rng)
    y = rng.normal(0, 3, N)[labels] + 0.6 * rng.standard_t(4, N)
    truth = {"shared concentration": shared, "within concentration": within}
    return truth | {"within discount": discount}, labels, y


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


def calibrate(name, forms, replicates):
    """Write one table and its figure, and return the least p-value."""
    figure, axes = plt.subplots(2, 7, figsize=(14, 4.2), sharey=True, layout="constrained")
    band = stats.binom(replicates, 1 / BINS).ppf([0.005, 0.995])
    rows = []
    for (form, (model, simulate)), row in zip(forms.items(), axes, strict=True):
        table = ranks(model(), simulate, replicates)
        row[0].set_ylabel(form)
        for quantity, ax in zip(table, row, strict=True):
            ax.axhspan(*band, color="0.88")
            counts, *_ = ax.hist(table[quantity], BINS, range=(0, DRAWS + 1), rwidth=0.9)
            ax.set_title(quantity, fontsize=10)
            rows.append((form, quantity, replicates, round(stats.chisquare(counts).pvalue, 3)))
    figure.supxlabel("rank of the true value")
    figure.savefig(DOCS / "images" / f"{name}.png", dpi=80)
    table = pd.DataFrame(rows, columns=["Form", "Quantity", "Replicates", "p-value"])
    write_table("calibration.md", name, table)
    return table["p-value"].min()


STUDIES = {
    "calibration": {
        "Mixture": (mixture_model, simulate_mixture),
        "Partition": (partition_model, simulate_partition),
    },
    "calibration-groups": {
        "Mixture": (grouped_mixture_model, simulate_grouped_mixture),
        "Partition": (grouped_partition_model, simulate_grouped_partition),
    },
}


def main(replicates=400, *names):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    least = min(calibrate(name, STUDIES[name], int(replicates)) for name in names or STUDIES)
    return int(least < LEAST_P_VALUE)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
