"""The command that serves the page and the API."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
