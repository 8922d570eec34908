"""The conversion of a query log's rows into executions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, starmap
from types import NoneType
from typing import Any, TypeGuard

from msgspec.structs import replace

from harvester.errors import SourceError
from harvester.sources import FAILED, ROLLED_BACK, SUCCESS, UNREADABLE, Execution, checksum
from harvester.sources.times import AmbiguousDateError, Clock, day_comes_first
from harvester_connectors.query_log import order
from harvester_connectors.query_log.columns import FIELDS
from harvester_connectors.tabular.cells import NULLS, count, identifier, name, text
from harvester_connectors.tabular.layout import Row, fold

_UNFINISHED = "unfinished"
_STATUSES = {
    **dict.fromkeys(("success", "succeeded", "successful", "finished", "completed", "complete", "done", "ok"), SUCCESS),
    **dict.fromkeys(("true", "t", "yes", "y", "queryfinish", "committed"), SUCCESS),
    **dict.fromkeys(("fail", "failed", "failure", "error", "errored", "incident", "canceled", "cancelled"), FAILED),
    **dict.fromkeys(("aborted", "killed", "timeout", "timedout", "false", "f", "no", "n"), FAILED),
    **dict.fromkeys(("rolledback", "rollback"), ROLLED_BACK),
    **dict.fromkeys(
        ("running", "queued", "pending", "blocked", "started", "querystart", "resumingwarehouse"), _UNFINISHED
    ),
    **dict.fromkeys(("planning", "returning", "starting", "dispatching", "finishing"), _UNFINISHED),
    "waitingforresources": _UNFINISHED,
}
_SAMPLED_ROWS = 2000
_LONGEST_NULL = max(map(len, NULLS))
_OTHER_CELLS: tuple[tuple[str, Callable[[object], Any]], ...] = (
    ("query_id", identifier),
    ("session_id", identifier),
    ("user_name", name),
    ("database_name", name),
    ("schema_name", name),
    ("application", name),
    ("query_tag", text),
    ("rows_written", count),
)
"""The cells that are valid whatever they hold, each with its reader, in the order of `_execution`'s parameters."""


