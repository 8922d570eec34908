"""The command that looks after the store: maintain."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
