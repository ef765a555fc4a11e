"""Facts are fields: no name, score or argument of a user's is mistaken for one of ours."""

import itertools
import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import nas_gym
import samples
from nas_benchmarks import compare, load_results, resume, search, seed_frame, suite, train
from nas_benchmarks.reporting import summary, trials
from nas_benchmarks.reporting.benchmarks import benchmarks_of
from nas_gym import ArgumentError, Int, Objective
from nas_gym.outcome import Outcome
from nas_gym.space import Space
from nas_gym.task import LookupTask, TrainedTask
from nas_gym.wrappers import save_records

pytestmark = pytest.mark.usefixtures("no_report")
GRID = np.array(list(itertools.product(range(4), repeat=2)))


class Shifted(LookupTask):
    """Its arguments have names that searches and built-in tasks use too."""

    def __init__(self, patience=3, cost=1.0, minimise="no", dataset="0"):
        self.shift, self.price = patience + 100 * int(dataset), cost
        self.space = Space({"x": range(4), "y": range(4)})

    @classmethod
    def datasets(cls, arguments):
        return ("0", "1", "2")

    def evaluate(self, choices, keys, streams, score, cost):
        rows = keys != -1
        assert (keys == self.space.keys(choices))[rows].all()
        score[rows], cost[rows] = self.shift + choices[rows].sum(1), self.price

    def listing(self):
        return GRID, self.shift + GRID.sum(1)


def test_a_tasks_argument_stays_apart_from_the_searchs(tmp_path):
    for agent, patience in (("random", 30), ("local", 3)):
        record = search(Shifted(patience), agent, queries=16)
        assert (record.protocol["task.patience"], record.protocol["patience"]) == (patience, 2000)
        assert record.score == patience + 6
        save_records([record], tmp_path)
    results = load_results(tmp_path)
    assert len(benchmarks_of(results)) == 2
    assert "differ in task.patience" in summary.warnings(results)[0]


def test_set_reads_a_value_as_the_task_declares_it(cli):
    line = "search test_facts:Shifted --agent random --queries 2 --json"
    printed = cli(f"{line} --set cost=2.5 --set dataset=02").out
    (found,) = json.loads(printed)["agents"].values()
    assert (found["cost"], found["protocol"]["dataset"]) == ([5.0], "02")


def test_each_episode_is_scored_on_its_own_data_set():
    nas_gym.register("Shifted-v0", Shifted)
    try:
        env = gym.make("LearnToSearch-v0", env="Shifted-v0", queries=len(GRID))
    finally:
        del gym.registry["Shifted-v0"]
    for dataset in range(3):
        env.reset(seed=0, options={"dataset": str(dataset)})
        steps = [env.step(action) for action in GRID]
        assert [step[4]["score"] for step in steps] == list(3 + 100 * dataset + GRID.sum(1))
        assert sum(step[1] for step in steps) == pytest.approx(1)


class Floored(TrainedTask):
    floor = 0.0
    space = Space({"x": range(20)})

    @staticmethod
    def trainer(trial):
        (x,) = trial.choices
        return Outcome(math.nan if x == 7 else 1 / (x % 5))


def test_a_failure_is_known_whatever_it_scores():
    results = compare(Floored(), ["random"], seeds=1, queries=20, workers=0)
    (record,) = results.records["random"]
    assert trials.is_whole(record) and trials.importance(record)
    assert [failure.trials for failure in trials.failures([record])] == [4, 1]
    assert results.to_frame().status.value_counts().to_dict() == {"scored": 15, "failed": 5}


def test_a_metric_named_like_a_column_is_prefixed():
    task = Objective({"x": [1, 2]}, lambda x: {"score": x, "regret": 7, "status": 8})
    results = compare(task, ["random"], seeds=1, queries=2, workers=0)
    frame = seed_frame(results)
    assert (frame.metric_regret.tolist(), "regret" in frame) == ([7], False)
    assert results.to_frame().status.tolist() == [8, 8]


