"""The data and models that the benchmarks fit."""

import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp

WEIGHTS = [0.4, 0.3, 0.2, 0.1]
MEANS, SDS = np.array([-4, 0, 2.5, 7]), np.array([1, 0.6, 1, 1.5])


def normal_data(n):
    """Return the galaxies, or else n points from four overlapping normals, and their centre."""
    if n == 82:
        return bnp.datasets.galaxies()["velocity"].to_numpy() / 1000, 20.0
    rng = np.random.default_rng(1)
    z = rng.choice(4, n, p=WEIGHTS)
    return rng.normal(MEANS[z], SDS[z]), 0.0


def five_columns(n):
    rng = np.random.default_rng(1)
    z = rng.choice(4, n, p=WEIGHTS)
    return 3 * np.eye(5)[z] + SDS[z, None] * rng.standard_normal((n, 5))


def with_rare_group(n):
    """Return the four normals, with the first 0.1% of the points moved to a group at 20."""
    y, _ = normal_data(n)
    y[: n // 1000] = np.random.default_rng(2).normal(20, 1, n // 1000)
    return y


def kernel_case(name, n):
    """Return a kernel with default parameters, and n rows from four groups that suit it."""
    rng = np.random.default_rng(1)
    z, x = rng.choice(4, n, p=WEIGHTS), rng.standard_normal(n)
    chances = rng.dirichlet(np.ones(6), 4)[z]
    normal = rng.normal(MEANS[z], SDS[z])
    rows = {
        "Normal": lambda: normal,
        "NormalLocation": lambda: MEANS[z] + x,
        "LogNormal": lambda: np.exp(normal / 3),
        "MvNormal": lambda: five_columns(n),
        "DiagonalNormal": lambda: five_columns(n),
        "Poisson": lambda: rng.poisson(4.0**z),
        "Exponential": lambda: rng.exponential(8.0**z),
        "Binomial": lambda: rng.binomial(30, (z + 0.5) / 4),
        "Bernoulli": lambda: rng.random((n, 6)) < 3 * chances,
        "Categorical": lambda: pd.DataFrame(rng.binomial(3, chances)).astype("category"),
        "Multinomial": lambda: rng.multinomial(30, chances),
        "LinearRegression": lambda: MEANS[z] * x + rng.standard_normal(n),
        "Product": lambda: pd.DataFrame({"a": normal, "b": x + z, "c": chances[:, 0] > x}),
    }[name]()
    arguments = {"Binomial": {"n": 30}, "LinearRegression": {"covariates": x}}.get(name, {})
    return (None if name == "Product" else getattr(bnp.kernels, name)(**arguments)), rows


def cauchy_partition(y):
    z = bnp.Partition("y", bnp.DirichletProcess(1.0), n=len(y))
    mu = bnp.Atoms("mu", pm.Normal.dist(0, 5), partition=z)
    pm.Cauchy("rows", mu[z], 1, observed=y)
