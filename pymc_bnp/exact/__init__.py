"""Posteriors without Monte Carlo error, and the decisions that follow from them."""

from pymc_bnp.exact.addition import AdditionRule, block_sizes, check_addition_rule
from pymc_bnp.exact.enumeration import ExactMixture
from pymc_bnp.exact.groups import ExactGroups
from pymc_bnp.exact.mixture import exact_mixture
from pymc_bnp.priors.partitions import set_partitions
from pymc_bnp.scalar.draws import bayes_estimate
from pymc_bnp.scalar.losses import Estimate
from pymc_bnp.scalar.posterior import ExactPosterior, exact_posterior

__all__ = [
    "AdditionRule",
    "Estimate",
    "ExactGroups",
    "ExactMixture",
    "ExactPosterior",
    "bayes_estimate",
    "block_sizes",
    "check_addition_rule",
    "exact_mixture",
    "exact_posterior",
    "set_partitions",
]
