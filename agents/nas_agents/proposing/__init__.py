"""Agents that propose whole architectures: many searches in step, or one by ask and tell."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import gymnasium
import numpy as np

from nas_agents.base import Envs, Problem, S, VectorAgent, problem_of, search_of
from nas_agents.proposing.exchange import Exchange
from nas_agents.proposing.proposer import InFull, Proposer, Translated, repaired
from nas_agents.proposing.searcher import Proposal, ScoredOutside, Searcher, outside_search
from nas_gym import Objective, checks
from nas_gym.choices import checked_choices
from nas_gym.env import NASEnv
from nas_gym.kernels.streams import seed_streams
from nas_gym.space import Space

__all__ = ["Proposal", "Proposer", "ProposingAgent", "Searcher"]


class ProposingAgent(VectorAgent[S]):
    """Write `proposer`, and the agent runs in batches, by ask and tell, and on parallel workers."""

    reductions: ClassVar[Sequence[str]] = ("bandit",)
    keeps_arrays: ClassVar[bool] = True
    knows_fidelity: bool = False  # If not, it never sees that choice, and trains in full.

    @abstractmethod
    def proposer(self, problem: Problem, seeds: Sequence[int], settings: S) -> Proposer:
        """Return the state of a search for each seed.

        Args:
            problem: What is being searched.
            seeds: The seed of each search.
            settings: The agent's `Settings`, with the preset applied.
        """

    def proposer_for(self, problem: Problem, seeds: Sequence[int]) -> Proposer:
        """Return the `proposer` under the settings in force, held to the space's masks."""
        settings = self.settings(problem)
        space = problem.space if self.knows_fidelity else problem.space.without_fidelity
        proposer = self.proposer(replace(problem, space=space), seeds, settings)
        if space.has_masks:
            proposer = Translated(proposer, partial(repaired, space, seed_streams(seeds, "masks")))
        return proposer if space is problem.space else InFull(proposer, problem.space.fidelity)

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        self.search_from((), envs, seeds)

    def search_from(self, first: Iterable[list[int]], envs: Envs, seeds: Sequence[int]) -> None:
        """Run the searches of `search_batch`, after hearing of those architectures in each."""
        proposer = self.proposer_for(problem_of(envs), seeds)
        search = search_of(envs)
        envs.reset(seed=list(seeds))  # type: ignore[arg-type]
        for choices in first:
            if not search.stopped:
                _, reward, _, _, info = envs.step(np.tile(choices, (len(seeds), 1)))
                proposer.recall(None)
                proposer.tell(reward, info)
        while not search.stopped:
            _, reward, _, _, info = envs.step(proposer.ask(search.active))
            proposer.tell(reward, info)

    def start(self, space: Any, seed: int = 0) -> Searcher:
        """Begin a search whose trials the caller runs, through `ask` and `tell`.

        Args:
            space: A dictionary of choices, a `Space`, an `Objective` or a bandit environment.
                Defaults that follow the budget take it from `wrap_search`, or else assume 100.
            seed: The same seed and results give the same proposals.
        """
        seed = checks.integer("seed", seed, 0, checks.MAX_SEED)
        env = _environment_of(space)
        problem = replace(problem_of(env), shaped=False)

        def begin(agents_seed: int) -> Exchange:
            search, rewards = outside_search(env.unwrapped.episodes, self._label, seed)
            return Exchange(
                problem.space, self.proposer_for(problem, [agents_seed]), search, rewards
            )

        return Searcher(problem, begin, seed)


def _environment_of(space: Any) -> Any:
    if isinstance(space, Mapping):
        space = Space(checked_choices(space), merge_repeats=True)
    if isinstance(space, Space):
        return NASEnv(ScoredOutside(space))
    env = gymnasium.make(space.spec) if isinstance(space, Objective) else space
    if getattr(getattr(env, "unwrapped", None), "reduction", None) != "bandit":
        accepted = "a dictionary of choices, an Objective or a bandit environment"
        checks.refuse("space", accepted, space)
    return env
