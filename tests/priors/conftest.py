import numpy as np
import pytensor
import pytest


@pytest.fixture
def interpreted():
    """Run PyTensor graphs without compiling them."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""), np.errstate(all="ignore"):
        yield
