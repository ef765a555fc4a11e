"""A paper's claim, as the range in which it says that a measured quantity lies."""

import math
from dataclasses import dataclass

from nas_benchmarks.reporting.stats import Estimate


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str
    estimate: Estimate
    above: float = 0.0
    below: float = math.inf

    @property
    def verdict(self) -> str:
        """A claim holds if the whole interval is in its range, and fails if none of it is."""
        if self.estimate.low == self.estimate.high == self.above:
            return "inconclusive"  # Such as two agents that stopped before either had learnt.
        if self.above < self.estimate.low and self.estimate.high < self.below:
            return "holds"
        if self.estimate.high <= self.above or self.below <= self.estimate.low:
            return "does not hold"
        return "inconclusive"

    @property
    def figure(self) -> str:
        return self.estimate.text(digits=3)
