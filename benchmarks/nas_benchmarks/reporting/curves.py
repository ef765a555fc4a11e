"""What searches had found at each point of their budgets, as arrays with a row per seed."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nas_benchmarks.reporting.estimates import number
from nas_benchmarks.reporting.stats import Floats
from nas_gym.goals import Integers, non_dominated, uncovered
from nas_gym.search.record import Record

Groups = Mapping[str, list[Record]]  # Each agent's searches of one benchmark.
AXES = ("queries", "cost", "proposals", "seconds")
MEASURES = ("score", "test", "regret", "hypervolume", "gap")
MOST_EXACT = 5  # With more objectives a volume is estimated, since an exact one can take hours.
_DIRECTIONS = 2**14  # Of an estimate. They are always the same.


def first(groups: Groups) -> Record:
    return next(iter(groups.values()))[0]


def every(groups: Groups) -> list[Record]:
    return [record for records in groups.values() for record in records]


def finals(records: Sequence[Record], column: str) -> Floats:
    return np.array([getattr(record, column) for record in records], float)


def latest(records: Sequence[Record], column: str, axis: str, grid: ArrayLike) -> Floats:
    """Return, for each record, the column of its last entry at or before each point of the grid."""
    return np.array(
        [
            np.append(math.nan, r.history[column])[np.searchsorted(r.history[axis], grid, "right")]
            for r in records
        ]
    )


def best_so_far(records: Sequence[Record], column: str, axis: str, grid: ArrayLike) -> Floats:
    """Return each record's winning "score", "test" or "expected" score at each point."""
    rows = np.empty((len(records), np.size(grid)))
    for row, record in zip(rows, records, strict=True):
        indices = record.improving()
        reached = np.searchsorted(record.history[axis][indices], grid, "right")
        values = record.expected_scores() if column == "expected" else record.history[column]
        row[:] = np.append(math.nan, values[indices])[reached]
    return rows


def hypervolume(points: ArrayLike, reference: ArrayLike) -> float:
    """Return the volume that those rows dominate, up to the reference. Lower values are better.

    A row with NaN, or beyond the reference, adds nothing.
    """
    rows = np.reshape(points, (-1, np.size(reference)))
    return float(growing(rows, reference, [len(rows)])[0])


def growing(points: ArrayLike, reference: ArrayLike, counts: ArrayLike) -> Floats:
    """Return, for each count, the hypervolume of that many of the first points."""
    import moocore

    rows = np.asarray(points, float)
    corner = np.asarray(reference, float)
    kept = np.flatnonzero((rows < corner).all(1))
    useful = kept[uncovered(rows[kept])]  # Most points change no volume.

    def volume(size: int) -> float:
        if not size:
            return 0.0
        if len(corner) <= MOST_EXACT:
            return float(moocore.hypervolume(rows[useful[:size]], ref=corner))
        return float(moocore.hv_approx(rows[useful[:size]], ref=corner, nsamples=_DIRECTIONS))

    sizes, inverse = np.unique(np.searchsorted(useful, counts), return_inverse=True)
    return np.array(list(map(volume, sizes)))[inverse]


