"""Your own agent against the baselines. From this folder, the command line can enter it too:

nas-gym compare CountSeq-v0 --agents own_agent:HillClimber,evolution
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nas_agents import Agent
from nas_benchmarks import compare


class HillClimber(Agent):
    """Redraw a few choices, and keep the change if it is no worse."""

    reductions = ("bandit",)

    @dataclass
    class Settings:
        changes: int = 1

    def search(self, env: Any, seed: int) -> None:
        rng, sizes = np.random.default_rng(seed), env.action_space.nvec
        changes = self.settings(env).changes
        best, best_reward = rng.integers(sizes), -np.inf
        _, info = env.reset(seed=seed)
        while not info["stop"]:
            action, places = best.copy(), rng.integers(len(sizes), size=changes)
            action[places] = rng.integers(sizes[places])
            _, reward, _, _, info = env.step(action)
            if reward >= best_reward:
                best, best_reward = action, reward


if __name__ == "__main__":
    results = compare("CountSeq-v0", [HillClimber(), "random", "evolution"], seeds=5, queries=500)
    for agent, records in results.records.items():
        print(f"{agent:<12} {np.mean([record.score or 0 for record in records]):.3f}")
