"""Tables, covariates and gaps, through PyMC and the summaries."""

import pickle
import subprocess
import sys

import arviz as az
import cloudpickle
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp import kernels
from pymc_bnp._numba.snapshot import fingerprint
from pymc_bnp.kernels.gibbs import atoms_given_labels
from pymc_bnp.plots.columns import plot_contours, plot_pairs
from pymc_bnp.posterior.missing import impute
from tests.kernels.cases import (
    CODES,
    FILLED,
    PAIRS,
    TABLE,
    TABLE_KERNEL,
    WISHART_2,
    beta_binomial,
    dirichlet_categorical,
    wishart_with_gaps,
)
from tests.kernels.test_enumeration import PRIOR, exact_case
from tests.mixture.fitting import sample
from tests.monte_carlo import assert_mean, assert_partitions

PARTITIONS = bnp.exact.set_partitions(6)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def log_evidence(log_marginal):
    blocks = {
        rows: log_marginal(list(rows))
        for rows in {tuple(np.flatnonzero(z == k)) for z in PARTITIONS for k in set(z)}
    }
    joint = [
        PRIOR.log_prob(z) + sum(blocks[tuple(np.flatnonzero(z == k))] for k in set(z))
        for z in PARTITIONS
    ]
    return special.logsumexp(joint)


@pytest.fixture(scope="module")
def small():
    with pm.Model() as model:
        bnp.Mixture("y", PRIOR, TABLE_KERNEL, observed=TABLE.set_axis(list("abcdef")))
        return model, sample(2500)


def test_a_table_with_gaps_has_the_exact_posterior(small):
    model, idata = small
    labels = bnp.labels(idata, model=model)
    assert labels["observation"].values.tolist() == list("abcdef")
    assert_partitions(labels, exact_case("table"))


def test_imputed_values_have_their_exact_posterior(small):
    """The chance of a value is the evidence with it filled in, over that without."""
    model, idata = small
    gaps, flags = impute(idata, model=model), TABLE["member"].to_numpy(float, na_value=np.nan)
    assert gaps["v_row"].values.tolist() == ["b", "e", "f"]

    def evidence(pairs=PAIRS, flags=flags, codes=CODES[:, 0]):
        return np.exp(
            log_evidence(
                lambda rows: (
                    wishart_with_gaps(*WISHART_2, pairs[rows], 0)
                    + beta_binomial(0.5, 1.5, flags[rows])
                    + dirichlet_categorical([0.5, 1, 2], codes[rows])
                )
            )
        )

    total, second = evidence(), np.arange(6) == 1
    member = evidence(flags=np.where(second, 1, flags)) / total
    assert_mean(gaps["member"].sel(member_row="b").values, member)
    blue = evidence(codes=np.nan_to_num(CODES[:, 0], nan=2)) / total
    assert_mean(gaps["colour"].sel(colour_row="e").values == "blue", blue)
    nodes, weights = special.roots_legendre(5)
    filled = [np.where(second[:, None] & [False, True], node, PAIRS) for node in nodes]
    inside = weights @ [evidence(pairs) for pairs in filled] / total
    assert_mean(abs(gaps["v"].sel(v_row="b").values) < 1, inside)


def test_cluster_parameters_with_gaps_are_exact():
    """The density of a new row, averaged over the atoms, must be its predictive density."""
    kernel, labels = FILLED["second-missing"].scaled(), np.array([0, 0, 1, 1, 1, 0])
    rng, new = np.random.default_rng(0), np.array([[0.5, 1.5]])
    atoms = np.array(list(atoms_given_labels([kernel] * 3000, kernel.points(PAIRS), labels, rng)))
    for k in range(2):
        members = PAIRS[labels == k]
        joined, alone = (
            wishart_with_gaps(*WISHART_2, y, 0) for y in (np.r_[members, new], members)
        )
        scores = kernel.log_densities(atoms[:, k].copy(), kernel.points(new))
        assert_mean(np.exp(scores.T), np.exp(joined - alone))


def test_a_gap_is_imputed_from_a_correlated_column():
    rng = np.random.default_rng(0)
    y = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 500)
    with pm.Model():
        bnp.Mixture("y", observed=np.ma.masked_equal(np.r_[y, [[2, 99]]], 99))
        draws = impute(sample(200))["y_1"].sel(y_1_row=500)
    assert draws.median() == pytest.approx(1.9, abs=0.1)
    assert stats.iqr(draws, scale="normal") == pytest.approx(0.31, abs=0.07)


