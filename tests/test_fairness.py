"""A table never flatters: who is marked best, what an empty search counts as, what a score is."""

import html
import json
import re
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import samples
from nas_agents import Agent
from nas_benchmarks import (
    Results,
    compare,
    curve_frame,
    leaderboard,
    load_results,
    plot,
    report,
    reproduce,
    search,
    seed_frame,
    suite,
)
from nas_benchmarks.experiments import reductions
from nas_benchmarks.ranking.standings import Standings
from nas_benchmarks.reporting import fairness, summary, trials
from nas_benchmarks.reporting.benchmarks import benchmarks_of
from nas_benchmarks.reporting.estimates import Best
from nas_benchmarks.reporting.overview import Overview
from nas_gym import Float, Objective
from nas_gym.wrappers import save_records, wrap_search


class Listed(Agent):
    """Proposes the list that belongs to its seed, and then gives up."""

    def __init__(self, *lists):
        super().__init__()
        self.lists = lists

    def search(self, env, seed):
        env.reset(seed=seed)
        for x in self.lists[seed % len(self.lists)]:
            env.step([x])
            env.reset()


def table_of(folder, scores, name="table", **arguments):
    """Architecture x has size x, and the last quarter are over the limit."""
    rows = [[x, score, 2 * score, x] for x, score in enumerate(scores)]
    path = samples.write_csv(folder / f"{name}.csv", [["x", "score", "held", "size"], *rows])
    given = {"data": path, "choices": "x", "test": "held", "metrics": "size", "minimise": False}
    return given | {"limit": f"size<{len(scores) * 3 // 4}"} | arguments


def marked(table):
    return {row[0] for row in table.rows if any(isinstance(cell, Best) for cell in row)}


def printed(path):
    """What LaTeX would print of a table's file."""
    text = re.sub(r"(?m)^%.*|\\multicolumn.*footnotesize|\} \\\\$", "", path.read_text())
    return " ".join(text.split())


def without_results(records):
    return [record.select(np.flatnonzero(~record.history["valid"])) for record in records]


@pytest.mark.parametrize("seed", range(12))
def test_doing_nothing_never_scores_better_than_trying(seed, tmp_path):
    rng = np.random.default_rng(seed)
    minimise = bool(seed % 2)
    sign = -1 if minimise else 1
    goal = {"objectives": "score,size"} if seed % 3 == 2 else {}
    scripts = [rng.permutation(16)[: rng.integers(1, 6)].tolist() for _ in range(4)]
    benchmarks = {}
    for name in "ab":
        scores = rng.normal(size=16)
        scores[scripts[0][0]] = -sign * 1e9 if seed % 4 < 2 else 0  # A run that diverged.
        given = table_of(tmp_path, scores, name, minimise=minimise, **goal)
        benchmarks[name] = ("NASTable-v0", given)
    agents = {
        "tries": Listed(*scripts),
        "some": Listed(scripts[0], [], scripts[2], [15]),
        "idle": Listed([], [15, 14]),
        "random": "random",
    }
    results = suite(benchmarks, agents, seeds=4, queries=6, workers=0)
    if seed >= 6:  # As if the task could not list its scores.
        for records in results.records.values():
            records[:] = [replace(r, about=replace(r.about, worst=None)) for r in records]

    def assert_in_order(losses):
        assert (losses["tries"] <= losses["some"]).all()
        assert (losses["some"] <= losses["idle"]).all()
        assert (losses["random"] <= losses["idle"]).all()

    each = benchmarks_of(results)
    for benchmark in each:
        for of in benchmark.finals:
            found = fairness.counted(benchmark.groups, of, "queries", range(7))
            assert_in_order({a: -benchmark.sign(of) * rows for a, rows in found.items()})
            assert not {"some", "idle"} & benchmark.best(of)
    overview = Overview.of(each)
    assert_in_order(overview.regrets)
    assert_in_order(overview.ranks)
    assert not {"some", "idle"} & marked(overview.summaries()[0])
    for frame in (seed_frame(results), curve_frame(results)):
        assert_in_order(frame.groupby("agent").regret.mean().round(6))
    if seed < 6 and not goal:  # On the leaderboard, each agent is run without the others.
        alone = {}
        for agent in agents:
            own = {k: rs for k, rs in results.records.items() if rs[0].agent == agent}
            standings = Standings.of(Results(own))
            alone[agent] = np.array([x.at_marks for x in standings.agents[agent].values()])
        assert_in_order(alone)


