"""The nas-gym command. Heavy imports wait until a command needs them, to keep --help quick."""

import atexit
import gc
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from nas_benchmarks.cli.commands import cli
from nas_gym import NASGymError, NASGymWarning


class _AboveTheBar(logging.Handler):
    """Writes to standard error, without breaking into a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)


@contextmanager
def _messages_shown() -> Iterator[None]:
    """Print the library's log and its warnings as plain lines on standard error."""
    handler = _AboveTheBar()
    loggers = [logging.getLogger(name) for name in ("nas_gym", "nas_agents", "nas_benchmarks")]
    with warnings.catch_warnings(action="always", category=NASGymWarning), ExitStack() as stack:
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *rest: Any) -> None:
            if issubclass(category, NASGymWarning):
                click.echo(f"Warning: {message}", err=True)
            else:
                usual(message, category, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeHandler, handler)
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
        yield


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # The process is ours, and its imports make objects that all live on.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with _messages_shown():
            cli.main(arguments, "nas-gym", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()}", err=True)
        sys.exit(2)
    except click.Abort:
        advice = "nas-gym resume carries on. For a leaderboard, repeat the command"
        click.echo(f"Interrupted. If the run has a folder, {advice}.", err=True)
        sys.exit(130)
    except (NASGymError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        sys.exit(1)
