"""Draws of a model's variables for rows that it has not seen."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from pymc_bnp.model.likelihood.graphs import Simulator, rebuild
from pymc_bnp.model.likelihood.new_rows import NewRows

Arrays = dict[str, np.ndarray]


class NewDraws:
    """Draws the variables of a law, and what is derived from them."""

    def __init__(self, law: NewRows) -> None:
        self.law = law
        self._first_rows = {name: law.first_rows(name) for name in [*law.variables, *law.derived]}
        self._per_item = tuple(filter(law.is_per_item, law.variables))
        self._simulator = cache(self._compile)

    def __call__(
        self,
        point: Mapping[str, Any],
        slots: np.ndarray,
        covariates: Arrays,
        rng: np.random.Generator,
        leaders: np.ndarray | None = None,
    ) -> Arrays:
        """Draw rows whose clusters are in ``slots``. ``leaders`` are their subjects' first rows."""
        drawn = self._draw(point, slots, covariates, (), rng)
        if leaders is None or not self._per_item:
            return drawn
        shared = {name: drawn[name][leaders] for name in self._per_item}
        return self._draw(point, slots, covariates | shared, self._per_item, rng)

    def _compile(self, held: tuple[str, ...]) -> Simulator:
        law, given = self.law, self.law.fixed()
        for name, rv in law.variables.items():
            given[rv] = law.value(name) if name in held else rebuild([law.laws[name]], given)[0]
        return Simulator(law.outputs(list(self._first_rows), given))

    def _draw(
        self,
        point: Mapping[str, Any],
        slots: np.ndarray,
        known: Arrays,
        held: tuple[str, ...],
        rng: np.random.Generator,
    ) -> Arrays:
        law, width, parts = self.law, min(len(slots), len(self.law.items)), []
        for rows in law.batches(len(slots)):
            values = {**point, **law.place(known, rows), law.reading.labels.name: slots[rows]}
            parts += self._simulator(held)(values, rng, 1)
        return {
            name: np.concatenate([part[i][rows[:width]] for part in parts])[: len(slots)]
            for i, (name, rows) in enumerate(self._first_rows.items())
        }
