"""What one search's trials show: the best, which choices mattered, and why some failed."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.reporting.estimates import digits_for, number
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.tables import Table
from nas_benchmarks.runs.naming import as_text
from nas_gym.goals import Flags, Integers, Status
from nas_gym.ranks import mid_ranks
from nas_gym.search.record import Record

FEWEST_TRIALS = 10  # To say which choices mattered.
_MOST_TRIALS = 2000
_MOST_CHOICES = 100
_MOST_VALUES = 12
_MOST_REACH = 0.8  # Importance is judged at the highest fidelity that this share of trials reached.


def value_text(value: Any) -> str:
    return number(value) if isinstance(value, float) else as_text(value)


def evaluations(record: Record) -> Integers:
    """Return the indices in the history of the queries: neither cached nor invalid proposals."""
    return np.flatnonzero(np.diff(record.history["queries"], prepend=0) > 0)


def is_whole(record: Record) -> bool:
    """Say whether the record kept every evaluation."""
    return len(evaluations(record)) == record.queries


def at_fidelity(fidelity: float | None) -> str:
    """Return the words to follow scores of that fidelity, if the task has fidelities."""
    return "" if fidelity is None else f" at a fidelity of {fidelity:g}"


def trial_number(record: Record, index: int) -> str:
    """Return what tables and figures call an entry of the history."""
    return str(record.history["queries"][index] or "past")


def architectures(record: Record, choices: Integers) -> Integers:
    """Return those rows without their fidelity, and with -1 for the choices that had no effect."""
    active = np.array([record.about.active(row) for row in choices.tolist()], np.intp)
    return record.about.fidelity.architectures(active.reshape(choices.shape))


def _by_architecture(record: Record, indices: Integers) -> list[Integers]:
    """Return those indices of the history in a group for each architecture, by rising fidelity."""
    if not len(indices):
        return []
    choices = record.history["choices"][indices]
    owners = np.unique(architectures(record, choices), return_inverse=True, axis=0)[1].ravel()
    order = np.lexsort((record.about.fidelity.level(choices), owners))
    return np.split(indices[order], np.flatnonzero(np.diff(owners[order])) + 1)


def longest_trainings(record: Record) -> Integers:
    """Return, for each architecture with a score, the index of that at its highest fidelity."""
    groups = _by_architecture(record, np.flatnonzero(record.history["valid"]))
    return np.array([group[-1] for group in groups], np.intp)


class Training(NamedTuple):
    curve: Floats  # A row for each fidelity that has a score: that fidelity, and the score.
    status: Status  # At the highest fidelity that was asked of it.
    won: bool


def trainings(record: Record) -> list[Training]:
    """Return the learning curve of each architecture that has any score."""
    history = record.history
    fidelity = record.about.fidelity
    winner = record.ranking()[:1].tolist()
    found = []
    for group in _by_architecture(record, np.flatnonzero(history["status"] != Status.INVALID)):
        # A real trial notes every epoch, and a table gives only the fidelities that were asked for.
        notes = record.trials.get(int(history["proposals"][group[-1]]), {})
        epochs = zip(fidelity.levels, notes.get("curve", ()), strict=False)
        scores = dict(epochs)
        for index in group[history["valid"][group]]:
            scores[fidelity.levels[fidelity.level(history["choices"][index])]] = history["score"][
                index
            ]
        if scores:
            status = Status(history["status"][group[-1]])
            won = any(index in group for index in winner)
            found.append(Training(np.array(sorted(scores.items()), float), status, won))
    return found


def results_table(
    title: str, record: Record, indices: Integers, note: str, brief: bool = False
) -> Table:
    """Return those entries of the history, with their scores, values and metrics."""

    def figures(named: Iterable[tuple[str, Floats]]) -> list[tuple[str, list[str]]]:
        each = [(name, x[indices], digits_for(x[indices], 4)) for name, x in named]
        return [(k, [number(v, d) for v in x]) for k, x, d in each if not np.isnan(x).all()]

    history = record.history
    heading = Score.of(record).heading
    sought = record.goal.names
    rows = [record.about.active(row) for row in history["choices"][indices].tolist()]
    columns = [
        ("trial", [trial_number(record, index) for index in indices]),
        *figures((heading(of), history[of]) for of in ("score", "test")),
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
    """Return the best architectures, each once, in the order that chooses the winner."""
    indices = record.ranking()
    note = "" if is_whole(record) else "This record kept only some of its evaluations. "
    if record.goal.limits:
        note += f"Only results within the limit, {record.protocol['limit']}. "
    if record.about.fidelity:
        note += "The longest trained come first, since the winner is chosen among them. "
    if len(indices):
        rows = architectures(record, record.history["choices"][indices])
        indices = indices[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
    if record.about.switches:
        note += "An empty value had no effect."
    return results_table("The best ten", record, indices[:10], note.strip())


class Importance(NamedTuple):
    shares: dict[str, float]  # Of the variance of the ranks, by choice, the largest first.
    explained: float  # By all choices together.
    architectures: int
    fidelity: float | None  # At which their scores were compared.


def _features(values: Sequence[Any], indices: Integers) -> Floats:
    """Return a column per common value, or for numbers a few tents along their order.

    They are 0 where the choice is inactive, so that what switched it off gets the credit.
    """
    active = indices >= 0
    seen, counts = np.unique(indices[active], return_counts=True)
    if len(seen) > 4 and all(isinstance(values[k], int | float) for k in seen):
        order = np.zeros(len(values))
        order[seen[np.argsort([values[k] for k in seen])]] = np.linspace(0, 3, len(seen))
        columns = np.maximum(0, 1 - abs(order[indices][:, None] - np.arange(4)))
    else:
        columns = indices[:, None] == seen[np.argsort(-counts)[:_MOST_VALUES]]
    centred: Floats = (columns - active @ (1.0 * columns) / max(active.sum(), 1)) * active[:, None]
    return centred


class Compared(NamedTuple):
    architectures: Integers  # As `architectures` gives them.
    scores: Floats  # The mean of each.
    over_limit: Flags
    fidelity: float | None  # That of all the scores.


def compared(record: Record) -> Compared:
    """Return each architecture that was tried, with its score at one fidelity.

    Only the best reach the highest fidelities, so it is the highest that most of them reached.
    """
    history = record.history
    fidelity = record.about.fidelity
    queried = np.isin(np.arange(len(history["valid"])), evaluations(record))
    indices = np.flatnonzero(history["valid"] & (queried | bool(fidelity)))
    rows = architectures(record, history["choices"][indices])
    trained_for = None
    if fidelity and len(indices):
        levels = fidelity.level(history["choices"][indices])
        # A training's earlier epochs are no queries, and neither is another encoding of it.
        tried = set(map(tuple, rows[queried[indices]].tolist()))
        is_tried = np.array([tuple(row) in tried for row in rows.tolist()])
        distinct = np.unique(fidelity.at(rows, levels)[is_tried], axis=0)
        reached = np.bincount(fidelity.level(distinct), minlength=1)
        level = np.flatnonzero(reached >= _MOST_REACH * reached.max())[-1]
        trained_for = fidelity.levels[level]
        kept = is_tried & (levels == level)
        indices = indices[kept]
        rows = rows[kept]
    _, firsts, owners = np.unique(rows, return_index=True, return_inverse=True, axis=0)
    means = np.bincount(owners, history["score"][indices]) / np.bincount(owners)
    firsts_in_order = np.sort(firsts)
    over_limit = history["status"][indices[firsts_in_order]] == Status.OVER_LIMIT
    return Compared(rows[firsts_in_order], means[np.argsort(firsts)], over_limit, trained_for)


def importance(record: Record) -> Importance | None:
    """Return how much worse the architectures' ranks are predicted without each choice.

    The model is a ridge regression with a term per choice, judged on trials that are left out one
    at a time. So a choice gets no credit for having been tried alongside one that mattered.
    """
    choices, scores, _, fidelity = compared(record)
    step = math.ceil(len(scores) / _MOST_TRIALS) or 1
    choices = choices[::step]
    scores = scores[::step]
    if len(scores) < FEWEST_TRIALS or choices.shape[1] > _MOST_CHOICES or not np.ptp(scores):
        return None
    ranks = mid_ranks(scores)
    target = (ranks - ranks.mean()) / ranks.std()
    names = list(record.about.choices)[: choices.shape[1]]
    blocks = list(map(_features, record.about.choices.values(), choices.T))
    features = np.hstack(blocks)
    inverse = np.linalg.inv(features.T @ features + np.eye(features.shape[1]))
    solved = features @ inverse
    weights = solved.T @ target
    residual = target - features @ weights
    leverage = (solved * features).sum(1) + 1 / len(target)
    error = np.mean((residual / (1 - leverage)) ** 2)
    shares = {}
    start = 0
    for name, block in zip(names, blocks, strict=True):
        own = slice(start, start + block.shape[1])
        start = own.stop
        # Dropping a block of columns changes the fit by this much, with no new regression.
        change = np.linalg.solve(inverse[own, own], solved[:, own].T).T
        without = residual + change @ weights[own]
        without /= 1 - leverage + (change * solved[:, own]).sum(1)
        shares[name] = float(np.clip(np.mean(without**2) - error, 0, 1))
    ordered = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return Importance(ordered, max(0.0, 1 - float(error)), len(scores), fidelity)


class Failure(NamedTuple):
    cause: str  # The message of the first.
    trials: int
    common: str  # The values that these trials share, and that the others do not all have.
    traceback: str


def failures(records: Sequence[Record]) -> list[Failure]:
    """Group failures by cause, the commonest first. Numbers in a message make no other cause."""
    causes: dict[str, list[tuple[dict[str, Any], dict[str, str]]]] = {}
    others: list[dict[str, str]] = []
    for record in records:
        bad = record.history["status"] == Status.FAILED
        if not bad.any() and not record.trials:
            continue
        for index in evaluations(record):
            named = record.values_of(record.history["choices"][index].tolist())
            values = {name: value_text(value) for name, value in named.items() if value is not None}
            if not bad[index]:
                others.append(values)
                continue
            notes = {"fault": "the task has no score for it"}
            notes |= record.trials.get(int(record.history["proposals"][index]), {})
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
