"""Any column given any others, against the exact posterior predictive law of a small table."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import pymc_bnp as bnp
from pymc_bnp import kernels
from tests.monte_carlo import assert_mean
from tests.posterior.fits import KAPPA, MU, NU, PSI, TABLE, TABLE_KERNEL, TABLE_PRIOR, sample


def cluster_predictive(members, row):
    """The density of a row's known values, as the next of a cluster: by the textbook."""
    y, n = members[["a", "b", "c"]].to_numpy(), len(members)
    kappa, total = KAPPA + n, KAPPA * MU + y.sum(axis=0)
    psi = PSI + y.T @ y + KAPPA * np.outer(MU, MU) - np.outer(total, total) / kappa
    df, density = NU + n - 2, 1.0
    if known := [j for j, name in enumerate("abc") if name in row]:
        shape = psi[np.ix_(known, known)] * (kappa + 1) / (kappa * df)
        law = stats.multivariate_t(total[known] / kappa, shape, df)
        density *= law.pdf([row["abc"[j]] for j in known])
    if "visits" in row:
        density *= stats.nbinom.pmf(row["visits"], 2 + members["visits"].sum(), (1 + n) / (2 + n))
    if "ward" in row:
        density *= (0.7 + (members["ward"] == row["ward"]).sum()) / (2.1 + n)
    return density


@pytest.fixture(scope="module")
def predictive():
    """Sums over the 52 partitions, as a weight for each set of rows that a new one may join."""
    exact, weights = bnp.exact_mixture(TABLE_PRIOR, TABLE_KERNEL, TABLE), {}
    for labels, chance in zip(exact.partitions, exact.probabilities, strict=True):
        blocks = [tuple(np.flatnonzero(labels == k)) for k in np.unique(labels)]
        for block in [*blocks, ()]:
            seats = len(block) - 0.2 if block else 1 + 0.2 * len(blocks)
            weights[block] = weights.get(block, 0) + chance * seats / 6
    clusters = [(weight, TABLE.iloc[list(block)]) for block, weight in weights.items()]
    return lambda **row: sum(w * cluster_predictive(members, row) for w, members in clusters)


@pytest.mark.parametrize(
    "row", [{"b": 0.4}, {"c": 0.5, "a": 9.0}, {"visits": 3}, {"ward": "west", "b": 2.0}], ids=str
)
def test_some_columns_have_their_exact_marginal(table_idata, predictive, row):
    assert_mean(bnp.density(table_idata, row), predictive(**row))


@pytest.mark.parametrize(
    ("asked", "known"),
    [
        ({"b": 1.0}, {"a": 1.5}),
        ({"a": -1.0, "visits": 0}, {"c": 0.2, "ward": "east"}),
        ({"ward": "north"}, {"visits": 5}),
    ],
    ids=str,
)
def test_a_conditional_density_is_exact(table_idata, predictive, asked, known):
    """Each draw's conditional, times its own density of what is given, is its joint density."""
    joint = (
        bnp.density(table_idata, asked, given=known).values * bnp.density(table_idata, known).values
    )
    assert_mean(joint, predictive(**asked, **known))
    np.testing.assert_allclose(joint, bnp.density(table_idata, asked | known))


GRID = np.sinh(np.linspace(-6, 6, 3001))
KNOWN = [None, {"a": 1.5}, {"c": -0.5, "a": 0.0, "visits": 2}, {"a": 40.0, "ward": "east"}]


