import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_bnp as bnp
from pymc_bnp.posterior import diagnostics
from tests.posterior.fits import sample


def test_a_good_fit_has_no_problem(idata):
    diagnosis = bnp.diagnose(idata)
    assert diagnosis.ok
    assert repr(diagnosis).endswith("No problem found.")
    entropy = idata.posterior["$y_1$_entropy"].values
    assert diagnosis.table.loc["entropy", "mean"] == pytest.approx(entropy.mean())
    # Rounding breaks the entropy's ties, and so moves its ranks. Counts compare exactly.
    counts = idata.posterior["$y_1$_n_clusters"].values
    expected = [az.ess(counts), az.rhat(counts)]
    np.testing.assert_allclose(diagnosis.table.loc["n_clusters", ["ess_bulk", "r_hat"]], expected)
    assert diagnosis.table.index.str.startswith("density at").sum() == 5


def test_few_draws_and_one_chain_get_advice(idata):
    problems = " ".join(bnp.diagnose(idata.isel(chain=[0], draw=slice(21))).problems)
    assert "chains=4" in problems
    assert "effective sample size is under 100" in problems
    with pytest.raises(ValueError, match="3 draws"):
        bnp.diagnose(idata.isel(draw=slice(3)))


def test_a_partition_that_never_changes_is_no_problem():
    kernel = bnp.kernels.NormalLocation(0.1, 0.0, 100.0)
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1.0), kernel, observed=[-50.0, 50.0])
        diagnosis = bnp.diagnose(sample(500, chains=2))
    assert diagnosis.ok
    assert np.isnan(diagnosis.table.loc["n_clusters", "r_hat"])


def test_long_tails_are_named_only_beside_a_fault_of_mixing(monkeypatch):
    rng = np.random.default_rng(0)
    tail = rng.lognormal(size=60)
    table = pd.DataFrame({"pay": tail, "gain": rng.permutation(tail) - 1, "age": rng.random(60)})
    table = table.assign(ill=(np.arange(60) < 5) * 1.0, sex=rng.choice(["f", "m"], 60))
    table.loc[0, "pay"] = np.nan
    with pm.Model():
        bnp.Mixture("y", observed=table)
        idata = sample(20, chains=2)
        monkeypatch.setattr(diagnostics, "MAX_R_HAT", 0)
        assert "long right tails: pay. " in bnp.diagnose(idata).problems[-1]
        monkeypatch.setattr(diagnostics, "MAX_R_HAT", np.inf)
        monkeypatch.setattr(diagnostics, "STUCK_R_HAT", np.inf)
        assert "tails" not in repr(bnp.diagnose(idata))


def made_up(observed, **posterior):
    """Hold (chain, draw, ...) arrays as a result of sampling."""
    draws = {
        name: (("chain", "draw", *(f"{name}_{axis}" for axis in range(x.ndim - 2))), x)
        for name, x in posterior.items()
    }
    coords = {"chain": range(2), "draw": range(300)}
    groups = {
        "posterior": xr.Dataset(draws, coords),
        "observed_data": xr.Dataset({"y": ("i", observed)}),
    }
    return xr.DataTree.from_dict(groups)


def test_one_stuck_coefficient_among_many_is_named():
    rng = np.random.default_rng(0)
    beta, z = rng.normal(size=(2, 300, 20, 3)), np.tile([0, 0, 1, 1], (2, 300, 1))
    beta[0, :, 17, 2] += 1
    z[0] = 0, 1, 1, 1
    with pm.Model():
        labels = bnp.Partition("z", bnp.DirichletProcess(1.0), n=4, max_clusters=4)
        mu = bnp.Atoms("mu", pm.Normal.dist(), partition=labels)
        pm.Normal("y", mu[labels] + pm.Normal("beta", shape=(20, 3)).sum(), observed=np.zeros(4))
        idata = made_up(np.zeros(4), z=z, beta=beta, mu=rng.normal(size=(2, 300, 4)))
        diagnosis = bnp.diagnose(idata)
    shown = diagnosis.table.filter(regex="^(beta|mu|z)", axis=0)
    assert len(shown) == 10
    assert list(shown.index[shown["r_hat"] > 1.05]) == ["beta[17, 2]"]
    assert "beta[17, 2]" in diagnosis.problems[1]
    assert "split_merges" in diagnosis.problems[0]
    assert "StickBreaking" not in diagnosis.problems[0]


@pytest.mark.parametrize("form", ["partition", "stick-breaking"])
@pytest.mark.parametrize("law", [(pm.VonMises, 0, 0.01), (pm.Uniform, -np.pi, np.pi)])
def test_angles_are_summarised_on_the_circle(form, law):
    rng, y = np.random.default_rng(1), np.array([3.1, -3.1, 3.0, 1.0, 1.1])
    mu = np.angle(np.exp(1j * rng.normal([np.pi, 1.0], 0.05, (2, 300, 2))))
    with pm.Model():
        if form == "partition":
            z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=5, max_clusters=2)
            atoms = bnp.Atoms("mu", law[0].dist(*law[1:]), partition=z)
            pm.VonMises("y", atoms[z], 50, observed=y)
            idata = made_up(y, mu=mu, z=np.tile([0, 0, 0, 1, 1], (2, 300, 1)))
        else:
            w = bnp.StickBreaking("w", bnp.DirichletProcess(1.0), truncation=2)
            pm.Mixture("y", w, pm.VonMises.dist(law[0]("mu", *law[1:], shape=2), 50), observed=y)
            idata = made_up(y, mu=mu, w=np.full((2, 300, 2), 0.5))
        table = bnp.cluster(idata).summary(0.9, "eti")
    assert np.all(np.cos(table["mu"] - [np.pi, 1.0]) > np.cos(5 * 0.05 / np.sqrt(600)))
    np.testing.assert_allclose(table["mu_upper"] - table["mu"], 1.645 * 0.05, atol=0.022)
    np.testing.assert_allclose(table["mu"] - table["mu_lower"], 1.645 * 0.05, atol=0.022)


def test_stick_breaking_is_not_told_to_tune_a_step_that_it_lacks():
    rng, y = np.random.default_rng(2), np.array([0.0, 0.0, 5.0, 10.0, 10.0])
    mu = rng.normal([[[0, 7, 99]], [[3, 10, 99]]], 0.1, (2, 300, 3))
    with pm.Model():
        w = bnp.StickBreaking("w", bnp.DirichletProcess(1.0), truncation=3)
        pm.NormalMixture("y", w, pm.Normal("mu", 0, 50, shape=3), 1.0, observed=y)
        diagnosis = bnp.diagnose(made_up(y, mu=mu, w=np.full((2, 300, 3), 1 / 3)))
    assert "Mixture or Partition" in diagnosis.problems[0]
    assert "MacEachern" not in diagnosis.problems[0]
    assert not diagnosis.table.index.str.startswith(("mu", "w")).any()
