"""Anyone's policy from a LearnToSearch environment, as an agent for any search or comparison."""

import hashlib
import sys
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from nas_agents.base import Problem
from nas_agents.meta.choosing import Choosing
from nas_agents.meta.restarting import Restarting
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import ArgumentError, checks
from nas_gym.episodes.view import each
from nas_gym.kernels.jit import Array


class PolicyAgent(ProposingAgent[object]):
    """A policy that was trained in LearnToSearch-v1 or LearnToSearch-v0.

        compare("NB201-v0", {"mine": PolicyAgent(model, envs), "ours": "meta-rl"})

    Its observations are built by that environment's own code, from the results of the search. It
    keeps no reference to the environment, and so cannot reach any score that it has not bought.

    Args:
        policy: A Stable-Baselines3 model, or a function from a batch of observations to actions.
            A PyTorch module is given tensors. Each search calls it with a batch of one, so that
            searches do not depend on each other. PyTorch's generator is seeded for each call.
        env: The environment that it was trained in: single, vector or Stable-Baselines3's.
        deterministic: Whether a model takes its likeliest action. By default it does so in v1, and
            samples in v0, where a policy can otherwise repeat one architecture.
    """

    name = "policy"

    def __init__(self, policy: Any, env: Any, *, deterministic: bool | None = None) -> None:
        super().__init__()
        base = _environment_in(env)
        self._queries: int = base.queries
        self._sources: list[dict[str, Any]] = list(base.sources)
        self._candidates: int | None = getattr(base, "candidates", None)
        self._with_trials = getattr(base, "observation", None) == "trials"
        self._choices = None if self._candidates else dict(base.search_space.choices)
        if deterministic is None:
            deterministic = self._candidates is not None
        self._deterministic = checks.flag("deterministic", deterministic)
        if hasattr(policy, "predict") and hasattr(policy, "policy"):
            policy = cloudpickle.loads(
                cloudpickle.dumps(policy.policy)
            )  # As it is now, with no env.
        elif not callable(policy):
            checks.refuse("policy", "a Stable-Baselines3 model, or a function", policy)
        self._policy = policy

    def __repr__(self) -> str:
        return f"<PolicyAgent of LearnToSearch-v{int(self._candidates is not None)}>"

    def searches_at_once(self, env: Any) -> int:
        return 16

    def notes(self, problem: Problem) -> dict[str, Any]:
        self._check_space(problem)
        notes = {
            "deterministic": self._deterministic,
            "candidates": self._candidates,
            "trained_checksum": _checksum(self._policy),
            "trained_on_this": any(_covers(source, problem.source) for source in self._sources),
        }
        return {key: value for key, value in notes.items() if value is not None}

    def _check_space(self, problem: Problem) -> None:
        space = problem.space.without_fidelity
        listed = [(name, tuple(values)) for name, values in (self._choices or {}).items()]
        if listed and listed != list(zip(space.names, space.values, strict=True)):
            raise ArgumentError(
                "a policy from LearnToSearch-v0 can search only the space that it was trained in, "
                "and this one has other choices. A policy from LearnToSearch-v1 can search any"
            )

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        self._check_space(problem)
        sizes = problem.space.sizes if self._candidates is None else np.array(self._candidates)
        act = _Acting(self._policy, self._deterministic, seeds, sizes)
        if self._candidates is None:
            return Restarting(problem, seeds, act, self._queries)
        queries = problem.queries or self._queries
        return Choosing(problem.space, seeds, act, queries, self._candidates, self._with_trials)


def _environment_in(env: Any) -> Any:
    """Return the LearnToSearch environment inside any wrappers."""
    found = env
    while found is not None and not getattr(type(found), "whole_searches", False):
        held = vars(found) if hasattr(found, "__dict__") else {}
        if "obs_rms" in held:
            raise ArgumentError(
                "env normalises observations, which a PolicyAgent would not: train without that "
                "wrapper, since they already run from 0 to 1"
            )
        found = next((held[key] for key in ("env", "venv", "envs") if key in held), None)
        found = found[0] if isinstance(found, list) else found
    if found is None:
        checks.refuse("env", "a LearnToSearch environment", env)
    return found


def _covers(trained_on: dict[str, Any], source: dict[str, Any]) -> bool:
    """Another copy of a named data set counts as the same, whatever its file's checksum."""
    keys = ["task", "dataset"] if trained_on.get("dataset") is not None else list(trained_on)
    return all(trained_on[key] == source.get(key) for key in keys)


def _checksum(policy: Any) -> str | None:
    """Return a digest of the weights of a PyTorch module, or of the one whose method this is."""
    owner = getattr(policy, "__self__", policy)
    if not hasattr(owner, "state_dict"):
        return None
    digest = hashlib.sha256()
    for tensor in owner.state_dict().values():
        digest.update(tensor.detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()[:16]


class _Acting:
    """Asks the policy for the action of each active search, and checks it."""

    def __init__(
        self, policy: Any, deterministic: bool, seeds: Sequence[int], sizes: Array
    ) -> None:
        self._policy = policy
        self._deterministic = deterministic
        self._generators = [np.random.default_rng([seed, 5]) for seed in seeds]
        self._sizes = sizes

    def __call__(self, observations: Any, rows: Array) -> Array:
        actions = np.zeros((len(rows), *self._sizes.shape), np.int64)
        for row in np.flatnonzero(rows).tolist():
            batch = each(observations, lambda array, row=row: array[row : row + 1].copy())  # type: ignore[misc]
            action = self._seeded_call(batch, int(self._generators[row].integers(2**63)))
            actions[row] = self._checked(action)
        return actions

    def _seeded_call(self, batch: Any, seed: int) -> Any:
        torch = sys.modules.get("torch")
        if torch is None:
            return self._policy(batch)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            if hasattr(self._policy, "predict"):
                return self._policy.predict(batch, deterministic=self._deterministic)[0]
            owner = getattr(self._policy, "__self__", self._policy)
            is_module = isinstance(owner, torch.nn.Module)
            return self._policy(each(batch, torch.from_numpy) if is_module else batch)

    def _checked(self, given: Any) -> Array:
        action = np.asarray(given)
        shaped = action.shape == (1, *self._sizes.shape) and action.dtype.kind in "iu"
        if not shaped or ((action < 0) | (action >= self._sizes)).any():
            accepted = f"integers below {self._sizes.tolist()}, in a row for each observation"
            checks.refuse("the policy's actions", accepted, given)
        first: Array = action[0]
        return first
