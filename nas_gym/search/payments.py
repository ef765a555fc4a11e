"""The charging rule for a training that carries on from one fidelity to the next."""

from collections.abc import Hashable


class Payments:
    """What one search has paid. Carrying on costs what it adds, and an earlier level is free."""

    def __init__(self) -> None:
        # By architecture: the level that it has reached, and the cost up to there.
        self._paid: dict[Hashable, tuple[int, float]] = {}

    def price(self, architecture: Hashable, level: int, total: float) -> float | None:
        """Return what a result adds to the bill, or None if its level has been paid for.

        `total` is the cost of the whole training up to that level.
        """
        reached, paid = self._paid.get(architecture, (-1, 0.0))
        return max(total - paid, 0.0) if level > reached else None

    def pay(self, architecture: Hashable, level: int, total: float) -> float | None:
        """Return the `price`, and note that it has been paid."""
        price = self.price(architecture, level, total)
        if price is not None:
            _, paid = self._paid.get(architecture, (-1, 0.0))
            self._paid[architecture] = (level, max(total, paid))
        return price
