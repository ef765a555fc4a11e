"""The nas-gym command. Heavy imports wait until a command needs them, to keep --help quick."""

import atexit
import gc
import sys
from collections.abc import Sequence

import click

import nas_gym
from nas_benchmarks.cli import listing, predicting, reporting, searching, training
from nas_gym import NASGymError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(nas_gym.__version__, prog_name="nas-gym")
def cli() -> None:
    """Neural architecture search environments, baseline agents and benchmarks."""


for _module in (searching, training, reporting, predicting, listing):
    for _item in vars(_module).values():
        if isinstance(_item, click.Command):
            cli.add_command(_item)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # The process is ours, and its imports make objects that all live on.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        cli.main(arguments, "nas-gym", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()}", err=True)
        sys.exit(2)
    except click.Abort:
        click.echo("Interrupted. If the run has a folder, nas-gym resume carries on.", err=True)
        sys.exit(130)
    except (NASGymError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        sys.exit(1)
