"""
1. Bayes, exchangeability and the Pólya urn
===========================================

Why have a prior at all? De Finetti's answer is that you already have one, as soon as you judge
that the order of your observations tells you nothing. An urn shows how that comes about.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import pymc_bnp as bnp

# sphinx_gallery_thumbnail_number = 2

# %%
# Bayes' theorem
# --------------
# Each ball that we draw is red with an unknown probability :math:`p`. The posterior of :math:`p` is
# its prior times the likelihood, scaled to integrate to one:
#
# .. math:: \pi(p \mid x) = \frac{\pi(p) \prod_i f(x_i \mid p)}{m(x)}.
#
# A Beta(2, 3) prior and 8 red balls in 10 give a Beta(2 + 8, 3 + 2) posterior. With a single
# unknown, ``exact_posterior`` finds it by numerical integration.

red, blue = 2, 3
seen = [1, 1, 0, 1, 1, 1, 0, 1, 1, 1]

with pm.Model():
    p = pm.Beta("p", red, blue)
    pm.Bernoulli("x", p, observed=seen)
    posterior = bnp.exact_posterior(p)

grid = np.linspace(0.001, 0.999, 200)
_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.plot(grid, stats.beta.pdf(grid, red, blue), color="C1", label="prior")
ax.plot(grid, posterior.pdf(grid), color="C0", label="posterior")
ax.plot(grid[::5], stats.beta.pdf(grid[::5], red + 8, blue + 2), "k.", label="Beta(10, 5)")
ax.set(xlabel="p", ylabel="density")
ax.legend()
print(f"The next ball is red with probability {posterior.mean():.4f}.")

# %%
# An urn with no parameter
# ------------------------
# Now forget :math:`p`. An urn holds 2 red balls and 3 blue ones. Draw one, and put it back along
# with another of its colour. After the same ten draws the urn holds 10 red balls among 15, so it
# makes the same prediction as Bayes' theorem did.
#
# This is Pólya's urn. Lesson 2 explains why it goes by the name of the Dirichlet process here: the
# concentration is the number of balls at the start, and the base measure gives their colours.

urn = bnp.DirichletProcess(concentration=red + blue)
colours = stats.bernoulli(red / (red + blue))
print(urn.sample_sequence(20, colours, size=3, random_seed=1))

# %%
# Exchangeability
# ---------------
# The draws are not independent, since each red ball makes the next one likelier. But they are
# *exchangeable*: the probability of a sequence depends on how many of its balls are red, and not
# on their order. It is also the probability :math:`m(x)` that the Bayesian model gives it.
# With :math:`r` red balls among :math:`n`, that is
#
# .. math:: \int p^r (1 - p)^{n - r} \, \pi(p) \, dp = \frac{B(2 + r, 3 + n - r)}{B(2, 3)}.

triples = pd.DataFrame(urn.sample_sequence(3, colours, size=200_000, random_seed=1))
table = triples.value_counts(normalize=True).rename("urn").reset_index()
table = table.set_axis(["first", "second", "third", "urn"], axis=1)
r = table["first"] + table["second"] + table["third"]
table["Bayes"] = special.beta(red + r, blue + 3 - r) / special.beta(red, blue)
print(table.round(3).to_string(index=False))

# %%
# De Finetti's theorem
# --------------------
# That is no accident. Every endless exchangeable sequence behaves as if a distribution were first
# drawn at random, and the observations then drawn from it independently. The hidden distribution
# is the limit of the observed frequencies, and its law is the prior.
#
# In each urn below the share of red settles down, but each urn finds a limit of its own. Those
# limits follow Beta(2, 3).

n = np.arange(1, 1001)
shares = urn.sample_sequence(len(n), colours, size=3000, random_seed=1).cumsum(axis=1) / n

_, (paths, limits) = plt.subplots(
    1, 2, figsize=(8, 3.5), sharey=True, width_ratios=[3, 1], layout="constrained"
)
paths.plot(n, shares[:20].T, linewidth=0.8)
paths.set(xlabel="draws", ylabel="share of red", title="20 urns")
limits.hist(shares[:, -1], bins=25, density=True, orientation="horizontal", color="0.8")
limits.plot(stats.beta.pdf(grid, red, blue), grid, color="C1", label="Beta(2, 3)")
limits.set(xlabel="density", title="3,000 urns")
limits.legend()

# %%
# With two colours, the hidden distribution is one number. If the observations are real numbers,
# it can be any distribution on the line, and we need a prior on all of those. That is what
# *nonparametric* means.
