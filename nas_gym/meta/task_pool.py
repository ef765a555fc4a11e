"""The task that each episode of LearnToSearch-v1 is on."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.derived import extended_key
from nas_gym.episodes.evaluator import SeededEvaluator
from nas_gym.errors import ArgumentError
from nas_gym.generated import curves, landscapes
from nas_gym.generated.landscapes import Landscapes, Settings
from nas_gym.kernels.jit import Array, hot_kernel, kernel
from nas_gym.kernels.streams import below, seed_streams
from nas_gym.meta.entries import Entry, Table
from nas_gym.meta.shapes import Shapes

_GENERATED_BEST = 1.0
_GENERATED_MEDIAN = 0.5


class TaskPool(SeededEvaluator):
    """An episode draws one of the entries uniformly, and then one of that entry's data sets.

    Generated tasks are made and scored in kernels, since every episode has a new one. The scores
    that this gives are gains, and the choices that it takes are points.

    Attributes:
        entry: The index of each row's entry.
        dataset: The number of each row's data set within that.
        signs: -1 for each row whose task minimises, and otherwise 1.
    """

    def __init__(self, rows: int, entries: list[Entry], has_curves: bool) -> None:
        super().__init__(rows)
        self._has_curves = has_curves
        self._entries = entries
        self._counts = np.array([entry.count for entry in entries])
        self._is_generated = np.array([entry.settings is not None for entry in entries])
        self._settings = np.array([entry.settings or Settings() for entry in entries], float)
        self._landscapes = Landscapes.empty(rows if self._is_generated.any() else 1)
        self._draws = np.zeros(rows, np.uint64)
        self.entry = np.zeros(rows, np.int64)
        self.dataset = np.zeros(rows, np.int64)
        self.signs = np.ones(rows)
        self.means = np.zeros(rows)
        self.converged = np.zeros(rows, np.bool_)  # Whether a table's curve has ended.
        self._bests = np.zeros(rows)
        self._medians = np.zeros(rows)
        self._generated = np.zeros(rows, np.bool_)
        self._tables: dict[int, Table] = {}  # By row.
        self._groups: dict[Table, Array] = {}  # The reverse.

    def seed(self, seeds: Mapping[int, int]) -> None:
        super().seed(seeds)
        self._draws[list(seeds)] = seed_streams([self.seeds[row] for row in seeds], "task")

    def picked(self, options: Mapping[str, object]) -> tuple[int | None, int | None]:
        """Return the entry and the data set that the options of `reset` name, if they do."""
        checks.known_keys("the options of reset", options, ["task", "dataset"])
        entries = list(range(len(self._entries)))
        if (task := options.get("task")) is not None:
            entries = [checks.integer("task", task, 0, len(entries) - 1)]
        if (dataset := options.get("dataset")) is None:
            return None if task is None else entries[0], None
        numbers = {index: self._entries[index].number_of(dataset) for index in entries}
        found = [(index, number) for index, number in numbers.items() if number is not None]
        if not found:
            names = [str(name) for index in entries for name in self._entries[index].names]
            count = max(self._entries[index].count for index in entries)
            named = f", or one of: {', '.join(names):.300}" if names else ""
            checks.refuse("dataset", f"a number below {count:,}{named}", dataset)
        if len(found) > 1:
            raise ArgumentError(
                f"several of tasks have the dataset {dataset!r}: add the option task, with the "
                "index of one"
            )
        return found[0]

    def draw(
        self, rows: Array, shapes: Shapes, entry: int | None = None, dataset: int | None = None
    ) -> None:
        """Put those searches on new tasks, drawn as far as not given, and describe their spaces."""
        _draw(
            rows,
            self._counts,
            self._draws,
            -1 if entry is None else entry,
            self.entry,
            self.dataset,
        )
        if dataset is not None:
            self.dataset[rows] = dataset
        self._generated = self._is_generated[self.entry]
        generated = rows & self._generated
        if generated.any():
            self._landscapes.settings[generated] = self._settings[self.entry[generated]]
            _generate(generated, self.dataset, self._landscapes, shapes)
            if self._has_curves:
                _add_fidelity(np.flatnonzero(generated), shapes)
            self.signs[generated] = 1
            self._bests[generated] = _GENERATED_BEST
            self._medians[generated] = _GENERATED_MEDIAN
        if not self._is_generated.all():
            self._open_tables(rows, shapes)

    def _open_tables(self, rows: Array, shapes: Shapes) -> None:
        made: dict[tuple[int, int], Table] = {}  # Rows with one seed share a task.
        for row in np.flatnonzero(rows).tolist():
            self._tables.pop(row, None)
            if not self._generated[row]:
                entry, dataset = key = (self.entry[row].item(), self.dataset[row].item())
                made[key] = self._tables[row] = made.get(key) or self._entries[entry].table(dataset)
        groups: dict[Table, list[int]] = {}
        for row, table in sorted(self._tables.items()):
            groups.setdefault(table, []).append(row)
        self._groups = {table: np.array(indices) for table, indices in groups.items()}
        for table, on_it in self._each_table(rows):
            table.view.describe(on_it, shapes)
            self.signs[on_it] = table.sign
            self._bests[on_it] = table.best
            self._medians[on_it] = table.median

    def _each_table(self, rows: Array) -> Iterator[tuple[Table, Array]]:
        for table, indices in self._groups.items():
            if len(chosen := indices[rows[indices]]):
                yield table, chosen

    def resolve(
        self, rows: Array, drafts: Array, counts: Array, keys: Array, streams: Array | None
    ) -> None:
        """Do as `SpaceView.resolve` does, in the space of each of those searches."""
        generated = rows & self._generated
        if streams is not None:
            _sample(generated, self._landscapes, drafts, counts, streams)
        _resolve(generated, self._landscapes, drafts, counts, keys)
        if self._has_curves:
            _add_levels(generated, self._landscapes, drafts, counts, keys, streams is not None)
        for table, on_it in self._each_table(rows):
            table.view.resolve(on_it, drafts, counts, keys, streams)

    def evaluate(self, choices: Array, rows: Array) -> None:
        """Also fill in `means`, which has the gains in full and without their noise."""
        gains = self.out.score
        self.out.evaluated[:] = rows
        generated = (rows & self._generated, self._landscapes, choices, self._noise, self.means)
        if self._has_curves:
            self.converged[:] = False
            _evaluate_curves(*generated, gains, self.out.cost)
        else:
            _evaluate(*generated, gains)
        for table, on_it in self._each_table(rows):
            own = table.view.choices_of(choices[on_it])
            streams = self._noise[on_it]
            gains[on_it], self.out.cost[on_it] = table.results(own, streams)
            self._noise[on_it] = streams
            if self._has_curves:
                self.converged[on_it] = table.have_converged(own)
            is_final = not table.noisy and not self._has_curves
            self.means[on_it] = gains[on_it] if is_final else table.final_gains(own)

    def mean_gains(self, points: Array) -> Array:
        """Return the gain of each `points[search, k]`, without noise."""
        gains = np.zeros(points.shape[:2])
        _score(self._generated, self._landscapes, points, gains)
        for table, on_it in self._groups.items():
            choices = table.view.choices_of(points[on_it].reshape(-1, points.shape[2]))
            gains[on_it] = table.final_gains(choices).reshape(len(on_it), -1)
        return gains

    def choices_of(self, points: Array, rows: Array, shapes: Shapes) -> Array:
        """Return those searches' points as their own spaces' rows, with -1 past their ends."""
        choices = np.maximum(points, 0, dtype=np.int64)
        for table, on_it in self._each_table(rows):
            choices[on_it, : table.view.length] = table.view.choices_of(points[on_it])
        is_present = rows[:, None] & (np.arange(points.shape[1]) < shapes.lengths[:, None])
        return np.where(is_present, choices, -1)

    def regrets(self, gains: Array) -> Array:
        """Return each search's gain as a regret: 0 at its task's best, and 1 at its median."""
        regrets: Array = (self._bests - gains) / np.maximum(self._bests - self._medians, 1e-300)
        return regrets


@kernel
def _draw(
    rows: Array, counts: Array, streams: Array, given: int, entries: Array, datasets: Array
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            drawn = below(streams, row, len(counts))
            entries[row] = drawn if given < 0 else given
            datasets[row] = below(streams, row, counts[entries[row]])


@kernel
def _generate(rows: Array, numbers: Array, tasks: Landscapes, shapes: Shapes) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        landscapes.generate(numbers[row], row, tasks)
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


def _add_fidelity(rows: Array, shapes: Shapes) -> None:
    last = shapes.lengths[rows]
    shapes.lengths[rows] += 1
    shapes.shortest[rows] = 0
    shapes.sizes[rows, last] = curves.EPOCHS
    shapes.ordered[rows, last] = True
    shapes.families[rows, last] = last


@hot_kernel
def _add_levels(
    rows: Array, tasks: Landscapes, drafts: Array, counts: Array, keys: Array, are_drawn: bool
) -> None:
    """Do to the architectures' keys what a space with a fidelity does. Its samples are in full."""
    for row in range(len(rows)):
        if rows[row]:
            last = tasks.lengths[row]
            for draft in range(counts[row]):
                if are_drawn:
                    drafts[row, draft, last] = curves.EPOCHS - 1
                level = drafts[row, draft, last]
                keys[row, draft] = extended_key(keys[row, draft], curves.EPOCHS, level)


