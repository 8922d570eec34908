"""Joins serverless statements with their lineage events, which carry no statement id."""

import re
from collections import defaultdict
from typing import NamedTuple

from harvester.sources.times import SECOND
from harvester_connectors.warehouse.views import Row

_SLACK = 60 * SECOND
"""Lineage is generated a moment after the work."""
_CALLERS = ("job_run_id", "update_id", "notebook_id")
_WRITES = ("INSERT", "MERGE", "UPDATE", "DELETE", "COPY", "CREATE", "REPLACE", "REFRESH")
_SQL = re.compile(
    r"(?is)(?:\s+|--[^\n]*+|/\*.*?\*/|\(|%sql)*+(?:ALTER|ANALYZE|APPLY|BEGIN|CACHE|CALL|CLEAR|COMMENT|COMMIT|CONVERT|COPY"
    r"|CREATE|DECLARE|DELETE|DENY|DESC|DESCRIBE|DROP|EXECUTE|EXPLAIN|FROM|FSCK|GENERATE|GET|GRANT|INSERT|LIST|LOAD|MERGE"
    r"|MSCK|OPTIMIZE|PUT|REFRESH|REMOVE|REORG|REPAIR|REPLACE|RESET|RESTORE|REVOKE|ROLLBACK|SELECT|SET|SHOW|SYNC|TABLE"
    r"|TRUNCATE|UNCACHE|UNDROP|UPDATE|USE|VACUUM|VALUES|WITH)\b(?!\s*[=.])"
)
_PYTHON = re.compile(r"\s*(?:from\s+[\w.]+\s+import\b|with\s[^\n]*:[ \t]*\n|(?!select|values)[a-z]+\()")


class _Statement(NamedTuple):
    id: str
    start: int
    end: int
    writes: bool
    words: frozenset[str]


class _Event(NamedTuple):
    callers: list[tuple[str, ...]]
    time: int
    sources: set[str]
    targets: set[str]


def is_sql(text: str) -> bool:
    """False for the Python or Scala that a notebook or a job sent."""
    return _SQL.match(text) is not None and _PYTHON.match(text) is None


class Matcher:
    """The statements and the unlinked events of jobs, pipelines and notebooks in one window."""

    def __init__(self) -> None:
        self._statements: dict[tuple[str, ...], list[_Statement]] = defaultdict(list)
        self._events: dict[str, _Event] = {}
        self._unlinked: set[str] = set()
        """The statements that no event names. They are all added before the events."""

    def add_statement(self, row: Row, ids: dict[str, str]) -> None:
        callers = _callers(row, ids)
        if callers and row.statement_id and row.start_time and row.end_time:
            text = row.statement_text or ""
            words = frozenset(re.findall(r"\w+", text.lower()) if is_sql(text) else ())
            writes = (row.statement_type or "").upper() in _WRITES
            statement = _Statement(row.statement_id, row.start_time, row.end_time, writes, words)
            self._unlinked.add(statement.id)
            for caller in callers:
                self._statements[caller].append(statement)

    def add_link(self, statement_id: str) -> None:
        """Notes that a lineage row names its statement."""
        self._unlinked.discard(statement_id)

    def add_event(self, key: str, row: Row, edge: Row, ids: dict[str, str]) -> None:
        if row.event_time and (callers := _callers(row, ids)):
            event = self._events.setdefault(key, _Event(callers, row.event_time, set(), set()))
            for side, names in (("source", event.sources), ("target", event.targets)):
                name = getattr(edge, f"{side}_table_name") or getattr(edge, f"{side}_table_full_name")
                if name and getattr(edge, f"{side}_type") != "VIEW" and edge.target_type != "VIEW":
                    names.add(re.findall(r"\w+|$", name.lower())[-2])

    def owners(self) -> dict[str, str]:
        """The statement of each event that has one. An event of a classic cluster has none."""
        found = {}
        for key, event in self._events.items():
            running = (
                statement
                for statement in self._statements.get(event.callers[0], ())
                if statement.start <= event.time <= statement.end + _SLACK and statement.id in self._unlinked
            )
            fitting = [statement for statement in running if _fits(statement, event)]
            if fitting:
                found[key] = min(fitting, key=lambda statement: _distance(statement, event)).id
        return found


def _callers(row: Row, ids: dict[str, str]) -> list[tuple[str, ...]]:
    """The job run, pipeline update and notebook that a row belongs to, the narrowest first."""
    return [(row.workspace_id, key, ids[key]) for key in _CALLERS if key in ids]


def _fits(statement: _Statement, event: _Event) -> bool:
    """SQL must name what the event wrote. Code, or text that is redacted, can only be told by its time."""
    return not statement.words or (event.targets <= statement.words and (statement.writes or not event.targets))


def _distance(statement: _Statement, event: _Event) -> tuple[object, ...]:
    """Tasks run side by side, so what a statement names counts before when it ended."""
    named = len((event.sources | event.targets) & statement.words)
    return -named, statement.writes != bool(event.targets), abs(event.time - statement.end), statement.id
