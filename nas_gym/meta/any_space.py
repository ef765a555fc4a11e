"""LearnToSearch-v1, as a single and as a native vector environment."""

from collections.abc import Sequence

from gymnasium.vector import AutoresetMode

from nas_gym import checks
from nas_gym.env import SingleEnv
from nas_gym.episodes.view import BaseEnv
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.meta.editor import SeenEditor
from nas_gym.meta.entries import Given
from nas_gym.meta.terms import Terms
from nas_gym.meta.whole_searches import (
    MAX_QUERIES,
    CandidateSearches,
    CurveSearches,
    EditorSearches,
    WholeSearches,
)
from nas_gym.vector_env import BatchEnv

Tasks = Sequence[Given] | Given
MAX_ENVS = 8192
_QUERIES = 50
_CANDIDATES = 48
_OBSERVATION = "features"


class _OverTasks(BaseEnv):
    """Agents may read `reduction`, `queries`, `candidates`, `observation` and `terms`."""

    whole_searches = True

    def _open(
        self,
        rows: int,
        tasks: Tasks,
        queries: int | None,
        candidates: int,
        observation: str,
        reduction: str,
        trial_info: bool,
        cost: float | None,
    ) -> WholeSearches:
        self.reduction = checks.one_of("reduction", reduction, ("candidates", "editor"))
        self.searches: WholeSearches
        if queries is None:
            queries = _QUERIES if cost is None else MAX_QUERIES
        if reduction == "candidates":
            if cost is not None:
                raise ArgumentError(
                    "cost and multi_fidelity need reduction='editor': among candidates, no action "
                    "chooses how long to train"
                )
            self.searches = CandidateSearches(
                rows, tasks, queries, trial_info, candidates, observation
            )
            self.candidates = candidates
            self.observation = observation
        elif (candidates, observation) != (_CANDIDATES, _OBSERVATION):
            raise ArgumentError("candidates and observation are only for reduction='candidates'")
        elif cost is None:
            self.searches = EditorSearches(SeenEditor(rows), tasks, queries, trial_info)
        else:
            cost = float(checks.positive("cost", cost))
            self.searches = CurveSearches(rows, tasks, queries, trial_info, cost)
        self.queries = self.searches.queries
        self.sources = self.searches.sources
        offered = candidates if reduction == "candidates" else None
        with_trials = observation == "trials"
        self.terms = Terms(reduction, self.queries, self.sources, offered, with_trials, cost=cost)
        return self.searches

    def _candidate_scores(self) -> Array:
        if not isinstance(self.searches, CandidateSearches):
            raise ArgumentError("the editor has no candidates: see trial_info for its true scores")
        return self.searches.candidate_scores()


class AnySpaceEnv(_OverTasks, SingleEnv):
    """An episode is a search of `queries` trials, on a task that is drawn from `tasks`.

    Observations and actions mean the same in any space. `reset` takes the options "task", an index
    into `tasks`, and "dataset".

    Args:
        tasks: Ids of lookup environments or classes of lookup tasks, each alone or in a pair with
            its arguments; such tasks; or functions from a number to one. A family with no
            `dataset` stands for all of its data sets.
        queries: The trials in an episode: by default 50, or with `cost` as many as that buys.
        candidates: The architectures on offer at each step.
        observation: With "trials", a dictionary that also has the trials so far, and how each
            candidate relates to them.
        reduction: With "candidates", an action picks one of the architectures that a model
            offers. With "editor", the policy makes each trial itself, by editing an earlier one.
        trial_info: Whether `info` has the task, and each trial's architecture and score.
        cost: The budget in the editor on tasks with learning curves, in their own unit.
    """

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        tasks: Tasks = ("Generated-v0",),
        queries: int | None = None,
        candidates: int = _CANDIDATES,
        observation: str = _OBSERVATION,
        render_mode: None = None,
        reduction: str = "candidates",
        trial_info: bool = False,
        cost: float | None = None,
    ) -> None:
        searches = self._open(
            1, tasks, queries, candidates, observation, reduction, trial_info, cost
        )
        super().__init__(searches)

    def candidate_scores(self) -> Array:
        """Return the true score of each candidate on offer, for an added loss in training.

        It is negated if lower is better, and is -inf for a candidate that would fail.
        """
        scores: Array = self._candidate_scores()[0]
        return scores


class AnySpaceVectorEnv(_OverTasks, BatchEnv):
    """`AnySpaceEnv` for many rows at once, each of which draws its own tasks."""

    def __init__(
        self,
        num_envs: int,
        tasks: Tasks = ("Generated-v0",),
        queries: int | None = None,
        candidates: int = _CANDIDATES,
        observation: str = _OBSERVATION,
        render_mode: None = None,
        autoreset_mode: str | AutoresetMode = "SameStep",
        copy: bool = True,
        reduction: str = "candidates",
        trial_info: bool = False,
        cost: float | None = None,
    ) -> None:
        rows = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        searches = self._open(
            rows, tasks, queries, candidates, observation, reduction, trial_info, cost
        )
        super().__init__(searches, autoreset_mode, copy)

    def candidate_scores(self) -> Array:
        """Return the true scores of each row's candidates, for an added loss in training.

        They are negated if lower is better, and are -inf for a candidate that would fail.
        """
        return self._candidate_scores()
