"""Calling an objective's function, and reading what it returns. Workers need nothing heavier."""

import inspect
import json
import math
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nas_gym._core.reported_epochs import Report, reported_epochs
from nas_gym._core.trial_folders import FOLDER
from nas_gym.objective import Objective
from nas_gym.outcome import SEED, TIMES, Outcome, Trial
from nas_gym.running_trial import RunningTrial

PAUSED = 4  # Trainings that a process keeps between epochs. Each holds its model in memory.
NOT_KEPT = "not_kept"  # In a trial's details, the keys of its result that no record can hold.
_OUR_DETAILS = ("fault", "traceback", "mistake", "curve", NOT_KEPT, FOLDER, SEED, *TIMES)
_ENDED = object()


@dataclass
class _Training:
    results: Iterator[Any]
    epoch: int = 0
    last: Outcome | None = None  # With the cost of all its epochs.

    def close(self) -> None:
        getattr(self.results, "close", lambda: None)()


class Caller:
    """The trainer of an `Objective`."""

    def __init__(self, objective: Objective, seeded: bool) -> None:
        self._objective = objective
        self._seeded = seeded
        self._paused: dict[tuple[object, ...], _Training] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self._objective, self._seeded)

    def __call__(self, trial: Trial) -> Outcome:
        objective, outcome = self._objective, self._train(trial)
        if outcome.fault or not objective.known or trial.epoch > 1:  # Later epochs inherit them.
            return outcome
        choices = trial.choices[: len(objective.choices)]
        known = {name: objective.known_value(name, choices) for name in objective.known}
        return replace(outcome, metrics=outcome.metrics | known)

    def _train(self, trial: Trial) -> Outcome:
        objective = self._objective
        choices = trial.choices[: len(objective.choices)]
        if objective.epochs is None:
            return read_result(self._start(choices, trial))
        key, epoch = (trial.folder, trial.seed, *choices), trial.choices[-1] + 1
        training = self._paused.pop(key, None)
        if training and training.epoch > epoch:
            training.close()
        if training is None or training.epoch > epoch:
            self.release(PAUSED - 1)
            if not isinstance(results := self._start(choices, trial), Iterator):
                return _mistake(results, "but with epochs it must yield a result per epoch")
            training = _Training(results)
        outcome = _carry_on(training, epoch)
        if not outcome.fault and epoch == objective.epochs:
            next(training.results, None)  # What follows the last epoch, such as saving the model.
        if outcome.fault or epoch == objective.epochs:
            training.close()
        else:
            self._paused[key] = training
        return replace(outcome, fidelity=epoch)

    def _start(self, choices: list[int], trial: Trial) -> Any:
        objective = self._objective
        arguments = objective.rules.values_of(choices)
        if self._seeded:
            arguments["seed"] = trial.seed
        if not objective.takes_trial:
            return objective.function(**arguments)

        def call(report: Report | None) -> Any:
            running = RunningTrial(trial.seed, trial.folder, report)
            return objective.function(**arguments, trial=running)

        if objective.epochs is None or inspect.isgeneratorfunction(objective.function):
            return call(None)
        return reported_epochs(call, objective.epochs)

    def release(self, keep: int = 0) -> None:
        """End the trainings that have been paused the longest."""
        while len(self._paused) > keep:
            self._paused.pop(next(iter(self._paused))).close()


def _carry_on(training: _Training, epoch: int) -> Outcome:
    """A generator that ends early keeps its last result, at no further cost."""
    while training.epoch < epoch:
        training.epoch += 1
        if (result := next(training.results, _ENDED)) is not _ENDED:
            outcome, before = read_result(result), training.last.cost if training.last else 0
            training.last = replace(outcome, cost=before + outcome.cost)
            if outcome.fault:
                break
    return training.last or _mistake(None, "and it yielded nothing and reported nothing")


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, RuntimeError):
        return None if isinstance(value, str | bytes) else float(value)
    return None


def _mistake(result: Any, fault: str) -> Outcome:
    """A result of the wrong shape, which says that the function is wrong, not the architecture."""
    returned = f"the objective returned {reprlib.repr(result)}"
    return Outcome(fault=f"{returned}, {fault}", details={"mistake": True})


def read_result(result: Any) -> Outcome:
    """Further numbers are metrics, with None for a missing one. Other plain values are notes."""
    parts = dict(result) if isinstance(result, Mapping) else {"score": result}
    score, cost = _number(parts.pop("score", None)), _number(parts.pop("cost", 1))
    test = math.nan if (given := parts.pop("test", None)) is None else _number(given)
    if score is None or cost is None or test is None or not 0 <= cost < math.inf:
        wanted = 'a number, or a dictionary with a number under "score"'
        return _mistake(result, f"not {wanted}" if score is None else "with a wrong test or cost")
    if not math.isfinite(score):
        return Outcome(cost=cost, fault=f"the objective returned {score}, not a finite number")
    metrics, notes = {}, {}
    for name, value in parts.items():
        if (number := math.nan if value is None else _number(value)) is not None:
            metrics[str(name)] = number if math.isfinite(number) else math.nan
        elif name not in _OUR_DETAILS:
            with suppress(TypeError, ValueError):
                notes[str(name)] = json.loads(json.dumps(value, allow_nan=False))
    if lost := [str(name) for name in parts if str(name) not in metrics | notes]:
        notes[NOT_KEPT] = lost
    return Outcome(score, cost, test, details=notes, metrics=metrics)
