"""Optuna's samplers as agents, so that they run under the same cache and budget as ours."""

import math
import warnings
from importlib.metadata import version
from typing import Any

import numpy as np

from nas_agents.asha import check_curves
from nas_agents.base import Agent, Problem, problem_of, search_of
from nas_benchmarks.rows import check_installed
from nas_gym.choices import FEW
from nas_gym.space import INVALID, Space

_REDRAWS = 1000
_REDUCTION = 3


class TPE(Agent):
    """Optuna's sampler with its defaults, which sees each value of a choice by its rank.

    Left alone on a table, TPE can repeat one row for thousands of trials. So a proposal that is
    repeated or invalid is changed until it is new, and TPE is told of what was really scored.
    """

    name = "tpe"
    reductions = ("bandit",)

    def notes(self, problem: Problem) -> dict[str, Any]:
        check_installed(self.name)
        return {"optuna": version("optuna")}

    def sampler(self, seed: int) -> Any:
        import optuna

        return optuna.samplers.TPESampler(seed=seed)

    def study(self, seed: int, space: Space) -> Any:
        import optuna

        return optuna.create_study(direction="maximize", sampler=self.sampler(seed))

    def search(self, env: Any, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = problem_of(env).space.without_fidelity
        distributions = map(_distribution, space.sizes, space.ordered)
        choices = dict(zip(space.names, distributions, strict=True))
        offsets = space.offsets[:-1]
        rng = np.random.default_rng(seed)
        seen = {INVALID}
        env.reset(seed=seed)
        with warnings.catch_warnings(action="ignore"):
            study = self.study(seed, problem_of(env).space)
            while not search_of(env).stopped:
                trial = study.ask(choices)
                ranks = [round(trial.params[name]) for name in choices]
                proposed = space.by_rank[offsets + ranks].tolist()
                if (action := made_new(proposed, space, seen, rng)) is None:
                    return
                if action != proposed:
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)  # The sampler ignores it.
                    scored = space.ranks[offsets + action].tolist()
                    study.enqueue_trial(dict(zip(choices, scored, strict=True)))
                    trial = study.ask(choices)
                self.train(env, action, trial)

    def train(self, env: Any, architecture: list[int], trial: Any) -> None:
        """Score an architecture, and tell the trial's study."""
        reward = env.step(problem_of(env).space.fidelity.in_full(architecture))[1]
        trial.study.tell(trial, reward)


class Hyperband(TPE):
    """TPE with Optuna's Hyperband pruner, both with their defaults.

    The pruner is told only the epochs at which it decides something, which changes no decision.
    """

    name = "tpe-hyperband"

    def notes(self, problem: Problem) -> dict[str, Any]:
        check_curves(self.name, problem)
        return super().notes(problem)

    def study(self, seed: int, space: Space) -> Any:
        import optuna

        self._fidelity = space.fidelity
        last = math.ceil(space.fidelity.levels[-1])
        self._epochs = [_REDUCTION**k for k in range(last.bit_length()) if _REDUCTION**k < last]
        return optuna.create_study(
            direction="maximize",
            sampler=self.sampler(seed),
            pruner=optuna.pruners.HyperbandPruner(1, last, _REDUCTION),
            study_name=str(seed),  # It decides each trial's bracket.
        )

    def train(self, env: Any, architecture: list[int], trial: Any) -> None:
        from optuna.trial import TrialState

        for epoch in self._epochs:
            level = np.searchsorted(self._fidelity.levels, epoch)
            _, reward, _, _, info = env.step(self._fidelity.at(architecture, level))
            trial.report(reward, epoch)
            if not info["valid"] or trial.should_prune():
                trial.study.tell(trial, state=TrialState.PRUNED)
                return
        super().train(env, architecture, trial)


class GPSampler(TPE):
    """Optuna's Gaussian process with its defaults, which needs PyTorch."""

    name = "optuna-gp"

    def sampler(self, seed: int) -> Any:
        import optuna

        return optuna.samplers.GPSampler(seed=seed)


def made_new(
    proposed: list[int], space: Space, seen: set[int], rng: np.random.Generator
) -> list[int] | None:
    """Redraw one choice after another until the architecture is not in `seen`, and add it.

    Return None if the space seems to be used up.
    """
    choices = np.array([proposed])
    for _ in range(_REDRAWS):
        if (key := space.keys(choices).item()) not in seen:
            seen.add(key)
            found: list[int] = space.snapped(choices)[0].tolist()
            return found
        c = rng.integers(len(proposed))
        choices[0, c] = rng.integers(space.sizes[c])
    return None


def _distribution(size: int, is_ordered: bool) -> Any:
    """Return Optuna's description of the ranks of a choice's values."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if not is_ordered:
        return CategoricalDistribution(range(size))
    kind = FloatDistribution if size > FEW else IntDistribution
    return kind(0, int(size) - 1)
