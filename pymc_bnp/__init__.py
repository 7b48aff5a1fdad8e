"""Bayesian nonparametrics for PyMC."""

import lazy_loader
from pymc.step_methods import STEP_METHODS

from pymc_bnp.steps.maceachern import MacEachern

# It answers only for this package's variables, so other models are sampled as before.
STEP_METHODS.append(MacEachern)

# The public names are listed in __init__.pyi. Each is imported at first use, which keeps
# numba, scipy.stats and matplotlib out of the import time.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
