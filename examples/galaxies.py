"""
How many groups of galaxies?
============================

The velocities of 82 galaxies bunch together where the galaxies form superclusters. A
Dirichlet-process mixture estimates their density without being told how many bunches there are.
"""

# %%
# The model is one line. Its defaults are scaled to the data, and their settings are learned.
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
low, middle, high = bnp.n_clusters(idata, model=model).quantile([0.05, 0.5, 0.95]).values
print(f"A draw has {middle:.0f} clusters, with a 90% interval of {low:.0f} to {high:.0f}.")
print(bnp.diagnose(idata, model=model))

# %%
# Draws hold tiny and overlapping clusters, so the best partition has fewer than a typical draw.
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
