"""What a search that found nothing counts as, and which agents a table may mark as the best.

Every table, curve and claim that compares agents takes its values and its marks from here.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nas_benchmarks.reporting import curves, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.scores import budget_text
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.runs.naming import as_text
from nas_gym.search.record import Record

# These keys of a protocol change how much a budget buys. The others, such as the reduction or the
# reward, are part of how an agent searches.
_TERMS = ("past", "first", "known", "cache", "patience", "simulate", "parallel", "time_limit")
_MOST_LISTED = 3


def worst(groups: Groups, of: str = "score") -> float:
    """Return the "score" or the "test" score that a search without a result counts as.

    It is the worst that the task has, or that any of these searches had as its best so far. So
    finding something is never worse than finding nothing, at any point of the budget.
    """
    first = curves.first(groups)
    facts = [first.about.worst, first.about.floor] if of == "score" else []
    candidates = [np.array(facts, float)]
    for record in curves.every(groups):
        winners = record.improving()
        candidates.append(record.history[of][winners])
        if of == "score":
            candidates.append(record.expected_scores()[winners])
    gains = first.sign * np.concatenate(candidates)
    return first.sign * float(np.fmin.reduce(gains, initial=math.nan))


def counted(groups: Groups, of: str, axis: str, grid: ArrayLike) -> dict[str, Floats]:
    """Return `curves.curves`, with the `worst` wherever a search has no result."""
    found = curves.curves(groups, of, axis, grid)
    if of in ("hypervolume", "gap") or not any(np.isnan(rows).any() for rows in found.values()):
        return found  # No hypervolume is worse than that of no results.
    if of == "test":  # A winner may also lack a test score, which then stays unknown.
        scores = curves.curves(groups, "score", axis, grid)
        nothing = worst(groups, "test")
        return {a: np.where(np.isnan(scores[a]), nothing, rows) for a, rows in found.items()}
    nothing = worst(groups)
    if of == "regret":
        first = curves.first(groups)
        nothing = math.nan if first.optimum is None else first.sign * (first.optimum - nothing)
    return {agent: np.where(np.isnan(rows), nothing, rows) for agent, rows in found.items()}


def to_show(groups: Groups, of: str, axis: str, grid: ArrayLike) -> dict[str, Floats]:
    """Return the `counted` curves, but no score for an agent until one of its searches has one."""
    found = counted(groups, of, axis, grid)
    if of not in ("score", "test"):
        return found
    own = curves.curves(groups, of, axis, grid)
    return {a: np.where(np.isnan(own[a]).all(0), math.nan, rows) for a, rows in found.items()}


def at_the_end(groups: Groups, of: str) -> dict[str, Floats]:
    """Return the last of each agent's `counted` values, one for each search."""
    return {agent: rows[:, 0] for agent, rows in counted(groups, of, "queries", [math.inf]).items()}


class Entrant(NamedTuple):
    """What decides whether an agent may be marked, apart from its values."""

    seeds: int  # The fewest that it has on any benchmark.
    searches: int
    empty: int = 0  # The searches that found nothing.
    short: int = 0  # The searches whose winner was trained for less than another search's.
    trained: bool = False  # Whether it had seen a benchmark's results before it searched.

    @property
    def found(self) -> str:
        """How many of its searches found something."""
        return f"{self.searches - self.empty:,} of {self.searches:,}"

    @property
    def competes(self) -> bool:
        return self.seeds > 1 and not self.trained

    @classmethod
    def together(cls, parts: Sequence["Entrant"]) -> "Entrant":
        """Return the same agent on several benchmarks."""
        return cls(
            seeds=min(part.seeds for part in parts),
            searches=sum(part.searches for part in parts),
            empty=sum(part.empty for part in parts),
            short=sum(part.short for part in parts),
            trained=any(part.trained for part in parts),
        )


