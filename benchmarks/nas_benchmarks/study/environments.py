"""From whatever names an environment to a spec that holds its task, and back to a name."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from nas_benchmarks.runs.plan import FORMAT
from nas_gym import ENV_IDS, ArgumentError, Objective, checks
from nas_gym.env import NASEnv
from nas_gym.episodes.batch import WHOLE_SEARCHES
from nas_gym.episodes.setup import set_up_in_format
from nas_gym.names import load, name_in
from nas_gym.objective import ENTRY_POINTS
from nas_gym.task import SHORT_NAMES, Task, find_task

AnyEnvironment = str | EnvSpec | Task | type[Task] | Objective


def is_environment(env: object) -> bool:
    """Say whether this is of a type that can name an environment."""
    is_task_class = isinstance(env, type) and issubclass(env, Task)
    return is_task_class or isinstance(env, str | EnvSpec | Task | Objective)


def _spec_of(env: object) -> EnvSpec | None:
    """Return its spec, or None if it is a task or the name of one."""
    if isinstance(env, EnvSpec):
        return env
    if is_environment(env) and not isinstance(env, str):
        return None
    if isinstance(env, str):
        module, _, name = env.rpartition(":")
        if module:
            load("task", f"{module}:")
        if name in gymnasium.registry and not (module and hasattr(sys.modules[module], name)):
            return gymnasium.spec(name)
        if module:
            held = getattr(sys.modules[module], name, None)
            return held if isinstance(held, EnvSpec) else None
    if callable(getattr(env, "objective", None)):  # A model space, or a supernet.
        raise ArgumentError("this has networks but no scores: search what its objective(...) gives")
    accepted = f"one of {', '.join(ENV_IDS)}, my_module:MyId-v0 or my_module:my_task"
    checks.refuse("the environment", accepted, env)


def _is_plain(spec: EnvSpec) -> bool:
    bare = not spec.additional_wrappers and not spec.max_episode_steps
    return bare and spec.entry_point in (ENTRY_POINTS["entry_point"], NASEnv)


def environment(
    env: AnyEnvironment, env_kwargs: Mapping[str, Any], began_in_format: int = FORMAT
) -> EnvSpec:
    """Return a spec that holds its task ready built, so that all searches share its data."""
    spec = _spec_of(env)
    given = {k: v for k, v in env_kwargs.items() if k != "render_mode"}
    if spec is None or _is_plain(spec):
        arguments = (spec.kwargs if spec else {"task": env}) | given
        arguments.pop("render_mode", None)
        setup = set_up_in_format(began_in_format, **arguments)
    else:
        made = gymnasium.make(spec, **given, disable_env_checker=True)
        if getattr(made.unwrapped, "whole_searches", False):
            raise ArgumentError(WHOLE_SEARCHES)
        bare = made.env if isinstance(made, gymnasium.wrappers.OrderEnforcing) else made
        if not isinstance(bare, NASEnv) or type(bare).step is not NASEnv.step:
            raise ArgumentError(
                f"{spec.id} must be a nas-gym environment of one task, with no wrapper or step of "
                "its own: see nas_gym.register, and give wrappers as wrappers=[...]"
            )
        setup = bare.episodes.setup
    return EnvSpec(spec.id if spec else "Task-v0", **ENTRY_POINTS, kwargs=setup.arguments())


def task_of(env: AnyEnvironment) -> Any:
    """Return the task, its class or the objective that an environment has, if it has one."""
    spec = _spec_of(env)
    task = spec.kwargs.get("task") if spec else env
    return find_task(task) if isinstance(task, str) else task


def objective_of(env: AnyEnvironment) -> Objective | None:
    """Return the objective that an environment searches, if it searches one."""
    spec = _spec_of(env)
    found = (spec.kwargs.get("objective") if spec else None) or task_of(env)
    found = find_task(found) if isinstance(found, str) else found
    return found if isinstance(found, Objective) else None


def datasets_of(env: AnyEnvironment, arguments: Mapping[str, Any]) -> Sequence[str]:
    """Return the data sets of a family, or of a table's `dataset_column`. Others have none."""
    spec = _spec_of(env)
    task = task_of(env)
    fixed = spec.kwargs if spec else {}
    is_family = isinstance(task, type) and hasattr(task, "datasets") and "dataset" not in fixed
    return task.datasets(fixed | dict(arguments)) if is_family else ()


def title_of(env: AnyEnvironment) -> str:
    """Return a short name for a benchmark."""
    if isinstance(env, Objective):
        return env.title
    if isinstance(env, EnvSpec):
        objective = env.kwargs.get("objective")
        return title_of(objective or env.id)
    return env.removesuffix("-v0") if isinstance(env, str) else env.title or env.name


def import_name(env: AnyEnvironment) -> tuple[str | None, dict[str, Any]]:
    """Return a name and arguments that give the same environment in a new process, if any do."""
    if isinstance(env, str) and (":" in env or env in ENV_IDS):
        return env, {}
    if spec := _spec_of(env):
        if not _is_plain(spec):
            made_by = spec.entry_point
            module = made_by.partition(":")[0] if isinstance(made_by, str) else made_by.__module__
            listed = gymnasium.registry.get(spec.id) == spec and module != "__main__"
            return f"{module}:{spec.id}" if listed else None, {}
        arguments = dict(spec.kwargs)
        task: Any = arguments.pop("objective", None) or arguments.get("task")
        arguments.pop("task", None)
        if isinstance(task, str):
            return SHORT_NAMES.get(task, task), arguments
        name, own = import_name(task)
        return name, own | arguments
    if isinstance(env, Objective):
        return env.import_name(), {}
    cls = env if isinstance(env, type) else type(env)
    name = name_in(cls.__module__, env)
    held = getattr(env, "arguments", None)
    if name or held is None:
        return name, {}
    return name_in(cls.__module__, cls), held
