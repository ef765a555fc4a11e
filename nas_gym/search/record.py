"""The record of one search."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.goals import NO_TIER, Floats, Goal, Integers, Status, non_dominated
from nas_gym.levels import Fidelity
from nas_gym.outcome import RECOMPUTED, SEED
from nas_gym.protocol import with_caveat
from nas_gym.search import old_formats
from nas_gym.task_info import TaskInfo
from nas_gym.trial_folders import FOLDER

if TYPE_CHECKING:
    import pandas


@lru_cache
def _goal(limit: str | None, objectives: str | None, minimise: bool, fidelity: Fidelity) -> Goal:
    return replace(Goal.parse(limit, objectives), minimise=minimise, fidelity=fidelity)


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """What one search spent and found.

    Attributes:
        agent: The agent's name.
        settings: The agent's settings that were in force.
        seed: The search's seed, if it had one.
        protocol: All that must be equal for two results to be comparable.
        optimum: The best validation score there is, if that is known.
        stop: Why it ended: "budget", "stuck", or "" if it has not.
        proposals: The number of architectures proposed.
        queries: The number of those that were valid and new.
        cost: What those cost, in the task's unit.
        seconds: The wall time.
        history: Arrays with an entry per kept proposal. They are the running totals `proposals`,
            `queries`, `cost` and `seconds` after it, and its own `status` (a `Status`), `valid`
            (whether it has a score), `score`, `test` (NaN if it has none) and `choices`.
        metrics: By name, an array with the same entries.
        expected: On a table with noise or a fidelity, the same for the mean "score" and the goal's
            metrics that each architecture has when it is trained in full. Regret comes from these.
        trials: By its `proposals`, each real trial's `fault` (empty if it succeeded), times and
            seed. Trials from past runs come first, with numbers up to 0.
        about: The choices and units of the task.
        benchmark: In a run on several benchmarks, the name of this one.
        fingerprint: In a run, digests of the user's own code and values that made the results.
            It has those of the "task" and those of the "agent".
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
    expected: dict[str, Floats] = field(default_factory=dict)
    benchmark: str = ""
    fingerprint: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.about.choices:
            info = old_formats.guessed_info(self.protocol, self.history["choices"])
            object.__setattr__(self, "about", info)
        if "status" not in self.history:
            feasible = self.goal.feasible(self._goal_metrics(self.metrics))
            status = old_formats.guessed_status(self.history, self.trials, feasible)
            object.__setattr__(self, "history", self.history | {"status": status})

    def __repr__(self) -> str:
        score = "None" if self.score is None else with_caveat(f"{self.score:.6g}", self.protocol)
        return (
            f"<Record of {self.agent} on {self.benchmark or self.protocol.get('task')}, "
            f"seed {self.seed}: score {score} after {self.queries} queries>"
        )

    def _repr_html_(self) -> str:
        """For a notebook: the figures, and the winner."""
        return f"<pre>{html.escape(repr(self)[1:-1])}\n{html.escape(self.describe())}</pre>"

    def to_frame(self) -> "pandas.DataFrame":
        """Return a row per entry of the history, as `Results.to_frame` does."""
        from nas_gym.search.frames import frame_of

        return frame_of({self.label: [self]})

    @property
    def label(self) -> str:
        """The key of this record's arm in a study's results."""
        return label_of(self.agent, self.benchmark)

    @property
    def goal(self) -> Goal:
        """The search's direction, limits, objectives and fidelity rule."""
        get = self.protocol.get
        return _goal(get("limit"), get("objectives"), bool(get("minimise")), self.about.fidelity)

    @property
    def sign(self) -> int:
        """-1 if lower scores are better, and otherwise 1."""
        return self.goal.sign

    @property
    def objectives(self) -> tuple[str, ...]:
        """Their names, if there are several."""
        return self.goal.objectives

    def _goal_metrics(self, columns: Mapping[str, Floats]) -> Floats:
        found = np.full((len(self.history["score"]), len(self.goal.names)), math.nan)
        for index, name in enumerate(self.goal.names):
            found[:, index] = columns.get(name, math.nan)
        return found

    def _tiers(self) -> Integers:
        return self.goal.tiers(self.history["status"] == Status.SCORED, self.history["choices"])

    def ranking(self) -> Integers:
        """Return the indices in the history of the results that can win, the winner's first."""
        return self.goal.ranking(self._tiers(), self.history["score"])

    def improving(self) -> Integers:
        """Return the indices in the history at which the winner changed."""
        return self.goal.improving(self._tiers(), self.history["score"])

    def vectors(self, expected: bool = False) -> Floats:
        """Return the objectives of each entry of the history, negated where higher is better.

        A row is NaN unless it is within the limits, has every metric, and is of the winner's
        fidelity. With `expected`, the figures are those that regret comes from.
        """
        columns = self.metrics | {"score": self.history["score"]}
        if expected:
            columns |= self.expected
        metrics = self._goal_metrics(columns)
        vectors = self.goal.signs * self.goal.vectors(columns["score"], metrics)
        tiers = self._tiers()
        counted = (tiers != NO_TIER) & (tiers == tiers.max(initial=NO_TIER))
        counted &= np.isfinite(vectors).all(1) & self.goal.feasible(metrics)
        return np.where(counted[:, None], vectors, math.nan)

    def front(self) -> NDArray[np.intp]:
        """Return the indices in the history of the results that none beats on all objectives."""
        return non_dominated(self.vectors())

    def winners(self) -> Integers:
        """Return the indices in the history of the winner, and of the front if there is one."""
        winner = self.ranking()[:1]
        return np.union1d(winner, self.front()) if self.objectives else winner

    def excess(self) -> Floats:
        """Return how far each entry is over the limits. It is infinite if that is not known."""
        losses = self.goal.losses(self.history["score"], self._goal_metrics(self.metrics))
        return np.where(self.history["valid"], self.goal.excess(losses), math.inf)

    def nearest_miss(self) -> int | None:
        """If no result met the limits, return the index in the history of the closest."""
        excess = self.excess()
        return int(excess.argmin()) if self.score is None and np.isfinite(excess).any() else None

    def expected_scores(self) -> Floats:
        """Return the score of each entry that regret comes from.

        An architecture that would fail in full, or would then be over a limit, has the worst.
        """
        if not self.expected:
            return self.history["score"]
        score = self.expected["score"]
        holds = np.isfinite(score) & self.goal.feasible(self._goal_metrics(self.expected))
        return np.where(holds, score, math.nan if self.about.worst is None else self.about.worst)

    def select(self, indices: NDArray[np.intp]) -> "Record":
        """Return the record with only those indices of its history."""

        def cut(columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
            return {key: column[indices] for key, column in columns.items()}

        return replace(
            self, history=cut(self.history), metrics=cut(self.metrics), expected=cut(self.expected)
        )

    def like(self, blank: "Record", **changes: Any) -> "Record":
        """Return the record with the names, settings and protocol of its arm's blank one."""
        names = ("agent", "benchmark", "settings", "protocol", "fingerprint")
        return replace(self, **{name: getattr(blank, name) for name in names} | changes)

    @property
    def tested_throughout(self) -> bool:
        """Whether every architecture that was once the winner has a test score."""
        return not np.isnan(self.history["test"][self.improving()]).any()

    def _of_winner(self, column: NDArray[Any]) -> Any:
        ranking = self.ranking()
        return column[ranking[0]].tolist() if len(ranking) else None

    @property
    def choices(self) -> list[int] | None:
        """The winner: the first architecture with the best validation score, if there is one.

        Only results within the limits count, and of those, only the highest fidelity reached.
        """
        choices: list[int] | None = self._of_winner(self.history["choices"])
        return choices

    @property
    def score(self) -> float | None:
        """The winner's validation score."""
        score: float | None = self._of_winner(self.history["score"])
        return score

    @property
    def test(self) -> float | None:
        """The winner's test score, if the task has test scores."""
        test = self._of_winner(self.history["test"])
        return None if test is None or math.isnan(test) else float(test)

    @property
    def regret(self) -> float | None:
        """How far the winner is from the optimum, by its mean score when it is trained in full."""
        score = self._of_winner(self.expected_scores())
        if score is None or self.optimum is None or math.isnan(score):
            return None
        return float(self.sign * (self.optimum - score)) + 0.0

    @property
    def values(self) -> dict[str, Any] | None:
        """The winner by name, as the objective was given it.

        In a record from a file, a value that JSON cannot hold, such as a class, is its name.
        """
        if (choices := self.choices) is None:
            return None
        values = (self.about.space or self.about).values_of(choices)
        if self.about.fidelity:
            del values["fidelity"]
        return values

    def note_of_winner(self, key: str) -> Any:
        return self.trials.get(self._of_winner(self.history["proposals"]), {}).get(key)

    @property
    def folder(self) -> Path | None:
        """The winner's `trial.folder`, if its trial used that."""
        folder = self.note_of_winner(FOLDER)
        return None if folder is None else Path(folder)

    @property
    def trial_seed(self) -> int | None:
        """The seed that the winner's trial was given, if it was really trained."""
        seed: int | None = self.note_of_winner(SEED)
        return seed

    @property
    def recomputed(self) -> int:
        """How many epochs were trained again, and not charged, for lack of a checkpoint."""
        totals: dict[tuple[int, ...], int] = {}  # A result counts all of its training's so far.
        architectures = self.about.fidelity.architectures(self.history["choices"]).tolist()
        for number, row in zip(self.history["proposals"].tolist(), architectures, strict=True):
            if number > 0 and (count := self.trials.get(number, {}).get(RECOMPUTED)):
                training = tuple(self.about.active([*row, 0]))
                totals[training] = max(count, totals.get(training, 0))
        return sum(totals.values())

    @property
    def fidelity(self) -> float | None:
        """How long the winner was trained, if that was a choice."""
        choices = self.choices
        return None if choices is None else self.about.fidelity.trained_for(choices)

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        """Return any architecture by name, as JSON can hold it. An inactive choice is None.

        Args:
            choices: The index of each value in its list.
        """
        return self.about.values_of(choices)

    def _show(self, how: str, choices: Sequence[int] | None) -> Any:
        choices = self.choices if choices is None else choices
        return None if choices is None else self.about.show(how, choices, self.protocol)

    def describe(self, choices: Sequence[int] | None = None) -> str:
        """Return the winner, or another architecture, as text.

        Args:
            choices: The index of each value in its list. By default, the winner's.
        """
        return self._show("describe", choices) or ""

    def draw(self, choices: Sequence[int] | None = None) -> Any:
        """Return the winner, or another architecture, as an RGB array that a notebook shows.

        Args:
            choices: The index of each value in its list. By default, the winner's.
        """
        from nas_gym.pictures import Picture

        drawn = self._show("draw", choices)
        return None if drawn is None else np.asarray(drawn).view(Picture)

    @property
    def notation(self) -> str | None:
        """The winner as the benchmark's makers write it, if they have a way."""
        notation: str | None = self._show("notation", None)
        return notation


def label_of(agent: str, benchmark: str) -> str:
    """Return the key of an arm in a study's results."""
    return f"{agent} on {benchmark}" if benchmark else agent


def best_record(records: Sequence[Record]) -> Record | None:
    """Return the search, among those of one benchmark, whose winner is the best of all."""
    found = [record for record in records if record.score is not None]
    if not found:
        return None
    # Some of the searches may have had no choice of fidelity, and so have trained in full.
    fidelities = [math.inf if record.fidelity is None else record.fidelity for record in found]
    tiers = np.unique(fidelities, return_inverse=True)[1]
    scores = np.array([record.score for record in found])
    best: Record = found[found[0].goal.ranking(tiers, scores)[0]]
    return best