class Box(NamedTuple):
    """For hypervolumes, each objective is scaled from 0 at `best` to 1 at `worst`."""

    best: Floats
    worst: Floats
    listed: bool  # Whether these are the task's own ranges, and not those of the results.

    @classmethod
    def around(cls, groups: Groups) -> "Box":
        record = first(groups)
        if all(name in record.about.ranges for name in record.objectives):
            ends = np.array([record.about.ranges[name] for name in record.objectives]).T
            ends = ends * record.goal.signs
            return cls(ends.min(0), ends.max(0), True)
        seen = np.concatenate([r.vectors()[r.front()] for r in every(groups)])
        seen = seen if len(seen) else np.zeros((1, len(record.objectives)))
        return cls(seen.min(0), seen.max(0), False)

    @property
    def reference(self) -> Floats:
        """Beyond the worst result seen, or else the ends of the fronts would count for nothing."""
        return np.full(len(self.best), 1 if self.listed else 1.1)

    def scaled(self, vectors: ArrayLike) -> Floats:
        span = self.worst - self.best
        rows = np.reshape(vectors, (-1, len(span)))
        return np.asarray((rows - self.best) / np.where(span > 0, span, 1), float)

    def volume(self, vectors: ArrayLike) -> float:
        return hypervolume(self.scaled(vectors), self.reference)

    def volumes(self, records: Sequence[Record], axis: str, grid: ArrayLike) -> Floats:
        """Return each record's hypervolume at each point of the grid."""
        return np.array(
            [self._growing(r, np.searchsorted(r.history[axis], grid, "right")) for r in records]
        )

    def _growing(self, record: Record, counts: Integers) -> Floats:
        seen = record.vectors()
        if not record.expected:
            return growing(self.scaled(seen), self.reference, counts)
        # A front is chosen by what the search saw, and measured by what its members are worth.
        worth = record.vectors(expected=True)
        volumes = {n: self.volume(worth[non_dominated(seen[:n])]) for n in set(counts.tolist())}
        return np.array([volumes[n] for n in counts.tolist()])

    def explained(self, record: Record) -> str:
        signs = record.goal.signs
        ends = zip(record.objectives, signs * self.best, signs * self.worst, strict=True)
        return (
            f"For hypervolumes, each objective is scaled from 0 (best) to 1 (worst) over "
            f"{'the whole table' if self.listed else 'the fronts of these searches'}: "
            f"{', '.join(f'{name} from {number(a)} to {number(b)}' for name, a, b in ends)}. "
            f"The reference point is {self.reference[0]:g} in each."
        )


def curves(groups: Groups, of: str, axis: str, grid: ArrayLike) -> dict[str, Floats]:
    """Return the curves of one of the MEASURES, or of the "expected" score behind regret.

    An entry is NaN while its search has no result, except that a hypervolume is then 0. So
    take means of `fairness.counted`, and not of these.
    """
    if of in ("hypervolume", "gap"):
        box = Box.around(groups)
        true = first(groups).about.true_front
        volumes = {label: box.volumes(records, axis, grid) for label, records in groups.items()}
        most = math.nan if true is None else box.volume(true)
        gaps = {label: (most - rows).round(12) for label, rows in volumes.items()}
        return gaps if of == "gap" else volumes
    found = {}
    for label, records in groups.items():
        found[label] = best_so_far(records, "expected" if of == "regret" else of, axis, grid)
        if of == "regret":
            gaps_to_best = finals(records, "optimum")[:, None] - found[label]
            found[label] = records[0].sign * gaps_to_best + 0.0
    return found


def measures(groups: Groups) -> list[str]:
    """Return the MEASURES that `curves` has for these searches."""
    records = every(groups)
    one = first(groups)
    has = {
        "score": True,
        "test": any(record.test is not None for record in records),
        "regret": all(record.optimum is not None for record in records),
        "hypervolume": one.objectives,
        "gap": one.objectives and one.about.true_front,
    }
    return [name for name, there in has.items() if there]


def budget_axis(groups: Groups) -> str:
    """Return what the budget is counted in."""
    record = first(groups)
    limits = {"seconds" if key == "minutes" else key for key in record.protocol.get("budget") or ()}
    # Queries are no measure of work if they train for different times.
    return "cost" if record.about.fidelity else next((k for k in AXES if k in limits), "queries")


def starts(groups: Groups, axis: str) -> list[float]:
    """Return for each agent the point by which every search that has a result has one."""

    def first_result(record: Record) -> Floats:
        """A past result is there at 0, which a logarithmic axis lacks."""
        own = np.flatnonzero(record.history["proposals"] > 0)
        indices = np.maximum(record.improving()[:1], own[0] if len(own) else 0)
        return record.history[axis][indices]

    return [
        max((x for record in records for x in first_result(record)), default=math.inf)
        for records in groups.values()
    ]


def grid_for(groups: Groups, axis: str, points: int = 120, log: bool = True) -> Floats:
    """Return points from where the first agent has a result in every seed, to the very end."""
    end = max(max(getattr(record, axis) for record in every(groups)), 1e-9)
    start = min(max(min(starts(groups, axis)), end * 1e-9), end / 2)
    return (np.geomspace if log else np.linspace)(start, end, points)
