"""Likelihoods with their conjugate base measures."""

from pymc_bnp.engine.conjugate.family import Routines
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.exponential import Exponential
from pymc_bnp.kernels.mv_normal import MvNormal
from pymc_bnp.kernels.normal import Normal
from pymc_bnp.kernels.normal_location import NormalLocation
from pymc_bnp.kernels.poisson import Poisson

__all__ = ["Exponential", "Kernel", "MvNormal", "Normal", "NormalLocation", "Poisson", "Routines"]
