"""A trial of an architecture that is really trained, and how it ended."""

import math
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Trial(NamedTuple):
    choices: list[int]
    seed: int
    beat: float = -math.inf  # The weights are wanted back only if the score is above this.


@dataclass(frozen=True)
class Outcome:
    score: float = math.nan  # NaN if the trial failed, and then `fault` says why.
    cost: float = 1.0
    test: float = math.nan
    fault: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    model: bytes | None = None

    def notes(self) -> dict[str, Any]:
        """What a record keeps of a trial, besides its scores."""
        return {"fault": self.fault, **self.details}


@dataclass(frozen=True)
class Attempt:
    """A trainer whose errors become failed outcomes, and whose trials are timed."""

    trainer: Callable[[Trial], Outcome]

    def __call__(self, trial: Trial) -> Outcome:
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            outcome = self.trainer(trial)
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cause = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
            cause += f": {' '.join(str(error).split())[:500]}" if str(error) else ""
            outcome = Outcome(fault=f"{cause} ({frame.filename}, line {frame.lineno})")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        return replace(outcome, details={**outcome.details, "wall_time": wall, "cpu_time": cpu})
