"""The record of one search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_gym.goals import Floats, Goal, non_dominated
from nas_gym.outcome import Outcome
from nas_gym.search.task_info import TaskInfo, about_format_1

_parsed = lru_cache(Goal.parse)


class Evaluation(NamedTuple):
    """The first evaluation of an architecture, after the search's running totals at that moment."""

    proposals: int
    queries: int
    cost: float
    seconds: float
    choices: list[int]
    outcome: Outcome


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """What one search spent and found.

    `history` has an entry per kept proposal: the running totals `proposals`, `queries`, `cost` and
    `seconds` after it, and its own `valid`, `score`, `test` (NaN if it has none) and `choices`.
    `metrics` has, by name, an array with the same entries.
    `trials` has, by its `proposals`, each real trial's `fault` (empty if it succeeded) and times.
    """

    agent: str
    settings: dict[str, Any]
    seed: int | None
    protocol: dict[str, Any]
    optimum: float | None
    stop: str
    proposals: int
    queries: int
    cost: float
    seconds: float
    history: dict[str, NDArray[Any]]
    trials: dict[int, dict[str, Any]] = field(default_factory=dict)
    metrics: dict[str, Floats] = field(default_factory=dict)
    about: TaskInfo = field(default_factory=TaskInfo)

    def __post_init__(self) -> None:
        if not self.about.choices:
            object.__setattr__(
                self, "about", about_format_1(self.protocol, self.history["choices"])
            )

    def __repr__(self) -> str:
        return (
            f"<Record of {self.agent} on {self.protocol.get('task')}, seed {self.seed}: score "
            f"{'None' if self.score is None else f'{self.score:.6g}'} after {self.queries} queries>"
        )

    @property
    def sign(self) -> int:
        """-1 if lower scores are better, and otherwise 1."""
        return -1 if self.protocol.get("minimise") else 1

    @property
    def goal(self) -> Goal:
        """The search's limits and objectives."""
        return _parsed(self.protocol.get("limit"), self.protocol.get("objectives"))

    @property
    def objectives(self) -> tuple[str, ...]:
        """Their names, if there are several."""
        return self.goal.objectives

    def _goal_metrics(self) -> Floats:
        missing = np.full(len(self.history["valid"]), math.nan)
        columns = [self.metrics.get(name, missing) for name in self.goal.names]
        return np.array(columns).reshape(len(columns), len(missing)).T

    def eligible(self) -> NDArray[np.bool_]:
        """Which entries were valid, within the limits, and at the highest fidelity so far."""
        eligible: NDArray[np.bool_] = self.history["valid"]
        if self.goal.limits:
            eligible = eligible & self.goal.feasible(self._goal_metrics())
        if self.about.fidelity and eligible.any():
            levels = np.where(eligible, self._levels(), -1)
            eligible = eligible & (levels == np.maximum.accumulate(levels))
        return eligible

    def _levels(self) -> NDArray[Any]:
        if self.about.fidelity and len(self.history["valid"]):
            return self.history["choices"][:, -1]
        return np.zeros(len(self.history["valid"]), np.int16)

    def improving(self) -> NDArray[np.intp]:
        """The places in the history at which the chosen architecture changed."""
        eligible = self.eligible()
        scores = np.where(eligible, self.sign * self.history["score"], -math.inf)
        if self.about.fidelity:  # A higher fidelity outranks any score.
            ranks = np.unique(scores, return_inverse=True)[1] + len(scores) * self._levels().astype(
                int
            )
            scores = np.where(eligible, ranks, -math.inf)
        best_before = np.maximum.accumulate(np.concatenate([[-math.inf], scores]))[:-1]
        return np.flatnonzero(scores > best_before)

    def vectors(self) -> Floats:
        """The objectives of each entry of the history, negated where higher is better.

        A row is NaN if it is invalid, over a limit, lacks a metric, or is not of the fidelity at
        which the architecture was chosen.
        """
        goal, levels, eligible = self.goal, self._levels(), self.eligible()
        vectors = goal.vectors(self.history["score"], self._goal_metrics())
        eligible = eligible & (levels == levels[eligible].max(initial=0))
        eligible &= np.isfinite(vectors).all(1)
        return np.where(eligible[:, None], vectors * goal.signs(self.sign < 0), math.nan)

    def front(self) -> NDArray[np.intp]:
        """The places in the history of the results that no other beats on every objective."""
        return non_dominated(self.vectors())

    def nearest_miss(self) -> int | None:
        """If no result met the limits, the place in the history of the one that came closest."""
        excess = np.where(self.history["valid"], self.goal.excess(self._goal_metrics()), math.inf)
        return int(excess.argmin()) if self.score is None and np.isfinite(excess).any() else None

    def select(self, places: NDArray[np.intp]) -> "Record":
        """The record with only those places of its history."""
        history, metrics = (
            {key: column[places] for key, column in columns.items()}
            for columns in (self.history, self.metrics)
        )
        return replace(self, history=history, metrics=metrics)

    @property
    def tested_throughout(self) -> bool:
        """Whether every architecture that was once the best has a test score."""
        return not np.isnan(self.history["test"][self.improving()]).any()

    def _chosen(self, column: str) -> Any:
        rows = self.improving()
        return self.history[column][rows[-1]].tolist() if len(rows) else None

    @property
    def choices(self) -> list[int] | None:
        """The chosen architecture: the first with the best validation score, if any was valid.

        Only results within the limits count, and of those, only the highest fidelity reached.
        """
        choices: list[int] | None = self._chosen("choices")
        return choices

    @property
    def score(self) -> float | None:
        """The validation score of the chosen architecture."""
        score: float | None = self._chosen("score")
        return score

    @property
    def test(self) -> float | None:
        """The test score of the chosen architecture, if the task has test scores."""
        test = self._chosen("test")
        return None if test is None or math.isnan(test) else float(test)

    @property
    def values(self) -> dict[str, Any] | None:
        """The chosen architecture by name, as the objective was given it.

        In a record from a file, a value that JSON cannot hold, such as a class, is its name.
        """
        if (choices := self.choices) is None:
            return None
        values = (self.about.space or self.about).values_of(choices)
        return dict(list(values.items())[:-1]) if self.about.fidelity else values

    @property
    def fidelity(self) -> float | None:
        """How long the chosen architecture was trained, if that was a choice."""
        chosen = self.choices if self.about.fidelity else None
        return None if chosen is None else self.about.choices["fidelity"][chosen[-1]]

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        """Any architecture by name, as JSON can hold it, with None for an inactive choice."""
        return self.about.values_of(choices)

    def _show(self, how: str, choices: Sequence[int] | None) -> Any:
        choices = self.choices if choices is None else choices
        return None if choices is None else self.about.show(how, choices, self.protocol)

    def describe(self, choices: Sequence[int] | None = None) -> str:
        """The chosen architecture, or another, as text."""
        return self._show("describe", choices) or ""

    def draw(self, choices: Sequence[int] | None = None) -> Any:
        """The chosen architecture, or another, as an RGB picture."""
        return self._show("draw", choices)

    @property
    def notation(self) -> str | None:
        """The chosen architecture as the benchmark's makers write it, if they have a way."""
        notation: str | None = self._show("notation", None)
        return notation


def metric_columns(outcomes: Sequence[Outcome | None]) -> dict[str, Floats]:
    """A record's `metrics`, from the outcome of each entry of its history."""
    each = [outcome.metrics if outcome else {} for outcome in outcomes]
    names = dict.fromkeys(name for metrics in each for name in metrics)
    return {name: np.array([m.get(name, math.nan) for m in each], float) for name in names}