@pytest.mark.parametrize("known", KNOWN, ids=str)
def test_every_summary_follows_from_the_conditional_density(few, known):
    """Far from the data, the base measure's t law decides."""
    about = {"column": "b", "given": known}
    heights = bnp.density(few, GRID, **about).values
    areas = integrate.cumulative_simpson(heights, x=GRID, initial=0)
    np.testing.assert_allclose(bnp.cdf(few, GRID, **about), areas, atol=1e-5)
    np.testing.assert_allclose(bnp.survival(few, GRID, **about), 1 - areas, atol=1e-5)
    hazards = bnp.hazard(few, 0.0, **about)[..., 0]
    np.testing.assert_allclose(hazards, heights[..., 1500] / (1 - areas[..., 1500]), rtol=1e-4)
    medians = np.apply_along_axis(lambda area: np.interp(0.5, area, GRID), -1, areas)
    np.testing.assert_allclose(bnp.quantile(few, 0.5, **about)[..., 0], medians, atol=1e-3)
    first, second = (integrate.simpson(heights * GRID**power, x=GRID) for power in (1, 2))
    np.testing.assert_allclose(bnp.mean(few, **about), first, atol=1e-4)
    np.testing.assert_allclose(bnp.variance(few, **about), second - first**2, rtol=1e-3)
    lived = integrate.simpson(heights * GRID.clip(0, 2), x=GRID)
    np.testing.assert_allclose(bnp.restricted_mean(few, 2, **about), lived, atol=1e-4)


def test_summaries_of_a_count(few):
    about, counts = {"column": "visits", "given": {"b": 2.0}}, np.arange(150)
    masses = bnp.density(few, counts, **about).values
    np.testing.assert_allclose(bnp.cdf(few, counts, **about), masses.cumsum(-1))
    np.testing.assert_allclose(bnp.mean(few, **about), masses @ counts)
    np.testing.assert_allclose(
        bnp.variance(few, **about), masses @ counts**2 - (masses @ counts) ** 2
    )
    np.testing.assert_array_equal(
        bnp.quantile(few, 0.7, **about)[..., 0], (masses.cumsum(-1) < 0.7).sum(-1)
    )
    for fraction in np.arange(10) + 0.25:
        limits = [3, fraction, 100]
        expected = masses @ np.minimum.outer(counts, limits)
        np.testing.assert_allclose(bnp.restricted_mean(few, limits, **about), expected, atol=1e-3)
    hazards = bnp.hazard(few, {"visits": [2]}, given={"b": 2.0})[..., 0]
    np.testing.assert_allclose(hazards, masses[..., 2] / masses[..., 2:].sum(-1))


def test_each_row_may_be_given_other_columns(few):
    rows = pd.DataFrame(
        {"a": [1.0, np.nan, 2.0, np.nan], "c": [0.0, 0.5, np.nan, np.nan]}, list("pqrs")
    )
    together = bnp.quantile(few, [0.2, 0.9], column="b", given=rows)
    assert together.dims == ("chain", "draw", "point", "quantile")
    for name, row in rows.iterrows():
        alone = bnp.quantile(few, [0.2, 0.9], column="b", given=row.dropna().to_dict())
        np.testing.assert_allclose(together.sel(point=name), alone, atol=1e-5)


def test_points_are_labelled_by_what_varies(few):
    assert bnp.density(few, column="ward")["point"].values.tolist() == ["east", "north", "west"]
    chances = bnp.density(few, "west", column="ward", given={"a": [-1.0, 2.0]})
    assert chances["point"].values.tolist() == [-1, 2]
    means = bnp.mean(few, column="b", given={"a": [-1.0, 2.0], "ward": "west"})
    assert means["point"].values.tolist() == [-1, 2]
    by_series = bnp.density(few, TABLE, column="b", given=TABLE["a"])
    assert by_series["point"].values.tolist() == list(TABLE.index)
    np.testing.assert_array_equal(
        by_series, bnp.density(few, TABLE["b"], column="b", given=TABLE[["a"]])
    )


