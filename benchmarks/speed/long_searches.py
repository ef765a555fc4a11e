"""Parallel and durable searches: busy workers, the cost of recording, and kills."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna
from measure import Row, faster

import nas_benchmarks
from nas_gym import DataError, Objective

CHOICES = {name: range(10) for name in "abcde"}
WORKERS, KILLS = 30, 50
_LOGGING_TASK = """
import time, nas_gym
def score(a, b, c, d):
    with open("calls", "a") as file:
        print(a, b, c, d, sep="", file=file)
    time.sleep(0.01)
    return -abs(a - 3) - abs(b - 7) - abs(c - 1) - d / 10
task = nas_gym.Objective({name: range(10) for name in "abcd"}, score)
"""


def _busy(folder: Path) -> Iterator[Row]:
    def sleep(**values: int) -> dict[str, float]:
        start = time.time()
        time.sleep(1)
        return {"score": sum(values.values()), "test": start}  # A place to keep the time.

    task, start = Objective(CHOICES, sleep), time.time()
    record = nas_benchmarks.search(task, "evolution", queries=1800, workers=WORKERS, out=folder)
    starts = np.sort(record.history["test"])
    whole = len(starts) / WORKERS / (starts[-1] + 1 - start)
    first, last = starts[5 * WORKERS], starts[-1]  # Once all are up, and while work remains.
    steady = ((starts + 1).clip(first, last) - starts.clip(first, last)).sum() / (last - first)
    ours = f"{steady / WORKERS:.1%} ({whole:.1%} with start-up and the tail)"
    yield Row(f"{WORKERS} workers busy, over 1,800 one-second trials", ours, target="95%")


def _recording(folder: Path) -> Iterator[Row]:
    task, count = Objective(CHOICES, lambda **values: sum(values.values())), 500
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(storage=f"sqlite:///{folder}/optuna.db", sampler=sampler)
    start = time.perf_counter()
    study.optimize(lambda t: sum(t.suggest_categorical(k, v) for k, v in CHOICES.items()), count)
    theirs = (time.perf_counter() - start) / count
    record = nas_benchmarks.search(task, "random", queries=count, workers=0, out=folder / "run")
    work = "Proposing and durably recording an evaluation"
    yield faster(work, record.seconds / count, "Optuna with SQLite", theirs, "1x")
    for agent in ("evolution", "evo-nas", "bayes"):
        record = nas_benchmarks.search(task, agent, queries=count, workers=2, out=folder / agent)
        each = float(np.diff(record.history["seconds"][50:]).mean())
        yield Row(f"The driver's whole cost per trial, {agent}", f"{each * 1e3:.2f} ms")


def _kills(folder: Path) -> Iterator[Row]:
    (folder / "mine.py").write_text(_LOGGING_TASK)
    program = [sys.executable, "-m", "nas_benchmarks"]
    search = [*program, "search", "mine:task", "--agent=evolution", "--queries=4000", "--out=run"]
    rng, lost, repeated, landed = np.random.default_rng(0), 0, 0, 0
    stored: list[str] = []
    for _ in range(KILLS):
        (folder / "calls").write_text("")
        with subprocess.Popen(
            [*program, "resume", "run"] if _started(folder / "run") else search,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as driver:
            time.sleep(rng.uniform(0, 3.5))
            landed += driver.poll() is None
            driver.kill()
        time.sleep(0.05)
        called, before = (folder / "calls").read_text().split(), stored
        stored = _stored(folder / "run")
        repeated += len(set(called) & set(before))
        # Only the trial that was running may be missing.
        lost += len({*before, *called[:-1]} - set(stored))
    subprocess.run([*program, "resume", "run"], cwd=folder, check=True, capture_output=True)
    subprocess.run([*search[:-1], "--out=whole"], cwd=folder, check=True, capture_output=True)
    same = _stored(folder / "run") == _stored(folder / "whole")
    ours = f"{lost} lost, {repeated} trained again, {'the same' if same else 'ANOTHER'} result"
    yield Row(f"{landed} kills at random moments, over {len(stored):,} trials", ours, target="0")


def _started(run: Path) -> bool:
    from nas_benchmarks.runs.store import NAME, Run

    if not (run / NAME).exists():
        return False
    with Run(run) as opened:
        return opened.started


def _stored(run: Path) -> list[str]:
    try:
        ((record,),) = nas_benchmarks.load_results(run).records.values()
    except DataError:
        return []
    return ["".join(map(str, choices)) for choices in record.history["choices"]]


def rows(_: str) -> Iterator[Row]:
    for part in (_busy, _recording, _kills):
        with tempfile.TemporaryDirectory(dir=os.curdir) as folder:  # /tmp may not be a disk.
            yield from part(Path(folder).absolute())
