"""What an agent must know of a LearnToSearch environment, to search as a policy did there."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Terms(NamedTuple):
    """An environment's `terms`. They hold no score, and can be sent from a subprocess."""

    reduction: str  # "candidates" or "editor" in LearnToSearch-v1, and "bandit" in v0.
    queries: int
    sources: Sequence[Mapping[str, Any]]  # Of its tasks, as `Problem.source`.
    candidates: int | None = None
    with_trials: bool = False
    choices: Mapping[str, Sequence[Any]] | None = None  # Of v0's one space.
    cost: float | None = None  # The budget, if its tasks have learning curves.
