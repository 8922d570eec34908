"""The command that delivers: publish."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
