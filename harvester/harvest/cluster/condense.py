"""Picks the few executions of a stretch that decide the replay's state at its end.

It goes by the text alone, and so is only nearly always right. The full replay checks each result.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache

import msgspec

from harvester.model.execution import DISCONNECT, STATEMENT, SUCCESS, Execution
from harvester.model.times import HOUR
from harvester.sql.dialects import Rules
from harvester.sql.text import script
from harvester.sql.text.lexer import lexicon_for


class _Kind(Enum):
    READ = auto()
    WRITE = auto()
    SETTING = auto()
    BEGIN = auto()
    SAVEPOINT = auto()
    END = auto()
    OTHER = auto()


_PATTERNS = {
    _Kind.READ: r"(?!.*\b(?:INTO|UPDATE|set_config)\b)[\s(]*(?:SELECT|WITH|SHOW|DESC\w*|LIST|VALUES|VACUUM|ANALYZE)\b",
    _Kind.WRITE: r"(?:INSERT|UPDATE|DELETE|MERGE|COPY|WITH|SELECT(?=.*\bFOR\s+UPDATE\b))\b|$",
    _Kind.SETTING: r"(?:SET|RESET|USE|ALTER\s+SESSION|DISCARD|DEALLOCATE)\b",
    _Kind.BEGIN: r"(?:BEGIN|START)\b[^;]*$",
    _Kind.SAVEPOINT: r"(?:SAVEPOINT|RELEASE|ROLLBACK\b.*\bTO)\b",
    _Kind.END: r"(?:COMMIT|END|ROLLBACK|ABORT)\b(?!\s+PREPARED)",
}
_CUES = {kind: re.compile(pattern, re.IGNORECASE | re.DOTALL) for kind, pattern in _PATTERNS.items()}
_PLAIN = (_Kind.READ, _Kind.WRITE)
_SCANS_RESULT = re.compile("RESULT_SCAN", re.IGNORECASE)
_LAST_KEPT = 2
"""A stretch may end in the middle of a cycle of loading, so the last repeat alone is not enough."""

Numbered = tuple[int, Execution]


class Condensed(msgspec.Struct, array_like=True):
    rows: list[Numbered]
    """Each with its number in the stretch, from 1."""
    count: int
    last_seen: dict[str, int | None]
    """None for a connection that has ended."""


class _Connection:
    def __init__(self) -> None:
        self.settings: dict[str | None, Numbered] = {}
        self.block: list[Numbered] | None = None
        self.has_defined = False
        """It may have temp tables, and so its writes may be like no other connection's."""
        self.previous: list[Numbered] = []
        self.end: list[Numbered] = []


class _Condenser:
    """Of what repeats, the first and the last few are kept, each with its transaction and its connection's settings."""

    def __init__(self, rules: Rules) -> None:
        self.lexicon = lexicon_for(rules)
        self.scans_results = rules.is_snowflake
        self.kind_of = cache(self._kind_of)
        self.connections: dict[str, _Connection] = {}
        self.last_seen: dict[str, int | None] = {}
        self.kept: dict[int, Execution] = {}
        self.latest: dict[object, list[tuple[list[Numbered], _Connection]]] = {}
        self.used: set[_Connection] = set()

    def run(self, executions: Iterable[Execution]) -> Condensed:
        number = hour = 0
        for number, execution in enumerate(executions, 1):
            key = execution.connection
            connection = self.connections.get(key) or self.connections.setdefault(key, _Connection())
            if execution.logged_at // HOUR > hour:
                # The replay sweeps idle connections at the first execution of each hour.
                hour = execution.logged_at // HOUR
                self._keep([(number, execution)], connection)
            if execution.kind == DISCONNECT:
                self._disconnect((number, execution))
            else:
                self.last_seen[key] = execution.logged_at
                self._note((number, execution), connection)
        for connection in self.connections.values():
            self._keep([*connection.settings.values(), *(connection.block or ())], connection)
            self.kept.update(row for row in connection.previous if row[1].logged_at // HOUR >= hour - 1)
        for rows, connection in (unit for units in self.latest.values() for unit in units):
            self._keep(rows, connection)
        self.kept.update(row for connection in self.used for row in connection.end)
        return Condensed(sorted(self.kept.items(), key=lambda row: row[0]), number, self.last_seen)

    def _note(self, row: Numbered, connection: _Connection) -> None:
        execution = row[1]
        kind = self.kind_of(execution.sql) if execution.kind == STATEMENT else _Kind.OTHER
        if kind is _Kind.SETTING and execution.status == SUCCESS:
            connection.settings.pop(execution.sql, None)
            connection.settings[execution.sql] = row
        connection.has_defined |= kind is _Kind.OTHER
        if self.scans_results and kind is not _Kind.READ and _SCANS_RESULT.search(execution.sql or ""):
            self._keep([*connection.previous, row], connection)
        if self.scans_results and execution.has_result:
            connection.previous = [row]
        if kind is _Kind.BEGIN and connection.block is None:
            connection.block = [*connection.settings.values(), row]
        elif connection.block is not None:
            connection.block.append(row)
            if kind is _Kind.END:
                self._close(connection.block, connection)
                connection.block = None
        elif kind is _Kind.END or kind is _Kind.SAVEPOINT:
            # Its transaction began before the stretch.
            self._keep([row], connection)
        elif kind is not _Kind.SETTING:
            self._close([*connection.settings.values(), row], connection)

    def _close(self, rows: list[Numbered], connection: _Connection) -> None:
        """`rows` stand or fall together."""
        kinds = [self.kind_of(execution.sql) for _, execution in rows]
        if connection.has_defined and (rows[-1][1].kind != STATEMENT or {_Kind.WRITE, _Kind.OTHER} & {*kinds}):
            self._keep(rows, connection)
            return
        around = frozenset(
            (kind in _PLAIN or execution.sql, execution.status)
            for (_, execution), kind in zip(rows, kinds, strict=True)
        )
        unit = (rows, connection)
        for (_, e), kind in zip(rows, kinds, strict=True):
            if kind in _PLAIN:
                key = (e.sql, e.reported, e.database, e.schema, e.user, around)
                if key in self.latest:
                    self.latest[key] = [*self.latest[key], unit][-_LAST_KEPT:] if kind is _Kind.WRITE else [unit]
                else:
                    self.latest[key] = []
                    self._keep(rows, connection)

    def _disconnect(self, row: Numbered) -> None:
        session = row[1].session
        if session is None:
            self.kept.update([row])
        for key in [session] if session else list(self.connections):
            connection = self.connections.pop(key)
            connection.end = [row]
            if connection.block:
                self._close(connection.block, connection)
            self.last_seen[key] = None

    def _keep(self, rows: list[Numbered], connection: _Connection) -> None:
        self.kept.update(rows)
        self.used.add(connection)

    def _kind_of(self, sql: str | None) -> _Kind:
        kinds = [
            next((kind for kind, cue in _CUES.items() if cue.match(statement)), _Kind.OTHER)
            for statement in script.split(sql or "", self.lexicon) or [""]
        ]
        if len(kinds) > 2 and (kinds[0], kinds[-1]) == (_Kind.BEGIN, _Kind.END):
            kinds = kinds[1:-1]
        if len(set(kinds)) == 1:
            return kinds[0]
        return _Kind.WRITE if set(kinds) == set(_PLAIN) else _Kind.OTHER


def condense(executions: Iterable[Execution], rules: Rules) -> Condensed:
    return _Condenser(rules).run(executions)
