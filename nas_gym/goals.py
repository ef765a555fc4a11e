"""What a search is after besides a good score: limits on metrics, and further objectives."""

import math
import operator
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_gym._core import checks
from nas_gym.errors import ArgumentError

Floats = NDArray[np.float64]
_RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_LIMIT = re.compile(r"([^<>=]+)([<>]=?)([^<>=]+)")


class Limit(NamedTuple):
    metric: str
    relation: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric}{self.relation}{self.bound!r}".removesuffix(".0")


@dataclass(frozen=True)
class Goal:
    """False if it has neither limits nor objectives.

    Its methods take `metrics` with a row per result and a column for each of `names`. A value that
    is not finite is missing.
    """

    limits: tuple[Limit, ...] = ()
    objectives: tuple[str, ...] = ()  # "score", and metrics, which are minimised.

    @classmethod
    def parse(cls, limit: object = None, objectives: object = None) -> "Goal":
        """From texts such as "latency<=5,parameters<=1e6" and "score,latency", or lists."""
        named = tuple(_parts("objectives", objectives))
        if len(set(named)) < len(named) or (len(named) == 1 and named != ("score",)):
            accepted = 'two or more different names, such as "score,latency"'
            checks.refuse("objectives", accepted, objectives)
        return cls(tuple(map(_limit, _parts("limit", limit))), named if len(named) > 1 else ())

    def __bool__(self) -> bool:
        return bool(self.limits or self.objectives)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The metrics that the limits and objectives name."""
        others = [name for name in self.objectives if name != "score"]
        return tuple(dict.fromkeys([limit.metric for limit in self.limits] + others))

    @property
    def protocol(self) -> dict[str, str]:
        both = {"limit": ",".join(map(str, self.limits)), "objectives": ",".join(self.objectives)}
        return {key: text for key, text in both.items() if text}

    def check(self, known: Collection[str], advice: str = "") -> None:
        """Refuse a metric that the task lacks."""
        for name in self.names:
            if name not in known:
                has = f"its metrics are {', '.join(known)}" if known else "it has no metrics"
                raise ArgumentError(f"this task has no metric {name!r}: {has}{advice}")

    def feasible(self, metrics: Floats) -> NDArray[np.bool_]:
        """Which results meet every limit."""
        within = np.ones(len(metrics), np.bool_)
        for metric, relation, bound in self.limits:
            column = metrics[:, self.names.index(metric)]
            within &= np.isfinite(column) & _RELATIONS[relation](column, bound)
        return within

    def excess(self, metrics: Floats) -> Floats:
        """How far each result is over its limits, as a sum of shares of their bounds."""
        total = np.zeros(len(metrics))
        for metric, relation, bound in self.limits:
            column = metrics[:, self.names.index(metric)]
            over = (column - bound if "<" in relation else bound - column) / (abs(bound) or 1)
            total += np.where(np.isfinite(column), np.maximum(over, 0), math.inf)
        return total

    def vectors(self, score: Floats, metrics: Floats) -> Floats:
        """A column for each objective."""
        columns = dict(zip(self.names, metrics.T, strict=True), score=score)
        return np.column_stack([columns[name] for name in self.objectives or ["score"]])

    def signs(self, minimise: bool) -> Floats:
        """What to multiply `vectors` by, so that lower is better in every column."""
        named = self.objectives or ["score"]
        return np.array([-1.0 if name == "score" and not minimise else 1.0 for name in named])


def _parts(argument: str, given: object) -> list[str]:
    if given is None or (isinstance(given, str | Sequence) and not given):
        return []
    parts: Any = given.split(",") if isinstance(given, str) else given
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        checks.refuse(argument, "a text with commas between its parts", given)
    return [part.strip() for part in parts]


def _limit(text: str) -> Limit:
    if (found := _LIMIT.fullmatch(text)) and found[1].strip():
        with suppress(ValueError):
            if math.isfinite(bound := float(found[3])):
                return Limit(found[1].strip(), found[2], bound)
    checks.refuse("each limit", 'a metric, one of <=, <, >= and >, and a number: "size<=5"', text)


def non_dominated(vectors: Floats) -> NDArray[np.intp]:
    """The rows that no other beats, where lower is better, in order of the first column.

    Of equal rows the first is taken. A row with a missing value is left out.
    """
    whole = np.flatnonzero(np.isfinite(vectors).all(1))
    left, front = whole[np.lexsort(vectors[whole].T[::-1])], []
    while len(left):
        front.append(left[0])
        left = left[(vectors[left] < vectors[left[0]]).any(1)]
    return np.array(front, np.intp)