class Converter:
    """The converter of one file's rows.

    `reread` reads the file again from its start, to find the order of day and month or the first time.
    """

    def __init__(
        self, file: str, clock: Clock, database: str | None, schema: str | None, reread: Callable[[], Iterator[Row]]
    ) -> None:
        self.name = file
        self.clock = clock
        self.database = database
        self.schema = schema
        self.reread = reread
        self.previous: int | None = None
        self.has_times = True
        self._statuses: dict[object, str | None] = {None: SUCCESS}
        self._instant = 0
        self._counts: dict[int, int] = {}
        """How often each id has been made, by its hash. Equal rows need not be neighbours."""
        self._checksums: dict[str, int] = {}
        self._first: tuple[str, str] | None = None
        """The id and text of the only row at `_instant` so far. Most stay alone, and need no checksum."""

    @cached_property
    def is_newest_first(self) -> bool:
        return order.is_newest_first([*filter(None, map(self.start_of, islice(self.reread(), _SAMPLED_ROWS)))])

    def start_of(self, row: Row) -> int:
        """A row's own time, or 0."""
        with suppress(ValueError):
            return self._time(row.values.get("start_time"), row) or self._time(row.values.get("end_time"), row) or 0
        return 0

    def repeat_of(self, row: Row) -> int:
        """How much later a row may have run, if its local time lies in autumn's repeated hour. Otherwise 0."""
        time = self.start_of(row)
        repeat = order.repeat_of(time, self.clock.zone)
        if repeat:
            # A time that names its zone, or counts from the epoch, reads the same in any.
            elsewhere = Clock("Asia/Kathmandu", day_first=self.clock.day_first)
            with suppress(ValueError, SourceError):
                return repeat if elsewhere.read(row.values.get("start_time") or row.values["end_time"]) != time else 0
        return 0

    def alone(self, row: Row) -> Execution | None:
        """The execution that a row would give if it were its file's only one."""
        return Converter(self.name, self.clock, self.database, self.schema, lambda: iter([row])).convert(row)

    def convert(self, row: Row) -> Execution | None:
        """A row's execution, or None if it has not ended. If its file has no times, it has none, and perhaps no id."""
        if row.problem:
            return self.unreadable(row, row.problem)
        get = row.values.get
        sql = get("query_text")
        if not _is_text(sql):
            return self.unreadable(row, "it has no query_text")
        error = text(get("error_message"))
        status = FAILED if _is_true(get("aborted")) else self._status(get("execution_status"))
        if status is None:
            return self.unreadable(row, "its execution_status is neither a success nor a failure that we know")
        if status == _UNFINISHED:
            return None
        try:
            ended_at = self._time(get("end_time"), row)
            started_at = self._time(get("start_time"), row) or ended_at or self.previous or self._first_time()
        except ValueError:
            return self.unreadable(row, "its time cannot be read")
        execution = self._execution(
            row.line, sql, started_at, ended_at, status, error, *[read(get(column)) for column, read in _OTHER_CELLS]
        )
        return replace(execution, **fields) if (fields := get(FIELDS)) else execution

    def convert_columns(self, columns: Mapping[str, Sequence[Any]], first_line: int) -> list[Execution] | None:
        """What `convert` gives for consecutive rows. None unless each has SQL and a start, and ran to its end."""
        texts = columns["query_text"]

        def column(key: str, read: Callable[[Any], Any]) -> list[Any]:
            return _read_all(read, columns[key]) if key in columns else [read(None)] * len(texts)

        def times(key: str) -> list[int | None]:
            return (key in columns and self.clock.read_usual(columns[key])) or column(key, self._own_time)

        statuses, aborted = column("execution_status", self._status), column("aborted", _is_true)
        if not all(map(_is_text, texts)) or None in statuses or _UNFINISHED in statuses or any(aborted):
            return None
        try:
            starts, ends = times("start_time"), times("end_time")
        except (ValueError, SourceError):
            return None
        if not all(starts):
            return None
        errors, others = column("error_message", text), starmap(column, _OTHER_CELLS)
        lines = range(first_line, first_line + len(texts))
        return [*map(self._execution, lines, texts, starts, ends, statuses, errors, *others)]

    def _execution(
        self,
        line: int,
        sql: str,
        started_at: int,
        ended_at: int | None,
        status: str,
        error: str | None,
        query_id: str | None,
        session: str | None,
        user: str | None,
        database: str | None,
        schema: str | None,
        application: str | None,
        tag: str | None,
        rows_written: int | None,
    ) -> Execution:
        self.previous = started_at
        if ended_at and ended_at < started_at:
            ended_at += order.repeat_of(ended_at, self.clock.zone)
        return Execution(
            self._id(query_id, started_at, session or user, sql),
            started_at,
            sql=sql,
            session=session,
            user=user,
            database=database or self.database,
            schema=schema or self.schema,
            application=application,
            status=FAILED if status == SUCCESS and error not in (None, "0") else status,
            ended_at=ended_at,
            file=self.name,
            line=line,
            error=None if error == "0" else error,
            tag=tag,
            rows_written=rows_written,
        )

    def unreadable(self, row: Row, why: str) -> Execution:
        time = self.previous or 0
        id_ = self._counted(f"unreadable-{time // 1000}") if time else f"unreadable-{self.name}-{row.line}"
        return Execution(id_, time, UNREADABLE, file=self.name, line=row.line, error=why)

    def _status(self, value: Any) -> str | None:
        value = value if type(value) is str else text(value)
        if value not in self._statuses:
            word = fold(value)
            known = _STATUSES.get(word) or (FAILED if word.startswith(("fail", "exception")) else None)
            self._statuses[value] = SUCCESS if text(value) is None else known
        return self._statuses[value]

    def _id(self, query_id: str | None, time: int, who: str | None, sql: str) -> str:
        if not time:
            return query_id or ""
        if time != self._instant:
            self._instant, self._checksums = time, {}
            self._first = (query_id, sql) if query_id else None
            if query_id:
                return query_id
        if self._first:
            self._checksums, self._first = {self._first[0]: checksum(self._first[1])}, None
        digest = checksum(sql)
        if not query_id:
            return self._counted(f"{time // 1000}-{who}-{digest:05x}")
        # A row may be repeated, but one id may also stand for several statements.
        return query_id if self._checksums.setdefault(query_id, digest) == digest else f"{query_id}-{digest:05x}"

    def _counted(self, stem: str) -> str:
        number = self._counts[hash(stem)] = self._counts.get(hash(stem), 0) + 1
        return f"{stem}-{number}"

    def _own_time(self, value: object) -> int | None:
        is_null = value is None or (type(value) is str and value.strip() in NULLS) or value != value
        return None if is_null else self.clock.read(value)

    def _time(self, value: object, row: Row) -> int | None:
        try:
            return self._own_time(value)
        except AmbiguousDateError:
            self.clock.day_first = self._day_order(str(value), row)
            return self.clock.read(value)
        except SourceError as error:
            raise SourceError(f"{self.name}:{row.line}: {error.message}", fix=error.fix) from None

    def _day_order(self, example: str, row: Row) -> bool:
        times = (other.values.get(column) for other in self.reread() for column in ("start_time", "end_time"))
        shown = {day_comes_first(time) for time in times if isinstance(time, str)} - {None}
        if len(shown) != 1:
            raise SourceError(
                f"{self.name}:{row.line}: the date {example.split()[0]} may have the day or the month first",
                fix="Say which with --set day_first=true or false, or export ISO dates.",
            )
        return bool(shown.pop())

    def _first_time(self) -> int:
        for row in self.reread() if self.has_times else ():
            if time := self.start_of(row):
                return time
        self.has_times = False
        return 0


def _is_text(cell: object) -> TypeGuard[str]:
    # Hashing a long text, to look it up, would take half as long as decoding it.
    return type(cell) is str and (len(cell) > _LONGEST_NULL or cell not in NULLS)


def _is_true(cell: object) -> bool:
    return bool(cell) and fold(cell) in ("1", "true", "t")


def _read_all(read: Callable[[Any], Any], cells: Sequence[object]) -> list[Any]:
    """Reads a column. A text that repeats is read once."""
    if not {str, NoneType}.issuperset(map(type, cells)):
        return [*map(read, cells)]
    found = {cell: read(cell) for cell in set(cells)}
    return [*map(found.get, cells)]
