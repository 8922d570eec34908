"""The base of the warehouse sources, with windows, cursors and retries."""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import ClassVar, Self, TypeVar

import msgspec
import pyarrow as pa

from harvester.errors import SourceError
from harvester.files import File, first_pass
from harvester.sources import (
    UNREADABLE,
    Definition,
    Execution,
    Result,
    Slice,
    Source,
    Spread,
    Window,
    to_batch,
    to_batches,
)
from harvester.sources.doctor import FAILED, OK, WARNING, Finding, attempt, check_files
from harvester.sources.times import DAY, HOUR, SECOND, iso, iso_seconds, micros, moment
from harvester_connectors.warehouse.blocks import Block, Span, covering, periods, span_of
from harvester_connectors.warehouse.cleaning import from_arrow
from harvester_connectors.warehouse.client import Client, Query, WarehouseSettings
from harvester_connectors.warehouse.errors import (
    DeniedError,
    OutOfTimeError,
    TimedOutError,
    TooMuchDataError,
    TransientError,
)
from harvester_connectors.warehouse.export import Export
from harvester_connectors.warehouse.groups import Groups, RowsByView
from harvester_connectors.warehouse.views import Fetch, Row, SystemView

Found = TypeVar("Found")

_FIRST_HARVEST = 7 * DAY
_SMALLEST_WINDOW = 60 * SECOND
_ROWS_A_BATCH = 5000


class Cursor(msgspec.Struct):
    """The time that live reading has reached, or the exported files that have been read."""

    reached: int = 0
    """All history before this was read, as far as the warehouse had published it by then."""
    exported: list[File] = []
    incomplete_since: int = 0
    """From this time on an optional view failed, so the next harvest reads it all again."""
    blocks: dict[str, list[Block]] = {}
    """The blocks of each exported file, by its address."""


Settings = TypeVar("Settings", bound=WarehouseSettings)


def now() -> int:
    return time.time_ns() // 1000


def _span_of(rows: RowsByView) -> Span | None:
    return covering(span_of(some, view.times) for view, some in rows)


