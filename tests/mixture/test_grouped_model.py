"""A Mixture under a Hierarchical: its variables, its prior draws and its records."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_bnp as bnp
from pymc_bnp.results.record_batch import RecordBatch
from pymc_bnp.results.records import Record, decode, encode
from tests.mixture.fitting import standard_kernel
from tests.monte_carlo import assert_mean

DP = bnp.DirichletProcess
GROUPS, Y = ["b", "a", "b", "c"], [-1.5, 0.9, -1.2, 1.1]


def test_left_out_parts_are_learned():
    with pm.Model() as model:
        bnp.Mixture("y", bnp.Hierarchical(GROUPS, across=DP(1)), standard_kernel(), observed=Y)
        bnp.Mixture("x", bnp.Hierarchical(GROUPS, DP(1)), standard_kernel(), observed=Y)
    assert "Hierarchical(y_shared_concentration, y_within_concentration)" in model.str_repr()
    assert "Hierarchical(x_within_concentration)" in model.str_repr()
    assert "y_n_group_clusters" in model
    assert "x_n_group_clusters" not in model


def test_prior_draws_of_the_rows_and_their_summaries_agree():
    prior = bnp.Hierarchical(GROUPS, DP(3), DP(0.5), DP(1))
    with pm.Model() as model:
        bnp.Mixture("y", prior, bnp.kernels.NormalLocation(1e-6, 0, 1e3))
    variables = [model[name] for name in ("y", "y_n_clusters", "y_n_group_clusters")]
    y, clusters, blocks = pm.draw(variables, 400, 1, mode="FAST_COMPILE")
    np.testing.assert_array_equal(1 + (np.diff(np.sort(y)) > 1e-4).sum(axis=1), clusters)
    assert_mean(abs(y[None, :, 0] - y[:, 2]) < 1e-4, prior.tie_probability())
    assert_mean(abs(y[None, :, 0] - y[:, 1]) < 1e-4, prior.tie_probability(same_group=False))
    assert_mean(blocks[None], prior.across.expected_clusters(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observed": Y[:3]}, "groups has 4 labels, but observed has 3 rows"),
        ({"observed": pd.Series(Y)[::-1]}, "groups has the index of observed, in another order"),
        ({"shape": 5}, "groups has 4 labels, but the Mixture has 5 rows"),
    ],
)
def test_rows_that_are_not_the_groups_leave_the_model_as_it_was(arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        bnp.Mixture("y", bnp.Hierarchical(pd.Series(GROUPS)), standard_kernel(), **arguments)
    assert not model.named_vars


def prior_record(prior):
    labels, seating = prior.sample_seating(1)
    _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    clusters = np.column_stack([sizes, first, sizes]).astype(float)
    return Record(0.5, np.ones(2), np.ones(4), clusters, np.empty(0, np.uint8), seating=seating)


@settings(max_examples=15)
@given(
    st.sampled_from([1, 3, 300, 3000]),
    st.sampled_from([0.01, 1, 1e4]),
    st.sampled_from([None, DP(1), DP(1e3)]),
)
def test_a_seating_comes_back_whole(n_groups, concentration, across):
    parts = DP(concentration), DP(concentration), across
    record = prior_record(bnp.Hierarchical(np.arange(3000) % n_groups, *parts))
    for found, expected in zip(decode(encode(record)).seating, record.seating, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_table_takes_about_a_byte():
    record = prior_record(bnp.Hierarchical(np.arange(100_000) % 10_000, DP(1), DP(1)))
    assert len(encode(record)) < 1.5 * len(record.seating.sizes)


@pytest.mark.parametrize(
    ("field", "change"), [("sizes", 1), ("clusters", 50), ("blocks", 1), ("blocks", -1)]
)
def test_a_damaged_seating_is_refused(field, change):
    record = prior_record(bnp.Hierarchical(GROUPS, DP(1), DP(1)))
    seating = record.seating._replace(**{field: getattr(record.seating, field) + change})
    with pytest.raises(ValueError, match="damaged"):
        RecordBatch([record._replace(seating=seating)])
