"""The command line. Commands import the rest of the product only when they run, so that `--help` is quick."""

import os
import sys
from collections.abc import Sequence

from harvester.cli import asking, harvesting, listing, publishing, serving, starting, upkeep
from harvester.cli.options import app
from harvester.errors import HarvesterError

__all__ = ["main"]

for _module in (starting, harvesting, publishing, listing, asking, serving, upkeep):
    for _command in _module.COMMANDS:
        app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # A scheduler's locale may be ASCII, and JSON must be UTF-8 everywhere.
            stream.reconfigure(errors="replace", **({} if stream.isatty() else {"encoding": "utf-8"}))
    try:
        app(arguments, prog_name="harvester")
    except SystemExit as exit_:
        # A notebook or a Databricks job takes any exit for a failure.
        if exit_.code:
            raise
    except HarvesterError as error:
        print(f"error: {error.message}", error.fix, sep="\n  " if error.fix else "", file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