def test_an_empty_search_counts_as_the_worst_in_every_file(tmp_path):
    given = table_of(tmp_path, np.arange(16) / 16 + 1)
    agents = {
        "lucky": Listed([11], [15], [15], [15]),
        "steady": Listed([7], [8]),
        "idle": Listed([]),
    }
    out = tmp_path / "run"
    results = compare("NASTable-v0", agents, seeds=4, queries=1, env_kwargs=given, out=out)
    mean = (1 + 11 / 16 + 3 * 1) / 4
    rows = pd.read_csv(out / "summary.csv", index_col="agent")
    assert rows.found.tolist() == [1, 4, 0]
    assert rows.score["lucky"] == pytest.approx(mean) and np.isnan(rows.score["idle"])
    assert rows.regret.tolist() == pytest.approx([33 / 64, 3.5 / 16, 11 / 16])
    curve = pd.read_csv(out / "curves.csv").query("agent == 'lucky' and of == 'score'")
    assert curve["mean"].iloc[-1] == pytest.approx(mean)
    assert plot(results).axes[0].lines[0].get_ydata()[-1] == pytest.approx(mean)
    assert f"{mean:.6g}" in results._repr_html_()
    for name in ("summary", "paper", "beats"):
        assert "lucky 1 of 4" in printed(out / f"{name}.tex")
    (benchmark,) = benchmarks_of(results)
    assert (
        marked(summary.table(benchmark)) == marked(summary.paper_table([benchmark])) == {"steady"}
    )


def test_a_claim_counts_the_searches_that_found_nothing(data):
    found = compare("NB101Bandit-v0", ["random"], seeds=4, queries=9, env_kwargs={"data": data})
    records = found.records["random"]
    best = max(records, key=lambda record: record.test)
    groups = {"all": records, "one": [best, *without_results(records[1:])]}
    assert reductions.compared(groups, "", "one", "all").estimate.value < 0


def rivals(n=5, **options):
    options = {"seeds": 6, "queries": 30, "env_kwargs": {"n": n}} | options
    return compare("CountSeq-v0", ["random", "local"], **options).records


def changed(records, **protocol):
    return [replace(record, protocol=record.protocol | protocol) for record in records]


UNFAIR = {
    "local had 30 queries": lambda rs: changed(rs, budget={"queries": 300}),
    "random had 30 queries or 90 queries": lambda rs: (
        rs[:3] + changed(rs[3:], budget={"queries": 90})
    ),
    "random had 4 queries": lambda rs: [replace(r, stop="", queries=4) for r in rs],
    "differ in past": lambda rs: changed(rs, past={"runs": ["old"], "trials": 50}),
    "on one seed: random": lambda rs: rs[:1],
    "trained on: random": lambda rs: [replace(r, settings={"trained_on_this": True}) for r in rs],
}


@pytest.mark.parametrize("why", UNFAIR)
def test_no_agent_is_marked_best_on_unequal_terms(why):
    def tables(change):
        records = {}
        for n in (5, 6):
            for agent, own in rivals(n).items():
                own = [replace(record, benchmark=f"n={n}") for record in own]
                records[own[0].label] = change(own) if agent == "random" else own
        each = benchmarks_of(Results(records))
        overview = Overview.of(each)
        return [
            summary.table(each[0]),
            summary.paper_table(each),
            *overview.summaries(),
            overview.details()[0],
        ]

    assert all(map(marked, tables(lambda records: changed(records, reward="log"))))
    for table in tables(UNFAIR[why]):
        assert not marked(table)
        assert why in table.notes


