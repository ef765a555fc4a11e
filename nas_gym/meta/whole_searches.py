"""The rules of LearnToSearch-v1: what its two reductions share, and each of them."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from nas_gym import checks
from nas_gym.episodes.batch import Batch
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.levels import Fidelity
from nas_gym.meta.curves import CurveEditor
from nas_gym.meta.editor import SeenEditor, editor_view
from nas_gym.meta.entries import Entry, entries_of
from nas_gym.meta.features import MAX_CANDIDATES
from nas_gym.meta.offers import Offers
from nas_gym.meta.shapes import SpaceView
from nas_gym.meta.task_pool import TaskPool
from nas_gym.meta.trials import Trials
from nas_gym.search.accounts import Accounts
from nas_gym.search.ledger import BEST_GAIN, BEST_TIER, RUNNING, STOP
from nas_gym.search.rules import Rules
from nas_gym.space import INVALID
from nas_gym.task import LookupTask

MAX_QUERIES = 10_000
FLOOR = 0.01  # A regret far below this earns little more.
_WINNER = [BEST_TIER, BEST_GAIN]
_MOST_LEVELS = 2**15  # A point holds no more.
_PATIENCE = 20  # With curves, so many repeats in a row end a search whose space is used up.


def merit(regrets: Array) -> Array:
    """Return 0 for the median architecture and 1 for the best. Halving a regret adds about 0.14."""
    merits: Array = 1 - np.log1p(regrets.clip(0, 1) / FLOOR) / math.log1p(1 / FLOOR)
    return merits


class WholeSearches(Batch):
    """Each row searches a task that it draws. Its return is the merit of its winner's mean."""

    _goal = Goal()

    def __init__(
        self, entries: list[Entry], trials: Trials, queries: int, trial_info: bool
    ) -> None:
        rows, width = trials.shapes.sizes.shape
        self.queries = checks.integer("queries", queries, 1, MAX_QUERIES)
        self.sources = [source for entry in entries for source in entry.sources]
        self.evaluator = self.bare = self.pool = TaskPool(rows, entries, bool(self._goal.fidelity))
        self._trials = trials
        self.done = np.zeros(rows, np.bool_)
        self.reward = np.zeros(rows)
        self.outcome = {"valid": np.zeros(rows, np.bool_)}
        self.state = {}
        self._trial_info = checks.flag("trial_info", trial_info)
        if trial_info:
            self.outcome["evaluated"] = self.pool.out.evaluated
            self.outcome["score"] = np.zeros(rows)
            self.outcome["choices"] = np.full((rows, width), -1)
            self.state = {"task": self.pool.entry, "dataset": self.pool.dataset}
        self._accounts = Accounts(self.pool.out, self._goal, 1, rows, real_trials=False)
        self._accounts.follow(Rules(budget={"proposals": queries}))
        self._levels = np.zeros((rows, 1), np.int64)  # All that the accounts need of a trial.
        self._earned = np.zeros(rows)

    def seed(self, seeds: Mapping[int, int]) -> None:
        super().seed(seeds)
        self._trials.seed(list(seeds), [self.seeds[row] for row in seeds])

    def start(self, rows: Array, options: Mapping[str, Any]) -> None:
        self.reset(rows, *self.pool.picked(options))

    def reset(self, rows: Array, entry: int | None = None, dataset: int | None = None) -> None:
        self.pool.draw(rows, self._trials.shapes, entry, dataset)
        self._trials.begin(rows)
        self._accounts.restart(np.flatnonzero(rows).tolist(), self.seeds)
        self._earned[rows] = 0
        self._show(rows)

    def step(self, actions: Array, rows: Array) -> int:
        assert isinstance(self.action_space, spaces.Discrete)
        if actions.min() < 0 or actions.max() >= self.action_space.n:
            self.refuse_actions(actions, rows)
            actions = np.where(rows, actions, 0)
        tried, points = self._act(actions, rows)
        pool = self.pool
        pool.evaluate(points, tried)
        gains = pool.out.score.copy()
        pool.out.score[gains == -np.inf] = np.nan
        totals = self._accounts.ledger.totals
        before = totals[:, _WINNER]
        self._charge(tried, points)
        leads = (totals[:, _WINNER] != before).any(1)
        self._trials.add(tried, points, gains)
        self._show(rows)
        self.reward[:] = np.where(leads, merit(pool.regrets(pool.means)) - self._earned, 0)
        self._earned += self.reward
        self.outcome["valid"][:] = valid = tried & np.isfinite(gains)
        if self._trial_info:
            self.outcome["score"][:] = np.where(valid, pool.signs * gains, 0)
            self.outcome["choices"][:] = pool.choices_of(points, tried, self._trials.shapes)
        self.done[:] = tried & (totals[:, STOP] != RUNNING)
        return int(np.count_nonzero(self.done))

    def _charge(self, rows: Array, points: Array) -> None:
        self._accounts.charge(self._levels, 0, len(rows))

    @abstractmethod
    def _act(self, actions: Array, rows: Array) -> tuple[Array, Array]:
        """Return a mask of the rows that make a trial, and the point that each row tries."""

    @abstractmethod
    def _show(self, rows: Array) -> None:
        """Bring the observations of those rows up to date."""

    def clear(self) -> None:
        for key, array in self.outcome.items():
            array.fill(-1 if key == "choices" else 0)


