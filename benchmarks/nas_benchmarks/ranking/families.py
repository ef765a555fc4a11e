"""The leaderboard's benchmarks, by family."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nas_benchmarks.study.methods import Benchmark, Benchmarks, listed

NB101 = "NB101Bandit-v0"
GRAPH = "NBGraph-v0"
LCBENCH = "LCBench-v0"
TRANSNAS = "TransNAS-v0"
FAMILIES = (NB101, "NB201-v0", "NBMacro-v0", "HPOLib-v0", LCBENCH, GRAPH, TRANSNAS)
TASKS = {  # By its name in a protocol: the family's title, and the class that names its score.
    "nb101": ("NB101", "nas_gym.nb101.task:CellTask"),
    "nb201": ("NB201", "nas_gym.tasks.nb201:NB201Task"),
    "macro": ("NBMacro", "nas_gym.tasks.macro:MacroTask"),
    "hpolib": ("HPOLib", "nas_gym.tasks.hpolib:HPOLibTask"),
    "lcbench": ("LCBench", "nas_gym.tasks.lcbench:LCBenchTask"),
    "graph": ("NBGraph", "nas_gym.tasks.graph:GraphTask"),
    "transnas": ("TransNAS", "nas_gym.tasks.transnas:TransNASTask"),
    "quicktune": ("QuickTune", "nas_gym.tasks.quicktune:QuickTuneTask"),
    "nmt": ("NMT", "nas_gym.tasks.nmt:NMTTask"),
    "table": ("Your tables", "nas_gym.tables.task:TableTask"),
}


def benchmarks_in(family: str, arguments: Mapping[str, Any]) -> Benchmarks:
    """`data` is a NAS-Bench-101 file or "skip", and `downloads` a folder of the others' files."""
    data = arguments.get("data")
    folder = arguments.get("downloads")
    if data not in (None, "skip") and Path(data).is_dir():
        folder = folder or data
        data = None
    if family == NB101 and data == "skip":
        return {}
    if family == NB101:  # Published results on it are at 150 queries.
        return {"NAS-Bench-101": Benchmark(family, {"data": data}, {"queries": 150})}
    if family == GRAPH:  # It comes with its package.
        return {each.arguments["dataset"]: each for each in listed([family], {}).values()}
    own = {"data": folder} if folder else {}
    if family == TRANSNAS:
        spaces = {f"TransNAS {k}": (family, own | {"space": k}) for k in ("micro", "macro")}
        return listed(spaces, {})
    return listed([(family, own)], {})
