"""MaskablePPO learns what to try and how long to train it, on made-up curves. Needs sb3.

python examples/stopping_policy.py [STEPS] [DOWNLOADS]

With a folder of the benchmarks' files, the policy also enters the leaderboard of real curves.
"""

import sys
from typing import Any

import gymnasium as gym
from sb3_contrib import MaskablePPO

from nas_agents import PolicyAgent
from nas_benchmarks import leaderboard, seed_frame, suite
from nas_gym.sb3 import EditorPolicy, SearchVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1_500_000
curves = {"multi_fidelity": True}
tasks = [("Generated-v0", curves)]
envs = SearchVecEnv(
    gym.make_vec("LearnToSearch-v1", 128, reduction="editor", tasks=tasks, cost=250)
)
model = MaskablePPO(
    EditorPolicy,
    envs,
    3e-3,
    n_steps=64,
    batch_size=1024,
    n_epochs=1,
    gamma=0.998,
    ent_coef=0.003,
    seed=0,
)
untrained = PolicyAgent(model, envs)
model.learn(steps)
model.save("stopping_policy")

agents: dict[str, Any] = {"mine": PolicyAgent(model, envs), "untrained": untrained}
agents |= {name: name for name in ("asha", "best-three", "random")}
count = 60 if steps > 10_000 else 2
unseen = [("Generated-v0", curves | {"dataset": ",".join(map(str, range(count)))})]
results = suite(unseen, agents, cost=250, seeds=1)
print(seed_frame(results).groupby("agent")["regret"].agg(["mean", "sem"]))
if len(sys.argv) > 2:
    print(leaderboard({"mine": agents["mine"]}, track="curves", seeds=3, downloads=sys.argv[2]))
