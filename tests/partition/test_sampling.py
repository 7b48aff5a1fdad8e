"""Whole models through pm.sample, against exact posteriors."""

import copy

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

import pymc_bnp as bnp
from pymc_bnp.posterior import pointwise_log_likelihood, sample_new_rows
from pymc_bnp.samplers.general import chain
from pymc_bnp.steps import partition_updater
from tests.monte_carlo import assert_mean, assert_partitions, posterior_case
from tests.partition.enumeration import log_joint, posterior, summarize

DP = bnp.DirichletProcess(1.0)
CAUCHY = posterior_case("cauchy-py")


@pytest.fixture(autouse=True, scope="module")
def _interpret():
    """Spare PyMC's own graphs the compiler. The sampler's are compiled regardless."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def sample(model, draws=1000, **kwargs):
    options = {"tune": 200, "chains": 2, "cores": 1, "compute_convergence_checks": False} | kwargs
    return pm.sample(draws, model=model, random_seed=1, progressbar=False, **options)


def normal_marginal(y, covariance, mean=0.0):
    return stats.multivariate_normal(np.full(len(y), mean), covariance).logpdf(y)


@pytest.fixture(scope="module")
def cauchy():
    with pm.Model(coords={"galaxy": list("abcdefghi")}) as model:
        z = bnp.Partition("z", bnp.PitmanYor(1.0, 0.25), dims="galaxy")
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 1), partition=z)
        pm.Cauchy("y", mu[z], 0.2, observed=pm.Data("values", CAUCHY["y"]), dims="galaxy")
        step = bnp.MacEachern()
    return model, sample(model, step=step), step


def cauchy_evidence(y):
    grid = np.linspace(-6, 6, 2401)
    logs = stats.cauchy(grid, 0.2).logpdf(np.array(y)[:, None])
    log_base = stats.norm.logpdf(grid) + np.log(grid[1] - grid[0])
    marginal = lambda block: logsumexp(logs[block].sum(axis=0) + log_base)  # noqa: E731
    return logsumexp(log_joint(bnp.PitmanYor(1.0, 0.25), len(y), marginal)[1])


def test_cauchy_labels(cauchy):
    model, idata, _ = cauchy
    labels = bnp.labels(idata, model=model)
    assert labels.dims == ("chain", "draw", "galaxy")
    assert_partitions(labels, CAUCHY)
    assert idata.sample_stats["z_splits_and_merges"].any("draw").all()
    np.testing.assert_array_equal(labels, idata.posterior["z"])
    np.testing.assert_array_equal(labels.max("galaxy") + 1, idata.posterior["z_n_clusters"])


def test_cauchy_labels_by_the_moves_for_many_items(cauchy, monkeypatch):
    model, _, step = cauchy
    monkeypatch.setattr(partition_updater, "MANY_ITEMS", 9)
    monkeypatch.setattr(chain, "LARGE", 1.0)
    [updater] = step.updaters
    monkeypatch.setattr(updater, "options", updater.options._replace(split_merges=1))
    idata = sample(model, 400, tune=50, chains=1, step=step)
    assert_partitions(idata.posterior["z"], CAUCHY)
    # A draw has one split-merge proposal, so any others were jumps.
    assert idata.sample_stats["z_splits_and_merges"].max() > 1


def test_cauchy_density_and_new_rows(cauchy):
    model, idata, _ = cauchy
    at, density = CAUCHY["predictive"].values()
    assert_mean(bnp.density(idata, at, model=model), density)
    few = idata.isel(draw=slice(200))
    # More points than items, so that they take several batches.
    many = bnp.density(few, np.tile(at, 3), model=model)
    np.testing.assert_allclose(many[..., 8:], bnp.density(few, at, model=model))
    below = bnp.posterior.cdf(few, at, model=model).values
    rows = sample_new_rows(few, 11, model=model, random_seed=1)["y"]
    assert rows.dims == ("chain", "draw", "row")
    assert_mean((rows.values[..., None] <= at).mean(axis=2) - below, 0.0)


def test_cauchy_leave_one_out(cauchy):
    model, idata, _ = cauchy
    idata = pointwise_log_likelihood(idata.copy(), model=model)
    for item in 0, 5:
        others = cauchy_evidence(np.delete(CAUCHY["y"], item))
        reciprocals = np.exp(-idata.log_likelihood["y"].values[..., item])
        assert_mean(reciprocals, np.exp(others - CAUCHY["log_evidence"]))
    assert az.loo(idata, reff=1.0, pointwise=True).pareto_k.max() < 0.7


def test_cauchy_summaries_ignore_later_data(cauchy):
    model, idata, _ = cauchy
    few = idata.isel(draw=slice(100))
    before = pointwise_log_likelihood(few, model=model, extend_inferencedata=False)
    pm.set_data({"values": np.zeros(9)}, model=model)
    try:
        after = pointwise_log_likelihood(few, model=model, extend_inferencedata=False)
    finally:
        pm.set_data({"values": CAUCHY["y"]}, model=model)
    assert after.equals(before)
    chances = bnp.predict(few, [-1.2, 0.6], [0] * 5 + [1] * 4, model=model)
    assert chances.argmax("cluster").values.tolist() == [0, 1]
    summary = bnp.cluster(few, model=model).summary()
    assert summary["mu"].iloc[0] == pytest.approx(-1.2, abs=0.2)


def test_a_sound_fit_raises_no_alarm_and_a_stuck_one_does(cauchy):
    model, idata, _ = cauchy
    bnp.MacEachern(model=model)  # pytest has undone the warning filter that this installs

    def alarms(idata):
        found = pm.stats.convergence.run_convergence_checks(idata, model)
        return [warning for warning in found if warning.kind.name == "CONVERGENCE"]

    assert not alarms(idata)
    stuck = copy.deepcopy(idata)
    stuck.posterior["z"].values[0, :, 5:] = 0
    assert alarms(stuck)


@pytest.mark.filterwarnings("ignore:The following trace variables")
def test_pymc_s_predictive_keeps_the_labels_or_fails(cauchy):
    model, idata, _ = cauchy
    model, few = cloudpickle.loads(cloudpickle.dumps(model)), idata.isel(draw=slice(100))

    def predict(items):
        pm.set_data({"values": np.zeros(len(items))}, model=model, coords={"galaxy": items})
        drawn = pm.sample_posterior_predictive(few, model, random_seed=1, progressbar=False)
        return drawn.posterior_predictive["y"].median(("chain", "draw")).values

    np.testing.assert_allclose(predict(range(9))[[2, 7]], [-1.2, 0.55], atol=0.25)
    with (
        pytest.warns(UserWarning, match="sample_new_rows"),
        pytest.raises(ValueError, match=r"(?i)shape|size"),
    ):
        predict(range(5))


def test_a_step_survives_pickling_and_resumes_from_its_state(cauchy):
    model, _, step = cauchy
    step.set_rng(np.random.default_rng(3))
    point, _ = step.step(model.initial_point())
    state, twin = copy.deepcopy(step.sampling_state), cloudpickle.loads(cloudpickle.dumps(step))
    expected, _ = step.step(point)
    step.sampling_state = state
    for other in step, twin:
        np.testing.assert_equal(other.step(point)[0], expected)


def test_chains_start_apart_unless_told_otherwise(cauchy):
    model, _, step = cauchy
    [updater], starts = step.updaters, []
    for seed in range(4):
        updater._start(point := model.initial_point(), np.random.default_rng(seed))
        starts.append(tuple(point["z"]))
    assert len(set(starts)) == 4
    for labels in [0] * 9, [0, 5, 5, 9, 9, 9, 0, 0, 0]:
        point["z"] = np.array(labels, "int16")
        updater._start(point, np.random.default_rng(0))
        assert point["z"].tolist() == labels


def test_a_step_follows_new_data(cauchy):
    model, _, step = cauchy
    step = cloudpickle.loads(cloudpickle.dumps(step))
    model = step.updaters[0].reading.model
    pm.set_data({"values": np.full(9, 2.0)}, model=model)
    idata = sample(model, 20, tune=50, chains=1, step=step)
    assert idata.posterior["mu"][..., 0].median() == pytest.approx(2.0, abs=0.2)


def test_groups_far_in_the_tails_of_the_base_are_found():
    groups = np.arange(501) % 3
    y = np.random.default_rng(0).normal(50.0 * (groups - 1))
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=len(y), initval=np.zeros(len(y), int))
        pm.Cauchy("y", bnp.Atoms("mu", pm.Normal.dist(0, 5), z)[z], 1, observed=y)
    # Finding them takes 100 draws on average, and the wait has an exponential tail.
    draws = sample(model, 20, tune=1000).posterior
    fitted = np.take_along_axis(draws["mu"].values, draws["z"].values, axis=-1)
    assert np.mean(abs(fitted - y) < 5) > 0.95


def test_the_classic_algorithms():
    case = posterior_case("location-dp")
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=9)
        pm.Normal("y", bnp.Atoms("mu", pm.Normal.dist(0, 1), z)[z], 0.1, observed=case["y"])
        with pytest.raises(ValueError, match="conjugate"):
            bnp.MacEachern(algorithm="neal3")
        idata = sample(model, 2000, step=bnp.MacEachern(algorithm="neal8"))
    assert_partitions(idata.posterior["z"], case)
    assert not idata.sample_stats["z_splits_and_merges"].any()


def test_a_conjugate_model_with_a_learned_concentration():
    case = posterior_case("normal-dp-hyperprior")
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", 2, 2)
        z = bnp.Partition("z", bnp.DirichletProcess(alpha), n=9)
        variance = bnp.Atoms("variance", pm.InverseGamma.dist(2.0, 0.2), partition=z)
        mu = bnp.Atoms("mu", pm.Normal.dist(0, pt.sqrt(variance / 0.1)), partition=z)
        pm.Normal("y", mu[z], pt.sqrt(variance)[z], observed=case["y"])
    idata = sample(model, 700, tune=50, chains=1)
    assert_partitions(idata.posterior["z"], case)
    assert_mean(idata.posterior["alpha"], case["concentration_mean"])
    assert_mean(
        bnp.density(idata, case["predictive"]["at"], model=model), case["predictive"]["density"]
    )


def test_correlated_hyperparameters_mix_however_many_the_slots():
    y = np.array([0.4, 1.1, 2.6, 3.0])
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=4, max_clusters=50)
        parts = pm.Normal("parts", 0, 10, shape=2)
        mu = bnp.Atoms("mu", pm.Normal.dist(parts.sum(), 1), partition=z)
        pm.Normal("y", mu[z], 0.5, observed=y)
    draws = sample(model, 800).posterior
    first, second = np.moveaxis(draws["parts"].values, -1, 0)
    m = first + second

    partitions, logs = log_joint(DP, 4, lambda block: 0.0)
    covariances = [200 + (z[:, None] == z) + 0.25 * np.eye(4) for z in partitions]
    probabilities = softmax(logs + [normal_marginal(y, c) for c in covariances])
    means = np.array([200 * np.linalg.solve(c, y).sum() for c in covariances])
    variances = np.array([200 - 200**2 * np.linalg.inv(c).sum() for c in covariances])
    assert_partitions(draws["z"], summarize(partitions, probabilities))
    assert_mean(m, probabilities @ means)
    assert_mean(m**2, probabilities @ (means**2 + variances))
    assert_mean((draws["mu"][..., -1] - m) ** 2, 1.0)
    assert_mean((first - second) ** 2, 200.0)
    # Given all 50 atoms, it would be about 1 in 20, and along the axes less.
    assert min(az.ess(m), az.ess(first)) > 0.3 * m.size


SUBJECT = np.array([2, 1, 2, 0, 2, 1, 2, 2])
DOSE = np.array([0.0, 1.0, -1.0, 0.5, 2.0, -0.5, 1.0, 0.3])
RESPONSE = np.array([0.9, 0.8, 0.2, 1.5, 2.1, -0.3, np.nan, 1.0])


@pytest.fixture(scope="module")
def subjects():
    """Unequal groups, a shared coefficient, a missing value, and a second, discrete outcome."""
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):  # noqa: PT031
        z = bnp.Partition("z", DP, n=3)
        mu = bnp.Atoms("mu", pm.Normal.dist(0, 1), partition=z)
        kind = bnp.Atoms("kind", pm.Categorical.dist([0.7, 0.3]), partition=z)
        pm.Poisson("visits", pt.as_tensor([1.0, 3.0])[kind[z]], observed=[0, 3, 2])
        mean = mu[z[SUBJECT]] + pm.Normal("slope") * pm.Data("dose", DOSE)
        pm.Normal("y", mean, 0.6, observed=RESPONSE)
    return model, sample(model, 700, tune=100, chains=1)


def exact_subjects(subject, dose, y, visits):
    partitions, logs = log_joint(
        DP,
        subject.max() + 1,
        lambda block: logsumexp(
            [
                stats.poisson(rate).logpmf([visits[i] for i in block if i < 3]).sum()
                for rate in (1, 3)
            ],
            b=[0.7, 0.3],
        ),
    )
    subject, dose, y = (values[~np.isnan(y)] for values in (subject, dose, y))
    for row, z in enumerate(partitions):
        together = z[subject][:, None] == z[subject]
        logs[row] += normal_marginal(y, together + np.outer(dose, dose) + 0.36 * np.eye(len(y)))
    return partitions, logs


def test_subjects(subjects):
    model, idata = subjects
    partitions, logs = exact_subjects(SUBJECT, DOSE, RESPONSE, [0, 3, 2])
    assert_partitions(idata.posterior["z"], summarize(partitions, softmax(logs)))

    new = {"y": [1.0, -0.5], "dose": [1.5, -2.0]}
    expected = []
    for y, dose in zip(*new.values(), strict=True):
        joint = exact_subjects(np.r_[SUBJECT, 3], np.r_[DOSE, dose], np.r_[RESPONSE, y], [0, 3, 2])
        expected.append(np.exp(logsumexp(joint[1]) - logsumexp(logs)))
    covariates = {"dose": new["dose"]}
    assert_mean(bnp.density(idata, {"y": new["y"]}, covariates=covariates, model=model), expected)

    few = idata.isel(draw=slice(200))
    covariates = {"dose": [0.0, 50.0]}
    rows = sample_new_rows(few, covariates=covariates, subjects=[0, 1], model=model, random_seed=1)
    assert_mean(rows["y"].diff("row")[..., 0] - 50 * few.posterior["slope"], 0.0)
    assert rows["visits"].dtype.kind == "i"
    pointwise = pointwise_log_likelihood(few, model=model, extend_inferencedata=False)
    assert pointwise["z"].shape == (1, 200, 3)


@pytest.mark.parametrize(
    ("at", "covariates", "message"),
    [
        ([1.0], None, "at must be a dict"),
        ({"y": [1.0]}, None, "differs between rows through .*dose"),
        ({"y": [1.0]}, {"age": [1.0]}, "not a pm.Data"),
        ({"y": [1.0, 2.0]}, {"dose": [1.0, 2.0, 3.0]}, "equally many"),
        ({"y": [np.nan]}, {"dose": [1.0]}, "missing"),
        ({"visits": [0.5]}, None, "whole number"),
    ],
)
def test_bad_new_rows(subjects, at, covariates, message):
    model, idata = subjects
    with pytest.raises(ValueError, match=message):
        bnp.density(idata, at, covariates=covariates, model=model)


def test_two_partitions_an_ordinary_vector_and_a_latent_child():
    y, offsets = np.array([-1.0, 0.2, 1.8]), np.array([-1.0, 0.0, 2.0])
    with pm.Model() as model:
        z, w = bnp.Partition("z", DP, n=3), bnp.Partition("w", DP, n=3, max_clusters=3)
        effect = pm.Normal("effect", bnp.Atoms("mu", pm.Normal.dist(), partition=z)[z], 0.5)
        pm.Normal("y", effect + pm.Normal("v", offsets, 0.5)[w], 0.5, observed=y)
    idata = sample(model, 700, tune=100, chains=1)

    partitions, log_priors = log_joint(DP, 3, lambda block: 0.0)
    labelings = np.array(list(np.ndindex(3, 3, 3)))
    logs = np.empty((len(partitions), len(labelings)))
    given_others = np.empty((*logs.shape, 3))
    for i, j in np.ndindex(logs.shape):
        z, w = partitions[i], labelings[j]
        covariance = (z[:, None] == z) + 0.25 * (w[:, None] == w) + 0.5 * np.eye(3)
        logs[i, j] = log_priors[i] + DP.log_prob(w) + gammaln(4 - len(set(w)))
        logs[i, j] += normal_marginal(y - offsets[w], covariance)
        precision = np.linalg.inv(covariance)
        scale = np.diag(precision) ** -0.5
        given_others[i, j] = stats.norm.logpdf(precision @ (y - offsets[w]) * scale**2, 0, scale)
    joint = softmax(logs)
    assert_partitions(idata.posterior["z"], summarize(partitions, joint.sum(axis=1)))
    expected = np.tensordot(joint.sum(axis=0), labelings[..., None] == np.arange(3), 1)
    assert_mean(idata.posterior["w"].values[..., None] == np.arange(3), expected)
    found = pointwise_log_likelihood(idata, model=model, var_name="z").log_likelihood["y"]
    # The posterior mean of 1 / p(y_i | all else) is 1 / p(y_i | the other rows).
    assert_mean(np.exp(-found), np.tensordot(joint, np.exp(-given_others), 2))


def test_a_user_s_cap_gives_the_capped_posterior_and_a_warning_from_workers(caplog):
    y = np.arange(7.0)
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=7, max_clusters=3)
        pm.Normal("y", bnp.Atoms("mu", pm.Normal.dist(0, 5), z)[z], 0.3, observed=y)
    idata = sample(model, cores=2, mp_ctx="fork")
    exact = posterior(DP, 7, lambda b: normal_marginal(y[b], 25 + 0.09 * np.eye(len(b))), cap=3)
    assert_partitions(idata.posterior["z"], exact)
    assert caplog.text.count("reached max_clusters=3") == 2


def test_split_merge_is_left_out_if_the_base_s_logp_is_not_normalised():
    base = pm.CustomDist.dist(
        logp=lambda value: -(value**2) / 2, random=lambda rng, size: rng.normal(size=size)
    )
    with pm.Model() as model:
        bnp.Atoms("mu", base, partition=bnp.Partition("z", DP, n=5))
    idata = sample(model, 500, tune=50, chains=1)
    assert_mean(idata.posterior["z_n_clusters"], DP.expected_clusters(5))


def test_filling_the_default_slots_is_an_error():
    with pm.Model() as model:
        bnp.Partition("z", bnp.DirichletProcess(pm.Data("alpha", 1e4)), n=400)
    with pytest.raises(RuntimeError, match=r"filled all 160 slots.*max_clusters=640"):
        sample(model, 20, tune=20)


def test_a_circular_base():
    y, grid = np.array([-3, 3, 0.5, 2]), np.linspace(-np.pi, np.pi, 400, endpoint=False)
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=4)
        angle = bnp.Atoms("angle", pm.VonMises.dist(0, 0.5), partition=z)
        pm.VonMises("y", angle[z], 4, observed=y)
        step = bnp.MacEachern(sweeps=1, split_merges=20)
    logs = stats.vonmises(4, grid).logpdf(y[:, None])
    log_base = stats.vonmises(0.5).logpdf(grid) + np.log(grid[1] - grid[0])
    exact = posterior(DP, 4, lambda block: logsumexp(logs[block].sum(axis=0) + log_base))
    assert_partitions(sample(model, 4000, step=step).posterior["z"], exact)


def test_atoms_are_not_frozen_when_the_labels_are_fixed_afterwards():
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=3, max_clusters=2)
        pm.Normal("y", bnp.Atoms("mu", pm.Normal.dist(), z)[z], 1, observed=[3.0, 3.0, -2.0])
    labels = {"z": np.array([0, 0, 1], "int16")}
    assert_mean(sample(pm.do(model, labels), 300).posterior["mu"], [2, -1])
    with pytest.raises(ValueError, match="no longer free"):
        sample(pm.observe(model, labels))


def test_a_truncated_base_gives_density_and_prediction():
    y, at, grid = np.array([0.4, 0.6, 3.0]), [0.5, 2.0], np.linspace(0, 12, 2401)
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=3)
        mu = bnp.Atoms("mu", pm.Truncated.dist(pm.Logistic.dist(0, 1), lower=0), partition=z)
        pm.Normal("y", mu[z], 0.3, observed=y)
    base = 2 * stats.logistic.pdf(grid)

    def evidence(rows):
        likelihoods = stats.norm(grid, 0.3).pdf(rows[:, None])
        marginal = lambda block: np.log(np.trapezoid(likelihoods[block].prod(0) * base, grid))  # noqa: E731
        return logsumexp(log_joint(DP, len(rows), marginal)[1])

    idata = sample(model, 400)
    expected = [np.exp(evidence(np.append(y, x)) - evidence(y)) for x in at]
    assert_mean(bnp.density(idata, at, model=model), expected)
    chances = bnp.predict(idata, [0.5, 3.0, 7.0], bnp.cluster(idata, model=model), model=model)
    np.testing.assert_array_equal(chances.values.argmax(axis=1), [0, 1, 2])
