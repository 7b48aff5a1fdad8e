"""The components of a Partition's measure, where the law of a row in each is normal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from pymc_bnp.model.likelihood.normal_rows import NormalRows, Normals
from pymc_bnp.posterior.readers.graph import GraphComponents

Array = np.ndarray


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
        variables = self.fit.model.free_RVs
        laws = [self.law.of(self.fit.point(d, variables), s, distinct) for d, s in self.by_draw]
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
