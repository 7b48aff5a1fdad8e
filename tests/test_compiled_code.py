"""Compiled code follows its source, survives its cache, and stays within its arrays."""

import gc
import importlib
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_bnp import DirichletProcess, Mixture
from pymc_bnp._numba.jit import jit
from pymc_bnp._numba.lanes import WIDTH
from pymc_bnp._numba.memory import MOST_AT_ONCE, doubled, scratch, zeros
from pymc_bnp._numba.numerics import random_bits
from pymc_bnp._numba.odds import draw_uniforms
from pymc_bnp._numba.snapshot import fingerprint, snapshot
from pymc_bnp.kernels import Kernel, Poisson, Product, Routines, jitable

HELPERS = """
import numba
import numpy as np
from pymc_bnp.kernels import jitable

SHIFT = {shift}
TABLE = np.array([0.0])

@jitable
def inner(x):
    return {factor} * x + TABLE[0]

@numba.njit
def outer(x):
    return inner(x)
"""
CELL = """
import edited_helpers
from edited_helpers import SHIFT

def routine(x):
    return edited_helpers.outer(x) + SHIFT
"""


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compiled(function):
    """A new entry point each time, so that it goes to the disk as a new process would."""
    function = snapshot(function)
    return jit(lambda x: function(x))


def test_every_edit_reaches_the_compiled_code(tmp_path, monkeypatch, cache_folder):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source, notebook = tmp_path / "edited_helpers.py", {"__name__": "__main__"}
    source.write_text(HELPERS.format(shift=0.0, factor=2))
    exec(CELL, notebook)
    helpers = sys.modules["edited_helpers"]
    assert compiled(notebook["routine"])(1.0) == 2

    source.write_text(HELPERS.format(shift=10.0, factor=3))
    importlib.reload(helpers)
    assert compiled(notebook["routine"])(1.0) == 3
    exec(CELL, notebook)
    assert compiled(notebook["routine"])(1.0) == 13
    helpers.TABLE[0] = 100
    assert compiled(notebook["routine"])(1.0) == 113

    before = fingerprint(notebook["routine"])
    exec(CELL, notebook)
    again = compiled(notebook["routine"])
    assert (fingerprint(notebook["routine"]), again(1.0)) == (before, 113)
    assert again.stats.cache_hits
    del sys.modules["edited_helpers"]


def double(x):
    return 2 * x


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_written_again(cache_folder, suffix):
    compiled(double)(1.0)
    [path] = cache_folder.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:50])
    repairing, later = compiled(double), compiled(double)
    assert repairing(1.0) == later(1.0) == 2
    assert later.stats.cache_hits
    assert not repairing.stats.cache_hits


@pytest.mark.parametrize("failing", ["tempfile.TemporaryFile", "os.replace"])
def test_an_unwritable_cache_is_done_without(cache_folder, monkeypatch, failing):
    def refuse(*args, **kwargs):
        raise PermissionError

    monkeypatch.setattr(failing, refuse)
    assert compiled(double)(1.0) == 2
    assert not list(cache_folder.rglob("*.nbc"))


def test_scratch_checks_its_length():
    length = jit(lambda n: len(scratch(n)))
    assert length(MOST_AT_ONCE) == MOST_AT_ONCE
    for n in -1, MOST_AT_ONCE + 1:
        with pytest.raises(ValueError, match="at most"):
            length(n)


EVIDENCE = 1.0


@jitable
def add(hyper, stats, x, i, weight):
    stats[int(x[0, i])] += weight


@jitable
def log_marginal(hyper, stats):
    return EVIDENCE * stats[1]


@jitable
def nothing(hyper, stats, x, out):
    pass


@dataclass(frozen=True, eq=False)
class Tally(Kernel):
    routines = Routines(add, log_marginal, nothing, nothing, nothing)
    n_stats, n_atom = 2, 1
    name_atoms = sample = None


