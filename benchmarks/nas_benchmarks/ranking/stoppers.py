"""Rows of the track with learning curves: a rule of thumb, Syne Tune's ASHA, and our best."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from nas_agents.asha import ASHA, check_curves
from nas_agents.base import Agent, Problem, problem_of
from nas_agents.gp.candidates import Sampler
from nas_benchmarks.rows import check_installed
from nas_gym import ArgumentError
from nas_gym.kernels.jit import Array

_FINISHED = 3
_DRAWS = 256


class ASHAWithBayes(ASHA):
    name = "asha-bayes"

    @dataclass(frozen=True)
    class Settings(ASHA.Settings):
        proposals: str = "bayes"


def _new_architectures(problem: Problem, seed: int) -> Iterator[Array]:
    """Yield uniform architectures, each once, while more can be found."""
    space = problem.space.without_fidelity
    sampler = Sampler(space, np.random.default_rng(seed), _DRAWS)
    while len(unseen := sampler.unseen(sampler.uniform(_DRAWS))):
        sampler.exclude(space.keys(unseen))
        yield from unseen


class BestThree(Agent):
    """One epoch each, until the cost of three mean trainings is left. Then the best train in full,
    one after another, for as long as the budget lasts."""

    name = "best-three"
    reductions = ("bandit",)

    def notes(self, problem: Problem) -> dict[str, Any]:
        check_curves(self.name, problem)
        return {}

    def search(self, env: Any, seed: int) -> None:
        problem = problem_of(env)
        if "cost" not in problem.budget or not problem.queries:
            raise ArgumentError(f"the agent {self.name} needs a budget of cost")
        fidelity = problem.space.fidelity
        left = problem.budget["cost"] * (1 - _FINISHED / problem.queries)
        screened = []
        env.reset(seed=seed)
        for architecture in _new_architectures(problem, seed):
            _, reward, _, _, info = env.step(fidelity.at(architecture, fidelity.shortest))
            screened.append((-reward, architecture.tolist()))
            left -= info["cost"]
            if left <= 0:
                break
        for _, best in sorted(screened, key=lambda entry: entry[0]):
            env.step(fidelity.in_full(best))


class SyneTuneASHA(Agent):
    """Syne Tune's ASHA with its defaults, on one worker, and with no architecture drawn twice.

    It is told only the epochs at which it decides something, which changes none of its decisions.
    """

    name = "syne-tune-asha"
    reductions = ("bandit",)

    def notes(self, problem: Problem) -> dict[str, Any]:
        check_curves(self.name, problem)
        check_installed("syne-tune-asha")
        return {"syne-tune": version("syne-tune")}

    def search(self, env: Any, seed: int) -> None:
        from syne_tune.backend.trial_status import Trial
        from syne_tune.config_space import uniform
        from syne_tune.optimizer import baselines

        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        problem = problem_of(env)
        fidelity = problem.space.fidelity
        last = int(fidelity.levels[-1])
        scheduler = baselines.ASHA(
            {"unused": uniform(0, 1)}, "score", "epoch", last, problem.minimise, seed
        )
        epochs = [*sorted(epoch for epoch, _ in scheduler.brackets[0].rungs), last]
        env.reset(seed=seed)
        for number, architecture in zip(itertools.count(), _new_architectures(problem, seed)):
            trial = Trial(number, {"unused": 0.0}, None)
            scheduler.on_trial_add(trial)
            for epoch in epochs:
                level = np.searchsorted(fidelity.levels, epoch).clip(max=fidelity.full)
                info = env.step(fidelity.at(architecture, level))[-1]
                result = {"score": float(info["score"]), "epoch": epoch}
                if not info["valid"] or scheduler.on_trial_result(trial, result) == "STOP":
                    break
