"""
4. Pitman–Yor and random partitions
===================================

Draws from a discrete distribution have ties, and ties sort items into blocks. Forget the values,
and what remains is a random partition. It is all that a clustering model needs from its prior.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pymc_bnp as bnp

# sphinx_gallery_thumbnail_number = 2

# %%
# An urn with a discount
# ----------------------
# Suppose that :math:`n` items form :math:`k` blocks, of sizes :math:`n_1, \dots, n_k`. Under the
# Pitman–Yor process, the next one
#
# .. math::
#
#    \text{joins block } j \text{ with probability } \frac{n_j - \sigma}{\theta + n}, \qquad
#    \text{opens a block with probability } \frac{\theta + k \sigma}{\theta + n}.
#
# The discount :math:`\sigma` takes a little from each block and gives it to the new one. So the
# more blocks there are, the likelier is another. With no discount this is the Dirichlet process.

dirichlet, pitman_yor = bnp.DirichletProcess(1.0), bnp.PitmanYor(1.0, 0.5)
for sizes in [9], [5, 3, 1]:
    print(f"{sizes!s:10} Dirichlet {dirichlet.predictive(sizes)}", end="  ")
    print(f"Pitman-Yor {pitman_yor.predictive(sizes)}")

# %%
# The probability of a partition
# ------------------------------
# Multiply these probabilities along a sequence, and the order drops out. The result is the
# *exchangeable partition probability function*, or EPPF. With
# :math:`(x)_m = x (x + 1) \cdots (x + m - 1)`,
#
# .. math::
#
#    p(n_1, \dots, n_k) = \frac{\prod_{i=1}^{k-1} (\theta + i \sigma)}{(\theta + 1)_{n-1}}
#    \prod_{j=1}^k (1 - \sigma)_{n_j - 1}.
#
# It is the probability of *one* partition with those sizes. Four items have 15 partitions; "0010"
# is the one that sets the third item apart. Partitions with the same sizes are equally likely.

partitions = bnp.set_partitions(4)
draws = pitman_yor.sample_partition(4, size=20_000, random_seed=1)
table = pd.DataFrame(
    {
        "exact": [np.exp(pitman_yor.log_prob(labels)) for labels in partitions],
        "simulated": [(draws == labels).all(axis=1).mean() for labels in partitions],
    },
    index=["".join(map(str, labels)) for labels in partitions],
).sort_values("exact", ascending=False)

_, ax = plt.subplots(figsize=(8, 3), layout="constrained")
ax.bar(table.index, table["simulated"], color="0.8", label="20,000 urns")
ax.plot(table["exact"], "o", label="EPPF")
ax.set(xlabel="labels of the four items", ylabel="probability")
ax.legend()

# %%
# The addition rule
# -----------------
# One more item must go somewhere. So a partition's probability must equal the sum over the ways to
# extend it:
#
# .. math:: p(n_1, \dots, n_k) = p(n_1, \dots, n_k, 1) + \sum_j p(\dots, n_j + 1, \dots).
#
# Every prior that comes from a random measure obeys this rule, but not every law on partitions
# does. If all partitions are equally likely, two items share a block half of the time. Bring in a
# third, and they share one in only two of the five partitions. The mere existence of an item that
# we have not seen changes our beliefs.

uniform = bnp.ProductPartition(lambda size: 1, by_size=True)
for name, prior in {"Pitman-Yor": pitman_yor, "uniform": uniform}.items():
    two = np.exp(prior.log_eppf([2]))
    three = np.exp(prior.log_eppf([3])) + np.exp(prior.log_eppf([2, 1]))
    holds = bnp.check_addition_rule(prior, n=8).holds
    print(f"{name:10}  p(2) = {two:.2f}   p(3) + p(2, 1) = {three:.2f}   rule holds: {holds}")

# %%
# How the number of blocks grows
# ------------------------------
# Under the Dirichlet process, the number of blocks :math:`K_n` grows as :math:`\theta \log n`: a
# straight line on the left. With a discount it grows as :math:`n^\sigma`: a straight line on the
# right. There the runs end up parallel, since :math:`K_n / n^\sigma` has a *random* limit.

n = np.unique(np.geomspace(1, 100_000, 80).astype(int))
_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for prior, ax in zip([dirichlet, pitman_yor], axes, strict=True):
    labels = prior.sample_partition(n[-1], size=10, random_seed=1)
    blocks = np.maximum.accumulate(labels, axis=1)[:, n - 1] + 1
    ax.plot(n, blocks.T, color="C0", alpha=0.4, linewidth=0.8)
    ax.plot(n, prior.expected_clusters(n), color="k", label="exact mean")
    ax.plot(n[1:], prior.asymptotic_clusters(n[1:]), "C1--", label="leading term")
    ax.set(xscale="log", xlabel="items", ylabel="blocks")
    ax.legend()
axes[0].set(title="Dirichlet process, θ = 1")
axes[1].set(title="Pitman–Yor, θ = 1, σ = 0.5", yscale="log")

# %%
# Most of those extra blocks are tiny. In the long run, a share :math:`\sigma` of them hold a single
# item, much as a large part of a book's vocabulary occurs in it only once.

sizes = np.bincount(pitman_yor.sample_partition(1_000_000, random_seed=1))
print(f"{len(sizes):,} blocks among a million items; {np.mean(sizes == 1):.0%} are singletons.")
