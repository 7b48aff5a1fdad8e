"""Posteriors without Monte Carlo error, and the decisions that follow from them."""

from pymc_bnp.exact.draws import bayes_estimate
from pymc_bnp.exact.losses import Estimate
from pymc_bnp.exact.posterior import ExactPosterior, exact_posterior

__all__ = ["Estimate", "ExactPosterior", "bayes_estimate", "exact_posterior"]
