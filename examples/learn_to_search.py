"""PPO learns to search on some data sets, then meets random search on others. Needs the sb3 extra.

python examples/learn_to_search.py [--env HPOLib-v0] [--data FOLDER] [--steps N]
"""

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

from nas_gym.sb3 import SearchVecEnv

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="NB201-v0")
parser.add_argument("--data")
parser.add_argument("--steps", type=int, default=50_000)
options = parser.parse_args()
family: dict[str, Any] = {
    "env": options.env,
    "env_kwargs": {"data": options.data} if options.data else {},
}

names = sorted(gym.make("LearnToSearch-v0", **family).get_wrapper_attr("datasets"))
held_out = names[::3]
past = [name for name in names if name not in held_out]

envs = SearchVecEnv(gym.make_vec("LearnToSearch-v0", 100, datasets=past, **family))
model = PPO(
    "MlpPolicy", envs, 3e-3, n_steps=20, batch_size=500, n_epochs=4, gamma=1.0, seed=0, device="cpu"
).learn(options.steps)


def regret(dataset: str, act: Callable[[Any, Any], Any]) -> str:
    """Of 1,000 searches of ten trials, in percent of the data set's range, with a 95% interval."""
    searches = gym.make_vec("LearnToSearch-v0", 1000, datasets=[dataset], **family)
    observations, _ = searches.reset(seed=0)
    left = np.full(1000, 100.0)
    for _ in range(10):
        observations, rewards, *_ = searches.step(act(observations, searches))
        left -= 100 * rewards
    return f"{left.mean():.3f} ± {1.96 * left.std() / len(left) ** 0.5:.3f}"


for name in held_out:
    trained = regret(name, lambda observations, _: model.predict(observations)[0])
    uniform = regret(name, lambda _, searches: searches.action_space.sample())
    print(f"{name}: regret {trained} with PPO, {uniform} with random search")
