"""
7. Clustering with uncertainty
==============================

Most clustering methods return one partition. A mixture returns a posterior over all of them, from
which we can choose one and also say which parts of it to doubt.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp

# sphinx_gallery_thumbnail_number = 2

# %%
# We simulate three groups, so that we know the truth. Two of them overlap.

rng = np.random.default_rng(1)
truth = np.repeat([0, 1, 2], [90, 60, 30])
centres = np.array([[0, 0], [3.2, 0], [2, 7]])
data = pd.DataFrame(rng.normal(centres[truth]), columns=["x1", "x2"])

with pm.Model() as model:
    bnp.Mixture("y", observed=data)
    idata = pm.sample(chains=4, cores=1, random_seed=1, progressbar=False)

# %%
# No single draw will do
# ----------------------
# Even the most frequent partition turns up in only a tiny share of the draws. Nor can we average
# the labels, since "cluster 1" means something else in each draw.

frequent = bnp.frequent_partitions(idata, top=1, model=model)
print(f"The most frequent partition has probability {frequent['probability'].item():.4f}.")

# %%
# We can average the answer to "are these two together?", which needs no labels. That gives the
# *similarity matrix*, on the right. On the left, the number of clusters is uncertain, because draws
# often hold small extra ones.

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
with model:
    bnp.plot_n_clusters(idata, ax=left)
    bnp.plot_similarity(idata, ax=right)

# %%
# One partition, as a decision
# ----------------------------
# To report one partition, choose a loss and minimise its posterior mean. The default, the variation
# of information, is the number of bits by which two partitions differ. It finds the three groups.
# Hollow points are those whose cluster is in doubt, and most lie where two groups meet.

clustering = bnp.cluster(idata, model=model)
_, ax = plt.subplots(figsize=(7, 5), layout="constrained")
bnp.plot_clusters(clustering, ax=ax)
print(clustering)

# %%
# Binder's loss counts the pairs that are wrongly joined or parted. Here it too finds three
# clusters. If two losses disagree, do not lean on either estimate alone.

binder = bnp.cluster(idata, loss="binder", model=model)
print("sizes under VI:    ", np.bincount(clustering.labels))
print("sizes under Binder:", np.bincount(binder.labels))

# %%
# Given a partition, each cluster has a posterior for its weight and its parameters.

print(clustering.summary()[["size", "certainty", "weight", "mu[x1]", "mu[x2]"]].round(2))

# %%
# Is the doubt in the right place?
# --------------------------------
# Clusters are numbered from the largest, as our groups are, so we can compare them directly. A
# doubtful point is far more often wrong than a sure one.

check = pd.DataFrame({"certainty": clustering.certainty, "right": clustering.labels == truth})
bins = pd.cut(check["certainty"], [0, 0.8, 1])
print(check.groupby(bins, observed=True)["right"].agg(points="size", right="sum"))

# %%
# A *credible ball* is the counterpart of an interval: the partitions nearest to the estimate that
# together hold a given probability.

print(clustering.credible_ball(ci_prob=0.9))

# %%
# New points
# ----------
# The first point is at the centre of a group and the second between two. The third is far from
# all of them, so it most likely belongs to a cluster that we have not yet seen.

new = pd.DataFrame([[0, 0], [1.6, 0], [10, 10]], ["centre", "between", "far"], data.columns)
print(bnp.predict(idata, new, clustering, model=model).to_pandas().round(2))
