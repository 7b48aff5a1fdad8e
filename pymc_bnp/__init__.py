"""Bayesian nonparametrics for PyMC."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported at first use, which keeps
# numba, scipy.stats and matplotlib out of the import time.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
