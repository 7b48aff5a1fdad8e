"""MacEachern behaves as PyMC's own steps do."""

import io
import logging
import subprocess
import sys

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.sampling.mcmc import assign_step_methods
from rich.console import Console

import pymc_bnp as bnp
from pymc_bnp.compat import group
from tests.mixture.fitting import GALAXIES, sample, standard_kernel


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        bnp.Mixture("y", observed=GALAXIES)
    return model


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_processes_give_the_same_draws(model, context):
    serial = sample(30, model=model)
    parallel = sample(30, model=model, cores=2, mp_ctx=context)
    for name in "posterior", "sample_stats":
        xr.testing.assert_equal(group(serial, name), group(parallel, name))


def test_a_step_can_be_used_again(model):
    step = bnp.MacEachern(model=model)
    first, second, other = (sample(20, model=model, step=step, random_seed=s) for s in (1, 1, 2))
    xr.testing.assert_equal(group(first, "posterior"), group(second, "posterior"))
    assert not group(first, "posterior").equals(group(other, "posterior"))


@pytest.mark.parametrize("algorithm", ["auto", "escobar-west"])
def test_sampling_state_and_pickling_resume_a_chain(algorithm):
    def run(step, point):
        return [(point := step.step(point)[0])["y_draw_id"] for _ in range(20)], point

    with pm.Model() as model:
        bnp.Mixture("y", bnp.PitmanYor(1, 0.3), observed=GALAXIES)
        step = bnp.MacEachern(algorithm=algorithm, rng=1)
    _, point = run(step, model.initial_point())
    state, copy = step.sampling_state, cloudpickle.loads(cloudpickle.dumps(step))
    expected, _ = run(step, point)
    step.sampling_state = state
    assert run(step, point)[0] == expected
    assert run(copy, point)[0] == expected


def test_chains_start_from_different_partitions():
    with pm.Model():
        bnp.Mixture("y", bnp.DirichletProcess(1), observed=GALAXIES)
        idata = sample(8, tune=0, chains=8, step=bnp.MacEachern(sweeps=0, split_merges=1))
    assert len(np.unique(idata.posterior["y_entropy"][:, 0])) == 8
    assert np.ptp(idata.posterior["y_n_clusters"].values[:, 0]) > 0


def test_interrupt_returns_the_draws_so_far(model):
    def interrupt(trace, draw):
        if draw.draw_idx == 149:
            raise KeyboardInterrupt

    idata = sample(1000, chains=1, model=model, callback=interrupt)
    assert bnp.labels(idata, model=model).shape == (1, 50, 82)


def test_progress_bar_and_stats_show_the_clusters(model, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setenv("COLUMNS", "150")
    monkeypatch.setattr(Console, "file", screen)
    idata = sample(50, model=model, progressbar=True)
    assert "Clusters" in screen.getvalue()
    assert idata.sample_stats["y_splits_and_merges"].sum() > 0
    np.testing.assert_array_equal(idata.sample_stats.y_n_clusters, idata.posterior.y_n_clusters)


def convergence_messages(caplog, **kwargs):
    with caplog.at_level(logging.INFO, logger="pymc.stats.convergence"):
        idata = sample(1000, tune=1000, chains=4, compute_convergence_checks=True, **kwargs)
    return idata, [r.message for r in caplog.records if r.name == "pymc.stats.convergence"]


def test_a_good_fit_is_silent_and_its_summary_short(model, caplog):
    idata, messages = convergence_messages(caplog, model=model)
    assert messages == []
    assert set(az.summary(idata).index) == {rv.name for rv in model.free_RVs}


def test_a_bad_fit_warns(caplog):
    with pm.Model():
        bnp.Mixture(
            "y", bnp.DirichletProcess(1), observed=np.random.default_rng(0).normal(size=3000)
        )
        _, messages = convergence_messages(caplog, step=bnp.MacEachern(sweeps=1, split_merges=0))
    assert any("rhat" in message for message in messages)


def test_one_of_two_mixtures_can_be_given_its_own_step():
    with pm.Model() as model:
        first, _ = (
            bnp.Mixture(name, bnp.DirichletProcess(1), standard_kernel(), observed=[0.0, 1.0])
            for name in "xy"
        )
        step = bnp.MacEachern([first], algorithm="neal3")
        stats = sample(50, step=step).sample_stats
    assert [value.name for value in step.vars] == [rv.name for rv in model.free_RVs[:3]]
    assert stats["x_splits_and_merges"].sum() == 0 < stats["y_splits_and_merges"].sum()


def test_other_models_keep_their_steps():
    with pm.Model() as model:
        pm.Normal("a"), pm.Poisson("b", 2), pm.Categorical("c", [0.2, 0.3, 0.5])
    chosen = set(assign_step_methods(model)[1])
    assert chosen == {pm.NUTS, pm.Metropolis, pm.CategoricalGibbsMetropolis}
    with pytest.raises(ValueError, match="needs a model with a Mixture"):
        bnp.MacEachern(model=model)
    with pytest.raises(ValueError, match="cannot sample a"):
        bnp.MacEachern([model["a"]], model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "gibbs"}, "algorithm must be one of"),
        ({"sweeps": -1}, "sweeps must be a whole number"),
        ({"split_merges": 1.5}, "split_merges must be a whole number"),
        ({"sweeps": 0, "split_merges": 0}, "never move"),
        ({"sweeps": 0, "algorithm": "neal3"}, "never move"),
        ({"split_merges": 2, "algorithm": "escobar-west"}, "split_merges"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        bnp.MacEachern(model=model, **options)


def test_import_loads_nothing_heavy():
    code = (
        "import sys, pymc; before = set(sys.modules); import pymc_bnp; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "pymc_bnp" in loaded
    assert not {"numba", "scipy", "matplotlib"} & set(loaded.split())
