"""What a proposing agent keeps for a batch of searches."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array


class Proposer(ABC):
    """The state of a batch of searches, a row for each. Results may come in any order."""

    @abstractmethod
    def ask(self, active: Array) -> Array:
        """Return a row of choices for each search.

        Args:
            active: Flags the searches whose rows will be used.
        """

    @abstractmethod
    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        """Learn from a result for each search.

        Args:
            reward: Each search's reward.
            info: The `choices` that were scored, `evaluated`, `valid`, `cached`, `score` and
                `cost`, and what a limit or several objectives add.
        """

    def note(self) -> Any:
        """What `tell` needs to know of the last `ask`, if other calls come between the two."""
        return None

    def recall(self, note: Any) -> None:
        """Called before `tell`, with that note. It is None for a result that was not asked for."""
        return


class InFull(Proposer):
    """Adds the highest fidelity to the proposals of one that knows nothing of it."""

    def __init__(self, inner: Proposer, space: FidelitySpace) -> None:
        self._inner = inner
        self._space = space

    def ask(self, active: Array) -> Array:
        return self._space.in_full(np.asarray(self._inner.ask(active)))

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._inner.tell(reward, info | {"choices": self._space.architectures(info["choices"])})

    def note(self) -> Any:
        return self._inner.note()

    def recall(self, note: Any) -> None:
        self._inner.recall(note)