def test_the_default_grid_goes_whole_to_each_row(few):
    """Three rows and three categories must not be paired."""
    rows = {"a": [-1.0, 0.5, 2.0]}
    chances, modes = (
        bnp.density(few, column="ward", given=rows),
        bnp.n_modes(few, column="b", given=rows),
    )
    assert chances.dims == ("chain", "draw", "row", "point")
    for a in rows["a"]:
        alone = bnp.density(few, column="ward", given={"a": a})
        np.testing.assert_allclose(chances.sel(row=a), alone)
        assert (modes.sel(point=a) == bnp.n_modes(few, column="b", given={"a": a})).all()


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"column": "d"}, "column: 'd' is not one of"),
        ({"column": "b", "given": {"d": 1}}, "given: 'd' is not one of"),
        ({"column": "b", "given": {"b": 1}}, "both asked about and given"),
        ({"column": "b", "given": {"ward": "south"}}, "given has 'south'"),
        ({"column": "b", "given": {"visits": -1}}, "no cluster can give"),
        ({"column": "b", "given": {"a": [1, 2, 3]}}, "equally many"),
        ({"column": "b", "given": {"a": [1, 2], "c": [1, 2, 3]}}, "given must hold columns of one"),
        ({"column": "b", "given": [1.0]}, "given must be a dict"),
        ({"given": TABLE[:1]}, "given holds every column"),
        ({"column": "ward"}, "not one of"),
        ({"colum": "b"}, "Unexpected keyword argument 'colum'"),
    ],
)
def test_a_bad_question_is_refused(few, about, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bnp.cdf(few, [0.0, 1.0], **about)


def test_a_summary_of_one_column_asks_which(few):
    with pytest.raises(ValueError, match="Name one with column="):
        bnp.mean(few)
    with pytest.raises(ValueError, match="'ward' holds categories"):
        bnp.quantile(few, 0.5, column="ward")
    with pytest.raises(ValueError, match="lacks the columns"):
        bnp.density(few, {"a": 1.0, "bb": 2.0})


@pytest.mark.parametrize("a", [1.5, 40.0])
def test_new_rows_are_completed_from_their_conditional_law(table_idata, a):
    rows = pd.DataFrame({"a": np.full(20, a), "c": [0.5, np.nan] * 10})
    drawn = bnp.impute(table_idata, rows)
    assert drawn["c_row"].values.tolist() == list(range(1, 20, 2))
    for first in 0, 1:
        known, own = rows.iloc[first].dropna().to_dict(), slice(first, None, 2)
        for cut in 0.3 * a, 0.8 * a:
            below = bnp.cdf(table_idata, cut, column="b", given=known).values
            assert_mean(((drawn["b"].values[..., own] <= cut) - below).mean(-1), 0)
        chance = bnp.density(table_idata, "west", column="ward", given=known).values
        assert_mean(((drawn["ward"].values[..., own] == "west") - chance).mean(-1), 0)


def test_completed_frames_look_like_the_data(table_idata):
    rows = TABLE.drop(columns="visits").assign(note="kept")
    rows.loc["w", ["ward", "b"]] = np.nan
    frames = bnp.complete(table_idata, rows, n=3.0)
    assert len({frame.loc["w", "b"] for frame in frames}) == 3
    for frame in frames:
        assert frame.notna().all(axis=None)
        assert frame[TABLE.columns].dtypes.equals(TABLE.dtypes)
        pd.testing.assert_frame_equal(frame[rows.columns].drop("w"), rows.drop("w"))
    pd.testing.assert_frame_equal(bnp.complete(table_idata)[0], TABLE)


def test_predictive_draws_keep_their_names(few):
    new = bnp.sample_new_rows(few, 4, given={"ward": "north"}, random_seed=1)["t"]
    assert new["t_dim_1"].values.tolist() == list(TABLE.columns)
    assert (bnp.to_frame(new)["ward"] == "north").all()
    some = bnp.sample_new_rows(few, column=["ward", "a"], random_seed=1)["t"]
    assert bnp.to_frame(some).dtypes.equals(TABLE[["ward", "a"]].dtypes)
    drawn = pm.sample_posterior_predictive(few, progressbar=False, random_seed=1)
    frame = bnp.to_frame(drawn.posterior_predictive["t"])
    assert frame.dtypes.equals(TABLE.dtypes)
    by_name = drawn.posterior_predictive["t"].sel(t_dim_1="c")
    np.testing.assert_array_equal(frame["c"], by_name.values.ravel())


def test_the_exported_measure_gives_the_density(few):
    known = {"visits": 3}
    atoms = bnp.mixing_measure(few, given=known)
    np.testing.assert_allclose(atoms["weight"].groupby(["chain", "draw"]).sum(), 1)
    assert (atoms["size"].groupby(["chain", "draw"]).sum() == 5).all()
    heights = pd.Series(stats.norm.pdf(0.4, atoms["mu[b]"], atoms["sigma[b]"]), atoms.index)
    heights = heights.fillna(cluster_predictive(TABLE[:0], {"b": 0.4}))
    summed = (atoms["weight"] * heights).groupby(["chain", "draw"]).sum()
    np.testing.assert_allclose(
        summed, bnp.density(few, 0.4, column="b", given=known).values.ravel()
    )


def test_prior_draws_average_to_the_base_measure():
    with pm.Model():
        kernel = kernels.NormalLocation(pm.Deterministic("s", 1 + pm.Bernoulli("wide", 0.5)), 0, 1)
        bnp.Mixture("y", bnp.DirichletProcess(pm.Gamma("alpha", 2, 2)), kernel, observed=[5.0, 6])
        prior = pm.sample_prior_predictive(1000, random_seed=1)
        at = np.array([0.0, 3.0])
        expected = (stats.norm.pdf(at, 0, np.sqrt(2)) + stats.norm.pdf(at, 0, np.sqrt(5))) / 2
        assert_mean(bnp.density(prior, at, prior=True), expected)
        with pytest.raises(ValueError, match="prior=True"):
            bnp.density(prior, at)


@settings(max_examples=25, deadline=None)
@given(st.integers(1, 5), st.integers(0, 1000))
def test_mv_normal_conditions_on_any_pattern_of_gaps(d, seed):
    rng = np.random.default_rng(seed)
    root, rows, column = rng.normal(size=(d, d + 2)), rng.normal(size=(6, d)), rng.integers(d)
    kernel = kernels.MvNormal(rng.normal(size=d), 0.5, d + 3.0, root @ root.T)
    atoms = kernel.draw_atoms(np.zeros((3, kernel.n_stats)), rng)
    rows[rng.random(rows.shape) < 0.4] = np.nan
    rows[:, column], known = 0.3, rows.copy()
    known[:, column] = np.nan
    whole, part = kernel.points(rows), kernel.points(known)
    law, prior = (
        kernel.law(atoms, column, known),
        kernel.prior_law(kernel.hyper[None], column, known),
    )
    np.testing.assert_allclose(
        stats.norm.logpdf(0.3, law.centre, law.scale),
        kernel.log_densities(atoms, whole) - kernel.log_densities(atoms, part),
        atol=1e-7,
    )
    np.testing.assert_allclose(
        stats.t.logpdf(0.3, prior.nu, prior.centre, prior.scale)[0],
        kernel.log_predictive(whole) - kernel.log_predictive(part),
        atol=1e-7,
    )


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.DiagonalNormal([0, 1], 2, 9, [1, 3]),
        kernels.LogNormal([0, 1], 2, 9, [1, 0.5]),
        kernels.Exponential([1, 12], [1, 2]),
        kernels.Poisson([1, 3], [1, 2], exposure=[[1, 2.5]]),
        kernels.Binomial([1, 3], [1, 2], n=[[2, 7]]),
    ],
    ids=lambda kernel: type(kernel).__name__,
)
def test_the_second_column_s_law_matches_its_draws(kernel):
    rng, nothing = np.random.default_rng(0), np.full((1, 2), np.nan)
    atoms = kernel.draw_atoms(np.zeros((20_000, kernel.n_stats)), rng)
    drawn = kernel.sample(atoms, rng)[:, 1:]
    cut = np.median(drawn, keepdims=True)
    for law in kernel.law(atoms, 1, nothing), kernel.prior_law(kernel.hyper[None], 1, nothing):
        below = np.exp(law.log_tail(cut, False))
        assert_mean(((drawn <= cut) - below)[None], 0)
        mean, variance = law.moments()
        if np.isfinite(mean).all():
            assert_mean(np.hstack([drawn - mean, (drawn - mean) ** 2 - variance])[None], 0)


