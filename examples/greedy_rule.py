"""The yardstick for a trained policy: always try the candidate that is best on one feature.

nas-gym compare NBGraph-v0 --agents greedy_rule:Greedy,meta-rl --queries 50
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from nas_agents import PolicyAgent
from nas_benchmarks import compare, seed_frame
from nas_gym.meta.features import FEATURES


def greedy(feature: str) -> Callable[[Any], Any]:
    column = FEATURES.index(feature)
    return lambda observations: observations[:, :, column].argmax(1)


class Greedy(PolicyAgent):
    """By default, on the feature that does best on the tasks that `meta-rl` was designed on."""

    name = "greedy"

    def __init__(self, feature: str = "nearby results") -> None:
        super().__init__(greedy(feature), gym.make("LearnToSearch-v1"))


if __name__ == "__main__":
    results = compare("NBGraph-v0", [Greedy(), "meta-rl"], queries=50, seeds=30)
    print(seed_frame(results).groupby("agent").regret.mean())
