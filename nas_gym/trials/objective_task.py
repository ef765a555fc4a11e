"""An `Objective` as a task."""

import copy
import inspect
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from nas_gym import checks
from nas_gym.choices import INACTIVE, UserFunction, alternatives_of
from nas_gym.data.arrays import digest
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array
from nas_gym.objective import Objective
from nas_gym.outcome import Outcome, Trial
from nas_gym.ranges import Ordered
from nas_gym.space import Space
from nas_gym.stored_values import storable, stored_name
from nas_gym.task import TrainedTask, find_task
from nas_gym.trials.calling import Caller
from nas_gym.trials.running import train

_Architecture = tuple[object, ...]


class ObjectiveTask(TrainedTask):
    """With `_by_place`, each place in a list is a value of its own, named as format 1 named it.

    With `_seed_by_place`, a trial's seed follows from the places of its values, as up to format 2.
    With `_always_seeded`, it replaces even a value that `seed` has already, as up to format 3.
    """

    name = "objective"
    default_budget: ClassVar[dict[str, float]] = {"queries": 50}
    cost_unit = "the objective's unit"
    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {
        1: {"_by_place": True},
        2: {"_seed_by_place": True},
        3: {"_always_seeded": True},
    }

    def __init__(
        self,
        objective: str | Objective = "",
        time_limit: float | None = None,
        multi_fidelity: bool | None = None,
        _by_place: bool = False,
        _seed_by_place: bool = False,
        _always_seeded: bool = False,
    ) -> None:
        found = find_task(objective) if isinstance(objective, str) else objective
        if not isinstance(found, Objective):
            checks.refuse(f"the task {objective}", "a nas_gym.Objective", found)
        if multi_fidelity is not None and multi_fidelity != bool(found.epochs):
            raise ArgumentError("an objective has a fidelity if it has epochs, and only then")
        self._by_place = _by_place
        self._seed_by_place = _seed_by_place
        self._seeded = found.seeded
        if _always_seeded and "seed" not in found.choices:
            self._seeded = "seed" in inspect.signature(found.function).parameters
        self._known = found.known_functions()  # A copy with wider ranges shares their answers.
        self._search(found)
        self.default_known = tuple(found.known)
        self._measured = list(found.known)  # Of every trial.
        self.uses_folders = found.takes_trial
        self.pauses = bool(found.epochs)
        self.minimise = found.minimise
        self.worst = found.worst
        self.title = found.title
        self.time_limit = (
            found.time_limit if time_limit is None else checks.positive("time_limit", time_limit)
        )
        named = {
            name: repr(values)
            if isinstance(values, Ordered)
            else (list(map(stored_name, values)) if _by_place else storable(values))
            for name, values in found.choices.items()
        }
        self.protocol = {"choices": named, "minimise": self.minimise, "code": found.code_checksum()}
        if found.conditions:
            self.protocol["conditions"] = {
                name: _named_alternatives(ways)
                for name, ways in alternatives_of(found.conditions).items()
            }
        if found.repeats > 1:
            self.protocol["repeats"] = found.repeats
        if found.epochs:
            self.protocol["epochs"] = found.epochs
            self.cost_unit = "epochs, or the objective's unit"

    def _search(self, objective: Objective) -> None:
        self._objective = objective
        self.trainer: Caller = Caller(objective, self._seeded)
        self.space = self._space_of(objective)
        if objective.epochs:
            self.space = FidelitySpace(self.space, range(1, objective.epochs + 1))

    def _space_of(self, objective: Objective) -> Space:
        rules = (objective.conditions, objective.allowed)
        return Space(objective.choices, *rules, merge_repeats=not self._by_place)

    def including(self, values: Mapping[str, Iterable[Any]]) -> "ObjectiveTask":
        """Return the task with those values in its ranges: see `Objective.including`."""
        wider = copy.copy(self)
        wider._search(self._objective.including(values))
        return wider

    def knowable(self) -> Sequence[str]:
        return tuple(self._known)

    def known_metrics(self, architectures: Array, names: Sequence[str]) -> Array:
        found = np.empty((len(architectures), len(names)))
        canonical = self.space.without_fidelity.canonical(architectures)
        rules = self._objective.rules
        for column, name in enumerate(names):
            function = self._known[name]
            for row, key in enumerate(self._identities(canonical, function)):
                found[row, column] = function.remembered(key, rules, np.maximum(canonical[row], 0))
        return found

    def _identities(self, canonical: Array, function: UserFunction[float]) -> list[_Architecture]:
        """Return what tells those architectures apart for the function, which may ignore choices.

        A number in a range stands for itself, since its index changes as the range widens.
        """
        choices = self._objective.choices
        columns = [c for c, name in enumerate(choices) if function.reads(name)]
        listed = [values for name, values in choices.items() if function.reads(name)]
        return [tuple(map(_identity, listed, row)) for row in canonical[:, columns].tolist()]

    def completed(self, trial: Trial, outcome: Outcome) -> Outcome:
        names = self._measured
        if not names:
            return outcome
        try:
            known = self.known_metrics(np.array([trial.architecture]), names)[0].tolist()
        except ArgumentError as error:
            return replace(outcome, score=math.nan, fault=outcome.fault or str(error))
        return replace(outcome, metrics=outcome.metrics | dict(zip(names, known, strict=True)))

    def remember(self, choices: Sequence[int], outcome: Outcome) -> None:
        architectures = self.space.fidelity.architectures([choices])
        for name in self._known.keys() & outcome.metrics.keys():
            canonical = self.space.without_fidelity.canonical(architectures)
            (architecture,) = self._identities(canonical, self._known[name])
            self._known[name].answers[architecture] = outcome.metrics[name]

    def seed_key(self, choices: list[int], key: int) -> int:
        if self._seed_by_place:
            return key
        values = self._objective.rules.values_of(
            self.space.fidelity.architectures(choices).tolist()
        )
        named = [(k, stored_name(v)) for k, v in sorted(values.items()) if v is not None]
        return int(digest(json.dumps(named))[:16], 16)

    @property
    def paused(self) -> Trial | None:
        return self.trainer.paused

    def release(self) -> None:
        if trial := self.paused:
            train(self, trial._replace(stop=True))


def _identity(listed: Sequence[Any], index: int) -> object:
    if index == INACTIVE:
        return None
    return listed[index] if isinstance(listed, Ordered) else index


def _named_alternatives(ways: list[Mapping[str, Any]]) -> Any:
    named = [{parent: _named(wanted) for parent, wanted in way.items()} for way in ways]
    return named if len(named) > 1 else named[0]


def _named(wanted: Any) -> Any:
    if isinstance(wanted, Ordered | range):
        return repr(wanted)
    listed = wanted if isinstance(wanted, list | tuple | set) else [wanted]
    return sorted(map(stored_name, listed), key=repr)
