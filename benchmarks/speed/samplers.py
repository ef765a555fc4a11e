"""Optuna's TPE and Gaussian process samplers as agents. From this folder:

nas-gym reproduce leaderboard --set agents=bayes,samplers:TPE,samplers:GP
"""

from typing import Any

import optuna

from nas_benchmarks.ranking.tpe import TPE

__all__ = ["GP", "TPE"]


class GP(TPE):
    name = "gp"

    def sampler(self, seed: int) -> Any:
        return optuna.samplers.GPSampler(seed=seed)
