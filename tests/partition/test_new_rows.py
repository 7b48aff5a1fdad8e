"""How new rows are read. The posteriors are made up, with all items in one known cluster."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_bnp as bnp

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
