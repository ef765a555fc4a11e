"""PPO learns to search on made-up tasks, and then meets our agents on real ones. Needs sb3.

python examples/search_policy_sb3.py [STEPS]
"""

import sys
from typing import Any

import gymnasium as gym
from stable_baselines3 import PPO

from nas_agents import PolicyAgent
from nas_benchmarks import seed_frame, suite
from nas_gym.sb3 import CandidatePolicy, SearchVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 600_000
envs = SearchVecEnv(gym.make_vec("LearnToSearch-v1", 128, tasks=["Generated-v0"], queries=50))
model = PPO(CandidatePolicy, envs, 2e-3, n_steps=50, batch_size=640, n_epochs=1, seed=0)
model.learn(steps)

agents: dict[str, Any] = {
    "mine": PolicyAgent(model, envs),
    "evolution": "evolution",
    "meta-rl": "meta-rl",
}
real = [("NBGraph-v0", {"dataset": "pubmed,cs,photo"})]
results = suite(real, agents, queries=50, seeds=100 if steps > 10_000 else 2)
print(seed_frame(results).pivot_table("regret", "agent", "benchmark"))
