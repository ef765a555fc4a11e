"""From an environment's id to the tasks of its data sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from nas_gym._core import checks
from nas_gym._core.setup import set_up
from nas_gym.errors import ArgumentError
from nas_gym.meta.stack import StackedTask, same_choices
from nas_gym.task import LookupTask, find_task

# A whole search has one score to raise, and a reward of its own.
_REFUSED = ("dataset", "reduction", "reward", "limit", "objectives", "observation")


def _arguments(env: object, env_kwargs: object) -> dict[str, Any]:
    spec = gymnasium.registry.get(checks.text("env", env).removeprefix("nas_gym:"))
    if spec is None or "task" not in spec.kwargs:
        checks.refuse("env", "the id of a lookup environment, such as 'LCBench-v0'", env)
    if not isinstance(given := {} if env_kwargs is None else env_kwargs, Mapping):
        checks.refuse("env_kwargs", "a dictionary", env_kwargs)
    for key in given.keys() & _REFUSED:
        hint = ": list the data sets in datasets" * (key == "dataset")
        raise ArgumentError(f"{key} cannot be set when learning to search{hint}")
    return {**spec.kwargs, **given, "reduction": "bandit"}


def datasets_of(env: str, env_kwargs: Mapping[str, Any] | None = None) -> tuple[str, ...]:
    """The names of all the data sets that the environment has with these arguments."""
    arguments = _arguments(env, env_kwargs)
    task = arguments["task"]
    family = getattr(find_task(task) if isinstance(task, str) else task, "datasets", None)
    if not (names := tuple(family(arguments)) if family else ()):
        raise ArgumentError(
            f"{env} has no data sets to learn from. For a table, set dataset_column"
        )
    return names


def stack_of(
    env: str, env_kwargs: Mapping[str, Any] | None, datasets: str | Sequence[str] | None
) -> StackedTask:
    """`datasets` may be "A,B". With none, those that have the same choices as the first."""
    arguments, known = _arguments(env, env_kwargs), datasets_of(env, env_kwargs)
    names: Any = known if datasets is None else datasets
    if isinstance(names, str):
        names = [names] if names in known else [name.strip() for name in names.split(",")]
    if not isinstance(names, Sequence) or not names:
        checks.refuse("datasets", "a list of one or more names", datasets)
    names = [str(checks.plain(name)) for name in names]
    for place, name in enumerate(names):
        checks.one_of("each of datasets", name, known)
        if name in names[:place]:
            raise ArgumentError(f"datasets names {name!r} twice")

    parts: dict[str, LookupTask] = {}
    for name in names:
        task = set_up(**arguments | {"dataset": name}).task
        if not isinstance(task, LookupTask):
            raise ArgumentError(f"{env} trains its networks: learning to search needs a table")
        if datasets is not None or same_choices(task, parts.get(names[0], task)):
            parts[name] = task
    return StackedTask(parts)
