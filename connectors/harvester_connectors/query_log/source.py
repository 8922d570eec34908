"""The query-log source: which files are new, what each one is, and in what steps they are read."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import attrgetter
from pathlib import PurePath
from typing import Self

import pyarrow as pa

from harvester import files
from harvester.errors import SourceError
from harvester.files import File
from harvester.sources import RETRACTION, UNREADABLE, Definition, Execution, Slice, Source, Window, counted, to_batch
from harvester.sources.doctor import Finding, check_files
from harvester.sources.sql import GENERIC, rules_for
from harvester.sources.times import HOUR, iso_seconds
from harvester_connectors import corrections
from harvester_connectors.query_log import catalog, columns, dialects, growth, joins, log_file
from harvester_connectors.query_log.cursor import COLUMNS, LOG, OTHER, SCHEMA, SCRIPT, Cursor, FileState, Unfinished
from harvester_connectors.query_log.log_file import LogFile
from harvester_connectors.query_log.settings import QueryLogSettings
from harvester_connectors.query_log.timeless import Stamps
from harvester_connectors.query_log.vendors import pg_stat_statements
from harvester_connectors.tabular import formats

_ROWS_A_BATCH = 10_000
_CHARACTERS_A_BATCH = 8_000_000
"""Several steps pass over a batch, and are quicker if it stays in the processor's cache."""
_JOIN = Slice("rows that span files", 0)
_NEAR = 6 * HOUR
"""How far apart rows may lie that belong together. A BigQuery script runs for at most this long."""


