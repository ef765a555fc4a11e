"""Charging: what each result costs a search, which one wins, and when the search stops.

This needs no task and runs no trial. The caller fills `out` and passes it through in two steps:
`admit` says which rows must be evaluated, and once they have been, `charge` settles them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from nas_gym.episodes.evaluator import Outcomes
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array, integers
from nas_gym.levels import Fidelity
from nas_gym.outcome import ENDED_AT, Outcome
from nas_gym.search import ledger
from nas_gym.search.clock import Clock
from nas_gym.search.kept_checkpoints import KeptCheckpoints
from nas_gym.search.ledger import Ledger
from nas_gym.search.payments import Payments
from nas_gym.search.rules import Rules
from nas_gym.space import INVALID, hash_encodings
from nas_gym.trial_folders import FOLDER


class Evaluation(NamedTuple):
    """A result that was new to a search, after the search's running totals at that moment."""

    proposals: int
    queries: int
    seconds: float
    choices: list[int]
    outcome: Outcome

    def level(self, fidelity: Fidelity) -> int:
        """Return the index of the level that its trial came to."""
        return int(fidelity.level(self.outcome.reached(self.choices, fidelity)))

    def copy_of_folder(self, fidelity: Fidelity) -> Path | None:
        """Return where its files are copied to, if it is the winner and trains on."""
        if self.outcome.fault or FOLDER not in self.outcome.details:
            return None
        return Path(f"{self.outcome.details[FOLDER]}-epoch-{self.level(fidelity) + 1}")


@dataclass
class Account:
    """What the ledger's arrays cannot hold of one search: its payments and its real trials."""

    payments: Payments = field(default_factory=Payments)
    by_proposal: dict[int, Outcome] = field(default_factory=dict)
    by_key: dict[int, Outcome] = field(default_factory=dict)
    winner: Evaluation | None = None  # Only this one keeps its model.
    furthest: dict[str, int] = field(default_factory=dict)  # By trial folder: see `note_level`.
    longest: dict[tuple[int, ...], Evaluation] = field(default_factory=dict)  # By architecture.
    checkpoints: KeptCheckpoints = field(default_factory=KeptCheckpoints)

    def note_level(self, folder: str, level: int) -> None:
        """Note that the folder may hold the files of that level, and no longer a lower one's."""
        self.furthest[folder] = max(level, self.furthest.get(folder, 0))

    def winners_folder(self, fidelity: Fidelity) -> Path | None:
        """Return the folder with the files that earned the winner's score, if there is one."""
        winner = self.winner
        if not winner or not (copy := winner.copy_of_folder(fidelity)):
            return None
        if copy.exists():
            return copy
        folder = winner.outcome.details[FOLDER]
        return Path(folder) if self.furthest[folder] <= winner.level(fidelity) else None


