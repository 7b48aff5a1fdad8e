"""Data as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from pymc_bnp.tables import frames, read_table

COLUMN = np.array([3.0, 1.0, 4.0, 1.0])
ROWS = np.array([[3.0, 5.0], [1.0, np.nan], [4.0, 2.0]])


def as_data(values):
    with pm.Model():
        return pm.Data("data", values)


@pytest.mark.parametrize(
    "hold",
    [
        list,
        tuple,
        as_data,
        xr.DataArray,
        pd.Index,
        pd.DataFrame,
        pl.Series,
        pa.array,
        sparse.coo_array,
        lambda y: pa.chunked_array([y[:1], y[1:]]),
        lambda y: y.astype(int),
        lambda y: y.astype(np.uint8),
        lambda y: y.astype(np.float32),
        lambda y: y.astype(object),
        lambda y: y[:, None],
        lambda y: np.ma.array(y),
        lambda y: pd.Series(y, index=[9, 9, "a", 0]),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.array(y, "Float32"),
    ],
)
def test_one_column(hold):
    table = read_table(hold(COLUMN), "y")
    np.testing.assert_array_equal(table.values, COLUMN[:, None], strict=True)
    assert table.categories == (None,)


@pytest.mark.parametrize(
    "data",
    [
        ROWS.tolist(),
        [[3, 5], [1, None], [4, 2]],
        np.asfortranarray(ROWS, np.float32),
        np.ma.masked_equal([[3, 5], [1, -9], [4, 2]], -9),
        np.ma.masked_invalid([[3, 5], [1, np.inf], [4, 2]]),
        pd.DataFrame(ROWS).astype("Int64"),
        pd.DataFrame(ROWS).astype("Float64"),
        {"a": [3, 1, 4], "b": [5, pd.NA, 2]},
        sparse.csr_matrix(ROWS),
        pd.DataFrame(ROWS).astype("Sparse[float]"),
        pl.DataFrame(ROWS),
        {"a": pl.Series([3, 1, 4]), "b": pa.array([5, None, 2])},
        pa.table(dict(zip("ab", ROWS.T, strict=True))).to_pandas(types_mapper=pd.ArrowDtype),
        xr.DataArray(ROWS, dims=["row", "column"]),
        xr.Dataset({"a": ("row", ROWS[:, 0]), "b": ("row", ROWS[:, 1])}),
    ],
)
def test_several_columns_with_a_gap(data):
    np.testing.assert_array_equal(read_table(data, "y").values, ROWS, strict=True)


MIXED = pd.DataFrame(
    {
        "size": [1.5, None, 2.5],
        "flag": [True, None, False],
        "word": ["b", "a", None],
        "grade": pd.Categorical([3, None, 1], categories=[3, 2, 1]),
    },
    index=list("xyz"),
)


def test_categories_are_coded_and_come_back():
    table = read_table(MIXED, "y")
    expected = [[1.5, 1, 1, 0], [np.nan, np.nan, 0, np.nan], [2.5, 0, np.nan, 2]]
    np.testing.assert_array_equal(table.values, expected)
    frame = table.to_frame()
    assert frame.isna().equals(MIXED.isna())
    assert frame.loc["x"].tolist() == [1.5, True, "b", 3]


WORDS = MIXED.assign(grade=pd.Categorical(["2%", None, "1%"], categories=["3%", "2%", "1%"]))
POLARS = pl.from_pandas(WORDS).cast({"grade": pl.Enum(["3%", "2%", "1%"])})


@pytest.mark.parametrize(
    "frame",
    [
        POLARS,
        POLARS.lazy(),
        POLARS.cast({"word": pl.Categorical}),
        pa.table(WORDS),
        pa.table(WORDS).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_other_frames_are_read_like_those_of_pandas(frame):
    table, expected = read_table(frame, "y"), read_table(WORDS, "y")
    assert table.columns.tolist() == expected.columns.tolist()
    assert table.categories[1] is expected.categories[1]
    assert [list(each) for each in table.categories[2:]] == [["a", "b"], ["3%", "2%", "1%"]]
    as_new_rows = read_table(frame, "at", like=read_table(WORDS.iloc[:, ::-1], "y"))
    for values in table.values, as_new_rows.values[:, ::-1]:
        np.testing.assert_array_equal(values, expected.values)


def test_a_huge_sparse_matrix_is_refused_before_it_is_filled_in():
    with pytest.raises(ValueError, match="y has 1,000,000,000,000 values"):
        read_table(sparse.coo_array((10**6, 10**6)), "y")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["1,5", "-0,25", "n/a"], "numbers left as text"),
        (["999", "1,200", "13,000"], "numbers left as text"),
        (["1\u00a0200,5", "1'300.25", "(2,000)"], "numbers left as text"),
        (["1.5%", "12 %"], "numbers left as text"),
        (["$5", "-$7.50", "8,00 €"], "numbers left as text"),
        (["−1.5", "−2"], "numbers left as text"),
        ([f"{i}.5 kg" for i in range(30)], "numbers with units"),
        (["1.5;0", "2.5;1"], "several values"),
        (["red\t1", "blue\t2"], "several values"),
        ([f"{i}.5,red" for i in range(30)], "several values"),
        (["2020-01-31", "2020-02-01T10:00:00Z"], "dates"),
        (["31.01.2020", "1/2/20"], "dates"),
        (["5-Jan-20", "March 3, 2021"], "dates"),
        (["9:30", "10:15 pm"], "dates or times"),
        ([f"{2000 + i}-01" for i in range(30)], "dates"),
        (["yes", "no", "Yes "], "two ways, 'yes' and 'Yes '"),
        (["New York", "New\u00a0 York"], "two ways"),
        (["caf\u00e9", "cafe\u0301"], "two ways"),
        (["none", "none."], "two ways"),
        (["a", "\ufeffa"], "two ways"),
        (["1", "2", "<0.5"], "not a number"),
    ],
)
def test_text_that_is_not_categories_is_refused_unless_declared(texts, cause):
    with pytest.raises(ValueError, match=f"column 'c'.*{cause}.*pd.Categorical"):
        read_table({"c": texts}, "y")
    assert set(read_table({"c": pd.Categorical(texts)}, "y").categories[0]) == set(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["Q1", "Q2", "18-24", "65+"],
        [f"{5 * i}-{5 * i + 4}" for i in range(25)],
        ["0", "1", "2", "3+"],
        ["f", "r", "4"],
        ["5 mg", "10 mg"],
        ["1-10%", "$1000 to 2999", "(0,5]"],
        ["AA", "Aa", "aa"],
        ["Jan", "May"],
        [f"E{i}.9" for i in range(30)],
    ],
)
def test_real_categories_pass(texts):
    assert read_table(texts, "y").categories[0].tolist() == sorted(texts)


def test_new_rows_are_matched_by_name_and_coded_like_the_data():
    table = read_table(MIXED, "y")
    new = read_table(MIXED.iloc[:1, ::-1].assign(other=0), "at", like=table)
    np.testing.assert_array_equal(new.values, table.values[:1])
    with pytest.raises(ValueError, match="at has 'c' in row x, column 'word': that is not one of"):
        read_table(MIXED.assign(word="c"), "at", like=table)
    with pytest.raises(ValueError, match=r"at lacks the columns \['word'\]"):
        read_table(MIXED.drop(columns="word"), "at", like=table)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "y has no data"),
        (pd.DataFrame({"a": []}), "y has no data"),
        ([1, np.inf], "y has inf in row 1: values must be finite"),
        ([[1, 2], [3, -np.inf]], "y has -inf in row 1, column 1:"),
        ([1, 1e200], "rescale"),
        ([1.0, "oops"], "y has 'oops' in row 1: that is not a number"),
        (pd.DataFrame({"a": ["1", "n/a"]}, index=["p", "q"]), "'n/a' in row q, column 'a'"),
        (np.zeros((2, 2, 2)), "y has 3 dimensions"),
        (pd.Series(pd.to_datetime(["2020-01-01"])), "convert them to real numbers"),
        (np.array([1j]), "convert them to real numbers"),
    ],
)
def test_refusals(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table(data, "y")


def test_size_limit(monkeypatch):
    monkeypatch.setattr(frames, "MAX_CELLS", 3)
    with pytest.raises(ValueError, match="4 values, over the limit of 3"):
        read_table(COLUMN, "y")


@settings(max_examples=30)
@given(arrays(float, (3, 2), elements=st.floats(-1e50, 1e50) | st.just(np.nan)))
def test_a_table_survives_its_frame(values):
    again = read_table(read_table(values, "y").to_frame(), "y")
    np.testing.assert_array_equal(again.values, values)


def test_one_new_row_may_be_a_series_or_a_dict():
    frame = pd.DataFrame({"a": [1.5, 2.0], "kind": ["x", "y"]})
    like = read_table(frame, "observed")
    for row in frame.iloc[1], {"kind": "y", "a": 2.0}:
        np.testing.assert_array_equal(read_table(row, "at", like).values, [[2.0, 1.0]])
