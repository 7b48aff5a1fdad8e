"""Draws of partitions, sequences and measures, against their exact laws."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.scalar.peaks import Peaks
from tests.priors import cases
from tests.priors.cases import ALL, CONSISTENT, assert_independent_mean, build, enumerated


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.mark.parametrize("name", ALL)
def test_partitions_follow_the_eppf(name):
    labels, probabilities = enumerated(name, 4)
    count = 300 if "levy" in name else 3000 if name.startswith("by-") else 40_000
    draws = build(name).sample_partition(4, size=count, random_seed=1)
    matches = (draws[:, None] == labels).all(axis=2)
    assert matches.any(axis=1).all()
    assert_independent_mean(matches, probabilities)


@pytest.mark.parametrize("name", ["pitman-yor", "generalized-gamma", "gnedin", "gibbs"])
def test_long_partitions(name):
    draws = build(name).sample_partition(600, size=1000, random_seed=2)
    assert_independent_mean(draws.max(axis=1) + 1, build(name).expected_clusters(600))
    assert_independent_mean(draws[:, [0, 300]] == draws[:, [599]], build(name).tie_probability())


@pytest.mark.parametrize("prior", [bnp.DirichletProcess(5), bnp.PitmanYor(1, 0.8)], ids=str)
def test_a_million_labels_are_in_order_of_appearance(prior):
    labels = prior.sample_partition(10**6, random_seed=3)
    assert labels.min() == labels[0] == 0
    assert np.diff(np.maximum.accumulate(labels)).max() == 1


@pytest.mark.parametrize("name", ALL)
def test_shapes_and_seeds(name):
    prior = build(name)
    assert prior.sample_partition(1).tolist() == [0]
    assert prior.sample_partition(3, size=0).shape == (0, 3)
    first, second = (prior.sample_partition(6, size=(2, 3), random_seed=4) for _ in range(2))
    assert first.shape == (2, 3, 6)
    assert np.array_equal(first, second)


@pytest.mark.parametrize("sizes", [[], [3, 1]], ids=["prior", "posterior"])
@pytest.mark.parametrize("name", CONSISTENT)
def test_weights_give_the_law_of_the_next_items(name, sizes, rng):
    prior, k = build(name), len(sizes)
    features = []
    for _ in range(300 if "levy" in name else 800):
        weights, leftover = prior.sample_weights(sizes, rng)
        assert weights.sum() + leftover == pytest.approx(1)
        old, fresh = weights[:k], weights[k:]
        features.append([*old, *old**2, fresh.sum() + leftover, (fresh**3).sum()])

    def chance(added):
        return np.exp(prior.log_eppf(np.append(sizes, 0) + added) - prior.log_eppf(sizes))

    *joins, opens = np.eye(k + 1)
    assert_independent_mean(
        features, [*map(chance, [*joins, *(2 * np.array(joins)), opens, 3 * opens])]
    )


def test_weights_of_a_gibbs_type_are_right_beyond_two_moments(rng):
    prior = build("gibbs")
    draws = [prior.sample_weights([], rng) for _ in range(800)]
    # The chance that the 31st item is new.
    chances = [w @ (1 - w) ** 30 + leftover for w, leftover in draws]
    assert_independent_mean(chances, np.diff(prior.expected_clusters([30, 31]))[0])


@pytest.mark.parametrize("name", ["dirichlet", "generalized-gamma", "levy", "gibbs"])
def test_atoms_left_out_are_finer_than_the_tolerance(name, rng):
    prior = build(name)
    draws = [prior.sample_weights_to(1e-3, [], rng) for _ in range(10)]
    assert all(leftover <= 1e-3 for _, leftover in draws)
    squares = [(prior.sample_weights([], rng, 0.01)[0] ** 2).sum() for _ in range(300)]
    assert_independent_mean(squares, prior.tie_probability())


def test_weights_keep_the_place_of_empty_blocks(rng):
    weights, _ = build("dirichlet").sample_weights([0, 9000, 0, 0, 1000], rng)
    assert weights[:5] == pytest.approx([0, 0.9, 0, 0, 0.1], abs=0.02)


def test_a_finite_measure_is_drawn_whole(rng):
    draws = [build("bounded-components").sample_weights_to(1e-12, [], rng) for _ in range(600)]
    assert all(leftover == 0 for _, leftover in draws)
    assert_independent_mean(np.array([[len(w)] for w, _ in draws]) == [2, 3, 4], np.full(3, 1 / 3))


@pytest.mark.parametrize("name", ["levy", "bounded-levy"])
def test_latent_urn_leaves_the_partition_law_unchanged(name, rng):
    labels, probabilities = enumerated(name, 3)
    starts = labels[rng.choice(len(labels), 300, p=probabilities)]
    laws = [cases.law_of(build(name).urn(np.bincount(z), 3, rng), labels) for z in starts]
    assert_independent_mean(laws, probabilities)


@pytest.mark.parametrize(("n", "k"), [(0, 0), (5, 5), (40, 3)])
@pytest.mark.parametrize("name", ["poisson-components", "heavy-components", "gnedin"])
def test_draws_of_the_number_of_components(name, n, k, rng):
    cuts = np.array([1, 3, 4, 6, 20, 1000, 5000, 100_000])
    cdf = np.minimum(build(name).n_components_pmf(n, k, np.arange(cuts[-1] + 1)).cumsum(), 1)
    draws = build(name).sample_n_components(n, k, rng, size=50_000)
    assert_independent_mean(draws[:, None] <= cuts, cdf[cuts])
    assert build(name).sample_n_components(n, k, rng) >= max(k, 1)


def test_rejection_sampler_is_exact(rng):
    shapes = np.tile([0.05, 1.0, 1e4], 6000)
    draws = Peaks(lambda t, shape: shape * t - np.exp(t), 0.0, shapes).sample(rng)
    levels = special.gammainc(shapes, np.exp(draws)).reshape(-1, 3, 1)
    cuts = np.linspace(0.1, 0.9, 9)
    assert_independent_mean(levels < cuts, cuts)


@pytest.mark.parametrize(
    "base",
    [stats.norm(2, 1), pm.Normal.dist(2, 1), lambda rng, size: rng.normal(2, 1, size)],
    ids=["scipy", "pymc", "function"],
)
def test_urn_sequences(base, interpreted):
    prior = build("pitman-yor")
    draws = prior.sample_sequence(5, base, size=3000, random_seed=5)
    assert_independent_mean(draws, 2.0)
    assert_independent_mean(draws[:, 1] == draws[:, 4], prior.tie_probability())
    assert len(np.unique(draws[:, 0])) == 3000


def test_urn_sequences_of_vectors_and_words():
    prior = bnp.DirichletProcess(1e-9)
    assert prior.sample_sequence(4, stats.multivariate_normal([0, 0]), random_seed=1).shape == (
        4,
        2,
    )
    words = prior.sample_sequence(4, lambda rng, size: rng.choice(["a", "b"], size), random_seed=1)
    assert len(set(words)) == 1


def test_dirichlet_measure_has_beta_marginals(rng):
    prior, base = bnp.DirichletProcess(3.0), stats.uniform()
    measures = [prior.sample_measure(base, 1e-9, rng) for _ in range(1500)]
    assert max(measure.leftover for measure in measures) <= 1e-9
    levels = stats.beta(0.9, 2.1).cdf([measure.cdf([0.3]) for measure in measures])
    assert_independent_mean(levels < [0.1, 0.5, 0.9], [0.1, 0.5, 0.9])


@pytest.mark.parametrize("prior", [bnp.PitmanYor(1, 0.9), bnp.NormalizedGeneralizedGamma(1, 0.9)])
def test_an_unreachable_leftover_is_refused(prior, monkeypatch):
    monkeypatch.setattr("pymc_bnp.priors.base.MAX_MEASURE_ATOMS", 10_000)
    with pytest.raises(ValueError, match=r"leftover=0\.001 is out of reach"):
        prior.sample_measure(stats.norm(), random_seed=1)


@pytest.mark.parametrize("name", ["negative-concentration", "bounded-components", "gnedin"])
def test_gibbs_weights_of_a_named_prior_give_its_measure(name, rng):
    named = build(name)
    prior = bnp.GibbsType(named.discount, lambda n, k: named._log_v(n, np.array([k]))[0])
    draws = np.array([prior.sample_weights([2, 1], rng)[0][:2] for _ in range(60)])
    assert_independent_mean(draws, named.predictive([2, 1])[:2])
