"""Running an experiment's module as a program."""

import sys
from pathlib import Path


def run_as_script(path: str) -> None:
    """Makes `python -m` on an experiment's module the same as `nas-gym reproduce`."""
    from nas_benchmarks.cli import main

    main(["reproduce", Path(path).stem.replace("_", "-"), *sys.argv[1:]])
