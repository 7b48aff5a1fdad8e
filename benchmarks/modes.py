"""How well ``by="modes"`` finds groups, beside other ways to join the same components.

python -m benchmarks.modes
"""

import logging
import time
from itertools import islice

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import pymc_bnp as bnp
from benchmarks import labelled, shapes
from benchmarks.accuracy import PAGE, SEEDS, default_fit
from benchmarks.joining import WAYS, Normals
from benchmarks.pages import write_table

COMPARED_DRAWS = 40


def simulated(makers):
    return [(name, *make(np.random.default_rng(SEEDS[0]))) for name, make in makers.items()]


def starred(cases):
    return [(f"{name} ★", *case) for name, *case in cases]


def scores(rows, truth):
    """Return the index of each way, and the CPU time of ours over that of the fit."""
    start = time.process_time()
    idata, model = default_fit(rows)
    middle = time.process_time()
    found = {"Modes": bnp.cluster(idata, by="modes", model=model, progressbar=False)}
    cost = (time.process_time() - middle) / (middle - start)
    found["Components"] = bnp.cluster(idata, model=model, progressbar=False)
    draws = bnp.labels(idata, model=model).values.reshape(-1, len(rows))
    normals = [Normals(rows, labels) for labels in draws[:: len(draws) // COMPARED_DRAWS]]
    found |= {name: bnp.cluster(np.array([*map(way, normals)])) for name, way in WAYS.items()}
    indices = {name: adjusted_rand_score(truth, each.labels) for name, each in found.items()}
    return indices | {"Cost": cost}


def compare(name, cases):
    table = pd.DataFrame({title: scores(rows, truth) for title, rows, truth in cases}).T
    costs = table.pop("Cost")
    table.loc["**Mean**"] = table.mean()
    write_table(PAGE, name, table.map("{:z.2f}".format).reset_index(names="Data"))
    return [len(costs), f"{costs.median():.2f}", f"{costs.max():.2f}"]


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for _, rows, truth in islice(simulated(shapes.SHAPES), 2):
        scores(rows[:50], truth[:50])  # compiles
    held_out = [case for case in labelled.held_out() if case[0] != "Digits"]
    families = {
        "Public tables": [*starred(labelled.tuned_on()), *held_out, *labelled.skewed()],
        "Shapes": starred(simulated(shapes.SHAPES)) + simulated(shapes.NEW_SHAPES),
        "Overlapping normals": starred(simulated(shapes.OVERLAPS)),
    }
    costs = [[name, *compare(f"modes: {name.lower()}", cases)] for name, cases in families.items()]
    columns = ["Data", "Data sets", "Median", "Worst"]
    write_table("performance.md", "modes", pd.DataFrame(costs, columns=columns))
