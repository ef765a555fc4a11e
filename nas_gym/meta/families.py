"""From an environment's id to the tasks of its data sets."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium

from nas_gym import checks
from nas_gym.episodes.setup import set_up
from nas_gym.errors import ArgumentError
from nas_gym.meta.stack import StackedTask, same_choices
from nas_gym.names import load
from nas_gym.task import LookupTask, Task, find_task

# A whole search has one score to raise, and a reward of its own.
_REFUSED = ("dataset", "reduction", "reward", "limit", "objectives", "observation", "known")


def _arguments(env: object, env_kwargs: object) -> dict[str, Any]:
    if isinstance(env, type):
        registered: Mapping[str, Any] = {"task": env}
    else:
        module, _, name = checks.text("env", env).rpartition(":")
        if module:
            load("task", f"{module}:")
        spec = gymnasium.registry.get(name)
        if spec is None or "task" not in spec.kwargs:
            checks.refuse("env", "the id of a lookup environment, such as 'LCBench-v0'", env)
        registered = spec.kwargs
    if not isinstance(given := {} if env_kwargs is None else env_kwargs, Mapping):
        checks.refuse("env_kwargs", "a dictionary", env_kwargs)
    for key in given.keys() & _REFUSED:
        hint = ": list the data sets in datasets" if key == "dataset" else ""
        raise ArgumentError(f"{key} cannot be set when learning to search{hint}")
    return {**registered, **given, "reduction": "bandit"}


def _family(arguments: Mapping[str, Any]) -> tuple[str, ...]:
    task = arguments["task"]
    family = getattr(find_task(task) if isinstance(task, str) else task, "datasets", None)
    return tuple(family(arguments)) if family else ()


def datasets_of(env: str, env_kwargs: Mapping[str, Any] | None = None) -> tuple[str, ...]:
    """Return the names of all the data sets that the environment has with these arguments."""
    if not (names := _family(_arguments(env, env_kwargs))):
        raise ArgumentError(
            f"{env} has no data sets to learn from. For a table, set dataset_column"
        )
    return names


def _built(env: object, arguments: Mapping[str, Any]) -> LookupTask:
    task = set_up(**arguments).task
    if not isinstance(task, LookupTask):
        raise ArgumentError(f"{env} trains its networks: learning to search needs a table")
    return task


def tasks_of(env: str | type[Task], given: Mapping[str, Any]) -> dict[object, LookupTask]:
    """Return the task by its data set, or each of its family. "A,B" names several."""
    arguments = _arguments(env, {key: value for key, value in given.items() if key != "dataset"})
    named = given.get("dataset", arguments.get("dataset"))
    datasets = listed_datasets(named, lambda: _family(arguments))
    if not datasets:
        return {None: _built(env, arguments)}
    return {dataset: _built(env, arguments | {"dataset": dataset}) for dataset in datasets}


def listed_datasets(named: Any, family: Callable[[], Sequence[str]]) -> Sequence[Any]:
    """Return the data sets that a value of `dataset` stands for."""
    if named is None:
        return family()
    several = isinstance(named, str) and "," in named and named not in family()
    return [name.strip() for name in named.split(",")] if several else [named]


def stack_of(
    env: str, env_kwargs: Mapping[str, Any] | None, datasets: str | Sequence[str] | None
) -> StackedTask:
    """`datasets` may be "A,B". With none, those that have the same choices as the first."""
    arguments = _arguments(env, env_kwargs)
    known = datasets_of(env, env_kwargs)
    names: Any = known if datasets is None else datasets
    if isinstance(names, str):
        names = [names] if names in known else [name.strip() for name in names.split(",")]
    if not isinstance(names, Sequence) or not names:
        checks.refuse("datasets", "a list of one or more names", datasets)
    names = [str(checks.plain(name)) for name in names]
    for index, name in enumerate(names):
        checks.one_of("each of datasets", name, known)
        if name in names[:index]:
            raise ArgumentError(f"datasets names {name!r} twice")

    parts: dict[str, LookupTask] = {}
    for name in names:
        task = _built(env, arguments | {"dataset": name})
        if datasets is not None or same_choices(task, parts.get(names[0], task)):
            parts[name] = task
    return StackedTask(parts)
