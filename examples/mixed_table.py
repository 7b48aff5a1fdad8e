"""
A mixed table with gaps
=======================

Real tables mix measurements, counts, yes-or-no answers and categories, and some of their cells are
empty. This one is simulated, so that the clusters and the imputed values can be checked.
"""

# %%
# Three kinds of customer, with one cell in ten erased.
import numpy as np
import pandas as pd
import pymc as pm

import pymc_bnp as bnp

rng = np.random.default_rng(1)
n = 300
kind = rng.choice(3, n, p=[0.45, 0.35, 0.2])
age = rng.normal(np.array([27, 44, 66])[kind], 5)
channels = np.array([[0.8, 0.15, 0.05], [0.3, 0.6, 0.1], [0.05, 0.15, 0.8]])[kind]
truth = pd.DataFrame(
    {
        "age": age,
        "spending": rng.normal(np.array([20, 70, 0])[kind] + age, 9),
        "visits": rng.poisson(np.array([9, 2, 5])[kind]),
        "member": pd.array(rng.random(n) < np.array([0.1, 0.8, 0.5])[kind], "boolean"),
        "channel": np.array(["app", "web", "shop"])[rng.multinomial(1, channels).argmax(axis=1)],
    }
).rename_axis("customer")
customers = truth.mask(rng.random(truth.shape) < 0.1)
print(f"{customers.isna().any(axis=1).sum()} of {n} rows have a gap")

# %%
# Whole numbers are taken for measurements unless told otherwise, so name the column of counts. The
# other columns get the families that suit their types, as the printed model shows.
with pm.Model() as model:
    bnp.Mixture(
        "y", kernel=bnp.kernels.Product({"visits": bnp.kernels.Poisson()}), observed=customers
    )
    idata = pm.sample(500, tune=500, chains=4, cores=1, random_seed=1)
print(model.str_repr())

# %%
# Every row gets a cluster.
clustering = bnp.cluster(idata, model=model)
print(pd.crosstab(clustering.labels.values, kind, rownames=["cluster"], colnames=["kind"]))
print(clustering.summary().filter(regex=r"size|\]$").round(2).T)

# %%
# Each gap has a posterior, informed by the rest of its row and by its cluster.
gaps = bnp.impute(idata, model=model)
ages = gaps["age"].quantile([0.05, 0.5, 0.95], ["chain", "draw"]).to_pandas().T
ages["truth"] = truth["age"]
print(ages.head().round(1))
print(f"90% intervals cover {ages['truth'].between(ages[0.05], ages[0.95]).mean():.0%} of the ages")

# %%
axes = bnp.plot_pairs(idata, clustering)
axes[0, 0].figure.savefig("mixed_table.png", dpi=110)
print("Saved mixed_table.png")
