import numpy as np
import pymc as pm
import pytest
import xarray as xr
from distributed import Client

import pymc_bnp as bnp
from pymc_bnp.compat import group
from tests.mixture.fitting import GALAXIES, sample


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning:tornado")
def test_a_worker_gives_the_draws_of_this_process():
    with pm.Model() as model:
        bnp.Mixture("y", observed=GALAXIES)
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=4)
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 3), partition=z)
        pm.Cauchy("x", mu[z], 1, observed=np.array([-3.0, -2.5, 4.0, 5.0]))
    here = sample(20, tune=20, model=model)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with Client(n_workers=1, threads_per_worker=1, **options) as client:
        there = client.submit(sample, 20, tune=20, model=model).result()
    xr.testing.assert_equal(group(here, "posterior"), group(there, "posterior"))
    assert bnp.labels(there, model=model, var_name="y").shape == (2, 20, 82)
