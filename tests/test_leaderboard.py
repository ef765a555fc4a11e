"""The stored results of the baselines, and a user's agent beside them."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from conftest import ROOT
from nas_agents import Agent, make_agent
from nas_benchmarks import Leaderboard, compare, leaderboard, reproduce
from nas_benchmarks.ranking.families import FAMILIES, NB101
from nas_benchmarks.ranking.standings import Entry, Regrets, Standings
from nas_benchmarks.ranking.tracks import CURVES, STANDARD, TRACKS, TUNED_ON
from nas_benchmarks.rows import ROWS, missing_package
from nas_gym import ArgumentError, DataError, NASGymWarning
from nas_gym.nb101 import NASBench101

GRAPHS = ["NBGraph-v0"]
FEWER_SEEDS = {"ppo": 20, "bananas": 20, "tpe-hyperband": 20, "optuna-gp": 6, "smac": 3}


def test_the_page_has_the_tables_of_the_stored_results():
    script = runpy.run_path(str(ROOT / "benchmarks/quality/baselines.py"))
    text = script["PAGE"].read_text("utf-8")
    assert text.count("<!-- end -->") >= 2
    assert script["page"]() == text


def test_every_baseline_has_its_seeds_on_every_benchmark():
    stored = {name: Standings.stored(track) for name, track in TRACKS.items()}
    assert [len(each.benchmarks) for each in stored.values()] == [67, 8, 35]
    known = {name for each in stored.values() for name in each.benchmarks}
    assert {name for names in TUNED_ON.values() for name in names} <= known
    for name, standings in stored.items():
        assert standings.track == TRACKS[name]
        for agent, own in standings.agents.items():
            seeds = FEWER_SEEDS.get(agent, 100)
            shapes = {each.at_marks.shape for each in own.values()}
            assert shapes == {(seeds, len(standings.track.marks))}


@pytest.mark.parametrize("row", ROWS)
def test_a_row_can_be_named_in_compare(row):
    stops_early = row in Standings.stored(CURVES).agents
    rules = (
        {"cost": 250, "env_kwargs": {"multi_fidelity": True}} if stops_early else {"queries": 11}
    )
    if package := missing_package(row):
        with pytest.raises(ArgumentError, match=f"pip install {package}"):
            compare("Generated-v0", [row], seeds=1, **rules)
        return
    (record,) = compare("Generated-v0", [row], seeds=1, **rules).records[row]
    assert record.queries > 10 and record.regret < 0.5


def test_smac_repeats_in_another_process():
    pytest.importorskip("smac")
    program = (
        "from nas_benchmarks import search\n"
        "print(search('NBGraph-v0', 'smac', queries=16, seed=1).history['choices'].tolist())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    )
    assert first == second


@pytest.mark.parametrize(
    ("track", "family", "agent"), [("curves", "NMT-v0", "asha"), ("noisy", "NBMacro-v0", "local")]
)
def test_a_run_on_a_track_equals_its_stored_twin(track, family, agent, reference):
    downloads = reference / "data/downloads"
    board = leaderboard([agent], track=track, families=[family], seeds=2, downloads=downloads)
    found = board.standings.agents
    assert not board.left_out
    for name, regrets in found[f"{agent} (this run)"].items():
        assert regrets.at_marks.tolist() == found[agent][name].at_marks[:2].tolist()


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("is_official", [False, True])
def test_a_file_of_ones_own_takes_the_stand_ins_place(is_official, data, tmp_path, monkeypatch):
    stored = Standings.stored()
    rows = {
        agent: {name: each._replace(at_marks=each.at_marks[:2]) for name, each in own.items()}
        for agent, own in stored.agents.items()
        if agent in ("random", "local", "tpe")
    }
    monkeypatch.setattr(Standings, "stored", lambda _: replace(stored, agents=rows))
    monkeypatch.setattr("nas_benchmarks.rows.find_spec", lambda _: None)
    if is_official:
        checksum = SimpleNamespace(checksum=NASBench101(data).checksum)
        monkeypatch.setattr("nas_gym.nb101.table.OFFICIAL", {"it": checksum})
    given = {"families": [NB101, *GRAPHS], "data": data, "out": tmp_path}
    board = leaderboard({"mine": "local"}, seeds=2, **given)
    found = {agent: own["NAS-Bench-101"].at_marks for agent, own in board.standings.agents.items()}
    assert list(found) == ["random", "local", "mine"]
    assert found["local"].tolist() == found["mine"].tolist()
    assert found["local"].tolist() != rows["local"]["NAS-Bench-101"].at_marks.tolist()
    assert board.left_out == [f"tpe is left out: to run on {data}, it needs optuna."]
    assert ("NAS-Bench-101" in board.counted) == is_official
    assert ("stand-in" in str(board)) != is_official


def test_the_stand_in_is_shown_apart_and_every_table_names_its_scores():
    board = leaderboard()
    real = leaderboard(families=[family for family in FAMILIES if family != NB101])
    assert board.regrets(50) == real.regrets(50)
    headline = board.tables()[0]
    apart = headline.header.index("100, stand-in")
    assert [[*row[:apart], *row[apart + 1 :]] for row in headline.rows] == real.tables()[0].rows
    drawn, right = (each.figure().axes[0].lines[0].get_ydata() for each in (board, real))
    assert drawn.tolist() == right.tolist()
    for table in board.tables():
        for text in (table.text(), table.markdown(), table.latex().partition("bottomrule")[2]):
            assert "stand-in" in text and "searched on test accuracy" in " ".join(text.split())
    names = board.to_dict()["score_is"]
    assert names["TransNAS micro segmentsemantic"] == "validation mIoU (%)"
    assert "validation score" not in names.values()
    assert "of NB101 stand-in" in str(leaderboard(families=[NB101]))
    assert board.to_dict()["stand_ins"] == ["NAS-Bench-101"]
    assert "stand-in" not in str(leaderboard(families=GRAPHS))


def test_an_agent_that_runs_now_equals_its_stored_twin(tmp_path):
    agents = {"mine": make_agent("local"), "evolution": "evolution"}
    board = leaderboard(agents, families=GRAPHS, seeds=3, out=tmp_path)
    found = board.standings.agents
    assert len(board.standings.benchmarks) == 9
    for ours, stored in (("mine", "local"), ("evolution (this run)", "evolution")):
        for name, regrets in found[ours].items():
            assert regrets.at_marks.tolist() == found[stored][name].at_marks[:3].tolist()
    assert {records[0].agent for records in board.results.records.values()} == set(agents)
    assert "mine" in board.page.read_text() and "tpe" in str(board)
    lines = board.figure().axes[0].lines
    thick = {line.get_label() for line in lines if line.get_linewidth() > 2}
    assert thick == {"mine", "evolution (this run)"}


def test_winners_that_were_not_trained_in_full_are_counted_under_the_tables():
    class Hasty(Agent):
        def search(self, env, seed):
            env.reset(seed=seed)
            while True:
                env.step([*env.action_space.sample()[:-1], 0])

    arguments = {"multi_fidelity": True}
    results = compare("Generated-v0", [Hasty(), "random"], seeds=2, queries=3, env_kwargs=arguments)
    notes = Leaderboard(made_up(mine=[0] * 4), results=results).to_dict()["notes"]
    warning, advice = notes
    assert warning.startswith("In 2 of 2 searches by Hasty, the winner was not trained in full.")
    assert "how long to train" in advice


def test_the_mark_of_tuning_follows_the_agent_and_not_its_label():
    board = leaderboard({"mine": "evolution", "bayes": "random"}, families=GRAPHS, seeds=2)
    tuned = {label: facts["tuned_on"] for label, facts in board.to_dict()["agents"].items()}
    assert tuned["mine"] == tuned["evolution"] != []
    assert tuned["bayes (this run)"] == [] != tuned["bayes"]


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.usefixtures("little_work")
def test_other_data_is_left_out_aloud(benchmarks, cli):
    families = ["NB101Bandit-v0", "NBMacro-v0", "LCBench-v0", *GRAPHS]
    with pytest.warns(NASGymWarning, match="NBMacro .* is left out: it differs .* in checksum"):
        board = leaderboard(["random"], families=families, seeds=2, downloads=benchmarks)
    assert {each.protocol["task"] for each in board.standings.benchmarks.values()} == {"graph"}
    named = [reason.split()[0] for reason in board.left_out]
    assert named == ["NB101Bandit-v0", "NBMacro", *["LCBench"] * 35]
    with pytest.raises(ArgumentError, match=r"no benchmark can be run.*your own file"):
        leaderboard(["random"], families=families[:1])
    with pytest.raises(ArgumentError, match="no benchmark can be compared"):
        leaderboard(["random"], families=families[1:2], seeds=2, downloads=benchmarks)
    printed = json.loads(cli("leaderboard --families NB201-v0 --json").out)
    assert len(printed["agents"]["bayes"]["normalised_regret"]) == 3
    assert printed["agents"]["bayes"]["tuned_on"] == ["NB201 cifar100"]


def made_up(**regrets):
    """Three benchmarks of one family, and one of another."""
    tasks = {"a": "lcbench", "b": "lcbench", "c": "lcbench", "d": "graph"}
    benchmarks = {
        name: Entry({"task": task, "dataset": name, "version": "1"}, 1, 0)
        for name, task in tasks.items()
    }
    agents = {
        agent: {
            name: Regrets(
                np.full((2, len(STANDARD.marks)), x),
                np.full(100, x),
                agent == "cheat" and name == "d",
            )
            for name, x in zip(tasks, values, strict=True)
        }
        for agent, values in regrets.items()
    }
    return Standings(benchmarks, agents)


def test_families_count_equally_and_tuning_is_marked():
    board = Leaderboard(made_up(honest=[0.25, 0.25, 0.25, 0.75], cheat=[0.75, 0.5, 1, 0]))
    assert list(board.regrets(50).items()) == [("cheat", 0.375), ("honest", 0.5)]
    headline, families, *_ = board.tables()
    assert headline.rows[0][-2:] == ["0.75§", "1"]
    assert families.rows[0] == ["cheat", "0.75§", "0§¶"]
    assert "¶ The agent was tuned" in families.notes
    assert board.figure().axes[0].lines[0].get_ydata()[-1] == 0.375


def test_a_new_version_compares_and_another_rule_does_not():
    stored, ours = made_up(old=[0] * 4), made_up(new=[1] * 4)
    for name, changes in (("a", {"version": "2", "same_scores": ["f"]}), ("b", {"reward": "log"})):
        entry = ours.benchmarks[name]
        ours.benchmarks[name] = replace(entry, protocol=entry.protocol | changes)
    both, (reason,) = ours.beside(stored)
    assert (list(both.benchmarks), list(both.agents)) == (["a", "c", "d"], ["old", "new"])
    assert reason.startswith("b is left out: it differs from the stored results in reward.")


def test_the_file_holds_the_standings_and_a_later_format_is_refused(tmp_path, monkeypatch):
    standings, path = made_up(cheat=[0.5, 0.25, 1, 0]), tmp_path / "it.npz"
    standings.save(path)
    assert Leaderboard(Standings.load(path)).to_dict() == Leaderboard(standings).to_dict()
    monkeypatch.setattr("nas_benchmarks.ranking.standings.FORMAT", 0)
    with pytest.raises(DataError, match="format 2"):
        Standings.load(path)


def test_a_fresh_run_leads_with_the_same_tables(data, tmp_path):
    given = {"data": data, "agents": "random,evolution", "families": "NB101Bandit-v0"}
    done = reproduce("leaderboard", seeds=2, env_kwargs=given, workers=0, out=tmp_path)
    assert done.headline[0].header[2:6] == ["10 queries", "25 queries", "50 queries", "100 queries"]
    assert (tmp_path / "leaderboard.tex").exists()
