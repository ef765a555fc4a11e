"""Evo-NAS: regularized evolution whose mutations an RNN controller draws (Evo-NAS paper, 4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nas_agents.base import base_of
from nas_agents.parts.controller import Controller, controllers_that_fit
from nas_agents.parts.learning import Baseline
from nas_agents.parts.population import (
    Population,
    PopulationSettings,
    flag_for_resampling,
    populations_that_fit,
)
from nas_agents.pqt import ON_TEXT, QueueSettings, QueueTrainer
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.reinforce import PolicyGradientTrainer
from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.space import Space


class EvoNAS(ProposingAgent):
    """Evolution, with mutations drawn from a learning controller."""

    name = "evo-nas"

    @dataclass(frozen=True)
    class Settings(QueueSettings, PopulationSettings):
        trainer: str = "pqt"  # Or "reinforce".
        learning_rate: float = 1e-4
        entropy: float = 0.2
        top: float = 0.2
        scale: bool = True

        def __post_init__(self) -> None:
            QueueSettings.__post_init__(self)
            PopulationSettings.__post_init__(self)
            checks.one_of("trainer", self.trainer, ("pqt", "reinforce"))

    def _defaults(self, base: Any) -> dict[str, Any]:
        return {**ON_TEXT, "keep": 0.5} if base.task_name == "text" else {}

    def searches_at_once(self, env: Any) -> int:
        settings, space = self.settings(env), base_of(env).search_space
        return min(
            controllers_that_fit(space, settings.hidden), populations_that_fit(space, settings)
        )

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        return _Hybrid(space, seeds, settings)


class _Hybrid(Proposer):
    def __init__(self, space: Space, seeds: Sequence[int], settings: EvoNAS.Settings) -> None:
        self._population = Population(space, seeds, settings)
        self._controller = Controller(space, seeds, settings)
        self._keep = float(settings.keep)
        self._redraw = np.zeros(self._population.choices.shape, np.bool_)
        self._trainer = (
            QueueTrainer(self._controller, len(space.sizes), seeds, settings)
            if settings.trainer == "pqt"
            else PolicyGradientTrainer(self._controller, Baseline(len(seeds), settings))
        )

    def ask(self, active: Array) -> Array:
        population = self._population
        population.select(active)
        flag_for_resampling(population.parents, self._keep, population.streams, self._redraw)
        self._controller.resample(population.parents, population.choices, self._redraw)
        return population.choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._population.add(info["valid"], info["choices"], reward)
        self._trainer.tell(reward, info)
