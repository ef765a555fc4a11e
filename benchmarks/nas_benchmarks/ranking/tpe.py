"""Optuna's samplers as agents, so that they run under the same cache and budget as ours."""

import warnings
from importlib.metadata import version
from typing import Any

import numpy as np

from nas_agents.base import Agent, Problem, problem_of
from nas_gym.choices import FEW
from nas_gym.errors import require_extra
from nas_gym.space import INVALID, Space

_REDRAWS = 1000


class TPE(Agent):
    """Optuna's sampler with its defaults, which sees each value of a choice by its rank.

    Left alone on a table, TPE can repeat one row for thousands of trials. So a proposal that is
    repeated or invalid is changed until it is new, and TPE is told of what was really scored.
    """

    name = "tpe"
    reductions = ("bandit",)

    def notes(self, problem: Problem) -> dict[str, Any]:
        require_extra(f"the agent {self.name}", "optuna", "optuna")
        return {"optuna": version("optuna")}

    def sampler(self, seed: int) -> Any:
        import optuna

        return optuna.samplers.TPESampler(seed=seed)

    def search(self, env: Any, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = problem_of(env).space
        distributions = map(_distribution, space.sizes, space.ordered)
        choices = dict(zip(space.names, distributions, strict=True))
        offsets = space.offsets[:-1]
        rng = np.random.default_rng(seed)
        seen = {INVALID}
        with warnings.catch_warnings(action="ignore"):
            study = optuna.create_study(direction="maximize", sampler=self.sampler(seed))
            while True:
                trial = study.ask(choices)
                ranks = [round(trial.params[name]) for name in choices]
                proposed = space.by_rank[offsets + ranks].tolist()
                action = _made_new(proposed, space, seen, rng)
                _, reward, _, _, info = env.step(action)
                if info["stop"]:
                    return
                if action == proposed:
                    study.tell(trial, reward)
                    continue
                study.tell(trial, state=optuna.trial.TrialState.FAIL)  # The sampler ignores those.
                scored = dict(zip(choices, space.ranks[offsets + action].tolist(), strict=True))
                study.add_trial(
                    optuna.create_trial(params=scored, distributions=choices, value=reward)
                )


class GPSampler(TPE):
    """Optuna's Gaussian process with its defaults, which needs PyTorch."""

    name = "optuna-gp"

    def notes(self, problem: Problem) -> dict[str, Any]:
        require_extra("the agent optuna-gp", "torch", "torch")
        return super().notes(problem)

    def sampler(self, seed: int) -> Any:
        import optuna

        return optuna.samplers.GPSampler(seed=seed)


def _made_new(
    proposed: list[int], space: Space, seen: set[int], rng: np.random.Generator
) -> list[int]:
    """Redraw one choice after another until the architecture is not in `seen`, and add it."""
    choices = np.array([proposed])
    for _ in range(_REDRAWS):
        if (key := space.keys(choices).item()) not in seen:
            seen.add(key)
            break
        c = rng.integers(len(proposed))
        choices[0, c] = rng.integers(space.sizes[c])
    found: list[int] = space.snapped(choices)[0].tolist()
    return found


def _distribution(size: int, is_ordered: bool) -> Any:
    """Return Optuna's description of the ranks of a choice's values."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if not is_ordered:
        return CategoricalDistribution(range(size))
    kind = FloatDistribution if size > FEW else IntDistribution
    return kind(0, int(size) - 1)
