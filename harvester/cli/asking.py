"""The commands that answer questions of the store."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
