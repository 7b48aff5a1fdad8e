"""What a Partition's updater does for the covariates of a `CovariateDependent` prior."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from pymc.model import Model

from pymc_bnp.kernels.algebra import components
from pymc_bnp.model.dependent_law import DependentLaw, covariates_stat
from pymc_bnp.model.likelihood.graphs import freeze_data
from pymc_bnp.model.likelihood.reading import Reading
from pymc_bnp.model.mixture_spec import prior_values
from pymc_bnp.parameters import current_value, is_symbolic
from pymc_bnp.priors import Prior
from pymc_bnp.results.origin import Origin
from pymc_bnp.results.records import NOTHING, Record, encode
from pymc_bnp.samplers.allocation import Allocation
from pymc_bnp.samplers.conjugate.chain import loosen_gaps
from pymc_bnp.samplers.conjugate.guesses import guess_partitions, with_leading_covariates
from pymc_bnp.samplers.profile import Profile
from pymc_bnp.steps.mixture_start import MixtureState, open_chain


class CovariateChain:
    """One chain's learned parameters and missing values. It learns as a Mixture does."""

    def __init__(self, name: str, law: DependentLaw, model: Model) -> None:
        # Read anew for each chain, as pm.set_data may have been called since the step was built.
        # The law holds the pm.Data of the model that made it, of which this one may be a copy.
        covariates = law.covariates
        if is_symbolic(covariates.rows):
            data = {each.name: current_value(each) for each in model.data_vars}
            covariates = replace(covariates, rows=freeze_data([covariates.rows], data)[0])
        covariates = covariates.rescaled()
        self.kernel, self.points = covariates.kernel, law.points_of(covariates)
        origin = Origin.of_model(law.prior, self.kernel, covariates.known)
        self._origin = origin.with_data(self.points.values, []).encode()
        self._stat, self._n_slots = covariates_stat(name), law.n_slots
        self._state, self._hyper = MixtureState(np.empty(0, int)), self.kernel.hyper

    def guesses(self, reading: Reading, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Cut along the first response that has a row for each item, if there is one."""
        model, values = reading.model, self.points.values
        for rv in reading.children():
            if rv in model.observed_RVs:
                response = current_value(model.rvs_to_values[rv]).astype(float)
                if response.shape[:1] == (len(values),):
                    values = with_leading_covariates(response.reshape(len(values), -1), values)
                    break
        return guess_partitions(values, rng)

    def update(self, labels: np.ndarray, plain: Allocation, rng: np.random.Generator) -> Allocation:
        """Learn given the labels, and return the allocation under which to move them."""
        kernel, points = self.kernel, self.points
        state = self._state._replace(labels=np.unique(labels, return_inverse=True)[1])
        chain, filled, learner = open_chain(state, kernel, points, plain, rng)
        self._state = state._replace(filled=filled)
        if learner:
            learner.update()
            self._state = self._state._replace(learned=learner.values, pins=learner.pins)
            self._hyper = learner.hyper
        gaps, scores, family = kernel.gaps(points), np.empty(len(points)), kernel.family
        if len(gaps) and kernel.gaps_factorize:
            loosen_gaps(chain)
        components.log_predictive(
            family, self._hyper, np.zeros(kernel.n_stats), points.blocks, scores
        )
        data = points.blocks, filled, gaps, scores
        atoms = np.empty((self._n_slots, kernel.n_atom))
        return plain._replace(
            profile=Profile(family, self._hyper, kernel.n_stats, *data, atoms, rng)
        )

    def stats(self, labels: np.ndarray, prior: Prior, rng: np.random.Generator) -> dict[str, Any]:
        """Return the record from which the readers draw the covariates' atoms."""
        _, firsts, codes, sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        stats, state = np.zeros((len(sizes), self.kernel.n_stats)), self._state
        assert state.filled is not None
        self.kernel.accumulate(stats, state.filled, codes)
        clusters = np.column_stack([sizes, firsts, stats])[firsts.argsort()]
        learned = NOTHING if state.learned is None else state.learned
        numbers = prior_values(prior), self._hyper, clusters, np.empty(0, np.uint8), learned
        text = encode(Record(rng.random(), *numbers, self._origin))
        return {self._stat: np.fromiter([text], object, 1)}