def test_names_may_have_slashes_and_the_word_on(tmp_path):
    names = ["north/reviews on monday", "south/reviews on monday"]
    rows = [[name, width, width / 10] for name in names for width in (1, 2)]
    path = samples.write_csv(tmp_path / "past.csv", [["task", "width", "score"], *rows])
    table = ("NASTable-v0", {"data": path, "dataset_column": "task"})
    suite([table], {"run on cpu": "random"}, seeds=2, queries=2, out=tmp_path / "run")
    frame = seed_frame(load_results(tmp_path / "run"))
    assert set(frame.agent) == {"run on cpu"}
    assert sorted(set(frame.benchmark)) == [f"NASTable {name} past.csv" for name in names]


def halve(envs):
    return gym.wrappers.vector.TransformReward(envs, lambda reward: reward / 2)


def test_suite_takes_all_that_compare_takes(tmp_path):
    up, down = (Objective({"x": Int(0, 9)}, lambda x, k=k: k * x) for k in (1, -1))
    benchmarks = {"up": up, "down": (down.spec, {"reward": "cube"})}
    options = {"start": [{"x": 4}], "wrappers": [halve], "keep": "proposals", "workers": 0}
    results = suite(benchmarks, ["local"], seeds=2, queries=3, out=tmp_path, **options)
    alone = compare(up, ["local"], seeds=2, queries=3, **options).records["local"]
    for together, record in zip(results.records["local on up"], alone, strict=True):
        assert together.history["choices"].tolist() == record.history["choices"].tolist()
        assert (together.history["score"][0], together.protocol) == (4, record.protocol)
    with pytest.raises(ArgumentError, match=r"resume\(DIR, benchmarks=\.\.\.\)"):
        resume(tmp_path)
    more = resume(tmp_path, queries=10, benchmarks=benchmarks).records
    assert [records[0].score for records in more.values()] == [9, 0]


def test_the_suite_command_takes_start(cli):
    line = """suite test_facts:Shifted --agents local --seeds 1 --queries 1 --workers 1 --json"""
    agents = json.loads(cli(f"""{line} --start '{{"x": 3, "y": 2}}'""").out)["agents"]
    assert [found["score"] for found in agents.values()] == [[8], [108], [208]]


def test_an_agent_that_cannot_hear_of_start_says_so(caplog):
    options = {"start": [{"x": 3, "y": 3}], "env_kwargs": {"reduction": "editor"}}
    assert search(Shifted(), "reinforce", queries=2, **options).score == 9
    assert "reinforce cannot learn from them" in caplog.text


def table_of(tmp_path, rows, header=("width", "epoch", "score", "latency")):
    return {"data": samples.write_csv(tmp_path / "table.csv", [header, *rows])}


def test_a_winner_that_stopped_short_is_judged_by_its_full_training(tmp_path):
    curve = {1: 0.5, 3: 0.9, 9: 0.7}  # It peaks early.
    rows = [[w, epoch, score + w / 100, w] for w in range(1, 7) for epoch, score in curve.items()]
    table = table_of(tmp_path, rows) | {"fidelity": "epoch", "metrics": "latency"}
    for goal in ({}, {"objectives": "score,latency"}):
        results = compare("NASTable-v0", ["asha"], env_kwargs=table | goal, proposals=2, seeds=3)
        records, frame = results.records["asha"], seed_frame(results)
        assert set(frame.fidelity) == {3}
        right = [(6 - record.values["width"]) / 100 for record in records]
        assert (
            frame.regret.tolist() == [record.regret for record in records] == pytest.approx(right)
        )
        assert "the winner was not trained in full" in summary.warnings(results)[0]
    widths = np.array([record.values["width"] for record in records])
    assert frame.hypervolume.tolist() == pytest.approx((widths - 1) * (6 - widths) / 25)