class Accounts:
    """The accounts of one search for each row of `out`, or of one that all the rows share.

    With `real_trials`, results come as outcomes, which are kept. Otherwise `out` has them.
    """

    def __init__(
        self, out: Outcomes, goal: Goal, length: int, searches: int, real_trials: bool
    ) -> None:
        self.out = out
        self.goal = goal
        self.real_trials = real_trials
        self._length = length
        self._searches = searches
        self._fidelity = goal.fidelity
        self._sign = goal.sign
        # Whether a score alone does not tell the winner. Then reports need every evaluation.
        self._tiered = bool(goal or goal.fidelity)
        # For tables of curves: the rows as they count, which is in full once they have converged.
        self.counted: Callable[[Array, Array], Array] | None = None
        self.rules = Rules()
        self.clear()

    def clear(self) -> None:
        """Begin every search afresh, under the same rules."""
        self.clock = Clock()
        self.seeds: list[int] = []  # Those that the searches began with.
        self.each = [Account() for _ in range(self._searches)]
        self.ledger = Ledger.new(self._searches, self._length, self.rules.limits, self.out.keys)
        self.follow(self.rules)

    def follow(self, rules: Rules) -> None:
        """Charge by those rules from now on."""
        self.rules = rules
        self._caching = rules.cache is not None
        self._keep = ledger.KEEP.index(rules.keep or "improvements")
        if self._tiered:
            self._keep = max(self._keep, ledger.KEEP_EVALUATIONS)
        keys = self.out.keys.copy() if rules.cache == "encoding" else self.out.keys
        self.ledger = self.ledger._replace(limits=rules.limits, cache_keys=keys)

    def restart(self, searches: list[int], seeds: list[int]) -> None:
        """Begin those searches afresh, each with its entry of `seeds`. The others go on."""
        self.ledger.restart(searches, self.clock.read())
        for search in searches:
            self.each[search] = Account()
            if self.seeds:
                self.seeds[search] = seeds[search]

    def admit(self, choices: Array) -> Array:
        """Return each row's key if it must be evaluated, and otherwise INVALID."""
        book = self.ledger
        keys = self.out.keys
        if book.cache_keys is not keys:
            hash_encodings(choices, keys != INVALID, book.cache_keys)
        ledger.admit(keys, book, self._caching)
        return book.misses

    def price(self, key: int, choices: list[int], outcome: Outcome) -> float | None:
        """Return what a new result would cost the first search, or None if it is paid for."""
        fidelity = self._fidelity
        if not fidelity.carries_on:
            return outcome.cost
        level = int(fidelity.level(outcome.reached(choices, fidelity)))
        return self.each[0].payments.price(fidelity.architecture_key(key), level, outcome.cost)

    def charge(self, choices: Array, first: int, end: int, free: bool = False) -> bool:
        """Charge the rows from `first` up to `end`, and say whether a search may have stopped."""
        book = self.ledger
        out = self.out
        asked = choices
        if self.counted:
            choices = self.counted(asked, out.keys)
        if self._tiered:
            book.tiers[:] = self.goal.tiers(self.goal.feasible(out.metrics), choices)
        if self._fidelity.carries_on and self._caching:
            self._discount(asked, first, end)
        if free:  # A past run paid, so a trial that goes on from there costs only what it adds.
            book.free[:] = True
            out.cost[:] = 0
        now = self.clock.read()
        eventful = ledger.settle(
            integers(choices), out, book, first, end, now, self._sign, self._caching, self._keep
        )
        if free:
            book.free[:] = False
            out.cached[:] = False  # Agents learn only from what is not cached.
            book.totals[:, ledger.STREAK] = 0
        if eventful:
            self.ledger = book.with_room()
        return eventful

    def charge_outcomes(
        self, asked: Array, rows: range, outcomes: Mapping[int, Outcome], free: bool = False
    ) -> list[Evaluation]:
        """Charge those rows, with outcomes for any that `out` lacks, and return the new results.

        Each has the choices that were asked for, as a replay asks again. The log has those reached.
        """
        out = self.out
        outcomes = {row: each.measured(self.goal.names) for row, each in outcomes.items()}
        for row, outcome in outcomes.items():
            out.enter(row, outcome)
        whole_costs = out.cost.tolist()
        logged = self.ledger.counts[ledger.LOGGED]
        reached = asked
        if self.real_trials and self._tiered:
            reached = self._reached(asked, rows, outcomes)
        self.charge(reached, rows.start, rows.stop, free)
        news = []
        for entry in self.ledger.log[logged : self.ledger.counts[ledger.LOGGED]].tolist():
            row = int(entry[ledger.ROW])
            evaluation = Evaluation(
                proposals=int(entry[ledger.PROPOSALS]),
                queries=int(entry[ledger.QUERIES]),
                seconds=entry[ledger.SECONDS],
                choices=asked[row].tolist(),
                outcome=outcomes.get(row) or Outcome(entry[ledger.SCORE], whole_costs[row]),
            )
            if self.real_trials and row in outcomes:
                evaluation = self._keep_trial(row, evaluation, bool(entry[ledger.WINNER]))
                if self._fidelity.carries_on:
                    self._note_training(row, evaluation, is_past=free)
            if entry[ledger.NEW]:
                news.append(evaluation)
        return news

    def _reached(self, asked: Array, rows: range, outcomes: Mapping[int, Outcome]) -> Array:
        """Return the rows with the fidelity that their trials came to, and enter their metrics.

        If the cache answers a row, its trial is the earlier one.
        """
        reached = asked.copy()
        for row in rows:
            earlier = self.each[row % self._searches].by_key
            outcome = outcomes.get(row) or earlier.get(int(self.out.keys[row]), Outcome())
            self.out.metrics[row] = outcome.measures(self.goal.names)
            reached[row] = outcome.reached(asked[row].tolist(), self._fidelity)
        return reached

    def _discount(self, choices: Array, first: int, end: int) -> None:
        cost = self.out.cost
        levels = self._fidelity.level(choices).tolist()
        for row, key in enumerate(self.ledger.misses[first:end].tolist(), first):
            if key != INVALID:
                payments = self.each[row % self._searches].payments
                architecture = self._fidelity.architecture_key(key)
                price = payments.pay(architecture, levels[row], float(cost[row]))
                self.ledger.free[row] = price is None
                cost[row] = price or 0.0

    def _note_training(self, row: int, evaluation: Evaluation, is_past: bool) -> None:
        account = self.each[row % self._searches]
        outcome = evaluation.outcome
        level = evaluation.level(self._fidelity)
        architecture = tuple(self._fidelity.architectures(evaluation.choices).tolist())
        longest = account.longest.get(architecture)
        if not outcome.fault and (longest is None or level > longest.level(self._fidelity)):
            account.longest[architecture] = evaluation._replace(
                outcome=replace(outcome, model=None)
            )
        if FOLDER in outcome.details and not is_past:
            gain = -math.inf if outcome.fault else self._sign * outcome.score
            account.checkpoints.add(Path(outcome.details[FOLDER]), level, gain)

    def _keep_trial(self, row: int, evaluation: Evaluation, is_winner: bool) -> Evaluation:
        """Keep a trial, and return it with its model only if it is now the winner."""
        account = self.each[row % self._searches]
        light = replace(evaluation.outcome, model=None)
        account.by_proposal[evaluation.proposals] = light
        account.by_key[int(self.out.keys[row])] = light
        if folder := light.details.get(FOLDER):
            if ENDED_AT in light.details:  # It went no further, whatever was asked of it.
                account.furthest.pop(folder, None)
            account.note_level(folder, evaluation.level(self._fidelity))
        if not is_winner:
            return evaluation._replace(outcome=light)
        account.winner = evaluation
        return evaluation
