import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import integrate, stats

import pymc_bnp as bnp
from pymc_bnp.posterior import band, cdf, hazard, n_modes, quantile, survival
from tests.monte_carlo import assert_mean
from tests.posterior.fits import CASE, SIGMA, sample

GRID = np.linspace(-7, 7, 2801)


def test_the_mean_density_is_the_exact_predictive(idata):
    draws = bnp.density(idata, CASE["predictive"]["at"][:3])
    assert draws.dims == ("chain", "draw", "point")
    assert draws["point"].values.tolist() == CASE["predictive"]["at"][:3]
    assert_mean(draws, CASE["predictive"]["density"][:3])


def test_the_occupied_estimator_leaves_out_a_new_cluster(idata):
    at, full = (np.array(CASE["predictive"][key][:3]) for key in ("at", "density"))
    new = stats.norm.pdf(at, 0, np.hypot(1, SIGMA))
    assert_mean(bnp.density(idata, at, estimator="occupied"), (10 * full - new) / 9)


@pytest.mark.parametrize("estimator", ["full", "occupied"])
def test_the_cdf_integrates_the_density_draw_by_draw(short, estimator):
    heights = bnp.density(short, GRID, estimator=estimator)
    areas = integrate.cumulative_simpson(heights, x=GRID, initial=0)
    np.testing.assert_allclose(cdf(short, GRID, estimator=estimator), areas, atol=1e-6)
    np.testing.assert_allclose(areas[..., -1], 1)


def test_the_hazard_is_the_slope_of_the_log_survival(short):
    logs = np.log(survival(short, [0.5 - 1e-5, 0.5 + 1e-5]).values)
    np.testing.assert_allclose(hazard(short, 0.5), -np.diff(logs) / 2e-5, rtol=1e-5)
    assert hazard(short, 50).notnull().all()


def test_quantiles_invert_the_cdf(short):
    levels = [1e-6, 0.3, 0.5, 0.999]
    found = quantile(short, levels).values.reshape(-1, 4)
    reached = cdf(short, found.ravel()).values.reshape(len(found), len(found), 4)
    errors = np.diagonal(reached).T - levels
    assert np.all(np.abs(errors) < 1e-4 * np.minimum(levels, 1 - np.array(levels)))


def test_a_quantile_far_in_the_upper_tail(short):
    level = 1 - 2.0**-46
    found = quantile(short, level).values.ravel()
    beyond = survival(short, found).values.reshape(len(found), -1).diagonal()
    np.testing.assert_allclose(beyond, 1 - level, rtol=1e-4)


def stands_out(heights, peak, share):
    """On both sides, the curve falls by that share of its top before it passes the peak."""
    sides = heights[peak::-1], heights[peak:]
    dips = [side[np.maximum.accumulate(side) <= side[0]].min() for side in sides]
    return heights[peak] - max(dips) >= share * heights.max()


def test_modes(short):
    heights = np.pad(bnp.density(short, GRID).values, [(0, 0), (0, 0), (1, 1)])
    peaks = (heights[..., 1:-1] > heights[..., :-2]) & (heights[..., 1:-1] > heights[..., 2:])
    np.testing.assert_array_equal(n_modes(short, GRID, prominence=0), peaks.sum(axis=-1))
    for share in 0.01, 0.3:
        expected = [
            sum(stands_out(h, j, share) for j in np.flatnonzero(own) + 1)
            for h, own in zip(np.vstack(heights), np.vstack(peaks), strict=True)
        ]
        np.testing.assert_array_equal(
            n_modes(short, GRID, prominence=share).values.ravel(), expected
        )
    assert (n_modes(short, prominence=1) == 1).all()
    assert (n_modes(short) >= 2).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda idata: bnp.density(idata, [0.0], estimator="mean"), "estimator"),
        (lambda idata: bnp.density(idata, [0.0, np.inf]), "at has inf in row 1"),
        (lambda idata: bnp.density(idata, np.zeros(10**6)), "fewer points"),
        (lambda idata: bnp.predict(idata, [np.inf]), "new_data has inf"),
        (lambda idata: quantile(idata, 1), "q must"),
        (lambda idata: n_modes(idata, [1, 0]), "increasing"),
        (lambda idata: bnp.posterior.n_components(idata), "Only MixtureOfFiniteMixtures"),
    ],
)
def test_bad_input_is_named(idata, call, message):
    with pytest.raises(ValueError, match=message):
        call(idata)


