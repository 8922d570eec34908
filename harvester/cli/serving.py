"""The command that serves the page and the API."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from harvester.cli.options import ConfigOption, StoreOption, settings_from


class Writes(StrEnum):
    EVENTS = "events"
    SUBSCRIPTIONS = "subscriptions"


def serve(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="0 takes a free one. Default: 8080.")] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Default: 127.0.0.1. Beyond loopback it needs web.token.")
    ] = None,
    allow: Annotated[list[Writes] | None, typer.Option(help="What requests may write. Default: nothing.")] = None,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Serve the web page and the API."""
    from harvester.web import server

    settings = settings_from(config, store)
    given = {"port": port, "host": host or None, "allow": tuple(map(str, allow)) if allow else None}
    web = settings.web.model_copy(update={key: value for key, value in given.items() if value is not None})
    server.serve(
        settings.model_copy(update={"web": web}),
        lambda address: print(f"Serving {settings.store.path} at {address} (Ctrl+C stops it)", file=sys.stderr),
    )


COMMANDS = (serve,)
