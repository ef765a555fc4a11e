"""What there is to run."""

import dataclasses
import inspect
import textwrap
from typing import Any

import gymnasium

from nas_agents import AGENTS, agent_class
from nas_benchmarks.experiments import EXPERIMENTS
from nas_gym import ENV_IDS
from nas_gym.episodes import arguments_of
from nas_gym.reductions import REDUCTIONS
from nas_gym.task import task_class


def catalogue() -> dict[str, Any]:
    environments = {}
    for env_id in ENV_IDS:
        fixed = gymnasium.spec(env_id).kwargs
        task, reduction = task_class(fixed["task"]), fixed["reduction"]
        arguments = arguments_of(task) | arguments_of(REDUCTIONS[reduction])
        environments[env_id] = {
            "arguments": arguments | {"reduction": reduction, "reward": task.default_reward},
            "budget": task.default_budget,
        }
    agents = {
        name: {
            "about": inspect.getdoc(cls),
            "reductions": list(cls.reductions),
            "settings": [field.name for field in dataclasses.fields(cls.Settings)],
        }
        for name, cls in zip(AGENTS, map(agent_class, AGENTS), strict=True)
    }
    return {"environments": environments, "agents": agents, "experiments": EXPERIMENTS}


def as_text() -> str:
    def entry(name: str, *lines: str) -> list[str]:
        wrapped = [part for line in lines for part in textwrap.wrap(line, 76)]
        return [f"  {'' if k else name:<22}{line}" for k, line in enumerate(wrapped)]

    def pairs(values: dict[str, Any]) -> str:
        return " ".join(f"{key}={value}" for key, value in values.items())

    known, lines = catalogue(), ["Environments, with the defaults of --set"]
    for name, env in known["environments"].items():
        lines += entry(name, pairs(env["arguments"]), f"Budget: {pairs(env['budget'])}")
    lines += ["", "Agents, with the settings of --opt"]
    for name, agent in known["agents"].items():
        reductions = f"Reductions: {', '.join(agent['reductions'])}"
        settings = f"Settings: {', '.join(agent['settings']) or 'none'}"
        lines += entry(name, agent["about"], reductions, settings)
    lines += ["", "Experiments"]
    for name, title in known["experiments"].items():
        lines += entry(name, title)
    return "\n".join(lines)
