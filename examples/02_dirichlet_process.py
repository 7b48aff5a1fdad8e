"""
2. The Dirichlet process
========================

The Dirichlet process is a prior on distributions. It has two parameters: a *base measure*
:math:`P_0`, which is the prior guess, and a *concentration* or *mass* :math:`\\theta`, which says
how far to trust it.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import pymc_bnp as bnp

base = stats.norm()

# %%
# What a draw looks like
# ----------------------
# Take a stick of length one. Break off a share :math:`V_1 \sim \text{Beta}(1, \theta)`, then a
# share :math:`V_2` of what is left, and so on for ever. Put each piece at a point :math:`X_j` drawn
# from :math:`P_0`:
#
# .. math:: P = \sum_{j=1}^\infty w_j \delta_{X_j}, \qquad w_j = V_j \prod_{i<j} (1 - V_i).
#
# So :math:`P` is discrete, however smooth :math:`P_0` is. With a small mass, one or two atoms take
# nearly all the weight. With a large one the weight is spread, and :math:`P` stays near
# :math:`P_0`.

_, axes = plt.subplots(2, 3, figsize=(10, 6), sharex=True, sharey="row", layout="constrained")
for mass, (top, bottom) in zip([0.1, 1, 10], axes.T, strict=True):
    prior = bnp.DirichletProcess(mass)
    bnp.plot_measure(prior.sample_measure(base, random_seed=1), ax=top)
    bnp.plot_measure_cdf(prior, base, ci_prob=0.9, random_seed=1, ax=bottom)
    top.set(title=f"mass {mass}", xlabel="")
    bottom.get_legend().remove()
bottom.figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3)

# %%
# Where the name comes from
# -------------------------
# Cut the line into any sets :math:`B_1, \dots, B_m`. Their probabilities have a Dirichlet law,
#
# .. math::
#
#    (P(B_1), \dots, P(B_m)) \sim \text{Dirichlet}(\theta P_0(B_1), \dots, \theta P_0(B_m)).
#
# For one set this is a beta law, with mean :math:`P_0(B)` and variance
# :math:`P_0(B)(1 - P_0(B)) / (1 + \theta)`. That is the prior of lesson 1, where :math:`B` was
# "red". Here :math:`B` is everything below −0.5.

prior, rng = bnp.DirichletProcess(10), np.random.default_rng(1)
below = [prior.sample_measure(base, 1e-6, rng).cdf(-0.5) for _ in range(2000)]
p0 = base.cdf(-0.5)

grid = np.linspace(0, 1, 200)
_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.hist(below, bins=30, density=True, color="0.8", label="2,000 broken sticks")
ax.plot(grid, stats.beta.pdf(grid, 10 * p0, 10 * (1 - p0)), label="beta law")
ax.set(xlabel="P(B)", ylabel="density")
ax.legend()
print(f"mean      simulated {np.mean(below):.3f}, exact {prior.measure_mean(p0):.3f}")
print(f"variance  simulated {np.var(below):.3f}, exact {prior.measure_variance(p0):.3f}")

# %%
# The posterior
# -------------
# Observe :math:`x_1, \dots, x_n` from :math:`P`. The posterior is again a Dirichlet process, of
# mass :math:`\theta + n`. Its mean is a weighted average of the guess and the data:
#
# .. math:: E[P \mid x] = \frac{\theta P_0 + \sum_i \delta_{x_i}}{\theta + n}.
#
# The mass thus counts as so many observations. Here it is 5, and the guess is wrong: the data are
# from a gamma distribution. Five observations pull the mean halfway to their own CDF, and 200 leave
# little trace of the guess.

truth = stats.gamma(2, scale=0.6)
data = truth.rvs(200, random_state=1)
at = np.linspace(-2.5, 4.5, 400)

_, axes = plt.subplots(1, 3, figsize=(10, 3.6), sharey=True, layout="constrained")
for n, ax in zip([5, 25, 200], axes, strict=True):
    posterior = bnp.DirichletProcess(5).posterior(data[:n], base)
    bnp.plot_measure_cdf(posterior, at=at, draws=0, ci_prob=0.9, ax=ax)
    ax.plot(at, truth.cdf(at), "k:", label="truth")
    ax.set_title(f"n = {n}")
    ax.get_legend().remove()
    print(f"n = {n:3}: the base measure keeps a weight of {posterior.weights[-1]:.3f}")
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)

# %%
# Ties
# ----
# The posterior mean is also the law of the next observation. With probability
# :math:`\theta / (\theta + n)` it is a fresh draw from :math:`P_0`, and otherwise it repeats an
# earlier value. This is Pólya's urn with endlessly many colours. Its ties sort the observations
# into clusters, which is what the later lessons use it for.

print(bnp.DirichletProcess(2).sample_sequence(10, base, random_seed=1).round(3))
