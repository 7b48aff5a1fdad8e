"""The likelihood of all of an item's data in a cluster, with its random effects integrated out."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pymc.distributions.transforms import log
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from scipy import stats
from scipy.special import logsumexp

from pymc_bnp.model.likelihood.compiled import CompiledDensity
from pymc_bnp.model.likelihood.latents import Along, ItemReading, is_imputed, public_name
from pymc_bnp.samplers.general.density import score_labelings

Array = np.ndarray

EFFECTS_PER_DIMENSION = 16
"""How many values of an item's effects stand for their integral, for each number that they have."""
MOST_EFFECTS = 128
FEWEST_DRAWS = 20
NOISE = stats.t(5)


class ItemScores:
    """Scores the items in some slots. ``draws_of`` gives a variable's posterior draws by name.

    Effects are integrated by importance sampling, and the draw's own count among the samples. The
    posterior mean of the reciprocal is then exactly that of the integral, however few they are.
    """

    def __init__(self, reading: ItemReading, draws_of: Callable[[str], Array]) -> None:
        self.reading, model = reading, reading.model
        observed = [rv for rv in reading.factors_of(reading.latents) if rv not in model.free_RVs]
        if not observed:
            raise ValueError(f"Nothing observed depends on {reading.partition.name}.")
        latents = _latents_behind(observed, reading)
        terms, own = (
            reading.own_terms({rv: reading.logps[rv] for rv in part}, reading.sources(latents))[0]
            if part
            else []
            for part in (observed, list(latents))
        )
        self.name = public_name(observed[0], model) if len(observed) == 1 else None
        """That of the data, if they are one variable."""
        owners = np.concatenate([term.owners.ravel() for term in terms])
        self.has_data = np.isin(np.arange(reading.law.n), owners)
        self._compiled = CompiledDensity(
            terms + own, reading.labels, reading.coordinates, reading.point, [*map(str, latents)]
        )
        self._proposal = EffectProposal(reading, latents, draws_of) if latents else None

    def __call__(self, point: Mapping[str, Any], slots: Array, seed: Any) -> Array:
        """Return the (slot, item) log likelihoods in one draw."""
        labelings = slots.repeat(self.reading.law.n).reshape(len(slots), -1).astype(np.int64)
        atoms, density = self.reading.coordinates.pack(point, None), self._compiled.at(point)
        if self._proposal is None:
            return score_labelings(density, labelings, atoms)
        effects, log_q = self._proposal.around(point, np.random.default_rng([seed, 1]))
        tables = [score_labelings(self._compiled.changed(e), labelings, atoms) for e in effects]
        return logsumexp(np.array(tables) - log_q[:, None], axis=0) - np.log(len(tables))


def _latents_behind(
    observed: list[TensorVariable], reading: ItemReading
) -> dict[TensorVariable, Along]:
    model, behind, latents = reading.model, set(ancestors(observed)), {}
    for rv in reading.drawn.values():
        if rv in behind and rv in model.free_RVs and not is_imputed(rv, model):
            transform = model.rvs_to_transforms[rv]
            is_tied = transform and (rv.owner.op.ndim_supp or getattr(transform, "ndim_supp", 0))
            if rv not in reading.latents or is_tied or not rv.dtype.startswith("float"):
                raise ValueError(
                    f"The data depend on {reading.partition.name} through the latent {rv.name}, "
                    "which cannot be integrated out: it is discrete, or its elements are tied "
                    "together. Use K-fold cross-validation."
                )
            latents[rv] = reading.latents[rv]
    return latents


class EffectProposal:
    """For each item, a heavy-tailed law with the posterior mean and covariance of its effects.

    It works on (item, effect) arrays, which are padded where an item has fewer than another.
    """

    def __init__(
        self,
        reading: ItemReading,
        latents: Mapping[TensorVariable, Along],
        draws_of: Callable[[str], Array],
    ) -> None:
        self._shapes = {rv.name: reading.inputs[rv].type.shape for rv in latents}
        owners = self._joined({rv.name: along.spread(rv.ndim) for rv, along in latents.items()})
        transforms = reading.model.rvs_to_transforms
        self._is_log = self._joined({rv.name: transforms[rv] is log for rv in latents})
        counts = np.bincount(owners + 1, minlength=reading.law.n + 1)
        self._is_used = np.arange(counts[1:].max()) < counts[1:, None]
        self._places = owners.argsort(kind="stable")[counts[0] :]
        self._count = min(EFFECTS_PER_DIMENSION * self._is_used.shape[1], MOST_EFFECTS)

        draws = [draws_of(name) for name in self._shapes]
        if len(draws[0]) < FEWEST_DRAWS:
            raise ValueError(f"Integrating out random effects takes {FEWEST_DRAWS} draws or more.")
        values = self._by_item(np.hstack([each.reshape(len(each), -1) for each in draws]))
        self._centre = values.mean(axis=0)
        values -= self._centre
        covariance = np.einsum("dia,dib->iab", values, values) / len(values)
        variances = np.diagonal(covariance, axis1=1, axis2=2)
        ridge = np.where(variances > 0, variances / FEWEST_DRAWS, 1)
        self._root = np.linalg.cholesky(covariance + ridge[..., None] * np.eye(ridge.shape[1]))
        self._inverse = np.linalg.inv(self._root)

    def _joined(self, arrays: Mapping[str, Any]) -> Array:
        return np.hstack([np.broadcast_to(arrays[n], s).ravel() for n, s in self._shapes.items()])

    def _by_item(self, joined: Array) -> Array:
        """Lay out (draw, element) values. Positive variables go on the log scale."""
        joined = np.log(joined, out=joined.astype(float), where=self._is_log)
        values = np.zeros((len(joined), *self._is_used.shape))
        values[:, self._is_used] = joined[:, self._places]
        return values

    @np.errstate(over="ignore")
    def around(self, point: Mapping[str, Any], rng: Any) -> tuple[list[dict[str, Array]], Array]:
        """Return the point's effects and then new ones, with their (value, item) log densities."""
        joined = np.tile(self._joined(point), (self._count, 1)).astype(float)
        noise = rng.standard_t(*NOISE.args, (self._count, *self._is_used.shape))
        own = self._by_item(joined[:1])[0] - self._centre
        noise[0] = np.einsum("iab,ib->ia", self._inverse, own)
        values = self._centre + np.einsum("iab,mib->mia", self._root, noise)
        log_q = NOISE.logpdf(noise) - np.log(np.diagonal(self._root, axis1=1, axis2=2))
        is_log, used = self._is_log[self._places], values[:, self._is_used]
        log_q[:, self._is_used] -= used * is_log
        joined[:, self._places] = np.exp(used, out=used, where=is_log)
        ends = np.cumsum([np.prod(shape) for shape in self._shapes.values()])
        effects = [
            {n: v.reshape(s) for (n, s), v in zip(self._shapes.items(), parts, strict=False)}
            for parts in (np.split(each, ends) for each in joined)
        ]
        return effects, (log_q * self._is_used).sum(axis=-1)
