"""Writes the folder format-2 and format-2.json, under the release that they pin:

PYTHONPATH=RELEASE:RELEASE/agents:RELEASE/benchmarks:tests python tests/released/write.py RELEASE

For a later release, adapt it to that release's features and format. Earlier pins stay as they are.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import pkgutil
import re
import shutil
import sqlite3
import sys
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import made_up

import nas_gym
import samples
from nas_agents import make_agent
from nas_benchmarks import cli, compare, load_results, reproduce, search, suite, train
from nas_benchmarks.runs.store import Run
from nas_gym.wrappers import wrap_search

HERE = Path(__file__).resolve().parent
EARLIER = json.loads((HERE / "format-1.json").read_text())
# Besides each module's `__all__`.
NAMES = {
    "nas_gym.task": ["Task", "LookupTask", "TrainedTask"],
    "nas_gym.space": ["Space"],
    "nas_gym.fidelity": ["FidelitySpace"],
    "nas_gym.outcome": ["Trial", "Outcome"],
    "nas_gym.reductions": ["Reduction"],
    "nas_gym.meta.env": ["LearnToSearchEnv", "LearnToSearchVectorEnv"],
    **{name: [] for name in ("nas_gym", "nas_agents", "nas_benchmarks", "nas_benchmarks.testing")},
    **{f"nas_gym.{name}": [] for name in ("wrappers", "kernels", "sb3", "nb101", "text")},
    **{f"nas_agents.{name}": [] for name in ("base", "proposing")},
}
NEVER_BUILT_BY_USERS = ("Searcher", "Problem", "Envs")


def parameters(item):
    listed = inspect.signature(item).parameters.values()
    return [[p.name, p.kind.name, repr(p.default)] for p in listed if "VAR" not in p.kind.name]


def signatures(documented):
    """Of each public name, and of those of its members that the docs or the examples name."""
    found = {}
    for module, names in NAMES.items():
        for name in [*getattr(importlib.import_module(module), "__all__", []), *names]:
            item = pkgutil.resolve_name(path := f"{module}:{name}")
            error = isinstance(item, type) and issubclass(item, Exception)
            called = callable(item) and not error and name not in NEVER_BUILT_BY_USERS
            found[path] = parameters(item) if called else []
            for key, member in vars(item).items() if isinstance(item, type) else ():
                if key in documented and not key.startswith("_"):
                    found[f"{path}.{key}"] = parameters(member) if callable(member) else []
    return found


def printed(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        cli.main([*line.split(), "--json"])
    return json.loads(out.getvalue())


@contextlib.contextmanager
def interrupted(method, calls):
    """As by Ctrl-C, once the run folder has stored that many things."""
    original, made = getattr(Run, method), []

    def counted(*arguments):
        if len(made) == calls:
            raise KeyboardInterrupt
        made.append(None)
        return original(*arguments)

    with patch.object(Run, method, counted), contextlib.suppress(KeyboardInterrupt):
        yield


def write_lookups():
    samples.write_csv(Path("curves.csv"), samples.curves_table())
    curves = made_up.CURVES | {"data": "curves.csv"}
    final = curves | {"multi_fidelity": False}
    small = {"seeds": 2, "queries": 5}
    limited = final | {"limit": "latency<=2"}
    compare("NASTable-v0", ["random", "bayes"], env_kwargs=limited, out="limit", **small)
    traded = final | {"objectives": "score,latency"}
    compare("NASTable-v0", ["nsga2"], env_kwargs=traded, out="front", **small)
    compare("NASTable-v0", ["asha"], env_kwargs=curves, simulate=2, out="simulated", **small)
    with interrupted("add_evaluation", 9):
        search("NASTable-v0", "asha", env_kwargs=curves, queries=14, out="interrupted-curves")
    benchmarks = [("CountSeq-v0", {"n": 4}), ("NBGraph-v0", {"dataset": "cora,cs"})]
    suite(benchmarks, ["random", "evolution"], out="suite", **small)
    with interrupted("add_records", 3):
        suite(benchmarks, ["random", "evolution"], out="interrupted-suite", **small)
    board = {"families": "NBGraph-v0", "agents": "local"}
    reproduce("leaderboard", env_kwargs=board, seeds=1, queries=3, out="leaderboard")
    env = gym.make("NASTable-v0", **curves, limit="latency<=4")
    env = wrap_search(env, queries=6, out="records", name="mine", keep="proposals")
    env.reset(seed=3)
    while not env.search.stopped:
        env.step(env.action_space.sample())


def write_objectives():
    def run(out, interrupt_after, task, agent, **options):
        made_up.trained.clear()
        os.environ["INTERRUPT_AFTER"] = str(interrupt_after)
        with contextlib.suppress(KeyboardInterrupt):
            search(task, agent, workers=0, out=out, **options)
        del os.environ["INTERRUPT_AFTER"]

    limit = {"env_kwargs": {"limit": "size<=40"}}
    start = made_up.FEATURES["start"][2]
    run("ranges", -1, made_up.ranged, "evolution", queries=12, **limit)
    run("interrupted-ranges", 9, made_up.ranged, "bayes", queries=12, **limit, **start)
    wrapped = {"wrappers": [made_up.unchanged]}
    run("interrupted-wrapped", 9, made_up.ranged, "local", queries=12, **wrapped, **start)
    run("epochs", -1, made_up.curved, "asha", queries=14)
    run("interrupted-epochs", 31, made_up.curved, "random", queries=6, **limit)
    run("interrupted-asha", 17, made_up.curved, "asha", queries=20)


def write_trained():
    rows = [
        [task, width, rate, round(1 - abs(width - size) / 1000 - abs(rate - 0.01), 4)]
        for task, size in (("a", 60), ("b", 150), ("c", 250), ("d", 120))
        for width in (32, 64, 128, 256)
        for rate in (0.001, 0.01, 0.1)
    ]
    samples.write_csv(Path("past.csv"), [["task", "width", "rate", "score"], *rows])
    table = {"data": "past.csv", "dataset_column": "task"}
    train("NASTable-v0", datasets="a,b,c", env_kwargs=table, queries=4, steps=500, out="trained")
    agents = [make_agent(name, trained="trained") for name in ("portfolio", "bayes", "learned")]
    table["dataset"] = "d"
    compare("NASTable-v0", agents, env_kwargs=table, seeds=1, queries=5, out="transfer")


def tidy(run):
    """Keep no report, and no path of the machine that wrote the run."""
    headers = {path.name: path.read_text().split("\n")[0] for path in run.glob("*.csv")}
    shutil.rmtree(run / "benchmarks", ignore_errors=True)
    for path in run.iterdir():
        if path.name != "run.sqlite":
            path.unlink()
    with contextlib.closing(sqlite3.connect(run / "run.sqlite", isolation_level=None)) as database:
        for table, column in (("plan", "plan"), ("outcomes", "notes"), ("records", "record")):
            for path in (Path.cwd(), HERE, Path(nas_gym.__file__).parents[1]):
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, '.')", [str(path)]
                )
        database.execute("PRAGMA page_size = 512")
        database.execute("VACUUM")
    return headers


def main(release):
    shutil.rmtree(HERE / "format-2", ignore_errors=True)
    (HERE / "format-2").mkdir()
    os.chdir(HERE / "format-2")
    write_lookups()
    write_objectives()
    write_trained()
    runs = sorted(path.parent for path in Path().glob("*/run.sqlite"))
    headers = {str(run): tidy(run) for run in runs}
    results = {str(run): load_results(run) for run in [*runs, "records"]}
    pages = [release / "README.md", *sorted(release.glob("docs/**/*.md"))]
    examples = sorted(release.glob("examples/*.py"))
    for_users = [path for path in pages + examples if path.stem != "development"]
    documented = set(re.findall(r"\w+", " ".join(path.read_text() for path in for_users)))
    block = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
    wrapped = {i: wrap_search(gym.make(i)) for i in ("CountSeq-v0", "NBGraph-v0")}
    pinned = {
        "signatures": signatures(documented),
        "flags": {k: [p.opts for p in c.params] for k, c in cli.cli.commands.items()},
        "specs": {env_id: env.spec.to_json() for env_id, env in wrapped.items()},
        "bare_specs": {env_id: gym.spec(env_id).to_json() for env_id in nas_gym.ENV_IDS},
        "ids": nas_gym.ENV_IDS,
        "list": printed("list"),
        "csv": headers,
        "results": {name: found.to_dict() for name, found in results.items()},
        "frames": {name: found.to_frame().to_csv(index=False) for name, found in results.items()},
        "seeded": {
            str(case): made_up.feature_fingerprint(*case) for case in made_up.SEEDED_FEATURES
        },
        "pages": {
            p.stem + "-" * (p.parent.name == "environments"): "\n".join(code)
            for p in pages
            if (code := block.findall(p.read_text()))
        },
        "examples": {p.stem: p.read_text() for p in examples},
    }
    for kind in ("signatures", "specs", "pages", "examples"):  # What is the same is pinned once.
        pinned[kind] = {k: v for k, v in pinned[kind].items() if EARLIER[kind].get(k) != v}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pinned.items())
    (HERE / "format-2.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
