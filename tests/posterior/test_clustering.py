import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_bnp as bnp
from pymc_bnp.posterior import clustering, frequent_partitions
from tests.posterior import slow

DRAWS = slow.noisy_draws(np.random.default_rng(0), 40, 50, noise=0.15)


def test_losses_have_their_stated_units():
    draws = [[1, 1, 2, 2], [1, 2, 2, 2]]
    # Both figures are those of salso 0.3.69 for a single cluster.
    assert bnp.cluster(draws, "vi", max_clusters=1).expected_loss == pytest.approx(0.9056391)
    assert bnp.cluster(draws, "binder", max_clusters=1).expected_loss == 0.4375


def test_clusters_are_numbered_from_the_largest():
    np.testing.assert_array_equal(
        bnp.cluster([[9, 4, 4, 7, 7, 7, 2]]).labels, [2, 1, 1, 0, 0, 0, 3]
    )


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda z: z.astype(np.int8) - 2,
        lambda z: np.uint64(2**64 - 1) - z.astype(np.uint64),
        lambda z: z.astype(np.float32),
        lambda z: z.reshape(2, 25, 40),
        lambda z: pd.DataFrame(z, dtype="Int64"),
        lambda z: xr.DataArray(z.reshape(2, 25, 40), dims=("chain", "draw", "unit")).T,
        lambda z: xr.DataArray(z.T, dims=("unit", "sample")),  # as az.extract gives them
    ],
)
def test_draws_as_users_hold_them(hold):
    before = DRAWS.copy()
    np.testing.assert_array_equal(bnp.cluster(hold(DRAWS)).labels, bnp.cluster(DRAWS).labels)
    np.testing.assert_array_equal(DRAWS, before)


def test_coords_are_kept():
    draws = xr.DataArray([[0, 0, 1]], {"town": ["a", "b", "c"]}, ("draw", "town"))
    assert bnp.cluster(draws).labels.sel(town="c") == 1
    assert bnp.similarity(draws).sel(town="a", town_other="b") == 1


@pytest.mark.parametrize(
    "items", [pd.Index(list("abc"), name="cluster"), pd.MultiIndex.from_product([["a"], range(3)])]
)
def test_items_get_a_dimension_of_their_own(items):
    membership = bnp.cluster(pd.DataFrame([[0, 0, 1]], columns=items)).membership
    assert membership.dims == ("observation", "cluster")
    assert membership["observation"].values.tolist() == items.tolist()


@pytest.mark.parametrize(
    ("draws", "options", "message"),
    [
        ([0, 1, 1], {}, "shape"),
        ([[]], {}, "empty"),
        (xr.DataArray([[0, 1]], dims=("chain", "draw")), {}, "dimension of items"),
        ([[0, 1], [0]], {}, "same length"),
        ([[0, 0.5]], {}, r"0.5 at \(0, 1\)"),
        ([[0, np.nan]], {}, "nan at"),
        ([["a", "b"]], {}, "integers"),
        (np.ma.masked_equal([[0, 1]], 1), {}, "masked"),
        ([[0, 1]], {"loss": "rand"}, "loss"),
        ([[0, 1]], {"max_clusters": 0}, "max_clusters"),
        ([[0, 1]], {"max_draws": 2.5}, "max_draws"),
        ([[0, 1]], {"effort": 0}, "effort"),
        ([[0, 1]], {"loss": "zero-one", "max_clusters": 1}, "every draw"),
    ],
)
def test_bad_input_is_named(draws, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bnp.cluster(draws, **options)


def test_thinning_is_even_and_stated():
    found = bnp.cluster(DRAWS, max_draws=10)
    assert found.expected_loss == pytest.approx(slow.expected_loss("vi", found.labels, DRAWS[::5]))
    assert "10 evenly spaced of 50 draws" in repr(found)


def test_most_frequent_partition():
    draws = [[0, 0, 1], [1, 0, 0], [5, 5, 2], [0, 1, 2], [0, 1, 1], [1, 1, 0]]
    found = bnp.cluster(draws, "zero-one")
    assert (found.labels.values.tolist(), found.expected_loss) == ([0, 0, 1], 0.5)
    top = frequent_partitions(draws, top=2)
    assert top["labels"].values.tolist() == [[0, 0, 1], [1, 0, 0]]
    np.testing.assert_allclose(top["probability"], [3 / 6, 2 / 6])
    with pytest.warns(UserWarning, match="No partition was drawn twice"):
        bnp.cluster(DRAWS, "zero-one")


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_credible_ball(loss):
    found = bnp.cluster(DRAWS, loss)
    ball = found.credible_ball(0.8)
    distances = slow.distances(loss, found.labels, DRAWS)[0]
    assert ball.radius == pytest.approx(np.sort(distances)[39])
    inside = distances <= ball.radius + 1e-9
    assert ball.probability == inside.mean() >= 0.8
    counts = np.array([len(set(draw)) for draw in DRAWS])
    assert counts[inside].min() < counts[inside].max()
    for bound, eligible in (
        (ball.farthest, inside),
        (ball.coarsest, inside & (counts == counts[inside].min())),
        (ball.finest, inside & (counts == counts[inside].max())),
    ):
        assert slow.distances(loss, bound, DRAWS[eligible]).min() == 0
        distance = slow.distances(loss, found.labels, [bound]).item()
        assert distance == pytest.approx(distances[eligible].max())


@pytest.mark.parametrize("options", [{"loss": "vi"}, {"loss": "binder"}, {"max_clusters": 1}])
def test_membership_and_certainty(options):
    rng = np.random.default_rng(1)
    draws = slow.noisy_draws(rng, 15, 40)
    draws[:, 0] = rng.integers(9, size=40)
    found = bnp.cluster(draws, **options)
    expected = slow.membership(found.labels.values, draws)
    np.testing.assert_allclose(found.membership, expected)
    np.testing.assert_allclose(found.certainty, expected[np.arange(15), found.labels])


def test_summary_of_an_array():
    table = bnp.cluster([[0, 0, 0, 1, 1]] * 3 + [[0, 0, 1, 1, 1]]).summary()
    np.testing.assert_allclose(
        table[["size", "certainty", "weight"]], [[3, 11 / 12, 0.6], [2, 1, 0.4]]
    )


def test_similarity():
    expected = slow.together(DRAWS).mean(axis=0)
    np.testing.assert_allclose(bnp.similarity(DRAWS), expected)
    some = bnp.similarity(DRAWS, observations=[7, 2])
    np.testing.assert_allclose(some, expected[np.ix_([7, 2], [7, 2])])
    assert some["observation"].values.tolist() == [7, 2]
    with pytest.raises(ValueError, match="observations"):
        bnp.similarity(DRAWS, observations=[40])


def test_a_similarity_matrix_that_cannot_fit_is_refused_before_any_label_is_read():
    draws = np.broadcast_to(np.int8(0), (100_000, 1_000_000))
    with pytest.raises(MemoryError, match=r"1,000,000 x 1,000,000.*observations=.*bnp\.cluster"):
        bnp.similarity(draws)


def test_a_long_search_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich._console", None)
    monkeypatch.setattr(clustering, "SLOW_SEARCH", 0)
    bnp.cluster(DRAWS, progressbar=False)
    assert not capsys.readouterr().out
    bnp.cluster(DRAWS)
    assert "Search" in capsys.readouterr().out
