"""Where `bayes` puts its trials when it has more to weigh than the score."""

import gymnasium as gym
import numpy as np
import pytest

from nas_agents import make_agent
from nas_gym import Float, Objective
from nas_gym.wrappers import wrap_search

CHOICES = {"dropout": Float(0, 0.8)} | {f"block{k}": ["thin", "plain", "wide"] for k in range(6)}


def train(seed, dropout, **blocks):
    wide = list(blocks.values()).count("wide")
    noise = np.random.default_rng(seed).normal(0, 0.3)
    return {"score": 0.1 * wide - (dropout - 0.3) ** 2 + noise, "memory": 1 + wide}


@pytest.mark.parametrize("goal", [{"limit": "memory<=4"}, {"objectives": "score,memory"}])
def test_trials_do_not_pile_up_on_a_ranges_bounds(goal):
    dropouts = []
    for seed in range(3):
        env = gym.make(Objective(CHOICES, train).spec, **goal)
        env = wrap_search(env, queries=30, keep="evaluations")
        make_agent("bayes").search(env, seed)
        dropouts += env.search.record().to_frame()["dropout"].tolist()
    assert np.mean(abs(np.array(dropouts) - 0.4) > 0.395) < 0.06