@pytest.mark.parametrize("kernel", [Tally(), Product({0: Tally()})])
def test_a_kernel_follows_its_constants_and_checks_its_indices(kernel, monkeypatch):
    assert kernel.log_marginal([0, 1, 1]) == 2
    monkeypatch.setitem(globals(), "EVIDENCE", 5.0)
    assert kernel.log_marginal([0, 1, 1]) == 10
    with pytest.raises(IndexError):
        kernel.log_marginal(np.array([0, 2]))


def test_labels_and_arrays_that_do_not_fit_are_refused():
    kernel = Poisson(1, 1)
    points = kernel.points(np.ones((40, 1)))
    with pytest.raises(IndexError, match="out of range"):
        kernel.stats(points, np.arange(40) - 1)
    with pytest.raises(ValueError, match="differ in number"):
        kernel.stats(points, np.zeros(3, int))
    with pytest.raises(ValueError, match="n_stats is 3"):
        kernel.log_marginal_of_stats(np.zeros((1, 2)))
    with pytest.raises(ValueError, match="n_atom is 2"):
        kernel.log_densities(np.zeros((1, 1)), points)


def test_an_encoding_keeps_the_rows(monkeypatch):
    monkeypatch.setattr(Tally, "encode", lambda self, values: values.T)
    with pytest.raises(ValueError, match="encode must return a row for each of the 3"):
        Tally().log_marginal([0, 1, 1])


@pytest.mark.parametrize("length", ["n_stats", "n_atom"])
def test_borrowed_routines_must_have_their_room(length):
    right, short = (type("Counts", (Poisson,), members) for members in ({}, {length: 1}))
    assert right(1, 1).log_marginal([1, 2]) == Poisson(1, 1).log_marginal([1, 2])
    for kernel in short(), Product({0: short()}):
        with pm.Model(), pytest.raises(ValueError, match=f"Counts.{length} is 1, but its routines"):
            Mixture("y", kernel=kernel, observed=[1, 2, 30])


def test_sampling_says_what_may_be_too_short():
    with pm.Model():
        Mixture("y", DirichletProcess(1.0), Tally(), observed=[0, 1, 2])
        with pytest.raises(IndexError, match="check that n_stats"):
            pm.sample(5, tune=5, chains=1, progressbar=False)


def test_a_helper_is_compiled_once_and_only_into_its_callers(cache_folder):
    key = np.uint32(1)  # a type for which no other test has compiled it
    with numba.core.event.install_recorder("numba:compile") as recorder:
        jit(lambda key, position: random_bits(key, position))(key, 0)
        jit(lambda key, out: draw_uniforms(key, 0, out))(key, np.empty(WIDTH, np.float32))
    dispatchers = {each.data["dispatcher"] for _, each in recorder.buffer}
    [helper] = [each for each in dispatchers if each.py_func is random_bits]
    [compiled] = helper.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def test_a_user_s_routine_can_print(cache_folder, capsys):
    compiled(lambda x: print("x is", x))(1.5)
    assert capsys.readouterr().out == "x is 1.5\n"


@jit
def _new_arrays(old):
    return zeros(len(old), np.int32), zeros(old.shape, np.float32), doubled(old)


@given(st.integers(0, 40), st.integers(0, 40))
def test_zeros_and_doubled_are_numpy_s(n, width):
    old = np.arange(1.0, n * width + 1).reshape(n, width)
    expected = np.zeros(n, np.int32), np.zeros((n, width), np.float32), np.vstack([old, 0 * old])
    for found, wanted in zip(_new_arrays(old), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@jitable
def _either(pair, other, which):
    kept = pair.first
    for _ in range(which):
        other = pair.second
    return kept, other, pair


def test_arguments_that_are_handed_back_are_counted_rightly(cache_folder):
    function = jit(lambda pair, other, which: _either(pair, other, which))
    arrays = np.zeros(1), np.ones(1), np.ones(2)
    before = list(map(sys.getrefcount, arrays))
    for which in 0, 1, 2:
        kept, other, _ = function(Pair(*arrays[:2]), arrays[2], which)
        assert kept is arrays[0]
        assert other is arrays[1 if which else 2]
    del kept, other, _
    gc.collect(0)
    assert list(map(sys.getrefcount, arrays)) == before
