"""The tasks that the episodes of LearnToSearch-v1 are drawn from, and the one that each is on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.episodes.evaluator import SeededEvaluator
from nas_gym.generated import landscapes
from nas_gym.generated.landscapes import Landscapes
from nas_gym.generated.task import TASKS, GeneratedTask
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.meta.families import is_endless, tasks_of
from nas_gym.meta.shapes import Shapes, SpaceView
from nas_gym.meta.tables import in_full
from nas_gym.protocol import source_of
from nas_gym.space import INVALID
from nas_gym.task import LookupTask
from nas_gym.task_info import task_info

_GENERATED = -1  # In place of a table's number.
_SAMPLES = 4096  # Of a task that does not list its scores, to find its median.


class _Table:
    """One lookup task. Its gains are its scores, negated if lower is better."""

    def __init__(self, task: LookupTask) -> None:
        self.source = source_of(task)
        self._task = task = in_full(task)
        self.view = SpaceView(task.space)
        goal = Goal(minimise=task.minimise)
        self._sign = goal.sign
        info = task_info(task, goal)
        if info.optimum is not None and info.median is not None:
            self.best = goal.sign * info.optimum
            self.median = goal.sign * info.median
            return
        streams = seed_streams(range(_SAMPLES), "median")
        choices = np.zeros((_SAMPLES, self.view.length), np.int64)
        task.space.sample(streams, np.ones(_SAMPLES, np.bool_), choices)
        gains = self.gains(choices, streams)
        gains = gains[np.isfinite(gains)]
        self.best = gains.max() if info.optimum is None else goal.sign * info.optimum
        self.median = float(np.median(gains))

    def gains(self, choices: Array, streams: Array | None) -> Array:
        """Without `streams` there is no noise. A failure has -inf."""
        if streams is None:
            score = self._task.mean_scores(choices)
        else:
            keys = self._task.space.keys(choices)
            score, cost = np.zeros((2, len(choices)))
            self._task.evaluate(choices, keys, streams, score, cost)
            score[keys == INVALID] = np.nan
        return np.where(np.isnan(score), -np.inf, self._sign * score)


class TaskPool(SeededEvaluator):
    """An episode draws one of the entries uniformly, and then one of that entry's data sets.

    Generated tasks are made and scored in kernels, since every episode has a new one. Its scores
    are gains, and its choices are points.
    """

    def __init__(self, rows: int, entries: object) -> None:
        if isinstance(entries, str) or not isinstance(entries, Sequence) or not entries:
            checks.refuse("tasks", "a list of ids, each alone or with its arguments", entries)
        super().__init__(rows)
        self._tables: list[_Table] = []
        self.sources: list[dict[str, Any]] = []  # As `Problem.source`. No "dataset" means any.
        spans = []
        for env, arguments in map(_pair, entries):
            if is_endless(env, arguments):
                spans.append((_GENERATED, TASKS))
                self.sources.append({"task": GeneratedTask.name})
            else:
                tables = list(map(_Table, tasks_of(env, arguments)))
                spans.append((len(self._tables), len(tables)))
                self._tables += tables
                self.sources += [table.source for table in tables]
        self._spans = np.array(spans)
        endless = bool((self._spans[:, 0] == _GENERATED).any())
        lengths = [table.view.length for table in self._tables]
        self.width = max([*lengths, landscapes.MAX_CHOICES if endless else 1])
        self._landscapes = Landscapes.empty(rows if endless else 1)
        self._on = np.zeros(rows, np.int64)
        self._draws = np.zeros(rows, np.uint64)
        # The last entries are those of every generated task.
        self._bests = np.array([*(table.best for table in self._tables), 1.0])
        self._medians = np.array([*(table.median for table in self._tables), 0.5])
        self._groups: list[tuple[_Table, Array]] = []
        self._generated = np.zeros(rows, np.bool_)

    def seed(self, seeds: Mapping[int, int]) -> None:
        super().seed(seeds)
        self._draws[list(seeds)] = seed_streams([self.seeds[row] for row in seeds], "task")

    def draw(self, rows: Array, shapes: Shapes) -> None:
        """Put the flagged searches on new tasks, and describe their spaces."""
        _draw(rows, self._spans, self._draws, self._on, self._landscapes, shapes)
        self._generated = self._on == _GENERATED
        numbers = np.unique(self._on[~self._generated]).tolist()
        self._groups = [(self._tables[k], np.flatnonzero(self._on == k)) for k in numbers]
        for table, on_it in self._each_table(rows):
            table.view.describe(on_it, shapes)

    def _each_table(self, rows: Array) -> Iterator[tuple[_Table, Array]]:
        for table, indices in self._groups:
            if len(chosen := indices[rows[indices]]):
                yield table, chosen

    def resolve(self, rows: Array, drafts: Array, keys: Array, streams: Array | None) -> None:
        """Do as `SpaceView.resolve` does, in the space of each flagged search."""
        _resolve(rows & self._generated, self._landscapes, drafts, keys, streams)
        for table, on_it in self._each_table(rows):
            table.view.resolve(on_it, drafts, keys, streams)

    def evaluate(self, choices: Array, rows: Array) -> None:
        self.out.evaluated[:] = rows
        self.out.score[:] = self.gains(rows, choices[:, None], noisy=True)[:, 0]

    def gains(self, rows: Array, points: Array, noisy: bool) -> Array:
        """Return the gain of `points[search, k]`. Only one point of each search may be `noisy`."""
        gains = np.zeros(points.shape[:2])
        _score(rows & self._generated, self._landscapes, points, gains)
        for table, on_it in self._each_table(rows):
            choices = table.view.choices_of(points[on_it].reshape(-1, points.shape[2]))
            streams = self._noise[on_it] if noisy else None
            gains[on_it] = table.gains(choices, streams).reshape(len(on_it), -1)
            if streams is not None:
                self._noise[on_it] = streams
        return gains

    def regrets(self, gains: Array) -> Array:
        """Return each search's gain as a regret: 0 at its task's best, and 1 at its median."""
        best = self._bests[self._on]
        median = self._medians[self._on]
        regrets: Array = (best - gains) / np.maximum(best - median, 1e-300)
        return regrets


def _pair(entry: object) -> tuple[str, Mapping[str, Any]]:
    match entry:
        case str(env):
            return env, {}
        case (str(env), Mapping() as arguments):
            return env, arguments
    checks.refuse("each of tasks", "an environment's id, alone or with its arguments", entry)


@kernel
def _draw(
    rows: Array, spans: Array, streams: Array, on: Array, tasks: Landscapes, shapes: Shapes
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        entry = below(streams, row, len(spans))
        number = below(streams, row, spans[entry, 1])
        if spans[entry, 0] != _GENERATED:
            on[row] = spans[entry, 0] + number
            continue
        on[row] = _GENERATED
        landscapes.generate(number, row, tasks)
        kinds = tasks.kinds[row]
        sizes = tasks.sizes[row]
        shapes.lengths[row] = tasks.lengths[row]
        for c in range(tasks.lengths[row]):
            shapes.sizes[row, c] = sizes[c]
            shapes.ordered[row, c] = kinds[c] >= landscapes.NUMBERS
            first = c if kinds[c] == landscapes.NAMES else 0
            while kinds[first] != kinds[c] or sizes[first] != sizes[c]:
                first += 1
            shapes.families[row, c] = first


@kernel
def _resolve(
    rows: Array, tasks: Landscapes, drafts: Array, keys: Array, streams: Array | None
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        for draft in range(drafts.shape[1]):
            if streams is not None:
                for c in range(tasks.lengths[row]):
                    drafts[row, draft, c] = below(streams[row], draft, tasks.sizes[row, c])
            keys[row, draft] = landscapes.deactivate(drafts[row, draft], row, tasks)


@kernel
def _score(rows: Array, tasks: Landscapes, points: Array, gains: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for k in range(points.shape[1]):
                gains[row, k] = landscapes.score_of(points[row, k], row, tasks)
