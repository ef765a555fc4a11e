"""Stopped trials that are carried on all the same, to find out whether early scores mislead.

Where quick starters end poorly, successive halving finishes only those, and so never learns of its
mistake. A *wild card* is a trial from the middle of the lowest rung. It goes on for as long as it
gains on each rung's best. If one ends as the best of all, most of the budget goes to more like it.
"""

import math
from statistics import median

from nas_agents.stopping.rungs import Climber, Rung

SHARE = 1 / 8  # Of the cost, for wild cards; or for all other trials, once a wild card leads.
FIRST = 16  # The middle is that of so many results, before a model has had much say.


class WildCards:
    """Scores are given as losses. `top` is the rung of the full training."""

    def __init__(self, top: int) -> None:
        self._top = top
        self._losses: dict[Climber, dict[int, float]] = {}  # By rung.
        self._lowest = [math.inf] * (top + 1)
        self._first: list[float] = []
        self._cards: set[Climber] = set()
        self._leader: Climber | None = None  # The best that has finished.
        self._has_finished_one = False  # A past run's trials do not count.
        self._cost = 0.0
        self._cost_of_cards = 0.0

    def pay(self, climber: Climber, cost: float) -> None:
        self._cost += cost
        if climber in self._cards:
            self._cost_of_cards += cost

    def note(self, climber: Climber, rung: int, loss: float) -> None:
        self._losses.setdefault(climber, {})[rung] = loss
        if rung == 0 and len(self._first) < FIRST and math.isfinite(loss):
            self._first.append(loss)
        self._has_finished_one |= rung == climber.asked == self._top
        if loss < self._lowest[rung]:
            self._lowest[rung] = loss
            if rung == self._top:
                self._leader = climber

    def is_gaining(self, climber: Climber) -> bool:
        """Say whether it is a wild card that is nearer to its rung's best than on the one below."""
        losses = self._losses[climber]
        rung = climber.heard
        if climber not in self._cards or rung - 1 not in losses:
            return False
        return losses[rung] - self._lowest[rung] < losses[rung - 1] - self._lowest[rung - 1]

    def due(self, lowest_rung: Rung) -> Climber | None:
        """Return the next wild card, if it is time for one. The search first finishes a trial."""
        is_running = any(card.is_running for card in self._cards)
        if is_running or not (self._has_finished_one and self._first):
            return None
        if self._leader in self._cards:
            share = 1 - SHARE
            like = self._losses[self._leader][0]
        else:
            share = SHARE
            like = median(self._first)
        if self._cost_of_cards >= share * self._cost:
            return None
        stopped = (c for c in lowest_rung.ranking() if c.has_stopped_at(0) and not c.is_stalled)
        return min(stopped, key=lambda each: abs(self._losses[each][0] - like), default=None)

    def add(self, climber: Climber) -> None:
        self._cards.add(climber)
