"""Imports point one way, and a short command loads little."""

import ast
import graphlib
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

PACKAGES = ("nas_gym", "nas_agents", "nas_benchmarks")


def test_no_import_goes_in_a_circle_or_the_wrong_way():
    paths = {}
    for root in (Path(str(files(package))) for package in PACKAGES):
        for path in root.rglob("*.py"):
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            paths[name.removesuffix(".__init__")] = path
    imported = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                module = f"{node.module}.{alias.name}"
                imported[name].add(module if module in paths else node.module)
        above = PACKAGES[PACKAGES.index(name.split(".")[0]) + 1 :]
        assert not [each for each in imported[name] if each.startswith(above)], name
    graphlib.TopologicalSorter(imported).prepare()


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numba", "scipy", "pandas"}),
        ("search CountSeq-v0 --agent local --queries 3", {"scipy.stats", "matplotlib", "pandas"}),
    ],
)
def test_a_short_command_loads_only_what_it_needs(line, unwanted):
    program = f"import sys, nas_benchmarks.cli as c; c.main({line.split()}); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert not unwanted & set(printed.splitlines()[-1].split())
