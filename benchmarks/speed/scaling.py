"""How a study's time and memory grow with workers, seeds and budget."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import psutil
from measure import Row


def _command(*arguments: str) -> tuple[Any, float, float]:
    """The JSON that nas-gym prints, its wall time, and the peak MB of all its processes."""
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "nas_benchmarks", *arguments, "--json"]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return json.load(output), time.perf_counter() - start, peak / 1e6


def rows(data: str) -> Iterator[Row]:
    def evolution(seeds: int, cost: float, workers: int = 1) -> tuple[Any, float, float]:
        options = f"--agents evolution --seeds {seeds} --cost {cost} --workers {workers}".split()
        printed, wall, peak = _command("compare", "NB101Bandit-v0", f"--set=data={data}", *options)
        return printed["agents"]["evolution"], wall, peak

    def cost_of(run: tuple[Any, float, float]) -> tuple[float, str]:
        each = run[0]["search_seconds"] / sum(run[0]["proposals"])
        return each, f"{each * 1e6:.2f} µs per proposal, {run[2]:.0f} MB"

    one, two = evolution(1000, 5e6), evolution(1000, 5e6, workers=2)
    same = all(one[0][key] == two[0][key] for key in ("score", "choices", "proposals"))
    yield Row(
        f"Two workers, with {'the same' if same else 'DIFFERENT'} results",
        f"{two[0]['search_seconds']:.1f} s ({two[1]:.1f} s with start-up)",
        f"one: {one[0]['search_seconds']:.1f} s ({one[1]:.1f} s)",
        f"{one[0]['search_seconds'] / two[0]['search_seconds']:.2f}x ({one[1] / two[1]:.2f}x)",
        "1.7x",
    )
    small, base = cost_of(evolution(1000, 5e5))
    for work, run in (("seeds", evolution(10_000, 5e5)), ("budget", one)):
        each, text = cost_of(run)
        yield Row(f"Ten times the {work}", text, base, f"{each / small:.2f} of it", "about 1")


def figure(data: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as out:
        options = (f"--set=data={data}", "--workers=2", f"--out={out}")
        _, wall, peak = _command("reproduce", "reductions-fig2", *options)
    yield Row("Figure 2 whole, 2 workers", f"{wall:.0f} s, {peak:.0f} MB", target="300 s, 2 GB")
