"""Reads only the new rows of a file that has grown at its end."""

import zlib
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from harvester import files
from harvester.sources import UNREADABLE, Execution
from harvester_connectors.query_log import bulk
from harvester_connectors.query_log.cursor import Bookmark
from harvester_connectors.query_log.log_file import LogFile
from harvester_connectors.tabular import formats
from harvester_connectors.tabular.cells import identifier
from harvester_connectors.tabular.layout import Row


class MustReadWholeError(Exception):
    """The new rows cannot be read alone, because the old ones have changed or decide their ids."""


class Tail:
    """One reading of a file, from an earlier bookmark if there is one. It leaves the next in `mark`."""

    def __init__(self, log: LogFile, earlier: Bookmark | None) -> None:
        self.log = log
        self.earlier = earlier
        self.mark = replace(earlier, size=0, checksum=0, users=dict(earlier.users)) if earlier else Bookmark()
        self._expects_first = earlier is not None

    def rows(self) -> Iterator[Row | list[Execution]]:
        """The rows. Those that need no special care may come converted, many at once."""
        log = self.log
        if log.form == formats.JSON and log.is_plain and not self.earlier:
            return self._in_bulk()
        return log.rows() if log.form == formats.PARQUET else log.adapted(self._raw_rows())

    def note(self, row: Row, execution: Execution) -> None:
        """Moves the bookmark, and checks that an execution is what a reading of the whole file would give."""
        time = execution.logged_at
        if earlier := self.earlier:
            is_misplaced = self._expects_first and (execution.id, time) != (earlier.id, earlier.time)
            # Rows without an id are numbered within their instant, so the skipped ones must be counted.
            is_numbered = time <= earlier.latest_before and not identifier(row.values.get("query_id"))
            if is_misplaced or is_numbered or execution.kind == UNREADABLE:
                raise MustReadWholeError
            self._expects_first = False
        self._move([execution])

    def _move(self, executions: list[Execution]) -> None:
        mark = self.mark
        for execution in executions:
            if execution.logged_at != mark.time:
                mark.latest_before = max(mark.latest_before, mark.time)
                mark.line, mark.id, mark.time = execution.line or 0, execution.id, execution.logged_at

    def _in_bulk(self) -> Iterator[Row | list[Execution]]:
        log = self.log
        with files.opened(log.paths, log.file, log.settings.encoding) as stream:
            for found in bulk.read(log, files.from_pieces(self._summed(files.chunks(stream)))):
                if isinstance(found, list):
                    self._move(found)
                yield found

    def _raw_rows(self) -> Iterator[Row]:
        log, mark, earlier = self.log, self.mark, self.earlier
        skipped = earlier.line - 1 - earlier.header_lines if earlier else 0
        with files.opened(log.paths, log.file, log.settings.encoding) as stream:
            kept = self._skip(stream, earlier, skipped) if earlier else []
            rest = files.from_pieces(chain(kept, self._summed(files.chunks(stream))))
            for row in log.rows_in(rest, mark.users):
                if log.form == formats.CSV and not mark.header_lines:
                    mark.header_lines = row.line - 1
                row.line += skipped
                yield row
        if self._expects_first:
            raise MustReadWholeError

    def _skip(self, stream: files.Stream, earlier: Bookmark, count: int) -> list[bytes]:
        """Passes over what was read before, unparsed. Gives its header, and its lines from the bookmark on."""
        old = files.from_pieces(self._summed(files.chunks(stream, earlier.size)))
        lines = files.lines(old)
        header = [line for line, _ in islice(lines, earlier.header_lines)]
        deque(islice(lines, count), maxlen=0)
        last = [*files.chunks(old)]
        if (self.mark.size, self.mark.checksum) != (earlier.size, earlier.checksum):
            raise MustReadWholeError
        return header + last

    def _summed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.mark.size += len(chunk)
            self.mark.checksum = zlib.crc32(chunk, self.mark.checksum)
            yield chunk
