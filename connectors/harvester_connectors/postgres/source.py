"""The Postgres source: which files to read, from where, and in what order."""

import copy
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Self

import msgspec
import pyarrow as pa
from msgspec.structs import replace
from pydantic import model_validator

from harvester import files
from harvester.errors import SourceError
from harvester.files import File
from harvester.settings import Secret, Strings
from harvester.sources import Definition, FileSettings, Result, Slice, Source, Spread, Window
from harvester.sources.doctor import OK, WARNING, Finding, attempt, check_files
from harvester.sources.times import DAY, SECOND, iso_seconds
from harvester_connectors import corrections
from harvester_connectors.postgres import advice, bookmarks, envelopes, formats, servers, survey
from harvester_connectors.postgres.bookmarks import Bookmark, Cursor
from harvester_connectors.postgres.log_file import LogFile
from harvester_connectors.postgres.log_reader import LogReader
from harvester_connectors.postgres.prefix import Prefixes
from harvester_connectors.postgres.records import ANY_TIME, TimestampCache
from harvester_connectors.postgres.server import Server
from harvester_connectors.postgres.tracker import Connections, Tracker

_FORMAT_SUFFIX = re.compile(r"\.(?:log|csv|json)\b.*")
_FORMAT_LAG = 60 * SECOND
"""How far one format's file may run ahead of another's, when both are being written."""
_FIRST_TIME = re.compile(rf"^[A-Z][a-z]{{2}} +\d\d? [\d:]{{8}}|{ANY_TIME.pattern}")
_MOST_COMPARED = 3


class PostgresSettings(FileSettings):
    """The settings of the `postgres` source."""

    log_line_prefix: str | None = None
    dsn: Secret | None = None
    databases: Strings = ()

    @model_validator(mode="after")
    def _has_logs(self) -> Self:
        if not self.path and not self.dsn:
            raise ValueError("give path, or dsn to read the logs over SQL")
        return self


