import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.posterior import partitions
from tests.monte_carlo import assert_mean
from tests.posterior import slow
from tests.posterior.fits import CASE, NAMES, SIGMA

Y = np.array(CASE["y"])
LABELS = np.array([2, 2, 0, 0, 0, 3, 1, 1, 1])


def atom_posterior(members):
    """The mean and sd of the atom of each set of observations, given as a mask."""
    variance = 1 / (1 + members.sum(axis=-1) / SIGMA**2)
    return variance * (members @ Y) / SIGMA**2, np.sqrt(variance)


def exact_parts(x):
    """Each cluster's part of the predictive density at x, summed over all partitions."""
    members = slow.all_partitions(9)[:, None, :] == np.arange(9)[:, None]
    sizes, (mean, sd) = members.sum(axis=-1), atom_posterior(members)
    log_weights = (special.gammaln(np.maximum(sizes, 1)) + np.log(sd) + (mean / sd) ** 2 / 2).sum(1)
    overlaps = members @ np.eye(4)[LABELS]
    leads = overlaps == overlaps.max(axis=-1, keepdims=True)
    heights = sizes * stats.norm.pdf(x, mean, np.hypot(sd, SIGMA)) / leads.sum(axis=-1)
    old = np.einsum("p,pj,pjk->k", special.softmax(log_weights), heights, leads)
    return np.append(old, stats.norm.pdf(x, 0, np.hypot(1, SIGMA))) / 10


def test_prediction_matches_enumeration(idata):
    at = [-1.2, -0.8, 0.33]
    expected = np.array([exact_parts(x) for x in at])
    assert expected[0].sum() == pytest.approx(CASE["predictive"]["density"][0])
    batches = [
        idata.isel(chain=[c], draw=slice(d, d + 50)) for c in range(4) for d in range(0, 500, 50)
    ]
    chances = np.array([bnp.predict(batch, at, LABELS) for batch in batches])
    errors = chances.std(axis=0) / np.sqrt(len(batches))
    wanted = expected / expected.sum(axis=1, keepdims=True)
    assert np.all(np.abs(bnp.predict(idata, at, LABELS) - wanted) < 5 * errors + 1 / 2000)


def test_a_row_far_from_everything_starts_a_new_cluster(short):
    chances = bnp.predict(short, pd.Series([-1.05, 1e4], index=["near", "far"]))
    assert chances.dims == ("row", "cluster")
    assert chances.sel(row="far", cluster="new") == 1
    assert chances.sel(row="near", cluster=0) > 0.9


def test_the_columns_are_the_labels_given(short):
    chances = bnp.predict(short, [0.6], 7 - 3 * LABELS)
    assert chances["cluster"].values.tolist() == [-2, 1, 4, 7, "new"]
    np.testing.assert_allclose(chances[0, [3, 2, 1, 0, 4]], bnp.predict(short, [0.6], LABELS)[0])
    with pytest.raises(ValueError, match="clustering must label the 9 observations"):
        bnp.predict(short, [0.6], [0, 1])


def test_labels_in_another_order_are_refused(short):
    labels = pd.Series(LABELS, pd.Index(NAMES, name="unit"))
    assert bnp.predict(short, [0.6], labels).equals(bnp.predict(short, [0.6], LABELS))
    for reordered in labels.sort_values(), labels.sort_values().to_xarray():
        with pytest.raises(ValueError, match=r"clustering has .* another order"):
            bnp.predict(short, [0.6], reordered)


def test_the_summary_is_the_posterior_given_the_partition(idata):
    clustering = bnp.cluster(idata)
    np.testing.assert_array_equal(clustering.labels.sel(unit=NAMES), LABELS)
    table = clustering.summary(0.9, "eti")
    sizes = table["size"].to_numpy()
    laws = {
        "weight": stats.beta(sizes, 10 - sizes),
        "mu": stats.norm(*atom_posterior(np.eye(4)[LABELS].T)),
    }
    for name, law in laws.items():
        assert np.all(np.abs(table[name] - law.mean()) < 5 * law.std() / np.sqrt(1000))
        levels = [law.cdf(table[f"{name}_{end}"]) for end in ("lower", "upper")]
        assert np.all(np.abs(np.transpose(levels) - [0.05, 0.95]) < 5 * np.sqrt(0.05 / 1000))


def test_similarity_of_a_fit(idata):
    together = slow.together(bnp.labels(idata).values)
    assert_mean(together, np.array(CASE["similarity"]))
    np.testing.assert_allclose(bnp.similarity(idata), together.mean(axis=(0, 1)))


def test_a_fit_past_the_budget_is_thinned_and_says_so(idata, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_LABELS", 900)
    assert "100 evenly spaced of 2,000 draws" in repr(bnp.cluster(idata))
    for result in bnp.similarity(idata), bnp.predict(idata, [0.0]):
        assert result.attrs == {"n_draws": 100, "total_draws": 2000}
