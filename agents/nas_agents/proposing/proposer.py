"""What a proposing agent keeps for a batch of searches."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from nas_agents.base import Problem
from nas_gym.kernels.jit import Array, flags
from nas_gym.levels import Fidelity
from nas_gym.space import INVALID, Space


class Proposer(ABC):
    """The state of a batch of searches, a row for each. Results may come in any order."""

    @abstractmethod
    def ask(self, active: Array) -> Array:
        """Return a row of choices for each search.

        Args:
            active: A mask of the searches whose rows will be used.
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


@dataclass
class Translated(Proposer):
    """Changes another's proposals on their way out, and the scored choices on their way back."""

    inner: Proposer
    outward: Callable[[Array, Array], Array]  # It gets the choices, and the mask of active rows.
    inward: Callable[[Array], Array] = np.asarray

    def ask(self, active: Array) -> Array:
        return self.outward(self.inner.ask(active), active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self.inner.tell(reward, info | {"choices": self.inward(info["choices"])})

    def note(self) -> Any:
        return self.inner.note()

    def recall(self, note: Any) -> None:
        self.inner.recall(note)


class InFull(Translated):
    """Hides the fidelity from another, whose proposals are all trained in full.

    It hears of no shorter training, such as a past run's. It would take that score for a final
    one, and would never propose that architecture.
    """

    def __init__(self, inner: Proposer, fidelity: Fidelity) -> None:
        super().__init__(inner, lambda rows, _: fidelity.in_full(rows), fidelity.architectures)
        self._fidelity = fidelity

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        is_shorter = self._fidelity.level(info["choices"]) < self._fidelity.full
        # A result that was not asked for comes to every search of a batch at once.
        if not (is_shorter & info["evaluated"]).any():
            super().tell(reward, info)


def repaired(space: Space, streams: Array, choices: Array, rows: Array) -> Array:
    """Return a copy in which those rows obey the space's masks. A valid row stays as it is."""
    choices = np.array(choices, np.int64)
    keys = np.empty(len(choices), np.int64)
    space.identify(choices, flags(rows), keys)  # This is far quicker than a mask for each choice.
    space.repair(streams, rows & (keys == INVALID), choices)
    return choices


class OneSearch(Protocol):
    """The state of an agent in one search."""

    def ask(self) -> Array:
        """Return the next choices."""

    def tell(self, choices: Array, result: Array) -> None:
        """Learn from a result that is not from the cache. It is a row of the goal's losses."""


class EachRow(Proposer):
    """Asks and tells an object for each search."""

    def __init__(self, problem: Problem, searches: Sequence[OneSearch]) -> None:
        self._problem = problem
        self._searches = list(searches)
        self._choices = np.zeros((len(searches), len(problem.space.sizes)), np.int64)

    def ask(self, active: Array) -> Array:
        for row in np.flatnonzero(active):
            self._choices[row] = self._searches[row].ask()
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        losses = self._losses(reward, info)
        for row in np.flatnonzero(info["evaluated"] & ~info["cached"]):
            self._searches[row].tell(info["choices"][row], losses[row])

    def _losses(self, reward: Array, info: dict[str, Any]) -> Array:
        """The score tells more than the reward of a result over a limit. But a wrapper may have
        changed the reward, and then that is what the user wants raised."""
        goal = self._problem.goal
        losses = goal.losses(info["score"], info["metrics"]) if goal else -reward[:, None]
        if self._problem.shaped and not goal.objectives:
            losses[:, 0] = -reward
        return np.where(info["valid"][:, None] & np.isfinite(losses), losses, np.inf)


class OnOneThread(EachRow):
    """For searches that multiply small matrices."""

    def ask(self, active: Array) -> Array:
        with one_thread():
            return super().ask(active)


@contextmanager
def one_thread() -> Iterator[None]:
    """Small matrices multiply faster on one thread, and give the same sums on any machine."""
    threads = {library: library.num_threads for library in _blas()}
    try:
        for library in threads:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in threads.items():
            library.set_num_threads(count)


@functools.cache
def _blas() -> Any:
    """Return the libraries themselves, since a controller's `limit` takes 50 microseconds."""
    return ThreadpoolController().select(user_api="blas").lib_controllers
