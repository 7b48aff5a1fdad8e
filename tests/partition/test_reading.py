"""Reading likelihoods from the graph. Nothing here is compiled."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_bnp as bnp
from pymc_bnp.model.likelihood.base_measure import BaseMeasure
from pymc_bnp.model.likelihood.graphs import Interpreted
from pymc_bnp.model.likelihood.ownership import CouplingError
from pymc_bnp.model.likelihood.reading import Reading

pytestmark = pytest.mark.filterwarnings(
    "ignore::pymc.exceptions.ImputationWarning",
    "ignore:Scan return signature:DeprecationWarning",  # PyMC 5's own Truncated
)

N, SLOTS = 4, 6
Y = np.array([0.3, 0.6, 0.2, 0.9])
COUNTS = np.array([0, 3, 1, 0])
X = np.arange(8.0).reshape(4, 2) / 7
HOLES = np.where([[0, 1], [0, 0], [1, 0], [0, 0]], np.nan, X)
SUBJECT = np.array([3, 1, 1, 2, 0, 2, 2])


@pytest.fixture(autouse=True)
def _interpret():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


class Parts:
    """Makes each variable of a model when a likelihood first asks for it."""

    def __init__(self):
        self.z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=N, max_clusters=SLOTS)

    def __getattr__(self, name):
        base = {
            "mu": pm.Normal.dist(),
            "sigma": pm.HalfNormal.dist(),
            "p": pm.Beta.dist(2, 2),
            "beta": pm.Normal.dist(shape=2),
            "simplex": pm.Dirichlet.dist(np.ones(4)),
            "kind": pm.Categorical.dist([0.2, 0.8]),
            "packed": pm.LKJCholeskyCov.dist(2, 2.0, pm.Exponential.dist(1), compute_corr=False),
        }[name]
        setattr(self, name, bnp.Atoms(name, base, partition=self.z))
        return getattr(self, name)


def normal(mean, y=Y):
    return pm.Normal("y", mean, observed=y)


def cholesky(packed):
    return pt.zeros((SLOTS, 2, 2))[:, *np.tril_indices(2)].set(packed)


def other_partition():
    return bnp.Partition("other", bnp.DirichletProcess(1.0), n=N, max_clusters=2)


def gumbel_logp(value, mu):
    return mu - value - pt.exp(mu - value)


def shifted(mu, size):
    return mu + pm.Exponential.dist(1.0, size=size)


SYMMETRIC = {
    "student": lambda m: pm.StudentT("y", 4, mu=m.mu[m.z], sigma=m.sigma[m.z], observed=Y),
    "beta": lambda m: pm.Beta("y", m.sigma[m.z], (1 / m.p)[m.z], observed=Y),
    "negative binomial": lambda m: pm.NegativeBinomial(
        "y", mu=pt.exp(m.mu[m.z]), alpha=m.sigma[m.z], observed=COUNTS
    ),
    "zero-inflated": lambda m: pm.ZeroInflatedPoisson("y", m.p[m.z], m.sigma[m.z], observed=COUNTS),
    "hurdle": lambda m: pm.HurdlePoisson("y", m.p[m.z], m.sigma[m.z], observed=COUNTS),
    "censored": lambda m: pm.Censored(
        "y", pm.Weibull.dist(2, m.sigma[m.z]), None, [1, 0.6, 1, 0.9], observed=Y
    ),
    "truncated": lambda m: pm.Truncated("y", pm.Cauchy.dist(m.mu[m.z], 1), 0, 1, observed=Y),
    "custom logp": lambda m: pm.CustomDist("y", m.mu[m.z], logp=gumbel_logp, observed=Y),
    "custom dist": lambda m: pm.CustomDist("y", m.mu[m.z] - 9, dist=shifted, observed=Y),
    "mixture": lambda m: pm.NormalMixture("y", [0.3, 0.7], m.beta[m.z], 1, observed=Y),
    "multivariate": lambda m: pm.MvNormal("y", m.beta[m.z], [[1, 0.5], [0.5, 1]], observed=X),
    "covariances": lambda m: pm.MvNormal(
        "y", m.beta[m.z], chol=cholesky(m.packed)[m.z], observed=X
    ),
    "items along columns": lambda m: normal(m.beta[m.z].T, X.T),
    "categorical": lambda m: pm.Categorical("y", m.simplex[m.z], observed=COUNTS),
    "softmax": lambda m: pm.Categorical("y", logit_p=m.beta[m.z] @ X.T, observed=COUNTS),
    "ordinal": lambda m: pm.OrderedLogistic(
        "y", Y, pt.sort(m.beta, axis=-1)[m.z], observed=COUNTS % 3, compute_p=False
    ),
    "multinomial": lambda m: pm.Multinomial("y", 1, m.simplex[m.z], observed=np.eye(4, dtype=int)),
    "regression": lambda m: normal((X * m.beta[m.z]).sum(-1) + X @ pm.Normal("b", shape=2)),
    "einsum": lambda m: normal(pt.einsum("ij,ij->i", X, m.beta[m.z])),
    "columns": lambda m: normal(m.beta[m.z, 0] + m.beta[:, 1][m.z] * pm.Data("x", Y)),
    "stacked": lambda m: normal(pt.stack([m.mu, m.sigma], axis=1)[m.z], X),
    "non-centred": lambda m: normal((pm.Normal("m") + pm.HalfNormal("s") * m.mu)[m.z]),
    "subjects": lambda m: normal(m.mu[m.z[SUBJECT]] + m.sigma[m.z][SUBJECT], SUBJECT),
    "latent": lambda m: normal(pm.Uniform("b", m.mu[m.z] - 1, m.mu[m.z] + 1)),
    "two outcomes": lambda m: (normal(m.mu[m.z]), pm.Poisson("c", m.sigma[m.z], observed=COUNTS)),
    "two partitions": lambda m: normal(m.beta[m.z, other_partition()]),
    "discrete atoms": lambda m: normal(pt.as_tensor([-1.0, 2.0])[m.kind[m.z]]),
    "missing": lambda m: normal(m.beta[m.z], HOLES),
    "missing, multivariate": lambda m: pm.MvNormal("y", m.beta[m.z], np.eye(2), observed=HOLES),
    "potential": lambda m: pm.Potential(
        "y", 3 - 0.5 * ((Y - m.mu[m.z]) ** 2).sum() / pm.HalfNormal("s") - Y @ m.sigma[m.z]
    ),
    "invalid in places": lambda m: pm.Bernoulli("y", m.p[m.z] + Y / 2, observed=[1, 1, 1, 1]),
}

ASYMMETRIC = {
    "vector": lambda m: normal(pm.Normal("v", shape=SLOTS)[m.z]),
    "vector and atoms": lambda m: normal((m.mu + pm.Normal("v", shape=SLOTS))[m.z]),
    "offsets": lambda m: normal((m.mu + np.arange(SLOTS))[m.z]),
    "label as a number": lambda m: normal(m.mu[m.z] + pm.Normal("b") * pt.eq(m.z, 0)),
    "reference class": lambda m: normal(m.mu[0].set(0.0)[m.z]),
    "all pairs": lambda m: normal((X @ m.beta.T)[np.arange(N), m.z] + m.z),
}

COUPLED = {
    "centred": lambda m: normal(m.mu[m.z] - m.mu[m.z].mean()),
    "cumulative": lambda m: normal(m.mu[m.z].cumsum()),
    "lagged": lambda m: normal(m.mu[m.z][1:] - m.mu[m.z][:-1], Y[1:]),
    "switched off at the start": lambda m: normal(m.mu[m.z] + pm.Normal("b") * m.mu[m.z][::-1]),
    "correlated rows": lambda m: pm.MvNormal("y", m.mu[m.z], np.eye(N) + 1, observed=Y),
    "matrix": lambda m: normal(np.ones((N, N)) @ m.mu[m.z]),
    "softmax over rows": lambda m: normal(pt.special.softmax(m.mu[m.z], axis=0)),
    "centred atoms": lambda m: normal((m.mu - m.mu.mean())[m.z]),
    "reversed atoms": lambda m: normal(m.mu[::-1][m.z]),
    "shifted labels": lambda m: normal(m.mu[(m.z + 1) % SLOTS]),
    "one slot": lambda m: normal(m.mu[0] + Y),
    "potential on atoms": lambda m: pm.Potential("y", -(m.mu**2)),
    "cluster sizes": lambda m: normal(pt.zeros(SLOTS)[m.z].inc(1.0)[m.z]),
    "mask by label": lambda m: pm.Potential("y", pt.as_tensor(Y)[pt.eq(m.z, 0)].sum()),
    "count of labels": lambda m: pm.Potential("y", -5.0 * pt.unique(m.z).size),
    "length of a mask": lambda m: pm.Potential("y", pt.as_tensor(Y)[pt.eq(m.z, 0)].shape[0] * 1.0),
    "pairs": lambda m: normal(pm.Normal("v", shape=(SLOTS, SLOTS))[m.z, m.z[::-1]]),
    "nested partitions": lambda m: normal(m.mu[m.z[other_partition()]]),
    "function of a sum": lambda m: pm.Potential("y", m.mu[m.z].sum() ** 2),
    "scan": lambda m: normal(
        pytensor.scan(lambda a, b: a + b, [m.mu[m.z]], [pt.zeros(())], return_updates=False)
    ),
}


def read(likelihood):
    with pm.Model() as model:
        parts = Parts()
        likelihood(parts)
    reading = Reading(model, parts.z, model.initial_point())
    return reading, *reading.own_terms({rv: reading.logps[rv] for rv in reading.children()})


def by_item(function, terms, point):
    totals = np.zeros(N + 1)
    for values, term in zip(function(point), terms, strict=True):
        np.add.at(totals, term.owners, values)
    return np.nan_to_num(totals[:N], nan=-np.inf, neginf=-np.inf)


@pytest.mark.parametrize("name", [*SYMMETRIC, *ASYMMETRIC])
def test_an_item_s_terms_change_as_the_model_s_density_does(name):
    reading, terms, ownership = read({**SYMMETRIC, **ASYMMETRIC}[name])
    assert ownership.is_symmetric == (name in SYMMETRIC)
    rng, model = np.random.default_rng(0), reading.model
    point = {**reading.point, "z": np.array([1, 4, 1, 2], "int16")}
    point |= reading.coordinates.unpack(BaseMeasure(reading).draw(point, rng, SLOTS)[:, :SLOTS])
    others = [model.rvs_to_values[rv].name for rv in model.free_RVs if rv not in reading.atoms]
    point |= {key: point[key] + rng.random() for key in others if point[key].dtype == float}
    if name == "invalid in places":
        point["p_logodds__"] = np.array([3.0, -1, -1, 3, -1, -1])
    function = Interpreted([term.logp for term in terms])
    logp = model.compile_logp(reading.children())
    before = by_item(function, terms, point)
    assert np.isfinite(before).all()
    for item, slot in (0, 3), (1, 0), (2, 5), (3, 1):
        moved = {**point, "z": np.where(np.arange(N) == item, slot, point["z"]).astype("int16")}
        expected = (np.arange(N) == item).astype(float)
        expected[item] = logp(moved) - logp(point)
        np.testing.assert_allclose(by_item(function, terms, moved) - before, expected, atol=1e-8)


@pytest.mark.parametrize("name", COUPLED)
def test_coupling_is_refused_with_the_reason(name):
    with pytest.raises(CouplingError, match=r"density of y (couples the items of z: .+|uses the)"):
        read(COUPLED[name])


def test_a_rare_point_mass_is_not_taken_for_a_density():
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=2)
        bnp.Atoms("censored", pm.Censored.dist(pm.Normal.dist(), lower=-5, upper=None), z)
        bnp.Atoms("plain", pm.Normal.dist(), z)
    point = model.initial_point()
    spread = BaseMeasure(Reading(model, z, point)).spread(point, np.random.default_rng(0))
    assert spread[0] == 0 < spread[1]


def test_a_vector_shorter_than_the_slots_is_refused():
    with pytest.raises(ValueError, match="max_clusters=3"):
        read(lambda m: normal(pm.Normal("v", shape=3)[m.z]))


@settings(max_examples=15)
@given(st.lists(st.integers(-N, N - 1), min_size=1, max_size=6), st.booleans())
def test_rows_belong_to_their_subjects(subject, index_first):
    def likelihood(m):
        return normal(m.mu[m.z[subject]] if index_first else m.mu[m.z][subject], subject)

    _, [term], _ = read(likelihood)
    assert term.owners.tolist() == [s % N for s in subject]


def base_of(dist):
    with pm.Model() as model:
        z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=N)
        bnp.Atoms("a", dist, partition=z)
    return BaseMeasure(Reading(model, z, model.initial_point()))


@pytest.mark.parametrize(
    "dist",
    [pm.Gamma.dist(1e-3, 1), pm.Beta.dist(0.01, 0.01), pm.Dirichlet.dist(np.full(3, 1e-3))],
    ids=["gamma", "beta", "dirichlet"],
)
def test_draws_that_underflow_stay_finite(dist):
    base, rng = base_of(dist), np.random.default_rng(0)
    assert np.isfinite(base.draw({}, rng, 500)).all()
    assert base.spread({}, rng).all()


def test_a_point_mass_in_the_base_is_noticed():
    rng = np.random.default_rng(0)
    assert not base_of(pm.Censored.dist(pm.Normal.dist(99), None, 100)).spread({}, rng).any()
    assert base_of(pm.Poisson.dist(0.1)).spread({}, rng).all()
