"""An environment's arguments, shared out between its task and its reduction."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from nas_gym import checks
from nas_gym.episodes.rewards import REWARDS
from nas_gym.errors import ArgumentError
from nas_gym.goals import Goal, parts_of
from nas_gym.known import Known
from nas_gym.known_limits import space_within
from nas_gym.objective import Objective
from nas_gym.reductions import REDUCTIONS, Editor, Reduction, reduction_class
from nas_gym.space import Space
from nas_gym.task import Task, find_task

# A task, its class, an objective, or the name under which one of these is imported.
AnyTask = str | Task | type[Task] | Objective
# The arguments of every environment, besides `reduction` and `reward`.
COMMON = {"limit": None, "objectives": None, "known": None, "observation": "flat"}


def arguments_of(cls: type) -> dict[str, Any]:
    """Return the arguments that users may give a task or a reduction, with their defaults.

    Those that begin with an underscore are private: see `Task.old_arguments`.
    """
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    given = ("space", "rows") if issubclass(cls, Reduction) else ()
    return {p.name: p.default for p in named if p.name not in given and p.name[0] != "_"}


@dataclass(frozen=True)
class Setup:
    """All that an environment is made of, checked, with its task built."""

    task: Task
    reduction: type[Reduction]
    settings: dict[str, Any]  # The reduction's.
    reward: str
    goal: Goal
    observation: str
    known: Known
    space: Space  # The task's, less what is over a limit on a known metric.

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that make the same environment, with no data loaded again."""
        parts = {"task": self.task, "reduction": self.reduction, "reward": self.reward}
        parts |= {"observation": self.observation, "known": ",".join(self.known.names)}
        return parts | self.settings | self.goal.protocol


def set_up(
    task: AnyTask, reduction: object = "bandit", reward: str | None = None, **arguments: Any
) -> Setup:
    """Check every argument, and then build the task, which loads its data."""
    return set_up_in_format(None, task, reduction, reward, **arguments)


def set_up_in_format(
    run_format: int | None,
    /,
    task: AnyTask,
    reduction: object = "bandit",
    reward: str | None = None,
    **arguments: Any,
) -> Setup:
    """Set up a task that behaves as it did when runs were stored in that format."""
    reducer: Any = reduction_class(reduction)
    found: Any = find_task(task) if isinstance(task, str) else task
    if isinstance(found, Objective):
        arguments["objective"] = found
        found = find_task(found.task_name)
    is_class = isinstance(found, type) and issubclass(found, Task)
    if not is_class and not isinstance(found, Task):
        checks.refuse(f"the task {task}", "a nas_gym.Objective or a Task", found)
    private = _take_private(found, arguments, run_format)
    of_task = arguments_of(found) if is_class else {}
    of_reduction = arguments_of(reducer)
    for key in arguments_of(Editor):
        if key in arguments and key not in of_reduction | of_task:
            raise ArgumentError(f"{key} is accepted only with reduction='editor'")
    accepted = [*of_task, *of_reduction, "reduction", "reward", *COMMON, "render_mode"]
    checks.known_keys("this environment", arguments, accepted)

    def take(names: dict[str, Any]) -> dict[str, Any]:
        return {key: arguments.pop(key) for key in names if key in arguments}

    given = take(of_task)
    settings = take(of_reduction)
    common = COMMON | take(COMMON)
    goal = Goal.parse(common["limit"], common["objectives"])
    observation = checks.one_of("observation", common["observation"], ("flat", "graph", "known"))
    names = list(dict.fromkeys(parts_of("known", common["known"])))
    if reward is not None:
        checks.one_of("reward", reward, ["raw"] if goal.objectives else REWARDS)
    if is_class:
        if reducer in REDUCTIONS.values():  # A wrong setting is refused before the data loads.
            reducer(Space({"any": (0, 1)}), 1, **settings)
        for name, default in of_task.items():
            if default is inspect.Parameter.empty and name not in given:
                raise ArgumentError(f"the task {found.name} needs the argument {name}")
        found = found(**found.arguments_for(given, names), **private)
    if not isinstance(getattr(found, "space", None), Space):
        raise ArgumentError(f"the task {found.name} must set `space` to a nas_gym.space.Space")
    goal = replace(goal, minimise=found.minimise, fidelity=found.space.fidelity)
    usual = "raw" if goal.objectives else found.default_reward
    if common["known"] is None:
        names = list(found.default_known)
    limited = [limit.metric for limit in goal.limits if limit.metric in found.known_in_limits]
    found = found.measuring(goal, names)
    known = Known(found, list(dict.fromkeys([*names, *limited])))
    if observation == "known" and not known:
        raise ArgumentError("observation='known' needs known=, with the names of some metrics")
    space = space_within(found, known, goal)
    return Setup(found, reducer, settings, reward or usual, goal, observation, known, space)


def _take_private(
    task: Task | type[Task], arguments: dict[str, Any], run_format: int | None
) -> dict[str, Any]:
    """Return the task's `old_arguments` for a run that began in that format.

    Earlier releases took some of them from users, without the underscore. So an old run may have
    stored them among its `arguments`, and they are taken out of those.
    """
    formats = sorted(task.old_arguments, reverse=True)
    if run_format is None or run_format > max(formats, default=0):
        return {}
    private: dict[str, Any] = {}
    for last_format in formats:
        if run_format <= last_format:
            private |= task.old_arguments[last_format]
    for name in set().union(*task.old_arguments.values()):
        if value := arguments.pop(name.removeprefix("_"), None):
            private[name] = value
    return private