def test_a_variable_inside_a_product_has_its_exact_posterior():
    def with_count(count):
        return kernels.Product(TABLE_KERNEL.parts | {"member": kernels.Bernoulli(count, 1.5)})

    complete = TABLE.assign(u=[0, 0.4, 2, 2.5, 1, 1], v=[0.2, 0.3, 2.2, 1.7, 0, 1])
    with pm.Model():
        bnp.Mixture("y", PRIOR, with_count(pm.Uniform("count", 0.1, 6)), observed=complete)
        draws = sample(600).posterior["count"].values
    nodes, weights = special.roots_legendre(12)
    counts = 0.1 + 5.9 * (nodes + 1) / 2
    fits = [bnp.exact.exact_mixture(PRIOR, with_count(count), complete) for count in counts]
    weights = weights * np.exp([fit.log_evidence for fit in fits])
    assert_mean(draws, weights @ counts / weights.sum())


@pytest.fixture(scope="module")
def mixed():
    rng, kind = np.random.default_rng(0), np.arange(80) % 2
    columns = {
        "a_1": rng.normal(8 * kind),
        "$b$": rng.normal(-8 * kind),
        "flag": pd.array(rng.random(80) < 0.1 + 0.8 * kind, "boolean"),
        "word": np.where(kind, "$x", rng.choice(["y_1", "z"], 80)),
    }
    frame = pd.DataFrame(columns, pd.RangeIndex(100, 180, name="id"))
    frame.iloc[0], frame.iloc[1, 1] = None, None
    with pm.Model() as model:
        bnp.Mixture("y", observed=frame)
        idata = sample(150)
        return model, idata, bnp.cluster(idata), frame


def test_the_printed_model_shows_each_columns_family(mixed):
    title = "Mixture[MvNormal: a_1, $b$; Bernoulli: flag; Categorical: word]"
    assert title in mixed[0].str_repr()
    assert title in pm.model_to_graphviz(mixed[0]).source
    assert "$b" not in mixed[0].str_repr("latex")


def test_names_reach_the_results(mixed):
    model, idata, clustering, frame = mixed
    assert clustering.labels.get_index("id").equals(frame.index)
    assert 0.3 < clustering.certainty[0] < 0.7  # it has no values at all
    summary = clustering.summary().sort_values("mu[a_1]")
    np.testing.assert_allclose(summary[["mu[a_1]", "mu[$b$]"]], [[0, 0], [8, -8]], atol=0.5)
    np.testing.assert_allclose(summary["p[word, $x]"], [0, 1], atol=0.1)
    assert {"corr[a_1, $b$]", "sigma[a_1]", "p[flag]"} < set(summary)
    new = frame.iloc[[2, 1], ::-1]
    joined = bnp.predict(idata, new, clustering, model=model).argmax("cluster")
    np.testing.assert_array_equal(joined, clustering.labels[[2, 1]])


def test_loo_and_predictive_draws_of_a_table(mixed):
    model, idata, *_ = mixed
    with model:
        scored = pm.compute_log_likelihood(idata.copy(), progressbar=False)
        rows = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
    scores = scored.log_likelihood["y"].values
    assert scores.shape == (2, 150, 80)
    np.testing.assert_allclose(scores[..., 0], 0, atol=1e-9)
    assert np.isfinite(scores).all()
    rows = rows.posterior_predictive["y"].values.reshape(-1, 4)
    assert rows[rows[:, 3] == 0, 0].mean() == pytest.approx(8, abs=0.7)


def test_contours_enclose_their_share(mixed):
    model, idata, _, frame = mixed
    ax = plot_contours(idata, shares=[0.8], model=model)
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a_1", "$b$")
    at = frame.dropna().assign(flag=None, word=None)
    heights = bnp.density(idata, at, model=model).mean(["chain", "draw"])
    assert np.mean(heights > ax.collections[0].levels[0]) == pytest.approx(0.8, abs=0.06)
    with pytest.raises(ValueError, match="two of those that hold measurements"):
        plot_contours(idata, ["a_1", "word"], model=model)


