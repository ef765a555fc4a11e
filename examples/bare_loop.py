"""Your own loop, charged and recorded as the baselines are."""

import gymnasium as gym

from nas_gym.wrappers import wrap_search

env = wrap_search(gym.make("nas_gym:NBGraph-v0", dataset="cora"), queries=100)
env.reset(seed=0)
env.action_space.seed(0)
while not env.search.stopped:
    observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()

record = env.search.record()
print(f"validation {record.score:.4f}, test {record.test:.4f}, after {record.queries} queries")
