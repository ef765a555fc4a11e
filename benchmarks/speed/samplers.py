"""Optuna's TPE and Gaussian process samplers as agents. From this folder:

nas-gym reproduce leaderboard --set agents=bayes,samplers:TPE,samplers:GP
"""

import warnings
from typing import Any

import optuna

from nas_agents import Agent


class TPE(Agent):
    """With its defaults. As for every agent, a repeat is answered from the cache for free."""

    reductions = ("bandit",)

    def sampler(self, seed: int) -> Any:
        return optuna.samplers.TPESampler(seed=seed)

    def search(self, env: Any, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            study = optuna.create_study(direction="maximize", sampler=self.sampler(seed))
            sizes = env.action_space.nvec.tolist()
            while True:
                trial = study.ask()
                action = [trial.suggest_categorical(str(c), range(n)) for c, n in enumerate(sizes)]
                study.tell(trial, env.step(action)[1])


class GP(TPE):
    def sampler(self, seed: int) -> Any:
        return optuna.samplers.GPSampler(seed=seed)
