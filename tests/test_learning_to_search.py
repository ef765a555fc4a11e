"""LearnToSearch-v0, and the agents that use past data sets."""

import itertools
import json
import math
import pickle
import re
import runpy
import shutil
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as check_sb3_env

import nas_gym
from conftest import ROOT
from nas_agents import make_agent
from nas_agents.portfolio import greedy_list
from nas_agents.transfer import prior, reinforcement
from nas_agents.transfer.folder import load
from nas_benchmarks import compare, search, train
from nas_benchmarks.cli import main
from nas_gym import ArgumentError, DataError
from nas_gym.wrappers import wrap_search

ID, TABLE = "LearnToSearch-v0", "NASTable-v0"
CHOICES = {
    "depth": list(range(1, 11)),
    "width": [2**k for k in range(10)],
    "act": ["gelu", "relu", "tanh"],
}
ROWS = list(itertools.product(*CHOICES.values()))
NAMES = [f"d{k}" for k in range(8)]
PAST, NEW = NAMES[:6], NAMES[6:]
AGENTS = ("portfolio", "bayes", "learned")


def score(name, depth, width, act):
    """Even data sets peak near one corner and odd ones near another, each on its own scale."""
    k = NAMES.index(name)
    peak = np.array((8, 7) if k % 2 else (2, 2)) + np.random.default_rng(k).uniform(-1, 1, 2)
    distance = np.hypot(*(peak - (depth, np.log2(width))))
    return round((k + 1) * (20 - distance - 2 * (act != "relu")), 6)


def write(path, rows=lambda name: ROWS, value=score):
    lines = [
        ",".join(map(str, (name, *row, value(name, *row)))) for name in NAMES for row in rows(name)
    ]
    path.write_text("\n".join(["set,depth,width,act,score", *lines]))
    return {"data": str(path), "dataset_column": "set"}


def places(row):
    return np.array([values.index(v) for values, v in zip(CHOICES.values(), row, strict=True)])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write(tmp_path_factory.mktemp("family") / "family.csv")


@pytest.fixture(scope="module", autouse=True)
def few_checks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reinforcement, "CHECKS", 6)
        patch.setattr(prior, "FIT_STEPS", 6)
        yield


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory, few_checks):
    out = tmp_path_factory.mktemp("trained") / "policy"
    train(TABLE, env_kwargs=table, datasets=PAST, queries=15, steps=3000, out=out)
    return str(out)


def regrets(agent, arguments, queries, names=NEW, seeds=2):
    """In units of each data set's own scale."""
    found = []
    for name in names:
        given = arguments | {"dataset": name}
        results = compare(TABLE, {"it": agent}, env_kwargs=given, queries=queries, seeds=seeds)
        found += [(r.optimum - r.score) / (NAMES.index(name) + 1) for r in results.records["it"]]
    return np.array(found)


# The environment


def test_both_checkers_pass_and_a_spec_and_a_pickle_rebuild_it(table, tmp_path):
    given = table | {"data": shutil.copy(table["data"], tmp_path / "copy.csv")}
    env = gym.make(ID, env=TABLE, env_kwargs=given, datasets=PAST, queries=4)
    check_env(env.unwrapped)
    check_sb3_env(env)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(env.reset(seed=3), rebuilt.reset(seed=3))
    assert data_equivalence(env.step([1, 2, 0]), rebuilt.step([1, 2, 0]))
    copy = pickle.loads(pickle.dumps(env))
    assert data_equivalence(env.step([4, 5, 1]), copy.step([4, 5, 1]))