class WarehouseSource(Source[Settings]):
    """The base class of sources that read system views. A connector adds its views, queries and executions."""

    cursor_type = Cursor
    state: Cursor
    reads_in_parallel = True
    history: tuple[SystemView, ...]
    objects: ClassVar[tuple[SystemView, ...]]
    windowed: ClassVar[tuple[SystemView, ...]]
    """The views of which a shorter window has fewer rows."""
    latency: ClassVar[int]
    """How late the warehouse usually publishes its history."""

    def __init__(self, settings: Settings, cursor: bytes | None) -> None:
        super().__init__(settings, cursor)
        self.export = Export(settings, self.unreadable) if settings.path else None
        self.client = self.new_client()
        self._unreadable: list[Execution] = []
        self._missing: set[str] = set()
        self._failed: set[str] = set()
        """The optional views that are granted, but that this harvest had to do without."""
        self._asking: SystemView | None = None
        self._timeouts: Counter[str] = Counter()
        self._longest_window = int(settings.window_hours * HOUR)
        self._stopped = self._resumes_export = False
        self.window = Window()
        """The window that is being read. An export has none."""
        self.harvest_start = 0
        """Where this harvest's first window starts."""

    @abstractmethod
    def new_client(self) -> Client:
        """The vendor's client, not yet connected."""

    @abstractmethod
    def query(self, view: SystemView, start: datetime, end: datetime) -> Query:
        """A view's rows for one window. Views of objects ignore the window."""

    @abstractmethod
    def gather(self, fetch: Fetch, groups: Groups) -> None:
        """Reads all views of the history, and files each row under its execution."""

    @abstractmethod
    def executions(self, groups: Groups) -> Iterator[Execution]:
        """An execution for each group of rows."""

    @abstractmethod
    def describe(self, fetch: Fetch) -> list[Definition]:
        """The warehouse's tables and views."""

    def slices(self, window: Window) -> Sequence[Slice]:
        floor = micros(self.settings.since) if self.settings.since else None
        if self.export:
            self._resumes_export = window == Window(floor)
            return self._export_slices(self.export)
        # A statement that started before `until` is found in the window where it ended.
        end = min(window.until + int(self.settings.longest_query_hours * HOUR), now()) if window.until else now()
        if self.state.reached and window == Window(floor):
            # Rows are published late, so each harvest goes over the end of the last one again.
            start = self.state.reached - int(self.settings.lookback_hours * HOUR)
            if self.state.incomplete_since:
                start = min(start, max(self.state.incomplete_since, self.state.reached - _FIRST_HARVEST))
            start = max(start, floor or 0)
        else:
            start = (window.until or end) - _FIRST_HARVEST if window.since is None else window.since
        self.harvest_start, step = start, int(self.settings.window_hours * HOUR)
        return [Slice(iso(first), 1, (first, min(first + step, end))) for first in range(start, end, step)]

    def read(self, part: Slice) -> Iterator[pa.RecordBatch]:
        if self.export and isinstance(part.detail, Span):
            yield from self._read_period(self.export, part.detail)
        elif self.export:
            yield from self._read_export(self.export)
        elif not self._stopped:
            # The cursor must never pass a window that failed.
            self._stopped = True
            yield from self._window(*part.detail)
            self._stopped = False
            self._advance(*part.detail, is_complete=not self._failed.intersection(view.name for view in self.history))

    def split(self, part: Slice, count: int, spread: Spread) -> Sequence[Slice]:
        """Divides an export by time, if it must be read whole. A statement's rows lie in several views' files."""
        export = self.export
        if not export or (self._resumes_export and self._may_narrow(export)):
            return [part]
        listed = [(view, file) for view in self.windowed if view in self.history for file in export.files_of(view)]
        surveyed = zip(listed, spread(export.survey, listed), strict=True)
        found = {file.url: blocks for (_, file), blocks in surveyed if blocks is not None}
        if len(found) < len(listed) or not any(found.values()):
            return [part]
        export.blocks, self.state.blocks, self.state.exported = found, dict(found), export.listed
        count = min(count, max(map(export.most_readers, self.windowed)))
        spans = periods((block for blocks in found.values() for block in blocks), count)
        return [Slice(part.label, part.size // len(spans), span) for span in spans]

    def absorb(self, parts: Sequence[Slice], copy: Self) -> bool:
        self._forget({file.url for file in {*self.state.exported} - {*copy.state.exported}})
        if self._stopped:
            return False
        self._stopped, self.state.reached = copy._stopped, max(self.state.reached, copy.state.reached)
        if copy._failed and not self._failed:
            self.state.incomplete_since = copy.state.incomplete_since
        self._failed |= copy._failed
        self.client.seconds += copy.client.seconds
        return True

    def definitions(self) -> Sequence[Definition]:
        """The whole catalog or none of it, as a part would pass for columns or tags that were removed."""
        if not self.settings.catalog or self._stopped or self._failed.intersection(view.name for view in self.objects):
            return ()
        try:
            if self.export:
                found = self.describe(self.export.rows)
                self.export.raise_if_damaged()
            else:
                found = self._retried(lambda: self.describe(lambda view: self._fetch(view, 0, 0)))
        except SourceError as error:
            self.notices.append(f"the catalog is left out, and the history is kept: {error}")
            return ()
        return sorted(found, key=lambda one: (one.sql is not None, one.database, one.schema, one.name))

    @property
    def warehouse_seconds(self) -> float:
        return self.client.seconds

    def trial_windows(self) -> Mapping[str, Window]:
        published = now() - self.latency
        spans = {} if self.export else {"the last hour": HOUR, "the last day": DAY}
        return {label: Window(published - span, published) for label, span in spans.items()}

    def select(self, database: str, query: str, values: Sequence[str]) -> Result:
        return super().select(database, query, values) if self.export else self.client.select(query, values)

    def position(self) -> str:
        if self.export:
            return f"an export of {len(self.state.exported):,} files"
        return iso_seconds(self.state.reached)

    def close(self) -> None:
        self.client.close()

    def check(self) -> Iterator[Finding]:
        if export := self.export:
            yield check_files(export.paths, self.settings.encoding)
            yield attempt("export", lambda: ", ".join(self._export_slices(export)[0].detail))
            return
        self.harvest_start = now()
        for view in (*self.history, *self.objects) if self.settings.catalog else self.history:
            try:
                sql, parameters = self.query(view, moment(self.harvest_start), moment(self.harvest_start))
                self._connect()
                [*self.client.tables(view, (f"SELECT * FROM ({sql}) probe WHERE 1 = 0", parameters))]
                yield Finding(view.name, OK, "can be read")
            except DeniedError as error:
                yield Finding(view.name, WARNING if view.optional else FAILED, str(error))
            except (TooMuchDataError, OutOfTimeError) as error:
                yield Finding(view.name, WARNING, str(error))
        yield from (Finding("warehouse", WARNING, notice) for notice in self.notices)

    def has_rows(self, view: SystemView) -> bool:
        """Whether the role sees any row of a view in the last week."""
        sql, parameters = self.query(view, moment(now() - _FIRST_HARVEST), moment(now()))
        return any(table.num_rows for table in [*self.client.tables(view, (f"{sql} LIMIT 1", parameters))])

    def unreadable(self, file: str | None, line: int | None, why: str) -> None:
        self._unreadable.append(Execution(f"unreadable-{file}-{line}", 0, UNREADABLE, file=file, line=line, error=why))

    def lacks(self, view: SystemView) -> bool:
        return view.name in self._missing or bool(self.export and not self.export.files_of(view))

    def bounds(self, start: datetime, end: datetime) -> dict[str, datetime]:
        """The times that a window's queries name. A statement that ended at `start` began at `earliest` or later."""
        return {
            "start": start,
            "end": end,
            "earliest": start - timedelta(hours=self.settings.longest_query_hours),
            "hour_before": start - timedelta(hours=1),
            "hour_after": end + timedelta(hours=1),
        }

    def _export_slices(self, export: Export) -> list[Slice]:
        export.listed = export.paths.list()
        found = [view.name for view in self.history if export.files_of(view)]
        if not found:
            names = " and ".join(f"{view.name}.*" for view in self.history[:2])
            raise SourceError(
                f"{', '.join(self.settings.path)}: no file is named after a system view, or all such are empty",
                fix=f"Name them {names}.",
            )
        is_known = self._resumes_export and export.listed == self.state.exported
        return [] if is_known else [Slice("export", sum(file.size for file in export.listed), found)]

    def _read_export(self, export: Export) -> Iterator[pa.RecordBatch]:
        """Reads the statements around the new rows, since one view's new row may complete another's old one."""
        is_wanted = None
        if self._resumes_export and self._may_narrow(export):
            with first_pass():
                changed = export.narrow(self.windowed, set(self.state.exported), self.state.blocks)
            is_wanted = partial(self._is_near, changed)
        with closing(Groups(is_wanted)) as groups:
            with first_pass():
                self.gather(export.rows, groups)
            yield from self._batches(groups)
        self.state.exported, self.state.blocks = export.listed, export.blocks
        self._forget(export.damaged.keys())
        export.raise_if_damaged()

    def _read_period(self, export: Export, period: Span) -> Iterator[pa.RecordBatch]:
        """Reads the statements that begin in a period."""

        def begins_in_it(rows: RowsByView) -> bool:
            span = _span_of(rows)
            return span is None or period.first <= span.first <= period.last

        export.narrow_to((view for view in self.windowed if view in self.history), period)
        with closing(Groups(begins_in_it)) as groups:
            self.gather(export.rows, groups)
            yield from self._batches(groups)
        self._forget(export.damaged.keys())
        export.raise_if_damaged()

    def _forget(self, urls: Container[str]) -> None:
        """Has the next harvest read these exported files again."""
        self.state.exported = [file for file in self.state.exported if file.url not in urls]
        self.state.blocks = {url: blocks for url, blocks in self.state.blocks.items() if url not in urls}

    def _may_narrow(self, export: Export) -> bool:
        """False if a view is new to the export, or only names and the catalog changed: old rows need those."""
        earlier = set(self.state.exported)
        urls = {file.url for file in earlier}
        listed = {view: export.files_of(view) for view in (*self.history, *self.objects)}
        is_first = any(found and urls.isdisjoint(file.url for file in found) for found in listed.values())
        return not is_first and any(not earlier.issuperset(listed.get(view, ())) for view in self.windowed)

    def _is_near(self, changed: Span | None, rows: RowsByView) -> bool:
        """Whether a statement may have new rows. One that is further off may have been read only in part."""
        span = _span_of(rows)
        return span is None or (changed is not None and span.first <= changed.last and changed.first <= span.last)

    def _advance(self, start: int, end: int, *, is_complete: bool) -> None:
        state = self.state
        state.reached = max(state.reached, end)
        if not is_complete:
            state.incomplete_since = min(state.incomplete_since or start, start)
        elif state.incomplete_since and (start <= state.incomplete_since or start == self.harvest_start):
            state.incomplete_since = max(state.incomplete_since, end) if end < state.reached else 0

    def _window(self, start: int, end: int) -> Iterator[pa.RecordBatch]:
        """Reads a window, in shorter ones if need be. A length that proved too much is not tried again."""
        while start < end:
            stop = min(start + self._longest_window, end)
            try:
                groups = self._retried(partial(self._gathered, start, stop))
            except SourceError as error:
                self._recover(error, stop - start)
                continue
            with closing(groups):
                yield from self._batches(groups)
            start = stop

    def _recover(self, error: SourceError, length: int) -> None:
        """Shortens the window, or leaves out the optional view that failed. If neither can help, raises the error."""
        view = self._asking
        if view is None or isinstance(error, OutOfTimeError):
            raise error
        if isinstance(error, TimedOutError):
            self._timeouts[view.name] += 1
        may_shorten = view in self.windowed and self._timeouts[view.name] < self.settings.attempts
        if isinstance(error, TooMuchDataError) and may_shorten and length > _SMALLEST_WINDOW:
            self._longest_window = (length + 1) // 2
        elif view.optional:
            self._failed.add(view.name)
            self._leave_out(view, error)
        else:
            raise error

    def _leave_out(self, view: SystemView, error: SourceError) -> None:
        self._missing.add(view.name)
        self.notices.append(f"{view.name} is left out: {error}")

    def _gathered(self, start: int, end: int) -> Groups:
        groups, self.window = Groups(), Window(start, end)
        try:
            self.gather(lambda view: self._fetch(view, start, end), groups)
        except BaseException:
            groups.close()
            raise
        return groups

    def _connect(self) -> None:
        self.client.connected()
        if waited := self.client.seconds_to_start:
            self.client.seconds_to_start = 0
            self.notices.append(f"the warehouse was stopped, and took {waited:.0f} s to start")

    def _fetch(self, view: SystemView, start: int, end: int) -> Iterator[Row]:
        if view.name in self._missing:
            return
        # A failure to connect is no view's.
        self._asking = None
        self._connect()
        self._asking = view
        try:
            for table in self.client.tables(view, self.query(view, moment(start), moment(end))):
                yield from from_arrow(view, table)
        except DeniedError as error:
            if not view.optional:
                raise
            self._leave_out(view, error)

    def _retried(self, work: Callable[[], Found]) -> Found:
        """Runs `work` again after a transient error, since a fetch that broke off cannot be resumed."""
        import tenacity

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_attempt(self.settings.attempts),
            wait=tenacity.wait_exponential(max=60),
            before_sleep=lambda _: self.client.close(),
            reraise=True,
        )(work)

    def _batches(self, groups: Groups) -> Iterator[pa.RecordBatch]:
        yield from to_batches(self.executions(groups), _ROWS_A_BATCH)
        yield to_batch(self._unreadable)
        self._unreadable = []
