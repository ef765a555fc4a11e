"""An arm of a study: one agent on one environment, under one budget."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from nas_agents import Agent
from nas_agents.base import VectorAgent
from nas_agents.proposing import ProposingAgent
from nas_gym import ENV_IDS, ArgumentError, Objective, checks
from nas_gym.episodes import build_task
from nas_gym.objective import objective_spec
from nas_gym.task import Task, TrainedTask
from nas_gym.wrappers import Record, wrap_search

MAX_SIMULATED = 10_000
_CACHE_BYTES = 256 * 2**20  # For the caches of one batch.
_BYTES_PER_QUERY = 64  # At worst: 16 per slot, in a table that is a quarter full.


def environment(env: str | Objective, env_kwargs: Mapping[str, Any]) -> EnvSpec:
    """A spec that holds its task ready built, so that every search shares the loaded data."""
    name = env if isinstance(env, Objective) else str(env).removeprefix("nas_gym:")
    if isinstance(name, Objective) or ":" in name:
        spec = objective_spec(name)
    elif name in ENV_IDS:
        spec = gymnasium.spec(name)
    else:
        checks.refuse("the environment", f"one of {', '.join(ENV_IDS)}, or my_module:my_task", env)
    arguments = {**spec.kwargs, **env_kwargs}
    common = {key: arguments.pop(key, None) for key in ("reduction", "reward")}
    arguments.pop("render_mode", None)
    task, settings = build_task(arguments.pop("task"), *common.values(), arguments)  # type: ignore[call-arg]
    return dataclasses.replace(spec, kwargs={"task": task, **common, **settings})


def as_json(value: Any) -> Any:
    """The value as it would come back from a file."""

    def fallback(item: object) -> Any:
        return repr(item) if checks.plain(item) is item else checks.plain(item)

    return json.loads(json.dumps(value, default=fallback))


@dataclass(frozen=True)
class Arm:
    """A row of the table, and a curve of the figure."""

    label: str
    agent: Agent
    spec: EnvSpec
    rules: dict[str, Any]  # For `wrap_search`.
    simulate: int | None = None  # Simulated workers.
    # Applied to each record in the worker, so that long histories never pile up.
    shorten: Callable[[Record], Record] | None = None

    @property
    def task(self) -> Task:
        task: Task = self.spec.kwargs["task"]
        return task

    @property
    def trained(self) -> bool:
        return isinstance(self.task, TrainedTask)

    @property
    def proposes(self) -> bool:
        """Whether the agent can go on while results are outstanding."""
        return isinstance(self.agent, ProposingAgent) and self.spec.kwargs["reduction"] == "bandit"

    def wrap(self, env: Any, shared: bool = False) -> Any:
        every_trial = self.trained and self.rules["keep"] == "improvements"
        rules: dict[str, Any] = self.rules | ({"keep": "evaluations"} if every_trial else {})
        return wrap_search(env, shared=shared, **rules)

    @cached_property
    def blank_record(self) -> Record:
        """That of a search yet to start. Also refuses, before anything runs, an arm that cannot."""
        env = self.wrap(gymnasium.make(self.spec))
        settings = as_json(dataclasses.asdict(self.agent.settings(env)))
        record: Record = env.search.record()
        protocol = dict(record.protocol)
        if isinstance(self.agent, VectorAgent):
            self.agent.searches_at_once(env)
        if self.simulate is not None:
            protocol["simulate"] = checks.integer("simulate", self.simulate, 1, MAX_SIMULATED)
            if self.trained:
                raise ArgumentError("simulate needs a lookup task; this one's trials are real")
            if not self.proposes:
                raise ArgumentError(
                    f"simulate needs an agent with ask and tell, in the bandit reduction; "
                    f"{self.label} is not one"
                )
        return dataclasses.replace(record, agent=self.label, settings=settings, protocol=protocol)

    def finish(self, records: list[Record], seeds: list[int], **protocol: Any) -> list[Record]:
        """The wrapper's records, with all that the wrapper does not know."""
        blank = self.blank_record
        known = {"agent": self.label, "settings": blank.settings}
        known["protocol"] = blank.protocol | protocol
        labelled = [
            dataclasses.replace(record, seed=seed, stop=record.stop or "agent", **known)  # type: ignore[arg-type]
            for seed, record in zip(seeds, records, strict=True)
        ]
        return list(map(self.shorten, labelled)) if self.shorten else labelled

    def searches_at_once(self) -> int:
        if self.simulate:
            return 16
        budget = self.blank_record.protocol["budget"]
        if not isinstance(self.agent, VectorAgent) or "minutes" in budget:
            return 1  # Searches in a batch would share their minutes.
        size = self.agent.searches_at_once(gymnasium.make(self.spec))
        if self.rules["keep"] == "proposals":
            size = min(size, 64)  # Proposals can outnumber queries a hundredfold.
        per_query = {"queries": 1, "proposals": 1, "cost": self.task.mean_cost}
        queries = min(limit / max(per_query[name], 1e-9) for name, limit in budget.items())
        return max(1, min(size, int(_CACHE_BYTES / (_BYTES_PER_QUERY * (queries + 1)))))
