"""SMAC as an agent, so that it runs under the same cache and budget as ours."""

import logging
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nas_agents.base import Agent, Problem, problem_of, search_of
from nas_benchmarks.ranking.tpe import made_new
from nas_benchmarks.rows import check_installed
from nas_gym.space import INVALID, Space

_USUAL_TRIALS = 100  # SMAC's own default, from which it takes the size of its first design.


class SMAC(Agent):
    """SMAC's random forest with its defaults, which sees each value of a choice by its rank.

    As with TPE, a proposal that is repeated or invalid is changed until it is new.
    """

    name = "smac"
    reductions = ("bandit",)

    def notes(self, problem: Problem) -> dict[str, Any]:
        check_installed("smac")
        return {"smac": version("smac")}

    def search(self, env: Any, seed: int) -> None:
        logging.getLogger("smac").setLevel(logging.ERROR)
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            self._search(env, seed, _optimiser(problem_of(env), seed, Path(folder)))

    def _search(self, env: Any, seed: int, optimiser: Any) -> None:
        from ConfigSpace import Configuration
        from smac.main.exceptions import ConfigurationSpaceExhaustedException
        from smac.runhistory import TrialInfo, TrialValue

        fidelity = problem_of(env).space.fidelity
        space = problem_of(env).space.without_fidelity
        offsets = space.offsets[:-1]
        rng = np.random.default_rng(seed)
        seen = {INVALID}
        env.reset(seed=seed)
        while not search_of(env).stopped:
            try:
                trial = optimiser.ask()
            except (ConfigurationSpaceExhaustedException, StopIteration):
                return
            ranks = [trial.config[name] for name in space.names]
            proposed = space.by_rank[offsets + ranks].tolist()
            if (action := made_new(proposed, space, seen, rng)) is None:
                return
            if action != proposed:
                scored = zip(space.names, space.ranks[offsets + action].tolist(), strict=True)
                config = Configuration(optimiser.scenario.configspace, dict(scored))
                trial = TrialInfo(config, seed=trial.seed)
            reward = env.step(fidelity.in_full(action))[1]
            optimiser.tell(trial, TrialValue(cost=-float(reward)), save=False)


def _optimiser(problem: Problem, seed: int, folder: Path) -> Any:
    from smac import HyperparameterOptimizationFacade, Scenario

    scenario = Scenario(
        _configuration_space(problem.space.without_fidelity),
        output_directory=folder,
        deterministic=True,
        n_trials=problem.queries or _USUAL_TRIALS,
        seed=seed,
    )
    maximiser = HyperparameterOptimizationFacade.get_acquisition_maximizer(scenario)
    _sort_starts(maximiser._local_search)
    return HyperparameterOptimizationFacade(
        scenario, acquisition_maximizer=maximiser, logging_level=False, overwrite=True
    )


def _sort_starts(local_search: Any) -> None:
    """SMAC takes its starting points from a set, whose order differs from process to process."""
    in_any_order = local_search._get_initial_points
    local_search._get_initial_points = lambda *given: sorted(in_any_order(*given), key=repr)


def _configuration_space(space: Space) -> Any:
    from ConfigSpace import ConfigurationSpace

    choices = zip(space.names, space.sizes.tolist(), space.ordered, strict=True)
    return ConfigurationSpace(
        {
            name: (0, size - 1) if is_ordered and size > 1 else list(range(size))
            for name, size, is_ordered in choices
        }
    )
