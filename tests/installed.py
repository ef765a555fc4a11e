"""Checks a base install. Run it with the Python of a venv that has only nas-gym in it."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import nas_gym

assert Path(nas_gym.__file__).is_relative_to(sys.prefix), "this is the checkout, not an install"
assert not find_spec("torch"), "the base install must not bring PyTorch"
assert not {"numba", "pandas", "scipy", "matplotlib"} & set(sys.modules)

MINE = """
import gymnasium as gym, nas_gym, nas_gym.wrappers
task = nas_gym.Objective({"x": nas_gym.Int(0, 8)}, lambda x: x)
for mode in ("SameStep", "NextStep"):
    envs = nas_gym.wrappers.wrap_search(gym.make_vec("NBGraph-v0", 2, autoreset_mode=mode))
    envs = gym.wrappers.vector.ClipReward(envs, 0, 0.01)
    envs.reset(seed=0)
    assert envs.step(envs.action_space.sample())[1].max() == 0.01
"""

# A file in the place of each __pycache__ makes the packages unwritable, even for root.
for package in ("nas_gym", "nas_agents", "nas_benchmarks"):
    assert files(package).joinpath("py.typed").is_file()
    for folder in {path.parent for path in Path(str(files(package))).rglob("*.py")}:
        for stale in (cache := folder / "__pycache__").glob("*"):
            stale.unlink()
        if cache.is_dir():
            cache.rmdir()
        cache.touch()

with tempfile.TemporaryDirectory() as home:

    def nas_gym_command(line):
        command = [Path(sys.executable).with_name("nas-gym"), *line.split()]
        variables = os.environ | {"NAS_GYM_HOME": home, "XDG_CACHE_HOME": home}
        return subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)

    done = nas_gym_command("compare NBGraph-v0 --agents random,bayes --seeds 8 --out run --json")
    assert done.returncode == 0, done.stderr
    random, bayes = (sum(agent["score"]) for agent in json.loads(done.stdout)["agents"].values())
    assert bayes > random
    assert Path(home, "run/report.html").exists()

    Path(home, "mine.py").write_text(MINE)
    Path(home, "table.csv").write_text("a,b,score\n1,x,0.1\n1,y,0.2\n2,x,0.3\n2,y,0.4\n")
    for line, score in (
        ("mine:task --agent bayes --queries 9 --workers 2", 8),
        ("NASTable-v0 --set data=table.csv --agent evolution", 0.4),
    ):
        done = nas_gym_command(f"search {line} --json")
        assert done.returncode == 0, done.stderr
        assert [a["score"] for a in json.loads(done.stdout)["agents"].values()] == [[score]]

    for line, extra in (
        ("search CountSeq-v0 --agent ppo", "sb3"),
        ("search TextClsWideDeep-v0 --agent random", "text"),
        ("predict run run/seeds.csv", "text"),
        ("compare CountSeq-v0 --agents random --ray 127.0.0.1:1", "ray"),
    ):
        message = nas_gym_command(line).stderr.splitlines()[-1]
        assert message.startswith("Error:") and f"pip install '.[{extra}]'" in message, message
print("The base install works.")
