"""
3. Normalised Lévy processes
============================

A distribution function rises from 0 to 1. So one way to make a random one is to take a random
rising path, and divide it by its final height. The Dirichlet process is one case among many.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import pymc_bnp as bnp

# %%
# Paths that rise by jumps
# ------------------------
# An increasing Lévy process :math:`\xi_t` has independent increments. In a unit of time, the number
# of its jumps with size near :math:`x` is Poisson with mean :math:`a \, \nu(x) \, dx`. Here
# :math:`a` is the mass and :math:`\nu` the *Lévy measure*. The *generalised gamma* family has
#
# .. math:: \nu(x) = \frac{x^{-1-\sigma} e^{-\tau x}}{\Gamma(1 - \sigma)}.
#
# A larger discount :math:`\sigma` makes more small jumps, and a larger tilt :math:`\tau` fewer
# large ones. With :math:`\sigma = 0` this is the gamma process, and with :math:`\tau = 0` the
# stable one. In three cases the increments have laws that SciPy knows.

mass, steps = 2.0, 500
m = mass / steps
increments = {
    "gamma": stats.gamma(m),  # discount 0, tilt 1
    "stable": stats.levy(scale=2 * m**2),  # discount 1/2, tilt 0
    "generalised gamma": stats.invgauss(1 / (2 * m), scale=2 * m**2),  # discount 1/2, tilt 1
}
shape = 10_000, steps
paths = {name: law.rvs(shape, random_state=1).cumsum(axis=1) for name, law in increments.items()}

t = np.arange(1, steps + 1) / steps
_, axes = plt.subplots(2, 3, figsize=(10, 5.5), sharex=True, layout="constrained")
for (name, xi), (top, bottom) in zip(paths.items(), axes.T, strict=True):
    top.step(t, xi[:5].T, where="post")
    top.set_title(name)
    bottom.step(t, (xi / xi[:, -1:])[:5].T, where="post")
    bottom.plot(t, t, "k--", linewidth=1)
    bottom.set_xlabel("t")
axes[0, 0].set_ylabel(r"path $\xi_t$")
axes[1, 0].set_ylabel(r"normalised path $\xi_t / \xi_1$")

# %%
# The gamma paths look flat between a few jumps, while the others also creep upwards through their
# many small ones. Note the scale of the stable paths, whose mean height is infinite. After the
# division, every path is a distribution function on [0, 1], and its jumps are the weights of its
# atoms. Putting :math:`t = P_0((-\infty, x])` moves it to any other base measure.
#
# Moments
# -------
# The mean of :math:`P(B)` is :math:`P_0(B)`, the dashed line, under every Lévy measure. The measure
# enters the second moments through one number, the probability :math:`I` that two draws from
# :math:`P` are tied:
#
# .. math:: \text{Cov}(P(A), P(B)) = \big(P_0(A \cap B) - P_0(A) P_0(B)\big) \, I.
#
# It is :math:`1 / (1 + a)` for the gamma process, whose normalised form is the Dirichlet process,
# and :math:`1 - \sigma` for the stable one. The 10,000 paths agree with the formulas, here for
# :math:`A = [0, 0.3]` and :math:`B = (0.5, 1]`. The covariance is negative because disjoint sets
# compete for the same total.

priors = {
    "gamma": bnp.DirichletProcess(mass),
    "stable": bnp.NormalizedStable(0.5),
    "generalised gamma": bnp.NormalizedGeneralizedGamma(mass, discount=0.5, tilt=1.0),
}
rows = {}
for name, prior in priors.items():
    cdf = paths[name] / paths[name][:, -1:]
    a, b = cdf[:, t <= 0.3][:, -1], 1 - cdf[:, t <= 0.5][:, -1]
    rows[name, "paths"] = a.mean(), a.var(), np.cov(a, b)[0, 1]
    rows[name, "exact"] = (
        prior.measure_mean(0.3),
        prior.measure_variance(0.3),
        prior.measure_covariance(0.3, 0.5),
    )
print(pd.DataFrame(rows, index=["E P(A)", "Var P(A)", "Cov(P(A), P(B))"]).T.round(3))

# %%
# Your own Lévy measure
# ---------------------
# In general, with :math:`\psi(u) = \int (1 - e^{-ux}) \nu(x) dx` and
# :math:`\tau_m(u) = \int x^m e^{-ux} \nu(x) dx`,
#
# .. math:: I = a \int_0^\infty u \, e^{-a \psi(u)} \, \tau_2(u) \, du.
#
# ``NormalizedLevy`` computes such integrals for a :math:`\nu` that you supply. Given the gamma
# process's, it recovers :math:`1 / (1 + a)`. The second is a stable measure with no jump above 1.

own = {
    "gamma, by quadrature": bnp.NormalizedLevy(lambda x: np.exp(-x) / x, mass),
    "truncated stable": bnp.NormalizedLevy(lambda x: np.where(x < 1, x**-1.5, 0), mass),
}
for name, prior in (priors | own).items():
    print(f"{name:21} I = {prior.tie_probability():.4f}")
