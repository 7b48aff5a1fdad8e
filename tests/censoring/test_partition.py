"""The lifetime under a Partition with ``pm.Censored``, in a made-up posterior."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior.readers import find_fit
from tests.monte_carlo import assert_mean
from tests.partition.test_subjects import COORDS, LABELS, WEIGHTS, drawn_weights, posterior_of

LAWS, AT = stats.expon(scale=[[1.0], [4.0]]), np.array([0.5, 3.0, 9.0])


def censored(limit, n_draws=1):
    with pm.Model(coords=COORDS) as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), dims="subject", max_clusters=2)
        scale = bnp.Atoms("scale", pm.Exponential.dist(1), partition=z)
        limit = pm.Data("limit", limit) if np.ndim(limit) else limit
        law = pm.Exponential.dist(scale=scale[z])
        pm.Censored("time", law, None, limit, observed=[0.3, 2.0, 1.0])
    return model, posterior_of(model, n_draws, z=LABELS, scale=[1.0, 4.0])


@pytest.mark.parametrize("limit", [2.0, [np.inf, 2.0, 5.0]])
def test_summaries_describe_the_lifetime(limit):
    model, idata = censored(limit, 200)
    found = bnp.survival(idata, AT, estimator="occupied", model=model)
    np.testing.assert_allclose(found[0, 0], WEIGHTS @ LAWS.sf(AT))
    drawn = bnp.sample_new_rows(idata, 3, model=model, random_seed=1)["time"]
    assert_mean(drawn > AT, WEIGHTS @ LAWS.sf(AT))
    np.testing.assert_array_equal(find_fit(idata, model).bounds, [[0.3, 0.3], [2, np.inf], [1, 1]])


def test_given_limits_apply_and_may_be_infinite():
    model, idata = censored([np.inf, 2.0, 5.0])
    limits = {"limit": [np.inf, 3.0, np.inf]}
    expected = np.where([False, True, False], LAWS.sf(AT), LAWS.pdf(AT))
    expected *= drawn_weights(idata, model)[:, None]
    found = bnp.predict(idata, AT, LABELS, covariates=limits, model=model)
    np.testing.assert_allclose(found[:, :2], (expected / expected.sum(axis=0)).T)
    with pytest.raises(ValueError, match="differs between rows through limit"):
        bnp.predict(idata, AT, LABELS, model=model)