@kernel
def _sample(rows: Array, tasks: Landscapes, drafts: Array, counts: Array, streams: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for draft in range(counts[row]):
                for c in range(tasks.lengths[row]):
                    drafts[row, draft, c] = below(streams[row], draft, tasks.sizes[row, c])


@hot_kernel
def _resolve(rows: Array, tasks: Landscapes, drafts: Array, counts: Array, keys: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for draft in range(counts[row]):
                keys[row, draft] = landscapes.deactivate(drafts[row, draft], row, tasks)


@hot_kernel
def _evaluate(
    rows: Array, tasks: Landscapes, points: Array, streams: Array, means: Array, gains: Array
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            means[row] = landscapes.score_of(points[row], row, tasks)
            gains[row] = landscapes.with_noise(means[row], row, tasks, streams, row)


@hot_kernel
def _evaluate_curves(
    rows: Array,
    tasks: Landscapes,
    points: Array,
    streams: Array,
    means: Array,
    gains: Array,
    costs: Array,
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            point = points[row]
            full: Any = np.int16(curves.EPOCHS - 1)  # The type of a point: one compilation.
            final, _ = curves.result_of(point, full, row, tasks)
            score, costs[row] = curves.result_of(point, point[tasks.lengths[row]], row, tasks)
            score = landscapes.with_noise(score, row, tasks, streams, row)
            means[row] = -np.inf if np.isnan(final) else final
            gains[row] = -np.inf if np.isnan(score) else score


@kernel
def _score(rows: Array, tasks: Landscapes, points: Array, gains: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for k in range(points.shape[1]):
                gains[row, k] = landscapes.score_of(points[row, k], row, tasks)
