"""The compiled density, with its rewrites, against the graph that it came from."""

import sys

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit, gammaln, log_expit

import pymc_bnp as bnp
from pymc_bnp.model.likelihood import special, speedups
from pymc_bnp.model.likelihood.reading import Reading


def test_terms_match_scipy(monkeypatch):
    rng = np.random.default_rng(0)
    x, y, hits = rng.normal(size=(12, 2)), rng.normal(size=12).astype("float32"), np.ones(12, int)
    shift = np.linspace(0, 0.5, 12)
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=12, max_clusters=3)
        beta = bnp.Atoms("beta", pm.Normal.dist(shape=2), partition=z)
        sigma = bnp.Atoms("sigma", pm.LogNormal.dist(), partition=z)
        mean = (x * beta[z]).sum(-1) + pt.exp(beta[z]).sum(-1) * pm.Normal("shared")
        pm.StudentT("y", nu=1 + sigma[z], mu=mean, sigma=sigma[z], observed=y)
        pm.Bernoulli("hit", pt.sigmoid(beta[z, 0]) + shift, observed=hits)
    reading = Reading(model, z, model.initial_point())
    compiled, _ = reading.compile_clusters()

    beta, log_sigma = np.array([[1.0, -0.5], [-2.0, 0.3], [0.1, 2.0]]), np.array([0.2, -1.0, 1.5])
    atoms, labels = np.vstack([beta.T, log_sigma]), np.arange(12) % 3
    for shared in 0.0, 0.7:
        compiled.at({"shared": shared})
        row_beta, sigma = beta[labels], np.exp(log_sigma)[labels]
        mean = (x * row_beta).sum(-1) + np.exp(row_beta).sum(-1) * shared
        chance = 1 / (1 + np.exp(-row_beta[:, 0])) + shift
        items = stats.t(1 + sigma, mean, sigma).logpdf(y) + np.log(chance)
        assert 0 < np.sum(chance > 1) < 6
        expected = np.r_[np.where(chance > 1, -np.inf, items), stats.norm.logpdf(atoms).sum(axis=0)]
        np.testing.assert_allclose(compiled.terms(labels, atoms), expected, rtol=1e-7)

    with pytest.raises(ValueError, match="another shape"):
        compiled.terms(labels[1:], atoms)
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: reported.append(event.exc_type))
    for wrong in labels + 1, labels - 4:
        with pytest.raises(RuntimeError, match="likelihood raised"):
            compiled.terms(wrong, atoms)
    assert reported == [IndexError, IndexError]


@pytest.mark.parametrize("name", ["exp", "log", "log1p"])
def test_elementary_functions(name):
    function = numba.njit(speedups._FUNCTIONS[name], **speedups.OPTIONS)
    sizes = np.r_[0, 5e-324, 1e-310, np.geomspace(1e-300, 1e300, 61), 9e-5, 2e-4, 700, np.inf]
    x = np.r_[sizes, -sizes, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(list(map(function, x)), getattr(np, name)(x), rtol=1e-11)


@pytest.mark.parametrize(
    ("function", "exact", "atol"),
    [
        (special.gammaln, gammaln, 1e-13),
        (special.sigmoid, expit, 1e-300),
        (special.softplus, lambda x: -log_expit(-x), 1e-300),
    ],
)
def test_special_functions(function, exact, atol):
    compiled = numba.njit(function, **speedups.OPTIONS)
    sizes = np.r_[np.geomspace(1e-300, 1e300, 61), np.linspace(0, 40, 401), 1 + 1e-9, 1e6 + 0.5]
    x = np.r_[sizes, -sizes, np.inf, np.nan]
    np.testing.assert_allclose(list(map(compiled, x)), exact(x), rtol=1e-11, atol=atol)
