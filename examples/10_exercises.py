"""
10. Seven exercises, solved
===========================

These are the exercises that close Martínez's lecture notes, restated, with worked solutions. They
use lessons 1 to 4. Throughout, :math:`(x)_m = x (x + 1) \\cdots (x + m - 1)`.
"""

# %%
import math
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import integrate, special, stats

import pymc_bnp as bnp

rng = np.random.default_rng(1)

# %%
# Exercise 1: independence and exchangeability
# --------------------------------------------
# *Show that independent variables with a common distribution are exchangeable.*
#
# Call that distribution :math:`Q`. For any permutation :math:`\rho` of :math:`1, \dots, n`,
#
# .. math:: \Pr(X_{\rho(1)} \in A_1, \dots, X_{\rho(n)} \in A_n) = Q(A_1) \cdots Q(A_n),
#
# which does not involve :math:`\rho`. Probabilities of such boxes determine the joint law, so every
# order has the same one.
#
# The notes ask this of any independent variables, but the common distribution is needed. Toss two
# coins with different biases, and "heads, tails" is not as likely as "tails, heads".

first, second = stats.bernoulli(0.2), stats.bernoulli(0.7)
two_orders = first.pmf([1, 0]) * second.pmf([0, 1])
print(two_orders)

# %%
# Exercise 2: breaking sticks
# ---------------------------
# *(a) Use stick-breaking to plot draws of a Dirichlet process with a standard normal base, at
# masses 0.1, 1 and 10. (b) What does the mass do to the number of blocks?*
#
# **(a)** After :math:`m` breaks at mass :math:`a`, the stick has mean length
# :math:`(a / (1 + a))^m`. A larger mass therefore needs more terms. Rather than fix :math:`m`, we
# go on until less than 0.001 is left.
#
# **(b)** Item :math:`i + 1` opens a block with probability :math:`a / (a + i)`, whatever came
# before. So :math:`K_n` is a sum of independent indicators, each of which grows likelier with
# :math:`a`, and
#
# .. math:: E[K_n] = \sum_{i=0}^{n-1} \frac{a}{a + i} \approx a \log(1 + n / a).

mean_blocks = {}
_, axes = plt.subplots(2, 3, figsize=(10, 5), sharex="row", sharey="row", layout="constrained")
for mass, (top, bottom) in zip([0.1, 1, 10], axes.T, strict=True):
    prior = bnp.DirichletProcess(mass)
    measure = prior.sample_measure(stats.norm(), leftover=0.001, random_seed=rng)
    bnp.plot_measure(measure, ax=top).set_title(f"mass {mass}")
    bottom.bar(range(1, 41), prior.n_clusters_pmf(100)[:40])
    bottom.set(xlabel="blocks among 100 items", ylabel="probability")
    mean_blocks[mass] = prior.expected_clusters(100)
    print(f"mass {mass:4}: {mean_blocks[mass]:5.2f} blocks on average among 100 items")

# %%
# Exercise 3: a Pitman–Yor urn
# ----------------------------
# *Give an algorithm that samples from the predictive law of the two-parameter Poisson–Dirichlet
# process, which is Pitman–Yor's other name.*
#
# Keep the distinct values so far, and a count of each. Give a value seen :math:`n_j` times the
# weight :math:`n_j - \sigma`, and "new" the weight :math:`\theta + k \sigma`. Choose in proportion
# to the weights, and on "new" draw from the base measure. The first value is always new, which
# matters when :math:`\theta \le 0`. ``PitmanYor.sample_sequence`` draws from the same law.


def pitman_yor_urn(n, theta, sigma, draw_base):
    values, counts = [draw_base()], [1]
    sequence = values.copy()
    for i in range(1, n):
        weights = [count - sigma for count in counts] + [theta + sigma * len(counts)]
        j = np.searchsorted(np.cumsum(weights), (theta + i) * rng.random())
        if j == len(values):
            values.append(draw_base())
            counts.append(0)
        counts[j] += 1
        sequence.append(values[j])
    return sequence


print(np.round(pitman_yor_urn(10, 1.0, 0.5, rng.normal), 2))

# %%
# Exercise 4: the urn by Monte Carlo
# ----------------------------------
# *Run that algorithm, to estimate the probabilities of the partitions and of their number of
# blocks.*
#
# Take four items, :math:`\theta = 1` and :math:`\sigma = 1/2`. Numbering the values in order of
# appearance turns a sequence into a partition. With 10,000 runs, no frequency has a standard error
# above 0.005.

pitman_yor = bnp.PitmanYor(1.0, 0.5)
runs = [pitman_yor_urn(4, 1.0, 0.5, rng.normal) for _ in range(10_000)]
seen = Counter(tuple(pd.factorize(np.array(run))[0]) for run in runs)

partitions = bnp.set_partitions(4)
names = ["".join(map(str, labels)) for labels in partitions]
urn_table = pd.DataFrame(
    {
        "blocks": partitions.max(axis=1) + 1,
        "simulated": [seen[tuple(labels)] / len(runs) for labels in partitions],
        "exact": [np.exp(pitman_yor.log_prob(labels)) for labels in partitions],
    },
    index=names,
)
print(urn_table.round(4), urn_table.groupby("blocks").sum().round(4), sep="\n\n")