def test_only_the_columns_in_question_need_covariates():
    parts = {
        "a": kernels.Normal(0, 1, 3, 1),
        "visits": kernels.Poisson(2.0, 1.0, exposure=np.arange(1.0, 6)),
        ("yes", "no"): kernels.Multinomial(1.0),
    }
    with pm.Model():
        table = TABLE[["a", "visits"]].assign(yes=1, no=2)
        bnp.Mixture("t", TABLE_PRIOR, kernels.Product(parts), observed=table)
        idata = sample(5)
        at_any_exposure = bnp.density(idata, 0, column="a", covariates=7)
        np.testing.assert_allclose(bnp.density(idata, 0, column="a"), at_any_exposure)
        with pytest.raises(ValueError, match="needs them"):
            bnp.mean(idata, column="a", given={"visits": 2})
        with pytest.raises(ValueError, match=r"\['yes', 'no'\] of a Multinomial go together"):
            bnp.mean(idata, column="a", given={"yes": 2})


def test_a_moment_that_does_not_exist_is_infinite():
    with pm.Model():
        bnp.Mixture("y", TABLE_PRIOR, kernels.Exponential(1.5, 1.0), observed=[0.5, 1, 4])
        prior = pm.sample_prior_predictive(10, random_seed=1)
        assert np.isfinite(bnp.mean(prior, prior=True)).all()
        with pytest.warns(UserWarning, match="variance does not exist in 100% of the draws"):
            assert np.isposinf(bnp.variance(prior, prior=True)).all()
        assert np.isfinite(bnp.variance(prior, prior=True, estimator="occupied")).all()


