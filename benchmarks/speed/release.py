"""Time this checkout beside another, in turns. Linux only.

git worktree add ../released COMMIT
python benchmarks/speed/release.py ../released nasbench_only108.tfrecord DOWNLOADS [WORK]...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click

NO_CHECKSUM = 0
HERE = Path(__file__).parents[2]
EDITOR = "NB101Editor-v0"
BANDIT = "NB101Bandit-v0"
LONG = {"stop_action": True, "horizon": 256}
# An environment, an agent, its seeds, their budget, and the environment's arguments.
STUDIES: dict[str, tuple[str, str, int, dict[str, Any], dict[str, Any]]] = {
    "bayes-nb201": ("NB201-v0", "bayes", 32, {"queries": 100}, {}),
    "bayes-graph": ("NBGraph-v0", "bayes", 32, {"queries": 100}, {}),
    "bayes-lcbench": ("LCBench-v0", "bayes", 16, {"queries": 100}, {}),
    "meta-rl-lcbench": ("LCBench-v0", "meta-rl", 128, {"queries": 100}, {}),
    "pqt": ("CountSeq-v0", "pqt", 8, {"proposals": 1000}, {}),
    "evo-nas": ("CountSeq-v0", "evo-nas", 8, {"proposals": 1000}, {}),
    "editor": (EDITOR, "reinforce", 200, {"proposals": 2000}, {}),
    "long-episodes": (EDITOR, "reinforce", 4, {"proposals": 1000}, LONG),
    "evolution-1000": (BANDIT, "evolution", 1000, {"proposals": 4000}, {}),
    "evolution-1": (BANDIT, "evolution", 1, {"proposals": 20_000}, {}),
}
RANGES = {"bayes-ranges": False, "bayes-mixed": True}
STEPS = {
    f"step-{kind}-{i[5:-3].lower()}": (kind, i)
    for kind in ("one", "1024")
    for i in (BANDIT, EDITOR)
}
ASHA = {"asha-bayes-10": 10, "asha-bayes-100": 100}  # Budgets, in full trainings.
ENDS = {  # An agent, the values of a choice, and a limit on that.
    "unmeetable-limit": ("random", (1.0, 2.0), "size<=0.5"),
    "used-up-meta-rl": ("meta-rl", (1, 4), "size<=3"),
    "used-up-bayes": ("bayes", (1, 4), "size<=3"),
}
PAPERS = "random,reinforce,pqt,evolution,evo-nas"
OLD_README = f"-m nas_benchmarks compare NBGraph-v0 --agents {PAPERS},meta-rl --out run"
README = (
    f"-m nas_benchmarks compare CountSeq-v0 --set n=10 --queries 200 --out run --agents {PAPERS}"
)
FIRST_TRIAL = str(Path(__file__).with_name("first_trial.py").resolve())
# Whole processes on the wall clock: ours, the other's, and whether they find every cache empty.
COMMANDS = {
    "readme-first": (f"{README},meta-editor", OLD_README, True),
    "readme-again": (f"{README},meta-editor", OLD_README, False),
    "old-readme-first": (OLD_README, OLD_README, True),
    "old-readme-again": (OLD_README, OLD_README, False),
    "first-trial-first": (FIRST_TRIAL, FIRST_TRIAL, True),
    "first-trial-again": (FIRST_TRIAL, FIRST_TRIAL, False),
}
FOLDERS = {"keep-all": "all", "keep-winners": "winners"}
WORKS = [*STUDIES, *RANGES, *STEPS, *ASHA, *ENDS, *FOLDERS, *COMMANDS]


class Measured(NamedTuple):
    seconds: float
    checksum: int  # Of the results.
    megabytes: float  # The peak of the largest process.


def _study(work: str, data: str, downloads: str) -> tuple[float, int]:
    from nas_benchmarks import compare

    env_id, agent, seeds, budget, arguments = STUDIES[work]
    if "NB101" in env_id:
        arguments = arguments | {"data": data}
    elif env_id in ("NB201-v0", "LCBench-v0"):
        arguments = arguments | {"data": downloads}
    compare(env_id, [agent], seeds=2, proposals=100, env_kwargs=arguments)
    start = time.process_time()
    results = compare(env_id, [agent], seeds=seeds, env_kwargs=arguments, **budget)
    seconds = time.process_time() - start
    found = [(r.choices, r.queries, r.cost) for r in results.records[agent]]
    return seconds, zlib.crc32(repr(found).encode())


def _stopping(trainings: int, downloads: str) -> tuple[float, int]:
    from nas_agents import make_agent
    from nas_benchmarks import compare

    agents = [make_agent("asha", proposals="bayes")]
    blood = {"dataset": "blood-transfusion-service-center", "multi_fidelity": True}
    arguments = blood | {"data": downloads}
    compare("LCBench-v0", agents, seeds=1, cost=500, env_kwargs=arguments)
    start = time.process_time()
    compare("LCBench-v0", agents, seeds=4, cost=70 * trainings, env_kwargs=arguments)
    return time.process_time() - start, NO_CHECKSUM


def _ending(agent: str, ends: tuple[Any, Any], limit: str) -> tuple[float, int]:
    from nas_benchmarks import search
    from nas_gym import ArgumentError, Float, Int, Objective

    values = (Int if isinstance(ends[0], int) else Float)(*ends)
    task = Objective({"a": values, "b": Int(1, 4)}, lambda a, b: a + b, known={"size": lambda a: a})
    search(task, agent, queries=10, workers=0, env_kwargs={"limit": "size<=9"})
    start = time.process_time()
    with suppress(ArgumentError):
        search(task, agent, workers=0, env_kwargs={"limit": limit})
    return time.process_time() - start, NO_CHECKSUM


def _keeping(keep_folders: str) -> tuple[float, int]:
    from nas_benchmarks import search
    from nas_gym import Float, Objective, RunningTrial

    def train(x: float, y: float, trial: RunningTrial) -> float:
        (trial.folder / "weights").touch()
        return x * y

    task = Objective({"x": Float(0, 1), "y": Float(0, 1)}, train)
    search(task, "random", queries=5, workers=0, keep_folders=keep_folders)
    start = time.process_time()
    record = search(task, "random", queries=1000, workers=0, keep_folders=keep_folders)
    return time.process_time() - start, zlib.crc32(repr(record.choices).encode())


def measure(work: str, data: str, downloads: str) -> None:
    """Print the CPU seconds after a warm-up, and a checksum of the results."""
    import one_search
    import steps

    if work in STEPS:
        kind, env_id = STEPS[work]
        run = (steps.single if kind == "one" else steps.vector)(env_id, data=data)
        print(json.dumps([min(run() for _ in range(12)), NO_CHECKSUM]))
    elif work in RANGES:
        seconds = min(one_search.bayes(RANGES[work], seed) for seed in range(4))
        print(json.dumps([seconds, NO_CHECKSUM]))
    elif work in ASHA:
        print(json.dumps(_stopping(ASHA[work], downloads)))
    elif work in ENDS:
        print(json.dumps(_ending(*ENDS[work])))
    elif work in FOLDERS:
        tempfile.tempdir = str(Path.cwd())  # The trials' folders are then deleted with this one.
        print(json.dumps(_keeping(FOLDERS[work])))
    else:
        print(json.dumps(_study(work, data, downloads)))


def run(checkout: Path, work: str, data: str, downloads: str) -> Measured:
    places = (checkout, checkout / "agents", checkout / "benchmarks", Path(__file__).parent)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(str(p.resolve()) for p in places)}
    program = ["-c", f"import release; release.measure({work!r}, {data!r}, {downloads!r})"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as out:
        if work in COMMANDS:
            ours, theirs, first = COMMANDS[work]
            program = (ours if checkout == HERE else theirs).split()
            for cache in ("NUMBA_CACHE_DIR", "NAS_GYM_HOME", "MPLCONFIGDIR") if first else ():
                variables[cache] = f"{folder}/{cache}"
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-P", *program], cwd=folder, env=variables, stdout=out, stderr=out
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        out.seek(0)
        printed = out.read().decode()
    if process.returncode:
        raise click.ClickException(printed)
    if work in COMMANDS:
        seconds, checksum = wall, NO_CHECKSUM
    else:
        seconds, checksum = json.loads(printed.splitlines()[-1])
    return Measured(seconds, checksum, usage.ru_maxrss / 1024)


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.argument("downloads", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.argument("works", nargs=-1, type=click.Choice(WORKS))
@click.option("--turns", default=3, show_default=True, help="The median is shown.")
def main(other: Path, data: str, downloads: str, works: tuple[str, ...], turns: int) -> None:
    print("| Work | Seconds | The other's | Times faster | Peak MB | The other's | Same results |")
    checkouts = (HERE, other)
    for work in works or WORKS:
        is_warm = not COMMANDS[work][2] if work in COMMANDS else False
        warm_ups = int(is_warm)  # Any other work warms itself up.
        pairs = [
            [run(checkout, work, data, downloads) for checkout in checkouts]
            for _ in range(warm_ups + turns)
        ]
        sides = list(zip(*pairs[warm_ups:], strict=True))
        ours, theirs = (median(each.seconds for each in side) for side in sides)
        memory, before = (median(each.megabytes for each in side) for side in sides)
        checksums = {each.checksum for side in sides for each in side}
        same = "not compared" if checksums == {NO_CHECKSUM} else len(checksums) == 1
        ratios = [old.seconds / new.seconds for new, old in pairs[warm_ups:]]
        faster = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        cells = f"{ours:.3g} | {theirs:.3g} | {faster} | {memory:.0f} | {before:.0f}"
        print(f"| {work} | {cells} | {same} |", flush=True)


if __name__ == "__main__":
    main()
