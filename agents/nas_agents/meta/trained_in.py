"""Finding a LearnToSearch environment, and its wrappers, in whatever a policy was trained in."""

import re
from typing import Any, NamedTuple

from gymnasium.vector.utils import batch_space

from nas_agents.meta.frozen import is_environment
from nas_agents.meta.observers import PASSIVE, kinds_of
from nas_gym import ArgumentError, checks
from nas_gym.meta.terms import Terms

_ENVIRONMENTS = ("AnySpaceEnv", "LearnToSearchEnv")


class TrainedIn(NamedTuple):
    terms: Terms
    wrappers: list[Any]  # Those that may change observations or actions, from the innermost.


def trained_in(env: object) -> TrainedIn:
    """The rows of a vector may have different tasks. The first has the wrappers that count."""
    wrappers, inner = _unwrap(env)
    if isinstance(terms := getattr(inner, "terms", None), Terms):
        return TrainedIn(terms, wrappers)
    if isinstance(getattr(inner, "envs", None), list):
        rows = [trained_in(row) for row in inner.envs]
    elif hasattr(inner, "processes"):
        rows = [TrainedIn(terms, []) for terms in _terms_in_subprocesses(inner)]
    else:
        checks.refuse("env", "a LearnToSearch environment", env)
    sources = [source for row in rows for source in row.terms.sources]
    return TrainedIn(rows[0].terms._replace(sources=sources), rows[0].wrappers + wrappers)


def _unwrap(env: Any) -> tuple[list[Any], Any]:
    """Return the wrappers that may change observations or actions, and what is inside them all."""
    wrappers: list[Any] = []
    while is_environment(env):
        held = vars(env)
        if is_environment(held.get("envs")):  # A SearchVecEnv.
            env = held["envs"]
        elif is_environment(inner := held.get("venv", held.get("env"))):
            if kinds_of(env):
                wrappers.insert(0, env)
            env = inner
        else:
            break
    return wrappers, env


def _terms_in_subprocesses(envs: Any) -> list[Terms]:
    """Only the wrappers' names are asked for: a worker dies of an answer that it cannot pickle."""
    if envs.closed:
        raise ArgumentError("env is closed: make the PolicyAgent first, or pass another like it")
    call = envs.call if hasattr(envs, "call") else envs.env_method
    for described in call("__str__"):
        names = re.findall(r"<(\w+)(?=<| instance>)", described)
        if not names or names[-1] not in _ENVIRONMENTS:
            checks.refuse("env", "a LearnToSearch environment", described)
        if unknown := [name for name in names[:-1] if name not in PASSIVE]:
            raise ArgumentError(
                f"a PolicyAgent cannot copy the wrapper {unknown[0]} out of a subprocess: as env, "
                "pass an environment with the same wrappers that runs in this process"
            )
    return list(envs.get_attr("terms"))


def check_model(model: Any, env: Any) -> None:
    """Refuse an environment that lacks a wrapper that a Stable-Baselines3 model trained under."""
    if _was_normalised(model) and not getattr(env, "norm_obs", False):
        raise ArgumentError(
            "the model was trained under VecNormalize, and env has none: pass model.get_env(), "
            "or VecNormalize.load(path, envs)"
        )
    if model.observation_space != getattr(env, "single_observation_space", env.observation_space):
        raise ArgumentError(
            "the model was trained on other observations than env gives: pass the environment "
            "with all the wrappers that it was trained under"
        )


def _was_normalised(model: Any) -> bool:
    """A saved model has no environment, but its last observation then lies outside its space."""
    if (normaliser := model.get_vec_normalize_env()) is not None:
        return bool(normaliser.norm_obs)
    if model._last_original_obs is None or model._last_obs is None:
        return False
    return model._last_obs not in batch_space(model.observation_space, model.n_envs)