def test_pairs_show_every_row_by_cluster(mixed):
    _, idata, clustering, frame = mixed
    grid = plot_pairs(idata, clustering)
    grid[0, 0].figure.canvas.draw()
    assert [ax.get_xlabel() for ax in grid[-1]] == list(frame)
    assert [tick.get_text() for tick in grid[3, 0].get_yticklabels()] == ["$x", "y_1", "z"]
    second = frame[clustering.labels.values == 1][["a_1", "$b$"]]
    np.testing.assert_array_equal(grid[1, 0].lines[1].get_xydata(), second)
    with pytest.raises(ValueError, match="columns must be"):
        plot_pairs(clustering, columns=["nothing"])


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    x = rng.uniform(8, 12, 100)
    y = rng.normal(np.where(np.arange(100) % 2, 2, -1) * (x - 10), 0.2)
    with pm.Model() as model:
        bnp.Mixture("y", kernel=kernels.LinearRegression(pm.Data("x", x)), observed=y)
        return model, sample(200), x


def test_crossing_lines_are_found(lines):
    model, idata, _ = lines
    summary = bnp.cluster(idata, model=model).summary()[:2].sort_values("slope[0]")
    np.testing.assert_allclose(summary["slope[0]"], [-1, 2], atol=0.1)
    np.testing.assert_allclose(summary["intercept"], [10, -20], atol=1)
    np.testing.assert_allclose(summary["sigma"], 0.2, atol=0.06)
    scored = pm.compute_log_likelihood(idata.copy(), model=model, progressbar=False)
    assert az.loo(scored, reff=1.0).pareto_k.max() < 0.7


def test_the_density_is_conditional(lines):
    model, idata, _ = lines
    with model:
        density = bnp.density(idata, [-2, 1, 4], covariates={"x": [12.0]})
        assert density.equals(bnp.density(idata, [-2, 1, 4], covariates=[12, 12, 12]))
        below = bnp.posterior.cdf(idata, [1.0], covariates=[12])
        with pytest.raises(ValueError, match="covariates: the kernel of 'y' needs them"):
            bnp.density(idata, [0.0])
    low, middle, high = density.mean(["chain", "draw"])
    assert min(low, high) > 100 * middle
    assert below.mean() == pytest.approx(0.5, abs=0.05)


def test_a_covariate_of_whole_numbers_takes_fractions_in_new_rows():
    x = np.arange(20)
    with pm.Model():
        kernel = kernels.LinearRegression(pm.Data("x", x))
        bnp.Mixture("y", bnp.DirichletProcess(1.0), kernel, observed=10 * x + np.cos(x))
        idata = pm.sample(5, tune=5, chains=1, progressbar=False, compute_convergence_checks=False)
        named = bnp.density(idata, [15.0], covariates={"x": [1.5]})
        assert named.equals(bnp.density(idata, [15.0], covariates=[1.5]))


def test_new_covariates_keep_the_posterior(lines):
    model, idata, x = lines
    with model:
        before = bnp.cluster(idata).summary()
        pm.set_data({"x": np.full(7, 12.0)})
        drawn = pm.sample_posterior_predictive(
            idata, predictions=True, random_seed=1, progressbar=False
        )
        pd.testing.assert_frame_equal(bnp.cluster(idata).summary(), before)
        pm.set_data({"x": x})
    rows = drawn.predictions["y"].values
    assert rows.shape == (2, 200, 7)
    assert np.mean(np.minimum(abs(rows + 2), abs(rows - 4)) < 0.7) > 0.97


def test_a_model_built_on_other_covariates_reads_the_same_lines(lines):
    model, idata, x = lines
    y = idata.observed_data["y"].values
    with pm.Model() as other:
        bnp.Mixture("y", kernel=kernels.LinearRegression(x[x > 11]), observed=y[x > 11])
    few = idata.isel(draw=slice(5))
    here, there = (bnp.density(few, [-2, 4], covariates=[12], model=m) for m in (model, other))
    np.testing.assert_allclose(there, here)
    here, there = (
        pm.compute_log_likelihood(few, model=m, extend_inferencedata=False, progressbar=False)["y"]
        for m in (model, other)
    )
    np.testing.assert_allclose(there, here[..., x > 11])
    with pytest.raises(ValueError, match="are not those of the fit"):
        bnp.labels(few, model=other)