def test_with_noise_regret_is_by_the_winners_mean(tmp_path):
    rows = [[1, 0.1], [1, 0.9], [2, 0.55], [2, 0.65]]
    table = table_of(tmp_path, rows, ("width", "score")) | {"noise": "run"}
    compare("NASTable-v0", ["random"], env_kwargs=table, queries=2, out=tmp_path / "run")
    frame = seed_frame(load_results(tmp_path / "run"))
    assert dict(zip(frame.score, frame.regret.round(9), strict=True)) == {
        0.9: 0.1,
        0.55: 0,
        0.65: 0,
    }


def test_architectures_with_no_result_at_full_fidelity_are_left_out_aloud(tmp_path, caplog):
    rows = [[w, epoch, w / 10, 1] for w in (1, 2, 3) for epoch in range(1, 3 + (w == 1))]
    table = table_of(tmp_path, rows) | {"fidelity": "epoch", "choices": "width"}
    gym.make("NASTable-v0", **table, multi_fidelity=False, short_curves="failed")
    assert "left out 4 of 7 rows: 4 of runs that end early" in caplog.text


@pytest.mark.parametrize(
    ("agent", "epochs", "options"),
    [("ppo", 20, {}), ("ppo", None, {}), ("random", 20, {"parallel": 6})],
)
def test_every_epoch_that_is_computed_is_charged(agent, epochs, options):
    computed = []

    def curve(x):
        for epoch in range(20):
            computed.append(x)
            yield x + epoch

    function = curve if epochs else lambda x: next(curve(x))
    task = Objective({"x": Int(0, 999)}, function, epochs=epochs)
    record = search(task, agent, cost=7 * (epochs or 1), workers=0, **options)
    assert record.cost == len(computed) == 7 * (epochs or 1)


@pytest.mark.parametrize(("agent", "wrappers"), [("asha", []), ("random", [halve])])
def test_a_retried_trial_keeps_no_failure_of_an_earlier_epoch(tmp_path, agent, wrappers):
    fixed = []

    def curve(x):
        for epoch in range(1, 10):
            if x == 50 and epoch == 2 and not fixed:
                raise ValueError("a slip")
            yield x + epoch / 10

    task, start = Objective({"x": Int(0, 50)}, curve, epochs=9), [{"x": 50, "fidelity": 9}]
    before = search(task, agent, cost=30, workers=0, start=start, wrappers=wrappers, out=tmp_path)
    fixed.append(True)
    results = resume(tmp_path, task=task, retry_failed=True, cost=60, same_scores=True)
    ((after,),) = results.records.values()
    assert (after.values, after.score) == ({"x": 50}, 50.9)
    assert not any(notes["fault"] for notes in after.trials.values())
    kept = after.history["choices"][: len(before.history["choices"])]
    assert kept.tolist() == before.history["choices"].tolist()


def test_resume_refuses_a_rule_that_rejects_stored_trials(tmp_path):
    def below(top):
        return Objective({"x": Int(0, 9)}, lambda x: x, allowed=lambda x: x < top)

    search(below(9), "random", queries=9, workers=0, out=tmp_path)
    stored, path = Path(tmp_path, "run.sqlite").read_bytes(), sys.path.copy()
    with pytest.raises(ArgumentError, match="allowed now rejects 4 stored trials"):
        resume(tmp_path, task=below(5), queries=10)
    assert Path(tmp_path, "run.sqlite").read_bytes() == stored
    assert resume(tmp_path, task=below(10), queries=10).records["random"][0].score == 9
    assert sys.path == path


def test_of_two_trainings_into_one_folder_one_is_refused(tmp_path):
    rows = [[name, width, width / 10] for name in "abcd" for width in (1, 2, 3)]
    table = table_of(tmp_path, rows, ("task", "width", "score")) | {"dataset_column": "task"}
    options = {"env_kwargs": table, "out": tmp_path / "both"}
    with ThreadPoolExecutor(2) as pool:
        both = [
            pool.submit(train, "NASTable-v0", "bayes", datasets=k, **options)
            for k in ("a,b", "c,d")
        ]
    (refused,) = filter(None, (each.exception() for each in both))
    assert "is not an empty folder" in str(refused)
    assert sorted(path.name for path in options["out"].glob("[!.]*")) == [
        "past.npz",
        "trained.json",
    ]
