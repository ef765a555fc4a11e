"""Time nas-gym beside its peers, and print the ratios. Linux only; use a quiet machine.

pip install -e '.[torch]' -r benchmarks/speed/requirements.txt
python benchmarks/speed/run.py nasbench_only108.tfrecord [PART]...
"""

import dataclasses
import pkgutil
import platform

import click
from tabulate import tabulate

from nas_benchmarks.workers.processes import usable_cores
from nas_gym.nb101 import NASBench101

PARTS = {
    "loading": "loading:rows",
    "steps": "steps:rows",
    "searches": "searches:rows",
    "scaling": "scaling:rows",
    "bayes": "searches:bayes",
    "ranges": "searches:ranges",
    "learning": "learning:rows",
    "kernels": "machine_limit:rows",
    "networks": "model_spaces:rows",
    "long": "long_searches:rows",
    "figure": "scaling:figure",
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, dir_okay=False))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(data: str, parts: tuple[str, ...]) -> None:
    table = NASBench101(data)
    print(f"{platform.platform()}, {usable_cores()} cores, Python {platform.python_version()}")
    print(f"Data: {'official' if table.official else 'not official'}, SHA-256 {table.checksum}")
    for part in parts or PARTS:
        rows = map(dataclasses.astuple, pkgutil.resolve_name(PARTS[part])(data))
        headers = ["Work", "nas-gym", "Beside", "Ratio", "Target"]
        print(f"\n{tabulate(rows, headers, 'github')}", flush=True)


if __name__ == "__main__":
    main()
