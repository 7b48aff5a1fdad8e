"""A Mixture's variables behave as PyMC's own do."""

import numpy as np
import pymc as pm
import pytest
from pymc.model.fgraph import clone_model
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.compat import group
from tests.mixture.fitting import interpreted, sample
from tests.monte_carlo import assert_mean
from tests.saved.models import two_groups

Y = two_groups(12)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        prior = bnp.DirichletProcess(pm.Gamma("alpha", 2, 2))
        kernel = bnp.kernels.NormalLocation(pm.HalfNormal("s", 2), pm.Data("mu", 4.0), 5)
        bnp.Mixture("y", prior, kernel, observed=Y)
    return model


@pytest.fixture(scope="module")
def fitted(model):
    return sample(100, model=model, **interpreted())


def predict(idata, model):
    rows = pm.sample_posterior_predictive(idata, model, random_seed=1, **interpreted())
    return rows.posterior_predictive["y"].values


def test_the_log_prior_is_that_of_the_parameters_and_the_partition(fitted, model):
    terms = pm.stats.compute_log_prior(
        fitted, model=model, extend_inferencedata=False, **interpreted()
    )
    alpha, s = (fitted.posterior[name].values[0] for name in ("alpha", "s"))
    labels = bnp.labels(fitted, model=model).values[0]
    eppf = [bnp.DirichletProcess(a).log_prob(z) for a, z in zip(alpha, labels, strict=True)]
    expected = stats.gamma.logpdf(alpha, 2, scale=0.5) + stats.halfnorm.logpdf(s, scale=2) + eppf
    np.testing.assert_allclose(sum(term.values[0] for term in terms.values()), expected)


def test_the_data_enter_the_log_probability_once(fitted, model):
    draw = {name: values.values[0, 0] for name, values in group(fitted, "posterior").items()}
    labels, s = bnp.labels(fitted, model=model).values[0, 0], draw["s"]
    logp = model.compile_logp(jacobian=False, mode="FAST_COMPILE")

    def at(s):
        point = draw | {"alpha_log__": np.log(draw["alpha"]), "s_log__": np.log(s)}
        value = logp({name: point[name] for name in model.initial_point()})
        return value - stats.halfnorm.logpdf(s, scale=2)

    def evidence(s):
        kernel = bnp.kernels.NormalLocation(s, 4, 5)
        return sum(kernel.log_marginal(Y[labels == j]) for j in set(labels))

    prior = stats.gamma.logpdf(draw["alpha"], 2, scale=0.5)
    prior += bnp.DirichletProcess(draw["alpha"]).log_prob(labels)
    assert at(s) == pytest.approx(prior + np.log(bnp.density(fitted, Y, model=model)[0, 0]).sum())
    assert at(3 * s) - at(s) == pytest.approx(evidence(3 * s) - evidence(s))
    out_of_range = model.initial_point() | {"s_log__": -800.0}
    assert model.compile_logp(mode="FAST_COMPILE")(out_of_range) == -np.inf


@pytest.mark.filterwarnings("ignore:The following trace variables were implicitly frozen")
def test_predictions_follow_a_parameter_that_is_set(fitted, model):
    wide = pm.do(model, {"s": 1000.0})
    assert_mean((predict(fitted, wide) ** 2).mean(axis=-1), 1000**2)
    with pytest.raises(ValueError, match="s is fixed in this model"):
        bnp.density(fitted, [0.0], model=wide)
    # With no new clusters, the rows stay at the fitted ones. With only new ones, they follow mu.
    closed, opened = (pm.do(model, {"alpha": alpha, "s": 0.01}) for alpha in (1e-9, 1e9))
    assert np.abs(predict(fitted, closed)[..., None] - Y).min(axis=-1).max() < 4
    pm.set_data({"mu": 50.0}, model=opened)
    assert_mean(predict(fitted, opened).mean(axis=-1), 50)


def test_the_hash_comes_after_the_numbers_that_mean_something(fitted):
    names = [name for name in fitted.posterior.data_vars if name.startswith("y_")]
    assert names == ["y_n_clusters", "y_entropy", "y_draw_id"]


@pytest.mark.filterwarnings("ignore:`find_MAP` will")
@pytest.mark.parametrize(
    "fit",
    [
        lambda: pm.find_MAP(progressbar=False),
        lambda: pm.find_MAP(method="Powell", progressbar=False),
        lambda: pm.sample_smc(10, chains=1, cores=1, **interpreted()),
        lambda: sample(5, step=pm.Metropolis(), **interpreted()),
    ],
)
def test_other_ways_to_fit_are_refused(fit):
    with pm.Model(), pytest.raises(ValueError, match=r"Only pm\.sample, with the step"):  # noqa: PT012
        bnp.Mixture("y", bnp.DirichletProcess(1), bnp.kernels.Normal(0, 1, 1, 1), observed=Y)
        fit()


