"""The clock of a search."""

from typing import Any

from nas_gym.kernels.jit import clock


class Clock:
    """Counts seconds from its first reading, and leaves compilation out."""

    def __init__(self) -> None:
        self._zero: float | None = None
        self.reading = 0.0
        self._held = False

    def read(self) -> float:
        if self._zero is None:
            self._zero = clock() - self.reading
        if not self._held:
            self.reading = clock() - self._zero
        return self.reading

    def hold(self, seconds: float) -> None:
        """Stand still at that time, to replay or simulate a search."""
        self.reading = seconds
        self._held = True

    def run_on(self) -> None:
        self._zero = None
        self._held = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy runs on from the last reading, since another process has another zero."""
        return self.__dict__ | {"_zero": None}
