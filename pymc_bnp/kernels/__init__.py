"""Likelihoods with their conjugate base measures."""

from pymc_bnp._numba.family import Routines
from pymc_bnp._numba.jit import jitable
from pymc_bnp.kernels.base import Kernel
from pymc_bnp.kernels.binomial import Bernoulli, Binomial
from pymc_bnp.kernels.categorical import Categorical
from pymc_bnp.kernels.defaults.learned import factor
from pymc_bnp.kernels.diagonal_normal import DiagonalNormal
from pymc_bnp.kernels.exponential import Exponential
from pymc_bnp.kernels.linear_regression import LinearRegression
from pymc_bnp.kernels.log_normal import LogNormal
from pymc_bnp.kernels.multinomial import Multinomial
from pymc_bnp.kernels.mv_normal import MvNormal
from pymc_bnp.kernels.normal import Normal
from pymc_bnp.kernels.normal_location import NormalLocation
from pymc_bnp.kernels.poisson import Poisson
from pymc_bnp.kernels.product import Product

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "DiagonalNormal",
    "Exponential",
    "Kernel",
    "LinearRegression",
    "LogNormal",
    "Multinomial",
    "MvNormal",
    "Normal",
    "NormalLocation",
    "Poisson",
    "Product",
    "Routines",
    "factor",
    "jitable",
]