def test_variational_inference_is_refused(model):
    with pytest.raises(Exception, match="Discrete variables are not supported by VI"):
        pm.fit(model=model)


def test_another_step_on_a_summary_is_refused(model):
    with model, pytest.raises(ValueError, match="Another step has changed y_entropy"):
        sample(5, step=pm.Metropolis([model["y_entropy"]]), **interpreted())


def test_a_copy_of_the_model_has_its_own_rows():
    prior, kernel = bnp.DirichletProcess(5.0), bnp.kernels.NormalLocation(1.0, 0.0, 4.0)
    with pm.Model() as simulated:
        bnp.Mixture("y", prior, kernel, shape=pm.Data("n", 2))
    with clone_model(simulated):
        pm.set_data({"n": 100})
        k = pm.sample_prior_predictive(200, random_seed=1).prior["y_n_clusters"]
    assert_mean(k.values, prior.expected_clusters(100))


def test_a_refit_of_a_copy_leaves_the_original_s_defaults():
    with pm.Model() as original:
        y = bnp.Mixture("y", bnp.DirichletProcess(1), observed=pm.Data("data", Y))
    before = pm.draw(y, random_seed=1, mode="FAST_COMPILE")
    with clone_model(original) as copy:
        pm.set_data({"data": 1000 * Y[:8]})
        assert bnp.cluster(sample(50, **interpreted())).labels.values.tolist() == [0, 1] * 4
    np.testing.assert_array_equal(pm.draw(y, random_seed=1, mode="FAST_COMPILE"), before)
    rows = pm.draw(copy["y"], mode="FAST_COMPILE")
    assert rows.shape == (8,)


def test_a_copy_with_more_observed_rows_has_their_prior():
    prior, kernel = bnp.DirichletProcess(5.0), bnp.kernels.NormalLocation(1e-9, 0.0, 4.0)
    with pm.Model() as original:
        bnp.Mixture("y", prior, kernel, observed=pm.Data("data", Y[:2]))
    with clone_model(original):
        pm.set_data({"data": np.zeros(40)})
        drawn = pm.sample_prior_predictive(100, random_seed=1)
    k, rows = drawn.prior["y_n_clusters"].values, drawn.prior_predictive["y"].values
    assert_mean(k, prior.expected_clusters(40))
    np.testing.assert_array_equal(1 + (np.diff(np.sort(rows)) > 1e-7).sum(axis=-1), k)


def test_a_resized_copy_s_summaries_need_no_draw_of_its_rows():
    def summaries(model):
        variables = [model["y_n_clusters"], model["y_entropy"]]
        return pm.draw(variables, 20, random_seed=1, mode="FAST_COMPILE")

    prior, kernel = bnp.DirichletProcess(1e9), bnp.kernels.NormalLocation(1.0, 0.0, 4.0)
    with pm.Model() as original:
        bnp.Mixture("y", prior, kernel, observed=pm.Data("data", Y[:2]))
    with clone_model(original) as copy:
        pm.set_data({"data": Y})
        np.testing.assert_allclose(summaries(copy), np.outer([12, np.log(12)], np.ones(20)))
        assert (summaries(original)[0] == 2).all()
    with pytest.raises(ValueError, match="Draw it inside `with copy:`"):
        summaries(copy)


def test_two_mixtures_share_no_op():
    with pm.Model() as model:
        for name in "ab":
            bnp.Mixture(name, bnp.DirichletProcess(1), observed=Y)
    assert len({rv.owner.op for rv in model.basic_RVs}) == len(model.basic_RVs)


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_variables_of_pymc_dims_serve_as_data_and_parameters():
    import pymc.dims as pmd

    def fit(library):
        with pm.Model(coords={"row": range(12)}):
            x, y = library.Data("x", np.arange(12.0), dims="row"), library.Data("d", Y, dims="row")
            kernel = bnp.kernels.LinearRegression(x, b=library.Gamma("b", 2, 2))
            bnp.Mixture("y", bnp.PitmanYor(library.Gamma("a", 2, 2), 0.0), kernel, observed=y)
            idata = sample(10, tune=10, **interpreted())
            density = bnp.density(idata, Y[:2], covariates={"x": [0.0, 1.0]})
            return density, bnp.labels(idata), predict(idata, None)

    for found, expected in zip(fit(pmd), fit(pm), strict=True):
        np.testing.assert_allclose(found, expected)
