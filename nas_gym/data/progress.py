"""Progress bars, on standard error."""

import sys
from typing import Any, NoReturn

from tqdm import tqdm


def progress_bar(description: str, total: float, **options: Any) -> "tqdm[NoReturn]":
    interval = 0.1 if sys.stderr.isatty() else 15  # In a log file, every redraw is kept.
    return tqdm(desc=description, total=total, mininterval=interval, maxinterval=60, **options)
