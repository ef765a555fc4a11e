"""MaskablePPO learns to search on made-up tasks, and is compared on real ones. Needs sb3.

python examples/search_policy_sb3.py [STEPS]
"""

import sys
from typing import Any

import gymnasium as gym
from sb3_contrib import MaskablePPO

from nas_agents import PolicyAgent
from nas_benchmarks import seed_frame, suite
from nas_gym.sb3 import EditorPolicy, SearchVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 600_000
tasks = [("Generated-v0", {"plateaus": 0.3})]
envs = SearchVecEnv(gym.make_vec("LearnToSearch-v1", 128, reduction="editor", tasks=tasks))
model = MaskablePPO(
    EditorPolicy, envs, 3e-3, n_steps=32, batch_size=512, n_epochs=1, ent_coef=0.01, seed=0
)
model.learn(steps)

agents: dict[str, Any] = {
    "mine": PolicyAgent(model, envs),
    "evolution": "evolution",
    "random": "random",
}
real = [("NBGraph-v0", {"dataset": "pubmed,cs,photo"})]
results = suite(real, agents, queries=50, seeds=100 if steps > 10_000 else 1)
print(seed_frame(results).pivot_table("regret", "agent", "benchmark"))
