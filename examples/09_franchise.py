"""
9. Groups and the Chinese restaurant franchise
==============================================

Fish are netted in several lakes. One density for all would ignore how the lakes differ, and one
for each would ignore what they have in common. The hierarchical Dirichlet process (Teh, Jordan,
Beal and Blei, 2006) lies between the two, and learns where.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import pymc_bnp as bnp

# sphinx_gallery_thumbnail_number = 2

rng = np.random.default_rng(1)
DP = bnp.DirichletProcess

# %%
# Measures that share their atoms
# -------------------------------
# Two draws of a Dirichlet process with a continuous base measure have no atom in common, so two
# lakes would never share a cluster. The remedy is a base measure that is itself discrete:
#
# .. math:: P_0 \sim \text{DP}(\gamma, G_0), \qquad P_g \mid P_0 \sim \text{DP}(\alpha, P_0).
#
# Every group :math:`g` now has the atoms of :math:`P_0`, with weights of its own. The package calls
# the first process ``shared`` and the second ``within``. With a small :math:`\alpha` each group
# dwells on a few atoms. With a large one, they all come close to :math:`P_0`.

_, axes = plt.subplots(3, 2, figsize=(9, 4), sharex="col", sharey=True, layout="constrained")
for column, alpha in zip(axes.T, [1, 100], strict=True):
    prior = bnp.Hierarchical(["A", "B", "C"], shared=DP(3), within=DP(alpha))
    measures = prior.sample_measures(stats.norm(), random_seed=rng)
    for ax, (name, measure) in zip(column, measures.items(), strict=True):
        ax.vlines(measure.atoms, 0, measure.weights, lw=2)
        ax.set(ylabel=f"group {name}", ylim=(0, 1))
    column[0].set_title(rf"$\alpha$ = {alpha}")

# %%
# The franchise
# -------------
# With the measures integrated out, what remains is two levels of the Chinese restaurant process.
# Each group is a restaurant, each row a customer, and each cluster a dish on the common menu.
#
# 1. A customer joins a table of their own restaurant with odds equal to its number of customers,
#    or opens a table with odds :math:`\alpha`.
# 2. A new table orders a dish with odds equal to the number of *tables* that serve it, in all the
#    restaurants, or a new dish with odds :math:`\gamma`.


def choose(counts, concentration):
    """Add one to an old count or to a new one, and return which."""
    odds = np.array([*counts, concentration])
    choice = rng.choice(len(odds), p=odds / odds.sum())
    if choice == len(counts):
        counts.append(0)
    counts[choice] += 1
    return choice


def franchise(sizes, gamma, alpha):
    """Return each restaurant's tables, as (customers, dish) pairs."""
    tables_of_dish, restaurants = [], []
    for size in sizes:
        customers, dishes = [], []
        for _ in range(size):
            if choose(customers, alpha) == len(dishes):
                dishes.append(choose(tables_of_dish, gamma))
        restaurants.append(list(zip(customers, dishes, strict=True)))
    return restaurants


for name, tables in zip("ABC", franchise([12, 12, 12], gamma=2, alpha=2), strict=True):
    print(f"restaurant {name}:", ", ".join(f"{count} eat dish {dish}" for count, dish in tables))

# %%
# Two tables of one restaurant may serve the same dish. Their customers are then in one cluster: the
# tables are only bookkeeping. Dishes grow with the logarithm of the tables, which grow with that of
# the customers, so clusters are fewer than under one Dirichlet process. Our simulation agrees with
# the exact law of their number.

prior = bnp.Hierarchical(np.repeat(["A", "B", "C"], 12), shared=DP(2), within=DP(2))
runs = [franchise([12, 12, 12], gamma=2, alpha=2) for _ in range(1000)]
n_dishes = [len({dish for tables in run for _, dish in tables}) for run in runs]
print(f"simulated {np.mean(n_dishes):.2f} clusters, exact {prior.expected_clusters():.2f}")
print(f"one Dirichlet process: {DP(2).expected_clusters(36):.2f}")

# %%
# Customers of two restaurants never share a table, so they share a dish with probability
# :math:`1 / (1 + \gamma)`. Those of one restaurant have a further way: they share a table with
# probability :math:`1 / (1 + \alpha)`. The ratio of the two chances of a tie is the correlation
# between two groups' probabilities of any set:
#
# .. math:: \text{Corr}(P_g(B), P_h(B)) = \frac{1 + \alpha}{1 + \alpha + \gamma}.

print(f"a tie between groups {prior.tie_probability(same_group=False):.3f}")
print(f"a tie within a group {prior.tie_probability():.3f}")
print(f"correlation          {prior.measure_correlation():.3f}")

# %%
# Borrowing strength
# ------------------
# Fish of three ages have typical lengths of 10, 20 and 28 cm. The lakes differ in their shares of
# each age, and in the pond we caught only six.

shares = {"north": [0.7, 0.2, 0.1], "south": [0.1, 0.3, 0.6], "pond": [0.2, 0.7, 0.1]}
ages = stats.norm([10, 20, 28], [1.2, 1.6, 2.0])
lake = np.repeat(list(shares), [100, 100, 6])
age = [rng.choice(3, p=shares[name]) for name in lake]
length = rng.normal(ages.mean()[age], ages.std()[age])

options = {"chains": 2, "cores": 1, "tune": 500, "random_seed": 1, "progressbar": False}
with pm.Model() as model:
    bnp.Mixture("length", bnp.Hierarchical(lake), observed=length)
    idata = pm.sample(**options)

# %%
# Both concentrations were learned. The pond's six fish could not have placed three clusters. The
# other lakes did that, and the six had only to say something about the weights, whose uncertainty
# shows in the wide band.

grid = np.linspace(4, 36, 161)
truth = {name: ages.pdf(grid[:, None]) @ weights for name, weights in shares.items()}

_, axes = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
for name, ax in zip(shares, axes, strict=True):
    bnp.plot_density(idata, grid, group=name, model=model, ax=ax)
    ax.plot(grid, truth[name], "k--", lw=1, label="truth")
    ax.set_title(name)
axes[0].legend()

# %%
# Compare that with the two extremes for the pond: its own fish alone, and all the fish pooled. The
# error is the area between the estimated density and the true one. It is that of one catch: try
# other seeds, as six fish can also mislead.

estimates = {"hierarchical": bnp.density(idata, grid, group="pond", model=model)}
for name, values in {"pond alone": length[lake == "pond"], "pooled": length}.items():
    with pm.Model():
        bnp.Mixture("length", observed=values)
        estimates[name] = bnp.density(pm.sample(**options), grid)

for name, draws in estimates.items():
    gap = abs(draws.mean(("chain", "draw")).values - truth["pond"])
    print(f"{name:13} error {gap.sum() * (grid[1] - grid[0]):.2f}")

# %%
# Are two groups the same?
# ------------------------
# So far, no two groups can have exactly the same distribution. A third process, ``across``, first
# sorts the groups into blocks, and those in one block dine in one restaurant. Here we cut the north
# lake's catch in two, as if it came from two bays. The table gives the posterior probability that
# two groups have the same distribution, which was 1/2 under the prior.

place = np.repeat(["north bay 1", "north bay 2", "south", "pond"], [50, 50, 100, 6])
with pm.Model():
    bnp.Mixture("length", bnp.Hierarchical(place, across=DP(1)), observed=length)
    same = bnp.similarity(pm.sample(**options), of="groups")

print(same.to_pandas().round(2))

# %%
# :doc:`/groups` shows the other questions that such a fit answers. The same prior serves a
# ``Partition``, for a likelihood of your own.
