"""What the rows of each cluster are like, as in the first table of a paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymc_bnp.arguments import check_choice
from pymc_bnp.posterior.printing import Printable

Statistic = Literal["mean", "median"]

ALL = "all"
SHOWN_CLUSTERS, SHOWN_COLUMNS, SHOWN_LEVELS = 10, 25, 8
STATISTICS = {"mean": "mean (standard deviation)", "median": "median [quartiles]"}
QUARTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}


@dataclass(frozen=True, eq=False, repr=False)
class ClusterProfile(Printable):
    """The result of `Clustering.profile`. Printed, it gives the top of `to_frame`."""

    table: pd.DataFrame
    """The numbers, with a row for each ``column``, ``level`` and ``cluster``, the last of which is
    "all". ``count`` is the number of values that are not missing. For a level of a category,
    ``mean`` is its share of those. ``difference`` is the mean less that of all rows, in standard
    deviations of all rows. Measurements also have ``sd``, ``q25``, ``median`` and ``q75``."""
    explained: pd.Series
    """The share of each column's variance that lies between the clusters."""
    sizes: pd.Series
    statistic: Statistic
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        """Return the whole table as text, for its ``to_csv`` or ``to_latex(escape=True)``."""
        return self._text(self.table)

    def _text(self, table: pd.DataFrame) -> pd.DataFrame:
        sizes = self.sizes[table["cluster"].unique()]
        names, lines = ["size"], [[*map("{:,}".format, sizes), "", ""]]
        for column, own in table.groupby("column", sort=False):
            gaps = self.sizes[ALL] - own["count"].iloc[-1]
            ends = [f"{self.explained[column]:.0%}", f"{gaps:,}" if gaps else ""]
            for name, line in lines_of(own):
                names.append(name)
                lines.append([*cells(line, self.statistic), *ends])
                ends = ["", ""]
        headings = [*(k if k == ALL else f"cluster {k}" for k in sizes.index), "explained"]
        text = pd.DataFrame(lines, names, [*headings, "missing"])
        return text if (text["missing"] != "").any() else text.drop(columns="missing")

    def top(self) -> pd.DataFrame:
        """Return the part of `table` that fits on a page.

        That is the largest clusters, the columns that differ most, and their commonest levels.
        """
        table, clusters = self.table, [*self.sizes.index[:SHOWN_CLUSTERS], ALL]
        table = table[table["column"].isin(self.explained.index[:SHOWN_COLUMNS])]
        table = table[table["cluster"].isin(clusters)]
        overall = table[table["cluster"] == ALL].groupby("column", sort=False)["mean"]
        ranks = overall.rank(method="first", ascending=False, na_option="bottom")
        return table[(ranks <= SHOWN_LEVELS).to_numpy().repeat(table["cluster"].nunique())]

    def _parts(self) -> list[str | pd.DataFrame]:
        top, kinds = self.top(), []
        if top["level"].isna().any():
            kinds.append(f"Numbers are {STATISTICS[self.statistic]}.")
        kinds.append('"explained" is the share of a column\'s variance between the clusters.')
        if len(top) < len(self.table):
            kinds.append("Some clusters, columns or rare levels are left out: see .to_frame().")
        return [self._text(top), " ".join(kinds), *self.notes]


def profile_of(
    frame: pd.DataFrame, labels: np.ndarray, statistic: Statistic, notes: list[str], sort: bool
) -> ClusterProfile:
    """Describe the rows of ``frame`` in each cluster. ``sort`` puts the telling columns first."""
    check_choice(statistic, Statistic, "statistic")
    if not frame.columns.is_unique:
        raise ValueError("Two columns have the same name. Pass data= with one renamed.")
    described = [(name, *_describe(column, labels)) for name, column in frame.items()]
    if sort:
        described.sort(key=lambda each: -each[-1])
    names, tables, shares = zip(*described, strict=True)
    explained = pd.Series(
        shares, pd.Index(names, name="column", tupleize_cols=False), name="explained"
    )
    sizes = pd.Series(dict(enumerate(np.bincount(labels))) | {ALL: len(labels)}, name="size")
    return ClusterProfile(pd.concat(tables, ignore_index=True), explained, sizes, statistic, notes)