def test_unequal_budgets_give_no_ranks_and_latex_says_who_had_which(tmp_path):
    for name, queries in (("random", 40), ("local", 8)):
        benchmarks = [("CountSeq-v0", {"n": n}) for n in (4, 5)]
        for records in suite(benchmarks, [name], seeds=3, queries=queries).records.values():
            save_records(records, tmp_path / name)
    results = report(tmp_path / "random", tmp_path / "local", out=tmp_path / "both")
    assert results.overview["pairs"] == []
    assert results.overview["agents"]["random"]["mean_rank"] is None
    for path in (tmp_path / "both").rglob("*.tex"):
        assert "textbf" not in path.read_text() and "local had 8" in printed(path)


def test_loops_with_no_budget_are_compared_by_what_they_spent():
    def loop(name, queries):
        for seed in range(3):
            env = wrap_search(gym.make("CountSeq-v0", n=6), name=name)
            env.action_space.seed(seed + queries)
            env.reset(seed=seed)
            while env.search.record().queries < queries:
                env.step(env.action_space.sample())
                env.reset()
            yield env.search.record()

    for queries in (5, 9):
        results = Results({"a": list(loop("a", 5)), "b": list(loop("b", queries))})
        assert bool(marked(summary.table(*benchmarks_of(results)))) == (queries == 5)


def test_a_short_trainings_score_wins_no_mark(tmp_path):
    curve = {1: 0.5, 3: 0.9, 9: 0.7}  # It peaks early.
    rows = [[w, epoch, score + w / 100] for w in range(1, 7) for epoch, score in curve.items()]
    path = samples.write_csv(tmp_path / "t.csv", [["width", "epoch", "score"], *rows])
    given = {"data": path, "fidelity": "epoch"}
    results = compare("NASTable-v0", ["asha", "random"], env_kwargs=given, proposals=2, seeds=4)
    (benchmark,) = benchmarks_of(results)
    assert benchmark.finals["score"]["asha"].min() > benchmark.finals["score"]["random"].max()
    assert not benchmark.best("score")


def test_the_leaderboard_marks_neither_one_seed_nor_an_idle_agent():
    board = leaderboard({"mine": "random", "idle": Listed([])}, families=["NBGraph-v0"], seeds=1)
    assert list(board.regrets())[-1] == "idle" and board.regrets()["idle"] > 1
    assert "bayes" in marked(board.tables()[0])
    assert not any({"mine", "idle"} & marked(table) for table in board.tables())
    assert "idle 0 of 9" in board.tables()[0].notes


def assert_all_say(folder, words, results):
    files = [*folder.rglob("*.tex"), *folder.glob("*.csv"), folder / "report.html"]
    assert len(files) > 4
    for path in files:
        assert words in (printed(path) if path.suffix == ".tex" else path.read_text()), path.name
    assert words in summary.as_table(results)
    assert words in json.dumps(results.to_dict())
    assert words in results._repr_html_()


@pytest.mark.parametrize("seeds", [1, 3])
def test_every_table_says_when_the_search_is_on_test_scores(benchmarks, seeds, tmp_path):
    options = {"seeds": seeds, "queries": 12, "env_kwargs": {"data": benchmarks}, "out": tmp_path}
    results = compare("NBMacro-v0", ["random", "local"], **options)
    assert_all_say(tmp_path, "test accuracy", results)
    assert "validation" not in results.page.read_text() + summary.as_table(results)
    assert plot(results).axes[0].get_ylabel() == "test accuracy (%)"


@pytest.mark.parametrize(
    ("column", "split"),
    [
        ("testAcc", "test"),
        ("final/test_f1", "test"),
        ("testacc", "test"),
        ("holdout_acc", "test"),
        ("tst_acc", "test"),
        ("trainacc", "training"),
        ("latest", "validation"),
        ("train_f1", "training"),
    ],
)
def test_a_column_that_names_its_data_is_believed(column, split, tmp_path):
    path = samples.write_csv(tmp_path / "t.csv", [["x", column], [1, 0.5], [2, 0.6]])
    given = {"data": path, "score": column, "minimise": False}
    results = compare("NASTable-v0", ["random"], seeds=1, queries=2, env_kwargs=given)
    assert results.to_dict()["agents"]["random"]["score_is"] == f"{split} score ({column})"


