"""The components of a Partition's measure, with each item's random effects integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
from scipy.special import log_ndtr, logsumexp

from pymc_bnp.model.likelihood.new_rows import NewDraws
from pymc_bnp.model.likelihood.normal_rows import NormalRows, Normals
from pymc_bnp.posterior.readers.graph import GraphComponents
from pymc_bnp.posterior.readers.rows import Rows

Array = np.ndarray

SAMPLED_EFFECTS = 32
"""For each new item, in each draw."""


@dataclass(frozen=True, eq=False)
class SampledComponents(GraphComponents):
    """Each density is an unbiased estimate, from effects that the draw's own mixture gives.

    That serves a sum over the draws, but would widen a band.
    """

    effects: NewDraws
    shares: Array
    """How often to draw from each component."""

    def logpdf(self) -> Array:
        copies = self.rows[np.tile(np.arange(len(self.rows)), SAMPLED_EFFECTS)]
        shares = np.split(self.shares, self.counts.cumsum()[:-1])
        pairs = zip(self.by_draw, shares, strict=True)
        return np.vstack([self._estimate(*own, copies, w / w.sum()) for own, w in pairs])

    def _estimate(self, draw: int, slots: Array, rows: Rows, shares: Array) -> Array:
        fit, rng = self.fit, np.random.default_rng([self.fit.keys[draw], 2])
        covariates = {
            name: x for name, x in rows.covariates.items() if name in self.effects.law.inputs
        }
        chosen = rng.choice(slots, len(rows), p=shares)
        effects = self.effects(fit.result.point(draw), chosen, covariates, rng)
        priors = fit.score(pm.logp, draw, slots, Rows(effects, covariates, len(rows)))
        joint = fit.score(pm.logp, draw, slots, rows.with_values(effects))
        logs = joint - logsumexp(priors, axis=0, b=shares[:, None]) - np.log(SAMPLED_EFFECTS)
        return logsumexp(logs.reshape(len(slots), SAMPLED_EFFECTS, -1), axis=1)


@dataclass(frozen=True, eq=False)
class NormalComponents(GraphComponents):
    """If nothing is left to chance, as for an atom, each is a single point."""

    law: NormalRows

    @cached_property
    def _normals(self) -> tuple[Normals, Array]:
        """The laws at the distinct rows of covariates, and the place of each row among those."""
        rows = self.rows.members.rows if self.rows.members else self.rows
        covariates = {name: rows.covariates[name] for name in self.rows.covariates}
        flat = [np.zeros((len(rows), 1)), *(x.reshape(len(rows), -1) for x in covariates.values())]
        _, firsts, places = np.unique(np.hstack(flat), True, True, axis=0)
        distinct = {name: each[firsts] for name, each in covariates.items()}
        laws = [self.law.of(self.fit.result.point(d), s, distinct) for d, s in self.by_draw]
        return Normals(*map(np.concatenate, zip(*laws, strict=True))), places.ravel()

    def logpdf(self) -> Array:
        (means, roots), places = self._normals
        members = self.rows.members
        values = members.rows.values if members else self.rows.values
        at = np.hstack([values[name].reshape(len(places), -1) for name in self.law.names])
        is_shared = self.law.is_shared & (members is not None)
        whitening = self._whitening(roots[..., ~is_shared])
        scores = np.einsum("krab,krb->kra", whitening[:, places], at - means[:, places])
        heights = np.log(np.diagonal(whitening, axis1=2, axis2=3) / np.sqrt(2 * np.pi)).sum(axis=2)
        logs = heights[:, places] - (scores**2).sum(axis=2) / 2
        if members is None:
            return logs
        # Woodbury's identity integrates out the noise that a subject's rows share.
        loads, totals = (whitening @ roots[..., is_shared])[:, places], members.totals
        precision = np.eye(loads.shape[-1]) + totals(loads.mT @ loads)
        pull = totals(loads.mT @ scores[..., None])
        gain = (pull * np.linalg.solve(precision, pull)).sum(axis=(2, 3))
        return totals(logs) + (gain - np.linalg.slogdet(precision)[1]) / 2

    def _whitening(self, roots: Array) -> Array:
        covariance = roots @ roots.mT
        variances = np.diagonal(covariance, axis1=2, axis2=3)
        if np.any(np.linalg.det(covariance) <= 1e-13 * variances.prod(axis=2)):
            raise ValueError(
                f"{', '.join(self.law.names)} has no density: all the items of a cluster share "
                "one value, so its law is discrete. cdf, quantile, mean, variance and "
                "sample_new_rows describe it. For a density, let the items vary about their "
                "cluster's value, as in pm.Normal('effect', mu[z], spread)."
            )
        return np.linalg.inv(np.linalg.cholesky(covariance))

    def moments(self) -> tuple[Array, Array]:
        (means, roots), places = self._normals
        return means[:, places, 0], (roots[:, :, 0] ** 2).sum(axis=-1)[:, places]

    def logcdf(self, values: Array) -> Array:
        return log_ndtr(self._standardised(values))

    def logsf(self, values: Array) -> Array:
        return log_ndtr(-self._standardised(values))

    @np.errstate(divide="ignore", invalid="ignore")
    def _standardised(self, values: Array) -> Array:
        means, variances = self.moments()
        values = np.broadcast_to(values, (len(self.draws), values.shape[1]))
        gaps = values.repeat(self.counts, axis=0) - means
        return np.where((gaps == 0) & (variances == 0), np.inf, gaps / np.sqrt(variances))