class QueryLogSource(Source[QueryLogSettings]):
    """The source that reads exported query logs and SQL scripts."""

    settings_type = QueryLogSettings
    cursor_type = Cursor
    state: Cursor
    needs_dialect = True
    reads_in_parallel = True
    is_unordered = True

    def __init__(self, settings: QueryLogSettings, cursor: bytes | None) -> None:
        super().__init__(settings, cursor)
        self.dialect = settings.dialect or self.dialect_of_files(settings)
        self.paths = files.Paths(settings.path, settings.storage_options)
        self.reading = corrections.Reading.of(settings)
        self.window = Window()
        self.listed: list[File] = []
        self.has_log = False
        self._timeless_files: set[str] = set()

    @staticmethod
    def fit(name: str, head: bytes) -> int:
        if log_file.format_of(name, head, columns.layout({})):
            return 2
        return int(PurePath(name).suffix in formats.SUFFIXES and not name.startswith("postgres"))

    @classmethod
    def dialect_of_files(cls, settings: QueryLogSettings) -> str:
        paths = files.Paths(settings.path, settings.storage_options)
        logs = [LogFile(paths, file, settings, GENERIC) for file in paths.list()]
        return dialects.dialect_of(logs, columns.layout(settings.columns))

    def withdrawals(self) -> Iterator[pa.RecordBatch]:
        state, now = self.state, self.reading
        for url in state.seen.keys() - state.files.keys():
            state.files[url] = FileState(now, SCRIPT if url.endswith(".sql") else LOG)
        outdated = {url: one.reading for url, one in state.files.items() if one.reading != now}
        listed = [file for file in self.paths.list() if file.url in outdated] if outdated else []
        for file in listed:
            state.files[file.url].bookmark = None
        for reading in {outdated[file.url] for file in listed}:
            earlier = type(self)(reading.applied_to(self.settings), None)
            earlier.state = copy.deepcopy(state)
            earlier.slices(Window())
            parts = [Slice(file.name, 0, file) for file in listed if outdated[file.url] == reading]
            for part in (*parts, _JOIN):
                with suppress(SourceError):
                    yield from (reading.retractions(batch, now) for batch in earlier.read(part))
        for file in listed:
            state.files[file.url].reading = now
            state.seen.pop(file.url, None)
        gone = [state.seen[url].name for url in outdated if url in state.seen and state.files[url].role != OTHER]
        if gone and state.reading != now:
            self.notices.append(corrections.not_corrected(gone))
        state.reading = now

    def slices(self, window: Window) -> Sequence[Slice]:
        self.window, self.listed, state = window, self.paths.list(), self.state
        if any(map(log_file.is_script, self.listed)):
            was_log = (one.role == LOG for one in state.files.values())
            self.has_log = any(was_log) or any(self._log(file).is_log for file in self.listed)
        changed = [file for file in self.listed if state.seen.get(file.url) != file or self._turns_catalog(file)]
        parts = [Slice(file.name, file.size, file) for file in changed]
        may_join = self.dialect in ("bigquery", "redshift") or self.settings.timezone
        return [*parts, _JOIN] if may_join else parts

    def read(self, part: Slice) -> Iterator[pa.RecordBatch]:
        if part == _JOIN:
            yield from self._batches(self._joined())
            return
        log = self._log(part.detail)
        state = self.state.files.setdefault(log.file.url, FileState(self.reading))
        if log.form == formats.SQL:
            yield from self._batches(self._script(log, state))
        elif log.form == log_file.COLUMN_LIST:
            state.role = COLUMNS
            self._definitions(log)
        elif log.form is None:
            state.role = OTHER
        else:
            state.role = LOG
            yield to_batch(self._retractions(log))
            undecoded: list[int] = []
            yield from self._new_rows(log, state, undecoded)
            if undecoded:
                # Its last character is cut short, or in another encoding. The next harvest reads it again.
                self.notices.append(f"{log.file.name}:{undecoded[0]}: it is cut short, or {files.NOT_TEXT}.")
                return
        self.state.seen[log.file.url] = log.file

    def absorb(self, parts: Sequence[Slice], copy: Self) -> bool:
        if _JOIN in parts or copy._timeless_files.intersection(part.detail.url for part in parts):
            return False
        state, other, urls = self.state, copy.state, [part.detail.url for part in parts]
        for url in urls:
            state.unfinished.pop(url, None)
        state.seen |= {url: other.seen[url] for url in urls if url in other.seen}
        state.files |= {url: other.files[url] for url in urls if url in other.files}
        state.unfinished |= {url: other.unfinished[url] for url in urls if url in other.unfinished}
        self._note(other.earliest, other.latest, other.databases)
        return True

    def definitions(self) -> Sequence[Definition]:
        found = []
        for file in self._listed_as(COLUMNS) + (self._listed_as(SCHEMA) if self.has_log else []):
            if self.state.seen.get(file.url) == file:
                found += self._definitions(self._log(file))
        if found and self.state.catalog_at != self.state.earliest:
            self.catalog_starts_over, self.state.catalog_at = True, self.state.earliest
        return found

    def cursor(self) -> bytes:
        others = [file.name for file in self._listed_as(OTHER)]
        if len(others) == len(self.listed):
            self.notices.append(f"no query log was found. These are read: {', '.join(formats.SUFFIXES)}.")
        if others:
            self.notices.append(f"not read, as no query log: {corrections.named(others)}. Name one to see why.")
        return super().cursor()

    def check(self) -> Iterator[Finding]:
        yield check_files(self.paths, self.settings.encoding)

    def position(self) -> str:
        count = len(self.state.seen) - sum(one.role == OTHER for one in self.state.files.values())
        return f"{iso_seconds(self.state.latest)}, {counted(count, 'file')} read" if self.state.latest else ""

    def _log(self, file: File) -> LogFile:
        return LogFile(self.paths, file, self.settings, self.dialect)

    def _listed_as(self, role: str) -> list[File]:
        return [file for file in self.listed if (state := self.state.files.get(file.url)) and state.role == role]

    def _turns_catalog(self, file: File) -> bool:
        """Whether a schema that ran as a script now has a log beside it."""
        state = self.state.files.get(file.url)
        return self.has_log and state is not None and state.role == SCHEMA and bool(state.stamps)

    def _definitions(self, log: LogFile) -> list[Definition]:
        rules, settings, databases = rules_for(self.dialect), self.settings, self.state.databases
        # A dump seldom names its database.
        database, schema = settings.database or (min(databases) if len(databases) == 1 else ""), settings.default_schema
        if log.form == log_file.COLUMN_LIST:
            found = catalog.of_columns(log.file.url, log.raw_rows(catalog.COLUMNS), rules, database, schema or "")
        else:
            statements = (sql for _, sql in log.statements(self.dialect))
            found = [*catalog.of_dump(statements, rules, database, schema or "")]
        if len(databases) > 1 and any(not (one.database if rules.depth == 3 else one.schema) for one in found):
            self.notices.append(f"{log.file.name} does not say which database it describes. Set the source's database.")
        return found

    def _script(self, log: LogFile, state: FileState) -> Iterator[Execution]:
        statements = log.statements(self.dialect)
        state.role = SCHEMA if catalog.only_defines((sql for _, sql in statements), rules_for(self.dialect)) else SCRIPT
        if state.role == SCHEMA and self.has_log:
            yield from (Execution(*stamp, RETRACTION) for stamp in state.stamps)
            state.stamps = []
        elif stamps := self._stamps(log):
            if self.has_log and not state.stamps:
                self.notices.append(
                    f"{log.file.name} moves data, so it is no catalog: it runs at the time it was saved."
                )
            yield from stamps.script(log, state, statements)

    def _new_rows(self, log: LogFile, state: FileState, undecoded: list[int]) -> Iterator[pa.RecordBatch]:
        earlier, state.bookmark = state.bookmark, None
        if earlier:
            # An error comes again when the whole file is read, and then with its true line number.
            with suppress(growth.MustReadWholeError, SourceError):
                yield from self._batches(_oldest_first(log, self._table(growth.Tail(log, earlier), state, undecoded)))
                return
            log = self._log(log.file)
        state.span = None
        yield from self._batches(_oldest_first(log, self._table(growth.Tail(log, None), state, undecoded)))

    def _table(self, tail: growth.Tail, state: FileState, undecoded: list[int]) -> Iterator[Execution]:
        """A table's executions, but for the rows that need others."""
        log, times = tail.log, [*(state.span or ())]
        converter, timeless, is_statistics = log.converter, [], False
        may_join = self.dialect in ("bigquery", "redshift") or self.settings.timezone
        for row in tail.rows():
            if isinstance(row, list):
                yield from row
            elif may_join and joins.needs_others(log, row):
                state.is_due = True
                times.append(converter.start_of(row))
            elif row.problem == files.NOT_TEXT:
                undecoded.append(row.line)
            elif (execution := converter.convert(row)) is None:
                continue
            elif execution.kind == UNREADABLE and row.unfinished:
                again = "It is read again once the file changes."
                self.notices.append(f"{log.file.name}:{row.line}: {execution.error}. {again}")
            elif not execution.logged_at and execution.kind != UNREADABLE:
                is_statistics = pg_stat_statements.is_its_row(row)
                timeless.append(execution)
            else:
                if row.unfinished:
                    self.state.unfinished[log.file.url] = Unfinished(execution.id, execution.logged_at, *log.digest())
                tail.note(row, execution)
                yield execution
        state.bookmark = tail.mark if tail.mark.line and tail.mark.size else None
        state.span = (min(filter(None, times)), max(times)) if any(times) else (0, 0) if times else None
        if timeless and (stamps := self._stamps(log)):
            if is_statistics:
                self.notices.append(pg_stat_statements.NOTICE)
            yield from stamps.statistics(log, timeless) if is_statistics else stamps.table(log, state, timeless)

    def _joined(self) -> Iterator[Execution]:
        """The executions of the rows that waited for others. Unchanged files of the same hours are read with them."""
        spans = {file: state.span for file in self.listed if (state := self.state.files.get(file.url)) and state.span}
        due = [file for file in spans if self.state.files[file.url].is_due]
        if not due:
            return
        times = [time for file in due for time in spans[file] if time]
        first, last = (min(times), max(times)) if times else (0, 0)
        near = [
            file
            for file, (start, end) in spans.items()
            if file not in due and (not start or not first or (start - _NEAR <= last and first <= end + _NEAR))
        ]
        logs = [*map(self._log, due)]
        join = joins.Join(logs, [*map(self._log, near)])
        executions = join.executions()
        self.notices += join.notices
        yield from join.retractions
        yield from Stamps(self.state, self.retained_since).retract(join.timed_numbers)
        timeless = [one for one in executions if not one.logged_at and one.kind != UNREADABLE]
        yield from (one for one in executions if one.logged_at or one.kind == UNREADABLE)
        if timeless and (stamps := self._stamps(logs[0])):
            yield from stamps.table(logs[0], self.state.files[due[0].url], timeless)
        for file in (*due, *(file for file in near if not spans[file][0])):
            self.state.files[file.url].is_due, self.state.files[file.url].span = False, (first, last)

    def _stamps(self, log: LogFile) -> Stamps | None:
        self._timeless_files.add(log.file.url)
        if self.window.until:
            self.notices.append(f"{log.file.name} has no times, so it is in no past range. Harvest it with `run`.")
            return None
        return Stamps(self.state, self.retained_since)

    def _retractions(self, log: LogFile) -> list[Execution]:
        """If the file has only grown, its last row was perhaps cut short. Reading it again gives the right one."""
        earlier = self.state.unfinished.pop(log.file.url, None)
        if earlier and log.digest(earlier.size) == (earlier.size, earlier.digest):
            return [Execution(earlier.id, earlier.logged_at, RETRACTION)]
        return []

    def _batches(self, executions: Iterable[Execution]) -> Iterator[pa.RecordBatch]:
        batch: list[Execution] = []
        size = 0
        for execution in executions:
            batch.append(execution)
            size += len(execution.sql or "")
            if len(batch) >= _ROWS_A_BATCH or size > _CHARACTERS_A_BATCH:
                yield self._batch(batch)
                batch, size = [], 0
        yield self._batch(batch)

    def _batch(self, executions: list[Execution]) -> pa.RecordBatch:
        batch = to_batch(executions)
        databases, schemas = (batch[name].dictionary.to_pylist() for name in ("database", "schema"))
        if "NULL" in chain(databases, schemas):
            self.notices.append("NULL is read as a name. If a CSV file means no name by it, add --set null_text=NULL.")
        times = [execution.logged_at for execution in executions if execution.logged_at]
        self._note(min(times, default=0), max(times, default=0), databases)
        return batch

    def _note(self, earliest: int, latest: int, databases: Iterable[str]) -> None:
        state = self.state
        state.earliest, state.latest = (
            min(filter(None, (state.earliest, earliest)), default=0),
            max(state.latest, latest),
        )
        state.databases = set(sorted({*state.databases, *databases})[:2])


def _oldest_first(log: LogFile, executions: Iterator[Execution]) -> Iterator[Execution]:
    """Turns the rows of each instant round if the file has the newest first. The journal sorts all the rest."""
    for _, group in groupby(executions, attrgetter("logged_at")):
        tied = [*group]
        yield from reversed(tied) if len(tied) > 1 and log.converter.is_newest_first else tied
