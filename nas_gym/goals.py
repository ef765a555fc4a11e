"""What a search is after, and so which of its results is best.

Drivers, agents and reports all ask a `Goal`. None of them needs to know whether a search has a
limit, several objectives or a fidelity.
"""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.levels import Fidelity

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.intp]
MAX_OBJECTIVES = 16
NO_TIER = -1  # The tier of a result that cannot win.
_LIMIT = re.compile(r"([^<>=]+)([<>]=?)([^<>=]+)")


class Status(IntEnum):
    """How a proposal ended."""

    SCORED = 0
    OVER_LIMIT = 1  # It has a score, but it is over a limit or lacks that limit's metric.
    FAILED = 2
    INVALID = 3


class Limit(NamedTuple):
    """A bound on a metric, such as `Limit("latency", "<=", 5)`."""

    metric: str
    relation: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric}{self.relation}{self.bound!r}".removesuffix(".0")

    @property
    def side(self) -> float:
        """The factor that turns the metric into a loss, for which lower is better."""
        return 1.0 if "<" in self.relation else -1.0

    @property
    def most(self) -> float:
        """The highest such loss that meets the limit."""
        loss = self.side * self.bound
        return loss if "=" in self.relation else math.nextafter(loss, -math.inf)


@dataclass(frozen=True)
class Goal:
    """The direction of a search's score, its limits, its objectives and its fidelity rule.

    A goal is false if it has neither limits nor objectives. Its methods take arrays with a row per
    result. `metrics` has a column for each of `names`, and a value that is not finite is missing.

    Attributes:
        limits: The bounds that a result must meet in order to win.
        objectives: With several, the names of "score" and the metrics. Otherwise empty.
        minimise: Whether lower scores are better.
        fidelity: How long an architecture can be trained. A longer training wins.
        maximised: The metrics among the objectives for which higher is better.
    """

    limits: tuple[Limit, ...] = ()
    objectives: tuple[str, ...] = ()
    minimise: bool = False
    fidelity: Fidelity = Fidelity()  # noqa: RUF009
    maximised: tuple[str, ...] = ()

    @classmethod
    def parse(cls, limit: object = None, objectives: object = None) -> "Goal":
        """Read texts such as "latency<=5,parameters<=1e6" and "score,max:recall", or lists."""
        parts = parts_of("objectives", objectives)
        named = tuple(part.removeprefix("max:").removeprefix("min:").strip() for part in parts)
        if "score" in named and "score" not in parts:
            raise ArgumentError("the score has the task's own direction: write it as score")
        maximised = tuple(n for n, part in zip(named, parts, strict=True) if part[:4] == "max:")
        if len(set(named)) < len(named) or (len(named) == 1 and named != ("score",)):
            accepted = 'two or more different names, such as "score,latency"'
            checks.refuse("objectives", accepted, objectives)
        if len(named) > MAX_OBJECTIVES:
            raise ArgumentError(f"there are {len(named)} objectives; the most is {MAX_OBJECTIVES}")
        limits = tuple(map(_limit, parts_of("limit", limit)))
        return cls(limits, named if len(named) > 1 else (), maximised=maximised)

    def __bool__(self) -> bool:
        return bool(self.names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The metrics that the limits and objectives name."""
        others = [name for name in self.objectives if name != "score"]
        return tuple(dict.fromkeys([limit.metric for limit in self.limits] + others))

    @property
    def sign(self) -> int:
        """-1 if lower scores are better, and otherwise 1."""
        return -1 if self.minimise else 1

    @property
    def protocol(self) -> dict[str, str]:
        """The texts that `parse` takes, without those that are empty."""
        objectives = (f"max:{name}" if name in self.maximised else name for name in self.objectives)
        both = {"limit": ",".join(map(str, self.limits)), "objectives": ",".join(objectives)}
        return {key: text for key, text in both.items() if text}

    def check(self, known: Collection[str], advice: str = "") -> None:
        """Refuse a metric that the task lacks."""
        for name in self.names:
            if name not in known:
                has = f"its metrics are {', '.join(known)}" if known else "it has no metrics"
                advice = f". To maximise one, write max:{name[1:]}" if name[:1] == "-" else advice
                raise ArgumentError(f"this task has no metric {name!r}: {has}{advice}")

    # The winner is in the highest tier. Within that it has the best score, and of equal scores
    # it is the first.

    def feasible(self, metrics: Floats) -> Flags:
        """Return a mask of the results that meet every limit."""
        return np.asarray((self._limit_losses(metrics) <= self.bounds).all(1))

    def tiers(self, can_win: Flags, choices: Integers) -> Integers:
        """Return each result's tier, which is its level of fidelity, or NO_TIER."""
        return np.where(can_win, self.fidelity.level(choices), NO_TIER)

    def ranking(self, tiers: Integers, score: Floats) -> Integers:
        """Return the indices of the results that can win, the winner's first."""
        indices = np.flatnonzero(tiers != NO_TIER)
        return indices[np.lexsort((-self.sign * score[indices], -tiers[indices]))]

    def improving(self, tiers: Integers, score: Floats) -> Integers:
        """Return the indices of the results that were the winner when they came."""
        ranking = self.ranking(tiers, score)
        came_before_all_better = ranking == np.minimum.accumulate(ranking)
        return np.sort(ranking[came_before_all_better])

    # To weigh several things at once, a result is a row of losses, in which lower is better and
    # what is missing is infinite. The objectives come first, and then the metric of each limit.

    @cached_property
    def sought(self) -> tuple[str, ...]:
        """The objectives, or else the score alone."""
        return self.objectives or ("score",)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The name of each column of losses."""
        return (*self.sought, *(limit.metric for limit in self.limits))

    @cached_property
    def signs(self) -> Floats:
        """The factors that turn `vectors` into losses."""
        signs = dict.fromkeys(self.maximised, -1) | {"score": -self.sign}
        return np.array([signs.get(name, 1) for name in self.sought], float)

    @cached_property
    def bounds(self) -> Floats:
        """The highest loss that meets each limit."""
        return np.array([limit.most for limit in self.limits])

    def vectors(self, score: Floats, metrics: Floats) -> Floats:
        """Return a column for each objective, in its own unit."""
        columns = dict(zip(self.names, metrics.T, strict=True), score=score)
        return np.column_stack([columns[name] for name in self.sought])

    def losses(self, score: Floats, metrics: Floats) -> Floats:
        """Return each result as a row of losses."""
        objectives = _missing_as_infinite(self.signs * self.vectors(score, metrics))
        return np.hstack([objectives, self._limit_losses(metrics)])

    def _limit_losses(self, metrics: Floats) -> Floats:
        columns = [self.names.index(limit.metric) for limit in self.limits]
        return _missing_as_infinite(metrics[:, columns] * [limit.side for limit in self.limits])

    def excess(self, losses: Floats) -> Floats:
        """Return how far each result is over its limits, as a sum of shares of their bounds."""
        over = np.maximum(losses[:, len(self.sought) :] - self.bounds, 0)
        shares = over / [abs(limit.bound) or 1 for limit in self.limits]
        return np.where(np.isfinite(losses).all(1), shares.sum(1), math.inf)

    def beats(self, losses: Floats) -> Flags:
        """Say whether each result beats each other: by less excess, or else by dominating it."""
        excess = self.excess(losses)
        objectives = losses.T[: len(self.sought)]
        no_worse = np.all([column[:, None] <= column for column in objectives], 0)
        dominates = no_worse & ~no_worse.T
        wins: Flags = (excess[:, None] < excess) | ((excess[:, None] == excess) & dominates)
        return wins

    def standings(self, losses: Floats) -> NDArray[Any]:
        """Return a number for each result that is lower if the result is better."""
        return self.beats(losses).sum(0) if self else losses[:, 0]


def _missing_as_infinite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, math.inf)


def parts_of(argument: str, given: object) -> list[str]:
    """Return the parts of an argument that is a list, or a text with commas."""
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


def non_dominated(vectors: Floats) -> Integers:
    """Return the rows that no other beats, where lower is better, in order of the first column.

    Of equal rows the first is taken. A row with a missing value is left out.
    """
    whole = np.flatnonzero(np.isfinite(vectors).all(1))
    ascending = whole[np.lexsort(vectors[whole].T[::-1])]
    return ascending[uncovered(vectors[ascending])]


def uncovered(vectors: Floats) -> Integers:
    """Return the rows that are lower in some column than each row before them."""
    left = np.arange(len(vectors))
    found = []
    while len(left):
        found.append(left[0])
        left = left[(vectors[left] < vectors[left[0]]).any(1)]
    return np.array(found, np.intp)
