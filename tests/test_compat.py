"""PyMC still reads the private names that the package relies on."""

import io

import pymc as pm
import pytest
from rich.console import Console

import pymc_bnp as bnp
from pymc_bnp import compat


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=3)
        bnp.Atoms("mu", pm.Normal.dist(), partition=z)
    return model


def test_variables_are_printed_by_their_names(model):
    assert "Partition[DirichletProcess](" in model.str_repr()
    assert r"\operatorname{Atoms}" in model.str_repr("latex")


def test_private_ops_are_still_in_use():
    hurdle = pm.HurdleGamma.dist(0.5, 1, 1)
    factor = pm.LKJCholeskyCov.dist(eta=1, n=2, sd_dist=pm.HalfNormal.dist(), compute_corr=False)
    assert isinstance(hurdle.owner.op, compat.HurdleRV)
    assert isinstance(factor.owner.op, compat.LKJCholeskyRV)


def test_the_progress_bar_counts_the_clusters(monkeypatch):
    monkeypatch.setattr(Console, "file", screen := io.StringIO())
    with pm.Model():
        kernel = bnp.kernels.Poisson(1, 1)
        bnp.Mixture("y", bnp.DirichletProcess(1.0), kernel, observed=[1, 2, 30])
        pm.sample(5, tune=5, chains=1, random_seed=1, compute_convergence_checks=False)
    assert "Clus" in screen.getvalue()  # a narrow bar cuts the title
