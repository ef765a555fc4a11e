"""Writes the files of this folder. Run it under the release to be pinned, with tests/ importable:

python tests/released/write.py RELEASE_CHECKOUT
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
import tempfile
from pathlib import Path

import gymnasium as gym
import made_up

import nas_gym
import samples
import tfrecords
from nas_benchmarks import cli, compare, load_results, predict, schedule, search, store
from nas_gym.text import load_examples
from nas_gym.wrappers import wrap_search

HERE = Path(__file__).resolve().parent
NAMES = {
    "nas_gym.task": ["Task", "LookupTask", "TrainedTask"],
    "nas_gym.space": ["Space"],
    "nas_gym.wrappers": ["find_search"],
    "nas_agents.base": ["VectorAgent"],
    "nas_gym.env": ["NASEnv"],
    "nas_gym.vector_env": ["NASVectorEnv"],
    "nas_benchmarks.cli": ["main"],
    **{name: [] for name in ("nas_gym", "nas_agents", "nas_benchmarks")},
    **{f"nas_gym.{name}": [] for name in ("sb3", "nb101", "text")},
}


def parameters(item):
    listed = inspect.signature(item).parameters.values()
    return [[p.name, p.kind.name, repr(p.default)] for p in listed if "VAR" not in p.kind.name]


def signatures():
    found = {}
    for module, names in NAMES.items():
        for name in [*getattr(importlib.import_module(module), "__all__", []), *names]:
            item = pkgutil.resolve_name(path := f"{module}:{name}")
            error = isinstance(item, type) and issubclass(item, Exception)
            found[path] = parameters(item) if callable(item) and not error else []
            for key, member in vars(item).items() if isinstance(item, type) else ():
                if not key.startswith("_"):
                    found[f"{path}.{key}"] = parameters(member) if callable(member) else []
    return found


def printed(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        cli.main([*line.split(), "--json"])
    return json.loads(out.getvalue())


def interrupted(owner, name, calls, run):
    original, made = getattr(owner, name), []

    def counted(*arguments):
        if len(made) == calls:
            raise KeyboardInterrupt
        made.append(None)
        return original(*arguments)

    setattr(owner, name, counted)
    with contextlib.suppress(KeyboardInterrupt):
        run()
    setattr(owner, name, original)


def write_runs():
    table = {"data": "table.csv", "test": "test", "cost": "seconds"}
    samples.write_csv(Path("table.csv"), samples.results_table())
    samples.write_csv(Path("texts.csv"), [("text", "label"), *samples.labelled_texts()])
    samples.write_pretrained("pretrained", hidden=8)
    agents = ["random", "evolution", "bayes"]
    compare("NASTable-v0", agents, seeds=3, queries=8, env_kwargs=table, out="finished")
    count = {"env_kwargs": {"n": 5}, "queries": 20}
    interrupted(
        *(schedule, "_search_batch", 1),
        lambda: compare("CountSeq-v0", agents, seeds=3, out="interrupted-study", **count),
    )
    interrupted(
        *(store.Run, "add_evaluation", 12),
        lambda: search("CountSeq-v0", "bayes", out="interrupted-lookup", **count),
    )
    search(made_up.alike, "random", queries=5, workers=0, out="alike")
    os.environ["INTERRUPT_AFTER"] = "14"
    for agent, reduction in (("bayes", "bandit"), ("evolution", "bandit"), ("reinforce", "editor")):
        made_up.trained.clear()
        options = {"env_kwargs": {"reduction": reduction}, "out": f"objective-{agent}"}
        with contextlib.suppress(KeyboardInterrupt):
            search(made_up.hill, agent, queries=20, workers=0, **options)
    text = {"dataset": "texts.csv", "embeddings": "pretrained", "sample_scale": 2e-3}
    search("TextClsWideDeep-v0", "random", queries=3, workers=0, env_kwargs=text, out="text")
    env = wrap_search(gym.make("CountSeq-v0", n=3), queries=4, out="records", name="mine")
    env.reset(seed=3)
    env.action_space.seed(3)
    while not env.search.stopped:
        env.step(env.action_space.sample())


def tidy(run):
    """Keep no report, and no path of the machine that wrote the run."""
    headers = {path.name: path.read_text().split("\n")[0] for path in run.glob("*.csv")}
    for path in run.iterdir():
        if path.suffix in (".png", ".csv", ".html", ".lock"):
            path.unlink()
    with contextlib.closing(sqlite3.connect(run / "run.sqlite", isolation_level=None)) as database:
        for table, column in (("plan", "plan"), ("outcomes", "notes")):
            for path in (Path.cwd(), HERE):
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, '.')", [str(path)]
                )
        database.execute("PRAGMA page_size = 512")
        database.execute("VACUUM")
    return headers


def main(release):
    shutil.rmtree(HERE / "format-1", ignore_errors=True)
    (HERE / "format-1").mkdir()
    os.chdir(HERE / "format-1")
    write_runs()
    runs = sorted(path.parent for path in Path().glob("*/run.sqlite"))
    headers = {name: header for run in runs for name, header in tidy(run).items()}
    results = {str(run): load_results(run) for run in [*runs, "records"]}
    pages = [release / "README.md", *sorted(release.glob("docs/**/*.md"))]
    block = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "small.tfrecord")).write_bytes(b"".join(tfrecords.records(5)))
        seeded = {str(case): made_up.fingerprints(*case, data) for case in made_up.SEEDED}
    pinned = {
        "signatures": signatures(),
        "flags": {k: [p.opts for p in c.params] for k, c in cli.cli.commands.items()},
        "specs": {
            i: wrap_search(gym.make(i)).spec.to_json() for i in ("CountSeq-v0", "NBGraph-v0")
        },
        "ids": nas_gym.ENV_IDS,
        "list": printed("list"),
        "csv": headers,
        "examples_fields": list(vars(load_examples("texts.csv"))),
        "results": {name: found.to_dict() for name, found in results.items()},
        "frames": {name: found.to_frame().to_csv(index=False) for name, found in results.items()},
        "predicted": {k: v[:5] for k, v in predict("text", "texts.csv").items()},
        "seeded": seeded,
        "pages": {
            p.stem + "-" * (p.parent.name == "environments"): "\n".join(code)
            for p in pages
            if (code := block.findall(p.read_text()))
        },
        "examples": {p.stem: p.read_text() for p in sorted(release.glob("examples/*.py"))},
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pinned.items())
    (HERE / "pinned.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
