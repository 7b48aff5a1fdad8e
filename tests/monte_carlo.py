"""Reference values, and comparisons whose tolerance is the Monte Carlo error."""

import json
from pathlib import Path

import arviz as az
import numpy as np

# Over the suite's few thousand comparisons, a right sampler fails once in several hundred runs.
STANDARD_ERRORS = 5


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def posterior_case(name):
    return next(case for case in reference("posteriors") if case["name"] == name)


def standard_error(draws):
    """Of the mean of (chain, draw) values."""
    return 0.0 if np.ptp(draws) == 0 else draws.std() / np.sqrt(az.ess(draws, method="mean"))


def assert_mean(draws, expected, reference_error=0.0):
    """Check the means of (chain, draw, ...) values."""
    draws = np.asarray(draws)
    is_event = draws.dtype == bool
    columns = draws.reshape(*draws.shape[:2], -1).astype(float)
    expected = np.broadcast_to(expected, draws.shape[2:]).ravel()
    errors = np.array([standard_error(columns[..., j]) for j in range(len(expected))])
    if is_event:
        # The draws say little about the error of an event that they hardly contain.
        total = columns[..., 0].size
        binomial = np.sqrt(np.clip(expected * (1 - expected), 0, None) / total)
        errors = np.maximum(errors, binomial + 1 / total)
    means = columns.mean(axis=(0, 1))
    allowed = STANDARD_ERRORS * np.hypot(errors, np.ravel(reference_error)) + 1e-12
    assert np.all(np.abs(means - expected) <= allowed), f"{means} != {expected} +- {allowed}"


def assert_partitions(labels, case):
    """Check (chain, draw, item) labels against an exact ``n_clusters_pmf`` and ``similarity``."""
    labels = np.asarray(labels)
    n = labels.shape[-1]
    n_clusters = 1 + (np.diff(np.sort(labels), axis=-1) != 0).sum(axis=-1)
    assert_mean(n_clusters[..., None] == np.arange(1, n + 1), case["n_clusters_pmf"])
    i, j = np.triu_indices(n, 1)
    assert_mean(labels[..., i] == labels[..., j], np.array(case["similarity"])[i, j])