@pytest.mark.parametrize("minimise", [False, True])
@pytest.mark.parametrize("ragged", [False, True])
def test_rewards_add_up_to_the_best_normalised_score(tmp_path, minimise, ragged):
    def rows(name):
        return [row for k, row in enumerate(ROWS) if not ragged or k % 11 != NAMES.index(name)]

    given = write(tmp_path / "t.csv", rows) | {"minimise": minimise}
    env, rng = gym.make(ID, env=TABLE, env_kwargs=given, queries=7), np.random.default_rng(0)
    env.reset(seed=0)
    for name in NAMES * 3:
        scores = {row: score(name, *row) * (-1 if minimise else 1) for row in rows(name)}
        low, high = min(scores.values()), max(scores.values())
        env.reset(options={"dataset": name})
        total, best = 0, low
        for trial in range(7):
            row = ROWS[rng.integers(len(ROWS))]
            _, reward, ended, truncated, info = env.step(places(row))
            total, best = total + reward, max(best, scores.get(row, low))
            assert total == pytest.approx((best - low) / (high - low))
            assert (ended, truncated, info["valid"]) == (trial == 6, False, row in scores)
            assert info["score"] == (score(name, *row) if row in scores else 0)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0, 0])


def test_an_observation_holds_the_trials_and_nothing_of_the_rest_of_the_table(tmp_path):
    tried = [ROWS[5], ROWS[200], ROWS[77]]

    def value(name, *row):  # The data sets agree on these three, and on nothing else.
        return [3, 7, 4][tried.index(row)] if row in tried else score(name, *row)

    env = gym.make(ID, env=TABLE, env_kwargs=write(tmp_path / "t.csv", value=value), queries=4)
    wanted = np.zeros((4, 6))
    for k, (row, standing) in enumerate(zip(tried, (0, 1, 0.25), strict=True)):
        wanted[k] = 1, 1, standing, *places(row) / (9, 9, 2)
    for name in NAMES:
        assert not env.reset(seed=0, options={"dataset": name})[0].any()
        observation = [env.step(places(row))[0] for row in tried][-1]
        np.testing.assert_allclose(observation.reshape(4, 6), wanted, 1e-6)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_vector_rows_are_on_different_data_sets_and_agree_with_single_ones(table, mode):
    arguments = {"env": TABLE, "env_kwargs": table, "queries": 3}
    native = gym.make_vec(ID, 6, autoreset_mode=mode, **arguments)
    singles = gym.make_vec(ID, 6, "sync", {"autoreset_mode": mode}, **arguments)
    np.testing.assert_array_equal(native.reset(seed=4)[0], singles.reset(seed=4)[0])
    drawn = set()
    for step in range(30):
        actions = np.tile(places(ROWS[7 * step]), (6, 1))
        *ours, info = native.step(actions)
        *theirs, expected = singles.step(actions)
        assert data_equivalence(ours, theirs)
        if "final_obs" in expected:
            np.testing.assert_array_equal(info["final_obs"], np.stack(expected["final_obs"]))
        np.testing.assert_array_equal(info["score"], expected.get("final_info", expected)["score"])
        if info["evaluated"].all():
            names = {score(name, *ROWS[7 * step]): name for name in NAMES}
            drawn |= {names[found] for found in info["score"]}
            assert len(set(info["score"])) > 1
    assert drawn == set(NAMES)


def test_noisy_runs_stay_noisy_and_curves_are_read_at_their_end(tmp_path):
    lines = [
        f"{name},{x},{epoch},{10 * k + x + epoch / 10 + run / 100}"
        for (k, name), x, epoch, run in itertools.product(enumerate("ab"), (1, 2), (1, 2), (0, 1))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["set,x,epoch,score", *lines]))
    given = {"data": tmp_path / "t.csv", "dataset_column": "set", "fidelity": "epoch"}
    for noise, wanted in (("mean", {2.205, 12.205}), ("run", {2.2, 2.21, 12.2, 12.21})):
        envs = gym.make_vec(ID, 60, env=TABLE, env_kwargs=given | {"noise": noise})
        envs.reset(seed=0)
        assert set(envs.step(np.ones((60, 1), int))[4]["score"].round(6)) == wanted


