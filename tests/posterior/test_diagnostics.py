import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_bnp as bnp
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
