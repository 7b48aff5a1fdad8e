"""Run the benchmarks, and rewrite the tables and the figure of docs/performance.md.

    python -m benchmarks [speed] [scaling] [million] [others]

NIMBLE runs if $NIMBLE_RSCRIPT can load it, and salso if $SALSO_RSCRIPT can.
Each is ``Rscript`` by default.
"""

import json
import os
import subprocess
import sys

import matplotlib.pyplot as plt
import pandas as pd

from benchmarks import nimble, workloads
from benchmarks.measure import speed as speed_of
from benchmarks.pages import DOCS, PERFORMANCE, figure, write_facts, write_table

KERNELS = [
    *["Normal", "NormalLocation", "LogNormal", "MvNormal", "DiagonalNormal", "LinearRegression"],
    *["Poisson", "Exponential", "Binomial", "Bernoulli", "Categorical", "Multinomial", "Product"],
]
OTHERS = [
    "cauchy_mixture",
    "clustering",
    "priors",
    "accept_reject",
    "accuracy",
    "modes",
    "grouped_speed",
    "regression",
    "real_tables",
    "real_groups",
    "many_groups",
    "learning",
    "start",
]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], env=ONE_THREAD, check=True, **options)


def measure(function, *arguments):
    command = "-m", "benchmarks.measure", function, *map(json.dumps, arguments)
    return json.loads(python(*command, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def speed():
    rows = {}
    for n, draws, iterations in (82, 20_000, 20_000), (1000, 4000, 8000), (10_000, 1500, 0):
        rows[n] = {"pymc-bnp": measure("mixture_speed", n, draws)}
        if iterations:
            forms = [measure("plain_pymc_speed", n, centred) for centred in (True, False)]
            rows[n]["PyMC, 20 sticks"] = max(forms, key=lambda form: form["speed"])
        if iterations and nimble.is_installed():
            summaries, seconds, _ = nimble.run("normal", *workloads.normal_data(n), iterations)
            rows[n]["NIMBLE"] = speed_of(*summaries[:, None], seconds)
    speeds = pd.DataFrame({n: {k: v["speed"] for k, v in row.items()} for n, row in rows.items()}).T
    table = speeds.map(figure)
    table["Ratio to the best peer"] = (speeds.iloc[:, 0] / speeds.iloc[:, 1:].max(axis=1)).map(
        figure
    )
    write_table(PERFORMANCE, "speed", table.rename(index="{:,}".format).reset_index(names="n"))

    ax = speeds.plot.bar(logy=True, rot=0, figsize=(6, 3.4), width=0.75)
    ax.set(xlabel="observations", ylabel="effective draws per CPU second")
    plt.savefig(DOCS / "images" / "speed.png", dpi=110, bbox_inches="tight")

    learned = measure("mixture_speed", 10_000, 1500, True)["per_draw"]
    facts = {
        "Five columns, n = 2,000, `MvNormal`: effective draws per CPU second": measure(
            "mixture_speed", 2000, 600
        )["speed"],
        "Cost of a draw at n = 10,000 with the concentration learned, over fixed": learned
        / rows[10_000]["pymc-bnp"]["per_draw"],
    }
    write_facts("costs", facts)


def scaling():
    rows = []
    for name in [*KERNELS, "Partition"]:
        for n in 100, 10_000, 10**6:
            run = measure("scaling", name, n)
            peer = measure("scikit_learn", name, n) if name in ("Normal", "MvNormal") else {}
            seconds = run["fit"], run["density"], run["cluster"], run["megabytes"], peer.get("fit")
            rows.append([name, f"{n:,}", f"{run['draws']:,}", *map(figure, seconds)])
    columns = ["Kernel", "n", "Draws", "Fit, s", "`density`, s", "`cluster`, s", "Peak, MB"]
    write_table(PERFORMANCE, "scaling", pd.DataFrame(rows, columns=[*columns, "scikit-learn, s"]))


def million():
    run = measure("million")
    fast, collapsed = (
        measure("sweep_time", 10**6, name)["per_point"] for name in ("auto", "neal3")
    )
    facts = {
        "Fit, s": run["fit"],
        "Effective draws of the number of clusters": run["n_clusters"],
        "Effective draws of the entropy": run["entropy"],
        "Fewest effective draws of any variable": run["least"],
        "Largest R-hat": f"{run['rhat']:.3f}",
        "`bnp.density` on 200 points, s": run["density"],
        "`bnp.cluster`, s": run["cluster"],
        "Peak memory of all three, MB": run["megabytes"],
        "Size of the estimated cluster of the 1,000 rare points": f"{run['rare_size']:,}",
        "Largest gap between the chains' densities, % of the peak": 100 * run["disagreement"],
        "A sweep, ns a point": 1e9 * fast,
        'A sweep of `algorithm="neal3"`, ns a point': 1e9 * collapsed,
    }
    write_facts("million", facts)


def others():
    for name in OTHERS:
        python("-m", f"benchmarks.{name}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, scaling, million, others)}
    for name in sys.argv[1:] or parts:
        parts[name]()
