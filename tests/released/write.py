"""Writes the folder format-3 and format-3.json, under the release that they pin:

PYTHONPATH=RELEASE:RELEASE/agents:RELEASE/benchmarks:tests python tests/released/write.py RELEASE

For a later release, adapt it to that release's features and format. Earlier pins stay as they are.
"""

import contextlib
import json
import os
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
from nas_benchmarks import compare, leaderboard, load_results, search, suite, train
from nas_benchmarks.ranking.standings import Standings
from nas_benchmarks.runs.store import Run
from nas_gym.wrappers import wrap_search

HERE = Path(__file__).resolve().parent
FOLDER = HERE / "format-3"
WITH_ITS_REPORT = "reported"


@contextlib.contextmanager
def interrupted(method, calls):
    """As by Ctrl-C, once the run folder has stored that many things."""
    original = getattr(Run, method)
    made = []

    def counted(*arguments):
        if len(made) == calls:
            raise KeyboardInterrupt
        made.append(None)
        return original(*arguments)

    with patch.object(Run, method, counted), contextlib.suppress(KeyboardInterrupt):
        yield


def write_lookups():
    small = {"seeds": 2, "queries": 5}
    benchmarks = [("CountSeq-v0", {"n": 4}), ("NBGraph-v0", {"dataset": "cora,cs"})]
    with interrupted("add_records", 3):
        suite(benchmarks, ["random", "meta-rl"], out="interrupted-suite", **small)
    compare("CountSeq-v0", ["random", "local"], env_kwargs={"n": 4}, out=WITH_ITS_REPORT, **small)
    env = gym.make("NBGraph-v0", objectives="score,parameters")
    env = wrap_search(env, queries=6, out="records", name="mine", keep="proposals")
    env.reset(seed=3)
    while not env.search.stopped:
        env.step(env.action_space.sample())


def write_tables():
    """The release searched the seed, maximised the loss, and took a short curve for a failure."""
    rows = [
        [rate, width, seed, 7, status, round(abs(rate - 0.1) + 4 / width + seed / 50, 4)]
        for rate, status in ((0.01, "done"), (0.1, "done"), (1.0, "cancelled"))
        for width in (16, 32, 64)
        for seed in (0, 1)
    ]
    header = ["rate", "width", "seed", "depth", "status", "val_loss"]
    samples.write_csv(Path("seeds.csv"), [header, *rows])
    table = {"data": "seeds.csv", "score": "val_loss"}
    with interrupted("add_evaluation", 5):
        search("NASTable-v0", "evolution", env_kwargs=table, queries=9, out="interrupted-seeds")
    rows = [
        [rate, width, epoch, round(rate * epoch / 9 - 1 / width, 4)]
        for rate in (0.2, 0.4, 0.6, 0.8)
        for width, epochs in ((16, 4), (32, 9), (64, 9))
        for epoch in range(1, epochs + 1)
    ]
    samples.write_csv(Path("short.csv"), [["rate", "width", "epoch", "score"], *rows])
    table = {"data": "short.csv", "fidelity": "epoch", "multi_fidelity": True}
    with interrupted("add_evaluation", 7):
        search("NASTable-v0", "asha", env_kwargs=table, queries=12, out="interrupted-short")


def write_objectives():
    def run(out, interrupt_after, task, agent, **options):
        made_up.trained.clear()
        os.environ["INTERRUPT_AFTER"] = str(interrupt_after)
        with contextlib.suppress(KeyboardInterrupt):
            search(task, agent, workers=0, out=out, **options)
        del os.environ["INTERRUPT_AFTER"]

    limit = {"env_kwargs": {"limit": "size<=2000"}}
    run("ranges", -1, made_up.ranged, "evolution", queries=8)
    run("interrupted-past", 5, made_up.ranged, "evolution", queries=8, seed=1, past=["ranges"])
    run("interrupted-default-seed", 4, made_up.seeded_by_default, "local", queries=8)
    run("folders", -1, made_up.called_back, "asha", queries=9, keep_folders="winners", **limit)
    run("interrupted-callback", 11, made_up.called_back, "asha", queries=14, **limit)
    run("interrupted-early-end", 14, made_up.ending_early, "random", queries=7)


