"""Results with groups, covariates or censoring keep the promises of a plain one."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_bnp as bnp
from tests.mixture.fitting import interpreted, sample
from tests.saved.models import two_groups

Y, X = two_groups(24, 2).T
DP = bnp.DirichletProcess(1.0)
FEATURES = {
    "groups": ({"prior": bnp.Hierarchical(np.arange(24) % 3, DP, DP)}, {"group": 1}),
    "covariates": ({"prior": bnp.CovariateDependent(X, DP)}, {"covariates": [0.1]}),
    "censoring": ({"censored": np.arange(24) % 4 == 0}, {}),
}


def build(prior=DP, censored=None):
    with pm.Model() as model:
        bnp.Mixture("y", prior, bnp.kernels.Normal(), observed=Y, censored=censored)
    return model


@pytest.fixture(scope="module", params=FEATURES)
def case(request):
    arguments, question = FEATURES[request.param]
    model = build(**arguments)
    idata = sample(5, tune=2, model=model, compile_kwargs={"mode": "FAST_COMPILE"})
    return idata, model, arguments, question


def test_a_result_is_the_same_wherever_it_is_held(case, tmp_path):
    idata, model, arguments, question = case
    idata.to_netcdf(tmp_path / "fit.nc")
    expected = bnp.density(idata, [0.5], model=model, **question).values.ravel()
    loaded = az.from_netcdf(tmp_path / "fit.nc")
    for held in loaded, pickle.loads(pickle.dumps(idata)), az.extract(idata):
        found = bnp.density(held, [0.5], model=build(**arguments), **question)
        np.testing.assert_allclose(found.values.ravel(), expected)


def test_the_data_enter_the_log_probability_once(case):
    idata, model, _, _ = case
    first = idata.isel(chain=[0], draw=[0])
    terms = [
        compute(first, model=model, extend_inferencedata=False, **interpreted())
        for compute in (pm.compute_log_likelihood, pm.stats.compute_log_prior)
    ]
    point = {value.name: first.posterior[value.name].values[0, 0] for value in model.value_vars}
    total = sum(float(values.sum()) for each in terms for values in each.data_vars.values())
    assert model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(total)


def test_a_model_without_the_feature_is_refused(case):
    with pytest.raises(ValueError, match="were fitted with"):
        bnp.density(case[0], [0.5], model=build())
