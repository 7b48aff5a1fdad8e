import cloudpickle
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.scalar import accept_reject
from pymc_bnp.scalar.survey import Survey
from tests.exact.cases import INTERPRETED, assert_follows, cauchy_model
from tests.monte_carlo import assert_mean


def sample(model, step, draws, **kwargs):
    options = {"tune": 0, "chains": 2, "cores": 1, "random_seed": 1, **kwargs}
    return pm.sample(
        draws,
        step=step,
        model=model,
        progressbar=False,
        compute_convergence_checks=False,
        **options,
    )


def run(step, point, draws):
    points = []
    for _ in range(draws):
        point, _ = step.step(point)
        points.append(point)
    return {name: np.array([point[name] for point in points]) for name in point}


@pytest.fixture(scope="module")
def tabasco():
    with cauchy_model() as model:
        return model, bnp.AcceptReject([model["theta"]]), bnp.exact_posterior("theta")


@pytest.fixture(scope="module")
def nested():
    """The transform of ``low`` depends on ``top``, whose marginal is its prior."""
    with pm.Model() as model:
        top = pm.Gamma("top", 3, 1)
        return model, bnp.AcceptReject([top, pm.Uniform("low", 0, top)])


def test_tabasco_draws_are_exact_and_independent(tabasco):
    model, step, exact = tabasco
    idata = sample(model, step, 10_000)
    draws = idata.posterior["theta"].to_numpy()
    assert_follows(draws, exact.cdf)
    assert_mean(np.abs(draws - 2131) > 20, 1 - np.diff(exact.cdf([2111, 2151]))[0])
    high = draws > exact.median()
    assert_mean(high[:, 1:] & high[:, :-1], 0.25)
    assert len(np.unique(draws)) == draws.size
    rates = idata.sample_stats["theta_acceptance_rate"][:, -1]
    assert_allclose(rates, 1 / idata.sample_stats["theta_proposals"].mean("draw"))
    assert rates.min() > 0.9


@pytest.mark.parametrize("mp_ctx", ["fork", "spawn"])
def test_seed_gives_the_same_draws_in_other_processes(mp_ctx):
    with cauchy_model() as model:
        step = bnp.AcceptReject([model["theta"]], compile_kwargs=INTERPRETED)
    here, there = sample(model, step, 100), sample(model, step, 100, cores=2, mp_ctx=mp_ctx)
    assert_array_equal(here.posterior["theta"], there.posterior["theta"])


def test_violation_stops_a_running_chain(tabasco, monkeypatch):
    model, step, _ = tabasco
    monkeypatch.setattr(step._envelope, "_levels", step._envelope._levels - 0.1)
    with pytest.raises(ValueError, match="Cannot sample theta: the envelope is violated"):
        sample(model, step, 10)


def test_step_follows_new_data(tabasco):
    model, step, _ = tabasco
    original = model["data"].get_value()
    pm.set_data({"data": [10.0, 11.0, 40.0, 41.0]}, model=model)
    try:
        draws = sample(model, step, 1000).posterior["theta"]
        assert_follows(draws, bnp.exact_posterior("theta", model=model).cdf)
    finally:
        pm.set_data({"data": original}, model=model)
        step.set_rng(1)


@pytest.mark.parametrize("fixture", ["tabasco", "nested"])
def test_sampling_state_and_pickle_resume_the_chain(fixture, request):
    model, step, *_ = request.getfixturevalue(fixture)
    copy, point = cloudpickle.loads(cloudpickle.dumps(step)), model.initial_point()
    run(step, point, 5)
    copy.sampling_state = step.sampling_state
    np.testing.assert_equal(run(copy, point, 20), run(step, point, 20))


def test_conditionals_include_the_jacobians_of_other_variables(nested):
    posterior = sample(*nested, 400).posterior
    assert_follows(posterior["top"], stats.gamma(3).cdf)
    assert_follows(posterior["low"] / posterior["top"], stats.uniform.cdf)
    assert not any(method.thorough for method in nested[1].methods)


def test_bimodal_conditional_beside_another_step():
    with pm.Model() as model:
        far = pm.Bernoulli("far", 0.3)
        x = pm.NormalMixture("x", [0.25, 0.75], mu=[-1000, 20 + far], sigma=[1e-3, 1])
        posterior = sample(model, bnp.AcceptReject([x]), 500).posterior
    far, x = posterior["far"].to_numpy(), posterior["x"].to_numpy()
    assert_mean(x < 0, 0.25)
    assert_mean(far == 1, 0.3)
    assert_mean(np.where(x > 0, (x - 20) * far, 0), 0.75 * 0.3)


