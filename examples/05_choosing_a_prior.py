"""
5. Choosing a prior
===================

Few people have an opinion about a discount, but many have one about the number of clusters. This
lesson turns such an opinion into priors, and sees how much each matters for the velocities of 82
galaxies.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp

velocity = bnp.datasets.galaxies()["velocity"] / 1000
n = len(velocity)

# %%
# From a discrete measure to a density
# ------------------------------------
# Velocities have no ties, so we do not draw them from :math:`P` itself. We draw each galaxy's
# *parameters* from it, and galaxies with tied parameters form a cluster:
#
# .. math:: (\mu_i, s_i) \sim P, \qquad y_i \sim N(\mu_i, s_i^2).
#
# The *kernel* holds this likelihood and the base measure. It stays the same throughout, so that
# only the prior on partitions changes.

kernel = bnp.kernels.Normal(mu=20, kappa=0.01, a=2, b=1)

# %%
# The same guess, held more or less firmly
# ----------------------------------------
# Suppose we expect 20 clusters. ``elicit`` finds the member of a family with that mean. The
# families then differ in how sure they are of it, as the standard deviations show.

priors = {
    "Dirichlet": bnp.elicit(bnp.DirichletProcess, n, mean=20),
    "generalised gamma": bnp.elicit(bnp.NormalizedGeneralizedGamma, n, mean=20, discount=0.5),
    "Pitman–Yor": bnp.elicit(bnp.PitmanYor, n, mean=20, discount=0.6),
    "Gnedin": bnp.elicit(bnp.Gnedin, n, mean=20),
}
for prior in priors.values():
    print(f"sd {prior.std_clusters(n):4.1f}  {prior}")

# %%
# What the data make of it
# ------------------------
# The data favour fewer clusters. The Dirichlet process is the surest of its guess, and its
# posterior stays nearest to it. The wider the prior, the further the data pull the number down.

options = {"chains": 4, "cores": 1, "tune": 200, "random_seed": 1, "progressbar": False}
grid = np.linspace(5, 40, 200)
counts, densities = {}, {}

_, axes = plt.subplots(2, 2, figsize=(9, 5), sharex=True, sharey=True, layout="constrained")
for (name, prior), ax in zip(priors.items(), axes.flat, strict=True):
    with pm.Model():
        bnp.Mixture("y", prior, kernel, observed=velocity)
        idata = pm.sample(**options)
        counts[name] = bnp.n_clusters(idata).to_series()
        densities[name] = bnp.density(idata, grid).mean(("chain", "draw"))
        bnp.plot_n_clusters(idata, ax=ax)
    ax.set(title=name, xlim=(0, 40))
    ax.label_outer()
print(pd.DataFrame(counts).agg(["mean", "std"]).T.round(1))

# %%
# The density hardly cares
# ------------------------
# The same curve can be built from a few clusters or from many, so the data say much more about the
# density than about their number. Report a number of clusters along with its prior.

_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
ax.hist(velocity, bins=np.arange(5, 41), density=True, color="0.85")
for name, density in densities.items():
    ax.plot(grid, density, label=name)
ax.set(xlabel="velocity (1000 km/s)", ylabel="density")
ax.legend()

# %%
# Learning the concentration
# --------------------------
# A Dirichlet process can be made less sure too, by giving its concentration a prior.
# ``elicit_concentration`` finds one from a mean and a standard deviation of the number of clusters.
# The concentration then falls to about half of the value fixed above, and the clusters fall too.

with pm.Model():
    theta = pm.Gamma("theta", *bnp.elicit_concentration(n, mean=20, std=12))
    bnp.Mixture("y", bnp.DirichletProcess(theta), kernel, observed=velocity)
    idata = pm.sample(**options)

print(f"mean concentration      {idata.posterior['theta'].mean().item():4.1f}")
print(f"mean number of clusters {idata.posterior['y_n_clusters'].mean().item():4.1f}")

# %%
# Which to use
# ------------
# Ask what would happen with a hundred times the data. If new kinds would keep turning up, as with
# words or species, use a discount. If there is a fixed but unknown number of groups, use
# ``MixtureOfFiniteMixtures`` or ``Gnedin``. If you want only the density, the default will do: a
# Dirichlet process that learns its concentration.
