"""Generated-v0, and LearnToSearch-v1."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import samples
from nas_gym import ArgumentError
from nas_gym.generated.task import GeneratedTask
from nas_gym.meta import memory
from nas_gym.meta.features import FEATURES, PREDICTION, SPENT, UNCERTAINTY
from nas_gym.meta.shapes import Shapes, SpaceView
from nas_gym.meta.whole_searches import merit
from nas_gym.space import INVALID
from nas_gym.tasks.count import CountTask

V1 = "LearnToSearch-v1"
GRID = [(a, b, c) for a in range(6) for b in "pqrs" for c in (8, 2, 4, 16, 1)]


def table(path, score, **arguments):
    rows = [(*row, score(k, *row)) for k, row in enumerate(GRID)]
    samples.write_csv(path, [("a", "b", "c", "score"), *rows])
    return ("NASTable-v0", {"data": str(path), **arguments})


def smooth(k, a, b, c):
    return 50 - (a - 2) ** 2 - "pqrs".index(b) - abs(c - 4) + k / 1000


def play(env, seed, steps):
    rng = np.random.default_rng(seed)
    return [env.reset(seed=seed), *(env.step(rng.integers(8)) for _ in range(steps))]


def test_generated_tasks_are_fixed_by_their_numbers_and_vary():
    kinds = set()
    for number in range(30):
        task, again = GeneratedTask(number), GeneratedTask(number)
        sizes = task.space.sizes
        choices = np.random.default_rng(0).integers(sizes, size=(200, len(sizes)))
        scores = task.mean_scores(choices)
        np.testing.assert_array_equal(scores, again.mean_scores(choices))
        np.testing.assert_array_equal(scores, task.mean_scores(task.space.canonical(choices)))
        assert 0.35 < np.median(scores) < 0.65
        assert scores.max() <= task.optimum
        kinds |= {type(values[0]) for values in task.space.values}
        kinds |= {"conditions"} if (task.space.canonical(choices) < 0).any() else set()
        kinds |= {"shared"} if task.space.values.count(task.space.values[0]) > 2 else set()
    assert kinds == {str, int, float, "conditions", "shared"}


@pytest.mark.parametrize("number", range(12))
def test_the_kernels_describe_a_generated_space_as_an_agent_sees_it(number):
    envs = gym.make_vec(V1, 1)
    envs.reset(seed=0, options={"dataset": number})
    task = GeneratedTask(number)
    view = SpaceView(task.space, task.space.ordered)
    shapes = Shapes.empty(1, 16)
    view.describe(slice(None), shapes)
    for ours, theirs in zip(envs.searches.offers.shapes[2:], shapes[2:], strict=True):
        np.testing.assert_array_equal(ours[0, : view.length], theirs[0, : view.length])
    offers = envs.searches.offers
    choices = view.choices_of(offers.candidates.points[0, offers.order[0]])
    np.testing.assert_array_equal(envs.candidate_scores()[0], task.mean_scores(choices))


@pytest.mark.parametrize("observation", ["features", "trials"])
def test_one_batch_mixes_spaces_and_each_row_is_a_single_environment(observation, data, tmp_path):
    tasks = [
        "Generated-v0",
        ("NB101Bandit-v0", {"data": data, "noise": "run"}),
        ("NBGraph-v0", {"dataset": "cora"}),
        table(tmp_path / "t.csv", smooth),
    ]
    arguments = {"tasks": tasks, "queries": 6, "candidates": 10, "observation": observation}
    native = gym.make_vec(V1, 8, autoreset_mode="NextStep", **arguments)
    singles = gym.make_vec(V1, 8, vectorization_mode="sync", **arguments)
    assert data_equivalence(native.reset(seed=3), singles.reset(seed=3), exact=True)
    assert len(set(native.searches.offers.shapes.lengths)) > 3
    for _ in range(15):
        actions = native.action_space.sample()
        step = native.step(actions)
        assert data_equivalence(step, singles.step(actions), exact=True)
        assert step[0] in native.observation_space
    copy = pickle.loads(pickle.dumps(native))
    assert data_equivalence(native.step(actions), copy.step(actions), exact=True)


def test_candidates_are_valid_and_new_until_none_is_left(data, tmp_path):
    env = gym.make(V1, tasks=[("NB101Bandit-v0", {"data": data})], queries=80).unwrapped
    env.reset(seed=0)
    space, tried = gym.make("NB101Bandit-v0", data=data).unwrapped.problem.space, set()
    for _ in range(80):
        offers = env.searches.offers
        points = offers.candidates.points[0, offers.order[0]]
        keys = space.keys(SpaceView(space, space.numeric).choices_of(points)).tolist()
        assert len(set(keys) - tried - {INVALID}) == 48
        tried.add(keys[5])
        assert env.step(5)[-1] == {"valid": True}

    env = gym.make(V1, tasks=[table(tmp_path / "t.csv", smooth)], queries=125).unwrapped
    env.reset(seed=0)
    scores, earned = [], 0
    for _ in range(125):
        scores.append(env.candidate_scores()[47])
        earned += env.step(47)[1]
    assert len(set(scores[:120])) == len(GRID) == 120
    assert earned == pytest.approx(1)


def test_only_the_order_of_the_queried_scores_shows(tmp_path):
    env = gym.make(V1, tasks=[table(tmp_path / "a.csv", smooth)], observation="trials")
    env.reset(seed=0)
    queried = set()
    for action in np.random.default_rng(0).integers(8, size=12):
        queried.add(round(env.unwrapped.candidate_scores()[action], 3))
        env.step(action)

    def other(*row):
        """Lower is better, on another scale, and what was not queried is changed."""
        score = round(smooth(*row), 3)
        return -(score**3) if score in queried else row[0] % 7

    changed = table(tmp_path / "b.csv", other, minimise=True)
    runs = (play(env, 0, 12), play(gym.make(V1, tasks=[changed], observation="trials"), 0, 12))
    for one, two in zip(*runs, strict=True):
        assert data_equivalence((one[0], one[-1]), (two[0], two[-1]), exact=True)


def test_the_budget_shows_in_one_feature_alone():
    short, long = (play(gym.make(V1, queries=n), 1, 20)[-1][0] for n in (20, 400))
    assert (short[0, SPENT], long[0, SPENT]) == pytest.approx((1, 0.05))
    assert len(FEATURES) - 1 == SPENT
    np.testing.assert_array_equal(short[:, :SPENT], long[:, :SPENT])


def test_good_and_random_policies_earn_far_apart():
    def earned(policy):
        envs = gym.make_vec(V1, 64)
        observations, total = envs.reset(seed=0)[0], 0
        for _ in range(50):
            observations, rewards, *_ = envs.step(policy(observations))
            total += rewards.mean()
        return total

    bound = earned(lambda x: (4 * x[..., PREDICTION] + 3 * x[..., UNCERTAINTY]).argmax(1))
    assert earned(lambda x: x[..., PREDICTION].argmin(1)) + 0.3 < bound < 0.9


def test_the_order_of_the_candidates_says_nothing():
    def earned(action):
        envs = gym.make_vec(V1, 512, queries=25)
        envs.reset(seed=0)
        return sum(envs.step(np.full(512, action))[1] for _ in range(25)).mean()

    assert earned(0) == pytest.approx(earned(47), abs=0.03)


@pytest.mark.parametrize("reduction", ["candidates", "editor"])
def test_a_noisy_episode_earns_the_merit_of_its_winners_mean(reduction):
    tasks = [("Generated-v0", {"noise": 0.2})]
    env = gym.make(V1, tasks=tasks, queries=12, reduction=reduction, trial_info=True)
    for seed in range(10):
        _, first = env.reset(seed=seed)
        _, rewards, *_, infos = zip(*(env.step(0) for _ in range(12)), strict=True)
        task = GeneratedTask(first["dataset"], noise=0.2)
        winner = max(infos, key=lambda info: info["score"])
        mean = task.mean_scores(winner["choices"][None, : len(task.space.sizes)])
        assert mean != winner["score"]
        assert sum(rewards) == pytest.approx(merit(2 * (1 - mean)).item())


def test_settings_give_plateaus_longer_spaces_and_ruggedness():
    def scores(task):
        sizes = task.space.sizes
        return task.mean_scores(np.random.default_rng(0).integers(sizes, size=(300, len(sizes))))

    assert len(set(scores(GeneratedTask(3, plateaus=1)))) < 80 < len(set(scores(GeneratedTask(3))))
    assert 24 < max(len(GeneratedTask(k, max_choices=32).space.sizes) for k in range(40)) <= 32
    assert (scores(GeneratedTask(3, ruggedness=5)) != scores(GeneratedTask(3))).any()
    assert GeneratedTask(3, ruggedness=5).protocol == {"dataset": 3, "ruggedness": 5}


def test_the_needles_of_a_task_can_be_found_one_by_one():
    tasks = [GeneratedTask(k, plateaus=1) for k in range(40)]
    with_needles = [task for task in tasks if ((task.space.sizes > 9) & ~task.space.ordered).any()]
    assert len(with_needles) > 2
    for task in with_needles:
        best = np.zeros(len(task.space.sizes), int)
        for c, size in enumerate(task.space.sizes):
            edits = np.tile(best, (size, 1))
            edits[:, c] = np.arange(size)
            scores = task.mean_scores(edits)
            assert len(set(scores)) <= 2
            best = edits[scores.argmax()]
        assert scores.max() == 1


def test_tasks_may_be_a_task_its_class_or_a_function_that_is_called_when_needed():
    made = []

    def make(number):
        made.append(number)
        return CountTask(3 + number % 3)

    tasks = [CountTask(6), (CountTask, {"n": 7}), make, ("NBGraph-v0", {"dataset": "cora,cs"})]
    env = gym.make(V1, tasks=tasks, reduction="editor", trial_info=True)
    assert made == [0]
    for options, expected in [
        ({"task": 0}, (0, 0, 6)),
        ({"task": 1}, (1, 0, 7)),
        ({"task": 2, "dataset": 5}, (2, 5, 5)),
        ({"dataset": "cs"}, (3, 1, 7)),
    ]:
        env.reset(seed=0, options=options)
        info = env.step(0)[-1]
        assert (info["task"], info["dataset"], (info["choices"] >= 0).sum()) == expected
    assert made == [0, 5]
    for options in ({"dataset": "none"}, {"dataset": 0}, {"task": 4}, {"data": "cs"}):
        with pytest.raises(ArgumentError):
            env.reset(options=options)


def test_the_class_of_generated_tasks_stands_for_all_of_them():
    by_class = gym.make(V1, tasks=(GeneratedTask, {"noise": 0.1}))
    by_id = gym.make(V1, tasks=[("Generated-v0", {"noise": 0.1})])
    assert data_equivalence(play(by_class, 0, 5), play(by_id, 0, 5), exact=True)


def test_the_kept_inverse_and_ranks_hold_after_trials_are_forgotten():
    envs = gym.make_vec(V1, 6, queries=200)
    envs.reset(seed=0)
    for _ in range(150):
        envs.step(envs.action_space.sample())
    models, remembered = envs.searches.offers._models, envs.searches.offers.memory
    for row in range(6):
        count, gains = models.dimensions[row], remembered.gains[row]
        x = models.coordinates[row, :count].astype(float)
        gaps = np.minimum((x[:, None] - x[:, :, None]) ** 2, 1)
        similarity = (1 + np.tensordot(models.weights[row, :count], gaps, 1) / 2) ** -2
        covariance = 1 + similarity + models.noise[row] * np.eye(memory.CAPACITY)
        np.testing.assert_allclose(models.inverse[row] @ covariance, np.eye(64), atol=0.05)
        ranks = (gains[:, None] > gains).sum(1) + ((gains[:, None] == gains).sum(1) - 1) / 2
        np.testing.assert_array_equal(remembered.ranks[row], ranks)
        np.testing.assert_array_equal(gains[remembered.order[row]], np.sort(gains)[::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": "Generated-v0"}, "a list of ids"),
        ({"tasks": [3]}, "each of tasks"),
        ({"tasks": [("NBGraph-v0", {"limit": "params<=1"})]}, "limit cannot be set"),
        ({"candidates": 1}, "candidates must be"),
        ({"reduction": "tree"}, "reduction must be"),
        ({"reduction": "editor", "candidates": 9}, "only for reduction='candidates'"),
        ({"reduction": "editor", "tasks": [("CountSeq-v0", {"n": 33})]}, "takes 32 choices"),
        ({"tasks": [("Generated-v0", {"multi_fidelity": True})]}, "multi_fidelity cannot"),
        ({"tasks": [("Generated-v0", {"multi_fidelity": True})], "cost": 9}, "need reduction="),
        ({"reduction": "editor", "cost": 9}, "the task generated has none"),
        ({"reduction": "editor", "cost": 9, "tasks": ["CountSeq-v0"]}, "the task count has none"),
        ({"tasks": [("Generated-v0", {"noise": -1})]}, "noise must be"),
        ({"tasks": lambda number: number}, "a LookupTask"),
        ({"queries": 0}, "queries must be"),
        ({"observation": "graph"}, "observation must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        gym.make(V1, **arguments)


def test_a_box_has_an_equal_part_for_each_value():
    env = gym.make("CountSeq-v0", n=4, reduction="box")
    env.reset(seed=0)
    assert env.step([-1, -0.01, 0.01, 1])[-1]["choices"].tolist() == [0, 1, 2, 3]
    assert env.step([-9, -0.51, 0.51, np.inf])[-1]["choices"].tolist() == [0, 0, 3, 3]
    with pytest.raises(ArgumentError, match="NaN"):
        env.step([0, 0, 0, np.nan])
