import math
from collections import Counter

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import pymc_bnp as bnp
from pymc_bnp.exact import check_addition_rule, exact_mixture, set_partitions
from tests.monte_carlo import posterior_case, reference
from tests.priors.cases import build, enumerated, from_reference

CASES = [case for case in reference("posteriors") if "Cauchy" not in case["kernel"]["kernel"]]


def kernel_of(case):
    parameters = dict(case["kernel"])
    return getattr(bnp.kernels, parameters.pop("kernel"))(**parameters)


def test_every_partition_appears_once():
    for n, bell in enumerate([1, 2, 5, 15, 52, 203, 877], start=1):
        labels = set_partitions(n)
        together = labels[:, :, None] == labels[:, None]
        assert len(labels) == len(np.unique(together, axis=0)) == bell
    with pytest.raises(ValueError, match="out of reach for 13 items"):
        set_partitions(13)


def test_modal_partition_need_not_have_the_modal_number_of_blocks():
    prior, labels = bnp.DirichletProcess(1.0), set_partitions(4)
    probabilities = np.exp([prior.log_prob(row) for row in labels])
    assert labels[probabilities.argmax()].tolist() == [0, 0, 0, 0]
    assert probabilities.max() == pytest.approx(1 / 4)
    assert_allclose(prior.n_clusters_pmf(4), np.array([6, 11, 6, 1]) / 24)


def test_addition_rule():
    log_eppf = bnp.DirichletProcess(2.0).log_eppf

    def law_of_the_sizes(sizes):
        ways = special.gammaln(sum(sizes) + 1) - special.gammaln(sizes + 1).sum()
        return ways - math.lgamma(len(sizes) + 1) + log_eppf(sizes)

    assert check_addition_rule(log_eppf, 10)
    assert check_addition_rule(bnp.ProductPartition(lambda block: math.gamma(len(block))))
    assert not check_addition_rule(law_of_the_sizes)
    assert not check_addition_rule(build("by-size"))
    assert not check_addition_rule(build("by-members"))
    doubled = check_addition_rule(lambda sizes: log_eppf(sizes) + math.log(2))
    assert (doubled.holds, doubled.error, doubled.worst) == (False, pytest.approx(0.5), ())


@pytest.mark.parametrize(
    "case", [case for case in CASES if "concentration_mean" not in case], ids=lambda c: c["name"]
)
def test_reference_posteriors(case):
    found = exact_mixture(from_reference(case["prior"]), kernel_of(case), case["y"])
    assert found.log_evidence == pytest.approx(case["log_evidence"], abs=1e-8)
    assert_allclose(found.n_clusters_pmf, case["n_clusters_pmf"], atol=1e-8)
    assert_allclose(found.similarity.round(6), case["similarity"])  # Stored to six places.
    assert_allclose(found.density(case["predictive"]["at"]), case["predictive"]["density"], 1e-7)


def test_reference_posterior_with_a_learned_concentration():
    case, k = posterior_case("normal-dp-hyperprior"), np.arange(1, 10)
    found = exact_mixture(bnp.DirichletProcess(1.0), kernel_of(case), case["y"])
    # Given the number of clusters, the partition says nothing of the concentration.
    averaged = integrate.quad_vec(
        lambda a: stats.gamma.pdf(a, 2, scale=0.5) * a**k / special.poch(a, 9), 0, np.inf
    )[0]
    joint = found.n_clusters_pmf.values * averaged * math.factorial(9)
    assert_allclose(joint / joint.sum(), case["n_clusters_pmf"], atol=1e-8)
    assert found.log_evidence + np.log(joint.sum()) == pytest.approx(case["log_evidence"])


@pytest.mark.parametrize("name", ["levy", "bounded-components", "by-members"])
def test_against_a_plain_sum(name):
    y, kernel = np.array([0.1, 2.0, 0.4, 1.7, -1.0]), bnp.kernels.Normal()
    labels, prior = enumerated(name, 5)
    log_marginal = kernel.scaled_to(y).log_marginal
    joint = prior * np.exp([sum(log_marginal(y[row == j]) for j in Counter(row)) for row in labels])
    found = exact_mixture(build(name), kernel, y)
    assert_allclose(found.probabilities, joint / joint.sum())
    assert found.log_evidence == pytest.approx(np.log(joint.sum()))
    assert np.array_equal(found.mode, labels[joint.argmax()])
    if build(name).consistent:
        longer = exact_mixture(build(name), found.kernel, [*y, 0.7])
        assert found.density(0.7).item() == pytest.approx(np.exp(longer.log_evidence) / joint.sum())
    else:
        with pytest.raises(ValueError, match="predictive rule"):
            found.density(0.7)


def test_variables_are_refused():
    with pytest.raises(TypeError, match="not variables, for concentration"):
        exact_mixture(bnp.DirichletProcess(pt.scalar()), bnp.kernels.Normal(), [0.0, 1.0])


def test_the_kernel_is_needed():
    with pytest.raises(TypeError, match="kernel must be"):
        exact_mixture(bnp.DirichletProcess(1.0), None, [0.0, 1.0])