@pytest.mark.parametrize(
    ("goal", "is_said"),
    [
        ({"objectives": "score,max:test_acc"}, True),
        ({"limit": "test_acc>=0.3"}, True),
        ({"objectives": "score,test_time"}, False),
        ({}, False),
    ],
)
def test_a_table_says_when_a_test_score_is_an_objective_or_a_limit(goal, is_said):
    task = Objective({"x": [1, 2]}, lambda x: {"score": x, "test_acc": 1 / x, "test_time": x})
    results = compare(task, ["random"], seeds=1, queries=2, env_kwargs=goal, workers=0)
    assert ("which is a test score" in " ".join(summary.as_table(results).split())) == is_said


def test_every_table_says_when_its_scores_are_a_stand_ins(data, tmp_path):
    options = {"seeds": 2, "env_kwargs": {"data": data}, "workers": 0}
    done = reproduce("reductions-fig6", quick=True, out=tmp_path / "paper", **options)
    assert_all_say(tmp_path / "paper", "stand-in", done)
    assert plot(done).axes[0].get_title("right") == "stand-in"
    benchmarks = [("NB101Bandit-v0", {"data": data}), "CountSeq-v0"]
    both = suite(benchmarks, ["random", "local"], seeds=2, queries=3, out=tmp_path / "suite")
    for path in (tmp_path / "suite").glob("*.tex"):
        assert "stand-in" in printed(path)
    assert ["stand-in" in name for name in both.overview["score_is"]] == [True, False]


def test_the_json_has_notes_even_if_there_is_nothing_to_say():
    assert compare("CountSeq-v0", ["random"], seeds=2, queries=2).to_dict()["notes"] == []


def test_a_transnas_score_has_its_metric_and_no_files_digest(benchmarks):
    given = {"data": benchmarks, "dataset": "normal"}
    text = summary.as_table(
        compare("TransNAS-v0", ["random"], seeds=1, queries=2, env_kwargs=given)
    )
    assert "The score is validation SSIM." in text and "SHA-256" not in text


def test_a_run_that_went_on_after_an_edit_says_so_and_stays_comparable(tmp_path):
    records = rivals()
    save_records(records["random"], tmp_path / "a")
    save_records(records["local"][:3], tmp_path / "a")
    save_records(changed(records["local"][3:], same_scores=["task.TARGET"]), tmp_path / "b")
    assert list(map(len, load_results(tmp_path / "a", tmp_path / "b").records.values())) == [6, 6]
    results = report(tmp_path / "b", tmp_path / "a", out=tmp_path / "page")
    assert summary.warnings(results) == []
    assert marked(summary.table(*benchmarks_of(results)))
    sentence = "same_scores after task.TARGET changed"
    assert sentence in summary.as_table(results)
    assert sentence in html.unescape(results.page.read_text())
    assert "task.TARGET" in printed(tmp_path / "page/paper.tex")


@pytest.mark.parametrize(("agent", "fidelity"), [("asha", 1), ("random", 9)])
def test_importance_compares_each_architecture_once_at_one_fidelity(agent, fidelity):
    def train(depth, noise):
        for epoch in range(9):
            yield epoch + depth / 100

    task = Objective({"depth": Float(0, 1), "noise": Float(0, 1)}, train, epochs=9)
    record = search(task, agent, cost=140, workers=0)
    found = trials.importance(record)
    assert list(found.shares) == ["depth", "noise"]
    assert found.shares["depth"] > 0.9 and found.shares["noise"] < 0.01
    assert found.fidelity == fidelity
    assert found.architectures == len(np.unique(record.history["choices"][:, :-1], axis=0))


@pytest.mark.parametrize("noise", [0, 1])
def test_with_noise_the_papers_table_has_the_winners_mean(noise):
    results = compare("Generated-v0", ["random"], seeds=3, queries=30, env_kwargs={"noise": noise})
    (benchmark,) = benchmarks_of(results)
    records = results.records["random"]
    assert (np.mean([record.score for record in records]) > 1) == bool(noise)  # The best is 1.
    table = summary.paper_table([benchmark])
    shown = float(table.rows[0][1].split()[0])
    assert shown == pytest.approx(np.mean([1 - record.regret for record in records]), abs=0.006)
    assert table.header[1].endswith("the winner's mean") == bool(noise)
    assert ("luckiest" in summary.table(benchmark).text()) == bool(noise)
