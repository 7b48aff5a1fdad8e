"""Hierarchical and nested processes, for rows that come in groups."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_bnp.arguments import as_labels
from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.franchise import log_prob_counts, n_clusters_pmf, n_tables_pmf
from pymc_bnp.priors.gibbs import Gibbs
from pymc_bnp.priors.measure import DiscreteMeasure, draw_atoms
from pymc_bnp.priors.pitman_yor import PitmanYorFamily
from pymc_bnp.priors.seating import Seating, Tallies, sample_clusters, sample_tables
from pymc_bnp.priors.special import NUMPY, log_rising
from pymc_bnp.tables import Table, refuse_other_order
from pymc_bnp.tables.groups import read_groups

PARTS = "shared", "within", "across"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Prior):
    r"""A random measure for each group of rows, all on the same atoms.

    .. math:: P_0 \sim \text{shared}(G_0), \qquad P_g \mid P_0 \sim \text{within}(P_0)

    So the groups share their clusters, and differ in their weights. By default this is the
    hierarchical Dirichlet process (Teh and others, 2006), with both concentrations learned.

    Parameters
    ----------
    groups : array-like
        Each row's group, as text, integers or a categorical, in any order. The groups are sorted,
        or keep a categorical's order. Categories without rows are dropped.
    shared : Prior, optional
        Any prior of Gibbs type. It decides how many clusters there are in all.
    within : DirichletProcess, PitmanYor or NormalizedStable, optional
        The larger its concentration, the more alike the groups are.
    across : Prior, optional
        Any prior of Gibbs type. It clusters the groups themselves: those in one block have the
        very same measure. By default, every group has its own.

    Examples
    --------
    >>> prior = Hierarchical(["south", "north", "south"])
    >>> prior.levels.tolist(), prior.codes
    (['north', 'south'], array([1, 0, 1]))
    """

    groups: Any
    # Any, because a Mixture or a Partition fills in what is left out before anything uses it.
    shared: Any = None
    within: Any = None
    across: Any = None
    exchangeable = False

    def __new__(cls, groups: Any = None, *args: Any, **kwargs: Any) -> Self:
        if isinstance(groups, str):
            raise TypeError(
                f"groups must hold each row's label, as frame[{groups!r}] does, not the name of a "
                "column. A Hierarchical takes no name of its own either."
            )
        return super().__new__(cls, *args, **kwargs)

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", read_groups(self.groups))
        for name, part in self.parts.items():
            _check_part(name, part)

    @property
    def codes(self) -> np.ndarray:
        """Each row's group, as its position in `levels`."""
        return self.groups.codes

    @property
    def levels(self) -> pd.Index:
        """The names of the groups."""
        return self.groups.levels

    # The parameters are those of the parts, one after another, as in "within_concentration".

    @property
    def parts(self) -> dict[str, Any]:
        """Those of ``shared``, ``within`` and ``across`` that are given."""
        return {name: part for name in PARTS if (part := getattr(self, name)) is not None}

    @property
    def numeric_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        return self._flattened(lambda part: part.parameters)

    @property
    def symbolic(self) -> dict[str, Variable]:
        return self._flattened(lambda part: part.symbolic)

    def constraints(self) -> dict[str, Any]:
        return self._flattened(lambda part: part.constraints())

    def _flattened(self, read: Any) -> dict[str, Any]:
        parts = self.parts.items()
        return {f"{name}_{key}": value for name, part in parts for key, value in read(part).items()}

    def bind(self, *values: Any) -> Self:
        return self._with(list(self.symbolic), values) if values else self

    def with_values(self, *values: Any) -> Self:
        return self._with(list(self.numeric_fields), values)

    def _with(self, names: list[str], values: tuple[Any, ...]) -> Self:
        if len(values) != len(names):
            raise ValueError(f"{self} takes {len(names)} values, not {len(values)}.")
        named, parts = dict(zip(names, values, strict=True)), self.parts
        for name, part in self.parts.items():
            keys = {field: f"{name}_{field}" for field in part.numeric_fields}
            if own := {field: named[key] for field, key in keys.items() if key in named}:
                parts[name] = dataclasses.replace(part, **own)
        return dataclasses.replace(self, **parts)

    def split_values(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Divide the last axis of some values of `numeric_fields` among the parts."""
        stops = np.cumsum([len(part.numeric_fields) for part in self.parts.values()])
        return dict(zip(self.parts, np.split(values, stops[:-1], axis=-1), strict=True))

    @property
    def n_items(self) -> int:
        return len(self.codes)

    def check_items(self, n: int, what: str, tables: Iterable[Table] = ()) -> None:
        if n != self.n_items:
            raise ValueError(
                f"groups has {self.n_items} labels, but {what} has {n} rows. A Hierarchical needs "
                "the group of each row, and serves no other rows."
            )
        for table in tables:
            refuse_other_order(**{table.argument: table, "groups": self.groups.labelled})

    def check_complete(self) -> None:
        if self.shared is None or self.within is None:
            raise ValueError(
                "This calculation needs both shared and within, as in Hierarchical(groups, "
                "shared=DirichletProcess(1), within=DirichletProcess(1)). Only a model learns them."
            )

    # Probabilities

    def log_prob_seating(self, seating: Seating) -> float:
        """Return the log probability of the groups' blocks, the tables and their clusters."""
        self._check_numeric()
        tallies = seating.tallies()
        return sum(log_prob_part(name, part, tallies) for name, part in self.parts.items())

    def symbolic_log_prob(self, tallies: Tallies) -> TensorVariable | None:
        """Return the terms of `log_prob_seating` that have variables, if they have a graph."""
        terms = [
            symbolic_log_prob_part(name, part, tallies)
            for name, part in self.parts.items()
            if part.symbolic
        ]
        return None if any(term is None for term in terms) else pt.add(0.0, *terms)

    def log_prob(self, labels: Any) -> float:
        """Return the log probability of the rows' clusters, summed over the tables.

        That takes up to 10,000 rows if ``within`` is a Dirichlet process, and a few dozen if not.
        """
        self._check_numeric()
        labels = as_labels(labels)
        self.check_items(len(labels), "labels")
        counts = np.zeros((len(self.levels), labels.max() + 1), np.int64)
        np.add.at(counts, (self.codes, labels), 1)
        return log_prob_counts(self.shared, self.within, self.across, counts)

    def _n_clusters_logpmf(self, n: int, most: int) -> np.ndarray:
        self.check_items(n, "the partition")
        tables = n_tables_pmf(self.within, self.across, self.groups.sizes)
        with np.errstate(divide="ignore"):
            return np.log(n_clusters_pmf(self.shared, tables, most))

    # The groups' random measures

    def tie_probability(self, same_group: bool = True) -> float:
        """Return the probability that two rows, of one group or of two, share a cluster."""
        self._check_numeric()
        same_restaurant = 1.0 if same_group else self.across.tie_probability() if self.across else 0
        same_table = same_restaurant * self.within.tie_probability()
        return same_table + (1 - same_table) * self.shared.tie_probability()

    def measure_correlation(self) -> float:
        """Return the correlation between two groups' P(B), which is the same for every set B."""
        return self.tie_probability(same_group=False) / self.tie_probability()

    def sample_measures(
        self, base: Any, leftover: float = 1e-3, random_seed: Any = None
    ) -> dict[Any, DiscreteMeasure]:
        """Draw each group's measure, on common atoms, leaving out at most ``leftover`` of each."""
        self._check_numeric()
        rng = np.random.default_rng(random_seed)
        [blocks] = self._sample_blocks(1, rng)
        sticks = [self.within.sample_weights_to(leftover, [], rng) for _ in range(blocks.max() + 1)]
        # Each stick is a table of a restaurant with endless rows.
        stops = np.cumsum([len(weights) for weights, _ in sticks])
        clusters = self.shared.sample_partition(stops[-1], random_seed=rng)
        atoms = draw_atoms(base, clusters.max() + 1, rng)
        measures = [
            DiscreteMeasure(atoms, np.bincount(own, weights, len(atoms)), left)
            for own, (weights, left) in zip(np.split(clusters, stops[:-1]), sticks, strict=True)
        ]
        return {level: measures[block] for level, block in zip(self.levels, blocks, strict=True)}

    # Draws of partitions

    def sample_seating(self, random_seed: Any = None) -> tuple[np.ndarray, Seating]:
        """Draw each row's cluster, along with the tables behind them."""
        self._check_numeric()
        [blocks], [tables], [labels] = self.sample_rows(1, np.random.default_rng(random_seed))
        return labels, Seating.of_rows(self.codes, blocks, tables, labels)

    def sample_rows(
        self, count: int, rng: np.random.Generator, *given: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Draw (count, group) blocks, (count, row) tables and (count, row) clusters.

        ``given`` may fix the blocks, or the blocks and the tables.
        """
        blocks = given[0] if given else self._sample_blocks(count, rng)
        tables = given[1] if given[1:] else sample_tables(self.within, blocks[:, self.codes], rng)
        return blocks, tables, sample_clusters(self.shared, tables, rng)

    def _sample_blocks(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.across:
            return self.across.sample_partition(len(self.levels), count, rng)
        return np.tile(np.arange(len(self.levels)), (count, 1))

    def _sample_partitions(self, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
        self.check_items(n, "the partition")
        return self.sample_rows(count, rng)[-1]

    # What only one exchangeable partition has

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "Under a Hierarchical this depends on the rows' groups, and not only on the number and "
            "sizes of the clusters. Use log_prob, n_clusters_pmf or sample_measures, or ask one of "
            "its parts, such as prior.shared."
        )

    urn = _log_eppf = _discoveries_logpmf = _sample_weights = _asymptotic_clusters = _refuse


def log_prob_part(name: str, part: Any, tallies: Tallies) -> float:
    """Return one part's term in the log probability of a seating."""
    if name == "within":
        return float(log_prob_within(part, tallies))
    return part.log_eppf(getattr(tallies, name))


def symbolic_log_prob_part(name: str, part: Any, tallies: Tallies) -> TensorVariable | None:
    """Return `log_prob_part` as a graph in the parameters, or None if it has no closed form."""
    if name == "within":
        return part._where_valid(log_prob_within(part._in_double_precision(), tallies, pt))
    return part.symbolic_log_eppf(getattr(tallies, name))


def log_prob_within(within: PitmanYorFamily, tallies: Tallies, xp: Any = NUMPY) -> Any:
    """Return the sum of the restaurants' log EPPFs, with the functions of ``xp``."""
    theta, sigma = within.concentration, within.discount
    opened = xp.log(theta + sigma * xp.arange(1, tallies.further_tables.shape[0] + 1))
    cohesions = xp.gammaln(tallies.table_sizes - sigma) - xp.gammaln(1 - sigma)
    totals = log_rising(theta + 1, tallies.restaurant_sizes - 1, xp)
    return (
        (tallies.further_tables * opened).sum()
        + (tallies.table_repeats * cohesions).sum()
        - (tallies.restaurant_repeats * totals).sum()
    )


def _check_part(name: str, part: Any) -> None:
    if name == "within" and not isinstance(part, PitmanYorFamily):
        raise TypeError(
            f"Hierarchical: within must be a DirichletProcess, a PitmanYor or a NormalizedStable, "
            f"not {part!r}."
        )
    if not isinstance(part, Gibbs):
        raise TypeError(
            f"Hierarchical: {name} must be a prior of Gibbs type, such as a DirichletProcess, a "
            f"PitmanYor or a MixtureOfFiniteMixtures, not {part!r}."
        )
    part._check_scalars()
