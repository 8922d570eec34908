"""Lets executors read one server's files at once, although a connection goes on from one file into the next.

A survey reads some files as if no connection were open. Laying the surveys over each other gives the cursor that each
later file starts from. That is checked afterwards against the true one.
"""

from typing import Any

from msgspec.structs import replace

from harvester.sources import Execution
from harvester_connectors.postgres.bookmarks import Bookmark, Cursor
from harvester_connectors.postgres.records import Record
from harvester_connectors.postgres.tracker import LONG_SILENCE, SERVER_STOPS, Connection, Connections, Tracker


class Surveyed(Connections):
    """The connections at the end of a survey, and what it showed of those that were open before it."""

    ended: set[str] = set()
    has_restarted: bool = False
    first_seen: dict[str, int] = {}
    in_transactions: set[str] = set()
    """Those that began or committed a transaction, which settles their earlier pauses."""


class Surveyor(Tracker):
    """A tracker that also notes what a file does to connections that it has not seen begin."""

    connections: Surveyed

    def feed(self, record: Record, time: int) -> None:
        self.connections.has_restarted |= record.message.startswith(SERVER_STOPS)
        super().feed(record, time)

    def _emit(self, record: Record, connection: Connection, time: int, sql: str, *more: Any, **named: Any) -> Execution:
        self.connections.first_seen.setdefault(pid := str(record.pid), time)
        if sql[:6].upper().startswith(("BEGIN", "START", "COMMIT", "END")):
            self.connections.in_transactions.add(pid)
        return super()._emit(record, connection, time, sql, *more, **named)

    def _disconnect(self, pid: str, time: int) -> None:
        self.connections.ended.add(pid)
        super()._disconnect(pid, time)


def laid_over(earlier: Cursor, start: Cursor, survey: Cursor) -> Cursor:
    """The cursor that reading on from `earlier` should give, by a survey that went on from the bookmarks of `start`."""
    connections = dict(earlier.connections)
    for form, seen in survey.connections.items():
        assert isinstance(seen, Surveyed)
        before = connections.get(form) or Connections()
        by_pid = {pid: one for pid, one in before.by_pid.items() if pid not in seen.ended and not seen.has_restarted}
        by_pid |= {pid: _continued(by_pid.get(pid), later, pid, seen) for pid, later in seen.by_pid.items()}
        connections[form] = Connections(by_pid, max(before.time, seen.time))
        connections[form].prune()
    marks = with_changes(earlier.marks, start.marks, survey.marks)
    return replace(earlier, marks=marks, connections=connections, server=earlier.server or survey.server)


def with_changes(marks: list[Bookmark], before: list[Bookmark], after: list[Bookmark]) -> list[Bookmark]:
    """The bookmarks, with the changes and additions that led from `before` to `after`."""
    changed = [mark if old == new else new for mark, old, new in zip(marks, before, after, strict=False)]
    return [*changed, *marks[len(before) :], *after[len(before) :]]


def reads_alike(true: Cursor, assumed: Cursor, after: Cursor) -> bool:
    """Whether a reading that went from `assumed` to `after` would have gone the same way from the true cursor."""
    if (true.connections, true.server) != (assumed.connections, assumed.server):
        return False
    # A file that is read again in another encoding loses its bookmark, which moves the others.
    encodings = [[mark.encoding for mark in marks] for marks in (true.marks, after.marks[: len(assumed.marks)])]
    if len(true.marks) != len(assumed.marks) or encodings[0] != encodings[1]:
        return False
    # The connections that a bookmark holds matter only if its own file is read further.
    return all(
        mark == old or _position(mark) == _position(old) == _position(new)
        for mark, old, new in zip(true.marks, assumed.marks, after.marks, strict=False)
    )


def _position(mark: Bookmark) -> Bookmark:
    return replace(mark, start=None, provisional=mark.provisional and replace(mark.provisional, connection=None))


def _continued(earlier: Connection | None, later: Connection, pid: str, seen: Surveyed) -> Connection:
    if earlier is None:
        return later
    pairs = {name: (getattr(earlier, name), getattr(later, name)) for name in ("user", "database", "identity")}
    if any(old and new and old != new for old, new in pairs.values()):
        return later
    names = {name: new or old for name, (old, new) in pairs.items()}
    names["application"] = later.application or earlier.application
    if pid not in seen.first_seen:
        # All that it logged was the end of its last statement.
        return replace(earlier, logged_by="", **names)
    pause = (earlier.latest, seen.first_seen[pid])
    silences = [*earlier.silences, pause] if earlier.latest and pause[1] - pause[0] > LONG_SILENCE else earlier.silences
    return replace(
        later, silences=later.silences if pid in seen.in_transactions else silences + later.silences, **names
    )
