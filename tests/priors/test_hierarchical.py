import pickle

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_bnp as bnp
from tests.mixture.fitting import build_kernel, build_prior
from tests.monte_carlo import assert_mean, reference

DP = bnp.DirichletProcess
CASES = {case["name"]: case for case in reference("groups")}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def prior_of(case):
    parts = {name: build_prior(part) for name, part in case["prior"].items()}
    return bnp.Hierarchical(case["groups"], **parts)


def kernel_of(case):
    return build_kernel(case["kernel"])


@each_case
def test_enumeration_matches_the_reference(case):
    exact = bnp.exact_mixture(prior_of(case), kernel_of(case), case["y"])
    assert exact.log_evidence == pytest.approx(case["log_evidence"], abs=1e-10)
    for name in "n_clusters_pmf", "similarity", "n_group_clusters_pmf", "group_similarity":
        if name in case:
            np.testing.assert_allclose(getattr(exact, name), case[name], atol=1e-6)
    at, densities = case["predictive"].values()
    np.testing.assert_allclose(exact.density(at), [densities[name] for name in "abc"])
    np.testing.assert_allclose(exact.density(at, "b"), densities["b"])
    np.testing.assert_allclose(exact.density(at, ["c", "a"]), [densities["c"], densities["a"]])
    np.testing.assert_allclose(exact.density(at, bnp.NEW_GROUP), densities["unseen"])
    assert exact.n_tables_pmf.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="group must be one of"):
        exact.density(at, "d")


@each_case
def test_the_number_of_clusters_and_the_draws_follow_the_reference(case):
    prior, pmf = prior_of(case), np.array(case["prior_n_clusters_pmf"])
    np.testing.assert_allclose(prior.n_clusters_pmf(), pmf, atol=1e-8)
    np.testing.assert_allclose(prior.n_clusters_pmf(7, most=2), pmf[:2], atol=1e-8)
    assert prior.expected_clusters() == pytest.approx(pmf @ np.arange(1, 8))
    labels = prior.sample_partition(size=(2, 10_000), random_seed=1)
    assert_mean(labels.max(axis=-1, keepdims=True) == np.arange(7), pmf)
    assert_mean(labels[..., 0] == labels[..., 2], prior.tie_probability())
    assert_mean(labels[..., 0] == labels[..., 6], prior.tie_probability(same_group=False))
    some = [0, 0, 1, 0, 0, 1, 1]
    assert_mean((labels == some).all(axis=-1), np.exp(prior.log_prob(some)))


GIBBS = [
    DP(0.7),
    bnp.PitmanYor(-0.1, 0.3),
    bnp.NormalizedStable(0.5),
    bnp.Gnedin(0.4),
    bnp.MixtureOfFiniteMixtures(stats.randint(1, 3), 2.0),
    bnp.NormalizedGeneralizedGamma(1.0, 0.25),
]


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from("abc"), min_size=1, max_size=4),
    st.sampled_from(GIBBS),
    st.sampled_from(GIBBS[:3]),
    st.sampled_from([None, *GIBBS]),
)
def test_three_ways_to_sum_over_the_tables_agree(groups, shared, within, across):
    prior, n = bnp.Hierarchical(groups, shared, within, across), len(groups)
    exact = bnp.exact_mixture(prior, bnp.kernels.NormalLocation(1, 0, 1e-7), np.zeros(n))
    chances = np.exp([prior.log_prob(labels) for labels in exact.partitions])
    np.testing.assert_allclose(exact.probabilities, chances, atol=1e-9)
    by_count = np.bincount(exact.partitions.max(axis=1), chances)
    np.testing.assert_allclose(prior.n_clusters_pmf(), by_count, atol=1e-9)
    assert chances.sum() == pytest.approx(1)


def test_the_calculus_holds_for_many_rows():
    groups = np.repeat(np.arange(41), [600, *[10] * 40])
    prior = bnp.Hierarchical(groups, bnp.PitmanYor(2, 0.3), DP(20))
    counts = prior.sample_partition(size=(2, 500), random_seed=1).max(axis=-1) + 1
    assert_mean(counts, prior.expected_clusters())
    assert_mean((counts - prior.expected_clusters()) ** 2, prior.std_clusters() ** 2)
    assert prior.log_prob(0 * groups) == pytest.approx(prior.n_clusters_logpmf()[0])


def test_a_seating_has_the_probability_of_its_parts():
    parts = bnp.Gnedin(0.5), bnp.PitmanYor(3, 0.2), DP(2)
    prior = bnp.Hierarchical(np.arange(200) % 23, *parts)
    labels, seating = prior.sample_seating(1)
    np.testing.assert_array_equal(np.bincount(seating.clusters, seating.sizes), np.bincount(labels))
    tables = [seating.sizes[seating.restaurants == each] for each in set(seating.blocks)]
    expected = prior.shared.log_prob(seating.clusters) + prior.across.log_prob(seating.blocks)
    expected += sum(map(prior.within.log_eppf, tables))
    assert prior.log_prob_seating(seating) == pytest.approx(expected)


