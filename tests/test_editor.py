"""The editor of LearnToSearch-v1."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from conftest import TASK_IDS
from nas_gym import Float, Int
from nas_gym.meta.edits import FIRST_EDIT, FIRST_PARENT, STEPS, UNIFORM
from nas_gym.meta.history import MAX_EDITS
from nas_gym.ranks import mid_ranks
from nas_gym.space import INVALID, Space
from nas_gym.task import LookupTask

V1 = "LearnToSearch-v1"
FIRST_FINAL = FIRST_EDIT + MAX_EDITS


class Summed(LookupTask):
    def __init__(self, space, transform=lambda score: score):
        self.space = space
        self.transform = transform

    def evaluate(self, choices, keys, streams, score, cost):
        effects = np.sin(self.space.canonical(choices) * np.arange(1, choices.shape[1] + 1))
        score[:] = self.transform(effects.sum(1))
        cost[:] = 1


CONDITIONAL = Space(
    {"kind": ["a", "b"], "depth": [4, 1, 2], "width": Int(1, 25)},
    conditions={"width": {"kind": ["b"]}},
    allowed=lambda kind, depth: (kind, depth) != ("a", 2),
)


def editor(tasks, **arguments):
    return gym.make(V1, tasks=tasks, reduction="editor", trial_info=True, **arguments).unwrapped


def any_allowed(masks, generator):
    return (generator.random(masks.shape) * masks).argmax(-1)


def edits_of(observation, c):
    return np.flatnonzero(observation["edits"][:, 0] == np.float32((c + 1) / 32))


@pytest.mark.parametrize("env_id", [i for i in TASK_IDS if not i.startswith("Text")])
def test_every_lookup_task_fits_and_allowed_actions_make_valid_new_trials(env_id, arguments):
    env = editor([(env_id, arguments(env_id))], queries=12)
    generator = np.random.default_rng(0)
    _, info = env.reset(seed=0, options={"dataset": 0})
    view = env.searches.pool._tables[0].view
    keys = []
    while len(keys) < 12:
        observation, _, ended, _, info = env.step(any_allowed(info["action_mask"], generator))
        if info["evaluated"]:
            keys.append(view.space.keys(info["choices"][None, : view.length]).item())
    assert ended
    assert observation in env.observation_space
    assert len(set(keys) - {INVALID}) == 12


def test_the_mask_of_last_edits_is_exact_until_the_space_is_used_up():
    env = editor(Summed(CONDITIONAL), queries=77)
    generator = np.random.default_rng(0)
    _, info = env.reset(seed=0)
    view, drafts = env.searches.pool._tables[0].view, env.searches.editor.drafts
    tried = {INVALID}
    ended = False
    while not ended:
        observation, _, ended, _, info = env.step(any_allowed(info["action_mask"], generator))
        if info["evaluated"]:
            tried.add(CONDITIONAL.keys(info["choices"][None, :3]).item())
            continue
        for c in range(3):
            for edit in edits_of(observation, c):
                point = drafts.points[:1].copy()
                point[0, c] = drafts.values[0, edit]
                is_new = CONDITIONAL.keys(view.choices_of(point)).item() not in tried
                expected = is_new and info["action_mask"][FIRST_EDIT + edit]
                assert info["action_mask"][FIRST_FINAL + edit] == expected
    assert len(tried) == 1 + 2 + 3 * 25


RANGES = Space({"rate": Float(0, 1), "few": Int(1, 20), "many": Int(1, 4096, step=1)})
OF_RANGES = Summed(RANGES)


@given(st.integers(0, 99), st.tuples(*(st.integers(0, size - 1) for size in RANGES.sizes)))
def test_edits_reach_any_architecture_from_any_parent(seed, target):
    env = editor(OF_RANGES)
    env.reset(seed=seed)
    env.step(UNIFORM)
    observation, *_, info = env.step(FIRST_PARENT)
    for c, size in enumerate(RANGES.sizes):
        edits = edits_of(observation, c)
        lengths = np.minimum(3 ** np.arange(9), np.ceil(np.multiply(STEPS, size - 1) - 1e-9))
        for step in range(9, 0, -1):  # It is taken if the smaller steps would fall short.
            gap = target[c] - round(observation["draft"][c, 0] * size - 1)
            if abs(gap) > lengths[: step - 1].sum():
                action = FIRST_EDIT + edits[9 + step * np.sign(gap)]
                assert info["action_mask"][action]
                observation, *_, info = env.step(action)
    assert tuple((observation["draft"][:3, 0] * RANGES.sizes).round() - 1) == target


def test_the_observation_has_the_trials_in_their_order_on_their_own_scale():
    space = Space({"a": range(12), "b": list("pqrstuvw")})
    env = editor(Summed(space), queries=90)
    env.reset(seed=0)
    made = []
    for count in range(1, 91):
        observation, *_, info = env.step(UNIFORM)
        made.append((*info["choices"][:2], info["score"]))
        shown = (observation["architectures"][: min(count, 64), :2] * space.sizes).round() - 1
        indices = [[trial[:2] for trial in made].index(tuple(row)) for row in shown]
        assert indices == sorted(indices)
        assert indices[-1] == count - 1
        scores = np.array([made[index][2] for index in indices])
        assert scores.max() == max(trial[2] for trial in made)
        _, _, rank, scaled, *_ = observation["trials"][: len(scores)].T
        np.testing.assert_allclose(rank, mid_ranks(scores) / len(scores), 1e-5)
        if count > 1:
            np.testing.assert_allclose(scaled, (scores - scores.min()) / np.ptp(scores), atol=1e-6)
        assert observation["search"][0] == pytest.approx(1 - count / 90)


def test_the_scale_of_the_scores_does_not_show():
    runs = []
    for transform in (lambda score: score, lambda score: 64 * score):
        env = editor(Summed(CONDITIONAL, transform))
        generator = np.random.default_rng(0)
        _, info = env.reset(seed=0)
        for _ in range(60):
            observation, *_, info = env.step(any_allowed(info["action_mask"], generator))
        runs.append(observation)
    assert data_equivalence(*runs, exact=True)


def test_each_row_of_a_batch_is_a_single_environment(data):
    tasks = [
        "Generated-v0",
        ("NB101Bandit-v0", {"data": data, "noise": "run"}),
        Summed(CONDITIONAL),
    ]
    arguments = {"tasks": tasks, "queries": 5, "reduction": "editor"}
    native = gym.make_vec(V1, 6, autoreset_mode="NextStep", **arguments)
    singles = gym.make_vec(V1, 6, vectorization_mode="sync", **arguments)
    step = native.reset(seed=3)
    assert data_equivalence(step, singles.reset(seed=3), exact=True)
    generator = np.random.default_rng(0)
    for _ in range(60):
        actions = any_allowed(step[-1]["action_mask"], generator)
        step = native.step(actions)
        assert data_equivalence(step, singles.step(actions), exact=True)


def mean_return(policy):
    envs = gym.make_vec(V1, 256, reduction="editor", queries=20)
    _, info = envs.reset(seed=0)
    returns = np.zeros(256)
    running = np.ones(256, bool)
    while running.any():
        _, rewards, ended, _, info = envs.step(policy(info["action_mask"]))
        returns += rewards * running
        running &= ~ended
    return returns.mean()


def test_no_blind_policy_beats_random_search():
    random_search = mean_return(lambda _: np.full(256, UNIFORM))
    generator = np.random.default_rng(0)
    constants = (FIRST_PARENT, FIRST_EDIT + 1, FIRST_FINAL + 1)
    policies = [lambda _, action=action: np.full(256, action) for action in constants]
    for policy in itertools.chain(policies, [lambda masks: any_allowed(masks, generator)]):
        assert 0.65 < mean_return(policy) / random_search < 1.15
