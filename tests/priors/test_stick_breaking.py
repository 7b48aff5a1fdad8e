import logging

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc import testing
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.model.stick_breaking import StickTransform
from tests.monte_carlo import assert_mean
from tests.priors.cases import assert_independent_mean

QUIET = {"cores": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}


def stick_laws(theta, sigma, truncation):
    return stats.beta(1 - sigma, np.asarray(theta)[..., None] + sigma * np.arange(1, truncation))


def from_sticks(sticks):
    ones = np.ones((*sticks.shape[:-1], 1))
    return np.append(sticks, ones, axis=-1) * np.append(ones, (1 - sticks).cumprod(-1), axis=-1)


def to_sticks(weights):
    return (weights / np.flip(np.flip(weights, -1).cumsum(-1), -1))[..., :-1]


def reference_logp(value, theta, sigma):
    sticks = to_sticks(value)
    return (stick_laws(theta, sigma, len(value)).logpdf(sticks) + np.log(sticks / value[:-1])).sum()


@pytest.mark.usefixtures("interpreted")
class TestDistribution:
    def test_logp(self):
        class Unpacked(bnp.StickBreaking):
            """PyMC's check passes parameters by name."""

            @classmethod
            def dist(cls, theta, sigma, **kwargs):
                return bnp.StickBreaking.dist(bnp.PitmanYor(theta, sigma), 4, **kwargs)

        domains = {
            "theta": testing.Domain([-1, 0.01, 1, 30, np.inf]),
            "sigma": testing.Domain([0, 0, 0.3, 0.99, 1]),
        }
        testing.check_logp(Unpacked, testing.Simplex(4), domains, reference_logp)

    def test_logp_off_the_simplex(self):
        weights = bnp.StickBreaking.dist(bnp.PitmanYor(1, 0.25), 3)
        values = [[0.5, 0.4, 0.2], [1.1, -0.2, 0.1], [0.5, 0.3, 0.2]]
        assert np.isfinite(pm.logp(weights, values).eval()).tolist() == [False, False, True]

    @pytest.mark.parametrize("size", [None, (3, 2)])
    def test_support_point(self, size):
        with pm.Model() as model:
            bnp.StickBreaking("x", bnp.PitmanYor([1.0, 3.0], 0.25), 5, size=size)
        means = from_sticks(stick_laws([1.0, 3.0], 0.25, 5).mean())
        testing.assert_support_point_is_expected(model, np.broadcast_to(means, (*(size or [2]), 5)))

    @pytest.mark.parametrize("prior", [bnp.PitmanYor(-0.2, 0.5), bnp.NormalizedStable(0.95)])
    def test_draws_have_beta_sticks(self, prior):
        draws = pm.draw(bnp.StickBreaking.dist(prior, 4, size=4000), random_seed=1)
        levels = stick_laws(prior.concentration, prior.discount, 4).cdf(to_sticks(draws))
        assert_independent_mean(levels[..., None] < [0.05, 0.5, 0.9], [0.05, 0.5, 0.9])

    def test_transform_is_invertible_and_has_the_true_jacobian(self):
        inputs = bnp.StickBreaking.dist(bnp.PitmanYor(0.7, 0.4), 4).owner.inputs
        transform, free, point = StickTransform(), pt.vector(shape=(3,)), np.array([0.3, -2, 1.5])
        weights = transform.backward(free, *inputs)
        outputs = [
            weights,
            transform.forward(weights, *inputs),
            transform.log_jac_det(free, *inputs),
        ]
        evaluate = pytensor.function([free], outputs)
        slopes = [evaluate(point + h)[0] - evaluate(point - h)[0] for h in 1e-6 * np.eye(3)]
        _, recovered, log_jacobian = evaluate(point)
        assert_allclose(recovered, point)
        assert log_jacobian == pytest.approx(np.linalg.slogdet(np.array(slopes)[:, :3] / 2e-6)[1])

    def test_dims_and_batches(self):
        with pm.Model(coords={"group": ["a", "b"], "atom": range(6)}) as model:
            prior = bnp.DirichletProcess(pm.Gamma("alpha", 2, 2, dims="group"))
            w = bnp.StickBreaking("w", prior, dims=("group", "atom"))
            v = bnp.StickBreaking("v", bnp.DirichletProcess(1), dims=("group", "stick"))
            u = bnp.StickBreaking("u", bnp.DirichletProcess(1), shape=(3, 4))
            bnp.StickBreaking("seen", prior, observed=np.full((5, 2, 4), 0.25))
        assert [x.shape for x in pm.draw([w, v, u])] == [(2, 6), (2, 11), (3, 4)]
        assert len(model.coords["stick"]) == 11
        assert tuple(model.named_vars_to_dims["w_leftover"]) == ("group",)
        assert "seen_leftover" not in model.named_vars
        assert "w ~ StickBreaking(alpha, 0, 6)" in model.str_repr()
        assert "StickBreaking" in pm.model_to_graphviz(model).source
        assert pm.logp(w, np.full((2, 6), 1 / 6)).eval({prior.concentration: [1, 2]}).shape == (2,)

    @pytest.mark.parametrize("prior", [bnp.DirichletProcess(5), bnp.PitmanYor(1, 0.25)], ids=str)
    def test_default_truncation_is_the_least_that_meets_the_bound(self, prior, caplog):
        with caplog.at_level(logging.INFO, "pymc"):
            (truncation,) = bnp.StickBreaking.dist(prior, leftover=1e-4).type.shape
        left = (1 - stick_laws(prior.concentration, prior.discount, truncation).mean()).cumprod()
        assert left[-1] <= 1e-4 < left[-2]
        assert f"{truncation} weights; the last has a prior mean of {left[-1]:.2g}" in caplog.text

    def test_default_truncation_averages_over_a_hyperprior(self):
        with pm.Model():
            w = bnp.StickBreaking("w", bnp.DirichletProcess(pm.Gamma("alpha", 2, 0.5)))
        left = stats.gamma(2, scale=2).expect(lambda a: (a / (1 + a)) ** (w.type.shape[0] - 1))
        assert 0.5e-3 < left < 2e-3

    def test_errors(self):
        dirichlet = bnp.DirichletProcess(1)
        with pm.Model(coords={"atom": range(6)}):
            with pytest.raises(TypeError, match="independent sticks"):
                bnp.StickBreaking("w", bnp.Gnedin(0.5), 5)
            with pytest.raises(ValueError, match="truncation must be a whole number of at least 2"):
                bnp.StickBreaking("w", dirichlet, 1)
            with pytest.raises(ValueError, match="5 from truncation, 6 from the coords of 'atom'"):
                bnp.StickBreaking("w", dirichlet, 5, dims="atom")
            with pytest.raises(ValueError, match=r"leftover=0\.001 is out of reach"):
                bnp.StickBreaking("w", bnp.PitmanYor(1, 0.8))
            with pytest.raises(ValueError, match="Pass a truncation"):
                bnp.StickBreaking("w", bnp.DirichletProcess(pm.HalfFlat("alpha")))