def random_walks(seed):
    steps = np.random.default_rng(seed).exponential(size=(4, 5000, 10))
    return xr.DataArray(steps.cumsum(axis=-1), dims=("chain", "draw", "point"))


def inside(draws, edges):
    return (edges["lower"] <= draws) & (draws <= edges["upper"])


@pytest.mark.parametrize("ci_kind", ["eti", "hdi"])
def test_a_pointwise_band_holds_new_curves_at_each_point(ci_kind):
    edges = band(random_walks(0), 0.8, ci_kind=ci_kind)
    held = inside(random_walks(1), edges).transpose("chain", "draw", "point")
    assert_mean(held, 0.8, reference_error=np.sqrt(0.16 / 20_000))
    assert (edges["lower"][0] < 0.01) == (ci_kind == "hdi")


def test_infinite_draws_leave_a_band_its_edges():
    edges = band(xr.DataArray([1, 2, 3, np.inf, np.inf], dims="sample"), 0.9, ci_kind="eti")
    assert (edges["lower"], edges["upper"]) == (1, np.inf)


def test_a_simultaneous_band_holds_whole_curves():
    edges = band(random_walks(0), 0.8, simultaneous=True)
    held = inside(random_walks(1), edges).all("point")
    assert_mean(held, 0.8, reference_error=np.sqrt(0.16 / 20_000))


@pytest.mark.parametrize(("n_draws", "repeats"), [(60, 1), (600, 1), (300, 10)])
def test_a_simultaneous_band_from_few_or_sticky_draws_holds_fresh_curves(n_draws, repeats):
    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        curves = rng.dirichlet(np.full(41, 0.5), n_draws + 1000).cumsum(axis=1)[:, :-1]
        curves = xr.DataArray(curves[None], dims=("chain", "draw", "point"))
        edges = band(curves[:, np.arange(n_draws).repeat(repeats)], 0.9, simultaneous=True)
        assert 0 <= edges["lower"].min() < edges["upper"].max() <= 1
        shares.append(inside(curves[:, n_draws:], edges).all("point").mean())
    error = 5 * np.std(shares) / np.sqrt(len(shares))
    # Whole draws are cut from the tails, so the band errs on the wide side.
    assert 0.9 - error < np.mean(shares) < 0.95


def test_constant_and_unknown_points_leave_a_simultaneous_band_alone():
    draws = random_walks(0)
    wider = xr.concat([draws, 0 * draws[..., :1], np.nan * draws[..., :1]], "point")
    edges = band(wider, 0.8, simultaneous=True)
    xr.testing.assert_allclose(edges.isel(point=slice(10)), band(draws, 0.8, simultaneous=True))
    np.testing.assert_array_equal(edges["upper"][10:], [0, np.nan])


def test_bands_cover_densities_drawn_from_the_prior():
    rng, grid = np.random.default_rng(0), np.linspace(-2, 2, 9)
    with pm.Model():
        y = pm.Data("data", np.zeros(20))
        bnp.Mixture("y", bnp.DirichletProcess(2.0), bnp.kernels.Normal(0, 0.2, 3, 0.6), observed=y)
        covered = []
        for _ in range(40):
            sticks = rng.beta(1, 2, 200)
            weights = sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
            sd = np.sqrt(0.6 / rng.gamma(3, size=200))
            mean = rng.normal(0, sd / np.sqrt(0.2))
            z = rng.choice(200, 20, p=weights)
            pm.set_data({"data": rng.normal(mean[z], sd[z])})
            truth = stats.norm.pdf(grid[:, None], mean, sd) @ weights
            edges = band(bnp.density(sample(200, seed=rng), grid), 0.9, ci_kind="eti")
            covered.append(inside(truth, edges).mean())
    assert_mean(np.array([covered]), 0.9)
