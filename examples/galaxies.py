"""
How many groups of galaxies?
============================

The velocities of 82 galaxies bunch together where the galaxies form superclusters. A
Dirichlet-process mixture estimates their density without being told how many bunches there are.
"""

# %%
# The model is one line. Its defaults are scaled to the data, and the concentration is learned.
import arviz as az
import matplotlib.pyplot as plt
import pymc as pm

import pymc_bnp as bnp

velocity = (bnp.datasets.galaxies()["velocity"] / 1000).rename("velocity (1000 km/s)")

with pm.Model() as model:
    bnp.Mixture("y", observed=velocity)
    idata = pm.sample(chains=4, cores=1, random_seed=1)

# %%
# The number of clusters and the entropy ignore the order of the labels, so ArviZ can diagnose them.
print(az.summary(idata).to_string())
n_clusters = bnp.n_clusters(idata, model=model).to_series().rename("number of clusters")
print(n_clusters.value_counts(normalize=True).sort_index().round(3).to_string())
print(bnp.diagnose(idata, model=model))

# %%
# Most draws hold a few tiny clusters, so the single best partition has fewer than a typical draw.
with model:
    clustering = bnp.cluster(idata)
    figure, (top, bottom) = plt.subplots(
        2, sharex=True, height_ratios=[2, 1], figsize=(7, 5), layout="constrained"
    )
    bnp.plot_density(idata, ax=top)
    bnp.plot_clusters(idata, clustering, ax=bottom)
top.set_xlabel("")
print(clustering.summary().round(2).to_string())
figure.savefig("galaxies.png", dpi=110)
print("Saved galaxies.png")
