"""New subjects and their random effects. The posteriors are made up, so every answer is exact."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior.prediction import rows_by_subject
from pymc_bnp.posterior.readers import find_fit
from pymc_bnp.posterior.readers.rows import Members, Rows
from tests.monte_carlo import assert_mean

WHO, DAYS = np.array([2, 0, 1, 2, 0, 2, 1]), np.array([0.0, 1, 2, 3, 0, 1, 4])
Y = np.array([1.0, 2.0, 0.5, 3.0, 1.5, 0.0, 2.5])
LABELS, WEIGHTS = [0, 0, 1], np.array([2, 1]) / 3
MU, ROOT, SIGMA = np.array([[0.0, 1.0], [2.0, -0.5]]), np.array([[0.8, 0], [0.3, 0.4]]), 0.5
COORDS = {"subject": list("abc"), "term": ["start", "slope"]}
FORMS = ["atoms", "independent", "correlated", "non-centred"]
COVARIANCES = dict(zip(FORMS, [0 * ROOT, np.diag([0.64, 0.16]), *[ROOT @ ROOT.T] * 2], strict=True))
OCCUPIED = {"estimator": "occupied"}


def posterior_of(model, n_draws, **values):
    """Repeat each value, unless it has draws already. Other variables are 1."""
    draws = {}
    for rv in model.free_RVs:
        dims = model.named_vars_to_dims[rv.name]
        shape = 1, n_draws, *(len(model.coords[dim]) for dim in dims)
        own = np.broadcast_to(values.get(rv.name, 1), shape).astype(rv.dtype)
        draws[rv.name] = ("chain", "draw", *dims), own
    coords = {"chain": [0], "draw": range(n_draws), "subject": COORDS["subject"]}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(draws, coords)})


def lines(form, n_draws=2, noise=pm.Normal):
    with pm.Model(coords=COORDS) as model:
        who, days = pm.Data("who", WHO), pm.Data("days", DAYS)
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), dims="subject", max_clusters=2)
        centre = bnp.Atoms("mu", pm.Normal.dist(), partition=z, dims=("slot", "term"))[z]
        dims = "subject", "term"
        if form == "atoms":
            b = pm.Deterministic("b", centre, dims=dims)
            pm.Poisson("visits", pt.exp(b[:, 0]), observed=[1, 0, 4])
        elif form == "independent":
            b = pm.Normal("b", centre, [0.8, 0.4], dims=dims)
        elif form == "correlated":
            b = pm.MvNormal("b", centre, chol=ROOT, dims=dims)
        else:
            b = pm.Deterministic(
                "b", centre + (ROOT @ pm.Normal("u", dims=dims[::-1])).T, dims=dims
            )
            pm.Deterministic("rate", pt.exp(b[:, 0]), dims="subject")
        noise("y", b[who, 0] + b[who, 1] * days, SIGMA, observed=Y)
    return model, posterior_of(model, n_draws, z=LABELS, mu=MU)


def drawn_weights(idata, model):
    return bnp.mixing_measure(idata, model=model)["weight"].groupby("component").mean().to_numpy()


def rows_law(form, days, mu):
    x = np.column_stack([np.ones(len(days)), days])
    return stats.multivariate_normal(
        x @ mu, x @ COVARIANCES[form] @ x.T + SIGMA**2 * np.eye(len(x))
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_new_subject_s_rows_share_its_cluster_and_effects(form):
    (model, idata), days, whose = lines(form, 200), [3.0, 1.0, 4.0, 3.0], list("qpqr")
    options = {"model": model, "random_seed": 1}
    rows = bnp.sample_new_rows(idata, covariates={"days": days}, subjects=whose, **options)
    assert rows["subject"].values.tolist() == whose
    y, laws = rows["y"].values, [rows_law(form, days, mu) for mu in MU]
    mean = WEIGHTS @ [law.mean for law in laws]
    product = WEIGHTS @ [law.cov[0, 2] + law.mean[0] * law.mean[2] for law in laws]
    assert_mean(y, mean)
    assert_mean((y[..., 0] - mean[0]) * (y[..., 2] - mean[2]), product - mean[0] * mean[2])
    # Within a draw, other subjects share only its weights, which are Beta(2, 1).
    shared = (laws[0].mean[0] - laws[1].mean[0]) ** 2 * stats.beta(2, 1).var()
    assert_mean((y[..., 0] - mean[0]) * (y[..., 3] - mean[3]), shared)
    for name in set(rows) - {"y"}:
        np.testing.assert_array_equal(rows[name][:, :, 0], rows[name][:, :, 2])
    few = idata.isel(draw=slice(5))
    by_index = bnp.sample_new_rows(few, covariates={"days": days, "who": [8, 7, 8, 9]}, **options)
    by_label = bnp.sample_new_rows(few, covariates={"days": days}, subjects=whose, **options)
    np.testing.assert_array_equal(by_index["y"], by_label["y"])


@pytest.mark.parametrize("form", FORMS)
def test_all_of_a_subject_s_rows_decide_its_cluster(form):
    model, idata = lines(form)
    new = pd.DataFrame({"y": [1.5, 0.4, 1.2, 2.0], "days": [1.0, 0, 2, 1], "who": list("qpqq")})
    at = {"y": new["y"]} | ({"visits": [3, 1, 3, 3]} if form == "atoms" else {})
    found = bnp.predict(idata, at, LABELS, covariates=new[["days", "who"]], model=model)
    for (name, own), visits in zip(new.groupby("who"), [1, 3], strict=True):
        odds = drawn_weights(idata, model) * [
            rows_law(form, own["days"], mu).pdf(own["y"]) for mu in MU
        ]
        odds *= stats.poisson(np.exp(MU[:, 0])).pmf(visits) if form == "atoms" else 1
        np.testing.assert_allclose(found.sel(subject=name), [*odds / odds.sum(), 0])


def test_effects_without_a_closed_form_are_sampled_for_a_prediction():
    model, idata = lines("independent", 200, pm.Laplace)
    y, days = np.array([1.5, 1.2]), np.array([1.0, 2.0])
    grid = np.meshgrid(*[np.linspace(-5, 7, 150)] * 2)
    b = np.column_stack([each.ravel() for each in grid])
    likelihood = stats.laplace(b[:, :1] + b[:, 1:] * days, SIGMA).pdf(y).prod(axis=1)
    expected = [stats.norm(mu, [0.8, 0.4]).pdf(b).prod(axis=1) @ likelihood for mu in MU]
    options = {"covariates": {"days": days}, "model": model}
    fit = find_fit(idata, **options).about_data(y)
    rows, _ = rows_by_subject(fit, y, "new")
    found = np.vstack([measures.components.logpdf() for _, measures in fit.measures(rows)])
    assert_mean(np.exp(found).reshape(1, -1, 2), np.multiply(expected, (12 / 149) ** 2))
    with pytest.warns(UserWarning, match="rests on about"):
        bnp.predict(
            idata, [40.0, 80.0], LABELS, subjects=1, covariates={"days": [10, 20]}, model=model
        )
    with pytest.raises(ValueError, match="no closed form, since y is not"):
        bnp.density(idata, y, **options)


@pytest.mark.parametrize("form", FORMS[1:])
def test_the_density_of_the_effects_and_of_a_new_row(form):
    (model, idata), at = lines(form), np.array([[0.5, 0.2], [1.0, -1.0]])
    options = {"model": model, **OCCUPIED}
    joint = WEIGHTS @ [stats.multivariate_normal(mu, COVARIANCES[form]).pdf(at) for mu in MU]
    found = bnp.density(idata, at[:, ::-1], column=["b[slope]", "b[start]"], **options)
    np.testing.assert_allclose(found[0, 0], joint)
    if form != "correlated":  # which would only take long to compile
        np.testing.assert_allclose(bnp.density(idata, at, column="b", **options)[0, 0], joint)

    slope = stats.norm(MU[:, 1:], COVARIANCES[form][1, 1] ** 0.5)
    for summary, expected in (bnp.density, slope.pdf), (bnp.survival, slope.sf):
        found = summary(idata, at[0], column="b[slope]", **options)
        np.testing.assert_allclose(found[0, 0], WEIGHTS @ expected(at[0]))
    median = bnp.quantile(idata, 0.5, column="b[slope]", **options).values[0, 0]
    np.testing.assert_allclose(WEIGHTS @ slope.cdf(median), 0.5, atol=1e-5)

    found = bnp.density(idata, 1.5, covariates={"days": [3.0, 0.0], "who": 0}, **options)
    expected = [WEIGHTS @ [rows_law(form, [day], mu).pdf(1.5) for mu in MU] for day in (3, 0)]
    np.testing.assert_allclose(found[0, 0], expected)


def test_effects_that_are_atoms_have_a_discrete_law():
    model, idata = lines("atoms")
    options = {"model": model, "column": "mu[slope]", **OCCUPIED}
    np.testing.assert_allclose(bnp.cdf(idata, [-0.6, -0.5, 1], **options)[0, 0], [0, 1 / 3, 1])
    np.testing.assert_allclose(bnp.variance(idata, **options), 0.5)
    found = bnp.quantile(idata, [0.3, 0.4], **options)
    np.testing.assert_allclose(found[0, 0], [-0.5, 1], atol=1e-4)
    with pytest.raises(ValueError, match="its law is discrete"):
        bnp.density(idata, [0.0], **options)


@pytest.mark.parametrize(
    ("form", "summary", "options", "message"),
    [
        ("non-centred", bnp.mean, {"column": "rate"}, "not linear in u"),
        ("non-centred", bnp.mean, {"column": "b[age]"}, r"not one of .*b\[slope\]"),
        ("non-centred", bnp.mean, {"column": "c"}, "not one of the columns"),
        ("independent", bnp.mean, {"column": "y"}, "differs between rows through days"),
        ("atoms", bnp.sample_new_rows, {"subjects": [1, 2, None]}, "no label in row 2"),
        (
            "atoms",
            bnp.sample_new_rows,
            {"subjects": [1, 2], "covariates": {"days": [0, 1, 2]}},
            "2 labels for 3 rows",
        ),
        (
            "atoms",
            bnp.sample_new_rows,
            {"subjects": 1, "covariates": {"days": 0}, "given": {"visits": [1, 2]}},
            "one value of visits",
        ),
    ],
)
def test_bad_questions(form, summary, options, message):
    model, idata = lines(form)
    with pytest.raises(ValueError, match=message):
        summary(idata, model=model, **options)


def test_rows_without_subjects_warn():
    model, idata = lines("independent")
    with pytest.warns(UserWarning, match="another subject"):
        bnp.sample_new_rows(idata, covariates={"days": [8, 9]}, model=model)
    assert bnp.sample_new_rows(idata, 5, column="b", model=model)["b"].dims[-2:] == ("row", "term")


@settings(max_examples=30)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.data())
def test_selected_subjects_keep_their_rows(sizes, data):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    members = Members(Rows({"y": codes}, {}, len(codes)), np.array(sizes), np.arange(len(codes)))
    which = np.array(data.draw(st.lists(st.integers(0, len(sizes) - 1), min_size=1)))
    some = members.of(which)
    np.testing.assert_array_equal(some.rows.values["y"], which.repeat(some.sizes))
    np.testing.assert_array_equal(codes[some.places], some.rows.values["y"])


def test_a_model_without_clusters_leaves_out_each_subject_exactly():
    counts, rng, n_draws = np.array([0, 3, 1, 0, 5, 1, 0]), np.random.default_rng(0), 400
    with pm.Model(coords=COORDS) as model:
        b = ROOT @ pm.Normal("u", dims=("term", "subject"))
        pm.Normal("y", b[0, WHO] + b[1, WHO] * DAYS, SIGMA, observed=Y)
        pm.Poisson("count", pm.Gamma("frailty", 0.5, 1, dims="subject")[WHO], observed=counts)
    u, frailty, expected = np.empty((n_draws, 2, 3)), np.empty((n_draws, 3)), np.empty(3)
    for i in range(3):
        y, days, own = (each[i == WHO] for each in (Y, DAYS, counts))
        x = np.column_stack([np.ones(len(y)), days]) @ ROOT / SIGMA
        covariance = np.linalg.inv(np.eye(2) + x.T @ x)
        u[..., i] = rng.multivariate_normal(covariance @ x.T @ y / SIGMA, covariance, n_draws)
        after = stats.gamma(0.5 + own.sum(), scale=1 / (1 + len(own)))
        frailty[:, i] = after.rvs(n_draws, random_state=rng)
        evidence = stats.gamma(0.5).pdf(1) * stats.poisson(1).pmf(own).prod() / after.pdf(1)
        expected[i] = evidence * rows_law("correlated", days, np.zeros(2)).pdf(y)
    idata = posterior_of(model, n_draws, u=u, frailty=frailty)
    found = bnp.pointwise_log_likelihood(idata, model=model, dim="subject").log_likelihood["data"]
    assert found["subject"].values.tolist() == COORDS["subject"]
    assert_mean(expected / np.exp(found), 1)
    assert (found.std("draw") < 0.3).all()
    with pytest.raises(ValueError, match="ties the values of u"):
        bnp.pointwise_log_likelihood(idata, model=model, dim="term")


def test_set_data_to_other_items_names_the_way_to_new_ones():
    model, _ = lines("independent")
    with warnings.catch_warnings(action="error"):
        pm.set_data({"days": [1.0, 2.0, 3.0], "who": [0, 0, 2]}, model=model)
        pm.set_data({"who": [0, 1], "days": [1.0, 2.0]}, model=model)
    with pytest.warns(UserWarning, match="sample_new_rows"):
        pm.set_data({"who": [0, 3]}, model=model)
