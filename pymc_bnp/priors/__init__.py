"""Priors on partitions and random measures, with their calculus."""

from pymc_bnp.priors.base import Prior
from pymc_bnp.priors.conjugate import MeasurePosterior
from pymc_bnp.priors.elicitation import GammaHyperprior, elicit, elicit_concentration
from pymc_bnp.priors.finite import FiniteMixture, Gnedin, MixtureOfFiniteMixtures
from pymc_bnp.priors.generalized_gamma import NormalizedGeneralizedGamma
from pymc_bnp.priors.gibbs_type import GibbsType
from pymc_bnp.priors.hierarchical import Hierarchical
from pymc_bnp.priors.levy import NormalizedLevy
from pymc_bnp.priors.measure import DiscreteMeasure
from pymc_bnp.priors.pitman_yor import DirichletProcess, NormalizedStable, PitmanYor
from pymc_bnp.priors.product import ProductPartition
from pymc_bnp.priors.urn import Urn

__all__ = [
    "DirichletProcess",
    "DiscreteMeasure",
    "FiniteMixture",
    "GammaHyperprior",
    "GibbsType",
    "Gnedin",
    "Hierarchical",
    "MeasurePosterior",
    "MixtureOfFiniteMixtures",
    "NormalizedGeneralizedGamma",
    "NormalizedLevy",
    "NormalizedStable",
    "PitmanYor",
    "Prior",
    "ProductPartition",
    "Urn",
    "elicit",
    "elicit_concentration",
]
