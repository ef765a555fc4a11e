"""What there is to run."""

import inspect
import pkgutil
import textwrap
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from nas_agents import AGENTS, agent_class
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.rows import ROWS
from nas_gym import ENV_IDS, ArgumentError
from nas_gym.data.downloads import Download, home
from nas_gym.episodes.setup import COMMON, arguments_of
from nas_gym.nb101 import NASBench101
from nas_gym.nb101.files import OFFICIAL, converted
from nas_gym.reductions import REDUCTIONS
from nas_gym.task import find_task
from nas_gym.tasks.lcbench import LCBenchTask
from nas_gym.tasks.macro import MacroTask
from nas_gym.tasks.nb201 import NB201Task
from nas_gym.tasks.nmt import NMTTask
from nas_gym.tasks.quicktune import QuickTuneTask
from nas_gym.tasks.transnas import TransNASTask
from nas_gym.text.datasets import DATASETS
from nas_gym.text.source import load_examples

# The named benchmarks that download files.
FAMILIES = {
    "nb201": NB201Task,
    "nbmacro": MacroTask,
    "lcbench": LCBenchTask,
    "transnas": TransNASTask,
    "quicktune": QuickTuneTask,
    "nmt": NMTTask,
}


def _environment(spec: EnvSpec) -> dict[str, Any]:
    if "task" not in spec.kwargs:  # An environment with a class of its own, and no search budget.
        arguments = arguments_of(pkgutil.resolve_name(str(spec.entry_point))) | spec.kwargs
        arguments.pop("render_mode", None)
        return {"arguments": arguments, "budget": {}, "datasets": []}
    task = find_task(spec.kwargs["task"])
    reduction = spec.kwargs["reduction"]
    arguments = arguments_of(task) | arguments_of(REDUCTIONS[reduction])
    arguments |= {"reduction": reduction, "reward": task.default_reward}
    return {
        "arguments": arguments | COMMON,
        "budget": task.default_budget,
        "datasets": list(getattr(task, "dataset_names", ())),
    }


def catalogue() -> dict[str, Any]:
    environments = {env_id: _environment(gymnasium.spec(env_id)) for env_id in ENV_IDS}
    agents = {
        name: {
            "about": inspect.getdoc(cls),
            "reductions": list(cls.reductions),
            "settings": cls.setting_names(),
        }
        for name, cls in zip(AGENTS, map(agent_class, AGENTS), strict=True)
    }
    return {"environments": environments, "agents": agents, "experiments": EXPERIMENTS}


def data_sets() -> dict[str, Any]:
    """Say of each data set whether it is here, and where it comes from."""
    downloads = OFFICIAL | {name: dataset.download for name, dataset in DATASETS.items()}
    facts = {
        name: f"{'here' if file.path.exists() or converted(str(file.checksum)) else 'not here'}: "
        f"{file.url or file.name} ({file.size})"
        for name, file in downloads.items()
    }
    for name, task in FAMILIES.items():
        files = _downloads(task)
        here = sum(file.path.exists() for file in files)
        source = "/".join(str(files[0].url).split("/")[:3])
        facts[name] = f"{here} of {len(files)} files here: {source}"
    return facts


def _downloads(task: Any) -> list[Download]:
    """Return the files of all its data sets, without learning curves."""
    return list(dict.fromkeys(file for name in task.dataset_names for file in task.downloads(name)))


def prepare(source: str) -> dict[str, Any]:
    """Make a data set ready to use, and describe it."""
    if source in FAMILIES:
        files = [file.fetch() for file in _downloads(FAMILIES[source])]
        return {"files": len(files), "folder": str(home())}
    if source in DATASETS:
        rows, classes = load_examples(source).targets.shape
        return {"rows": rows, "classes": classes, "file": str(DATASETS[source].download.path)}
    if source not in OFFICIAL and not Path(source).expanduser().exists():
        raise ArgumentError(f"{source} does not exist, and is not one of {', '.join(data_sets())}")
    table = NASBench101(None if source in OFFICIAL else source, full=source == "nb101-full")
    facts = {"cells": len(table), "epochs": list(table.epochs), "checksum": table.checksum}
    return facts | {"official": table.official, "folder": str(table.arrays.folder)}


def as_text(experiments: bool) -> str:
    def entry(name: str, *lines: str) -> list[str]:
        wrapped = [
            part for line in lines for part in textwrap.wrap(line, 76, break_on_hyphens=False)
        ]
        return [f"  {'' if k else name:<22}{line}" for k, line in enumerate(wrapped)]

    def pairs(values: dict[str, Any]) -> str:
        return " ".join(f"{key}={value}" for key, value in values.items())

    known = catalogue()
    lines = ["Environments, with the defaults of --set"]
    for name, env in known["environments"].items():
        sets = f"Data sets: {', '.join(env['datasets'])}" if env["datasets"] else ""
        budget = f"Budget: {pairs(env['budget'])}" if env["budget"] else ""
        lines += entry(name, pairs(env["arguments"]), sets, budget)
    lines += ["", "Agents, with the settings of --opt"]
    for name, agent in known["agents"].items():
        reductions = f"Reductions: {', '.join(agent['reductions'])}"
        settings = f"Settings: {', '.join(agent['settings']) or 'none'}"
        lines += entry(name, agent["about"], reductions, settings)
    lines += ["", "The leaderboard's other rows, which are named as agents are"]
    lines += entry("", ", ".join(ROWS))
    if experiments:
        lines += ["", "Experiments"]
        for name, title in known["experiments"].items():
            lines += entry(name, title)
    else:
        lines += ["", "With --experiments, this also lists the papers' experiments."]
    return "\n".join(lines)