class CandidateSearches(WholeSearches):
    """An action picks one of the candidates on offer."""

    def __init__(
        self,
        rows: int,
        tasks: object,
        queries: int,
        trial_info: bool,
        candidates: int = 48,
        observation: str = "features",
    ) -> None:
        checks.integer("candidates", candidates, 2, MAX_CANDIDATES)
        checks.one_of("observation", observation, ("features", "trials"))
        entries = entries_of(tasks, _candidates_view)
        width = max(entry.width for entry in entries)
        self.offers = Offers(rows, width, candidates, observation == "trials")
        self.action_space = spaces.Discrete(candidates)
        super().__init__(entries, self.offers, queries, trial_info)

    def _act(self, actions: Array, rows: Array) -> tuple[Array, Array]:
        return rows, self.offers.take(rows, actions)

    def _show(self, rows: Array) -> None:
        self.offers.offer(rows, self.pool.resolve, self.queries)

    def observe(self) -> Any:
        return self.offers.observation

    def action_masks(self) -> Array:
        return np.ones(self.offers.order.shape, np.bool_)

    def candidate_scores(self) -> Array:
        """Return the gain of each row's candidates, without noise."""
        if not self.seeds:
            raise ResetNeeded("no candidates are on offer: call reset() first")
        gains = self.pool.mean_gains(self.offers.candidates.points)
        return np.take_along_axis(gains, self.offers.order, 1)


def _candidates_view(task: LookupTask) -> SpaceView:
    return SpaceView(task.space, task.space.numeric)


class EditorSearches(WholeSearches):
    """An action picks a parent, edits the draft, or makes a uniform trial."""

    def __init__(self, editor: SeenEditor, tasks: object, queries: int, trial_info: bool) -> None:
        entries = entries_of(tasks, _editor_view, bool(self._goal.fidelity))
        self.editor = editor
        masks = self.editor.drafts.masks
        self.action_space = spaces.Discrete(masks.shape[1])
        super().__init__(entries, self.editor, queries, trial_info)
        self.outcome["evaluated"] = self.pool.out.evaluated
        self.state["action_mask"] = masks

    def _act(self, actions: Array, rows: Array) -> tuple[Array, Array]:
        return self.editor.act(actions, rows, self.pool.resolve), self.editor.points

    def _show(self, rows: Array) -> None:
        self.editor.show(rows, self.queries)

    def observe(self) -> Any:
        return self.editor.observation

    def action_masks(self) -> Array:
        return self.editor.drafts.masks.astype(np.bool_)


class CurveSearches(EditorSearches):
    """The editor's last choice is the fidelity, and the budget is of cost.

    The tasks differ in their levels, so the accounts have as many as any task can have.
    """

    _goal = Goal(fidelity=Fidelity(tuple(range(_MOST_LEVELS)), carries_on=True))
    editor: CurveEditor

    def __init__(
        self, rows: int, tasks: object, queries: int, trial_info: bool, cost: float
    ) -> None:
        super().__init__(CurveEditor(rows, cost), tasks, queries, trial_info)
        budget = {"proposals": queries, "cost": cost}
        self._accounts.follow(Rules("architecture", _PATIENCE, budget))
        self._accounts.counted = self._counted
        self.outcome["cost"] = np.zeros(rows)

    def _counted(self, levels: Array, keys: Array) -> Array:
        shapes = self.editor.shapes
        full = shapes.sizes[np.arange(len(levels)), shapes.lengths - 1] - 1
        return np.where(self.pool.converged[:, None], full[:, None], levels)

    def _charge(self, rows: Array, points: Array) -> None:
        shapes = self.editor.shapes
        last = (np.arange(len(rows)), shapes.lengths - 1)
        self._levels[:, 0] = points[last]
        architectures = self.editor.keys // shapes.sizes[last] % (2**62 // _MOST_LEVELS)
        keys = architectures * _MOST_LEVELS + self._levels[:, 0]
        self.pool.out.keys[:] = np.where(rows, keys, INVALID)
        self._accounts.admit(self._levels)
        super()._charge(rows, points)
        self.outcome["cost"][:] = np.where(rows, self.pool.out.cost, 0)
        self.editor.pay(rows, self.outcome["cost"])


def _editor_view(task: LookupTask) -> SpaceView:
    return editor_view(task.space)
