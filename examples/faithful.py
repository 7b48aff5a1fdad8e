"""
Old Faithful in two dimensions
==============================

The geyser has short and long eruptions, and the wait for the next one depends on the kind. A
mixture of multivariate normals finds the kinds without being told how many there are.
"""

# %%
# Given a data frame of numbers, ``Mixture`` takes a multivariate normal kernel. Its defaults follow
# each column's units, and it learns how large and how alike the clusters are.
import arviz as az
import matplotlib.pyplot as plt
import pymc as pm

import pymc_bnp as bnp

geyser = bnp.datasets.faithful()

with pm.Model() as model:
    bnp.Mixture("y", observed=geyser)
    idata = pm.sample(chains=4, cores=1, random_seed=1)

print(model.str_repr())
print(az.summary(idata, var_names=["y_n_clusters", "y_entropy", "y_concentration"]))

# %%
# The summary of the best single partition uses the frame's column names.
clustering = bnp.cluster(idata, model=model)
print(clustering.summary().filter(regex=r"size|\]$").round(2).T)

# %%
# A new row need not be complete. After an eruption of three minutes, the kind is in real doubt.
new = {"eruptions": [2.0, 3.0, 4.5], "waiting": [None, None, None]}
print(bnp.predict(idata, new, clustering, model=model).to_pandas().round(2))

# %%
# Each contour of the predictive density encloses a share of the eruptions.
figure, (left, right) = plt.subplots(
    1, 2, sharex=True, sharey=True, figsize=(9, 4), layout="constrained"
)
bnp.plot_contours(idata, model=model, ax=left)
bnp.plot_clusters(idata, clustering, ax=right)
figure.savefig("faithful.png", dpi=110)
print("Saved faithful.png")
