"""What one search's trials show: the best, which choices mattered, and why some failed."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_benchmarks.reporting.estimates import digits_for, number
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.tables import Table
from nas_benchmarks.runs.naming import as_text
from nas_gym.goals import Integers, Status
from nas_gym.search.record import Record

Places = NDArray[np.intp]
FEWEST_TRIALS = 10  # To say which choices mattered.
_MOST_TRIALS, _MOST_CHOICES, _MOST_VALUES = 2000, 100, 12
_MOST_REACH = 0.8  # Importance is judged at the highest fidelity that this share of trials reached.


def value_text(value: Any) -> str:
    return number(value) if isinstance(value, float) else as_text(value)


def evaluations(record: Record) -> Places:
    """The places in the history of the queries: neither cached nor invalid proposals."""
    return np.flatnonzero(np.diff(record.history["queries"], prepend=0) > 0)


def is_whole(record: Record) -> bool:
    """Say whether the record kept every evaluation."""
    return len(evaluations(record)) == record.queries


def results_table(
    title: str, record: Record, places: Places, note: str, brief: bool = False
) -> Table:
    """Those entries of the history, with their scores, values and metrics."""

    def figures(named: Iterable[tuple[str, Floats]]) -> list[tuple[str, list[str]]]:
        each = [(name, x[places], digits_for(x[places], 4)) for name, x in named]
        return [(k, [number(v, d) for v in x]) for k, x, d in each if not np.isnan(x).all()]

    history, sought = record.history, record.goal.names
    rows = [record.about.active(row) for row in history["choices"][places].tolist()]
    columns = [
        ("trial", [str(number or "past") for number in history["queries"][places]]),
        *figures([(Score.of(record).heading(), history["score"]), ("test", history["test"])]),
        *figures(item for item in record.metrics.items() if item[0] in sought),
        *(
            (name, [value_text(values[row[c]]) if row[c] >= 0 else "" for row in rows])
            for c, (name, values) in enumerate(record.about.choices.items())
        ),
        *figures(item for item in record.metrics.items() if item[0] not in sought and not brief),
    ]
    header, cells = zip(*columns, strict=True)
    return Table(title, header, list(zip(*cells, strict=True)), note)


def best_ten(record: Record) -> Table:
    """In the order that chooses the winner. Each architecture is shown once."""
    places = record.ranking()
    note = "" if is_whole(record) else "This record kept only some of its evaluations. "
    if record.goal.limits:
        note += f"Only results within the limit, {record.protocol['limit']}. "
    if record.about.fidelity:
        note += "The longest trained come first, since the winner is chosen among them. "
    if len(places):
        rows = np.array([record.about.active(row) for row in record.history["choices"][places]])
        architectures = rows[:, :-1] if record.about.fidelity else rows
        places = places[np.sort(np.unique(architectures, axis=0, return_index=True)[1])]
    note += "An empty value had no effect." * bool(record.about.switches)
    return results_table("The best ten", record, places[:10], note.strip())


class Importance(NamedTuple):
    shares: dict[
        str, float
    ]  # Of the variance of the architectures' ranks, by choice, largest first.
    explained: float  # By all choices together.
    architectures: int
    fidelity: float | None  # At which their scores were compared.


def _features(values: Sequence[Any], places: NDArray[Any]) -> Floats:
    """A column per common value, or for numbers a few tents along their order.

    They are 0 where the choice is inactive, so that what switched it off gets the credit.
    """
    active = places >= 0
    seen, counts = np.unique(places[active], return_counts=True)
    if len(seen) > 4 and all(isinstance(values[k], int | float) for k in seen):
        order = np.zeros(len(values))
        order[seen[np.argsort([values[k] for k in seen])]] = np.linspace(0, 3, len(seen))
        columns = np.maximum(0, 1 - abs(order[places][:, None] - np.arange(4)))
    else:
        columns = places[:, None] == seen[np.argsort(-counts)[:_MOST_VALUES]]
    centred: Floats = (columns - active @ (1.0 * columns) / max(active.sum(), 1)) * active[:, None]
    return centred


def _compared(record: Record) -> tuple[Integers, Floats, float | None]:
    """Return each architecture that was tried, its mean score, and the fidelity of those scores.

    Only the best reach the highest fidelities, so it is the highest that most of them reached.
    """
    history = record.history
    queried = np.isin(np.arange(len(history["valid"])), evaluations(record))
    places = np.flatnonzero(history["valid"] & (queried | bool(record.about.fidelity)))
    rows = np.array([record.about.active(row) for row in history["choices"][places].tolist()])
    fidelity = None
    if record.about.fidelity and len(places):
        # A training's earlier epochs are no queries, and neither is another encoding of it.
        tried = set(map(tuple, rows[queried[places], :-1].tolist()))
        own = np.array([tuple(row) in tried for row in rows[:, :-1].tolist()])
        reached = np.bincount(np.unique(rows[own], axis=0)[:, -1], minlength=1)
        level = np.flatnonzero(reached >= _MOST_REACH * reached.max())[-1]
        fidelity = record.about.choices["fidelity"][level]
        kept = own & (rows[:, -1] == level)
        places = places[kept]
        rows = rows[kept, :-1]
    _, firsts, owners = np.unique(rows, True, True, axis=0)
    means = np.bincount(owners, history["score"][places]) / np.bincount(owners)
    order = np.argsort(firsts)
    return rows[firsts[order]], means[order], fidelity


def importance(record: Record) -> Importance | None:
    """How much worse the architectures' ranks are predicted without each choice.

    The model is a ridge regression with a term per choice, judged on trials that are left out one
    at a time. So a choice gets no credit for having been tried alongside one that mattered.
    """
    from scipy.stats import rankdata

    choices, scores, fidelity = _compared(record)
    step = math.ceil(len(scores) / _MOST_TRIALS) or 1
    choices = choices[::step]
    scores = scores[::step]
    if len(scores) < FEWEST_TRIALS or choices.shape[1] > _MOST_CHOICES or not np.ptp(scores):
        return None
    ranks = rankdata(scores)
    target = (ranks - ranks.mean()) / ranks.std()
    names = list(record.about.choices)[: choices.shape[1]]
    blocks = list(map(_features, record.about.choices.values(), choices.T))
    features = np.hstack(blocks)
    inverse = np.linalg.inv(features.T @ features + np.eye(features.shape[1]))
    solved = features @ inverse
    weights = solved.T @ target
    residual, leverage = target - features @ weights, (solved * features).sum(1) + 1 / len(target)
    error, shares, start = np.mean((residual / (1 - leverage)) ** 2), {}, 0
    for name, block in zip(names, blocks, strict=True):
        own = slice(start, start := start + block.shape[1])
        # Dropping a block of columns changes the fit by this much, with no new regression.
        change = np.linalg.solve(inverse[own, own], solved[:, own].T).T
        without = (residual + change @ weights[own]) / (
            1 - leverage + (change * solved[:, own]).sum(1)
        )
        shares[name] = float(np.clip(np.mean(without**2) - error, 0, 1))
    ordered = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return Importance(ordered, max(0.0, 1 - float(error)), len(scores), fidelity)


class Failure(NamedTuple):
    cause: str  # The message of the first.
    trials: int
    common: str  # The values that these trials share, and that the others do not all have.
    traceback: str


def failures(records: Sequence[Record]) -> list[Failure]:
    """Grouped by cause, the commonest first. Messages that differ only in numbers are one cause."""
    causes: dict[str, list[tuple[dict[str, Any], dict[str, str]]]] = {}
    others: list[dict[str, str]] = []
    for record in records:
        bad = record.history["status"] == Status.FAILED
        if not bad.any() and not record.trials:
            continue
        for place in evaluations(record):
            named = record.values_of(record.history["choices"][place].tolist())
            values = {name: value_text(value) for name, value in named.items() if value is not None}
            if not bad[place]:
                others.append(values)
                continue
            notes = {"fault": "the task has no score for it"}
            notes |= record.trials.get(int(record.history["proposals"][place]), {})
            # The line where it was raised stays part of the cause.
            cause = re.sub(r"line \d+\)$|(0x\w+|\d[\d.]*(e[-+]?\d+)?)", _masked, notes["fault"])
            causes.setdefault(cause, []).append((notes, values))
    found = []
    for (notes, values), *rest in sorted(causes.values(), key=len, reverse=True):
        common = [
            f"{name}={value}"
            for name, value in values.items()
            if rest and all(each.get(name) == value for _, each in rest)
            if any(each.get(name) != value for each in others)
        ]
        traceback = notes.get("traceback", "")
        found.append(Failure(notes["fault"], 1 + len(rest), ", ".join(common), traceback))
    return found


def _masked(match: re.Match[str]) -> str:
    return "#" if match[1] else match[0]
