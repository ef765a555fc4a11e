"""What an objective's function gets as its argument `trial`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from nas_gym.errors import ArgumentError


class RunningTrial:
    """The trial that an objective's function is running.

    Attributes:
        seed: It depends only on the search's seed and the trial's values.
    """

    def __init__(self, seed: int, folder: str, report: Callable[[Any], bool] | None = None) -> None:
        self.seed = seed
        self._folder = Path(folder)
        self._report = report

    def __repr__(self) -> str:
        return f"<RunningTrial with seed {self.seed}>"

    @property
    def folder(self) -> Path:
        """This trial's own place for weights and logs, which is made on first use.

        A trial that runs again, as after a kill, finds there what it left.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder

    def report(self, result: Any) -> bool:
        """Give the result of an epoch, and return whether to train another.

        It waits until the agent has decided. After the last epoch it returns False, and a further
        report is refused.

        Args:
            result: A score or a dictionary, as an objective's function would return it.
        """
        if self._report is None:
            raise ArgumentError(
                "trial.report needs an Objective with epochs=N, and a function that does not yield"
            )
        return self._report(result)
