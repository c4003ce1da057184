"""The package's imports point one way, and its unsafe code stays in one place."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_logit

PACKAGE = Path(stream_logit.__file__).parent
LAYERS = [
    *("errors", "arrays", "persistence", "native", "features", "models"),
    *("monitoring", "streams", "service", "demo", "cli", "__main__"),
]
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text()
    for path in PACKAGE.rglob("*.py")
    if path.name != "__init__.py"
}


def imports(module):
    """Ours, wherever in the module they stand."""
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("stream_logit"):
            parent = node.module.partition(".")[2]
            names = [parent, *(f"{parent}.{name.name}".lstrip(".") for name in node.names)]
            yield from (name for name in names if name in SOURCES)


def layer(module):
    return module.partition(".")[0]


def test_imports_point_one_way():
    upwards = [
        (module, imported)
        for module in SOURCES
        for imported in imports(module)
        if LAYERS.index(layer(imported)) > LAYERS.index(layer(module))
    ]
    assert upwards == []


def test_there_is_no_import_circle():
    graph = {module: set(imports(module)) for module in SOURCES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_only_native_code_goes_below_numbas_arrays():
    unsafe = re.compile(
        r"^\s*(from|import) (numba|llvmlite|ctypes)|\.ctypes\b|\bid\(|address_of", re.M
    )
    assert {layer(module) for module, source in SOURCES.items() if unsafe.search(source)} == {
        "native"
    }


def test_no_code_outside_the_learners_uses_their_private_names():
    private = re.compile(r"\b(model|learner|blank)\._[a-z]")
    assert {layer(module) for module, source in SOURCES.items() if private.search(source)} == {
        "models"
    }


@pytest.mark.parametrize(
    ("edited", "kernel", "is_stale"),
    [
        ("streams/contract.py", "streams.files.splitting", True),
        ("native/compiling.py", "features.calls", True),
        ("features/units.py", "models.kernels.calls", True),
        ("native/tiles.py", "models.merge.calls", True),
        ("service/loop.py", "models.kernels.calls", False),
    ],
)
def test_a_cached_kernel_is_keyed_on_all_that_it_imports(tmp_path, edited, kernel, is_stale):
    copy = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__py*"))
    script = f"""
import importlib, pathlib, numba
module = importlib.import_module("stream_logit.{kernel}")
for _ in range(2):
    compiled = filter(numba.extending.is_jitted, vars(module).values())
    last = [f for f in compiled if hasattr(f._cache, "_file_name")][-1]
    print(last._cache._file_name((), last.targetctx))
    with open({str(copy / edited)!r}, "a") as file:
        file.write("EDITED = 1\\n")
    importlib.reload(importlib.import_module("stream_logit.native.caching"))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    before, after = result.stdout.split()
    assert (before != after) == is_stale
