"""Priors on partitions and random measures, with their calculus."""

from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.pitman_yor import DirichletProcess, NormalizedStable, PitmanYor
from pymc_bnp.priors.urn import Urn

__all__ = ["DirichletProcess", "NormalizedStable", "PitmanYor", "Prior", "Urn"]
