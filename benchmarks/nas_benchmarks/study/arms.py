"""An arm of a study: one agent on one environment, under one budget."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from nas_agents import Agent, make_agent
from nas_agents.base import VectorAgent, problem_of
from nas_agents.proposing import ProposingAgent
from nas_benchmarks.fingerprints.fingerprint import Fingerprint
from nas_benchmarks.rows import importable
from nas_benchmarks.runs.plan import as_json
from nas_benchmarks.study.past import PastTrial
from nas_gym import ArgumentError, checks
from nas_gym.protocol import SAME_SCORES
from nas_gym.reductions import Bandit
from nas_gym.search.record import label_of
from nas_gym.space import INVALID
from nas_gym.stored_values import mark_of
from nas_gym.task import Task, TrainedTask
from nas_gym.trial_folders import FOLDER, TrialFolders
from nas_gym.wrappers import Record, find_search, wrap_search

MAX_SIMULATED = 10_000
_CACHE_BYTES = 256 * 2**20  # For the caches of one batch.
_BYTES_PER_QUERY = 64  # At worst: 16 per slot, in a table that is a quarter full.
Agents = Sequence[str | Agent] | Mapping[str, str | Agent]
Wrapper = Callable[[Any], Any]


def labelled(agents: Agents) -> dict[str, Agent]:
    listed = list(agents.values() if isinstance(agents, Mapping) else agents or ())
    if isinstance(agents, str) or not listed or not all(isinstance(a, str | Agent) for a in listed):
        checks.refuse("agents", "names or Agents, in a list or in a dictionary by label", agents)
    names = (a if isinstance(a, str) else a.name or type(a).__name__ for a in listed)
    found: dict[str, Agent] = {}
    for label, agent in zip(agents if isinstance(agents, Mapping) else names, listed, strict=True):
        if checks.text("each label", label) in found:
            raise ArgumentError(f"agents lists {label} twice")
        found[label] = make_agent(importable(agent)) if isinstance(agent, str) else agent
    return found


def named_agents(entries: Sequence[str]) -> dict[str, str]:
    """Return each agent's name by its label. An entry is AGENT or LABEL=AGENT."""
    found: dict[str, str] = {}
    for entry in entries:
        label, _, name = entry.strip().rpartition("=")
        if (label or name) in found:
            raise ArgumentError(
                f"agents lists {label or name} twice; tell them apart as LABEL={name}"
            )
        found[label or name] = importable(name)
    return found


def shared_out(given: Mapping[str, Any], classes: Mapping[str, type[Agent]]) -> dict[str, Any]:
    """Return the settings of each label. One that names no label goes to all who take it."""
    settings: dict[str, dict[str, Any]] = {label: {} for label in classes}
    for key, value in sorted(given.items(), key=lambda item: "." in item[0]):
        label, _, setting = key.rpartition(".")
        if label and label not in classes:
            raise ArgumentError(f"--opt {key}: the agents in this run are {', '.join(classes)}")
        takers = [name for name, cls in classes.items() if setting in cls.setting_names()]
        if label:
            takers = [label]
        for taker in takers or classes:
            settings[taker][setting] = value
    return settings


def wrapper_name(wrapper: Any) -> str:
    """Return its name, with a mark where that alone would not tell two wrappers apart."""
    inner = wrapper.func if isinstance(wrapper, partial) else wrapper
    name = getattr(inner, "__name__", type(inner).__name__)
    plain = isinstance(wrapper, type) or "<" not in getattr(wrapper, "__qualname__", "<")
    return name if plain else f"{name}#{mark_of(wrapper)}"


