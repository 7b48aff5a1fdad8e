"""Every kernel, under each move, against the sum over all partitions."""

from functools import cache

import numpy as np
import pytest
from scipy import special

import pymc_bnp as bnp
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate import classic
from pymc_bnp.samplers.conjugate.sampler import make_plan
from pymc_bnp.samplers.options import Options
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from pymc_bnp.tables import read_table
from tests.kernels.cases import CLOSED, FILLED, NAN, Case, wishart_with_gaps
from tests.monte_carlo import assert_partitions, posterior_case

PRIOR = bnp.PitmanYor(0.8, 0.2)

# The groups agree in the first column, so only its gap can place the last row.
HIDDEN = np.array([[0, -4], [0.3, -4.2], [-0.2, -3.9], [0.1, 4], [0.2, 4.1], [0.1, NAN]])
HIDDEN_BASE = np.zeros(2), 0.01, 6.0, 0.3 * np.eye(2)
CASES = CLOSED | FILLED
CASES["hidden"] = Case(
    bnp.kernels.MvNormal(*HIDDEN_BASE),
    HIDDEN,
    lambda rows: wishart_with_gaps(*HIDDEN_BASE, HIDDEN[rows], 0),
)


def exact_posterior(log_marginal, n=6):
    partitions = bnp.exact.set_partitions(n)
    of_block = cache(lambda rows: log_marginal(list(rows)))
    log_joint = [
        PRIOR.log_prob(labels)
        + sum(of_block(tuple(np.flatnonzero(labels == k))) for k in range(labels.max() + 1))
        for labels in partitions
    ]
    chances = special.softmax(log_joint)
    return {
        "n_clusters_pmf": np.bincount(partitions.max(axis=1), chances),
        "similarity": np.tensordot(chances, partitions[:, :, None] == partitions[:, None], 1),
    }


@cache
def exact_case(name):
    return exact_posterior(CASES[name].log_marginal)


def run(kernel, y, prior=PRIOR, draws=8000, **options):
    rng, kernel = np.random.default_rng(0), kernel.scaled_to(y)
    points = kernel.given(*kernel.row_inputs).points(read_table(y, "y").values)
    n = len(points)
    urn = allocation_of(prior, np.array([n]), 64, rng)
    chain, *_ = open_chain(MixtureState(np.zeros(n, int)), kernel, points, urn, rng)
    classic.redraw_atoms(chain)
    plan = make_plan(chain, kernel, points, urn, Options(**options))
    labels = np.empty((1, draws, n), int)
    for draw in range(-100, draws):
        plan.run()
        labels[0, draw] = chains.export(chain, n)[2]
    return labels


@pytest.mark.parametrize("name", CASES)
def test_sweep(name):
    case = CASES[name]
    assert_partitions(run(case.kernel, case.y, split_merges=0), exact_case(name))


@pytest.mark.parametrize("name", CASES)
def test_split_merge(name):
    """Only a sweep redraws gaps, so one is left among the many proposals."""
    case, sweeps = CASES[name], int(name not in CLOSED)
    assert_partitions(run(case.kernel, case.y, sweeps=sweeps, split_merges=9), exact_case(name))


@pytest.mark.parametrize("algorithm", ["escobar-west", "neal2", "neal3", "neal8"])
@pytest.mark.parametrize("name", ["normal", "binomial", "regression", "first-missing", "table"])
def test_classic_sweeps(name, algorithm):
    case = CASES[name]
    assert_partitions(run(case.kernel, case.y, algorithm=algorithm, sweeps=4), exact_case(name))


def test_a_row_crosses_between_clusters_that_differ_only_in_its_gap():
    labels = run(CASES["hidden"].kernel, HIDDEN)[0]
    with_first = labels[:, 5] == labels[:, 0]
    assert np.mean(with_first[1:] != with_first[:-1]) > 0.3


def test_poisson_matches_the_reference():
    case = posterior_case("poisson-dp")
    prior, kernel = bnp.DirichletProcess(1.0), bnp.kernels.Poisson(1.0, 0.1)
    assert_partitions(run(kernel, case["y"], prior), case)
    exact = bnp.exact.exact_mixture(prior, kernel, case["y"])
    assert exact.log_evidence == pytest.approx(case["log_evidence"])


@pytest.mark.parametrize("name", ["exposure", "binomial", "regression"])
def test_exact_mixture_takes_covariates(name):
    exact = bnp.exact.exact_mixture(PRIOR, CASES[name].kernel, CASES[name].y)
    np.testing.assert_allclose(exact.similarity, exact_case(name)["similarity"])


def test_the_comparison_notices_gaps_that_are_never_redrawn():
    case = CASES["second-missing"]
    frozen = run(case.kernel, case.y, sweeps=0, split_merges=9)
    with pytest.raises(AssertionError):
        assert_partitions(frozen, exact_case("second-missing"))
