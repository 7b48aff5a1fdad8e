"""
Rainfall in Tabasco: a posterior with 34 modes
==============================================

Román Padilla (2021, *Un vistazo a la inferencia bayesiana*) models 36 years of rainfall in
Tabasco as Cauchy(θ, 1), with a flat prior on θ > 0, and estimates θ by acceptance–rejection.
This example redoes that analysis exactly, shows why NUTS cannot, and then questions the model.
"""

import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_bnp as bnp

data = bnp.datasets.tabasco()
rain = data["rainfall_mm"].to_numpy()
options = {"cores": 1, "random_seed": 1, "progressbar": False}

# %%
# The data
# --------
# The rainfall is a little skewed, and one year, 1995, lies three standard deviations above the
# mean. The first panel makes the Cauchy look plausible, but only because the data were
# divided by their standard deviation, some 370 mm. The model itself has a scale of 1 mm.

mean, sd = rain.mean(), rain.std(ddof=1)
_, (left, middle, right) = plt.subplots(
    1, 3, figsize=(11, 3.5), width_ratios=[3, 1, 4], layout="constrained"
)
z = np.linspace(-4, 4, 200)
left.hist((rain - mean) / sd, bins=np.arange(-4, 4.1, 2 / 3), density=True, color="0.8")
left.plot(z, stats.cauchy.pdf(z), label="Cauchy(0, 1)")
left.set(xlabel="standardised rainfall", ylabel="density")
left.legend()
middle.boxplot(rain, widths=0.5)
middle.set(xticks=[], ylabel="rainfall (mm)")
right.plot(data["year"], rain, "o-", markersize=4)
right.axhline(mean, color="0.3", label="mean")
right.hlines([mean - 3 * sd, mean + 3 * sd], 1985, 2020, "C3", "--", label="mean ± 3 sd")
right.set(xlabel="year", ylabel="rainfall (mm)")
right.legend(loc=(0.25, 0.08), ncols=2)

# %%
# Why not the sample mean?
# ------------------------
# The mean of n Cauchy values has the same distribution as a single one, so it never settles.
# The median does.

samples = np.random.default_rng(1).standard_cauchy((2000, 5))
running = pd.DataFrame(samples, index=np.arange(1, 2001)).expanding()
_, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
for ax, title, values in zip(
    axes, ["sample mean", "sample median"], [running.mean(), running.median()], strict=True
):
    ax.plot(values, linewidth=1)
    ax.set(title=f"{title} of Cauchy(0, 1) data", xlabel="sample size", ylim=(-8, 8))

# %%
# The exact posterior
# -------------------
# The model is ordinary PyMC. Its unnormalised density is below e^−400, so the quadrature works
# in log space.

with pm.Model() as published:
    theta = pm.HalfFlat("theta")
    pm.Cauchy("rain", theta, 1, observed=pm.Data("observed", rain))
    posterior = bnp.exact_posterior(theta)
    step = bnp.AcceptReject([theta])
    draws = pm.sample(5000, tune=0, chains=2, step=step, **options)

mean_estimate, median_estimate = posterior.estimate("quadratic"), posterior.estimate("absolute")
rate = 1 / float(draws.sample_stats["theta_proposals"].mean())
table = pd.DataFrame(
    {
        "article": [2130.86, 2130.71, 2126.09, 2135.45, 0.7782],
        "exact": [mean_estimate, median_estimate, *posterior.hpd(0.95)[0], np.nan],
        "draws": [
            bnp.bayes_estimate(draws, "quadratic"),
            bnp.bayes_estimate(draws, "absolute"),
            *az.hdi(draws.posterior["theta"].to_numpy().ravel(), 0.95),
            rate,
        ],
    },
    index=["mean", "median", "95% HPD from", "95% HPD to", "acceptance rate"],
)
print(table.round(2))

# %%
# The median and the interval agree with the article. The mean differs by 0.2 mm, as it depends
# on far modes that hold under 1% of the mass: they raise the posterior sd to 9 mm, so that the
# mean of the article's 7,782 draws has a standard error of 0.1 mm.

