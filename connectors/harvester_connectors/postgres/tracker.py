"""The conversion of log records into executions. A statement succeeded unless its connection later says otherwise."""

import re
from collections.abc import Callable
from functools import partial
from typing import Self

import msgspec

from harvester import sources
from harvester.errors import SourceError
from harvester.sources import Execution, checksum
from harvester.sources.lineage import Cause, Gap
from harvester.sources.reports import Report
from harvester.sources.sql import may_open_transaction, rules_for, verbs
from harvester.sources.times import DAY, HOUR
from harvester_connectors.postgres import audit
from harvester_connectors.postgres.records import Record

_DURATION = re.compile(r"duration: (\d+\.\d+) ms(?:  |\s*$)")
_EXECUTE = re.compile(r"execute (?!fetch from )\S*?: |execute (?!fetch from ).*?: ")
_LOGIN = re.compile(
    r"connection authorized: user=(.*?) database=(\S*)(?: application_name=(.*?)(?: (?:SSL|GSS) .*)?$)?"
)
SERVER_STOPS = ("database system is shut down", "database system is ready to accept", "terminating any other active")
_BAD_PARAMETER = re.compile(r'(?:unnamed portal|portal ".*") parameter \$')
_UNSET = (None, "", "[unknown]")
_MOST_CONNECTIONS = 50_000
_LONGEST_BATCH = 10_000
LONG_SILENCE = 23 * HOUR
"""The replay gives a transaction up after a day without a record."""
_CUT = Report(gaps=(Gap(Cause.MISSING_TEXT, "the log may have lost a line of it"),)).encode()
_WHOLE = re.compile(r"\s*(?:BEGIN|COMMIT|END|ROLLBACK);?\s*", re.IGNORECASE)


class Connection(msgspec.Struct, array_like=True):
    """A client connection, with the last execution that a later record may still fail or end."""

    user: str | None = None
    database: str | None = None
    application: str | None = None
    identity: str | None = None
    time: int = 0
    counts: dict[int, int] = {}
    """How often each text has run at `time`."""
    last: tuple[str, int] | None = None
    checksum: int = 0
    logged_by: str = ""
    """What logged the last execution, or nothing once it is known to have ended."""
    vxid: str | None = None
    in_block: bool = False
    batch: list[tuple[str, int]] = []
    """Executions that fail along with the last: earlier ones of its pipeline, and those that it ran."""
    audited: str = ""
    audit_position: int = 0
    latest: int = 0
    """The time before which no later record of it can lie, whatever the server's clock says."""
    silences: list[tuple[int, int]] = []
    """The long pauses since its last COMMIT, during which a transaction may have been open."""
    is_cut: bool = False
    """The last execution may have lost a line, so an error's text need not equal it."""


class Connections(msgspec.Struct, array_like=True):
    """The open connections by pid, and the time of the latest record."""

    by_pid: dict[str, Connection] = {}
    time: int = 0

    def prune(self) -> None:
        """Forgets the connections that were used longest ago. By default a server does not log their ends."""
        if len(self.by_pid) > _MOST_CONNECTIONS:
            recent = sorted((c.time, pid) for pid, c in self.by_pid.items())
            self.by_pid = {pid: self.by_pid[pid] for _, pid in recent[-_MOST_CONNECTIONS:]}

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        """Copies and pickles go through MessagePack, which is many times quicker for so many small records."""
        return partial(msgspec.msgpack.decode, type=type(self)), (msgspec.msgpack.encode(self),)


