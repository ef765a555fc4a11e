"""A search in plain, slow Python over a small table, to check by eye and to hold the drivers to.

An architecture is (a, b), and a proposal is (a, b, epochs). It uses nothing of nas-gym.
"""

import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

A, B = 4, 3
LIMIT = 2  # On the metric "size".
PENALTY = -1e9


class Row(NamedTuple):
    scores: list[float]  # After each epoch.
    size: float | None
    fails_at: int | None  # The epoch that raises an error.


@dataclass
class Case:
    """A table, and a combination of features."""

    minimise: bool
    conditions: bool  # b has an effect only if a is 0 or 1.
    forbidden: bool  # (1, 2) is invalid.
    limit: bool
    objectives: bool
    larger_is_better: bool  # As an objective, the size is maximised.
    known: bool  # The size is known without training, and so a limit on it rules things out.
    either: bool  # The condition is written with "or".
    callback: bool  # An objective reports its epochs to `trial`, and does not yield them.
    epochs: int  # With 1, there is no fidelity.
    in_full: bool  # The agent knows nothing of fidelity.
    size_once: bool  # Only the first epoch reports the size.
    negated: bool  # A wrapper negates the reward.
    keep: str
    budget: dict
    start: list
    script: list  # What the agent proposes.
    table: dict
    ends_early: bool = False  # From epoch 2, an objective returns where it would raise an error.

    @classmethod
    def drawn(cls, seed):
        rng = random.Random(seed)
        epochs = rng.choice([1, 3])

        def proposal():
            return rng.randrange(A), rng.randrange(B), rng.randint(1, epochs)

        def row():
            scores = [rng.choice([-1.0, 1.0, 2.0, 3.0]) for _ in range(epochs)]  # With many ties.
            fails_at = rng.randint(1, epochs) if rng.random() < 0.25 else None
            return Row(scores, rng.choice([None, 1.0, 2.0, 2.0, 3.0, 5.0]), fails_at)

        case = cls(
            **{name: rng.random() < 0.5 for name in ("minimise", "conditions", "forbidden")},
            **{name: rng.random() < 0.4 for name in ("limit", "objectives", "size_once")},
            **{name: rng.random() < 0.4 for name in ("larger_is_better", "either", "callback")},
            known=False,
            **{name: rng.random() < 0.25 for name in ("in_full", "negated")},
            epochs=epochs,
            keep=rng.choice(["improvements", "evaluations", "proposals"]),
            budget=rng.choice([{}, {"queries": 6}, {"cost": 9}]) | {"proposals": 14},
            start=[(a, 0, rng.randint(1, epochs)) for a in rng.sample(range(A), rng.randrange(3))],
            script=[proposal() for _ in range(14)],
            table={(a, b): row() for a in range(A) for b in range(B)},
        )
        # So that no search has only failures, which is an error.
        a, b, _ = case.proposals[0]
        case.table[case.architecture(a, b)] = row()._replace(fails_at=None)
        if case.forbidden and (a, b) == (1, 2):
            case.forbidden = False
        return case

    @property
    def sign(self):
        return -1 if self.minimise else 1

    @property
    def size_sign(self):
        return -1 if self.larger_is_better else 1

    @property
    def worst(self):
        return -5 * self.sign

    @property
    def proposals(self):
        own = [(a, b, self.epochs if self.in_full else epochs) for a, b, epochs in self.script]
        return self.start + own

    def architecture(self, a, b):
        return (a, 0) if self.conditions and a > 1 else (a, b)

    def reached(self, a, b, epochs):
        """The epochs that a training runs when it is asked for that many."""
        end = self.table[self.architecture(a, b)].fails_at
        return min(epochs, end - 1) if self.ends_early and end and end > 1 else epochs

    def result(self, a, b, epochs):
        """The score, or None for a failure; the size; and the cost of all the epochs."""
        row = self.table[self.architecture(a, b)]
        each = 1 + a % 2
        epochs = self.reached(a, b, epochs)
        if row.fails_at and row.fails_at <= epochs:
            return None, None, (row.fails_at - 1) * each + 1
        return row.scores[epochs - 1], row.size, epochs * each


class Result(NamedTuple):
    proposal: tuple
    score: float
    size: float | None


@dataclass
class Found:
    proposals: int = 0
    queries: int = 0
    cost: float = 0
    rewards: list = field(default_factory=list)
    statuses: list = field(default_factory=list)
    winner: Result | None = None
    front: set = field(default_factory=set)  # Of (score, size).
    nearest_miss: Result | None = None


def reference(case, proposals, past=()):
    """What a search makes of those proposals, until its budget ends. The past is free."""
    found = Found(proposals=-len(past))
    reached = {}  # By architecture: the epochs that it has trained, and their cost.
    within, over = [], []
    for a, b, epochs in [*past, *proposals]:
        if any(getattr(found, name) >= most for name, most in case.budget.items()):
            break
        found.proposals += 1
        epochs = case.reached(a, b, epochs)
        score, size, total = case.result(a, b, epochs)
        known_size = case.table[case.architecture(a, b)].size
        ruled_out = case.known and case.limit and (known_size is None or known_size > LIMIT)
        if ruled_out or (case.forbidden and (a, b) == (1, 2)):
            status = "invalid"
        else:
            trained, paid = reached.get(case.architecture(a, b), (0, 0))
            if epochs > trained:
                reached[case.architecture(a, b)] = (epochs, total)
            if epochs > trained and found.proposals > 0:
                found.queries += 1
                found.cost += total - paid
            if score is None:
                status = "failed"
            elif case.limit and (size is None or size > LIMIT):
                status = "over_limit"
                over.append(Result((a, b, epochs), score, size))
            else:
                status = "scored"
                within.append(Result((a, b, epochs), score, size))
        found.statuses.append(status)
        found.rewards.append(reward(case, status, score, size))

    if within:
        longest = max(result.proposal[2] for result in within)
        finalists = [result for result in within if result.proposal[2] == longest]
        found.winner = max(finalists, key=lambda result: case.sign * result.score)  # The first.
        points = {(r.score, r.size) for r in finalists if r.size is not None}
        found.front = {p for p in points if not any(dominates(case, q, p) for q in points)}
    else:
        measured = [result for result in over if result.size is not None]
        found.nearest_miss = min(measured, key=lambda result: result.size, default=None)
    return found


def dominates(case, a, b):
    no_worse_size = case.size_sign * a[1] <= case.size_sign * b[1]
    return a != b and case.sign * a[0] >= case.sign * b[0] and no_worse_size


def reward(case, status, score, size):
    if not case.objectives:
        plain = case.sign * (score if status == "scored" else case.worst)
    elif status == "scored" and size is not None:
        plain = case.sign * score - case.size_sign * math.log1p(size)
    else:
        plain = PENALTY
    return -plain if case.negated else plain
