"""Time this checkout beside another, in turns. Both must give the same searches. Linux only.

git worktree add ../released 97dbdfe
python benchmarks/speed/release.py ../released nasbench_only108.tfrecord [WORK]...
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from statistics import median
from typing import Any

import click

EDITOR, BANDIT = "NB101Editor-v0", "NB101Bandit-v0"
LONG = {"stop_action": True, "horizon": 256}
# An environment, an agent, its seeds, their proposals, and the environment's arguments.
STUDIES: dict[str, tuple[str, str, int, int, dict[str, Any]]] = {
    "editor": (EDITOR, "reinforce", 200, 2000, {}),
    "long-episodes": (EDITOR, "reinforce", 4, 1000, LONG),
    "evolution-1000": (BANDIT, "evolution", 1000, 4000, {}),
    "evolution-1": (BANDIT, "evolution", 1, 20_000, {}),
    "evo-nas": ("CountSeq-v0", "evo-nas", 8, 1000, {}),
}
STEPS = {
    f"step-{kind}-{i[5:-3].lower()}": (kind, i)
    for kind in ("one", "1024")
    for i in (BANDIT, EDITOR)
}
COMMAND = "search NBGraph-v0 --agent evolution --queries 5"
WORKS = [*STUDIES, *STEPS, "command"]


def measure(work: str, data: str) -> None:
    """Prints CPU seconds after a warm-up, and a checksum of the results."""
    import steps

    from nas_benchmarks import compare

    if work in STEPS:
        kind, env_id = STEPS[work]
        run = (steps.single if kind == "one" else steps.vector)(env_id, data=data)
        print(json.dumps([min(run() for _ in range(12)), 0]))
        return
    env_id, agent, seeds, proposals, arguments = STUDIES[work]
    arguments = arguments | ({"data": data} if "NB101" in env_id else {})
    compare(env_id, [agent], seeds=2, proposals=300, env_kwargs=arguments)
    start = time.process_time()
    results = compare(env_id, [agent], seeds=seeds, proposals=proposals, env_kwargs=arguments)
    seconds = time.process_time() - start
    found = [(r.choices, r.queries, r.cost) for r in results.records[agent]]
    print(json.dumps([seconds, zlib.crc32(repr(found).encode())]))


def run(checkout: Path, work: str, data: str) -> tuple[float, int, float]:
    """Seconds, the checksum, and the peak memory in MB."""
    places = (checkout, checkout / "agents", checkout / "benchmarks", Path(__file__).parent)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(str(p.resolve()) for p in places)}
    program = ["-c", f"import release; release.measure({work!r}, {data!r})"]
    program = ["-m", "nas_benchmarks", *COMMAND.split()] if work == "command" else program
    with tempfile.TemporaryFile() as out:
        process = subprocess.Popen(
            [sys.executable, "-P", *program], env=variables, stdout=out, stderr=out
        )
        usage: resource.struct_rusage
        _, process.returncode, usage = os.wait4(process.pid, 0)
        out.seek(0)
        printed = out.read().decode()
    if process.returncode:
        raise click.ClickException(printed)
    whole = [usage.ru_utime + usage.ru_stime, 0]
    seconds, checksum = whole if work == "command" else json.loads(printed.splitlines()[-1])
    return seconds, int(checksum), usage.ru_maxrss / 1024


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, dir_okay=False))
@click.argument("works", nargs=-1, type=click.Choice(WORKS))
@click.option("--turns", default=3, show_default=True, help="After one that fills the caches.")
def main(other: Path, data: str, works: tuple[str, ...], turns: int) -> None:
    print("| Work | Seconds | The other's | Times faster | Peak MB | The other's | Same results |")
    for work in works or WORKS:
        checkouts = (Path(__file__).parents[2], other)
        pairs = [[run(checkout, work, data) for checkout in checkouts] for _ in range(turns + 1)][
            1:
        ]
        (ours, _, memory), (theirs, _, before) = (
            map(median, zip(*side, strict=True)) for side in zip(*pairs, strict=True)
        )
        same = len({found[1] for pair in pairs for found in pair}) == 1
        cells = f"{ours:.3g} | {theirs:.3g} | {theirs / ours:.2f} | {memory:.0f} | {before:.0f}"
        print(f"| {work} | {cells} | {same} |", flush=True)


if __name__ == "__main__":
    main()
