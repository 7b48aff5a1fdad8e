"""How new rows are read. The posteriors are made up, with all items in one known cluster."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_bnp as bnp
from pymc_bnp.posterior.readers import find_fit

DP = bnp.DirichletProcess(1.0)


def made_up(observed, atom):
    atoms = np.broadcast_to(atom, (1, 1, 4, *np.shape(atom)))
    posterior = {
        "z": (("chain", "draw", "item"), np.zeros((1, 1, len(observed)), "int16")),
        "mu": (("chain", "draw", "z_slot", "column")[: atoms.ndim], atoms),
    }
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(posterior, {"chain": [0], "draw": [0]}),
            "observed_data": xr.Dataset({"y": observed}),
        }
    )


def test_columns_are_matched_by_name():
    columns, centre = {"column": ["length", "width"]}, np.array([5.0, -1.0])
    observed = xr.DataArray(np.zeros((3, 2)), columns, ("item", "column"))
    new = pd.DataFrame({"width": [-1.5, 0.0], "weight": [9.0, 9.0], "length": [4.0, 5.5]})
    with pm.Model(coords=columns):
        z = bnp.Partition("z", DP, n=3, max_clusters=4)
        mu = bnp.Atoms("mu", pm.Normal.dist(), partition=z, dims="column")
        pm.Normal("y", mu[z], observed=observed.values)
        found = bnp.density(made_up(observed, centre), new)
    expected = stats.norm.pdf(new[["length", "width"]], centre).prod(axis=1)
    np.testing.assert_allclose(found[0, 0], expected)


def test_covariates_centred_in_the_graph_are_refused():
    observed = xr.DataArray(np.zeros(3), dims="item")
    with pm.Model():
        x, z = pm.Data("x", [1.0, 2.0, 6.0]), bnp.Partition("z", DP, n=3, max_clusters=4)
        slope = bnp.Atoms("mu", pm.Normal.dist(), partition=z)
        pm.Normal("y", slope[z] * (x - x.mean()), observed=observed.values)
        with pytest.raises(ValueError, match="must enter y row by row"):
            bnp.density(made_up(observed, 1.0), [0.0], covariates={"x": [9.0]})


@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_that_names_no_slot_is_refused(label):
    idata = made_up(xr.DataArray(np.zeros(3), dims="item"), 1.0)
    idata["posterior"]["z"].values[0, 0, 1] = label
    with pm.Model():
        bnp.Partition("z", DP, n=3, max_clusters=4)
        with pytest.raises(ValueError, match="not one of its 4 slots"):
            bnp.labels(idata)


def with_a_scale():
    with pm.Model() as model:
        z = bnp.Partition("z", DP, n=3, max_clusters=4)
        mu = bnp.Atoms("mu", pm.Normal.dist(), partition=z)
        pm.Normal("y", mu[z], pm.Data("scale", 1.0), observed=np.zeros(3))
    return model, made_up(xr.DataArray(np.zeros(3), dims="item"), 1.0)


def test_kept_scorers_follow_the_data_and_the_variables():
    def assert_normal(idata, *parameters):
        found = bnp.density(idata, [0.0, 2.5], model=model)[0, 0]
        np.testing.assert_allclose(found, stats.norm.pdf([0.0, 2.5], *parameters))

    model, idata = with_a_scale()
    assert_normal(idata, 1, 1)
    model.set_data("scale", 2.0)  # this result saved no data, so it takes the model's
    assert_normal(idata, 1, 2)
    idata["constant_data"] = xr.Dataset({"scale": 3.0})
    assert_normal(idata, 1, 3)
    with model:
        with pytest.raises(ValueError, match="'twice' is not one of the columns"):
            bnp.mean(idata, column="twice")
        pm.Deterministic("twice", 2 * model["mu"][model["z"]])
        np.testing.assert_allclose(bnp.mean(idata, column="twice"), 2)


def test_scorers_are_kept_for_one_thread_and_keep_nothing_alive():
    def laws(model, idata):
        return find_fit(idata, model).laws

    model, idata = with_a_scale()
    idata["posterior"]["mu"] = idata["posterior"]["mu"].copy(data=(atoms := np.ones((1, 1, 4))))
    kept = laws(model, idata)
    assert laws(model, idata.copy()) is kept
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(laws, model, idata).result() is not kept
    assert b"ItemLaws" not in cloudpickle.dumps(model)
    draws_alive, model_alive = weakref.ref(atoms), weakref.ref(model)
    del idata, atoms, kept
    gc.collect()
    assert draws_alive() is None
    del model
    gc.collect()
    assert model_alive() is None