@pytest.mark.usefixtures("interpreted")
class TestRandom(testing.BaseTestDistributionRandom):
    pymc_dist = bnp.StickBreaking
    pymc_dist_params = {"prior": bnp.PitmanYor(1.0, 0.25), "truncation": 5}  # noqa: RUF012
    expected_rv_op_params = {"theta": 1.0, "sigma": 0.25, "truncation": 5}  # noqa: RUF012
    sizes_to_check = (None, (), 3, (2, 3))
    sizes_expected = ((5,), (5,), (3, 5), (2, 3, 5))
    checks_to_run = ("check_pymc_params_match_rv_op", "check_sizes")

    def check_sizes(self):
        for size, shape in zip(self.sizes_to_check, self.sizes_expected, strict=True):
            weights = self.pymc_dist.dist(**self.pymc_dist_params, size=size)
            assert weights.type.shape == weights.eval().shape == shape


@pytest.mark.usefixtures("interpreted")
def test_numbers_stay_finite_at_extremes():
    with pm.Model() as model:
        theta, sigma = pm.Data("theta", 1.0), pm.Data("sigma", 0.0)
        w = bnp.StickBreaking("w", bnp.PitmanYor(theta, sigma), 200)
    density = model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars)
    start = pm.initial_point.make_initial_point_fn(model=model)
    draws = bnp.StickBreaking.dist(bnp.PitmanYor(theta, sigma), 200, size=50)
    draw = pm.compile([], [draws, pm.logp(w, draws)], random_seed=1)
    rng = np.random.default_rng(1)
    for concentration in 1e-8, 1e-3, 1e4:
        for discount in 0.0, 0.99:
            pm.set_data({"theta": concentration, "sigma": discount}, model=model)
            weights, logp = draw()
            assert weights.min() > 0
            assert_allclose(weights.sum(axis=1), 1)
            assert np.isfinite(logp).all()
            for free in start(1)["w_sticks__"], 10 * rng.normal(size=199):
                log_density, gradient = density({"w_sticks__": free})
                assert np.isfinite(log_density)
                assert np.isfinite(gradient).all()
                if discount == 0:
                    assert log_density == pytest.approx(stats.logistic.logpdf(free).sum())
                    assert_allclose(gradient, -np.tanh(free / 2), atol=1e-5)


