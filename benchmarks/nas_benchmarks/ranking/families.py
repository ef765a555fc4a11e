"""The leaderboard's benchmarks, by family."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nas_benchmarks.study.environments import environment
from nas_benchmarks.study.methods import Benchmark, Benchmarks, listed
from nas_gym import NASGymError

NB101 = "NB101Bandit-v0"
GRAPH = "NBGraph-v0"
TRANSNAS = "TransNAS-v0"
FAMILIES = (NB101, "NB201-v0", "NBMacro-v0", "HPOLib-v0", "LCBench-v0", GRAPH, TRANSNAS)
QUERIES = 100
TASKS = {  # By its name in a protocol: the family's title, and the class that names its score.
    "nb101": ("NB101", "nas_gym.nb101.task:CellTask"),
    "nb201": ("NB201", "nas_gym.tasks.nb201:NB201Task"),
    "macro": ("NBMacro", "nas_gym.tasks.macro:MacroTask"),
    "hpolib": ("HPOLib", "nas_gym.tasks.hpolib:HPOLibTask"),
    "lcbench": ("LCBench", "nas_gym.tasks.lcbench:LCBenchTask"),
    "graph": ("NBGraph", "nas_gym.tasks.graph:GraphTask"),
    "transnas": ("TransNAS", "nas_gym.tasks.transnas:TransNASTask"),
    "table": ("Your tables", "nas_gym.tables.task:TableTask"),
}
_LCBENCH = tuple(f"LCBench {name}" for name in ("Fashion-MNIST", "higgs", "covertype", "vehicle"))
_RL = ("NB201 cifar100", "cora", "citeseer", *_LCBENCH)
_STAND_IN = "NAS-Bench-101"
# What a policy that has learnt nothing gets in each reduction of LearnToSearch-v1, by its class.
CONTROLS = {
    "editor-uniform": "UniformEditor",
    "editor-untrained": "UntrainedEditor",
    "candidates-uniform": "UniformCandidate",
    "candidates-untrained": "UntrainedCandidate",
}
# The benchmarks on which the built-in agents' designs and defaults were chosen.
TUNED_ON = {
    "bayes": (_STAND_IN, *_RL, "cs", "photo"),
    "meta-rl": _RL,
    "meta-editor": _RL,
    "climb": _RL,
    "ucb": _RL,
    "reinforce": (_STAND_IN, *_RL),
    "pqt": _RL,
    "ppo": (_STAND_IN, *_RL),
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


def available(
    arguments: Mapping[str, Any], wanted: Sequence[str] = FAMILIES
) -> tuple[list[str], list[str]]:
    """Return the families whose data can be had, and why each of the others is left out."""
    families = []
    reasons = []
    for family in wanted:
        try:
            for env, own, _ in benchmarks_in(family, arguments).values():
                # A fault in the user's own file is an error, which the run itself will raise.
                if family != GRAPH and not (family == NB101 and own["data"]):
                    environment(env, own)
            families.append(family)
        except (NASGymError, ImportError) as error:
            reasons.append(f"{family} is left out: {error}")
    return families, reasons
