"""Evo-NAS: regularized evolution whose mutations an RNN controller draws (Evo-NAS paper, 4).

parent   = the winner of a tournament
child[c] = parent[c] with probability `keep`, and else a draw from the controller, given child[:c]
The controller learns from every result, as `pqt` or `reinforce` does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from nas_agents.base import Problem, problem_of
from nas_agents.breeding import Population, PopulationSettings
from nas_agents.neural.controller import Controller, controllers_that_fit
from nas_agents.neural.learning import Baseline
from nas_agents.neural.ordered import binned
from nas_agents.pqt import ON_TEXT, QueueSettings, QueueTrainer
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.reinforce import PolicyGradientTrainer
from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.space import Space


@dataclass(frozen=True)
class HybridSettings(QueueSettings, PopulationSettings):
    trainer: str = "pqt"  # Or "reinforce".
    learning_rate: float = 1e-4
    entropy: float = 0.2
    top: float = 0.2
    scale: bool = True

    def __post_init__(self) -> None:
        QueueSettings.__post_init__(self)
        PopulationSettings.__post_init__(self)
        checks.one_of("trainer", self.trainer, ("pqt", "reinforce"))


class EvoNAS(ProposingAgent[HybridSettings]):
    """Evolution, with mutations drawn from a learning controller."""

    name = "evo-nas"
    keeps_arrays = False
    Settings = HybridSettings
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "default": {},
        "evo-nas-text": {**ON_TEXT, "keep": 0.5},
    }

    def searches_at_once(self, env: Any) -> int:
        settings = self.settings(env)
        space = problem_of(env).space
        return min(controllers_that_fit(space, settings.hidden), settings.searches_that_fit(space))

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: HybridSettings
    ) -> Proposer:
        return binned(problem.space, settings.bins, seeds, lambda s: _Hybrid(s, seeds, settings))


class _Hybrid(Proposer):
    def __init__(self, space: Space, seeds: Sequence[int], settings: HybridSettings) -> None:
        self._population = Population(space, seeds, settings)
        self._controller = Controller(space, seeds, settings)
        self._trainer: Proposer
        if settings.trainer == "pqt":
            self._trainer = QueueTrainer(self._controller, len(space.sizes), seeds, settings)
        else:
            self._trainer = PolicyGradientTrainer(self._controller, Baseline(len(seeds), settings))

    def ask(self, active: Array) -> Array:
        population = self._population
        population.select(active)
        self._controller.resample(population.parents, population.choices, population.redraw_mask())
        return population.choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._population.add(info["valid"], info["choices"], reward)
        self._trainer.tell(reward, info)
