"""The command line, as a user types it."""

import json
import subprocess
import sys

import gymnasium as gym
import pytest

import nas_gym
from nas_agents import AGENTS
from nas_benchmarks import load_results, search
from nas_gym.wrappers import wrap_search

MY_AGENT = """
from nas_agents import Agent

class Ascending(Agent):
    def search(self, env, seed):
        print("chatter")
        env.step(list(range(5)))
        while True:
            env.step(env.action_space.sample())
"""


def test_json_has_an_entry_per_seed(cli, data):
    line = f"NB101Bandit-v0 --set data={data} --agents random,evolution --seeds 3 --queries 30"
    agents = json.loads(cli(f"compare {line} --workers 1 --json").out)["agents"]
    assert list(agents) == ["random", "evolution"]
    for result in agents.values():
        assert (result["queries"], result["stop"]) == ([30] * 3, ["budget"] * 3)
        assert result["test"] == pytest.approx([score - 0.0123456 for score in result["score"]])
        assert [len(choices) for choices in result["choices"]] == [26] * 3
        assert result["search_seconds"] > 0
        assert result["protocol"]["official"] is False


def test_search_shows_a_table_and_the_best_architecture(cli, tmp_path):
    shown = cli(f"search CountSeq-v0 --set n=4 --agent evolution --proposals 900 --out {tmp_path}")
    assert "chosen 1 2 3 4\ntarget 1 2 3 4" in shown.out
    assert "Searching: 100%" in shown.err
    (record,) = load_results(tmp_path).records["evolution"]
    assert len(record.history["score"]) == record.queries
    assert "holds another run" in cli(f"search CountSeq-v0 --agent random --out {tmp_path}", 1).err


def test_settings_reach_the_agents_that_take_them(cli):
    line = "--agents random,a=evolution,b=evolution --opt keep=0.5 --opt b.keep=0.9 --proposals 5"
    agents = json.loads(cli(f"compare CountSeq-v0 {line} --workers 1 --json").out)["agents"]
    assert [result["settings"].get("keep") for result in agents.values()] == [None, 0.5, 0.9]
    assert agents["a"]["test"] == [None] * 20


def test_a_users_agent_runs_in_workers_from_the_current_folder(tmp_path):
    (tmp_path / "mine.py").write_text(MY_AGENT)
    line = "compare CountSeq-v0 --set n=5 --agents mine:Ascending,random --seeds 2 --queries 9"
    command = [sys.executable, "-P", "-m", "nas_benchmarks", *line.split(), "--workers=2", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout)["agents"]["mine:Ascending"]["score"] == [1, 1]


def test_a_disabled_compiler_is_refused_in_one_line(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    command = [sys.executable, "-m", "nas_benchmarks", "compare", "CountSeq-v0", "--agents=random"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.endswith("unset NUMBA_DISABLE_JIT")


def test_an_outside_loops_record_is_compared_with_ours(cli, tmp_path):
    for seed in range(2):
        env = wrap_search(gym.make("CountSeq-v0", n=3), queries=1, out=tmp_path / "a", name="mine")
        env.reset(seed=seed)
        env.step([0, 1, 2])
    line = "compare CountSeq-v0 --set n=3 --agents random --workers 1"
    for name, queries in (("b", 1), ("c", 2)):
        cli(f"{line} --queries {queries} --out {tmp_path / name}")
        shown = cli(f"report {tmp_path / 'a'} {tmp_path / name} --out {tmp_path / 'page'} --json")
        assert json.loads(shown.out)["agents"]["mine"]["score"] == [1, 1]
        page = (tmp_path / "page/report.html").read_text()
        assert ("differ in budget" in shown.err) == ("differ in budget" in page) == (name == "c")


def test_data_and_list(cli, data):
    assert json.loads(cli(f"data {data} --json").out)["cells"] == 2532
    assert "nasbench_only108.tfrecord" in cli("data").out
    listed = cli("list").out
    assert all(name in listed for name in (*nas_gym.ENV_IDS, *AGENTS, "optuna-gp"))
    assert "reductions-fig2" not in listed
    agents = json.loads(cli("list --json").out)["agents"]
    assert [name for name in agents if "box" in agents[name]["reductions"]] == ["random", "ppo"]
    with pytest.raises(nas_gym.ArgumentError, match="reinforce cannot act in the box reduction"):
        search("CountSeq-v0", "reinforce", env_kwargs={"reduction": "box"})
    assert "reductions-fig2" in cli("list --experiments").out
    assert "reductions-fig2" in json.loads(cli("list --json").out)["experiments"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search CountSeq --agent random", "must be one of CountSeq-v0"),
        ("search CountSeq-v0 --agent tpee", " tpe, optuna-gp,"),
        ("search CountSeq-v0", "Missing option '--agent'"),
        ("search CountSeq-v0 --agent random --set n", "--set takes KEY=VALUE"),
        ("search CountSeq-v0 --agent random --set n=x", "n must be an integer"),
        ("search CountSeq-v0 --agent random --queries -1", "queries must be an integer"),
        ("search CountSeq-v0 --agent random --seed -1", "seed must be an integer"),
        ("search CountSeq-v0 --agent nowhere:Agent", "No module named 'nowhere'"),
        ("search CountSeq-v0 --agent pqt --set reduction=tree", "cannot act in the tree"),
        ("search NB101Tree-v0 --agent random", "NAS_GYM_OFFLINE is set"),
        ("search NB101Tree-v0 --agent random --set data=absent", "absent does not exist"),
        ("compare CountSeq-v0 --agents random,random", "twice"),
        ("compare CountSeq-v0 --agents random --seeds 1000000", "from 1 to 100,000"),
        ("compare CountSeq-v0 --agents random --opt speed=1", "takes no 'speed'"),
        ("report absent", "does not exist"),
        ("reproduce fig9", "must be one of 'reductions-fig2'"),
        ("data absent", "does not exist"),
    ],
)
def test_a_mistake_gets_a_line_or_two(cli, line, message):
    shown = cli(line, status=2 if "Missing" in message else 1)
    assert message in shown.err
    assert (shown.out, len(shown.err.splitlines()) <= 2) == ("", True)
