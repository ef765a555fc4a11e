"""A function that reports its epochs to a callback, as a generator of their results."""

import contextvars
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

Report = Callable[[Any], bool]
_REPORTED, _RETURNED, _RAISED = range(3)


class _Stopped(BaseException):
    """Ends a function that was told to stop, and went on. Its own handlers let this through."""


class _Trainer(threading.Thread):
    """It runs only while the generator waits for it, so the two never run side by side."""

    def __init__(self, function: Callable[[Report], Any], epochs: int) -> None:
        super().__init__(name="trial", daemon=True)
        self._function = function
        self._variables = contextvars.copy_context()
        self._epochs_left = epochs
        self._told_to_stop = False
        self.events: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self.answers: SimpleQueue[bool] = SimpleQueue()

    def run(self) -> None:
        try:
            self.events.put((_RETURNED, self._variables.run(self._function, self._report)))
        except BaseException as error:
            self.events.put((_RAISED, error))

    def _report(self, result: Any) -> bool:
        if self._told_to_stop:
            raise _Stopped
        if not self._epochs_left:
            return False
        self._epochs_left -= 1
        self.events.put((_REPORTED, result))
        self._told_to_stop = not self.answers.get()
        return not self._told_to_stop and self._epochs_left > 0


def reported_epochs(function: Callable[[Report], Any], epochs: int) -> Iterator[Any]:
    """Yield what the function reports. Closing this tells it to stop, and waits until it has."""
    trainer = _Trainer(function, epochs)
    trainer.start()
    try:
        while (event := trainer.events.get())[0] == _REPORTED:
            yield event[1]
            trainer.answers.put(True)
    except BaseException as cause:
        trainer.answers.put(False)
        if isinstance(cause, GeneratorExit):  # After Ctrl-C, nobody waits for the epoch to end.
            trainer.join()
        raise
    kind, value = event
    if kind == _RAISED:
        raise value
    if isinstance(value, Iterator):  # It only hands on to a generator.
        yield from value
