"""Spending the end of a known budget on finishing the most promising trials."""

import itertools
from collections.abc import Mapping, Sequence

from nas_agents.stopping.rungs import NOT_BEGUN, Climber, Rung

FINALISTS = 2  # The budget is kept for so many trials to finish...
SEARCHING = 0.4  # ...once this share of it is spent, or two full trainings are left.
SMALL = 4  # A budget of fewer full trainings has one finalist.


class Budget:
    """What is left of a search's cost, or else of its queries.

    A trial is expected to go on at the cost per unit of fidelity that it has had so far.

    Args:
        limits: The search's budget.
        lengths: The fidelity of each rung.
        carries_on: Whether a rung costs only what it adds to the one below.
    """

    def __init__(
        self, limits: Mapping[str, float], lengths: Sequence[float], carries_on: bool
    ) -> None:
        self._in_queries = "cost" not in limits
        self._total = limits.get("cost", limits.get("queries", 0))
        self._left = self._total
        # The units of work up to each rung, of which a last entry stands for NOT_BEGUN.
        if self._in_queries:
            self._work = [*range(1, len(lengths) + 1), 0.0]
        elif carries_on:
            self._work = [*lengths, 0.0]
        else:
            self._work = [*(sum(lengths[: k + 1]) for k in range(len(lengths))), 0.0]
        self._top = len(lengths) - 1
        self._paid: dict[Climber, float] = {}
        self._work_paid = 0.0
        self._chosen: list[Climber] = []  # The latest first finalist, if there was one.

    @property
    def is_known(self) -> bool:
        """Whether there is one. A caller of ask and tell may also go past it."""
        return self._left > 0

    @property
    def is_ending(self) -> bool:
        """Whether finalists need guarding. Until then, one dear trial cannot take all."""
        is_late = self._left < (1 - SEARCHING) * self._total
        return self.is_known and (is_late or self._left < 2 * self._price(None, self._top))

    @property
    def _places(self) -> int:
        """The number of finalists."""
        return 1 if self._total < SMALL * self._price(None, self._top) else FINALISTS

    def pay(self, climber: Climber, rung: int | None, cost: float) -> None:
        """Note a result's cost, before the climber has heard of it. That of a past run is 0."""
        price = float(cost > 0) if self._in_queries else cost
        self._left -= price
        if price and rung is not None and rung > climber.heard:
            self._paid[climber] = self._paid.get(climber, 0.0) + price
            self._work_paid += self._work[rung] - self._work[climber.heard]

    def _rate(self, climber: Climber | None) -> float:
        """Return the expected cost of a unit of work in a trial, or in a new one."""
        if self._in_queries:
            return 1.0
        if climber and climber in self._paid and self._work[climber.heard]:
            return self._paid[climber] / self._work[climber.heard]
        return (self._total - self._left) / (self._work_paid or 1)

    def _price(self, climber: Climber | None, rung: int) -> float:
        """Return the expected cost of going up to that rung, beyond any step that is running."""
        begun = max(climber.heard, climber.asked) if climber else NOT_BEGUN
        return self._rate(climber) * (self._work[rung] - self._work[begun])

    def _free(self, running: Sequence[Climber]) -> float:
        """Return what will be left once the running steps have ended."""
        work = self._work
        steps = (self._rate(each) * (work[each.asked] - work[each.heard]) for each in running)
        return self._left - sum(steps)

    def finalists(
        self, rungs: Sequence[Rung], running: Sequence[Climber], has_winner: bool
    ) -> list[Climber]:
        """Return the most promising unfinished trials that the budget can still finish.

        Costs vary, so the last finalist may come to need more than is left. Unless the search
        `has_winner` that was trained in full, that one stays a finalist.
        """
        found = self._affordable(rungs, self._free(running))
        if not found and not has_winner:
            alive = (each for each in self._chosen if not each.has_failed)
            found = [each for each in alive if each.heard < self._top]
        self._chosen = found[:1]
        return found

    def _affordable(self, rungs: Sequence[Rung], free: float) -> list[Climber]:
        """The fewer trials are ahead of one on its last rung, the more it promises."""
        found: list[tuple[int, int, Climber]] = []
        for k, rung in enumerate(rungs):
            ahead = 0
            enough = len(found) + self._places
            for climber in rung.ranking():
                if climber.is_at(k) and self._price(climber, self._top) <= free:
                    found.append((ahead, -k, climber))
                    if len(found) == enough:
                        break
                ahead += not climber.has_failed
        found.sort(key=lambda entry: entry[:2])
        return [climber for *_, climber in found[: self._places]]

    def allows(
        self, climber: Climber | None, finalists: Sequence[Climber], running: Sequence[Climber]
    ) -> bool:
        """Say whether a trial, or a new one, can go up a rung and leave enough to those ahead."""
        ahead = list(itertools.takewhile(lambda each: each is not climber, finalists))
        if not ahead and not running:
            return True
        unfinished = [each for each in finalists if each.asked < self._top]
        if climber not in finalists and len(unfinished) < self._places:
            return False  # No other trial could be finished after them.
        step = self._price(climber, climber.heard + 1 if climber else 0)
        kept = sum(self._price(each, self._top) for each in ahead)
        return step + kept <= self._free(running)