def test_the_default_is_the_eight_graph_data_sets_of_one_space():
    env = gym.make(ID)
    assert len(env.unwrapped.datasets) == 8
    env.reset(seed=0, options={"dataset": "pubmed"})
    bandit = gym.make("NBGraph-v0", dataset="pubmed")
    bandit.reset(seed=0)
    action = [1, 0, 2, 3, 1, 4, 0]
    assert env.step(action)[4]["score"] == bandit.step(action)[4]["score"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": ["cora", "proteins"]}, "different choices"),
        ({"datasets": ["cora", "cora"]}, "twice"),
        ({"datasets": ["kora"]}, "one of 'cora'"),
        ({"datasets": []}, "one or more"),
        ({"env": "CountSeq-v0"}, "no data sets"),
        ({"env": "CartPole-v1"}, "lookup environment"),
        ({"env_kwargs": {"dataset": "cora"}}, "list the data sets in datasets"),
        ({"env_kwargs": {"limit": "latency<=1"}}, "limit cannot be set"),
        ({"queries": 0}, "queries must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        gym.make(ID, **arguments)


def test_frames_show_the_last_trial_and_info_never_changes_its_form(table):
    for mode in ("ansi", "rgb_array"):
        env = gym.make(ID, env=TABLE, env_kwargs=table, queries=2, render_mode=mode)
        infos, first = [env.reset(seed=0)[1]], env.render()
        infos += [env.step([9, 9, 2])[4] for _ in range(2)]
        assert not np.array_equal(env.render(), first)
    assert list(infos[0]) == ["evaluated", "valid", "score", "cost", "choices"]
    assert len({tuple((k, type(v)) for k, v in info.items()) for info in infos}) == 1


def test_it_cannot_be_taken_for_one_search():
    with pytest.raises(ArgumentError, match="whole search"):
        wrap_search(gym.make(ID, datasets=["cora"]))


def test_the_example_trains_ppo_that_beats_random_search_on_held_out_data_sets(
    benchmarks, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "argv", ["", "--steps=10000", f"--data={benchmarks}"])
    runpy.run_path(str(ROOT / "examples" / "learn_to_search.py"))
    found = re.findall(r"regret (\S+) ± \S+ with PPO, (\S+)", capsys.readouterr().out)
    trained, uniform = np.array(found, float).mean(0)
    assert len(found) == 1
    assert trained < uniform - 0.1


# The model and the list


def test_the_posterior_equals_one_computed_afresh():
    rng = np.random.default_rng(0)
    points = prior.Points.of(prior.on_scales(rng.normal(size=(5, 40))), rng.normal(size=(40, 3)))
    variances = np.array([[0.5, 0.3, 0.1], [0.4, 0.1, 0.05]])
    tried = np.array([rng.permutation(40)[:12] for _ in range(3)])
    results, posterior = rng.normal(size=(3, 12)), prior.Posterior(points, variances, 3, 12)
    for column in tried.T:
        posterior.add(points.take(column))
    forecast = posterior.forecast(results)
    near = np.exp(-((points.embedding[:, :, None] - points.embedding[:, None]) ** 2).sum(0))
    for (scale, (shared, smooth, noise)), row in itertools.product(enumerate(variances), range(3)):
        past, spread, own = points.past[scale], points.spread[scale], tried[row]
        k = shared * np.cov(past.T, bias=True)
        k += np.outer(spread, spread) * (smooth * near + noise * np.eye(40))
        values = np.sort(past[:, own]).mean(0)[results[row].argsort().argsort()]
        gain = k[:, own] @ np.linalg.inv(k[np.ix_(own, own)])
        mean = past.mean(0) + gain @ (values - past.mean(0)[own])
        left = np.setdiff1d(range(40), own)
        np.testing.assert_allclose(forecast.mean[scale, row, left], mean[left], atol=1e-4)
        variance = np.diag(k - gain @ k[own])[left]
        np.testing.assert_allclose(forecast.deviation[scale, row, left] ** 2, variance, atol=1e-4)


def test_the_kernel_learns_which_choice_matters():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 2))
    past = prior.on_scales(np.sin(2 * x[:, 0] + rng.uniform(0, 6, (2, 1))))
    weights = prior.fit_kernel(past, x.__getitem__, np.array([1, 1]), rng).weights
    assert weights[0] > 5 * weights[1]


