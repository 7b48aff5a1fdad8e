"""A draw is one measure, whichever function reads it and in whichever batch."""

import math
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.kernels import Kernel, Routines, jitable
from pymc_bnp.posterior.readers import fit as readers
from tests.monte_carlo import assert_mean

Y = np.array([-2.1, -1.9, 0.2, 1.8, 2.0, 2.3])
PRIORS = {
    "dirichlet": lambda: bnp.DirichletProcess(pm.Gamma("alpha", 2, 2)),
    "stable": lambda: bnp.NormalizedStable(0.95),
    "finite": lambda: bnp.MixtureOfFiniteMixtures(stats.poisson(3, loc=1)),
    "generalized-gamma": lambda: bnp.NormalizedGeneralizedGamma(1.0, 0.25, 1.0),
}


def sample(draws):
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=20, chains=2, cores=1, random_seed=1, **quiet)


@pytest.fixture(scope="module", params=PRIORS)
def fitted(request):
    with pm.Model() as model:
        kernel = bnp.kernels.Normal(0, 0.1, 2, pm.Gamma("b", 2, 2))
        bnp.Mixture("y", PRIORS[request.param](), kernel, observed=Y)
        return model, sample(60)


def test_the_likelihood_sees_the_density(fitted):
    model, idata = fitted
    options = {"model": model, "extend_inferencedata": False, "progressbar": False}
    scores = pm.compute_log_likelihood(idata, **options)["y"]
    np.testing.assert_allclose(np.log(bnp.density(idata, Y, model=model)), scores, atol=1e-10)


def test_neither_thinning_nor_batches_change_a_draw(fitted, monkeypatch):
    model, idata = fitted
    whole, some = bnp.density(idata, Y, model=model), {"draw": slice(3, None, 7)}
    monkeypatch.setattr(readers, "BATCH_ROWS", 4)
    xr.testing.assert_allclose(bnp.density(idata.sel(**some), Y, model=model), whole.sel(some))
    alone = bnp.density(idata.isel(chain=[1], draw=slice(5)), Y, model=model)
    np.testing.assert_allclose(alone[0], whole[1, :5])


def test_new_rows_follow_each_draws_distribution_function(fitted):
    model, idata = fitted
    rows = bnp.sample_new_rows(idata, 200, model=model, random_seed=1)["y"].values
    below = bnp.cdf(idata, [-4, 0, 2], model=model).values
    errors = (rows[..., None] <= [-4, 0, 2]).mean(axis=2) - below
    assert_mean(errors, 0.0)
    assert_mean(errors**2 - below * (1 - below) / 200, 0.0)


# A user's kernel, whose `sample` and `cdf` read a parameter that differs from draw to draw: the
# rows are exponential, with the rate ``hyper[0] * atom`` and a standard exponential atom.


@jitable
def add(hyper, stats, x, i, weight):
    stats[0] += weight
    stats[1] += weight * x[0, i]


@jitable
def log_marginal(hyper, stats):
    n, rate = stats[0], 1 + hyper[0] * stats[1]
    return n * math.log(hyper[0]) + math.lgamma(1 + n) - (1 + n) * math.log(rate)


@jitable
def log_predictive(hyper, stats, x, out):
    shape, scale = 1 + stats[0], 1 / hyper[0] + stats[1]
    for i in range(len(out)):
        out[i] = math.log(shape / scale) - (shape + 1) * math.log1p(x[0, i] / scale)


@jitable
def draw_atom(hyper, stats, atom, rng):
    atom[0] = rng.standard_gamma(1 + stats[0]) / (1 + hyper[0] * stats[1])


@jitable
def log_density(hyper, atom, x, out):
    for i in range(len(out)):
        out[i] = math.log(hyper[0] * atom[0]) - hyper[0] * atom[0] * x[0, i]


@dataclass(frozen=True, eq=False)
class Waiting(Kernel):
    pace: float = 1.0

    routines = Routines(add, log_marginal, log_predictive, draw_atom, log_density)
    n_stats, n_atom = 2, 1

    def __post_init__(self):
        self.check_numbers(positive=("pace",))

    def name_atoms(self, atoms):
        return {"rate": atoms[:, 0]}

    def sample(self, atoms, rng):
        return rng.exponential(1 / (self.hyper[0] * atoms))

    def cdf(self, atoms, values):
        return -np.expm1(-self.hyper[0] * np.outer(atoms, np.maximum(values, 0)))

    def prior_cdf(self, values):
        return 1 - 1 / (1 + self.hyper[0] * np.maximum(values, 0))


def test_a_users_distribution_function_gets_each_draws_parameters():
    with pm.Model():
        kernel = Waiting(pm.LogNormal("pace"))
        bnp.Mixture("y", bnp.DirichletProcess(1), kernel, observed=[0.1, 0.3, 4, 9])
        idata = sample(50)
        logs = np.log(bnp.survival(idata, [1 - 1e-5, 1 + 1e-5]).values)
        np.testing.assert_allclose(bnp.hazard(idata, 1), -np.diff(logs) / 2e-5, rtol=1e-5)
        rows = bnp.sample_new_rows(idata, 100, random_seed=1)["y"]
        shares = (rows <= bnp.quantile(idata, 0.3).squeeze("quantile")).mean("row")
    assert_mean(shares.values, 0.3)
    assert_mean((shares.values - 0.3) ** 2, 0.3 * 0.7 / 100)


@pytest.mark.parametrize(
    ("kernel", "y", "far"),
    [
        (bnp.kernels.Normal(0, 1, 3, 1), Y, 1e4),
        (bnp.kernels.Normal(0, 1, 400, 400), Y, 300.0),
        (bnp.kernels.Exponential(2, 1), abs(Y), 1e5),
        (bnp.kernels.Poisson(2, 1), [0, 1, 7, 9], 3000),
        (bnp.kernels.Binomial(2, 30, n=4000), [3, 5, 60, 70], 3000),
    ],
    ids=["normal", "light-normal", "exponential", "poisson", "binomial"],
)
@pytest.mark.parametrize("estimator", ["full", "occupied"])
def test_the_hazard_is_right_where_the_survival_underflows(kernel, y, far, estimator):
    """Against sums of the density itself, which is read as a logarithm."""
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1), kernel, observed=y)
        idata = sample(2)
        hazards = bnp.hazard(idata, far, estimator=estimator).values.ravel()
        fit = bnp.posterior.readers.find_fit(idata)
    for draw, hazard in enumerate(hazards):
        steps = np.linspace(-20, 9, 3000)
        beyond = np.arange(3000) if kernel.discrete else np.exp(steps) / hazard
        log_widths = 0 if kernel.discrete else np.log(beyond * (steps[1] - steps[0]))
        [(_, measure)] = fit.measures(fit.rows(far + np.r_[0, beyond]), estimator, np.array([draw]))
        here, *further = measure.logpdf()[0]
        expected = np.exp(here - special.logsumexp(np.array(further) + log_widths))
        assert hazard == pytest.approx(expected, rel=1e-6)
