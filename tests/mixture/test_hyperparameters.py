"""Learned parameters against enumeration and quadrature."""

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.priors import mixed
from pymc_bnp.samplers.conjugate import effort
from pymc_bnp.steps.summed_concentration import summed_concentration
from tests.mixture.fitting import sample, standard_kernel
from tests.monte_carlo import assert_mean, assert_partitions, posterior_case

CASE = posterior_case("normal-dp-hyperprior")
Y = np.array(CASE["y"])[[0, 2, 4, 5, 7]]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)


def exact_means(law, parts, y=Y):
    """Return the posterior means of a parameter with prior ``law``, and of the cluster count."""
    grid = law.ppf((NODES + 1) / 2)
    fits = [bnp.exact.exact_mixture(*parts(value), y) for value in grid]
    weights = special.softmax(np.log(WEIGHTS) + [fit.log_evidence for fit in fits])
    counts = [np.asarray(fit.n_clusters_pmf) @ np.arange(1, len(y) + 1) for fit in fits]
    return weights @ grid, weights @ counts


def concentration_model(is_summed=True):
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", **CASE["concentration_gamma_prior"])
        prior = bnp.DirichletProcess(alpha if is_summed else 1.0 * alpha)
        bnp.Mixture("y", prior, standard_kernel(), observed=CASE["y"])
    return model


def test_learned_concentration_matches_enumeration():
    with concentration_model():
        idata = sample(2000)
        assert_partitions(bnp.labels(idata), CASE)
        density = bnp.density(idata.isel(draw=slice(700)), CASE["predictive"]["at"])
    assert_mean(idata.posterior["alpha"], CASE["concentration_mean"])
    assert_mean(density, CASE["predictive"]["density"])
    assert_concentration_suits_clusters(idata)
    assert "diverging" not in idata.sample_stats


def test_a_concentration_updated_within_a_draw_matches_enumeration(monkeypatch):
    monkeypatch.setattr(effort, "STAGE", 20)
    monkeypatch.setattr(effort, "TRIAL", 10)
    monkeypatch.setattr(effort, "repeats_needed", lambda *_: 3)
    with concentration_model(is_summed=False):
        idata = sample(1500)
        assert_partitions(bnp.labels(idata), CASE)
    assert_concentration_suits_clusters(idata)


def assert_concentration_suits_clusters(idata):
    """Given k clusters, the concentration has a known mean."""
    alpha, k = idata.posterior["alpha"].values, idata.posterior["y_n_clusters"].values
    shape, rate = CASE["concentration_gamma_prior"].values()
    grid = stats.gamma(shape, scale=1 / rate).ppf((NODES + 1) / 2)
    weights = WEIGHTS * grid ** k[..., None] / special.poch(grid, len(CASE["y"]))
    residuals = alpha - weights @ grid / weights.sum(axis=-1)
    assert_mean(np.stack([residuals, residuals * (k - k.mean())], axis=-1), 0)


@pytest.mark.parametrize("n", [1, 2, 82, 10**6])
@pytest.mark.parametrize(
    ("law", "arguments", "of_log"),
    [
        (mixed.log_normal, (-4.0, 2.0), stats.norm(-4, 2)),
        (mixed.log_normal, (5.0, 0.01), stats.norm(5, 0.01)),
        (mixed.gamma, (2.0, 1e-9), stats.loggamma(2, np.log(1e-9))),
        (mixed.gamma, (0.1, 100.0), stats.loggamma(0.1, np.log(100))),
    ],
)
def test_summed_concentration_matches_quadrature(law, arguments, of_log, n):
    prior, rng = mixed.MixedDirichlet(law, arguments), np.random.default_rng(1)
    t = np.linspace(of_log.ppf(1e-12) - 0.2, of_log.mean() + 20 * min(of_log.std(), 2), 20_000)
    for k in {1, min(n, 9)}:
        sizes = np.append(np.ones(k - 1, int), n - k + 1)
        rising = special.gammaln(n) - special.betaln(np.exp(t), n)
        logp = of_log.logpdf(t) + k * t - rising + special.gammaln(sizes).sum()
        expected = special.logsumexp(logp) + np.log(t[1] - t[0])
        assert prior.log_eppf(sizes) == pytest.approx(expected, abs=1e-6)
        draws = prior.draw_log_concentrations(n, np.full(2000, k), rng)
        levels = np.interp(draws, t + (t[1] - t[0]) / 2, special.softmax(logp).cumsum())
        assert_mean(levels.reshape(2, -1, 1) < [0.05, 0.5, 0.95], [0.05, 0.5, 0.95])


