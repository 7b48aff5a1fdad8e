"""New rows that belong together: each subject's share a cluster, and any random effects."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_bnp.posterior.readers import Fit
from pymc_bnp.posterior.readers.partition import PartitionFit
from pymc_bnp.posterior.readers.rows import Members, Rows, by_name
from pymc_bnp.tables import refuse_other_order
from pymc_bnp.tables.groups import read_groups


def rows_by_subject(
    fit: Fit, at: Any, subjects: Any, count: int | None = None
) -> tuple[Rows, pd.Series | None]:
    """Return a row for each new item. If they are subjects, also return each point's subject."""
    if subjects is None and isinstance(fit, PartitionFit):
        named = by_name(fit.context.get("covariates")) or {}
        subjects = next((named[n] for n in named if n in fit.reading.subject_indices), None)
    is_several = subjects is not None and np.ndim(subjects) > 0
    if is_several:
        refuse_other_order(new_data=at, covariates=fit.context.get("covariates"), subjects=subjects)
    labels = read_groups(subjects if is_several else [subjects or 0], "subjects")
    rows = fit.rows(at, "new_data", count)
    if fit.n_points(rows) == 1 < len(labels.codes) and count is None:
        rows = fit.rows(at, "new_data", len(labels.codes))
    n_points = fit.n_points(rows)
    if subjects is None:
        if isinstance(fit, PartitionFit) and n_points > 1:
            _warn_if_repeated(fit, rows)
        return rows, None
    if not isinstance(fit, PartitionFit) or fit.reading.most_rows == 1:
        raise ValueError(
            f"subjects: each item of {fit.name} is one row, so new rows have nothing to share. "
            "For subjects with several rows, use a Partition of them, as in mu[z[subject]]."
        )
    if len(labels.codes) not in (1, n_points):
        raise ValueError(f"subjects has {len(labels.codes)} labels for {n_points} rows.")
    codes = np.broadcast_to(labels.codes, n_points)
    in_groups = codes + len(labels.levels) * np.arange(fit.selection.copies)[:, None]
    grouped = _grouped(rows, in_groups.ravel(), fit)
    return grouped, pd.Series(pd.Categorical.from_codes(codes, labels.levels), name="subject")


def _warn_if_repeated(fit: PartitionFit, rows: Rows) -> None:
    if fit.varying_within_items(rows):
        warnings.warn(
            f"The items of {fit.name} have several rows each, but every new row is taken as "
            "another subject. Say whose they are with subjects=: one label for all, or one each.",
            stacklevel=4,
        )


def _grouped(rows: Rows, codes: np.ndarray, fit: PartitionFit) -> Rows:
    places = codes.argsort(kind="stable")
    members = Members(rows[places], np.bincount(codes), places)
    varying = fit.varying_within_items(rows)
    columns = rows.values | rows.covariates | rows.given | {"group": rows.groups}
    for name, values in columns.items():
        if values is not None and name not in varying:
            own = values[places]
            if not np.array_equal(own, own[members.leaders], equal_nan=True):
                raise ValueError(f"A subject has one value of {name}, but its new rows differ.")
    return replace(rows[places[members.starts]], members=members)
