"""Joining the components of a draw that form one hill of its density."""

from pymc_bnp.posterior.modes.hills import Hills

__all__ = ["Hills"]
