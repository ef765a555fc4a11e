"""Stable-Baselines3's SAC searches LCBench in the box reduction. Needs the sb3 extra.

python examples/box_sac.py [STEPS]
"""

import sys

import gymnasium as gym
from stable_baselines3 import SAC

from nas_gym.wrappers import wrap_search

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1500
for seed in range(3):
    env = wrap_search(gym.make("LCBench-v0", reduction="box"), proposals=steps, keep="proposals")
    network = {"net_arch": [64, 64]}
    model = SAC("MlpPolicy", env, 3e-3, ent_coef=0.003, policy_kwargs=network, seed=seed)
    model.learn(steps)
    scores = env.search.record().history["score"]
    first, last = scores[:100].mean(), scores[-100:].mean()
    print(
        f"Mean accuracy of the first 100 trials {first:.3g}, and of the last 100 trials {last:.3g}"
    )
