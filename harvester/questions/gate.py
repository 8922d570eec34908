"""The answer about a migration script."""

from typing import NamedTuple

from harvester.questions.nodes import Node
from harvester.questions.trace import Trace


class BreakingChange(NamedTuple):
    """A dataset or column that a script drops, renames or retypes."""

    node: Node
    change: str
    impact: Trace


class Migration(NamedTuple):
    """`unknown` names the changed tables that the store has never seen. `unread` statements may change anything."""

    changes: list[BreakingChange]
    unknown: list[str]
    unread: list[str]

    @property
    def is_safe(self) -> bool:
        return not self.unread and not any(change.impact.has_impact for change in self.changes)
