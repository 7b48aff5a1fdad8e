"""
8. Random effects and survival times
====================================

A nonparametric prior need not be the whole model. It can replace the one assumption that you
trust least, and leave the rest as it was. ``Partition`` gives the cluster labels and ``Atoms`` the
clusters' parameters, for use in any PyMC likelihood.
"""

# %%
import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp

# sphinx_gallery_thumbnail_number = 2

rng = np.random.default_rng(1)
options = {"chains": 2, "cores": 1, "tune": 500, "random_seed": 1, "progressbar": False}

# %%
# Random effects that are not normal
# ----------------------------------
# Forty patients are each measured four times, at different doses. Each has a level of their own,
# and the usual model would draw those levels from a normal distribution. But these patients are
# of two kinds.

true_level = np.repeat([-1.5, 1.5], [25, 15])
patient = np.repeat(np.arange(40), 4)
dose = rng.normal(size=len(patient))
response = rng.normal(true_level[patient] + 0.5 * dose, 1.0)

# %%
# We draw the levels from a Dirichlet process instead. The partition is of patients, not of rows,
# so a row's level is ``level[z[patient]]``. ``pm.sample`` gives the labels and the atoms to this
# package's sampler, and the slope and the noise to NUTS. Their true values are 0.5 and 1.

with pm.Model():
    z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=40)
    level = bnp.Atoms("level", pm.Normal.dist(0, 3), partition=z)
    slope = pm.Normal("slope", 0, 1)
    noise = pm.HalfNormal("noise", 2)
    pm.Deterministic("patient_level", level[z])
    pm.Normal("response", level[z[patient]] + slope * dose, noise, observed=response)
    idata = pm.sample(**options)

print(az.summary(idata, var_names=["slope", "noise", "z_n_clusters"], round_to=2).iloc[:, :7])

# %%
# A normal distribution of levels would pull every patient towards the overall mean, where in fact
# there is nobody. Here each is pulled towards the patients that they resemble, and the error is
# less than half that of a patient's own average.

estimate = idata.posterior["patient_level"].mean(("chain", "draw")).values
residual = response - idata.posterior["slope"].mean().item() * dose
average = residual.reshape(40, 4).mean(axis=1)

_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
ax.vlines(range(40), average, estimate, color="0.8")
ax.plot(average, "o", color="0.6", markersize=4, label="own average")
ax.plot(estimate, "o", color="C0", label="posterior mean")
ax.plot(true_level, "_", color="C1", markersize=12, label="truth")
ax.set(xlabel="patient", ylabel="level")
ax.legend()
for name, values in {"own average": average, "posterior mean": estimate}.items():
    print(f"{name:15} root mean squared error {np.sqrt(np.mean((values - true_level) ** 2)):.2f}")

# %%
# Censored survival times
# -----------------------
# Of 150 machines, some fail early through a defect and the others wear out years later. Each is
# watched for a limited time, and if it is still running then, we know only that it lasted longer.

early, late = stats.lognorm(0.5, scale=1), stats.lognorm(0.25, scale=7)
lifetime = np.r_[early.rvs(50, random_state=rng), late.rvs(100, random_state=rng)]
watched = rng.uniform(4, 12, size=150)
time = np.minimum(lifetime, watched)
print(f"{np.mean(lifetime > watched):.0%} of the times are censored.")

# %%
# The model is a mixture of log-normal lifetimes. ``bnp.Mixture`` has that built in, with
# ``censored=``. A ``Partition`` takes any law, through ``pm.Censored`` as in any PyMC model.

with pm.Model() as model:
    z = bnp.Partition("z", bnp.DirichletProcess(1.0), n=150)
    mu = bnp.Atoms("mu", pm.Normal.dist(1, 1), partition=z)
    sigma = bnp.Atoms("sigma", pm.InverseGamma.dist(4, 1.2), partition=z)
    limit = pm.Data("limit", watched)
    pm.Censored("time", pm.LogNormal.dist(mu[z], sigma[z]), None, limit, observed=time)
    idata = pm.sample(**options)

# %%
# The survival curve is that of the lifetime itself, with no limit on the watch. The posterior
# follows the Kaplan–Meier steps, smooths them and adds a band. The hazard has an early peak, a
# lull and a late rise, a shape that no single log-normal or Weibull law has.

grid = np.linspace(0.05, 9, 100)
true_survival = (early.sf(grid) + 2 * late.sf(grid)) / 3
true_hazard = (early.pdf(grid) + 2 * late.pdf(grid)) / 3 / true_survival

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for kind, truth, ax in [("survival", true_survival, left), ("hazard", true_hazard, right)]:
    bnp.plot_density(idata, grid, kind=kind, ci_prob=0.9, model=model, ax=ax)
    ax.plot(grid, truth, "C1--", label="truth")
left.legend()
right.legend(loc="upper left")