def test_the_list_covers_every_data_set_before_it_repeats_a_kind():
    scores = np.array([[9, 8.9, 0, 1, 2], [9, 8.9, 0, 1, 2], [2, 1, 9, 0, 3]], float)
    members = greedy_list(prior.on_scales(scores), np.random.default_rng(0)).tolist()
    assert members[:3] == [0, 2, 1]
    assert sorted(members) == list(range(5))


# The agents


@pytest.mark.parametrize("name", AGENTS)
def test_the_past_beats_starting_from_nothing(name, table, folder):
    with_past = regrets(make_agent(name, trained=folder), table, 6).mean()
    assert with_past < regrets(make_agent("random"), table, 6, seeds=50).mean() / 4


@pytest.mark.parametrize("name", ["bayes", "learned"])
def test_a_misleading_past_leaves_it_ahead_of_random_search(name, table, tmp_path):
    odd = NAMES[1::2]
    arguments = {"env_kwargs": table | {"minimise": True}, "datasets": odd, "steps": 0}
    train(TABLE, name, **arguments, out=tmp_path / "reversed")
    agent, random = make_agent(name, trained=tmp_path / "reversed"), make_agent("random")
    assert regrets(agent, table, 3, odd[:1]).min() > 5
    assert (
        regrets(agent, table, 50, odd[:2]).mean() < regrets(random, table, 50, odd[:2], 50).mean()
    )


@pytest.mark.parametrize("name", AGENTS)
def test_a_live_objective_gets_the_same_trials_whatever_the_order_of_its_choices(
    name, table, folder
):
    agent = make_agent(name, trained=folder)

    def function(act, width, depth):
        return -score("d7", depth, width, act)

    reordered = {"act": ["tanh", "gelu", "relu"], "width": CHOICES["width"][::-1]}
    objective = nas_gym.Objective(
        reordered | {"depth": nas_gym.Int(1, 10)}, function, minimise=True
    )
    live = search(objective, agent, queries=10, workers=0)
    looked_up = search(TABLE, agent, env_kwargs=table | {"dataset": "d7"}, queries=10)
    tried = [[r.values_of(c) for c in r.history["choices"]] for r in (live, looked_up)]
    assert (tried[0], len(tried[0])) == (tried[1], 10)
    assert (live.score, live.settings["trained_on_this"]) == (-looked_up.score, False)


@pytest.mark.parametrize("name", AGENTS)
def test_ask_and_tell_take_results_late_failed_or_unasked_until_nothing_is_left(name, folder):
    searcher = make_agent(name, trained=folder).start(CHOICES, seed=1)
    searcher.tell({"depth": 5, "width": 16, "act": "tanh"}, 1.0)
    seen, best = {(5, 16, "tanh")}, []
    for _ in range(30):
        batch = [searcher.ask() for _ in range(4)]
        for k, proposal in enumerate(batch[::-1]):
            row = tuple(proposal.values.values())
            seen.add(row)
            best.append(score("d6", *row))
            searcher.tell(proposal, None if k == 0 and len(best) > 8 else best[-1])
    assert len(seen) == 121
    assert max(best[:12]) == max(score("d6", *row) for row in ROWS)


@pytest.mark.parametrize("match", ["exact", "nearest"])
def test_data_sets_need_not_list_the_same_rows(tmp_path, match):
    given = write(tmp_path / "t.csv", lambda name: ROWS[NAMES.index(name) % 7 :: 7])
    given |= {"match": match, "choices": "depth,width,act"}
    train(TABLE, env_kwargs=given, datasets=PAST, queries=8, steps=500, out=tmp_path / "out")
    learned = regrets(make_agent("learned", trained=tmp_path / "out"), given, 5, ["d6"])
    assert learned.mean() < regrets(make_agent("random"), given, 5, ["d6"], 50).mean() / 2


