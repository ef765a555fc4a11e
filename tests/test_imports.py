"""Imports point one way, and a short command loads little."""

import ast
import graphlib
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

PACKAGES = ("nas_gym", "nas_agents", "nas_benchmarks")
# The parts of nas_gym, from the bottom up. A part imports only from its own layer and lower ones.
LAYERS = (
    "errors checks names version files ranks kernels data",
    "ranges choices stored_values levels space derived fidelity goals",
    "trial_folders outcome averaging objective pictures task protocol task_info"
    " known known_limits problem",
    "listed nearest reductions trials",
    "episodes env vector_env",
    "search wrappers",
    "tasks nb101 text tables generated",
    "networks nn meta sb3 testing",
)
LAYER_OF = {f"nas_gym.{part}": k for k, layer in enumerate(LAYERS) for part in layer.split()}


def part_of(module):
    return ".".join(module.split(".")[:2])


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
                if node.module.startswith("nas_gym") and not name.startswith("nas_gym"):
                    assert not re.search(r"\._[a-z]", module.lower()), name
        above = PACKAGES[PACKAGES.index(name.split(".")[0]) + 1 :]
        assert not [each for each in imported[name] if each.startswith(above)], name
    graphlib.TopologicalSorter(imported).prepare()
    parts = {part: set() for part in LAYER_OF}
    for name in (name for name in paths if name.startswith("nas_gym.")):
        used = {part_of(each) for each in imported[name] if each.startswith("nas_gym")}
        parts[part_of(name)] |= used - {part_of(name)}
        assert all(LAYER_OF[part] <= LAYER_OF[part_of(name)] for part in used), name
    graphlib.TopologicalSorter(parts).prepare()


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