class PostgresSource(Source[PostgresSettings]):
    """The source that reads one Postgres server's logs."""

    settings_type = PostgresSettings
    cursor_type = Cursor
    state: Cursor
    dialect = "postgres"
    reads_in_parallel = True

    def __init__(self, settings: PostgresSettings, cursor: bytes | None) -> None:
        super().__init__(settings, cursor)
        self.server = Server(settings.dsn.get_secret_value()) if settings.dsn else None
        self.paths = files.Paths(settings.path, settings.storage_options)
        self.files: files.Files = self.server if self.server and not settings.path else self.paths
        self.reading = corrections.Reading.of(settings)
        self.evidence = advice.Evidence()
        self.listed: list[File] = []
        self.has_records = self.has_unread = False
        self._tracker_type = Tracker
        self._assumed = b""
        """The cursor that this copy on an executor started from."""

    @staticmethod
    def fit(name: str, head: bytes) -> int:
        if form := formats.format_of(head, is_log=formats.is_named_as_log(name)):
            return 3 if form != formats.CSV or not name.endswith(".sql") else 0
        just_begun = b"\n" not in head and (name.startswith("postgres") or head[:4].isdigit())
        return int(just_begun or bool(re.search(r"\.log\b|^(?:syslog|messages)\b", name)))

    @property
    def namespace(self) -> str | None:
        return self.settings.namespace or (self.server.namespace if self.server else None)

    def withdrawals(self) -> Iterator[pa.RecordBatch]:
        now, state = self.reading, self.state
        for mark in state.marks:
            mark.reading = mark.reading or now
        for reading in {mark.reading for mark in state.marks if mark.reading and mark.reading != now}:
            marks = [mark for mark in state.marks if mark.reading == reading]
            with closing(type(self)(reading.applied_to(self.settings), None)) as earlier:
                for part in earlier.slices(Window()):
                    with suppress(SourceError):
                        head = files.head(self.files, part.detail[0], self.settings.encoding, bookmarks.HEAD)
                        if fitting := [mark for mark in marks if mark.fits(head)]:
                            state.marks = [mark for mark in state.marks if mark not in fitting]
                            state.connections = {}
                            yield from (reading.retractions(batch, now) for batch in earlier.read(part))
        gone = [mark.seen_as[-1].name for mark in state.marks if mark.reading != now and mark.seen_as]
        if gone and state.reading != now:
            self.notices.append(corrections.not_corrected(gone))
        state.reading = now

    def slices(self, window: Window) -> Sequence[Slice]:
        self.listed = self.files.list()
        unchanged = {file for mark in self.state.marks if not self._may_decode_now(mark) for file in mark.seen_as}
        found: list[tuple[int, int, File, str]] = []
        others = []
        for file in self.listed:
            if file in unchanged or not file.size:
                continue
            head = files.peek(self.files, file, self.settings.encoding)
            is_log = file.url in self.paths.named or formats.is_named_as_log(file.plain_name)
            if form := self._format(head, is_log=is_log):
                found.append((formats.BEST_FIRST.index(form), self._first_time(file, head), file, form))
            elif is_log:
                self._warn_of_cut(file)
            else:
                others.append(file.name)
        if not found and not self.state.marks and not self.notices:
            self.notices.append(
                "no Postgres log was found. Point path at the server's log_directory, with logging_collector = on."
            )
        if others:
            self.notices.append(f"not read, as no Postgres log: {corrections.named(others)}. Name one to see why.")
        # A statement's outcome may be logged long after it began.
        latest = window.until + DAY if window.until else math.inf
        found.sort(key=lambda one: (one[0], one[1], one[2].modified))
        return [Slice(file.name, file.size, (file, form)) for _, first, file, form in found if first < latest]

    def read(self, part: Slice) -> Iterator[pa.RecordBatch]:
        file, form = part.detail
        encoding = self.settings.encoding
        head = files.head(self.files, file, encoding, bookmarks.HEAD)
        marks = [mark for mark in self.state.marks if mark.encoding == encoding and mark.fits(head)]
        mark = max(marks, key=lambda mark: mark.head_size) if marks else Bookmark(form, encoding=encoding)
        outdated = [
            other
            for other in self.state.marks
            if other.encoding != encoding and (other.fits(head) or file.url in [seen.url for seen in other.seen_as])
        ]
        log = self._log(file, form)
        mark.format, mark.reading = form, mark.reading or self.reading
        if not marks:
            mark.server = self._server_of(log, head)
        connections = self.state.connections.setdefault(form, Connections())
        before = copy.deepcopy((mark, connections))
        reader = LogReader(
            log, mark, self._tracker_type(connections, self.settings.database), self.state, self.evidence
        )
        reader.withdrawn.update(id_ for other in outdated for id_ in other.undecoded)
        if outdated:
            reader.tracker.start_again()
        try:
            yield from reader.batches(self._covered(file, form), is_named=file.url in self.paths.named)
        except SourceError:
            # The next harvest reads this file again, and must find all as it was to give the same ids.
            self.state.marks = [before[0] if other is mark else other for other in self.state.marks]
            self.state.connections[form] = before[1]
            self.has_unread = True
            raise
        self.notices += reader.notices
        self.has_records = self.has_records or reader.has_records
        self.has_unread = self.has_unread or reader.has_unread
        if reader.place.cut:
            self._warn_of_cut(file)
        mark.remember(head)
        connections.prune()
        self.state.marks = [other for other in self.state.marks if other not in outdated]
        for other in self.state.marks:
            other.seen_as = [seen for seen in other.seen_as if seen.url != file.url]
        mark.seen_as = [*mark.seen_as[-3:], file]
        if not marks:
            self.state.marks.append(mark)

    def copies(self, groups: Sequence[Sequence[Slice]], spread: Spread) -> list[Self]:
        found, surveyor = [self], copy.copy(self)
        surveyor.state = replace(self.state, connections={})
        for surveyed in spread(surveyor._survey, groups[:-1]):
            later = copy.copy(self)
            later.state = survey.laid_over(found[-1].state, self.state, surveyed)
            later._assumed, later.evidence = msgspec.msgpack.encode(later.state), advice.Evidence()
            found.append(later)
        return found

    def absorb(self, parts: Sequence[Slice], copy: Self) -> bool:
        state, assumed = self.state, msgspec.msgpack.decode(copy._assumed, type=Cursor)
        if not survey.reads_alike(state, assumed, copy.state):
            return False
        state.marks = survey.with_changes(state.marks, assumed.marks, copy.state.marks)
        state.connections, state.server = copy.state.connections, copy.state.server
        self.evidence.add(copy.evidence)
        self.has_records |= copy.has_records
        self.has_unread |= copy.has_unread
        return True

    def cursor(self) -> bytes:
        now, before = self.evidence, self.state.evidence
        self.notices += advice.notices(now, before, is_read_whole=self.has_records and not self.has_unread)
        self.state.evidence = advice.Evidence(
            min(before.statements + now.statements, 1), before.complete or now.complete, before.quick or now.quick
        )
        self.state.marks = bookmarks.pruned(self.state.marks, {file.url for file in self.listed})
        return super().cursor()

    def position(self) -> str:
        latest = max((mark for mark in self.state.marks if mark.seen_as), key=lambda mark: mark.last_time, default=None)
        return f"{iso_seconds(latest.last_time)}, line {latest.line:,} of {latest.seen_as[-1].name}" if latest else ""

    def check(self) -> Iterator[Finding]:
        yield (listed := check_files(self.files, self.settings.encoding))
        if listed.verdict == OK and not self.slices(Window()):
            yield Finding("logs", WARNING, " ".join(self.notices))
        if self.server:
            yield attempt("the catalog", lambda: f"{len(self.definitions()):,} objects")
            yield from self.server.check_logging()

    def select(self, database: str, query: str, values: Sequence[str]) -> Result:
        return self.server.select(database, query, values) if self.server else super().select(database, query, values)

    def close(self) -> None:
        if self.server:
            self.server.close()

    def definitions(self) -> Sequence[Definition]:
        return self.server.definitions(self.settings.databases) if self.server else ()

    def _survey(self, parts: Sequence[Slice]) -> Cursor:
        """Runs on a copy. A file's error is reported when it is read in earnest."""
        self.state.connections = {part.detail[1]: survey.Surveyed() for part in parts}
        self._tracker_type = survey.Surveyor
        with closing(self):
            for part in parts:
                with suppress(SourceError):
                    deque(self.read(part), maxlen=0)
        return self.state

    def _may_decode_now(self, mark: Bookmark) -> bool:
        return bool(mark.undecoded) and mark.encoding != self.settings.encoding

    def _format(self, head: bytes, *, is_log: bool) -> str | None:
        prefix = self.settings.log_line_prefix
        if prefix and Prefixes(prefix).is_given(head):
            return formats.STDERR
        if form := formats.format_of(head, is_log=is_log):
            return form
        if envelopes.is_wrapped(head):
            # Other programs may fill the start of a shared log.
            return formats.WRAPPED
        if (prefix is not None and b":  " in head) or (is_log and (b"\n" in head or not head)):
            return formats.STDERR
        return None

    def _log(self, file: File, form: str) -> LogFile:
        settings = self.settings
        return LogFile(self.files, file, form, settings.encoding, settings.log_line_prefix, settings.timezone)

    def _first_time(self, file: File, head: bytes) -> int:
        found = _FIRST_TIME.search(head[: bookmarks.HEAD].decode(errors="replace"))
        try:
            return TimestampCache(self.settings.timezone, file.modified).read(found[0]) if found else 0
        except (ValueError, SourceError):
            return 0

    def _server_of(self, log: LogFile, head: bytes) -> str:
        """What sets a new file's connections apart from those of another server that ran at the same time."""
        series = servers.series_of(log.file.url)
        marks = [mark for mark in self.state.marks if mark.seen_as and mark.first_time]
        own = next((one.server for one in marks[::-1] if servers.series_of(one.seen_as[-1].url) == series), "")
        if own or (log.form == formats.WRAPPED and envelopes.is_from_service(head)):
            return own
        first = self._first_time(log.file, head)
        others = [one for one in marks if not one.server and one.last_time > first]
        others = [one for one in others if servers.series_of(one.seen_as[-1].url) != series]
        for mark in sorted(others, key=lambda one: one.first_time)[:_MOST_COMPARED]:
            other = self._log(mark.seen_as[-1], mark.format)
            if mark.fits(files.peek(self.files, other.file, other.encoding)):
                earlier, later = (other, log) if mark.first_time <= first else (log, other)
                if servers.are_two_servers(earlier.timed_records(), later.timed_records()):
                    return "/".join(re.split(r"[/\\]", series)[-2:]).strip("-_")
        return ""

    def _warn_of_cut(self, file: File) -> None:
        self.notices.append(f"{file.name} ends in the middle of a record, which is left until its line is complete.")

    def _covered(self, file: File, form: str) -> list[tuple[int, int]]:
        """The times for which the same server also wrote a better format. Such files differ only in their suffix."""

        def stems(kind: str) -> set[str]:
            urls = [seen.url for mark in self.state.marks if mark.format == kind for seen in mark.seen_as]
            return {_FORMAT_SUFFIX.sub("", url) for url in urls}

        own = stems(form) | {_FORMAT_SUFFIX.sub("", file.url)}
        better = [kind for kind in formats.BEST_FIRST[: formats.BEST_FIRST.index(form)] if stems(kind) & own]
        marks = [mark for mark in self.state.marks if mark.format in better and mark.first_time]
        return [(mark.first_time // SECOND * SECOND, mark.last_time + _FORMAT_LAG) for mark in marks]
