"""The routines of the normal-inverse-Wishart family.

``hyper`` is d, kappa, nu, half the log determinant of psi, mu, and psi packed. An atom is the log
determinant of a lower-triangular whitener W, the mean, and W packed: the precision is W'W. A
predictive density has the same layout.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import inlined, jitable
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import LOG_2, LOG_2_PI, LOG_PI, log, reflect_log_gamma
from pymc_bnp.kernels.algebra.elliptical import LEAST_CHI_SQUARE, draw_gaps, log_t_peak, score_gaps
from pymc_bnp.kernels.algebra.scatter import add, combine, moments
from pymc_bnp.kernels.algebra.triangles import distances, factorize, invert, triangle

Array = np.ndarray
D, KAPPA, NU, HALF_LOG_DET, MU = range(5)


@jitable
def _posterior(hyper: Array, stats: Array, out: Array, predictive: bool) -> None:
    """Lay out the posterior's mu and the Cholesky factor of its psi like an atom.

    For the predictive density, psi is widened by the uncertainty of the mean.
    """
    d = int(hyper[D])
    mean, psi = out[1 : 1 + d], out[1 + d :]
    count = moments(stats, mean, psi)
    kappa = hyper[KAPPA] + count
    prior_share, widening = hyper[KAPPA] / kappa, 1 + 1 / kappa if predictive else 1.0
    for r in range(d):
        pull = count * prior_share * (mean[r] - hyper[MU + r])
        for c in range(r + 1):
            entry = triangle(r) + c
            prior = hyper[uint64(MU + d + entry)] + pull * (mean[c] - hyper[MU + c])
            psi[uint64(entry)] = (psi[uint64(entry)] + prior) * widening
    for r in range(d):
        mean[r] = (1 - prior_share) * mean[r] + prior_share * hyper[MU + r]
    out[0] = -factorize(psi, d)


@jitable
def log_marginal(hyper: Array, stats: Array) -> float:
    d, nu, count = int(hyper[D]), hyper[NU], stats[0]
    posterior = np.empty(1 + d + triangle(d))
    _posterior(hyper, stats, posterior, False)
    total = nu * hyper[HALF_LOG_DET] + (nu + count) * posterior[0]
    for r in range(1, d, 2):  # two terms at once, by Legendre's duplication formula
        total += math.lgamma(nu + count - r) - math.lgamma(nu - r) - count * LOG_2
    if d % 2:
        total += math.lgamma((nu + count - d + 1) / 2) - math.lgamma((nu - d + 1) / 2)
    return total - d * (count * LOG_PI + math.log1p(count / hyper[KAPPA])) / 2


@jitable
def _predictive(hyper: Array, stats: Array) -> tuple[Array, float]:
    """Return the multivariate t law of a cluster's next point, and its degrees of freedom."""
    d = int(hyper[D])
    law = np.empty(1 + d + triangle(d))
    _posterior(hyper, stats, unowned(law), True)
    invert(law[1 + d :], d)
    return law, hyper[NU] + stats[0] - d + 1


@jitable
def log_predictive(hyper: Array, stats: Array, x: Array, out: Array) -> None:
    d = len(x)
    law, freedom = _predictive(hyper, stats)
    distances(law[1 : 1 + d], law[1 + d :], x, out)
    log_peak, power, n_gaps = law[0] + log_t_peak(freedom, d), (freedom + d) / 2, 0
    for i in range(len(out)):
        distance = out[i]
        n_gaps += distance != distance
        out[i] = log_peak - power * log(1 + distance) if distance == distance else distance
    if n_gaps:
        score_gaps(law, freedom, x, out)


@inlined
def log_density(hyper: Array, atom: Array, x: Array, out: Array) -> None:
    d = len(x)
    distances(atom[1 : 1 + d], atom[1 + d :], x, out)
    log_peak, n_gaps = atom[0] - d * LOG_2_PI / 2, 0
    for i in range(len(out)):
        n_gaps += out[i] != out[i]
        out[i] = log_peak - out[i] / 2
    if n_gaps:
        score_gaps(atom, np.inf, x, out)


@jitable
def draw_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    d = int(hyper[D])
    mean, whitener = atom[1 : 1 + d], atom[1 + d :]
    _posterior(hyper, stats, atom, False)
    invert(whitener, d)
    # Bartlett's factor times the inverse of psi's. A row needs only the rows above it.
    for r in range(d - 1, -1, -1):
        chi_square = 2 * rng.standard_gamma((hyper[NU] + stats[0] - d + 1 + r) / 2)
        chi, row = math.sqrt(max(chi_square, LEAST_CHI_SQUARE)), triangle(r)
        atom[0] += math.log(chi)
        for c in range(r + 1):
            whitener[uint64(row + c)] *= chi
        for k in range(r):
            normal = rng.standard_normal()
            for c in range(k + 1):
                whitener[uint64(row + c)] += normal * whitener[uint64(triangle(k) + c)]
    shift = np.empty(d)
    for r in range(d):
        rest = rng.standard_normal() / math.sqrt(hyper[KAPPA] + stats[0])
        for c in range(r):
            rest -= whitener[uint64(triangle(r) + c)] * shift[c]
        shift[r] = rest / whitener[triangle(r) + r]
        mean[r] += shift[r]


@jitable
def reflect_atom(hyper: Array, stats: Array, atom: Array, rng: Any) -> None:
    """Reflect the independent numbers from which `draw_atom` would have made this atom."""
    d = int(hyper[D])
    mean, whitener = atom[1 : 1 + d], atom[1 + d :]
    work = np.empty(1 + 2 * d + triangle(d))
    white, posterior = work[:d], work[d:]
    centre, inverse = posterior[1 : 1 + d], posterior[1 + d :]
    _posterior(hyper, stats, posterior, False)
    invert(inverse, d)
    for r in range(d):
        row, white[r] = triangle(r), 0.0
        for c in range(r + 1):
            white[r] -= whitener[uint64(row + c)] * (mean[c] - centre[c])
    atom[0] = posterior[0]
    for r in range(d):
        row, shape = triangle(r), (hyper[NU] + stats[0] - d + 1 + r) / 2
        chi = whitener[row + r] / inverse[row + r]
        log_gamma = reflect_log_gamma(math.log(chi * chi / 2), shape, rng)
        log_chi = max(LOG_2 + log_gamma, math.log(LEAST_CHI_SQUARE)) / 2
        new_chi = math.exp(log_chi)
        atom[0] += log_chi
        for c in range(r):
            entry = uint64(row + c)
            whitener[entry] = (chi + new_chi) * inverse[entry] - whitener[entry]
            white[r] -= whitener[entry] * white[c]
        whitener[row + r] = new_chi * inverse[row + r]
        white[r] /= whitener[row + r]
        mean[r] = centre[r] + white[r]


@inlined
def fill(hyper: Array, atom: Array, x: Array, i: int, out: Array, rng: Any) -> None:
    draw_gaps(atom, np.inf, x, i, out, rng)


@jitable
def fill_new(hyper: Array, x: Array, i: int, out: Array, rng: Any) -> None:
    d, total = len(x), 0.0
    for c in range(d):
        total += x[c, i]
    if total != total:
        law, freedom = _predictive(hyper, np.zeros(1 + 2 * d + triangle(d)))
        draw_gaps(law, freedom, x, i, out, rng)


ROUTINES = Routines(
    add, log_marginal, log_predictive, draw_atom, log_density, combine, fill, fill_new, reflect_atom
)
