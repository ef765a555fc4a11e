"""A task scores the points of its space. It knows nothing of Gymnasium."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from nas_gym import checks, names, pictures
from nas_gym.choices import INACTIVE
from nas_gym.errors import ArgumentError
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below
from nas_gym.outcome import Attempt, Outcome, Trial
from nas_gym.space import INVALID, Space

# The short names that stored specs and records of format 1 hold.
SHORT_NAMES = {
    "count": "nas_gym.tasks.count:CountTask",
    "nb101": "nas_gym.nb101.task:CellTask",
    "graph": "nas_gym.tasks.graph:GraphTask",
    "table": "nas_gym.tables.task:TableTask",
    "text": "nas_gym.text.task:TextTask",
    "objective": "nas_gym.trials.objective_task:ObjectiveTask",
}


class Task(ABC):
    """Subclass `LookupTask` or `TrainedTask`, and set `space`. The rest has defaults.

    A task never changes once built, so environments and their copies may share one.
    """

    name: ClassVar[str]  # In results. By default, the class's.
    default_reward: ClassVar[str] = "raw"
    default_budget: ClassVar[dict[str, float]] = {"queries": 100}
    cost_unit: str = "evaluations"
    score_name: ClassVar[str] = "score"  # What it measures, with any unit, for a report's axes.
    preset: ClassVar[str] = "default"  # The agents' named settings that suit this task.
    marks_inactive: ClassVar[bool] = False  # Whether its own `describe` takes -1 for such a choice.
    # The keys of the protocol that change how the task is searched, and leave scores comparable.
    search_settings: ClassVar[tuple[str, ...]] = ("multi_fidelity",)
    # By run format, the arguments under which the task behaves as it did up to that format. Each
    # begins with an underscore, so it is neither accepted from users nor offered to them.
    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {}

    space: Space
    arguments: dict[str, Any] | None = None
    title: str = ""  # For reports, if the name and the protocol do not tell tasks apart.
    # What must be equal for two results to be comparable, as JSON. By default, the arguments.
    protocol: dict[str, Any]
    optimum: float | None = None  # The best validation score there is, if known.
    mean_cost: float = 1.0  # Roughly what one evaluation costs.
    minimise: bool = False
    # The raw reward is how much better a score is than `zero`. The other maps divide it by `unit`.
    zero: float = 0.0
    unit: float = 1.0
    # If above 0, rewards from 0 to `tail` are kept for scores that are worse than `zero`.
    tail: float = 0.0
    worst: float | None = None  # A score that no good result falls below. A failure earns as much.
    default_known: Sequence[str] = ()  # The metrics that are known unless `known=` names others.
    known_in_limits: Sequence[str] = ()  # Those that are also known if a limit names them.
    floor: float = math.nan  # What a failed trial scores. With NaN, agents see it as invalid.

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name") or cls.name in [base.__name__ for base in cls.__mro__]:
            cls.name = cls.__name__

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        """Remember simple arguments, with which a run can build the task again."""
        task = super().__new__(cls)
        with suppress(TypeError):
            bound = inspect.signature(cls.__init__).bind(task, *positional, **named)
            bound.apply_defaults()
            given = list(bound.arguments.items())[1:]
            arguments = {k: checks.plain(v) for k, v in given if not k.startswith("_")}
            if cls.__init__ is object.__init__:
                task.arguments = {}
            elif all(map(checks.simple, arguments.values())):
                task.arguments = arguments
        if not hasattr(cls, "protocol"):
            task.protocol = dict(task.arguments or {})
        return task

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<the task {self.name}>"

    @classmethod
    def arguments_for(cls, arguments: dict[str, Any], metrics: Sequence[str]) -> dict[str, Any]:
        """Return the arguments with which the task has those metrics, if it loads on demand."""
        return arguments

    def measuring(self, goal: Goal, known: Collection[str]) -> Self:
        """Return a task whose results have those metrics, if this one measures them on demand."""
        return self

    def knowable(self) -> Sequence[str]:
        """Return the metrics that `known=` may name."""
        return ()

    def known_metrics(self, architectures: Array, names: Sequence[str]) -> Array:
        """Return a column for each of those `knowable` metrics. The rows have no fidelity."""
        raise NotImplementedError

    def remember(self, choices: Sequence[int], outcome: Outcome) -> None:
        """Hear of a stored result, whose known metrics are not to be measured again."""
        return

    # What follows needs only the protocol, so that a report can do without the task's data.
    # Callers add the space's "choices" to the protocol.

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        """Return the values of each choice."""
        choices: Mapping[str, Sequence[Any]] = protocol["choices"]
        return choices

    @classmethod
    def shown(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> dict[str, Any]:
        """Return the value of each choice that has an effect."""
        pairs = zip(cls.choices_of(protocol).items(), choices, strict=True)
        return {name: values[k] for (name, values), k in pairs if k != INACTIVE}

    @classmethod
    def label(cls, name: str, protocol: Mapping[str, Any]) -> str:
        """Return what an axis calls a quantity, with its unit in brackets.

        Args:
            name: "score", or the name of a metric.
            protocol: The task's protocol.
        """
        return cls.score_name if name == "score" else name

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        """Return an architecture as text.

        Args:
            choices: The index of each value in its list.
            protocol: The task's protocol, with the space's "choices" added.
        """
        shown = cls.shown(choices, protocol)
        width = max(map(len, shown))
        return "\n".join(f"{name:<{width}}  {value}" for name, value in shown.items())

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        """Return an architecture as an RGB picture.

        Args:
            choices: The index of each value in its list.
            protocol: The task's protocol, with the space's "choices" added.
        """
        return pictures.listing(cls.shown(choices, protocol))

    @classmethod
    def notation(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str | None:
        """Return an architecture as the benchmark's makers write it, if they have a way.

        Args:
            choices: The index of each value in its list.
            protocol: The task's protocol, with the space's "choices" added.
        """
        return None


class LookupTask(Task):
    """A task whose scores come at once, from a table or a formula, for a whole batch."""

    metric_names: Sequence[str] = ()
    noisy: bool = False  # Whether `evaluate` draws from its streams. Then write `mean_scores` too.

    @abstractmethod
    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        """Write the validation score and cost of each row whose key is not -1.

        Args:
            choices: A row of integers for each architecture.
            keys: The key of each row.
            streams: A random stream for each row, for kernels.
            score: Takes the scores. NaN is a failed result.
            cost: Takes the costs.
        """

    def mean_scores(self, choices: Array) -> Array:
        """Return the scores of valid architectures without noise. Only regret comes from them.

        Args:
            choices: A row of integers for each architecture.
        """
        return self._first_results(choices)[0]

    def reached(self, choices: Array, keys: Array) -> Array:
        """Return those rows, at the full fidelity where the training has converged by its own.

        Args:
            choices: A row of integers for each architecture, which may be invalid.
            keys: The space's key for each row.
        """
        return choices

    def _first_results(self, choices: Array) -> tuple[Array, Array]:
        score, cost = np.zeros((2, len(choices)))
        choices = np.ascontiguousarray(choices, np.int64)
        streams = np.zeros(len(choices), np.uint64)
        self.evaluate(choices, self.space.keys(choices), streams, score, cost)
        return score, cost

    def test(self, choices: Array) -> Array | None:
        """Return the test scores of valid architectures, or None. Only the record reads them.

        Args:
            choices: A row of integers for each architecture.
        """
        return None

    def metrics(self, choices: Array) -> Array:
        """Return a column for each of `metric_names`, with NaN where a value is missing.

        Args:
            choices: A row of integers for each valid architecture.
        """
        return np.zeros((len(choices), 0))

    def knowable(self) -> Sequence[str]:
        return [name for name in self.metric_names if name != "cost"]

    def known_metrics(self, architectures: Array, names: Sequence[str]) -> Array:
        return self.named_metrics(self.space.fidelity.in_full(architectures), names)

    def measurable(self, wanted: Sequence[str]) -> list[str]:
        """Return the names of the metrics, with "cost" if that is wanted and has no noise."""
        if "cost" in wanted and "cost" not in self.metric_names and not self.noisy:
            return [*self.metric_names, "cost"]
        return list(self.metric_names)

    def named_metrics(self, choices: Array, names: Sequence[str]) -> Array:
        """Return a column for each of those names, which must be `measurable`."""
        columns = self.metrics(choices)
        known = self.measurable(names)
        if len(known) > len(self.metric_names):
            columns = np.column_stack([columns, self._first_results(choices)[1]])
        return columns[:, [known.index(name) for name in names]]

    def listing(self) -> tuple[Array, Array] | None:
        """Return every valid architecture, at full fidelity, and its mean score.

        The optimum within a limit, the range of each metric and the true front come from this.
        Every search calls it once, so return arrays that are at hand.
        """
        return None


class TrainedTask(Task):
    """A task whose scores take a trial each. Its `trainer` can be sent to another process."""

    trainer: Callable[[Trial], Outcome]
    time_limit: float | None = None  # Seconds after which a trial has failed.
    uses_folders: bool = False  # Whether each trial is given a folder.
    pauses: bool = False  # Whether the trainer keeps a trial alive until it is told to `stop` it.

    _attempt: Attempt | None = None

    @property
    def attempt(self) -> Attempt:
        """The same object for as long as the trainer is, so that workers are sent it once."""
        if self._attempt is None or self._attempt.trainer is not self.trainer:
            self._attempt = Attempt(self.trainer)
        return self._attempt

    def seed_key(self, choices: list[int], key: int) -> int:
        """Return what an architecture's seed follows from, besides the search's seed."""
        return key

    def prepare(self, choices: list[int]) -> None:
        """Called in the search's process before a trial that is not `ready`, with no trial running
        and every clock stopped. It may replace `trainer`."""

    def ready(self, choices: list[int]) -> bool:
        """Say whether the trial can start without `prepare`."""
        return True

    @property
    def paused(self) -> Trial | None:
        """The trial that waits for its next epoch in this process, if the task `pauses`."""
        return None

    def release(self) -> None:
        """Called when a search ends or leaves the `paused` trial, to let go of its training."""

    def completed(self, trial: Trial, outcome: Outcome) -> Outcome:
        """Return a trial's outcome with what the search's own process knows of it."""
        return outcome

    def tested(self, choices: list[int], chosen: Outcome) -> Outcome:
        """Return the outcome of the chosen architecture, with its test score."""
        return chosen

    def save_model(self, choices: list[int], chosen: Outcome, folder: Path) -> None:
        """Write the chosen model into the folder."""
        raise ArgumentError("this task keeps no model to save")


@kernel
def look_up(outcomes: Array, keys: Array, streams: Array, score: Array, cost: Array) -> None:
    """`outcomes[key, run]` is a score and a cost. With several runs, one is drawn."""
    runs = outcomes.shape[1]
    for row in range(len(keys)):
        if keys[row] != INVALID:
            run = below(streams, row, runs) if runs > 1 else 0
            score[row] = outcomes[keys[row], run, 0]
            cost[row] = outcomes[keys[row], run, 1]


def find_task(name: str) -> Any:
    """Return what a short name, or "my_module:name", stands for."""
    if ":" not in name:
        name = SHORT_NAMES[checks.one_of("task", name, SHORT_NAMES)]
    return names.load("task", name)
