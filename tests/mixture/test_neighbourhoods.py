"""Moves of similar rows as one, and the effort that a slow chain takes."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_bnp as bnp
from pymc_bnp.samplers.allocation import allocation_of
from pymc_bnp.samplers.conjugate import chain as chains
from pymc_bnp.samplers.conjugate import effort
from pymc_bnp.samplers.conjugate.neighbourhoods import (
    Neighbourhoods,
    find_neighbourhoods,
    move_neighbourhoods,
)
from pymc_bnp.steps.mixture_start import MixtureState, open_chain
from tests.mixture.fitting import exact_case, sample
from tests.monte_carlo import assert_partitions

Y = np.array([[0, 0.2], [0.3, 0], [1.5, 1], [1.2, 1.6], [3, 2], [3.3, 2.4], [-1, 2]])
KERNEL = bnp.kernels.MvNormal(mu=1, kappa=0.2, nu=5, psi=1.5).scaled_to(Y)


@pytest.mark.parametrize("prior", [bnp.DirichletProcess(0.7), bnp.PitmanYor(0.2, 0.6)])
def test_neighbourhoods_match_enumeration(prior):
    points, rng = KERNEL.points(Y), np.random.default_rng(0)
    rows, spans = find_neighbourhoods(KERNEL, points)
    assert {0, 1} in [set(rows[start:stop]) for start, stop in spans]
    # With each row a neighbourhood too, these moves alone reach every partition.
    neighbourhoods = Neighbourhoods(rows, np.vstack([spans, np.arange(7)[:, None] + [0, 1]]))
    allocation = allocation_of(prior, np.array([7]), 8, rng)
    chain, *_ = open_chain(MixtureState(np.zeros(7, int)), KERNEL, points, allocation, rng)
    labels = []
    for _ in range(8000):
        move_neighbourhoods(chain, neighbourhoods, 40)
        labels.append(chains.snapshot(chain)[0])
    assert_partitions(np.array(labels)[None], exact_case(prior, KERNEL, Y))


def test_a_subject_between_two_groups_visits_both():
    rng = np.random.default_rng(0)
    half = rng.normal([4, 0, 0, 0], size=(40, 4))
    y = np.vstack([half, -half, rng.normal(0, 0.01, (10, 4))])
    with pm.Model():
        kernel = bnp.kernels.MvNormal(mu=0, kappa=1e-12, nu=100, psi=100)
        bnp.Mixture("y", bnp.DirichletProcess(1e-3), kernel, observed=y)
        labels = bnp.labels(sample(300)).values
    assert az.ess(1.0 * (labels[..., -1] == labels[..., 0])) > 100


@pytest.mark.parametrize(("correlation", "expected"), [(0, [1]), (0.5, [1]), (0.9, range(5, 11))])
def test_only_a_slow_chain_repeats_its_moves(correlation, expected):
    history, rng = np.ones((4000, 2)), np.random.default_rng(0)
    for draw in range(1, 4000):
        history[draw, 0] = correlation * history[draw - 1, 0] + rng.normal()
    assert effort.repeats_needed(history, 1, most=10) in expected
