import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_bnp as bnp

PENGUINS = bnp.datasets.penguins()
SPECIES = pd.factorize(PENGUINS["species"])[0]
ROWS = pd.DataFrame({"age": [23, 31, 64, 70], "town": list("aabc")})


@pytest.fixture(scope="module")
def by_species():
    return bnp.cluster([SPECIES])


@pytest.fixture
def pairs():
    return bnp.cluster([[0, 0, 1, 1]])


def test_numbers_are_those_of_pandas(by_species):
    profile, labels = by_species.profile(PENGUINS), by_species.labels.values
    table, mass = profile.table, PENGUINS["body_mass_g"]
    expected = mass.groupby(labels).describe()
    found = table[table["column"] == "body_mass_g"]
    np.testing.assert_allclose(
        found[["count", "mean", "sd", "q25", "median", "q75"]][:3],
        expected[["count", "mean", "std", "25%", "50%", "75%"]],
    )
    differences = (expected["mean"] - mass.mean()) / mass.std(ddof=0)
    np.testing.assert_allclose(found["difference"], [*differences, 0])
    fitted = mass.groupby(labels).transform("mean")
    assert profile.explained["body_mass_g"] == pytest.approx(mass.corr(fitted) ** 2)
    shares = pd.crosstab(PENGUINS["sex"], labels, normalize="columns", margins=True)
    np.testing.assert_allclose(table.loc[table["column"] == "sex", "mean"], shares.values.ravel())


def test_telling_columns_come_first_and_gaps_are_counted(by_species):
    profile = by_species.profile(PENGUINS)
    assert profile.explained.index[0] == "species"
    assert profile.explained.is_monotonic_decreasing
    assert profile.to_frame().loc["body_mass_g", "missing"] == "2"
    named = by_species.profile(PENGUINS, columns=["sex", "species"])
    assert named.explained.index.tolist() == ["sex", "species"]


def test_medians(pairs):
    text = pairs.profile(ROWS, statistic="median").to_frame()
    assert text.loc["age", "cluster 0"] == "27.0 [25.0 to 29.0]"


@pytest.mark.parametrize(
    "hold",
    [
        lambda rows: rows.to_dict("list"),
        lambda rows: pl.DataFrame(rows.to_dict("list")),
        lambda rows: rows.astype({"age": "Int64", "town": "category"}),
        lambda rows: rows.set_axis(list("wxyz")),
    ],
)
def test_data_as_users_hold_them(pairs, hold):
    assert repr(pairs.profile(hold(ROWS))) == repr(pairs.profile(ROWS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "data is needed"),
        ({"data": ROWS[:3]}, "3 rows, for 4 labels"),
        ({"data": ROWS, "columns": "sex"}, "columns must be among"),
        ({"data": ROWS, "statistic": "mode"}, "statistic"),
        ({"data": ROWS[["age", "age"]]}, "same name"),
        ({"data": {"day": pd.date_range("2020", periods=4)}}, "'day', has dates"),
    ],
)
def test_bad_input_is_named(pairs, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pairs.profile(**options)


@settings(max_examples=20)
@given(st.lists(st.none() | st.floats(-1e100, 1e100, width=64), min_size=4, max_size=4))
def test_any_numbers_print(values):
    text = repr(bnp.cluster([[0, 0, 0, 1]]).profile({"x": values}))
    assert "nan" not in text
    assert "inf" not in text


def test_a_large_profile_prints_its_top_and_says_so(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(60, 27))).assign(code=[f"c{i // 2}" for i in range(60)])
    profile = bnp.cluster([np.arange(60) // 5]).profile(rows)
    text = repr(profile)
    assert "see .to_frame()" in " ".join(text.split())
    assert "cluster 10" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert profile.to_frame().shape == (1 + 27 + 30, 12 + 2)


def test_users_text_stays_text(pairs):
    rows = {"<b>$x^$</b>": ["$\\a$", "$\\a$", "<i>", "z"]}
    page = pairs.profile(rows)._repr_html_()
    assert "<table" in page
    assert "<b>" not in page
    assert "<i>" not in page
    ax = bnp.plot_profile(pairs, data=rows)
    ax.figure.canvas.draw()
    plt.close(ax.figure)


def test_the_plot_shows_the_table(pairs):
    ax = bnp.plot_profile(pairs, data=ROWS, columns="age")
    assert [text.get_text() for text in ax.texts] == ["27.0", "67.0", "47.0"]
    shift = 20 / ROWS["age"].std(ddof=0)
    np.testing.assert_allclose(ax.images[0].get_array(), [[-shift, shift, 0]])
    plt.close(ax.figure)


def test_a_union_that_no_draw_holds_is_shown():
    rng = np.random.default_rng(0)
    draws = np.full((60, 50), 2)
    draws[:, :40] = [rng.permutation(40) < 16 for _ in draws]
    clustering = bnp.cluster(draws)
    table = clustering.summary()
    assert table["size"].tolist() == [40, 10]
    np.testing.assert_allclose(table[["certainty", "cohesion", "split"]], [[1, 0.6, 1], [1, 1, 0]])
    for text in repr(clustering), clustering._repr_html_(), repr(clustering.profile(draws[0])):
        words = " ".join(text.split())
        assert "Cluster 0 is a union of smaller ones in 100% of the draws" in words
        assert "60% of it, or 48% of the whole" in words
        assert "Cluster 1 is" not in words


def test_members_that_stray_do_not_split_a_cluster():
    draws = np.tile(np.arange(20) // 10, (10, 1))
    draws[:2, :3] = 1
    table = bnp.cluster(draws).summary()
    np.testing.assert_allclose(table[["cohesion", "split"]], [[0.94, 0], [1, 0]])


def test_a_fit_describes_its_own_data(short):
    assert bnp.cluster(short).profile().explained.index.tolist() == ["$y_1$"]
