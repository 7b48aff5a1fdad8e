"""Partition and Atoms as PyMC distributions."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.testing import (
    Domain,
    assert_no_rvs,
    assert_support_point_is_expected,
    check_logp,
)
from scipy import stats
from scipy.special import gammaln, logsumexp

import pymc_bnp as bnp
from tests.monte_carlo import assert_mean

DP = bnp.DirichletProcess(1.0)
PRIORS = [
    bnp.PitmanYor(2.0, 0.3),
    bnp.NormalizedStable(0.6),
    bnp.NormalizedGeneralizedGamma(1.0, 0.5, 1.0),
    bnp.MixtureOfFiniteMixtures(stats.poisson(2, loc=1), 0.5),
    bnp.Gnedin(0.5),
    bnp.GibbsType(0.0, lambda n, k: -gammaln(n + 1) + 0 * k),
    bnp.NormalizedLevy(lambda x: x**-1.3 * np.exp(-x), 1.0),
    bnp.ProductPartition(lambda size: size, by_size=True),
    bnp.ProductPartition(lambda block: 2.0 ** -np.ptp(block)),
]


@pytest.fixture(autouse=True)
def _interpret():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def logp_function(dist):
    value = dist.type()
    return pytensor.function([value], pm.logp(dist, value), allow_input_downcast=True)


@pytest.mark.parametrize("n_slots", [2, 4])
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_the_law_sums_to_one_and_draws_follow_it(prior, n_slots):
    labelings = np.array(list(itertools.product(range(n_slots), repeat=3)))
    logp = logp_function(bnp.Partition.dist(prior, 3, max_clusters=n_slots))
    logps = np.array([logp(labels) for labels in labelings])
    assert logsumexp(logps) == pytest.approx(0, abs=1e-8)
    size = 100 if isinstance(prior, bnp.NormalizedLevy) else 1500
    draws = pm.draw(bnp.Partition.dist(prior, 3, max_clusters=n_slots, size=size), random_seed=1)
    assert_mean((draws[None, :, None] == labelings).all(axis=-1), np.exp(logps))


def test_a_cap_far_below_the_prior_s_clusters():
    prior = bnp.PitmanYor(100.0, 0.2)
    draws = pm.draw(bnp.Partition.dist(prior, 30, max_clusters=3, size=2000), random_seed=1)
    pmf = prior.n_clusters_pmf(30)[:3]
    n_clusters = 1 + (np.diff(np.sort(draws)) != 0).sum(axis=-1)
    assert_mean(n_clusters[None, :, None] == [1, 2, 3], pmf / pmf.sum())


@pytest.mark.parametrize("cap", [2, 5])
def test_logp_with_learned_parameters(cap):
    class Capped:
        @staticmethod
        def dist(concentration, discount):
            return bnp.Partition.dist(bnp.PitmanYor(concentration, discount), 4, max_clusters=cap)

    def expected(value, concentration, discount):
        prior = bnp.PitmanYor(concentration, discount)
        labellings = gammaln(cap + 1) - gammaln(cap + 1 - len(set(value)))
        return prior.log_prob(value) - labellings - np.log(prior.n_clusters_pmf(4)[:cap].sum())

    labels = Domain([[0, 0, 0, 0], [1, 0, 0, 1], [1, 1, 1, 0]], "int16", ([-1] * 4, [cap] * 4))
    parameters = {
        "concentration": Domain([0.1, 2.0], edges=(None, None)),
        "discount": Domain([0.0, 0.5], edges=(-1e-9, 1.0)),
    }
    check_logp(Capped, labels, parameters, expected)


def test_a_prior_without_a_closed_form_has_a_gradient():
    labels = [0, 0, 1, 2, 2, 2]
    with pm.Model() as model:
        mass = pm.Flat("mass")
        bnp.Partition("z", bnp.NormalizedGeneralizedGamma(mass, 0.4, 1.0), observed=labels)
    at = [bnp.NormalizedGeneralizedGamma(m, 0.4, 1.0).log_prob(labels) for m in (1.99, 2.01)]
    assert model.compile_dlogp()({"mass": 2.0}) == pytest.approx(np.diff(at) / 0.02, rel=1e-3)
    assert model.compile_logp()({"mass": -1.0}) == -np.inf
    with pytest.raises(ParameterValueError):
        model.logp().eval({model.rvs_to_values[mass]: -1.0})


def test_labels_outside_the_slots_are_impossible():
    logp = logp_function(bnp.Partition.dist(DP, 2, max_clusters=3))
    assert logp([0, 3]) == logp([-1, 0]) == -np.inf


def test_batches():
    dist = bnp.Partition.dist(bnp.PitmanYor(1.0, 0.2), shape=(2, 3, 5))
    draws, one = pm.draw(dist, random_seed=1), bnp.Partition.dist(bnp.PitmanYor(1.0, 0.2), 5)
    assert draws.shape == dist.type.shape == (2, 3, 5)
    expected = np.apply_along_axis(logp_function(one), -1, draws)
    np.testing.assert_allclose(pm.logp(dist, draws).eval(), expected)
    resized = pm.distributions.shape_utils.change_dist_size(one, (4,), expand=True)
    assert pm.draw(resized).shape == (4, 5)


def test_support_points():
    with pm.Model() as model:
        z = bnp.Partition("x", DP, 3, max_clusters=5)
        bnp.Atoms("a", pm.Truncated.dist(pm.Cauchy.dist(0, 1), lower=0), partition=z)
    assert_support_point_is_expected(model, np.full(3, 4))
    assert_no_rvs(model.logp())
    assert np.isfinite(list(model.point_logps().values())).all()


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b", "c"],
        pd.Series(["b", "a", "b", "c"], index=[9, 3, 1, 0], dtype="category"),
        pd.array([7, 1, 7, 2], dtype="Int64"),
        [10**9, -4, 10**9, 0],
        np.array([0.5, 1.5, 0.5, 2.0], "float32"),
        [3, 1, 3, 0],
    ],
)
def test_observed_labels_of_any_kind(labels):
    with pm.Model() as model:
        bnp.Partition("z", bnp.DirichletProcess(pm.Flat("alpha")), observed=labels)
    logp = model.compile_logp()
    expected = bnp.DirichletProcess(3.0).log_eppf([2, 1, 1]) - DP.log_eppf([2, 1, 1])
    assert logp({"alpha": 3.0}) - logp({"alpha": 1.0}) == pytest.approx(expected)


def test_the_atoms_of_an_observed_partition_are_an_ordinary_variable():
    with pm.Model():
        z = bnp.Partition("z", DP, observed=pm.Data("known", [0, 1, 1]))
        mu = bnp.Atoms("mu", pm.Normal.dist(), partition=z)
    assert isinstance(mu.owner.op, pm.Normal)


def test_prior_predictive_dims_and_printing():
    with pm.Model(coords={"item": list("abcd"), "feature": ["u", "v"]}) as model:
        z = bnp.Partition("z", bnp.DirichletProcess(pm.Gamma("alpha", 2, 2)), dims="item")
        base = pm.HalfNormal.dist(2)
        sigma, tau = bnp.Atoms("sigma", base, partition=z), bnp.Atoms("tau", base, partition=z)
        bnp.Atoms("mu", pm.Normal.dist(0, sigma), partition=z)
        bnp.Atoms("beta", pm.Normal.dist(), partition=z, dims="feature")
        prior = pm.sample_prior_predictive(100, random_seed=1).prior
    assert prior["z"].dims[2:] == ("item",)
    assert prior["beta"].dims[2:] == ("z_slot", "feature")
    assert not np.any(prior[sigma.name] == prior[tau.name])
    assert_mean((prior["mu"] / prior["sigma"]).values[..., :3] ** 2, 1.0)
    sizes = [np.unique(labels, return_counts=True)[1] for labels in prior["z"].values[0]]
    assert prior["z_n_clusters"].values[0].tolist() == list(map(len, sizes))
    np.testing.assert_allclose(prior["z_entropy"][0], list(map(stats.entropy, sizes)), atol=1e-12)
    assert z.str_repr() == "z ~ Partition[DirichletProcess](alpha)"
    assert "Partition" in pm.model_to_graphviz(model).source
    frozen = freeze_dims_and_data(model)
    assert frozen["beta"].owner.inputs[1] is frozen["z"]


def test_a_dimension_as_long_as_the_slots():
    with pm.Model(coords={"feature": list("uvw"), "cluster": range(3)}) as model:
        z, base = bnp.Partition("z", DP, 4, max_clusters=3), pm.Normal.dist()
        bnp.Atoms("shaped", base, z, dims="feature", shape=3)
        bnp.Atoms("named", base, z, dims=("z_slot", "feature"))
        pm.Data("X", np.ones((4, 3)), dims=("row", "feature"))
        bnp.Atoms("of_data", base, z, dims="feature")
        with pytest.warns(UserWarning, match=r"write dims=\('z_slot', 'cluster'\)"):
            bnp.Atoms("doubtful", base, z, dims="cluster")
        bnp.Atoms("again", base, z, dims="cluster")
    dims = model.named_vars_to_dims
    assert dims["shaped"] == dims["named"] == dims["of_data"] == ("z_slot", "feature")
    assert dims["doubtful"] == dims["again"] == ("cluster",)


def test_any_integers_serve_as_initval():
    with pm.Model() as model:
        bnp.Partition("z", DP, 4, max_clusters=3, initval=[0, 5, 5, 9])
    assert model.initial_point()["z"].tolist() == [0, 1, 1, 2]


def test_a_prior_draw_that_overflows_the_default_slots_is_an_error():
    with pm.Model():
        z = bnp.Partition("z", bnp.DirichletProcess(pm.Uniform("alpha", 1e4, 2e4)), n=400)
    with pytest.raises(RuntimeError, match="Raise the limit"):
        pm.draw(z)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": 1.0, "n": 3}, "prior must be"),
        ({}, "number of items"),
        ({"n": 0}, "n must be"),
        ({"n": 2.5}, "n must be"),
        ({"n": 3, "dims": "item"}, "disagree"),
        ({"n": 3, "max_clusters": 0}, "max_clusters must"),
        ({"n": 3, "max_clusters": 10**6}, "over the limit"),
        ({"shape": (2, 3)}, "one vector"),
        ({"observed": []}, "a label for each"),
        ({"observed": [0, np.nan]}, "entry 1"),
        ({"observed": [0, 1, 2], "max_clusters": 2}, "more than max_clusters"),
        ({"n": 3, "initval": [0, 1]}, "initval must"),
        ({"n": 3, "initval": [0, 1, 2], "max_clusters": 2}, "more than max_clusters"),
    ],
)
def test_bad_partitions(arguments, message):
    with pm.Model(coords={"item": [1, 2]}), pytest.raises((TypeError, ValueError), match=message):
        bnp.Partition("z", **{"prior": DP, **arguments})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda z: (stats.norm(), z), "dist must be a distribution"),
        (lambda z: (pm.Normal("named"), z), "already registered"),
        (lambda z: (pm.Flat.dist(), z), "proper"),
        (lambda z: (pm.Normal.dist(), z[:2]), "must be a bnp.Partition"),
        (lambda z: (pm.Normal.dist(), bnp.Partition.dist(DP, 3)), "named variable"),
        (lambda z: (pm.Normal.dist(bnp.Atoms("m", pm.Normal.dist(), z)[z]), z), "first axis"),
        (
            lambda z: (pm.Normal.dist(bnp.Atoms("m", pm.Normal.dist(), z), np.arange(1.0, 6)), z),
            "same for every slot",
        ),
        (
            lambda z: (pm.Normal.dist(bnp.Atoms("m", pm.Normal.dist(), z) + pt.arange(5)), z),
            "same for every slot",
        ),
    ],
)
def test_bad_atoms(make, message):
    with pm.Model():
        arguments = make(bnp.Partition("z", DP, 3, max_clusters=5))
        with pytest.raises((TypeError, ValueError), match=message):
            bnp.Atoms("a", *arguments)


def test_a_transform_that_narrows_the_base_is_refused():
    with pm.Model():
        z, ordered = bnp.Partition("z", DP, 3), pm.distributions.transforms.ordered
        with pytest.raises(ValueError, match="transform: new clusters draw from dist"):
            bnp.Atoms("cutpoints", pm.Normal.dist(shape=3), z, transform=ordered)