def test_failed_and_diverged_runs_of_the_past_do_not_swamp_the_prior(tmp_path):
    def loss(name, depth, width, act):
        unstable = act == "tanh" and (depth + NAMES.index(name)) % 4 == 0
        return ("nan" if width == 1 else 1e30) if unstable else 200 - score(name, depth, width, act)

    given = write(tmp_path / "t.csv", value=loss) | {"minimise": True}
    made = train(TABLE, "bayes", env_kwargs=given, datasets=PAST, out=tmp_path / "out")
    assert made.scores.min() > -1000
    agent = make_agent("bayes", trained=tmp_path / "out")
    record = search(TABLE, agent, env_kwargs=given | {"dataset": "d6"}, queries=8)
    assert record.score == record.optimum


def test_a_range_may_stand_for_the_numbers_that_the_past_sampled_from_it(folder):
    agent = make_agent("learned", trained=folder)
    ranges = CHOICES | {"depth": nas_gym.Float(0.5, 10), "width": nas_gym.Int(1, 600, log=True)}
    searcher, first = agent.start(ranges), agent.start(CHOICES).ask().values
    for trial in range(20):
        proposal = searcher.ask()
        assert trial or proposal.values | {"depth": round(proposal.values["depth"], 1)} == first
        searcher.tell(proposal, score("d6", **proposal.values))
    with pytest.raises(ArgumentError, match="'depth' has the value 10"):
        agent.start(ranges | {"depth": nas_gym.Float(0, 9)})


def test_a_seed_is_the_same_alone_and_in_a_batch(table, folder):
    agent, given = make_agent("learned", trained=folder), table | {"dataset": "d6"}
    batch = compare(
        TABLE, {"it": agent}, env_kwargs=given, queries=25, seeds=3, keep="evaluations"
    ).records["it"]
    alone = search(TABLE, agent, env_kwargs=given, queries=25, seed=2)
    np.testing.assert_array_equal(batch[2].history["choices"], alone.history["choices"])


@pytest.mark.parametrize("name", AGENTS)
def test_a_data_set_that_it_was_trained_on_is_marked(name, table, folder):
    for dataset, marked in (("d0", True), ("d7", False)):
        agent, given = make_agent(name, trained=folder), table | {"dataset": dataset}
        assert (
            search(TABLE, agent, env_kwargs=given, queries=2).settings["trained_on_this"] is marked
        )


@pytest.mark.parametrize("name", AGENTS)
def test_another_space_is_refused(name, folder):
    agent = make_agent(name, trained=folder)
    with pytest.raises(ArgumentError, match="another space: its choices are depth, width, act"):
        search("CountSeq-v0", agent, queries=2)
    with pytest.raises(ArgumentError, match="'act' lacks the value 'silu'"):
        agent.start(CHOICES | {"act": ["gelu", "relu", "silu"]})


# Training and its folder


def test_reinforcement_repairs_a_poor_start(table, tmp_path, monkeypatch):
    poor = np.zeros_like(reinforcement.UNTRAINED)
    poor[:, :4] = -0.05  # It tries what promises least.
    monkeypatch.setattr(reinforcement, "UNTRAINED", poor)
    found = {}
    for steps in (0, 12_000):
        out = tmp_path / str(steps)
        train(TABLE, env_kwargs=table, datasets=PAST, queries=6, steps=steps, out=out)
        found[steps] = regrets(make_agent("learned", trained=out), table, 6).mean()
    assert found[12_000] < found[0] / 4


def test_training_repeats_from_its_seed_and_never_reads_the_other_data_sets(folder, tmp_path):
    other = write(
        tmp_path / "t.csv", value=lambda n, *row: score(n, *row) * (-1 if n in NEW else 1)
    )
    for seed in (0, 1):
        out = tmp_path / str(seed)
        train(TABLE, env_kwargs=other, datasets=PAST, queries=15, steps=3000, seed=seed, out=out)
    first, again, different = (
        json.loads((load("learned", path).folder / "trained.json").read_text())
        for path in (folder, tmp_path / "0", tmp_path / "1")
    )
    assert first == again
    assert first["kernel"] != different["kernel"]
    assert (first["format"], first["datasets"], first["choices"]) == (2, PAST, CHOICES)