def test_the_groups_measures_have_their_moments():
    prior = bnp.Hierarchical(["b", "a"], bnp.PitmanYor(1, 0.2), DP(1.5), DP(2))
    rng, uniform = np.random.default_rng(1), lambda rng, size: rng.random(size)
    draws = [prior.sample_measures(uniform, 1e-4, rng) for _ in range(1500)]
    assert all(draw["a"].atoms is draw["b"].atoms and draw["a"].leftover <= 1e-4 for draw in draws)
    a, b = (np.array([[draw[name].cdf(0.3) - 0.3 for draw in draws]]) for name in "ab")
    assert_mean(a, 0)
    assert_mean(a * a, prior.measure_variance(0.3))
    assert_mean(a * b, prior.measure_variance(0.3) * prior.measure_correlation())


LABELS = ["south", "north", "south", "east"]


@pytest.mark.parametrize(
    "groups",
    [
        LABELS,
        tuple(LABELS),
        np.array(LABELS),
        pd.Index(LABELS),
        pd.Series(LABELS, index=[9, 3, 5, 1], dtype="string"),
        pd.DataFrame({"region": LABELS}),
        pd.Categorical(LABELS),
        pl.Series(LABELS),
        pl.Series(LABELS, dtype=pl.Categorical),
        xr.DataArray(LABELS),
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_groups_are_read_as_users_hold_them(groups):
    prior = bnp.Hierarchical(groups)
    assert prior.levels.tolist() == ["east", "north", "south"]
    assert prior.codes.tolist() == [2, 1, 2, 0]


def test_groups_keep_their_names_types_and_order():
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"])
    levels = bnp.Hierarchical(pd.Series(sizes, name="size")).levels
    assert (levels.name, levels.tolist()) == ("size", ["small", "large"])
    assert bnp.Hierarchical(["010", "10", "1"]).levels.tolist() == ["010", "1", "10"]
    assert bnp.Hierarchical(pd.array([10, -2, 10], "Int64")).levels.tolist() == [-2, 10]
    assert bnp.Hierarchical([("a", 2), ("a", 1)]).codes.tolist() == [1, 0]
    assert bnp.Hierarchical([1, "1"]).codes.tolist() == [0, 1]
    assert pickle.loads(pickle.dumps(bnp.NEW_GROUP)) is bnp.NEW_GROUP


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a", None], "no label in row 1"),
        (["a", np.nan], "no label in row 1"),
        (pd.Series([1, None], index=["x", "y"], dtype="Int64"), "no label in row y"),
        (pl.Series(["a", None]), "no label in row 1"),
        (np.ma.masked_equal([1, 2], 2), "no label in row 1"),
        ([], "no rows"),
        (3, "one label for each row"),
        (np.zeros((3, 2)), "one label for each row"),
        ([[1, 2], [3, 4]], "one label for each row"),
        ("school", "not the name of a column"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bnp.Hierarchical(groups)


def test_parts_and_uses_that_do_not_exist_are_refused():
    prior = bnp.Hierarchical(range(9), DP(1), bnp.PitmanYor(1, 0.5), DP(1))
    for name, part in [("shared", prior), ("across", 1.0), ("within", bnp.Gnedin(0.5))]:
        with pytest.raises(TypeError, match=f"{name} must be a"):
            bnp.Hierarchical(LABELS, **{name: part})
    with pm.Model():
        with pytest.raises(TypeError, match=r"not pm\.Data"):
            bnp.Hierarchical(pm.Data("group", [0, 1]))
        with pytest.raises(TypeError, match="StickBreaking needs"):
            bnp.StickBreaking("w", prior)
    one_group = bnp.Hierarchical([0] * 90, prior.shared, prior.within)
    for call, message in [
        (bnp.Hierarchical(LABELS).n_clusters_pmf, "needs both shared and within"),
        (prior.n_clusters_pmf, "out of reach for 9"),
        (lambda: prior.sample_partition(5), "groups has 9 labels"),
        (lambda: prior.log_eppf([8, 1]), "depends on the rows' groups"),
        (lambda: prior.predictive([8, 1]), "depends on the rows' groups"),
        (lambda: prior.expected_discoveries([8, 1], 3), "depends on the rows' groups"),
        (lambda: prior.sample_measure(stats.norm()), "sample_measures"),
        (lambda: one_group.log_prob(np.arange(90) % 9), "out of reach"),
        (lambda: bnp.exact_mixture(prior, bnp.kernels.Normal(), range(9)), "the limit is 8"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