@pytest.fixture(scope="module")
def several_outcomes():
    """Prior draws serve as well as any for identities that hold draw by draw."""
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=5)
        level = bnp.Atoms("level", pm.Normal.dist(0, 1), partition=z)[z]
        pm.Normal("a", 3 * level, 0.5, observed=TABLE["a"])
        pm.Poisson("visits", pm.math.exp(1 + level), observed=TABLE["visits"])
        wild = pm.Cauchy("wild", level, 1, observed=TABLE["c"])
        pm.Normal("b", level + wild, 1, observed=TABLE["b"])
        return model, pm.sample_prior_predictive(6, random_seed=1)


@pytest.mark.parametrize("column", ["a", "visits"])
def test_a_partition_s_variables_are_its_columns(several_outcomes, column):
    model, draws = several_outcomes
    atoms = bnp.mixing_measure(draws, prior=True, model=model)
    laws = {
        "a": stats.norm(3 * atoms["level"], 0.5),
        "visits": stats.poisson(np.exp(1 + atoms["level"])),
    }
    known = {"visits": 4} if column == "a" else {"a": 1.0}
    weights = atoms["weight"] * (laws["visits"].pmf(4) if column == "a" else laws["a"].pdf(1.0))

    def average(values):
        return ((weights * values).groupby("draw").sum() / weights.groupby("draw").sum()).values

    about, law = {"column": column, "given": known, "prior": True, "model": model}, laws[column]
    heights = law.pdf(2) if column == "a" else law.pmf(2)
    np.testing.assert_allclose(bnp.density(draws, 2, **about).squeeze(), average(heights))
    np.testing.assert_allclose(bnp.cdf(draws, 2, **about).squeeze(), average(law.cdf(2)))
    mean = average(law.mean())
    np.testing.assert_allclose(bnp.mean(draws, **about)[0], mean, atol=1e-3)
    variance = average(law.var() + law.mean() ** 2) - mean**2
    np.testing.assert_allclose(bnp.variance(draws, **about)[0], variance, rtol=1e-3)


def test_the_limits_of_a_partition_are_named(several_outcomes):
    model, draws = several_outcomes
    with model, pytest.raises(ValueError, match="b depends on wild"):
        bnp.density(draws, 0.0, column="a", given={"b": 1.0}, prior=True)
    with model, pytest.warns(UserWarning, match="mean does not exist"):
        assert bnp.mean(draws, column="wild", prior=True).isnull().all()
