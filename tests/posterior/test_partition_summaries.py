import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_bnp as bnp
from pymc_bnp.posterior.readers import find_fit

LABELS, MEANS = np.array([2, 2, 2, 0, 0, 1]), np.array([5.0, 9.0, -5.0])


@pytest.fixture
def capped():
    """A made-up posterior that stays at its cap, with the slots shuffled in every draw."""
    slots = np.random.default_rng(0).random((2, 250, 3)).argsort()
    posterior = {
        "z": (("chain", "draw", "item"), slots[..., LABELS]),
        "mu": (("chain", "draw", "slot"), MEANS[slots.argsort()]),
    }
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=6, max_clusters=3)
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 10), partition=z)
        pm.Normal("y", mu[z], 1, observed=MEANS[LABELS])
        groups = {"posterior": posterior, "observed_data": {"y": ("item", MEANS[LABELS])}}
        yield (
            model,
            xr.DataTree.from_dict({name: xr.Dataset(each) for name, each in groups.items()}),
        )


def test_summaries_ignore_the_order_of_slots(capped):
    _, idata = capped
    table = bnp.cluster(idata).summary()
    np.testing.assert_allclose(table[["size", "mu"]], [[3, -5], [2, 5], [1, 9]])
    np.testing.assert_allclose(bnp.predict(idata, [-5, 4]), np.eye(2, 4), atol=1e-4)


def test_a_cap_that_binds_is_reported(capped):
    assert "max_clusters=3 in 100.0% of the draws" in bnp.diagnose(capped[1]).problems[-1]


def test_the_prior_is_conditioned_on_the_cap(capped):
    model, idata = capped
    stirling = np.array([120, 274, 225])
    np.testing.assert_allclose(
        find_fit(idata, model).prior_n_clusters(6), stirling / stirling.sum()
    )
