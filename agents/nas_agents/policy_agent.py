"""Anyone's policy from a LearnToSearch environment, as an agent for any search or comparison."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nas_agents.base import Problem
from nas_agents.meta.acting import Acting
from nas_agents.meta.choosing import Choosing
from nas_agents.meta.editing import Editing
from nas_agents.meta.frozen import frozen, is_model, modules_of
from nas_agents.meta.observers import detached
from nas_agents.meta.restarting import Restarting
from nas_agents.meta.trained_in import check_model, trained_in
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import ArgumentError, checks
from nas_gym.kernels.jit import Array
from nas_gym.meta.curves import CurveEditor
from nas_gym.meta.editor import SeenEditor, editor_view
from nas_gym.space import Space


class PolicyAgent(ProposingAgent[object]):
    """A policy that was trained in LearnToSearch-v1 or LearnToSearch-v0.

        compare("NB201-v0", {"mine": PolicyAgent(model, envs), "ours": "meta-rl"})

    Its observations are built by that environment's own code, from the results of the search, and
    pass through copies of its observation wrappers. It keeps no reference to the environment, and
    so cannot reach any score that it has not bought.

    Args:
        policy: A Stable-Baselines3 model, or a PyTorch module or function from a batch of
            observations to actions. Networks are copied as they are now, in evaluation mode. A
            module is given tensors on its own device. Each search calls it with a batch of one, so
            that searches do not depend on each other, and seeds PyTorch for each call. If it has a
            further parameter `action_masks`, `state`, `episode_start` or `deterministic`, that is
            given too. With `state`, which is None at first, it returns `(actions, state)`.
        env: The environment that it was trained in, with its wrappers: single, vector or
            Stable-Baselines3's. A wrapper that cannot be applied in a search is refused.
        deterministic: Whether a model takes its likeliest action. By default it does so among
            candidates, and samples in the editor and in v0.
    """

    name = "policy"

    def __init__(self, policy: Any, env: Any, *, deterministic: bool | None = None) -> None:
        super().__init__()
        self._terms, wrappers = trained_in(env)
        self.knows_fidelity = self._terms.cost is not None
        if deterministic is None:
            deterministic = self._terms.reduction == "candidates"
        self._deterministic = checks.flag("deterministic", deterministic)
        self._wrappers = [detached(wrapper) for wrapper in wrappers]
        self._wrapper_names = ", ".join(type(wrapper).__name__ for wrapper in wrappers)
        if is_model(policy):
            check_model(policy, env)
            policy = policy.policy
        elif not callable(policy):
            checks.refuse("policy", "a Stable-Baselines3 model, or a function", policy)
        self._policy = frozen(policy)
        self._checksum = _checksum(self._policy, wrappers)

    def __repr__(self) -> str:
        return f"<PolicyAgent of LearnToSearch-v{int(self._terms.reduction != 'bandit')}>"

    def searches_at_once(self, env: Any) -> int:
        return 16

    def notes(self, problem: Problem) -> dict[str, Any]:
        self._check_space(problem.space if self.knows_fidelity else problem.space.without_fidelity)
        sources = self._terms.sources
        notes = {
            "deterministic": self._deterministic,
            "candidates": self._terms.candidates,
            "trained_under": self._wrapper_names or None,
            "trained_checksum": self._checksum,
            "trained_on_this": any(_covers(source, problem.source) for source in sources),
        }
        return {key: value for key, value in notes.items() if value is not None}

    def _check_space(self, space: Space) -> None:
        if self.knows_fidelity and not space.fidelity:
            raise ArgumentError(
                "this policy chooses how long to train, so it needs learning curves: set "
                "multi_fidelity=True, or give an Objective its epochs"
            )
        if self.knows_fidelity and space.slow:
            raise ArgumentError(
                "a policy that chooses how long to train cannot search under a limit on a slow "
                "known metric, since its masks would need that metric for every edit"
            )
        if self._terms.reduction == "editor":
            editor_view(space)
        listed = [(name, tuple(values)) for name, values in (self._terms.choices or {}).items()]
        if listed and listed != list(zip(space.names, space.values, strict=True)):
            raise ArgumentError(
                "a policy from LearnToSearch-v0 can search only the space that it was trained in, "
                "and this one has other choices. A policy from LearnToSearch-v1 can search any"
            )

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: object) -> Proposer:
        self._check_space(problem.space)
        proposer = self._proposer(problem, seeds)
        if problem.shaped or problem.goal:  # A limit or a wrapper shows only in the reward.
            return proposer
        return _HearsScores(proposer, problem.goal.sign)

    def _proposer(self, problem: Problem, seeds: Sequence[int]) -> Proposer:
        terms = self._terms
        space = problem.space
        queries = problem.queries or terms.queries
        acting = partial(Acting, self._policy, self._wrappers, self._deterministic, seeds)
        if terms.reduction == "bandit":
            return Restarting(space, seeds, acting(space.sizes), terms.queries)
        if terms.candidates is not None:
            act = acting(np.array(terms.candidates))
            return Choosing(space, seeds, act, queries, terms.candidates, terms.with_trials)
        if terms.cost is None:
            editor = SeenEditor(len(seeds))
        else:
            editor = CurveEditor(len(seeds), float(problem.budget.get("cost", terms.cost)))
        act = acting(np.array(editor.drafts.masks.shape[1]))

        def show_and_act(rows: Array) -> Array:
            editor.show(rows, queries)
            return act(editor.observation, rows, editor.drafts.masks)

        return Editing(editor_view(space), editor, seeds, show_and_act)


@dataclass
class _HearsScores(Proposer):
    """Tells the scores that the policy was trained on, of which a reward may be a bent copy."""

    inner: Proposer
    sign: float

    def ask(self, active: Array) -> Array:
        return self.inner.ask(active)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self.inner.tell(self.sign * info["score"], info)


def _covers(trained_on: Mapping[str, Any], source: Mapping[str, Any]) -> bool:
    """Another copy of a named data set counts as the same, whatever its file's checksum."""
    ignored = {"checksum"} if trained_on.get("dataset") is not None else set()
    return all(trained_on[key] == source.get(key) for key in trained_on.keys() - ignored)


def _checksum(policy: Any, wrappers: list[Any]) -> str | None:
    """Return a digest of all that was learnt: the weights, and the wrappers' statistics."""
    arrays = []
    for module in modules_of(policy):
        arrays += [tensor.cpu().double().numpy() for tensor in module.state_dict().values()]
    for wrapper in wrappers:
        learnt = vars(wrapper).get("obs_rms", {})
        for moments in learnt.values() if isinstance(learnt, dict) else [learnt]:
            arrays += [moments.mean, moments.var]
    if not arrays:
        return None
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
