"""CPU seconds to write a report, beside another checkout: python reporting.py OTHER_CHECKOUT."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

_COMPARE = "compare NBGraph-v0 --agents random,evolution,local --queries 100 --workers 1"
_DATASETS = ("cora", "citeseer", "pubmed", "cs", "physics", "photo", "computers", "arxiv")
CASES = {
    "one search": ["search NBGraph-v0 --agent evolution --queries 300"],
    **{f"3 agents, {n:,} seeds": [f"{_COMPARE} --seeds {n}"] for n in (20, 200, 2000)},
    "8 benchmarks": [f"{_COMPARE} --set dataset={name}" for name in _DATASETS],
}


def seconds(checkout: Path, line: str, folder: str) -> float:
    """Of a whole process."""
    path = os.pathsep.join(str(checkout / part) for part in ("", "agents", "benchmarks"))
    command, before = [sys.executable, "-m", "nas_benchmarks", *line.split()], os.times()
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    checkouts = Path(__file__).resolve().parents[2], Path(sys.argv[1]).resolve()
    for case, lines in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            for k, line in enumerate(lines):  # By the other checkout, so that both can read them.
                seconds(checkouts[1], f"{line} --out {k}", folder)
            line = f"report {' '.join(map(str, range(len(lines))))} --out page"
            rounds = [[seconds(checkout, line, folder) for checkout in checkouts] for _ in range(3)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{case}: {ours:.1f} s beside {theirs:.1f} s, {ours / theirs:.2f} times", flush=True)


if __name__ == "__main__":
    main()
