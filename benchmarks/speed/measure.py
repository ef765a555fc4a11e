"""What every speed benchmark uses: a row of results, and a way to keep to one core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    target: str = ""


def faster(work: str, ours: float, peer: str, theirs: float, target: str = "") -> Row:
    """A row for two times in seconds."""
    beside = f"{peer}: {theirs * 1e6:,.1f} µs"
    return Row(work, f"{ours * 1e6:,.2f} µs", beside, f"{theirs / ours:,.1f}x faster", target)


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
