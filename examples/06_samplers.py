"""
6. Three samplers for one posterior
===================================

The 82 galaxies have far too many partitions to list, so we wander among them with a Markov chain.
The samplers here all have the same target. They differ in how soon they forget where they were.
"""

# %%
import arviz as az
import matplotlib.pyplot as plt
import pandas as pd
import pymc as pm

import pymc_bnp as bnp

velocity = bnp.datasets.galaxies()["velocity"] / 1000
kernel = bnp.kernels.Normal(mu=20, kappa=0.01, a=2, b=1)

with pm.Model() as model:
    bnp.Mixture("y", bnp.DirichletProcess(1.0), kernel, observed=velocity)

# %%
# The samplers
# ------------
# **Escobar and West** use exchangeability to treat each observation in turn as the last. Its
# parameter :math:`\phi_i` is redrawn from the urn, weighted by the likelihood :math:`f`:
#
# .. math::
#
#    p(\phi_i \mid \phi_{-i}, y) \propto \theta \, f(y_i \mid \phi_i) \, P_0(d\phi_i)
#    + \sum_{j \ne i} f(y_i \mid \phi_j) \, \delta_{\phi_j}(d\phi_i).
#
# A cluster's parameter never changes. For a large cluster to shift a little, its members must
# leave one by one for a new one.
#
# **MacEachern** adds one step: after each sweep, redraw every cluster's parameter from its
# posterior, given its members. This is algorithm 2 of Neal (2000).
#
# **The default** also proposes to split and merge whole clusters, and puts several sweeps in a
# draw. A draw is thus more work; :doc:`/performance` counts effective draws per second.

algorithms = {"Escobar–West": "escobar-west", "MacEachern": "neal2", "default": "auto"}
fits = {}
with model:
    for name, algorithm in algorithms.items():
        fits[name] = pm.sample(
            draws=2000,
            step=bnp.MacEachern(algorithm=algorithm),
            chains=4,
            cores=1,
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,  # we make them ourselves, below
        )

# %%
# Traces
# ------
# Labels are arbitrary, so we watch quantities that ignore them: the number of clusters, and the
# entropy of their sizes. The entropy is the harder test. Tiny clusters come and go under any
# sampler, but the entropy changes much only when the large ones do. Each colour is a chain.
# The Escobar–West chains linger for hundreds of draws, and seldom reach the low entropies.

_, axes = plt.subplots(3, 2, figsize=(10, 6), sharex=True, sharey="col", layout="constrained")
for (name, idata), (left, right) in zip(fits.items(), axes, strict=True):
    left.plot(idata.posterior["y_n_clusters"][:2, :1000].T, linewidth=0.6, alpha=0.8)
    right.plot(idata.posterior["y_entropy"][:2, :1000].T, linewidth=0.6, alpha=0.8)
    left.set_ylabel(name)
axes[0, 0].set_title("number of clusters")
axes[0, 1].set_title("entropy")
for ax in axes[-1]:
    ax.set_xlabel("draw")

# %%
# Diagnostics
# -----------
# The effective sample size, ``ess_bulk``, is how many independent draws these 8,000 are worth.
# ``r_hat`` compares the chains, and should be under 1.01. The means agree to within a few Monte
# Carlo errors, ``mcse_mean``, as they must. But MacEachern's step buys more effective draws, and
# the default many times more.

summaries = {
    name: az.summary(idata, var_names=["y_n_clusters", "y_entropy"], round_to=3)
    for name, idata in fits.items()
}
table = pd.concat(summaries).swaplevel().loc[["y_n_clusters", "y_entropy"]]
print(table[["mean", "mcse_mean", "ess_bulk", "r_hat"]].round({"ess_bulk": 0}))

# %%
# ``diagnose`` runs such checks on more quantities, and says what to do about them.

print(bnp.diagnose(fits["Escobar–West"], model=model))

# %%
# The default sampler passes.

print(bnp.diagnose(fits["default"], model=model))
