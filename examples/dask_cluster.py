"""
Many chains or models on a Dask cluster
=======================================

A model with a ``Mixture`` can be pickled, so Dask can send it to other machines. This example
compares three discounts on the galaxy data, one to a task. It needs ``pip install distributed``.
"""

# %%
import pymc as pm
from distributed import Client

import pymc_bnp as bnp

velocity = bnp.datasets.galaxies()["velocity"]


def build(discount):
    with pm.Model() as model:
        bnp.Mixture("y", bnp.PitmanYor(1.0, discount), observed=velocity)
    return model


def fit(model, seed):
    # Dask supplies the parallelism, so each task keeps to its own process.
    return pm.sample(model=model, chains=2, cores=1, random_seed=seed, progressbar=False)


# %%
# These workers are two processes on this machine. For a real cluster, give ``Client`` the address
# of its scheduler. Each worker needs ``pymc_bnp`` installed.
if __name__ == "__main__":
    models = {discount: build(discount) for discount in (0.0, 0.25, 0.5)}
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        fits = client.gather(client.map(fit, list(models.values()), range(len(models))))

    for (discount, model), idata in zip(models.items(), fits, strict=True):
        mean = float(idata.posterior["y_n_clusters"].mean())
        groups = bnp.cluster(idata, model=model).n_clusters
        print(f"discount {discount}: {mean:.1f} clusters in a draw, {groups} in the estimate")
