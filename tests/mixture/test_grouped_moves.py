"""Every move under a Hierarchical against a posterior that is known exactly."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.samplers.conjugate import grouped, tables
from pymc_bnp.samplers.options import Options
from pymc_bnp.steps.grouped_chain import GroupedChain, first_grouped_state
from pymc_bnp.steps.mixture_start import MixtureState
from tests.mixture.fitting import build_kernel, build_prior, exact_case, sample, standard_kernel
from tests.monte_carlo import assert_mean, assert_partitions, reference

DP, PY = bnp.DirichletProcess, bnp.PitmanYor
CASES = {case["name"]: case for case in reference("groups")}
GROUPS, Y = np.array(list("aaabbcc")), np.array(CASES["hdp"]["y"])
FINITE = bnp.MixtureOfFiniteMixtures(stats.poisson(3, loc=1), gamma=0.5)
FLAT = bnp.kernels.NormalLocation(sigma=1, mu=0, mu_sigma=1e-9)
"""Under this kernel the data say nothing, so the seating follows its prior."""
PRIORS = {
    "dirichlet": (DP(2), DP(0.7)),
    "shared discount": (PY(0.5, 0.5), DP(3)),
    "both discounts": (PY(1, 0.3), PY(0.2, 0.6)),
    "finite": (FINITE, DP(1.5)),
}


def prior_of(case, order=slice(None)):
    parts = {name: build_prior(spec) for name, spec in case["prior"].items()}
    return bnp.Hierarchical(np.array(case["groups"])[order], **parts)


@pytest.mark.parametrize("name", CASES)
def test_a_default_fit_of_shuffled_rows_matches_the_reference(name):
    case, order = CASES[name], np.array([5, 0, 3, 1, 6, 4, 2])
    with pm.Model():
        bnp.Mixture("y", prior_of(case, order), build_kernel(case["kernel"]), observed=Y[order])
        idata = sample(1500)
        labels = bnp.labels(idata).values
    assert_partitions(labels[..., np.argsort(order)], case)
    if "across" in case["prior"]:
        counts = idata.posterior["y_n_group_clusters"].values
        assert_mean(counts[..., None] == np.arange(1, 4), case["n_group_clusters_pmf"])


class Run:
    """A chain whose moves are called one by one."""

    def __init__(self, prior, kernel=None, y=Y):
        kernel, self.rng = kernel or standard_kernel(b=0.5), np.random.default_rng(1)
        self.exact, points = bnp.exact.exact_mixture(prior, kernel, y), kernel.points(y[:, None])
        state = first_grouped_state(prior, kernel, points, np.zeros(len(y), int), self.rng)
        self.chain = GroupedChain(state, prior, kernel, points, Options(), self.rng)
        self.keeper, self.move = self.chain._keeper, self.chain._move

    def states(self, step, draws=4000):
        states = []
        for _ in range(draws):
            self.keeper.restart(self.rng)
            step()
            states.append(self.chain.state)
        return states

    def check(self, step, **options):
        states, names = self.states(step, **options), ("n_clusters_pmf", "similarity")
        exact = {name: np.asarray(getattr(self.exact, name)) for name in names}
        assert_partitions([[state.labels for state in states]], exact)
        n_tables, law = np.array([len(set(s.tables)) for s in states]), self.exact.n_tables_pmf
        assert_mean(n_tables[None, :, None] == law[law.dims[0]].values, law.values)


@pytest.mark.parametrize("name", PRIORS)
def test_collapsed_sweep(name):
    run = Run(bnp.Hierarchical(GROUPS, *PRIORS[name]))
    run.check(lambda: run.move(grouped.collapsed_sweep, 3))


@pytest.mark.parametrize("repeats", [1, 6], ids=["drawn", "reflected"])
@pytest.mark.parametrize("name", ["dirichlet", "shared discount"])
def test_blocked_sweep(name, repeats):
    run = Run(bnp.Hierarchical(GROUPS, *PRIORS[name]))
    run.check(
        lambda: run.move(grouped.blocked_sweep, run.keeper.group_sizes, repeats), draws=10_000
    )


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize(
    "move",
    [
        (grouped.split_merge_groups, 8, 4.0, 40),
        (grouped.split_merge_groups, 1, 0.5, 40),
        (tables.move_tables, 0.0, 0),
        (tables.move_tables, 2.5, 0),
        (tables.move_tables, 0.0, 30),
    ],
    ids=["rows", "rows stopped early", "tables", "some tables", "splits of tables"],
)
def test_moves_that_keep_the_tables(name, move):
    # These cannot reach every seating, so a sweep comes before. They then have the last word.
    run = Run(bnp.Hierarchical(GROUPS, *PRIORS[name]))
    run.check(lambda: (run.move(grouped.collapsed_sweep, 1), run.move(*move), run.move(*move)))


@pytest.mark.parametrize("share_of_splits", [0.0, 1.0], ids=["single", "split-merge"])
@pytest.mark.parametrize("name", PRIORS)
def test_moves_of_groups(name, share_of_splits, monkeypatch):
    run = Run(bnp.Hierarchical(list("aabbcdd"), *PRIORS[name], across=PY(0.5, 0.3)))
    call = run.keeper.call

    def with_share(function, *arguments):
        if function.__name__ == "regroup":
            arguments = (*arguments[:-2], share_of_splits, arguments[-1])
        return call(function, *arguments)

    def step():
        run.move(grouped.collapsed_sweep, 1)
        run.keeper.regroup(*run.chain._labels_and_room(), run.rng)

    monkeypatch.setattr(run.keeper, "call", with_share)
    blocks = np.array([state.blocks for state in run.states(step, 2500)])
    exact = {
        "n_clusters_pmf": np.asarray(run.exact.n_group_clusters_pmf),
        "similarity": np.asarray(run.exact.group_similarity),
    }
    assert_partitions(blocks[None], exact)


@pytest.mark.parametrize("within", [DP(1.5), PY(0.5, 0.4)], ids=["blocked", "collapsed"])
def test_rows_with_gaps(within):
    prior = bnp.Hierarchical(list("abab" + "ba"), DP(1), within)
    kernel = bnp.kernels.DiagonalNormal(mu=0.0, kappa=0.2, a=2.0, b=0.5)
    y = np.array([[-1, -1], [-1.2, np.nan], [1, 0.8], [np.nan, 1.1], [0.9, -1], [np.nan, np.nan]])
    with pm.Model():
        bnp.Mixture("y", prior, kernel, observed=y)
        assert_partitions(bnp.labels(sample(1000)).values, exact_case(prior, kernel, y))


@pytest.mark.parametrize("within", [DP(2), PY(1, 0.3)], ids=["blocked", "collapsed"])
def test_many_rows_that_say_nothing_follow_the_prior(within):
    # The groups end in the middle of the blocks in which the sweep takes its rows.
    prior = bnp.Hierarchical(np.repeat(np.arange(5), [1, 70, 3, 130, 96]), DP(1.5), within)
    with pm.Model():
        bnp.Mixture("y", prior, FLAT, observed=np.zeros(300))
        idata = sample(500)
        labels = bnp.labels(idata).values
    assert_mean(idata.posterior["y_n_clusters"], prior.expected_clusters())
    assert_mean(labels[..., 1] == labels[..., 70], prior.tie_probability())
    assert_mean(labels[..., 0] == labels[..., -1], prior.tie_probability(same_group=False))


@pytest.mark.parametrize(
    ("n_groups", "parts"), [(1, (DP(100), DP(10))), (3, (DP(3), DP(3)))], ids=["one", "three"]
)
def test_reflected_weights_favour_neither_young_nor_old_clusters(n_groups, parts):
    prior, rng = bnp.Hierarchical(np.arange(30) * n_groups // 30, *parts), np.random.default_rng(1)
    points, counts = FLAT.points(np.zeros((30, 1))), []
    state = first_grouped_state(prior, FLAT, points, np.zeros(30, int), rng)
    chain = GroupedChain(state, prior, FLAT, points, Options(), rng)
    for _ in range(20_000):
        chain._keeper.restart(rng)
        chain._move(grouped.blocked_sweep, chain._keeper.group_sizes, 3)
        counts.append(len(set(chain._labels_and_room()[0].tolist())))
    assert_mean([counts[100:]], prior.expected_clusters())


def counts_of(state):
    parts = state.labels, state.tables, state.blocks
    sizes = [np.unique(part, return_counts=True)[1] for part in parts]
    return [count for each in sizes for count in (len(each), sum(each == 1), sum(each**2))]


def blocked(chain):
    for _ in range(10):
        chain._move(grouped.blocked_sweep, chain._keeper.group_sizes, 1)


def split_merge(chain):
    chain._move(grouped.split_merge_groups, 8, 4.0, 300)


def regroup(chain):
    for _ in range(4):
        chain._keeper.regroup(*chain._labels_and_room(), chain.rng)


@pytest.mark.parametrize(
    ("move", "n_groups", "parts"),
    [
        (blocked, 12, (DP(100), DP(3))),
        (split_merge, 2, (DP(1), PY(-0.5, 0.7))),
        (regroup, 6, (DP(3), PY(0.5, 0.6), DP(1))),
        (regroup, 6, (bnp.MixtureOfFiniteMixtures(stats.randint(1, 9), gamma=20), DP(2), DP(1))),
    ],
)
def test_a_move_alone_keeps_draws_of_the_prior_in_their_law(move, n_groups, parts):
    # Some terms hardly show in seven rows.
    prior, rng = bnp.Hierarchical(np.arange(60) * n_groups // 60, *parts), np.random.default_rng(1)
    points, changes = FLAT.points(np.zeros((60, 1))), []
    for blocks, seats, labels in zip(*prior.sample_rows(800, rng), strict=True):
        before = MixtureState(labels, tables=seats, blocks=blocks)
        chain = GroupedChain(before, prior, FLAT, points, Options(), rng)
        chain._keeper.restart(rng)
        move(chain)
        changes.append(np.subtract(counts_of(chain.state), counts_of(before)))
    assert np.any(changes, axis=1).mean() > 0.5
    assert_mean([changes], 0)