def test_nuts_on_the_weights_alone():
    concentrations = np.array([0.01, 0.1, 1, 10])
    with pm.Model():
        bnp.StickBreaking("w", bnp.DirichletProcess(concentrations), 100)
        idata = pm.sample(800, tune=400, chains=1, nuts_sampler="pymc", **QUIET)
    assert not idata.sample_stats["diverging"].any()
    weights = idata.posterior["w"].values
    assert_mean(weights[..., :1], from_sticks(stick_laws(concentrations, 0, 100).mean())[:, :1])
    # Later weights are too skewed for a test of their means, but their logs are not.
    log_kept = np.log(np.flip(np.flip(weights, -1).cumsum(-1), -1)[..., [1, 2, 3]])
    assert_mean(log_kept, -np.arange(1, 4) / concentrations[:, None])
    assert_mean(np.log(idata.posterior["w_leftover"].values[..., 2:]), -99 / concentrations[2:])


def test_mixture_posterior_with_nutpie():
    # The components are so far apart that the counts are known, and the sticks conjugate.
    counts = np.array([12, 0, 5, 3, 0])
    with pm.Model():
        w = bnp.StickBreaking("w", bnp.PitmanYor(0.5, 0.6), 5)
        pm.NormalMixture(
            "y", w, 50 * np.arange(5), 1, observed=np.repeat(50 * np.arange(5), counts)
        )
        idata = pm.sample(1500, tune=500, chains=2, nuts_sampler="nutpie", **QUIET)
    later = counts.sum() - counts.cumsum()[:-1]
    sticks = stats.beta(0.4 + counts[:-1], 0.5 + 0.6 * np.arange(1, 5) + later)
    assert_mean(idata.posterior["w"].values, from_sticks(sticks.mean()))


@pytest.mark.usefixtures("interpreted")
def test_variational_fit():
    counts = np.array([120, 50, 30])
    with pm.Model():
        w = bnp.StickBreaking("w", bnp.DirichletProcess(2.0), 3)
        pm.Multinomial("y", 200, w, observed=counts)
        fit = pm.fit(
            1200, obj_optimizer=pm.adam(learning_rate=0.01), progressbar=False, random_seed=1
        )
    inputs = w.owner.inputs
    center = StickTransform().backward(fit.mean.eval(), *inputs).eval(mode="FAST_COMPILE")
    sticks = stats.beta([121, 51], [82, 32])
    assert np.all(np.abs(to_sticks(center) - sticks.mean()) < sticks.std() / 2)