def test_failed_quick_search_gives_way_to_the_thorough_one(nested, monkeypatch):
    def misled(target, points, thorough=True):
        survey = Survey(target, points, thorough=thorough)
        if not thorough:
            survey.log_density[survey.x > 3] = -np.inf
        return survey

    model, step = nested[0], nested[1].methods[0]
    step.set_rng(1)
    monkeypatch.setattr(accept_reject, "Survey", misled)
    draws = np.exp(run(step, model.initial_point(), 100)["top_log__"])
    assert step.thorough
    assert_follows(draws, stats.gamma(3).cdf)


@pytest.mark.parametrize("make_proposal", [stats.cauchy, lambda: pm.Cauchy.dist(0, 1)])
def test_own_proposal_and_bound(make_proposal):
    with pm.Model() as model:
        options = {
            "vars": [pm.Normal("x")],
            "proposal": make_proposal(),
            "compile_kwargs": INTERPRETED,
        }
        step = bnp.AcceptReject(**options, log_bound=1, rng=1)
        with pytest.raises(ValueError, match=r"Cannot sample x: the envelope is violated"):
            bnp.AcceptReject(**options, log_bound=0.3)
    draws = run(step, model.initial_point(), 5000)["x"]
    assert_follows(draws, stats.norm.cdf)
    assert stats.binomtest(step.n_draws, step.n_proposals, np.exp(-1)).pvalue > 1e-6
    step.set_rng(1)
    assert_array_equal(run(step, model.initial_point(), 10)["x"], draws[:10])


def test_bound_that_depends_on_the_other_variables():
    with pm.Model():
        x = pm.Normal("x", pm.Flat("mu"))
        step = bnp.AcceptReject(
            [x],
            proposal=stats.cauchy(),
            log_bound=lambda point: 1 + point["mu"],
            rng=1,
            compile_kwargs=INTERPRETED,
        )
    point = {"mu": np.array(2.0), "x": np.array(0.0)}
    assert_follows(run(step, point, 200)["x"], stats.norm(2).cdf)
    with pytest.raises(ValueError, match="violated"):
        step.step({**point, "mu": np.array(-2.0)})


def test_bad_arguments_and_no_automatic_assignment():
    with pm.Model():
        x, z = pm.Normal("x"), pm.Normal("z")
        with pytest.raises(ValueError, match="needs the proposal"):
            bnp.AcceptReject([x], log_bound=1)
        with pytest.raises(TypeError, match="proposal must be"):
            bnp.AcceptReject([x], proposal=stats.poisson(1))
        with pytest.raises(ValueError, match="points must be finite"):
            bnp.AcceptReject([x], points=[np.nan])
        with pytest.raises(ValueError, match="one scalar at a time"):
            bnp.AcceptReject([x, z], blocked=True)
    assert bnp.AcceptReject not in pm.step_methods.STEP_METHODS


def test_plot_exact(tabasco):
    exact, (figure, ax) = tabasco[2], plt.subplots()
    draws = exact.quantile(np.linspace(0.0005, 0.9995, 1000))
    assert bnp.plots.plot_exact(exact, draws, ci_prob=0.95, estimates={"_$a_$": 2131}, ax=ax) is ax
    figure.canvas.draw()
    x, density = ax.lines[0].get_data()
    assert_allclose(density, exact.pdf(x))
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert_allclose([[shaded.min(), shaded.max()]], exact.hpd(0.95))
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(heights * np.diff(edges), np.diff(exact.cdf(edges)), atol=1e-3)
    assert ax.get_legend().get_texts()[-1].get_text().strip() == "_$a_$: 2131"
    plt.close(figure)


def test_plot_envelope(tabasco):
    _, step, exact = tabasco
    state = step.rng.bit_generator.state
    ax = bnp.plots.plot_envelope(step, random_seed=1)
    accepted, rejected = (np.asarray(points.get_offsets()) for points in ax.collections)
    assert len(accepted) + len(rejected) == 2000
    assert np.all(accepted[:, 1] < exact.pdf(accepted[:, 0]))
    assert np.all(rejected[:, 1] > exact.pdf(rejected[:, 0]))
    assert np.all(ax.lines[1].get_ydata() >= ax.lines[0].get_ydata())
    assert step.rng.bit_generator.state == state
    plt.close(ax.figure)