_, (left, right) = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
bnp.plot_exact(posterior, draws, ci_prob=0.95, ax=left)
bnp.plot_envelope(step, xlim=left.get_xlim(), random_seed=1, ax=right)

# %%
# Why NUTS fails
# --------------
# With a scale of 1 mm, nearly every observation makes a mode of its own. A chain settles in
# one group of modes and cannot cross the valleys around it. Here four chains start across the data.

with published:
    starts = [{"theta": start} for start in np.quantile(rain, [0.2, 0.4, 0.6, 0.8])]
    nuts = pm.sample(500, tune=500, chains=4, initvals=starts, nuts_sampler="pymc", **options)
chains = nuts.posterior["theta"].to_numpy()
print(f"{len(posterior.modes())} modes; R-hat of NUTS: {float(az.rhat(chains)):.1f}")

x = np.union1d(np.linspace(1700, 2700, 4000), rain[rain < 2700])
_, ax = plt.subplots(figsize=(10, 3.5), layout="constrained")
ax.plot(x, posterior.logpdf(x), color="0.4", linewidth=1)
for k, chain in enumerate(chains):
    ax.plot(chain, np.full_like(chain, -45 - 5 * k), "|", label=f"draws of chain {k}")
ax.set(xlabel="θ (mm)", ylabel="log posterior density")
ax.legend(loc="upper left")

# %%
# Is the model any good?
# ----------------------
# Compare it with a Cauchy that learns its scale, and with a Dirichlet-process mixture of
# normals, which assumes no shape at all.

with pm.Model() as learned:
    location = pm.HalfFlat("theta")
    pm.Cauchy("rain", location, pm.HalfNormal("scale", 1000), observed=rain)
    learned_draws = pm.sample(
        chains=2, initvals={"theta": np.median(rain)}, nuts_sampler="pymc", **options
    )

with pm.Model() as mixture:
    bnp.Mixture("rain", observed=rain)
    mixture_draws = pm.sample(chains=2, **options)

fits = {
    "scale of 1 mm": (published, draws),
    "learned scale": (learned, learned_draws),
    "Dirichlet process": (mixture, mixture_draws),
}
scores = {}
with warnings.catch_warnings():
    # The published model has large Pareto k values, which the next cell deals with.
    warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
    for name, (model, idata) in fits.items():
        pm.compute_log_likelihood(idata, model=model, progressbar=False)
        scores[name] = az.loo(idata, reff=1.0, pointwise=True)
print(az.compare(scores).round(1).to_string())

# %%
# Importance sampling is unreliable for the published model, because leaving out one year can
# move the posterior to another mode. Its exact score is a sum of differences of log evidences.

with published:
    exact_score = len(rain) * posterior.log_evidence
    for year in range(len(rain)):
        pm.set_data({"observed": np.delete(rain, year)})
        exact_score -= bnp.exact_posterior(theta).log_evidence
print(f"exact leave-one-out score with a scale of 1 mm: {exact_score:.1f}")

# %%
# What a scale of 1 mm does
# -------------------------
# The published model predicts far worse than the other two, and the mixture does best. The
# published interval is 9 mm wide because three years (2126.6, 2130.6 and 2134.7 mm) happen to
# lie that close, and to a scale of 1 mm this coincidence outweighs all the other years.
# The scale that the data support is over 200 mm, and the interval for θ is then some 30 times
# as wide. The published interval is computed correctly, but its precision is the assumption's.

scale = bnp.bayes_estimate(learned_draws, "absolute", var_name="scale")
lower, upper = az.hdi(learned_draws.posterior["theta"].to_numpy().ravel(), 0.95)
ratio = (upper - lower) / np.ptp(posterior.hpd(0.95))
print(f"scale {scale:.0f} mm; 95% HPD for θ ({lower:.0f}, {upper:.0f}), {ratio:.0f} times as wide")
