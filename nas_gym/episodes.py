"""A task under a reduction, over a batch of rows. Both Gymnasium environments are views of this."""

import inspect
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_gym import __version__, checks
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import seed_streams
from nas_gym.outcome import Outcome, Trial
from nas_gym.reductions import BAD_ACTION, REDUCTIONS, Editor
from nas_gym.search.trials import Failures, Runner, trial_seed
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask, Task, TrainedTask, task_class

if TYPE_CHECKING:
    from nas_gym.search.rules import Search

REWARDS = ("raw", "log", "cube")
_LOG, _CUBE = REWARDS.index("log"), REWARDS.index("cube")
EPSILON = 1e-6


def arguments_of(cls: type) -> dict[str, Any]:
    """The environment arguments of a task or a reduction, with their defaults."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.name not in ("space", "rows")}


def build_task(
    task: str | Task, reduction: str, reward: str | None, arguments: dict[str, Any]
) -> tuple[Task, dict[str, Any]]:
    """The task, and the reduction's share of the arguments. All are checked before data loads."""
    reduction_type: Any = REDUCTIONS[checks.one_of("reduction", reduction, REDUCTIONS)]
    if reward is not None:
        checks.one_of("reward", reward, REWARDS)
    of_task = {} if isinstance(task, Task) else arguments_of(task_class(task))
    of_reduction = arguments_of(reduction_type)
    for key in arguments_of(Editor):
        if key in arguments and key not in of_reduction:
            raise ArgumentError(f"{key} is accepted only with reduction='editor'")
    accepted = [*of_task, *of_reduction, "reduction", "reward", "render_mode"]
    checks.known_keys("this environment", arguments, accepted)
    settings = {key: arguments[key] for key in of_reduction if key in arguments}
    if not isinstance(task, Task):
        reduction_type(Space({"any": (0, 1)}), 1, **settings)
        task = task_class(task)(**{key: arguments[key] for key in of_task if key in arguments})
    return task, settings


