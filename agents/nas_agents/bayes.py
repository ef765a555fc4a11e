"""Bayesian optimisation. A Gaussian process models the results so far, and the next proposal is

    the candidate x with the most  E[gain from x] * P(x meets each limit).

The gain is the improvement on the best score, or with several objectives the hypervolume that x
adds to the front. Candidates are uniform samples, and changes to the best architectures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nas_agents.base import Problem
from nas_agents.gp.candidates import encoding_of
from nas_agents.gp.optimiser import Optimiser, OptimiserSettings, Table
from nas_agents.gp.screening import ScreeningOptimiser
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.proposer import OnOneThread
from nas_agents.transfer import folder
from nas_agents.transfer.guided import Guided, most_improvement

WHOLE = 5  # A table is scored whole if it has at most this many times `candidates` rows.


class Bayes(ProposingAgent["Bayes.Settings"]):
    """Bayesian optimisation with a Gaussian process, for when evaluations are dear."""

    name = "bayes"
    keeps_arrays = False
    most_at_once = 32
    knows_objectives = True

    @dataclass(frozen=True)
    class Settings(OptimiserSettings):
        trained: str | None = None  # A folder made by nas-gym train, which gives it a prior.

        def __post_init__(self) -> None:
            folder.check_setting(self.trained)
            super().__post_init__()

    def notes(self, problem: Problem) -> dict[str, Any]:
        trained = self._given.get("trained")
        return folder.notes(self.name, trained, problem) if trained else {}

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "Bayes.Settings"
    ) -> Proposer:
        if settings.trained:

            def plain(seed: int) -> Proposer:
                return self.proposer(problem, [seed], replace(settings, trained=None))

            trained = folder.load(self.name, settings.trained)
            return Guided(trained, problem.space, seeds, most_improvement, plain)
        return OnOneThread(problem, optimisers(problem, seeds, settings))


def optimisers(problem: Problem, seeds: Sequence[int], settings: Bayes.Settings) -> list[Optimiser]:
    """Return a search for each seed. They share what follows from the space alone."""
    known = problem.known
    if known and known.slow:
        encode = encoding_of(known.space, known)
        unlimited = replace(problem, space=known.space, known=None)
        return [
            ScreeningOptimiser(unlimited, seed, settings, encode, known, problem.space)
            for seed in seeds
        ]
    space = problem.space
    encode = encoding_of(space, known)
    table = None
    if (listed := space.listed()) is not None and len(listed) <= WHOLE * settings.candidates:
        choices = listed.astype(np.int64)
        table = Table(choices, space.keys(choices), encode(choices))
    return [Optimiser(problem, seed, settings, encode, table) for seed in seeds]
