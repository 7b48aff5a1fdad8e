import ast
import importlib
import inspect
import re
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pymc_bnp

ROOT = Path(pymc_bnp.__file__).parent
LAYERS = [
    {"arguments", "bands", "compat", "parameters", "tables", "datasets", "_numba"},
    {"scalar"},
    {"priors"},
    {"kernels"},
    {"samplers", "results"},
    {"model"},
    {"steps"},
    {"posterior", "exact"},
    {"plots"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}
PARTS = {path.stem for path in ROOT.iterdir() if not path.name.startswith(("__", "py."))}


@cache
def tree_of(path):
    return ast.parse(path.read_text(encoding="utf-8"))


@cache
def nodes_of(tree):
    return list(ast.walk(tree))


def imports(part):
    for path in [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]:
        for node in nodes_of(tree_of(path)):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("part", sorted(PARTS))
def test_imports_run_downwards(part):
    ours = {name[1] for name in imports(part) if name[0] == "pymc_bnp"}
    assert not {other for other in ours if HEIGHT[other] > HEIGHT[part]}


def test_the_samplers_know_no_pymc():
    assert not {name[0] for name in imports("samplers")} & {"pymc", "pytensor"}


@pytest.mark.parametrize("part", sorted(PARTS - {"compat"}))
def test_private_names_of_other_libraries_stay_in_compat(part):
    foreign = (name for name in imports(part) if name[0] not in ("pymc_bnp", "__future__"))
    assert not [name for name in foreign if any(word.startswith("_") for word in name)]


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_[A-Za-z]\w*[^_\W]", name)


@cache
def private_names_of(kind):
    """Those that a class defines, and those that its methods use."""
    methods = filter(inspect.isfunction, vars(kind).values())
    names = [*vars(kind), *(name for method in methods for name in method.__code__.co_names)]
    return set(filter(is_private, names))


def test_private_attributes_of_other_libraries_stay_in_compat():
    """A private name must be one that the package defines, and that no foreign base class has."""
    trees = {name: tree for name, tree in modules() if not re.search(r"\.(compat|_numba)", name)}
    ours, used = {"_replace", "_fields", "_asdict"}, set()
    for module, tree in trees.items():
        for node in nodes_of(tree):
            if isinstance(node, ast.Attribute):
                is_own = ast.unparse(node.value) == "self" and isinstance(node.ctx, ast.Store)
                (ours if is_own else used).add(node.attr)
            elif isinstance(node, ast.Constant) and re.match("_[A-Z]", str(node.value)):
                used.add(node.value)
            else:
                ours.add(getattr(node, "name", None) or getattr(node, "id", None))
        for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
            bases = getattr(importlib.import_module(module), node.name).__mro__
            foreign = [b for b in bases if re.match(r"(pymc|pytensor|numba)\.", b.__module__)]
            inherited = set().union(*map(private_names_of, foreign))
            if inherited:
                assert not inherited & set(re.findall(r"\w+", ast.unparse(node))), node.name
    assert not set(filter(is_private, used - ours))


def test_every_public_name_loads():
    assert all(getattr(pymc_bnp, name) is not None for name in pymc_bnp.__all__)


def modules():
    for path in ROOT.rglob("*.py"):
        name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        yield name, tree_of(path)


def imported_at_run_time(node):
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
        yield node.module
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from imported_at_run_time(child)


def test_modules_import_each_other_in_no_circle():
    needs = {
        name.removesuffix(".__init__"): set(imported_at_run_time(tree)) for name, tree in modules()
    }
    TopologicalSorter(needs).prepare()  # raises CycleError


def names_used(path):
    for node in nodes_of(tree_of(path)):
        yield getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name for alias in node.names)
            yield from (getattr(node, "module", None) or "").split(".")


def test_unsafe_code_stays_in_one_folder():
    unsafe = {"intrinsic", "llvmlite", "cgutils", "ctypes", "cfunc", "carray", "exec", "globals"}
    paths = (path for path in ROOT.rglob("*.py") if path.parent.name != "_numba")
    assert not {(path.name, name) for path in paths for name in unsafe & set(names_used(path))}


def test_no_two_classes_share_a_name():
    nodes = (node for _, tree in modules() for node in nodes_of(tree))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert not [name for name, count in counts.items() if count > 1]