@dataclass(frozen=True)
class Arm:
    """A row of the table, and a curve of the figure."""

    name: str  # The agent's, as results show it.
    agent: Agent
    spec: EnvSpec
    rules: dict[str, Any]  # For `wrap_search`.
    simulate: int | None = None  # Simulated workers.
    # Applied to each record in the worker, so that long histories never pile up.
    shorten: Callable[[Record], Record] | None = None
    wrappers: Sequence[Wrapper] = ()  # The user's, between the search and the agent.
    first: Sequence[list[int]] = ()  # Architectures to evaluate before the agent's own.
    most_seeds: int | None = None  # If it runs only the first of the study's.
    benchmark: str = ""
    past: Sequence[PastTrial] = ()  # Results that each search begins with.
    past_runs: Sequence[str] = ()  # The names of their folders.
    folders: TrialFolders = dataclasses.field(default_factory=TrialFolders)
    # Of the user's own code and values in the "task", and in the "agent" and what lies between.
    fingerprint: dict[str, Fingerprint] = dataclasses.field(default_factory=dict)
    code: str | None = None  # Stands for an objective's fingerprint in the protocol.
    edits: Sequence[str] = ()  # What has changed since some of its results were made.

    @property
    def label(self) -> str:
        return label_of(self.name, self.benchmark)

    @property
    def task(self) -> Task:
        task: Task = self.spec.kwargs["task"]
        return task

    @property
    def trained(self) -> bool:
        return isinstance(self.task, TrainedTask)

    @property
    def has_proposer(self) -> bool:
        """Whether the agent can hear of results that it did not just ask for."""
        return self.spec.kwargs["reduction"] is Bandit and isinstance(self.agent, ProposingAgent)

    @property
    def asks_and_tells(self) -> bool:
        """Whether the agent can go on while results are outstanding. Wrappers must be stepped."""
        return self.has_proposer and not self.wrappers

    def wrap(self, env: Any, shared: bool = False) -> Any:
        rules = dict(self.rules)
        if rules["keep"] == "improvements" and (self.trained or self.past):
            rules["keep"] = "evaluations"
        env = wrap_search(env, shared=shared, **rules)
        env.search.saver.keeps_model = False
        env.search.bare.folders = self.folders
        env.search.bare.label = self.label
        env.search.begin_with(self.past)
        return env

    def open(self, seeds: list[int]) -> Any:
        """Return the environment that the agent acts in, reset with those seeds."""
        env = self.wrap(gymnasium.make(self.spec))
        agent = self.agent
        if isinstance(agent, VectorAgent):
            episodes = agent.episodes_at_once(env)
            copy = agent.keeps_arrays or bool(self.wrappers)
            envs = gymnasium.make_vec(self.spec, len(seeds) * episodes, copy=copy)
            env = self.wrap(envs, episodes > 1)
        search = find_search(env)
        assert search
        env.reset(seed=seeds if len(seeds) > 1 else seeds[0])
        search.accounts.seeds = search.bare.seeds.copy()  # The agent may reset with others.
        for wrapper in self.wrappers:
            name = wrapper_name(wrapper)
            try:
                env = wrapper(env)
            except (AssertionError, TypeError, ValueError, AttributeError) as error:
                kind = "a single environment"
                if isinstance(agent, VectorAgent):
                    kind = "a vector environment (see gymnasium.wrappers.vector)"
                raise ArgumentError(
                    f"the wrapper {name} refuses what {self.label} acts in, which is {kind}: "
                    f"{error}"
                ) from error
            if find_search(env) is not search:
                raise ArgumentError(f"the wrapper {name} must return a wrapper of what it is given")
        if self.wrappers:
            env.reset(seed=seeds[0])
            env.action_space.seed(seeds[0])
        return env

    @cached_property
    def blank_record(self) -> Record:
        """The record of a search yet to start, which has only the trials of its past.

        This also refuses, before anything runs, an arm that cannot.
        """
        env = self.wrap(gymnasium.make(self.spec))
        problem = problem_of(env)
        settings = as_json(dataclasses.asdict(self.agent.settings(env)) | self.agent.notes(problem))
        for choices, _ in self.past:
            env.search.tell(choices)
        record: Record = env.search.record()
        protocol = dict(record.protocol)
        if self.code:
            protocol["code"] = self.code
        if self.edits:
            protocol[SAME_SCORES] = list(self.edits)
        if self.past_runs:
            protocol["past"] = {"runs": list(self.past_runs), "trials": len(self.past)}
        if isinstance(self.agent, VectorAgent):
            self.agent.searches_at_once(env)
        if self.wrappers:
            protocol["wrappers"] = list(map(wrapper_name, self.wrappers))
            if self.simulate or (problem.goal.objectives and self.agent.knows_objectives):
                cause = "simulated workers" if self.simulate else "several objectives"
                raise ArgumentError(f"with {cause}, {self.label} cannot see the wrappers' reward")
            self.open([0])
        if self.first:
            protocol["first"] = list(self.first)
            keys = problem.space.keys(np.array(self.first))
            for choices, key in zip(self.first, keys, strict=True):
                if key == INVALID:
                    values = problem.space.values_of(choices)
                    raise ArgumentError(f"start has {values}, which is invalid")
        if self.simulate is not None:
            protocol["simulate"] = checks.integer("simulate", self.simulate, 1, MAX_SIMULATED)
            if self.trained:
                raise ArgumentError("simulate needs a lookup task; this one's trials are real")
            if not self.asks_and_tells:
                raise ArgumentError(
                    f"simulate needs an agent with ask and tell, in the bandit reduction; "
                    f"{self.label} is not one"
                )
        return dataclasses.replace(
            record,
            agent=self.name,
            benchmark=self.benchmark,
            settings=settings,
            seed=None,
            protocol=protocol,
            fingerprint=self.fingerprint,
        )

    def with_own_past(self) -> "Arm":
        """Return the arm with copies of the folders of those past trials that can win.

        The earlier run may yet delete its own, or be replaced by a run with other weights.
        """
        past = list(self.past)
        for number in self.blank_record.history["proposals"][self.blank_record.winners()].tolist():
            choices, outcome = past[number - 1]  # The last has the number 0.
            if folder := self.blank_record.trials.get(number, {}).get(FOLDER):
                details = outcome.details | {FOLDER: str(self.folders.adopt(Path(folder)))}
                past[number - 1] = PastTrial(choices, dataclasses.replace(outcome, details=details))
        return dataclasses.replace(self, past=past)

    def finish(self, records: list[Record], seeds: list[int], **protocol: Any) -> list[Record]:
        """Return the wrapper's records, with all that the wrapper does not know."""
        blank = self.blank_record
        protocol = blank.protocol | protocol
        named = [
            record.like(blank, seed=seed, protocol=protocol, stop=record.stop or "agent")
            for seed, record in zip(seeds, records, strict=True)
        ]
        return list(map(self.shorten, named)) if self.shorten else named

    def searches_at_once(self) -> int:
        if self.simulate:
            return 16
        budget = self.blank_record.protocol["budget"]
        # Searches in a batch would share their minutes, and whatever a wrapper remembers.
        told = (self.first or self.past) and not self.has_proposer
        alone = "minutes" in budget or self.wrappers or told
        if alone or not isinstance(self.agent, VectorAgent):
            return 1
        env = self.wrap(gymnasium.make(self.spec))
        size = self.agent.searches_at_once(env)
        if self.rules["keep"] == "proposals":
            size = min(size, 64)  # Proposals can outnumber queries a hundredfold.
        queries = env.search.expected_queries
        return max(1, min(size, int(_CACHE_BYTES / (_BYTES_PER_QUERY * (queries + 1)))))
