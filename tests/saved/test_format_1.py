"""Files that the first release wrote open with the same model code."""

import json

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_bnp as bnp
from pymc_bnp.compat import group
from tests.mixture.fitting import interpreted
from tests.saved import models

ANSWERS = json.loads((models.FOLDER / "answers.json").read_text())


def load(part):
    return az.from_netcdf(models.FOLDER / f"{part.__name__}.nc")


@pytest.mark.parametrize("part", [*models.MIXTURES, models.partition])
def test_a_file_has_the_labels_and_the_law_that_the_release_read(part):
    answer = ANSWERS[part.__name__]
    with models.build(part):
        idata = bnp.attach(load(part))
        scores = pm.compute_log_likelihood(idata, **interpreted()).log_likelihood["y"].values
        rows = pm.sample_posterior_predictive(idata, random_seed=1, **interpreted())
        labels = bnp.labels(idata).values
    if part is models.many_rows:  # its labels are drawn again
        assert (labels.max(axis=-1) + 1 == idata.posterior["y_n_clusters"]).all()
    else:
        assert labels[-1, -1].tolist() == answer["last_labels"]
    # Given the records, the two releases' measures are independent draws from one law.
    gaps = scores.reshape(20, -1).sum(axis=1) - answer["log_likelihood"]
    assert abs(gaps.mean()) < 4 * gaps.std() / 20**0.5 + 0.01
    observed, rows = idata.observed_data["y"].values, rows.posterior_predictive["y"].values
    shares = (rows < np.nanmedian(observed, axis=0)).reshape(20, -1).mean(axis=1)
    expected = (observed < np.nanmedian(observed, axis=0)).mean()
    assert abs(shares.mean() - expected) < 4 * shares.std() / 20**0.5 + 1 / len(observed)


def test_attaching_keeps_the_old_variables_and_the_file_can_be_saved_again(tmp_path):
    old, model = load(models.table), models.build(models.table)
    bnp.attach(load(models.table), model).to_netcdf(tmp_path / "again.nc")
    again = az.from_netcdf(tmp_path / "again.nc")
    assert group(again, "posterior")[list(old.posterior.data_vars)].equals(group(old, "posterior"))
    assert again.sample_stats["y_clusters"].equals(old.sample_stats["y_clusters"])
    assert bnp.labels(again, model=model).equals(bnp.labels(old, model=model))
    assert not [each for each in bnp.diagnose(again, model=model).problems if "nan" in each]


def test_what_the_format_shows_of_a_mismatch_is_refused():
    def read(part, observed, kernel=None):
        with pm.Model():
            bnp.Mixture("y", kernel=kernel, observed=observed)
            bnp.attach(load(part))

    pair = models.two_groups(30, 2)
    with pytest.raises(ValueError, match="another prior or kernel"):
        read(models.normal, pair)
    with pytest.raises(ValueError, match="columns in another order"):
        read(models.log_normal, np.exp(pair / 4)[:, ::-1], bnp.kernels.LogNormal())
    with pytest.raises(ValueError, match=r"the categories \['cat', 'dog', 'emu'\]"):
        read(models.table, pd.DataFrame(pair).assign(pet=["ant", "bee", "cat"] * 10))


@pytest.mark.parametrize("rows", [slice(8), slice(None, None, -1)])
@pytest.mark.parametrize(
    ("part", "dim"), [(models.many_rows, "y_dim_0"), (models.partition, "z_dim_0")]
)
def test_selected_or_reordered_rows_are_refused(part, dim, rows):
    idata = load(part)
    groups = {name: group(idata, name).isel({dim: rows}, missing_dims="ignore") for name in idata}
    with pytest.raises(ValueError, match="a summary"):
        bnp.labels(groups, model=models.build(part))