def write_text():
    """The release kept these labels apart, and split texts that differ only in their digits."""
    texts = samples.labelled_texts()[:150]
    rows = [(f"{text} {k}", label) for text, label in texts for k in (1, 2)]
    rows = [(text, label.upper() if k % 7 == 0 else label) for k, (text, label) in enumerate(rows)]
    samples.write_csv(Path("texts.csv"), [("text", "label"), *rows])
    shutil.copytree(HERE / "format-1/pretrained", "pretrained")
    text = {"dataset": "texts.csv", "embeddings": "pretrained", "sample_scale": 0.002}
    options = {"env_kwargs": text, "workers": 0, "queries": 3, "out": "interrupted-text"}
    with interrupted("add_evaluation", 2):
        search("TextClsWideDeep-v0", "random", **options)


def write_weights_and_standings():
    train("Generated-v0", "meta-rl", steps=20_000, out="weights")
    agent = make_agent("meta-rl", weights="weights")
    compare("NBGraph-v0", [agent], seeds=2, queries=12, out="own-weights")
    board = leaderboard(["local"], families=["NBGraph-v0"], seeds=1, out="leaderboard")
    standings = board.standings.only(list(board.standings.benchmarks)[:2])
    agents = {name: standings.agents[name] for name in ("random", "local (this run)")}
    standings = Standings(standings.benchmarks, agents)
    standings.save(Path("standings.npz"))
    shutil.rmtree("leaderboard")
    return {
        agent: {name: regrets.at_marks.mean(0).tolist() for name, regrets in own.items()}
        for agent, own in Standings.load(Path("standings.npz")).agents.items()
    }


def tidy(run):
    """Keep no path of the machine that wrote the run, and the report of one run only."""
    headers = {path.name: path.read_text().split("\n")[0] for path in run.glob("*.csv")}
    shutil.rmtree(run / "benchmarks", ignore_errors=True)
    for path in run.glob("*.*"):
        if path.name != "run.sqlite" and run.name != WITH_ITS_REPORT:
            path.unlink()
    with contextlib.closing(sqlite3.connect(run / "run.sqlite", isolation_level=None)) as database:
        columns = {"plan": "plan", "outcomes": "notes", "records": "record", "arms": "record"}
        for table, column in (columns | {"shared": "value"}).items():
            for path in (Path.cwd(), HERE, Path(nas_gym.__file__).parents[1]):
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, '.')", [str(path)]
                )
        database.execute("PRAGMA page_size = 512")
        database.execute("VACUUM")
    return headers


def python_of_the_manual(release):
    block = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
    pages = [release / "README.md", *sorted(release.glob("docs/**/*.md"))]
    return {
        page.relative_to(release).as_posix(): "\n".join(code)
        for page in pages
        if (code := block.findall(page.read_text()))
    }


def main(release):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    os.chdir(FOLDER)
    write_lookups()
    write_tables()
    write_objectives()
    write_text()
    standings = write_weights_and_standings()
    runs = sorted(path.parent for path in Path().glob("*/run.sqlite"))
    headers = {str(run): tidy(run) for run in runs}
    results = {str(run): load_results(run) for run in [*runs, "records"]}
    pinned = {
        "csv": headers,
        "results": {name: found.to_dict() for name, found in results.items()},
        "frames": {name: found.to_frame().to_csv(index=False) for name, found in results.items()},
        "standings": standings,
        "pages": python_of_the_manual(release),
        "examples": {path.stem: path.read_text() for path in sorted(release.glob("examples/*.py"))},
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pinned.items())
    text = f"{{\n{lines}\n}}\n".replace(str(FOLDER), ".")
    FOLDER.with_suffix(".json").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
