"""How well ``by="modes"`` finds groups, beside other ways to join the same components.

python -m benchmarks.modes
"""

import logging
import time

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import pymc_bnp as bnp
from benchmarks import labelled, shapes
from benchmarks.accuracy import PAGE, SEEDS, default_fit
from benchmarks.joining import WAYS, Normals
from benchmarks.pages import write_table

COMPARED_DRAWS = 40
SHORT = {"draws": 200, "tune": 200}


def simulated(makers):
    return [(name, *make(np.random.default_rng(SEEDS[0]))) for name, make in makers.items()]


def starred(cases):
    return [(f"{name} ★", *case) for name, *case in cases]


def scores(rows, truth, **lengths):
    """Return the index of each way, and the CPU time of ours over that of the fit."""
    start = time.process_time()
    idata, model = default_fit(rows, **lengths)
    middle = time.process_time()
    found = {"Modes": bnp.cluster(idata, by="modes", model=model, progressbar=False)}
    cost = (time.process_time() - middle) / (middle - start)
    found["Components"] = bnp.cluster(idata, model=model, progressbar=False)
    draws = bnp.labels(idata, model=model).values.reshape(-1, len(rows))
    normals = [Normals(rows, labels) for labels in draws[:: len(draws) // COMPARED_DRAWS]]
    found |= {name: bnp.cluster(np.array([*map(way, normals)])) for name, way in WAYS.items()}
    indices = {name: adjusted_rand_score(truth, each.labels) for name, each in found.items()}
    return indices | {"Cost": cost}


def compare(name, cases, **lengths):
    """Write the table of indices, and return the costs."""
    table = pd.DataFrame({title: scores(*case, **lengths) for title, *case in cases}).T
    costs = table.pop("Cost")
    table.loc["**Mean**"] = table.mean()
    write_table(PAGE, f"modes: {name}", table.map("{:z.2f}".format).reset_index(names="Data"))
    return costs


def made_up():
    compare("shapes", starred(simulated(shapes.SHAPES)) + simulated(shapes.NEW_SHAPES), **SHORT)
    compare("overlapping normals", starred(simulated(shapes.OVERLAPS)), **SHORT)


def public():
    held_out = [case for case in labelled.held_out() if case[0] != "Digits"]
    costs = compare("public tables", [*starred(labelled.tuned_on()), *held_out, *labelled.skewed()])
    row = {"Tables": len(costs), "Median": f"{costs.median():.2f}", "Worst": f"{costs.max():.2f}"}
    write_table("performance.md", "modes", pd.DataFrame([row]))


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    made_up()  # first, so that compiling is not timed
    public()