@dataclass(frozen=True)
class Contest:
    """Agents that are compared, on one benchmark or on several."""

    entrants: Mapping[str, Entrant]
    unequal: tuple[str, ...] = ()  # A sentence for each way in which they had unequal terms.

    @classmethod
    def of(cls, groups: Groups, measure: str, varied: Sequence[str] = ()) -> "Contest":
        """Return the contest in one measure on one benchmark.

        An experiment's agents may differ on purpose in the `varied` keys of the protocol.
        """
        trainings = {agent: list(map(_training, records)) for agent, records in groups.items()}
        longest = max(map(max, trainings.values()))
        entrants = {}
        for agent, records in groups.items():
            found = [training for training in trainings[agent] if training > -math.inf]
            # Other measures are of a winner's full training, if the task can tell what that gives.
            as_trained = measure in ("score", "test") or not any(r.expected for r in records)
            entrants[agent] = Entrant(
                seeds=len(records),
                searches=len(records),
                empty=len(records) - len(found),
                short=sum(training < longest for training in found) if as_trained else 0,
                trained=trained_on_this(records),
            )
        return cls(entrants, tuple(_unequal(groups, varied)) if len(groups) > 1 else ())

    @classmethod
    def across(cls, contests: Sequence["Contest"]) -> "Contest":
        """Return the contest on all of those benchmarks."""
        parts: dict[str, list[Entrant]] = {}
        for contest in contests:
            for agent, entrant in contest.entrants.items():
                parts.setdefault(agent, []).append(entrant)
        unequal = dict.fromkeys(sentence for contest in contests for sentence in contest.unequal)
        return cls({a: Entrant.together(each) for a, each in parts.items()}, tuple(unequal))

    def best(self, gains: Mapping[str, Floats], paired: bool = False) -> set[str]:
        """Return the agents to mark, given their `counted` values, of which higher is better.

        The worst score is only a bound on what an empty search is worth, and a short training's
        score may not last. So no mean wins a mark for an agent that has more of those than another.
        """
        rivals = {agent: each for agent, each in gains.items() if self.entrants[agent].competes}
        if self.unequal or not rivals:
            return set()
        lacking = {}
        for agent, values in rivals.items():
            entrant = self.entrants[agent]
            share = (entrant.empty + entrant.short) / entrant.searches
            lacking[agent] = max(share, float(np.isnan(values).mean()))
        least = min(lacking.values())
        leaders = stats.as_good_as_best(rivals, paired)
        return {agent for agent in leaders if lacking[agent] == least < 1}

    def notes(self) -> list[str]:
        """Return a sentence for each thing that keeps an agent from being marked."""
        entrants = self.entrants
        notes = list(self.unequal[:_MOST_LISTED])
        if empty := [f"{a} {each.found}" for a, each in entrants.items() if each.empty]:
            notes.append(
                f"Searches that found something: {', '.join(empty)}. "
                "The others count as the worst score."
            )
        if self.unequal or len(entrants) < 2 or all(e.seeds == 1 for e in entrants.values()):
            return notes
        if empty:
            notes.append("No agent is marked best if it found something less often than another.")
        reasons = {
            "on one seed": [a for a, each in entrants.items() if each.seeds == 1],
            "on data that it was trained on": [a for a, each in entrants.items() if each.trained],
            "for winners that were trained for less": [a for a, e in entrants.items() if e.short],
        }
        for why, agents in reasons.items():
            if agents:
                notes.append(f"No agent is marked best {why}: {', '.join(agents)}.")
        return notes


def trained_on_this(records: Sequence[Record]) -> bool:
    """Say whether the agent had seen this benchmark's results before it searched."""
    return any(record.settings.get("trained_on_this") for record in records)


def stopped_short(record: Record) -> bool:
    """Say whether the search has a winner that was not trained in full."""
    return record.fidelity is not None and record.fidelity < max(record.about.fidelity.levels)


def short_winners(label: str, records: Sequence[Record]) -> list[str]:
    """Return a warning if any of an agent's searches `stopped_short`."""
    short = sum(map(stopped_short, records))
    if not short:
        return []
    judged = "Their scores are of shorter trainings"
    if records[0].expected:
        judged = "Regret is by what they reach in full"
    searches = f"{short:,} of {len(records):,} searches by {label}"
    return [f"In {searches}, the winner was not trained in full. {judged}."]


def _training(record: Record) -> float:
    """Return how long the winner was trained, which is infinity in full, and -infinity for none."""
    if record.score is None:
        return -math.inf
    return (record.fidelity or 0) if stopped_short(record) else math.inf


def _allowance(record: Record) -> dict[str, float]:
    """Return the search's budget. One that has none, or has not ended, had what it spent."""
    budget: dict[str, float] = record.protocol.get("budget") or {}
    if budget and record.stop:
        return budget
    spent = {
        "proposals": record.proposals,
        "queries": record.queries,
        "cost": record.cost,
        "minutes": record.seconds / 60,
    }
    return {key: spent[key] for key in budget or ["queries"]}


def budgets(records: Sequence[Record]) -> str:
    """Return what those searches had to spend."""
    each = sorted({tuple(sorted(_allowance(record).items())) for record in records})
    texts = [budget_text(records[0], dict(limits)) for limits in each]
    return " or ".join(texts) if len(texts) <= _MOST_LISTED else f"{texts[0]} to {texts[-1]}"


def _unequal(groups: Groups, varied: Sequence[str]) -> Iterator[str]:
    usual = _allowance(curves.first(groups))
    if any(_allowance(record) != usual for record in curves.every(groups)):
        had = "; ".join(f"{agent} had {budgets(records)}" for agent, records in groups.items())
        yield f"No agent is marked best where budgets differ: {had}."
    for key in _TERMS:
        values = {agent: as_text(records[0].protocol.get(key)) for agent, records in groups.items()}
        if len(set(values.values())) > 1 and key not in varied:
            had = "; ".join(f"{agent} had {value:.60}" for agent, value in values.items())
            yield f"No agent is marked best where runs differ in {key}: {had}."