# %%
# Exercise 5: the generalised gamma process
# -----------------------------------------
# *Find the EPPF of the normalised Lévy process with*
# :math:`\nu(x) = x^{-1-\sigma} e^{-\tau x} / \Gamma(1 - \sigma)`, *for* :math:`0 < \sigma < 1`
# *and* :math:`\tau \ge 0`.
#
# With the functions :math:`\psi` and :math:`\tau_m` of lesson 3, any normalised Lévy process of
# mass :math:`a` has
#
# .. math::
#
#    p(n_1, \dots, n_k) = \frac{a^k}{\Gamma(n)} \int_0^\infty u^{n-1} e^{-a \psi(u)}
#    \prod_j \tau_{n_j}(u) \, du.
#
# Here :math:`\tau_m` is a gamma integral, and :math:`\psi` follows from :math:`\psi' = \tau_1` and
# :math:`\psi(0) = 0`:
#
# .. math::
#
#    \tau_m(u) = \frac{(1 - \sigma)_{m-1}}{(u + \tau)^{m - \sigma}}, \qquad
#    \psi(u) = \frac{(u + \tau)^\sigma - \tau^\sigma}{\sigma}.
#
# So :math:`p = V(n, k) \prod_j (1 - \sigma)_{n_j - 1}`, a prior of *Gibbs type*, with
#
# .. math::
#
#    V(n, k) = \frac{a^k}{\Gamma(n)} \int_0^\infty
#    \frac{u^{n-1} e^{-a \psi(u)}}{(u + \tau)^{n - k \sigma}} \, du.
#
# For :math:`\tau = 0`, substituting :math:`v = a u^\sigma / \sigma` gives
# :math:`V = \sigma^{k-1} \Gamma(k) / \Gamma(n)`. That is Pitman–Yor with :math:`\theta = 0`, and
# the mass has dropped out.


def generalized_gamma_eppf(sizes, a, sigma, tau):
    n, k = sum(sizes), len(sizes)

    def integrand(u):
        psi = ((u + tau) ** sigma - tau**sigma) / sigma
        return u ** (n - 1) * np.exp(-a * psi) / (u + tau) ** (n - k * sigma)

    v = a**k / math.gamma(n) * integrate.quad(integrand, 0, np.inf)[0]
    return v * special.poch(1 - sigma, np.subtract(sizes, 1)).prod()


for tau in 1.0, 0.0:
    ours = generalized_gamma_eppf([3, 1, 1], 2.0, 0.5, tau)
    library = np.exp(bnp.NormalizedGeneralizedGamma(2.0, 0.5, tau).log_eppf([3, 1, 1]))
    print(f"tilt {tau}: p(3, 1, 1) = {ours:.6f} by the formula, {library:.6f} by the library")

# %%
# Exercise 6: the addition rule
# -----------------------------
# *Which of these obeys the addition rule? In (b), p is any EPPF.*
#
# .. math::
#
#    \text{(a)} \quad p(n_1, \dots, n_k) = \frac{\theta^k}{(\theta)_n} \prod_j \Gamma(n_j) \qquad
#    \text{(b)} \quad q(n_1, \dots, n_k) = \frac{n!}{k! \prod_j n_j!} \, p(n_1, \dots, n_k)
#
# **(a) does.** It is the Dirichlet process. One more item in block :math:`j` multiplies :math:`p`
# by :math:`n_j / (\theta + n)`, and a new block multiplies it by :math:`\theta / (\theta + n)`.
# These factors add up to one.
#
# **(b) does not.** It is the law of the blocks' *sizes*, listed in random order, and so it counts
# many partitions at once. We have :math:`q(2) = p(2) = p(3) + p(2, 1)`, whereas
# :math:`q(3) + q(2, 1) = p(3) + \tfrac32 p(2, 1)`. The two agree only in the degenerate cases with
# :math:`p(2, 1) = 0`, where the items are all together or all apart.

dirichlet = bnp.DirichletProcess(1.0)


def log_q(sizes):
    orders = math.factorial(sum(sizes)) / math.factorial(len(sizes))
    return np.log(orders / special.factorial(sizes).prod()) + dirichlet.log_eppf(sizes)


rule_a, rule_b = bnp.check_addition_rule(dirichlet), bnp.check_addition_rule(log_q)
q = np.exp([log_q([2]), log_q([3]), log_q([2, 1])])
print(f"(a) holds: {rule_a.holds}")
print(f"(b) holds: {rule_b.holds}, as q(2) = {q[0]:.4f} but q(3) + q(2, 1) = {q[1] + q[2]:.4f}")

# %%
# Exercise 7: two modes
# ---------------------
# *Under (a), with four items and* :math:`\theta = 1`, *which partition is the most probable? Is its
# number of blocks the most probable number? Why?*
#
# Now :math:`p = \prod_j (n_j - 1)! \, / \, 24`. The single block wins, with 6/24. Yet the most
# probable number of blocks is two, with 11/24. Each partition in two blocks is less likely than the
# single block, but there are seven of them. So the best partition and the best number of blocks
# answer different questions, in a prior as in a posterior.

modes = pd.DataFrame({"blocks": partitions.max(axis=1) + 1}, index=names)
modes["in 24"] = [24 * np.exp(dirichlet.log_prob(labels)) for labels in partitions]
by_blocks = modes.groupby("blocks")["in 24"].agg(partitions="size", best="max", total="sum")
print("The most probable partition is", modes["in 24"].idxmax())
print(by_blocks.round().astype(int))
