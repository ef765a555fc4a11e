"""Calling an objective's function. Workers need nothing heavier."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nas_gym.averaging import mean_of
from nas_gym.choices import copied
from nas_gym.objective import REPEAT_FOLDER, Objective, RunningTrial
from nas_gym.outcome import ENDED_AT, RECOMPUTED, Outcome, Trial, failure
from nas_gym.trials.epochs import EpochLoop
from nas_gym.trials.isolation import Isolation
from nas_gym.trials.results import REFUSED, as_number, mistake, read_result
from nas_gym.trials.training import Training


class Caller:
    """The trainer of an `Objective`.

    At most one trial is alive in it: that which is `paused` between two epochs. So trials cannot
    share memory, files or any state that `Isolation` does not know of.
    """

    def __init__(self, objective: Objective, seeded: bool) -> None:
        self._objective = objective
        self._seeded = seeded
        self.paused: Trial | None = None
        self._training: Training | None = None
        self._epochs: list[Outcome] = []  # Of that training, each with the cost up to there.
        self._trained: list[int] = []  # The numbers of those that the present call has trained.

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self._objective, self._seeded)

    def __call__(self, trial: Trial) -> Outcome:
        if trial.stop:
            self._stop()
            return Outcome(score=0.0, cost=0.0)
        if self._objective.epochs:
            return self._train(trial, self._objective.epochs)
        if self._objective.repeats > 1:
            return self._repeat(trial, self._objective.repeats)
        return self._once(trial)

    def _repeat(self, trial: Trial, count: int) -> Outcome:
        outcomes: list[Outcome] = []
        for number in range(count):
            folder = trial.folder and str(Path(trial.folder, REPEAT_FOLDER.format(number)))
            outcomes.append(self._once(trial._replace(seed=trial.seed + number, folder=folder)))
            if outcomes[-1].fault:
                return replace(outcomes[-1], cost=sum(each.cost for each in outcomes))
        return mean_of(outcomes)

    def _once(self, trial: Trial) -> Outcome:
        isolation = Isolation(trial.seed)
        with isolation.turn():
            return read_result(isolation.call(partial(self._call, trial, None)))

    def _call(self, trial: Trial, loop: EpochLoop | None) -> Any:
        objective = self._objective
        values = objective.rules.values_of(trial.architecture)
        arguments = copied(values, models=True)
        if self._seeded:
            arguments["seed"] = trial.seed
        if objective.takes_trial:
            yields = inspect.isgeneratorfunction(objective.function)
            report = loop.report if loop and not yields else None
            epochs = loop.epochs if loop else None
            arguments["trial"] = RunningTrial(trial.seed, trial.folder, report, epochs)
        return objective.function(**arguments)

    def _stop(self) -> None:
        training = self._training
        self.paused = None
        self._training = None
        if training:
            training.stop()

    def _train(self, trial: Trial, last_epoch: int) -> Outcome:
        if self._training and self.paused and trial.carries_on(self.paused):
            training = self._training
        else:
            self._stop()
            training = Training(partial(self._call, trial), last_epoch, trial)
            self._epochs = []
        self.paused = None
        self._training = None
        epoch = trial.level + 1
        computed = max(epoch - len(self._epochs), 1)
        self._trained = []
        try:
            outcome = self._carry_on(training, epoch, last_epoch)
        except Exception:  # Reading a result runs the user's code too.
            training.stop()
            raise
        if outcome.fault:
            outcome = _after_stopping(training, outcome)
        elif not training.ended:
            self.paused = trial
            self._training = training
            if trial.folder:  # It may save only once it is stopped, when its result is recorded.
                Path(trial.folder).mkdir(parents=True, exist_ok=True)
        if again := sum(number <= max(epoch - 1, trial.paid) for number in self._trained):
            outcome = replace(outcome, details=outcome.details | {RECOMPUTED: again})
        return replace(outcome, fidelity=outcome.details.get(ENDED_AT, epoch), computed=computed)

    def _carry_on(self, training: Training, epoch: int, last_epoch: int) -> Outcome:
        epochs = self._epochs
        while len(epochs) < epoch:
            result = training.advance()
            if training.ended and not epochs:
                return mistake(training.returned, "but with epochs it must yield or report each")
            if training.ended:
                outcome = self._with_returned(training.returned)
                return replace(outcome, details=outcome.details | {ENDED_AT: len(epochs)})
            outcome = read_result(result)
            before = epochs[-1].cost if epochs else 0
            epochs.append(replace(outcome, cost=before + outcome.cost))
            if not training.loop.is_replaying:
                self._trained.append(len(epochs))
            if outcome.fault:
                return epochs[-1]
        if epoch < last_epoch:
            return epochs[-1]
        training.advance()  # What follows the last epoch, such as saving the model.
        if training.overran:
            return _refusal(
                epochs[-1],
                f"the objective gave a result after its last epoch, {last_epoch}. Give one result "
                "for each epoch, such as the mean of all folds, and set epochs to their number",
            )
        return self._with_returned(training.returned)

    def _with_returned(self, returned: Any) -> Outcome:
        """What a training returns completes its last result. Its score is its last, or its best."""
        last = self._epochs[-1]
        if isinstance(returned, Mapping):
            final = read_result({"score": last.score, **returned})
        elif isinstance(returned, bool) or as_number(returned) is None:  # Such as the model.
            return last
        else:
            final = read_result(returned)
        if final.fault:
            return replace(final, cost=last.cost)
        scores = [each.score for each in self._epochs]
        best = min(scores) if self._objective.minimise else max(scores)
        if not any(math.isclose(final.score, own, rel_tol=1e-6) for own in (last.score, best)):
            return _refusal(
                last,
                f"the objective returned {final.score:.6g}, but its last epoch scored "
                f"{last.score:.6g}, and trials are compared by their epochs. Report the score "
                'that counts, or return this one under another name, as {"final": ...}',
            )
        return replace(
            last,
            score=final.score,
            test=last.test if math.isnan(final.test) else final.test,
            details=last.details | final.details,
            metrics=last.metrics | final.metrics,
        )


def _after_stopping(training: Training, failed: Outcome) -> Outcome:
    """End a training that has failed. A further error must not hide the first."""
    try:
        training.stop()
    except (Exception, SystemExit) as error:
        further = failure(error)
        fault = f"{failed.fault}; and as it was stopped, {further.fault}"
        return replace(failed, fault=fault, details=failed.details | further.details)
    return failed


def _refusal(last: Outcome, fault: str) -> Outcome:
    return Outcome(cost=last.cost, fault=fault, details={REFUSED: True})
