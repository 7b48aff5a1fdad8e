import matplotlib.pyplot as plt
import pymc as pm
import pytensor
import pytest

import pymc_bnp as bnp
from tests.posterior.fits import CASE, KERNEL, NAMES, TABLE, TABLE_KERNEL, TABLE_PRIOR, sample


@pytest.fixture(scope="session")
def nine_points_fit():
    with pm.Model(coords={"unit": NAMES}) as model:
        bnp.Mixture("$y_1$", bnp.DirichletProcess(1.0), KERNEL, observed=CASE["y"], dims="unit")
        return model, sample(500, chains=4)


@pytest.fixture
def idata(nine_points_fit):
    """A fit whose exact posterior is known, with its model in context."""
    model, idata = nine_points_fit
    with model:
        yield idata


@pytest.fixture
def short(idata):
    return idata.sel(draw=slice(None, None, 25))


@pytest.fixture(scope="session")
def table_fit():
    with pm.Model() as model:
        bnp.Mixture("t", TABLE_PRIOR, TABLE_KERNEL, observed=TABLE)
        return model, sample(500, chains=2)


@pytest.fixture
def table_idata(table_fit):
    model, idata = table_fit
    with model:
        yield idata


@pytest.fixture
def few(table_idata):
    return table_idata.sel(draw=slice(0, None, 100))


@pytest.fixture
def uncompiled():
    """Interpret graphs, where a test evaluates them too few times to repay compiling."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.draw_without_rendering()
    plt.close("all")
