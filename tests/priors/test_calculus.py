"""Exact quantities, against reference values, enumeration and each other."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.exact import check_addition_rule
from pymc_bnp.priors import Prior
from tests.monte_carlo import reference
from tests.priors import cases
from tests.priors.cases import ALL, CONSISTENT, NAMED, build, enumerated, from_reference

REFERENCE = reference("priors")
DIRICHLET, PITMAN_YOR, _, STABLE, GENERALIZED_GAMMA, _, GNEDIN = REFERENCE


def assert_matches(prior, case, large=True):
    for entry in case["log_eppf"]:
        assert prior.log_eppf(entry["sizes"]) == pytest.approx(entry["value"], abs=1e-8, rel=0)
    law = case["n_clusters"]
    assert_allclose(prior.n_clusters_pmf(law["n"]), law["pmf"], rtol=1e-8)
    mean = np.arange(1, law["n"] + 1) @ law["pmf"]
    assert prior.expected_clusters(law["n"]) == pytest.approx(mean, rel=1e-8)
    if large:
        law = case["n_clusters_log_pmf"]
        found = prior.n_clusters_logpmf(law["n"])[np.array(law["k"]) - 1]
        assert_allclose(found, law["value"], atol=1e-8, rtol=0)


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["prior"]["prior"])
def test_reference_values(case):
    assert_matches(from_reference(case["prior"]), case)


@pytest.mark.parametrize(
    ("prior", "case"),
    [
        (bnp.PitmanYor(1.0, 0.0), DIRICHLET),
        (bnp.PitmanYor(1.0, 1e-12), DIRICHLET),
        (bnp.PitmanYor(0.0, 0.4), STABLE),
        (bnp.NormalizedGeneralizedGamma(1.0, 0.0, 3.0), DIRICHLET),
        (bnp.NormalizedGeneralizedGamma(1.0, 1e-12, 3.0), DIRICHLET),
        (bnp.NormalizedGeneralizedGamma(2.0, 0.4, 0.0), STABLE),
        (bnp.NormalizedGeneralizedGamma(2.0, 0.4, 1e-30), STABLE),
        (bnp.NormalizedGeneralizedGamma(0.5, 0.5, 4.0), GENERALIZED_GAMMA),
        (bnp.GibbsType(0.25, cases.pitman_yor_log_v(1.0, 0.25)), PITMAN_YOR),
        (bnp.MixtureOfFiniteMixtures(stats.betanbinom(1, 0.5, 0.5, loc=1), 1.0), GNEDIN),
        (bnp.ProductPartition(math.lgamma, log=True, by_size=True), DIRICHLET),
    ],
    ids=lambda value: type(value).__name__,
)
def test_limits_and_special_cases(prior, case):
    assert_matches(prior, case, large=prior.consistent)


@pytest.mark.parametrize(
    ("density", "case"),
    [
        (lambda x: math.exp(-x) / x, DIRICHLET),
        (cases.generalized_gamma_density(0.5, 1.0), GENERALIZED_GAMMA),
        (cases.generalized_gamma_density(0.4, 0.0), STABLE),
    ],
)
def test_levy_measures_give_the_named_processes(density, case):
    assert_matches(bnp.NormalizedLevy(density), case, large=False)


@pytest.mark.parametrize(("mass", "sigma"), [(1e-3, 0.0), (1e4, 0.0), (1.0, 0.99), (0.01, 0.01)])
def test_levy_quadrature_at_extremes(mass, sigma):
    levy = bnp.NormalizedLevy(cases.generalized_gamma_density(sigma, 1.0), mass)
    named = bnp.NormalizedGeneralizedGamma(mass, sigma, 1.0)
    for sizes in [3, 1, 1], [100_000, 500, 1]:
        assert levy.log_eppf(sizes) == pytest.approx(named.log_eppf(sizes), rel=1e-9, abs=1e-7)


@pytest.mark.parametrize("name", ALL)
def test_law_of_the_number_of_clusters_matches_enumeration(name):
    labels, probabilities = enumerated(name, 5)
    pmf, k = np.bincount(labels.max(axis=1), probabilities), np.arange(1, 6)
    assert probabilities.sum() == pytest.approx(1, abs=1e-8)
    assert_allclose(build(name).n_clusters_pmf(5), pmf, atol=1e-8)
    assert build(name).expected_clusters(5) == pytest.approx(pmf @ k)
    assert build(name).std_clusters(5) == pytest.approx(np.sqrt(pmf @ k**2 - (pmf @ k) ** 2))
    assert_allclose(build(name).n_clusters_pmf(1), [1])


@pytest.mark.parametrize("name", NAMED)
def test_law_of_the_number_of_clusters_among_ten_thousand(name):
    prior, k = build(name), np.arange(1, 10_001)
    pmf = prior.n_clusters_pmf(10_000)
    assert pmf.sum() == pytest.approx(1, abs=1e-8)
    assert prior.expected_clusters(10_000) == pytest.approx(pmf @ k, rel=1e-8)
    if prior.has_closed_form:
        assert prior.std_clusters(1e4) == pytest.approx(np.sqrt(pmf @ (k - pmf @ k) ** 2), rel=1e-8)


def test_means_among_a_million():
    harmonic = 2 * (special.digamma(10**6 + 2) - special.digamma(2))
    assert bnp.DirichletProcess(2).expected_clusters(10**6) == pytest.approx(harmonic, rel=1e-12)
    exact = special.poch(10**6 + 1, 0.5) / (0.5 * special.gamma(1.5)) - 2
    assert bnp.PitmanYor(1, 0.5).expected_clusters(10**6) == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize(
    ("name", "n"),
    [
        ("dirichlet", 1e18),
        ("pitman-yor", 1e12),
        ("stable", 1e6),
        ("gnedin", 1e6),
        ("poisson-components", 1e9),
    ],
)
def test_growth(name, n):
    prior = build(name)
    assert prior.expected_clusters(n) == pytest.approx(prior.asymptotic_clusters(n), rel=0.01)
    assert np.all(np.diff(prior.expected_clusters([1, 10, 100, n])) > 0)


def test_growth_of_the_generalized_gamma_process():
    # The next term is a constant, which cancels in a difference.
    prior, n = bnp.NormalizedGeneralizedGamma(0.7, 0.5, 2.0), [1000, 4000]
    assert_allclose(
        np.diff(prior.expected_clusters(n)), np.diff(prior.asymptotic_clusters(n)), 0.01
    )


@pytest.mark.parametrize("name", CONSISTENT)
def test_predictive_rule_is_a_ratio_of_eppfs(name):
    prior = build(name)
    extended = [[4, 1, 1], [3, 2, 1], [3, 1, 2], [3, 1, 1, 1]]
    ratios = np.exp([prior.log_eppf(sizes) - prior.log_eppf([3, 1, 1]) for sizes in extended])
    assert_allclose(prior.predictive([3, 0, 1, 1]), np.insert(ratios, 1, 0), rtol=1e-8)
    assert prior.discovery_probability([3, 1, 1]) == pytest.approx(ratios[-1])
    assert_allclose(prior.predictive([]), [1])
    assert check_addition_rule(prior, 5)


@pytest.mark.parametrize("name", CONSISTENT)
def test_discoveries_match_enumeration(name):
    labels, probabilities = enumerated(name, 6)
    agrees = (labels[:, :3] == [0, 0, 1]).all(axis=1)
    pmf = np.bincount(labels[agrees].max(axis=1) - 1, probabilities[agrees])
    pmf /= pmf.sum()
    assert_allclose(build(name).discoveries_pmf([2, 1], 3), pmf, atol=1e-8)
    assert_allclose(build(name).expected_discoveries([2, 1], [0, 3]), [0, pmf @ np.arange(4)])
    assert build(name).expected_discoveries([], 3) == build(name).expected_clusters(3)


def test_measure_moments():
    # P(B) is Beta(2 p, 2 (1 - p)), and disjoint sets are Dirichlet.
    prior = bnp.DirichletProcess(2.0)
    assert prior.measure_mean(0.3) == 0.3
    assert prior.measure_variance(0.3) == pytest.approx(stats.beta(0.6, 1.4).var())
    cells = stats.dirichlet([0.2, 0.4, 0.6, 0.8]).cov()
    assert prior.measure_covariance(0.1, 0.2) == pytest.approx(cells[0, 1])
    assert prior.measure_covariance(0.3, 0.5, 0.2) == pytest.approx(cells[:2, 1:3].sum())
    assert bnp.NormalizedStable(0.3).tie_probability() == pytest.approx(0.7)


@pytest.mark.parametrize("name", ["poisson-components", "bounded-components", "gnedin"])
def test_number_of_components_given_the_clusters(name):
    prior, m = build(name), np.arange(1, 2000)
    gamma = -prior.discount
    # The chance that 12 items fill exactly 3 of m components, up to a constant.
    likelihood = m * (m - 1.0) * (m - 2) / special.poch(gamma * m, 12)
    expected = prior.n_components_pmf(0, 0, m) * likelihood
    assert_allclose(prior.n_components_pmf(12, 3, m), expected / expected.sum(), atol=1e-12)


def test_prior_of_the_number_of_components():
    m = np.arange(6)
    assert_allclose(
        build("poisson-components").n_components_pmf(0, 0, m), stats.poisson.pmf(m - 1, 3)
    )
    assert_allclose(
        build("gnedin").n_components_pmf(0, 0, m), stats.betanbinom.pmf(m - 1, 1, 0.3, 0.7)
    )


@pytest.mark.parametrize(
    "components",
    [
        stats.poisson(8100, loc=1),
        stats.randint(1, 5000),
        stats.geom(1e-6),
        stats.poisson(2, loc=40),
        stats.rv_discrete(values=([1, 7, 300], [0.2, 0.5, 0.3])),
    ],
)
def test_wide_and_rough_laws_of_components(components):
    prior = bnp.MixtureOfFiniteMixtures(components, 0.5)
    pmf = prior.n_clusters_pmf(200)
    assert pmf.sum() == pytest.approx(1, abs=1e-8)
    assert prior.expected_clusters(200) == pytest.approx(pmf @ np.arange(1, 201), rel=1e-7)


@pytest.mark.parametrize("name", [name for name in ALL if "levy" not in name])
def test_urn_gives_the_same_law(name):
    labels, probabilities = enumerated(name, 5)
    urn = build(name).urn(np.array([3, 2]), 8, None)
    assert urn.log_new.shape == (8,)
    assert urn.log_new[0] == 0
    assert not np.isnan(urn.log_new).any()
    assert_allclose(cases.law_of(urn, labels), probabilities, atol=1e-9)


@pytest.mark.parametrize("name", NAMED)
def test_urn_for_a_million_items(name):
    prior, sizes = build(name), np.array([600_000, 399_998, 1])
    urn, rule = prior.urn(np.append(sizes, 1), 64, None), prior.predictive(sizes)
    assert np.exp(urn.log_new[3]) == pytest.approx(rule[-1] / rule[2] * (1 - urn.discount))
    # One more item, so that only the recursion connects the two.
    total = sum(np.exp(prior.log_eppf(sizes + step) - prior.log_eppf(sizes)) for step in np.eye(3))
    assert total == pytest.approx(1 - rule[-1], abs=1e-7)


def test_levy_cohesions_of_large_blocks():
    prior = bnp.NormalizedLevy(cases.generalized_gamma_density(0.0, 1.0), 2.0)
    urn = prior.urn(np.array([4000, 1000]), 3, np.random.default_rng(1))
    # For the gamma process they are (m - 1)! times a geometric factor.
    excess = urn.log_cohesion_of_size[1:] - special.gammaln(np.arange(1, 5001))
    assert_allclose(excess, excess[0] * np.arange(1, 5001), atol=1e-6)
    assert_allclose(urn.log_new, [0, np.log(2), np.log(2)])


def test_product_partition_follows_its_definition():
    labels, probabilities = enumerated("by-members", 5)
    weights = [
        math.prod(cases.gapless(np.flatnonzero(row == j)) for j in set(row)) for row in labels
    ]
    assert_allclose(probabilities, weights / np.sum(weights))


def test_large_product_partition_is_right_up_to_a_constant():
    prior, dirichlet = (
        bnp.ProductPartition(lambda b: 2 * math.gamma(len(b))),
        bnp.DirichletProcess(2),
    )
    gaps = [prior.log_prob(z) - dirichlet.log_prob(z) for z in dirichlet.sample_partition(40, 3, 1)]
    assert np.ptp(gaps) < 1e-10


def test_product_partition_with_the_dirichlet_cohesion_has_its_calculus():
    prior = bnp.ProductPartition(lambda block: 2 * math.factorial(len(block) - 1) * 3 ** len(block))
    assert prior.log_eppf([2, 1, 1]) == pytest.approx(bnp.DirichletProcess(2).log_eppf([2, 1, 1]))
    assert_allclose(prior.predictive([2, 1]), [0.4, 0.2, 0.4])


def test_zero_cohesions_rule_out_blocks():
    pairs = bnp.ProductPartition(lambda size: size == 2, by_size=True)
    assert_allclose(pairs.n_clusters_pmf(6), [0, 0, 1, 0, 0, 0])
    assert pairs.log_prob([0, 0, 1, 1]) == pytest.approx(-np.log(3))
    with pytest.raises(ValueError, match="no weight to any partition of 3"):
        pairs.sample_partition(3)


@pytest.mark.parametrize(
    ("theta", "sigma"), list(itertools.product([1e-8, 1e-3, 1e4, 1e12], [0, 1e-4, 0.99]))
)
@pytest.mark.parametrize("family", [bnp.PitmanYor, bnp.NormalizedGeneralizedGamma])
def test_extreme_parameters(family, theta, sigma):
    prior = family(theta, sigma)
    pmf = prior.n_clusters_pmf(100)
    assert pmf.sum() == pytest.approx(1, abs=1e-8)
    assert prior.expected_clusters(100) == pytest.approx(pmf @ np.arange(1, 101))
    for sizes in [], [1], [90, 9, 1]:
        weights, leftover = prior.sample_weights(sizes, np.random.default_rng(1))
        assert weights.sum() + leftover == pytest.approx(1)
        assert weights.min(initial=leftover) >= 0
        assert len(weights) < 400


def test_a_tiny_mass_with_a_tinier_discount():
    found = bnp.NormalizedGeneralizedGamma(1e-30, 1e-45).log_eppf([5, 2])
    assert found == pytest.approx(bnp.DirichletProcess(1e-30).log_eppf([5, 2]))


positive = st.floats(-4, 4).map(lambda x: 10**x)
fraction = st.floats(0.001, 0.999)
priors = st.one_of(
    st.builds(lambda x, sigma: bnp.PitmanYor(x - sigma, sigma), positive, fraction),
    st.builds(bnp.NormalizedGeneralizedGamma, positive, fraction, positive),
    st.builds(bnp.Gnedin, fraction),
    st.builds(bnp.MixtureOfFiniteMixtures, fraction.map(stats.geom), positive),
)


@settings(max_examples=80)
@given(priors, st.lists(st.integers(1, 500), min_size=1, max_size=6))
def test_addition_rule_and_symmetry_hold_everywhere(prior, sizes):
    assert prior.log_eppf(sizes) == pytest.approx(prior.log_eppf([0, *sizes[::-1]]))
    from_eppf = Prior._predictive(prior, np.array(sizes))
    assert from_eppf.sum() == pytest.approx(1, abs=1e-8)
    assert_allclose(prior.predictive(sizes), from_eppf, rtol=1e-7)


@pytest.mark.parametrize("name", ALL)
def test_the_head_of_the_law_of_the_number_of_clusters_is_that_of_the_whole(name):
    prior = build(name)
    whole = prior.n_clusters_pmf(9)
    for most in 1, 4, 9, 20:
        assert_allclose(prior.n_clusters_pmf(9, most), whole[:most], rtol=1e-8)


def test_the_head_of_the_law_has_no_limit():
    n = 300_000
    harmonic = special.digamma(n) + np.euler_gamma
    assert_allclose(bnp.DirichletProcess(1.0).n_clusters_pmf(n, 2), [1 / n, harmonic / n], 1e-6)