class Tracker:
    """The converter of records into executions, which follows each connection."""

    def __init__(self, connections: Connections, database: str | None) -> None:
        self.connections = connections
        self.database = database
        self.file = ""
        self.line = 0
        self.rows: list[Execution] = []
        self._unsent: dict[str, Execution] = {}

    def take(self) -> list[Execution]:
        rows, self.rows, self._unsent = self.rows, [], {}
        if len(self.connections.by_pid) > 2 * _MOST_CONNECTIONS:
            self.connections.prune()
        return rows

    def start_file(self, time: int) -> None:
        """A file that goes back in time repeats what was read, and must give its statements the same ids."""
        if time < self.connections.time:
            self.start_again()

    def start_again(self) -> None:
        """Forgets how often each statement was seen at its instant, so that a second reading gives the same ids."""
        for connection in self.connections.by_pid.values():
            connection.counts, connection.latest, connection.silences = {}, 0, []

    def unreadable(self, why: str, time: int, ordinal: str) -> None:
        self.rows.append(
            Execution(
                f"unreadable-{time}-{ordinal}", time, sources.UNREADABLE, file=self.file, line=self.line, error=why
            )
        )

    def mark_cut(self, ids: list[tuple[str, int]]) -> None:
        """Adds a gap to earlier executions whose text turns out to go on elsewhere."""
        self.rows += [Execution(id_, time, sources.OUTCOME, reported=_CUT) for id_, time in ids]

    def retract(self, ids: list[tuple[str, int]]) -> None:
        self.rows += [Execution(id_, time, sources.RETRACTION) for id_, time in ids]

    def feed(self, record: Record, time: int) -> None:
        if time > self.connections.time:
            self.connections.time = time
        elif time < self.connections.time:
            time = self._in_order(record, time)
        message, severity = record.message, record.error_severity
        if severity in ("ERROR", "FATAL", "PANIC"):
            self._error(record, time)
        elif message.startswith("AUDIT: "):
            self._audit(record, time)
        elif severity != "LOG" or (record.context and not record.context.startswith(("portal", "unnamed portal"))):
            # RAISE LOG can write anything, but only what it writes has a context.
            return
        elif message.startswith("statement: "):
            self._statement(record, time, message[11:], "statement")
        elif found := _EXECUTE.match(message):
            self._execute(record, time, message[found.end() :])
        elif found := _DURATION.match(message):
            self._duration(record, time, message[found.end() :], round(float(found[1]) * 1000))
        elif found := _LOGIN.match(message):
            self._disconnect(str(record.pid), time)
            self.connections.by_pid[str(record.pid)] = Connection(found[1], found[2], found[3], time=time, latest=time)
        elif message.startswith("disconnection: "):
            self._disconnect(str(record.pid), time)
        elif message.startswith(SERVER_STOPS):
            server = str(record.pid).partition("@")[2]
            for pid in sorted(pid for pid in self.connections.by_pid if pid.partition("@")[2] == server):
                self._disconnect(pid, max(time, self.connections.by_pid[pid].latest))

    def is_whole_error(self, record: Record) -> bool:
        """Whether an error's record already shows which executions failed, whatever lines follow it."""
        connection = self.connections.by_pid.get(str(record.pid))
        if record.statement is None or connection is None:
            return record.statement is not None
        return self._is_about_last(record, connection) or not connection.batch

    def _in_order(self, record: Record, time: int) -> int:
        """A record's time or, if the clock has stepped back, that of its connection's record before."""
        connection = self.connections.by_pid.get(str(record.pid))
        if connection is None or not 0 < connection.latest - time < DAY:
            return time
        digest = checksum(record.message.partition(": ")[2])
        if f"{time // 1000}-{record.pid}-{digest:05x}-1" in self._unsent:
            # Not the clock: two copies of the log were put into one file.
            self.start_again()
            return time
        return connection.latest

    def _bridge_silences(self, record: Record, connection: Connection, sql: str) -> None:
        """A COMMIT shows that its connection lived through its pauses, so it gets an empty record for each day."""
        for verb in verbs(sql, rules_for("postgres")):
            if verb in ("COMMIT", "END", "PREPARE"):
                for start, end in connection.silences:
                    for time in range(start + LONG_SILENCE, end, LONG_SILENCE):
                        id_ = f"{time // 1000}-{record.pid}-alive"
                        self.rows.append(Execution(id_, time, sources.PREPARED, session=str(record.pid)))
            if verb in ("COMMIT", "END", "BEGIN", "START"):
                connection.silences = []

    def _connection(self, record: Record, time: int) -> Connection:
        pid = str(record.pid)
        connection = self.connections.by_pid.get(pid)
        logged = user, database, identity = record.user, record.dbname, record.session_id
        known = (connection.user, connection.database, connection.identity) if connection else ()
        if connection is None or known != logged:
            if any(old and new not in _UNSET and old != new for old, new in zip(known, logged, strict=False)):
                # The pid has gone to a new connection.
                self._disconnect(pid, time)
            connection = self.connections.by_pid.setdefault(pid, Connection())
            connection.user = connection.user if user in _UNSET else user
            connection.database = connection.database if database in _UNSET else database
            connection.identity = identity or connection.identity
        if record.application_name not in _UNSET:
            connection.application = record.application_name
        return connection

    def _emit(
        self,
        record: Record,
        connection: Connection,
        time: int,
        sql: str,
        kind: str = sources.STATEMENT,
        digest: int = 0,
    ) -> Execution:
        """Adds an execution. Its id is made of fields that all three log formats have, so that they agree on it."""
        if not record.pid:
            raise SourceError(
                "the log does not tell connections apart, so one's ROLLBACK would undo another's write",
                fix="Put %p in the server's log_line_prefix, or process_id in the export. "
                "If the prefix has it, give that with --set log_line_prefix='...'.",
            )
        digest = digest or checksum(sql)
        if time - connection.latest > LONG_SILENCE and connection.latest:
            connection.silences.append((connection.latest, time))
        if connection.silences:
            self._bridge_silences(record, connection, sql)
        connection.latest = time
        if connection.time != time:
            connection.time, connection.counts = time, {}
        count = connection.counts[digest] = connection.counts.get(digest, 0) + 1
        pid = str(record.pid)
        row = Execution(
            f"{time // 1000}-{pid}-{digest:05x}-{count}",
            time,
            kind,
            sql,
            pid,
            connection.user,
            connection.database or self.database,
            None,
            connection.application,
            file=self.file,
            line=self.line,
        )
        if record.is_cut and not _WHOLE.fullmatch(sql):
            row.reported = _CUT
        self.rows.append(row)
        self._unsent[row.id] = row
        return row

    def _statement(self, record: Record, time: int, sql: str, logged_by: str) -> Execution:
        connection = self._connection(record, time)
        if record.detail and record.detail.startswith("prepare: "):
            self._emit(record, connection, time, record.detail[9:], sources.PREPARED)
        digest = checksum(sql)
        row = self._emit(record, connection, time, sql, digest=digest)
        # Only the virtual transaction id shows that several executes were one implicit transaction.
        vxid = record.vxid if logged_by == "execute" and record.vxid and not record.vxid.endswith("/0") else None
        if vxid and vxid == connection.vxid:
            if connection.last and not connection.in_block and len(connection.batch) < _LONGEST_BATCH:
                connection.batch.append(connection.last)
        else:
            connection.batch, connection.in_block = [], False
        if vxid and may_open_transaction(sql):
            connection.batch, connection.in_block = [], True
        connection.last, connection.checksum = (row.id, time), digest
        connection.logged_by, connection.vxid, connection.is_cut = logged_by, vxid, record.is_cut
        return row

    def _execute(self, record: Record, time: int, sql: str) -> None:
        connection = self.connections.by_pid.get(str(record.pid))
        if connection and connection.logged_by == "audit" and connection.checksum == checksum(sql):
            # pgaudit logs at bind, which comes first.
            connection.logged_by = "execute"
        else:
            self._statement(record, time, sql, "execute")

    def _duration(self, record: Record, time: int, rest: str, elapsed: int) -> None:
        connection = self._connection(record, time)
        found = _EXECUTE.match(rest)
        sql = rest[11:] if rest.startswith("statement: ") else rest[found.end() :] if found else None
        if sql is None and rest:
            return
        is_about_last = sql is None or (connection.logged_by == "audit" and checksum(sql) == connection.checksum)
        if connection.last and connection.logged_by and is_about_last:
            self._outcome(connection.last, ended_at=time)
            connection.logged_by = ""
        elif sql is not None:
            row = self._statement(record, time, sql, "execute" if found else "statement")
            row.started_at, row.ended_at, connection.logged_by = time - elapsed, time, ""

    def _audit(self, record: Record, time: int) -> None:
        entry = audit.read(record.message[7:])
        if entry is None:
            self.unreadable("not a pgaudit entry", time, str(record.pid))
            return
        connection = self._connection(record, time)
        if entry.sql == "<previously logged>" or entry.is_internal:
            return
        is_last = connection.last is not None and checksum(entry.sql) == connection.checksum
        continues = entry.statement == connection.audited
        if entry.is_prepared_text:
            self._emit(record, connection, time, entry.sql, sources.PREPARED)
            return
        connection.audited = entry.statement
        is_logged = is_last or (continues and connection.audit_position < 0)
        if is_logged and connection.logged_by in ("statement", "execute"):
            # log_statement has this message already, and its bodies are inferred.
            connection.audit_position = -1
        elif continues and not is_last and connection.last:
            if self._is_new_part(connection, entry.sql):
                row = self._emit(record, connection, time, entry.sql)
                row.parent_id, row.traced = connection.last[0], True
                connection.batch = [*connection.batch[-_LONGEST_BATCH:], (row.id, time)]
        elif not continues:
            position = audit.position_after(entry.sql, entry.command, connection.audit_position) if is_last else None
            if position is None or connection.logged_by != "audit":
                self._statement(record, time, entry.sql, "audit").traced = True
                position = audit.position_after(entry.sql, entry.command, 0) or 1
            connection.audit_position = position

    def _is_new_part(self, connection: Connection, sql: str) -> bool:
        """One substatement is logged once for each class and each relation that it touches."""
        return not connection.batch or connection.batch[-1][0].split("-")[-2] != f"{checksum(sql):05x}"

    def _error(self, record: Record, time: int) -> None:
        pid, sql = str(record.pid), record.statement
        if pid in self.connections.by_pid or sql is not None:
            connection = self._connection(record, time)
            if connection.last and self._is_about_last(record, connection):
                self._outcome(connection.last, sources.FAILED, time, record.message)
            elif sql is not None or record.error_severity == "ERROR":
                # It failed before it ran, or it is logged only now. Either way it fails an open transaction.
                row = self._emit(record, connection, time, sql or "")
                row.status, row.error = sources.FAILED, record.message
                same_batch = connection.vxid and connection.vxid == record.vxid and not connection.in_block
                connection.batch = [*connection.batch, connection.last] if same_batch and connection.last else []
            for earlier in connection.batch if sql is not None or record.error_severity == "ERROR" else ():
                self._outcome(earlier, sources.ROLLED_BACK)
            connection.logged_by, connection.batch, connection.vxid = "", [], None
            if record.error_severity == "FATAL":
                self._disconnect(pid, time)

    def _is_about_last(self, record: Record, connection: Connection) -> bool:
        if not connection.logged_by or record.ps in ("PARSE", "BIND") or _BAD_PARAMETER.match(record.context or ""):
            return False
        if record.statement is None:
            return record.error_severity == "ERROR"
        vxid = None if connection.in_block else connection.vxid
        if vxid and record.vxid and record.vxid not in (vxid, vxid.partition("/")[0] + "/0"):
            return False
        return checksum(record.statement) == connection.checksum or connection.is_cut or record.is_cut

    def _outcome(
        self, key: tuple[str, int], status: str | None = None, ended_at: int | None = None, error: str | None = None
    ) -> None:
        row = self._unsent.get(key[0])
        if row is None:
            self.rows.append(row := Execution(*key, sources.OUTCOME))
        row.status, row.ended_at, row.error = status or row.status, row.ended_at or ended_at, error

    def _disconnect(self, pid: str, time: int) -> None:
        if self.connections.by_pid.pop(pid, None) is None:
            return
        id_ = f"{time // 1000}-{pid}-disconnect"
        self.rows.append(Execution(id_, time, sources.DISCONNECT, session=pid, file=self.file, line=self.line))