def below(bound):
    return pm.distributions.transforms.Interval(bounds_fn=lambda *_: (None, bound))


@pytest.mark.parametrize(
    ("make", "is_summed"),
    [
        (lambda: pm.LogNormal("alpha", 0, 1), True),
        (lambda: pm.Gamma("alpha", mu=2, sigma=1), True),
        (lambda: pm.Gamma("alpha", pm.Data("shape", 2.0), 1), False),
        (lambda: pm.Gamma("alpha", pm.Exponential("shape", 1), 1), False),
        (lambda: pm.Gamma("alpha", 2, 1, default_transform=None), False),
        (lambda: pm.Potential("p", -pm.Gamma("alpha", 2, 1)), False),
        (lambda: pm.Normal("x", pm.Gamma("alpha", 2, 1), observed=1.0), False),
        (lambda: pm.Normal("x", transform=below(pm.Gamma("alpha", 2, 1)), initval=0.0), False),
        (lambda: pm.HalfNormal("alpha"), False),
    ],
)
def test_only_a_concentration_that_stands_alone_is_summed_out(make, is_summed):
    with pm.Model() as model:
        make()
        bnp.Mixture("y", bnp.DirichletProcess(model["alpha"]), standard_kernel(), observed=Y)
    assert bool(summed_concentration(model["y_draw_id"], model.free_RVs, model)) == is_summed


def test_another_step_may_update_a_summed_concentration_too():
    with concentration_model() as model:
        idata = sample(1000, step=[bnp.MacEachern(), pm.Slice([model["alpha"]])])
    assert_mean(idata.posterior["alpha"], CASE["concentration_mean"])
    assert_concentration_suits_clusters(idata)


def test_nuts_can_sample_the_concentration_of_a_copied_model():
    with freeze_dims_and_data(concentration_model()) as model:
        idata = sample(600, tune=300, step=pm.NUTS([model["alpha"]], target_accept=0.95))
    assert_mean(idata.posterior["alpha"], CASE["concentration_mean"])


@pytest.mark.parametrize(
    ("parts", "algorithm"),
    [
        (lambda u: (bnp.PitmanYor(0.5, u), standard_kernel()), "auto"),
        (lambda u: (bnp.Gnedin(u), standard_kernel()), "auto"),
        (lambda u: (bnp.NormalizedGeneralizedGamma(1.0, u, 1.0), standard_kernel()), "auto"),
        (lambda u: (bnp.MixtureOfFiniteMixtures(stats.geom(0.3), u), standard_kernel()), "auto"),
        (lambda u: (bnp.DirichletProcess(1.0), standard_kernel(b=u, mu=3 * u)), "auto"),
        (
            lambda u: (bnp.DirichletProcess(1.0), bnp.kernels.NormalLocation(u, 0, 1)),
            "escobar-west",
        ),
    ],
    ids=["discount", "gnedin", "generalized-gamma", "finite", "kernel", "escobar-west"],
)
def test_learned_parameter_matches_quadrature(parts, algorithm):
    with pm.Model():
        bnp.Mixture("y", *parts(pm.Beta("u", 2, 3)), observed=Y)
        posterior = sample(700, step=bnp.MacEachern(algorithm=algorithm)).posterior
    mean, n_clusters = exact_means(stats.beta(2, 3), parts)
    assert_mean(posterior["u"], mean)
    assert_mean(posterior["y_n_clusters"], n_clusters)


def test_two_mixtures_share_a_parameter_beside_nuts():
    x, others = np.array([-3.0, 0.1, 0.2, 4.0]), np.array([1.0, 2.5, 1.7])
    with pm.Model():
        prior = bnp.DirichletProcess(pm.Gamma("alpha", 2, 2))
        bnp.Mixture("y", prior, standard_kernel(), observed=Y)
        bnp.Mixture("x", prior, standard_kernel(), observed=x)
        pm.Normal("others", pm.Normal("level", 0, 1), 1, observed=others)
        idata = sample(700, tune=200)
        assert bnp.labels(idata, var_name="x").shape == (2, 700, 4)
        with pytest.raises(ValueError, match=r"var_name must be one of \['y', 'x'\]"):
            bnp.labels(idata)
    grid = stats.gamma(2, scale=0.5).ppf((NODES + 1) / 2)
    evidence = [
        sum(
            bnp.exact.exact_mixture(
                bnp.DirichletProcess(alpha), standard_kernel(), data
            ).log_evidence
            for data in (Y, x)
        )
        for alpha in grid
    ]
    assert_mean(idata.posterior["alpha"], special.softmax(np.log(WEIGHTS) + evidence) @ grid)
    assert_mean(idata.posterior["level"], others.sum() / 4)
