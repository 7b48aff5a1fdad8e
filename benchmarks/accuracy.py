"""How near the truth a fit with every default comes, beside mclust and a kernel estimate.

    python -m benchmarks.accuracy [densities] [groups] [labelled]

$MCLUST_RSCRIPT, by default ``Rscript``, must run R with the packages mclust and KernSmooth.
"""

import logging
import os
import shlex
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import gmean
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import pymc_bnp as bnp
from benchmarks.labelled import held_out, simulated, tuned_on
from benchmarks.pages import write_table
from benchmarks.truths import DENSITIES, GROUPS

PAGE = "accuracy.md"
SEEDS = 21, 22, 23


def mclust(task, rows, points=(), most=None):
    script, rscript = Path(__file__).with_name("mclust.R"), os.environ.get("MCLUST_RSCRIPT")
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(data := f"{folder}/rows.csv", rows, delimiter=",")
        np.savetxt(at := f"{folder}/points.csv", points)
        command = [*shlex.split(rscript or "Rscript"), script, task, data, str(most or at)]
        return np.loadtxt(subprocess.check_output(command, text=True).splitlines())


def default_fit(rows, **lengths):
    with pm.Model() as model:
        bnp.Mixture("y", observed=rows)
        options = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
        return pm.sample(chains=2, random_seed=1, **options, **lengths), model


def distance(estimates, truth):
    """Return the total variation distance, from densities at draws of the truth."""
    return np.mean(np.clip(1 - estimates / truth, 0, None), axis=-1)


def density_scores(law, seed):
    rng = np.random.default_rng(seed)
    y, at = law.rvs(1000, random_state=rng), law.rvs(2000, random_state=rng)
    (idata, model), truth = default_fit(y), law.pdf(at)
    band = bnp.band(bnp.density(idata, at, model=model, progressbar=False), 0.9, ci_kind="eti")
    estimates = np.vstack([band["mean"].values, mclust("density", y, at).T])
    holds = (band["lower"].values <= truth) & (truth <= band["upper"].values)
    return *distance(estimates, truth), holds.mean()


def densities():
    scores = {
        name: np.mean([density_scores(law, seed) for seed in SEEDS], axis=0)
        for name, law in DENSITIES.items()
    }
    table = pd.DataFrame(scores, ["pymc-bnp", "mclust", "Kernel estimate", "Coverage"]).T
    table.insert(3, "Ratio", table["pymc-bnp"] / table[["mclust", "Kernel estimate"]].min(axis=1))
    table.loc["**Mean**"] = table.apply(gmean).to_dict() | {"Coverage": table["Coverage"].mean()}
    shown = table.iloc[:, :3].map("{:.3f}".format).join(table.iloc[:, 3:].map("{:.2f}".format))
    write_table(PAGE, "densities", shown.reset_index(names="Density"))


def variational(rows, labels):
    """It takes no gaps, so they get the mean. Its k-means start gains from standard units."""
    mixture = BayesianGaussianMixture(n_components=15, n_init=3, max_iter=500, random_state=1)
    with warnings.catch_warnings(action="ignore"):
        standard = (rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0)
        return mixture.fit_predict(np.nan_to_num(standard))


def compare_clusterings(cases, peer_name, peer):
    table = []
    for name, rows, labels in cases:
        idata, model = default_fit(rows)
        found = bnp.cluster(idata, model=model, progressbar=False).labels.values, peer(rows, labels)
        scores = [f"{adjusted_rand_score(labels, each):.2f} ({len(set(each))})" for each in found]
        table.append([name, f"{len(rows):,}", rows.shape[1], len(set(labels)), *scores])
    return pd.DataFrame(table, columns=["Data", "Rows", "Columns", "Groups", "pymc-bnp", peer_name])


def groups():
    cases = ((name, *draw(np.random.default_rng(SEEDS[0]))) for name, draw in GROUPS.items())
    table = compare_clusterings(
        cases, "mclust", lambda rows, labels: mclust("groups", rows, most=labels.max() + 6)
    )
    write_table(PAGE, "groups", table)


def labelled():
    starred = [(f"{name} ★", *case) for name, *case in (*tuned_on(), *simulated())]
    write_table(
        PAGE, "labelled", compare_clusterings([*starred, *held_out()], "scikit-learn", variational)
    )


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (densities, groups, labelled)}
    for name in sys.argv[1:] or parts:
        parts[name]()
