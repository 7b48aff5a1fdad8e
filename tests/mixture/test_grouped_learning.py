"""The learned parameters of a Hierarchical against quadrature, and its results outside memory."""

import itertools
import pickle

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from tests.mixture.fitting import sample
from tests.monte_carlo import assert_mean

DP = bnp.DirichletProcess
GROUPS, Y = ["b", "a", "b", "a", "c"], [-1.5, 1.1, -1.3, 0.9, -1.4]
KERNEL = bnp.kernels.NormalLocation(0.3, 0.0, 1.5)


def exact_means(prior_at, grid, weights):
    """Return the posterior means of the parameters, and of the numbers of clusters and blocks."""
    fits = [bnp.exact_mixture(prior_at(*point), KERNEL, Y) for point in grid]
    weights = special.softmax(np.log(weights) + [fit.log_evidence for fit in fits])
    laws = [(fit.n_clusters_pmf.values, fit.n_group_clusters_pmf.values) for fit in fits]
    counts = [[pmf @ np.arange(1, len(pmf) + 1) for pmf in pair] for pair in laws]
    return weights @ grid, *(weights @ counts)


def mixture(prior):
    bnp.Mixture("y", prior, KERNEL, observed=Y)


def partition(prior):
    z = bnp.Partition("y", prior)
    pm.Normal("rows", bnp.Atoms("mu", pm.Normal.dist(0, 1.5), z)[z], 0.3, observed=Y)


def default_model(form, groups=GROUPS):
    with pm.Model() as model:
        form(bnp.Hierarchical(groups))
    return model


@pytest.fixture(scope="module", params=[mixture, partition])
def default_fit(request):
    with default_model(request.param) as model:
        step = bnp.MacEachern()
        return request.param, model, step, sample(1500, chains=1, step=step)


@pytest.fixture(scope="module")
def default_means():
    def prior_at(shared, log_within):
        return bnp.Hierarchical(GROUPS, DP(shared), DP(np.exp(log_within)))

    gamma, normal = special.roots_genlaguerre(12, 1), special.roots_hermitenorm(12)
    grid = np.array(list(itertools.product(gamma[0], 2 + 2.5 * normal[0])))
    return exact_means(prior_at, grid, np.outer(gamma[1], normal[1]).ravel())


def test_the_default_concentrations_match_quadrature(default_fit, default_means):
    ((shared, log_within), clusters, _), posterior = default_means, default_fit[-1].posterior
    assert_mean(posterior["y_shared_concentration"], shared)
    assert_mean(np.log(posterior["y_within_concentration"]), log_within)
    assert_mean(posterior["y_n_clusters"], clusters)


def finite(gamma):
    return bnp.MixtureOfFiniteMixtures(stats.randint(1, 5), gamma)


PRIORS = {
    "within": lambda u: bnp.Hierarchical(GROUPS, DP(1), bnp.PitmanYor(u, u * 0.9)),
    "across": lambda u: bnp.Hierarchical(GROUPS, finite(1), DP(0.1), DP(10 * u**4)),
    "no graph": lambda u: bnp.Hierarchical(GROUPS, finite(u**3), DP(0.1 / u**3)),
}


@pytest.mark.parametrize(
    ("form", "name"), [*itertools.product([mixture], PRIORS), (partition, "across")]
)
def test_a_variable_in_any_part_matches_quadrature(form, name):
    nodes, weights = special.roots_sh_legendre(24)
    [u], clusters, blocks = exact_means(PRIORS[name], nodes[:, None], weights)
    with pm.Model():
        form(PRIORS[name](pm.Uniform("u")))
        posterior = sample(1200, chains=1).posterior
    assert_mean(posterior["u"], u)
    assert_mean(posterior["y_n_clusters"], clusters)
    if name == "across":
        assert_mean(posterior["y_n_group_clusters"], blocks)


def test_a_result_is_the_same_from_a_file_or_a_pickle(default_fit, tmp_path):
    form, model, _, idata = default_fit
    idata = idata.isel(draw=slice(20))
    idata.to_netcdf(tmp_path / "fit.nc")
    expected = bnp.density(idata, [0.0, 1.0], model=model)
    for copy in az.from_netcdf(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(idata)):
        assert bnp.density(copy, [0.0, 1.0], model=default_model(form)).equals(expected)


@pytest.mark.parametrize("groups", [GROUPS[::-1], [name.upper() for name in GROUPS]])
def test_a_result_is_refused_by_a_model_with_other_groups(default_fit, groups):
    with pytest.raises(ValueError, match=r"fitted with .*\['a', 'b', 'c'\]"):
        bnp.labels(default_fit[-1], model=default_model(default_fit[0], groups))


def test_chains_in_other_processes_give_the_same_draws(default_fit):
    _, model, step, _ = default_fit
    here = sample(20, tune=20, model=model, step=step)
    model, step = cloudpickle.loads(cloudpickle.dumps((model, step)))  # as "spawn" would
    there = sample(20, tune=20, model=model, step=step, cores=2)
    assert there.posterior.equals(here.posterior)