class Episodes:
    """After `step`, the outcome arrays describe the episodes that it ended, and are 0 elsewhere."""

    def __init__(
        self,
        rows: int,
        task: str | Task,
        reduction: str,
        reward: str | None,
        arguments: dict[str, Any],
    ) -> None:
        self.task, settings = build_task(task, reduction, reward, arguments)
        reduction_type: Any = REDUCTIONS[reduction]
        self.reduction = reduction_type(self.task.space, rows, **settings)
        task, reward = self.task, reward or self.task.default_reward
        sign = -1.0 if task.minimise else 1.0
        self._rewards = np.array([REWARDS.index(reward), sign, task.zero, task.unit, task.floor])
        self._look_up = task.evaluate if isinstance(task, LookupTask) else None
        self.runner: Runner | None = None  # Whoever runs trials elsewhere sets this.
        self._failures = Failures()
        self.protocol = {
            "task": task.name,
            **self.task.protocol,
            "reduction": reduction,
            **self.reduction.settings,
            "reward": reward,
            "version": __version__,
        }

        self.every_row = np.ones(rows, np.bool_)
        self.seeds: list[int] = []
        self.search: Search | None = None  # Set by the search wrappers, during their calls only.
        self.evaluated = np.zeros(rows, np.bool_)
        self.valid = np.zeros(rows, np.bool_)
        self.score = np.zeros(rows)
        self.cost = np.zeros(rows)
        self.reward = np.zeros(rows)
        self._outcome = (self.evaluated, self.valid, self.score, self.cost, self.reward)
        self._keys = np.zeros(rows, np.int64)
        self._clean = True

    def seed(self, seeds: Sequence[int]) -> None:
        self.seeds = [checks.integer("seed", seed, 0, checks.MAX_SEED) for seed in seeds]
        # Two streams, so that a cache hit, which draws no noise, leaves the start states alone.
        self._starts = seed_streams(self.seeds, "start")
        self._noise = seed_streams(self.seeds, "noise")

    def reset(self, rows: Array) -> None:
        self.reduction.reset(rows, self._starts)

    def clear_outcome(self) -> None:
        if not self._clean:
            for array in self._outcome:
                array.fill(0)
            self._clean = True

    def step(self, actions: Array) -> int:
        """Act in every row whose search has not stopped. Returns how many episodes ended."""
        reduction, search = self.reduction, self.search
        ended: int = reduction.step(actions, self.every_row if search is None else search.active)
        if ended == BAD_ACTION:
            raise ArgumentError(self._bad_action(actions))
        if not ended:
            self.clear_outcome()
            return 0

        self.conclude(reduction.choices, reduction.done)
        return ended

    def conclude(self, choices: Array, done: Array, known: Outcome | None = None) -> None:
        """Score the flagged rows and charge the search. `known` stands in for an evaluation."""
        search, keys, score, cost = self.search, self._keys, self.score, self.cost
        self.task.space.identify(choices, done, keys)
        misses = keys if search is None else search.admit(choices, keys)
        outcomes = None
        if self._look_up and not known:
            self._look_up(choices, misses, self._noise, score, cost)
        else:
            rows = np.flatnonzero(misses != INVALID).tolist()
            found = [known] * len(rows) if known else self._train(choices, rows)
            outcomes = dict(zip(rows, found, strict=True))
            for row, outcome in outcomes.items():
                score[row], cost[row] = outcome.score, outcome.cost
        if search is not None:
            done = search.settle(choices, keys, done, score, cost, outcomes)
        _reward(done, keys, self._rewards, *self._outcome)
        self._clean = False
        if outcomes and not known and not self.runner:
            for outcome in outcomes.values():
                self._failures.note(outcome)

    def look_up(self, choices: Array) -> Outcome:
        """The score and cost of one row of a lookup task, with nothing charged."""
        assert self._look_up
        score, cost = np.zeros(1), np.zeros(1)
        self._look_up(choices, self.task.space.keys(choices), self._noise, score, cost)
        return Outcome(score.item(), cost.item())

    def trial(self, row: int, choices: Array, key: int) -> Trial:
        search = self.search
        if search is None:
            return Trial(choices.tolist(), trial_seed(self.seeds[row], key), math.inf)
        return Trial(choices.tolist(), trial_seed(search.seed(row), key), search.to_beat(row))

    def _train(self, choices: Array, rows: list[int]) -> list[Outcome]:
        assert isinstance(self.task, TrainedTask)
        trials = [self.trial(row, choices[row], int(self._keys[row])) for row in rows]
        return self.runner(trials) if self.runner else list(map(self.task.attempt, trials))

    def _bad_action(self, actions: Array) -> str:
        limits = np.broadcast_to(self.reduction.actions or self.task.space.sizes, actions.shape)
        place = tuple(np.argwhere((actions < 0) | (actions >= limits))[0])
        name = f"action[{place[1]}]" if len(place) == 2 else "action"
        where = f" (environment {place[0]})" if len(actions) > 1 else ""
        return f"{name} must be from 0 to {limits[place] - 1}, not {actions[place]}{where}"


@kernel
def _reward(
    done: Array,
    keys: Array,
    rules: Array,
    evaluated: Array,
    valid: Array,
    score: Array,
    cost: Array,
    reward: Array,
) -> None:
    """Apply the reward map (reductions paper, A.2), and zero what was not scored."""
    reward_map, sign, zero, unit, floor = rules[0], rules[1], rules[2], rules[3], rules[4]
    for row in range(len(done)):
        evaluated[row] = done[row]
        if not done[row] or keys[row] == INVALID:
            score[row], cost[row] = math.nan, 0.0
        elif math.isnan(score[row]):  # A failed trial.
            score[row] = floor
        valid[row] = not math.isnan(score[row])
        gain = sign * (score[row] - zero)
        if not valid[row]:
            score[row] = reward[row] = 0.0
        elif reward_map == _LOG:
            reward[row] = -math.log(1.0 + EPSILON - min(gain / unit, 1.0))
        elif reward_map == _CUBE:
            reward[row] = (gain / unit) ** 3
        else:
            reward[row] = gain
