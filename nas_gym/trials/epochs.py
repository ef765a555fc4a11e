"""The loop behind `trial.epochs`."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from nas_gym.errors import ArgumentError
from nas_gym.trials.results import plain_result

Report = Callable[[Any], bool]
_log = logging.getLogger(__name__)


class Stopped(BaseException):
    """Ends a function that was told to stop, and went on. Its own handlers let this through."""


class EpochLoop:
    """Stands between a training's reports and the search that waits for them.

    Within `epochs`, a result is held back until that pass of the loop has ended and is saved. So a
    checkpoint includes what follows the report, such as the step of a schedule.

    Attributes:
        is_replaying: Whether the latest result came from a checkpoint.
    """

    def __init__(self, hand_over: Report, trial_folder: str, epochs: int) -> None:
        self._hand_over = hand_over
        self._folder = Path(trial_folder)
        self._epochs = epochs
        self._has_begun = False
        self._is_in_pass = False
        self._held: list[Any] = []
        self.is_replaying = False

    def report(self, result: Any) -> bool:
        self._has_begun = True
        if not self._is_in_pass:
            return self._hand_over(result)
        if self._held:
            raise ArgumentError("a pass of trial.epochs gave two results: give one for each epoch")
        self._held.append(result)
        return True

    def finish(self) -> None:
        """Hand over the result of a pass that the function left, as by `break`."""
        if self._held:
            self._hand_over(self._held.pop())

    def epochs(self, frame: FrameType, objects: Sequence[object]) -> Iterator[int]:
        """`frame` is that of the function with the loop."""
        from nas_gym.trials.checkpoints import Checkpoints  # Most workers never need these.
        from nas_gym.trials.loop_variables import LoopVariables

        if self._has_begun:
            raise ArgumentError("a trial can have one loop over trial.epochs, with all its results")
        self._has_begun = True
        variables = LoopVariables(frame, objects)
        checkpoints = Checkpoints(self._folder, variables.kept)
        lost: list[str] = []
        results: list[dict[str, Any]] = []
        if checkpoint := checkpoints.latest(self._epochs):
            results = checkpoint.results
            self.is_replaying = True
            for result in results:
                if not self._hand_over(result):
                    raise Stopped
            self.is_replaying = False
            checkpoints.restore(checkpoint)
            del checkpoint  # It holds a copy of every weight.
        for epoch in range(len(results), self._epochs):
            self._is_in_pass = True
            yield epoch
            self._is_in_pass = False
            if not self._held:
                raise ArgumentError("a pass of trial.epochs gave no result: yield or report one")
            is_last = epoch == self._epochs - 1
            result = self._held.pop()
            if not lost and (lost := variables.changed()):
                _say_lost(lost[0])
            if not lost and (plain := plain_result(result)) is not None:
                results.append(plain)
                checkpoints.save(results, is_last)
            if not self._hand_over(result) and not is_last:
                raise Stopped


@functools.cache
def _say_lost(name: str) -> None:
    _log.warning(
        f"The loop over trial.epochs changes the variable {name!r}, which no checkpoint can "
        "restore, so a trial that is taken up later trains those epochs again. Put it in a "
        "dictionary, and give that to trial.epochs."
    )