def test_covariates_centred_in_the_graph_are_refused_for_new_rows():
    with pm.Model():
        x = pm.Data("x", [1.0, 2.0, 6.0])
        kernel = kernels.LinearRegression(x - x.mean(), b=1)
        bnp.Mixture("y", bnp.DirichletProcess(1), kernel, observed=[0.0, 1.0, 3.0])
        with pytest.raises(ValueError, match="combines the rows"):
            bnp.density(sample(10), [0.0], covariates={"x": [9.0]})


def test_floats_name_the_values_of_a_categorical_covariate():
    with pm.Model():
        kernel = kernels.LinearRegression(pd.Categorical([4, 6, 8, 8]), b=1)
        bnp.Mixture("y", bnp.DirichletProcess(1), kernel, observed=[0.0, 1.0, 3.0, 3.1])
        idata = sample(10)
        as_list, as_array = (bnp.density(idata, [3], covariates=x) for x in ([8], np.array([8.0])))
    assert as_list.equals(as_array)


def test_two_parts_can_each_learn_a_scale():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(20, 3)), columns=list("abc"))
    with pm.Model() as model:
        bnp.Mixture("y", kernel=kernels.Product({"c": kernels.LogNormal()}), observed=frame)
    assert sum(rv.name.endswith("_scale") for rv in model.free_RVs) == 2


def test_categorical_covariates_get_indicators():
    covariates = pd.DataFrame({"dose": [0.0, 1, 2, 3], "site": list("abca")})
    indicators = np.column_stack([np.ones(4), range(4), [0, 1, 0, 0], [0, 0, 1, 0]])
    named, plain = (kernels.LinearRegression(x, 0, 1, 2, 1) for x in (covariates, indicators))
    assert named.log_marginal([1, 3, 2, 4]) == pytest.approx(plain.log_marginal([1, 3, 2, 4]))
    names = list(named.name_atoms(np.ones((1, named.n_atom))))
    assert names == ["intercept", "slope[dose]", "slope[site, b]", "slope[site, c]", "sigma"]


def test_counts_are_drawn_as_integers_and_have_no_mass_elsewhere():
    with pm.Model():
        bnp.Mixture("y", PRIOR, kernels.Poisson(2, 0.5), observed=[0.0, 1, 7, 9])
        idata = sample(50)
        rows = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
        masses = bnp.density(idata, np.r_[-1, 0.5, 0:150])
    assert rows.posterior_predictive["y"].dtype == np.int64
    assert (masses[..., :2] == 0).all()
    np.testing.assert_allclose(masses.sum("point"), 1)


def test_a_table_is_simulated_without_data():
    parts = {("u", "v"): kernels.MvNormal(-9, 50, 50, 1), "flag": kernels.Bernoulli(900, 100)}
    variable = bnp.Mixture.dist(PRIOR, kernels.Product(parts), shape=200)
    rows = pm.draw(variable, random_seed=1, mode="FAST_COMPILE")
    np.testing.assert_allclose(rows.mean(axis=0), [-9, -9, 0.9], rtol=0.15)


def test_a_product_is_found_in_the_cache_by_another_process():
    kernel = TABLE_KERNEL.scaled_to(TABLE)
    code = (
        "import pickle, sys; from pymc_bnp._numba.snapshot import fingerprint; "
        "print(fingerprint(pickle.load(sys.stdin.buffer).routines))"
    )
    other = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(kernel), capture_output=True, check=True
    )
    assert other.stdout.decode().strip() == fingerprint(kernel.routines)


def test_a_notebooks_kernel_survives_pickling_and_follows_edits():
    """Its functions travel as copies, and the cache must not confuse two of the same name."""

    def define(factor):
        notebook = {"__name__": "__main__"}
        exec(NOTEBOOK.format(factor=factor), notebook)
        return notebook["Own"](1.0, 1.0)

    assert define(2).log_marginal([0, 3]) == 4
    assert pickle.loads(cloudpickle.dumps(define(5))).log_marginal([0, 3]) == 10


NOTEBOOK = """
from pymc_bnp.kernels import Poisson, jitable

@jitable
def factor():
    return {factor}

@jitable
def log_marginal(hyper, stats):
    return factor() * stats[1]

@jitable
def log_predictive(hyper, stats, x, out):
    for i in range(len(out)):
        out[i] = factor() * x[1, i]

class Own(Poisson):
    routines = Poisson.routines._replace(log_marginal=log_marginal, log_predictive=log_predictive)
"""
