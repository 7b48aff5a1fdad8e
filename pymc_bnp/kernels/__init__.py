"""Likelihoods with their conjugate base measures."""

from pymc_bnp.engine.conjugate.family import Routines
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.normal import Normal
from pymc_bnp.kernels.normal_location import NormalLocation

__all__ = ["Kernel", "Normal", "NormalLocation", "Routines"]
