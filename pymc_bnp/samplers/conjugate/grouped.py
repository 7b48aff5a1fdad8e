"""The sweeps and the split-merge of a Mixture whose points are sorted by group."""

from typing import Any

import numpy as np

from pymc_bnp._numba.jit import jit, jitable
from pymc_bnp._numba.lanes import WIDTH, load, store
from pymc_bnp._numba.memory import unowned
from pymc_bnp._numba.numerics import exp, random_key
from pymc_bnp._numba.odds import weigh
from pymc_bnp.samplers.conjugate.chain import (
    close_slot,
    fill_gaps,
    flat_labels,
    found_cluster,
    make_room,
    refresh_stats,
)
from pymc_bnp.samplers.conjugate.split_merge import split_merge
from pymc_bnp.samplers.conjugate.sweep import draw_labels, renew_atoms
from pymc_bnp.samplers.franchise.rows import join_weight, leave, new_table_weights, sit
from pymc_bnp.samplers.franchise.state import (
    Franchise,
    borrowed,
    count_tables,
    draw,
    members_of,
)
from pymc_bnp.samplers.franchise.weights import (
    draw_own_weights,
    draw_shared_weights,
    keep_own_weights,
    reseat,
)

Array = np.ndarray

MOST_KEPT = 256


@jit
def blocked_sweep(chain: Any, franchise: Franchise, group_sizes: Array, repeats: int) -> None:
    """Run the default sweep under each restaurant's own weights. The prior `is_conjugate`."""
    franchise, labels, rng = borrowed(franchise), unowned(flat_labels(chain)), unowned(chain.rng)
    draw_shared_weights(franchise, labels, len(chain.slots), rng)
    # The restaurants' weights are kept for reflection, as far as they take less room than the rows.
    n_kept = min(MOST_KEPT, len(labels) // len(group_sizes))
    kept = np.full((len(group_sizes), n_kept + 1, 2), np.inf)
    for repeat in range(repeats):
        renew_atoms(chain, repeat > 0)
        key = random_key(rng)
        for restaurant in range(len(group_sizes)):
            members, own = members_of(franchise, restaurant), unowned(kept)[restaurant]
            if not len(members):
                continue
            occupied, log_weights = unowned(chain.slots)[: chain.k], unowned(chain.log_weights)
            log_rest = draw_own_weights(franchise, labels, members, occupied, log_weights, own, rng)
            position = 0
            while position < len(members):
                start = np.int64(members[position])
                size = group_sizes[franchise.rows[start].group]
                log_rest = draw_labels(chain, franchise, key, start, start + size, log_rest)
                position += size
            occupied, log_weights = unowned(chain.slots)[: chain.k], unowned(chain.log_weights)
            keep_own_weights(franchise, occupied, log_weights, own)
        fill_gaps(chain)
        refresh_stats(chain)
    reseat(franchise, labels, len(chain.slots))


@jit
def collapsed_sweep(chain: Any, franchise: Franchise, repeats: int) -> None:
    """Draw the atoms, then each point's table in turn. It serves any prior."""
    franchise = borrowed(franchise)
    count_tables(franchise, flat_labels(chain), len(chain.slots))
    for repeat in range(repeats):
        renew_atoms(chain, repeat > 0)
        position = np.int64(0)
        while position < chain.n:
            make_room(chain, 1)
            position = _seat_while_room(chain, franchise, position)
        fill_gaps(chain)
        refresh_stats(chain)


@jitable
def _seat_while_room(chain: Any, franchise: Franchise, first: int) -> int:
    family, hyper, x = chain.family, unowned(chain.hyper), unowned(chain.x)
    labels, slots, sizes = unowned(flat_labels(chain)), unowned(chain.slots), unowned(chain.sizes)
    atoms, scores, odds = unowned(chain.atoms), unowned(chain.scores), unowned(chain.odds)
    prior_scores, k, scored = unowned(chain.log_prior_predictive), chain.k, -1
    unweighted, totals, log_odds_new = (
        np.zeros(len(slots)),
        np.empty(len(slots)),
        np.empty((1, WIDTH)),
    )
    for position in range(first, chain.n):
        if k == len(slots):
            return position
        row = franchise.members[position]
        block, i = row // WIDTH, row % WIDTH
        leave(franchise, labels, row)
        sizes[labels[row]] -= 1
        if not sizes[labels[row]]:
            close_slot(slots, k, labels[row])
            k, chain.k, scored = k - 1, k - 1, -1
        if block != scored:
            family.log_densities(hyper, atoms, slots[:k], x[block], scores)
            top = weigh(slots[:k], scores, unweighted, load(prior_scores, block) - np.inf, odds)
            store(log_odds_new, 0, load(prior_scores, block) - top)
            scored = block
        weight_new, factor = new_table_weights(franchise, k)
        total, choice = 0.0, 0
        for j in range(k):
            total = totals[j] = total + join_weight(franchise, slots[j], factor) * odds[slots[j], i]
        level = draw(franchise.now[0]) * (total + weight_new * exp(min(log_odds_new[0, i], 600.0)))
        for j in range(k):
            choice += totals[j] <= level
        if choice < k:
            labels[row] = slots[choice]
            sizes[labels[row]] += 1
        else:
            found_cluster(chain, block, i)
            k, chain.k, scored = k + 1, k + 1, -1
        sit(franchise, labels, row, labels[row], factor)
    return chain.n


@jit
def split_merge_groups(
    chain: Any, franchise: Franchise, patience: int, margin: float, proposals: int
) -> int:
    return split_merge(chain, borrowed(franchise), patience, margin, proposals)