def test_minutes_stop_training(table, tmp_path, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))  # A second for each look at it.
    trained = train(TABLE, env_kwargs=table, queries=5, minutes=1, out=tmp_path / "out")
    assert 0 < trained.training["steps"] < 60 * 24 * 5
    assert next(ticks) < 70


def command(table, out, *more):
    sets = [f"--set={key}={value}" for key, value in table.items()]
    return ["train", TABLE, "--datasets", ",".join(PAST), *sets, "--out", str(out), *more]


def test_ctrl_c_keeps_the_best_policy(table, tmp_path, monkeypatch, capsys):
    judged = []

    def judge(self, policy, _):
        if len(judged) == 3:
            raise KeyboardInterrupt
        judged.append(policy)
        return [0.5, 0.9, 0.7][len(judged) - 1]

    monkeypatch.setattr(reinforcement.Reinforcement, "judge", judge)
    with pytest.raises(SystemExit, match="130"):
        main(command(table, tmp_path / "out", "--steps=4000", "--queries=5"))
    assert "holds the best policy so far" in capsys.readouterr().err
    np.testing.assert_array_equal(load("learned", tmp_path / "out").policy, judged[1])
    assert not np.array_equal(judged[1], judged[2])


def test_the_commands_train_then_compare(table, tmp_path, capsys):
    main(command(table, tmp_path / "out", "--agent=portfolio", "--json"))
    assert json.loads(capsys.readouterr().out)["datasets"] == PAST
    use = ["compare", TABLE, *command(table, "")[4:6], "--set=dataset=d1", "--queries=3"]
    use += ["--seeds=2", "--workers=1", f"--opt=trained={tmp_path / 'out'}"]
    main([*use, "--agents=random,portfolio,bayes"])
    assert "trained on" in capsys.readouterr().out
    for arguments, message in (
        ([*use, "--agents=learned"], "has no policy"),
        ([*use[:-1], "--agents=learned"], "needs the setting trained=DIR"),
        (command(table, tmp_path / "out"), "is not an empty folder"),
        (command(table, tmp_path / "new", "--datasets=d0"), "two data sets or more"),
        (command(table, tmp_path / "new", "--agent=ppo"), "one of 'portfolio'"),
    ):
        with pytest.raises(SystemExit):
            main(arguments)
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "has format 3"),
        ({"past_checksum": "0"}, "past.npz has changed"),
        ({"policy": [[1.0]]}, "'policy' in trained.json"),
        ({"portfolio": [10**6]}, "'portfolio' in trained.json"),
        ({"datasets": ["d0"]}, "'datasets' in trained.json"),
        ({"kernel": {}}, "lacks 'variances'"),
    ],
)
def test_a_damaged_folder_is_refused(folder, tmp_path, change, message):
    manifest = shutil.copytree(folder, tmp_path / "copy") / "trained.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(DataError, match=message):
        make_agent("learned", trained=manifest.parent).start(CHOICES)


@pytest.mark.parametrize("name", AGENTS)
def test_a_slow_limit_is_not_checked_for_all_of_the_past(name, folder):
    calls = []

    def size(depth, width, act):
        calls.append(depth)
        return depth * width

    task = nas_gym.Objective(
        CHOICES, lambda depth, width, act: score("d6", depth, width, act), known={"size": size}
    )
    options = {"env_kwargs": {"limit": "size<=64"}, "queries": 2, "workers": 0}
    record = search(task, make_agent(name, trained=folder), **options)
    assert record.queries == 2
    assert record.metrics["size"].max() <= 64
    assert len(calls) <= 100 < math.prod(map(len, CHOICES.values()))