@np.errstate(divide="ignore", invalid="ignore")
def _describe(column: pd.Series, labels: np.ndarray) -> tuple[pd.DataFrame, float]:
    """Return a column's part of the table, and the share of its variance between the clusters."""
    if column.dtype.kind in "mM":
        raise TypeError(f"data, column {column.name!r}, has dates or times: convert it to numbers.")
    seen, clusters = column.notna().to_numpy(), [*range(labels.max() + 1), ALL]
    counts = np.append(np.bincount(labels, seen), seen.sum()).astype(int)
    levels: list[Any] = [None]
    spreads: dict[str, Any] = dict.fromkeys(["sd", *QUARTILES], np.nan)
    if column.dtype.kind in "iuf" or not seen.any():
        values = pd.Series(column.to_numpy(float, na_value=np.nan))
        both = values.groupby(labels), values.groupby(0 * labels)
        means = np.hstack([each.mean() for each in both])[None]
        variances = np.r_[values.var(ddof=0)]
        spreads |= {"sd": np.hstack([each.std() for each in both])}
        spreads |= {k: np.hstack([each.quantile(q) for each in both]) for k, q in QUARTILES.items()}
    else:
        coded = pd.Categorical(column).remove_unused_categories()
        tally = np.zeros((len(coded.categories), len(clusters) - 1))
        np.add.at(tally, (coded.codes[seen], labels[seen]), 1)
        levels, means = coded.categories.tolist(), np.c_[tally, tally.sum(axis=1)] / counts
        variances = means[:, -1] * (1 - means[:, -1])
    shifts = means - means[:, -1:]
    table = pd.DataFrame(
        {
            "column": [column.name] * means.size,
            "level": pd.Series(levels, dtype=object).repeat(len(clusters)).to_numpy(),
            "cluster": pd.Series(clusters * len(levels), dtype=object),
            "count": np.tile(counts, len(levels)),
            "mean": means.ravel(),
            **spreads,
            "difference": (shifts / np.sqrt(np.where(variances, variances, 1))[:, None]).ravel(),
        }
    )
    between = np.nansum(counts * shifts**2) / counts[-1]
    return table, between / variances.sum() if variances.sum() > 0 else 0.0


def lines_of(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Split a part of a profile's table into named lines. Of two levels, the second tells all."""
    width = table["cluster"].nunique()
    for column, own in table.groupby("column", sort=False):
        for start in range(width if len(own) == 2 * width else 0, len(own), width):
            level = own["level"].iloc[start]
            level = int(level) if isinstance(level, float) and level.is_integer() else level
            yield f"{column}" if pd.isna(level) else f"{column} = {level}", own[start:][:width]


def cells(line: pd.DataFrame, statistic: Statistic, spread: bool = True) -> list[str]:
    """Write a line's numbers, with enough decimals for two digits of a usual cluster's spread."""
    if line["level"].notna().any():
        return ["-" if np.isnan(share) else f"{share:.0%}" for share in line["mean"]]
    widths = line["sd"] if statistic == "mean" else line["q75"] - line["q25"]
    scales = [widths[widths > 0].median(), line[statistic].abs().max(), 10]
    decimals = 1 - int(np.floor(np.log10(next(each for each in scales if 0 < each < np.inf))))

    def write(number: float) -> str:
        if np.isnan(number):
            return "-"
        is_plain = decimals <= 6 and abs(number) < 1e12
        return f"{number:z,.{max(decimals, 0)}f}" if is_plain else f"{number:z.3g}"

    written = line[["mean", "sd", *QUARTILES]].map(write)
    pattern = "{mean} ({sd})" if statistic == "mean" else "{median} [{q25} to {q75}]"
    return [
        pattern.format(**each) if spread and count > 1 else each[statistic]
        for each, count in zip(written.to_dict("records"), line["count"], strict=True)
    ]
