"""One file of a query-log source: what it is, and its rows as those of a plain log."""

import math
from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from pathlib import PurePath

from harvester import files
from harvester.errors import SourceError
from harvester.sources.sql import rules_for, split_script
from harvester.sources.times import Clock
from harvester_connectors.query_log import catalog, columns
from harvester_connectors.query_log.executions import Converter
from harvester_connectors.query_log.settings import QueryLogSettings
from harvester_connectors.query_log.vendors import bigquery, mysql
from harvester_connectors.tabular import formats
from harvester_connectors.tabular.csv_rows import read_csv
from harvester_connectors.tabular.json_rows import read_json
from harvester_connectors.tabular.layout import Layout, Row

GENERAL_LOG, COLUMN_LIST = "general log", "column list"


def format_of(name: str, head: bytes, layout: Layout) -> str | None:
    """A file's format by its content, or else by its suffix."""
    if name.endswith(".sql"):
        return formats.SQL
    if mysql.is_general_log(head):
        return GENERAL_LOG
    form = formats.format_of(name, head, layout)
    if form is None and formats.format_of(name, head, catalog.COLUMNS):
        return COLUMN_LIST
    return form


def is_script(file: files.File) -> bool:
    return formats.SUFFIXES.get(PurePath(file.plain_name).suffix) == formats.SQL


class LogFile:
    """A file, with the settings and the dialect that it is read in."""

    def __init__(self, paths: files.Paths, file: files.File, settings: QueryLogSettings, dialect: str) -> None:
        self.paths = paths
        self.file = file
        self.settings = settings
        self.dialect = dialect
        self.layout = columns.layout(settings.columns, settings.null_text, dialect)
        clock = Clock(settings.timezone, day_first=settings.day_first)
        self.converter = Converter(file.name, clock, settings.database, settings.default_schema, self.rows)

    @cached_property
    def form(self) -> str | None:
        """None for a file in a folder that neither its content nor its suffix shows to be a log."""
        name = self.file.plain_name
        by_name = formats.SUFFIXES.get(
            PurePath(name).suffix, formats.CSV if self.file.url in self.paths.named else None
        )
        look = files.head if by_name else files.peek
        form = format_of(name, look(self.paths, self.file, self.settings.encoding), self.layout) or by_name
        return COLUMN_LIST if form == formats.PARQUET and self._lists_columns() else form

    @property
    def is_log(self) -> bool:
        try:
            return self.form not in (None, formats.SQL, COLUMN_LIST)
        except SourceError:
            return False

    @property
    def is_plain(self) -> bool:
        """Whether each row stands alone, and needs no vendor's adaptation."""
        return self.dialect not in ("bigquery", "mysql", "redshift", "trino") and not self.settings.timezone

    def rows(self) -> Iterator[Row]:
        return self.adapted(self.raw_rows(self.layout))

    def adapted(self, rows: Iterator[Row]) -> Iterator[Row]:
        """A vendor's rows, as those of a plain log."""
        if self.dialect == "bigquery":
            return (row if row.problem else bigquery.adapted(row) for row in rows)
        if self.dialect == "mysql":
            return filter(None, (row if row.problem else mysql.adapted(row) for row in rows))
        return map(columns.as_executed, rows) if self.dialect == "trino" else rows

    def raw_rows(self, layout: Layout) -> Iterator[Row]:
        encoding, form = self.settings.encoding, self.form
        if form == GENERAL_LOG:
            with files.opened(self.paths, self.file, encoding) as stream:
                yield from mysql.read(self.file.url, stream, {})
            return
        if form == COLUMN_LIST:
            form = formats.format_of_file(self.paths, self.file, layout, encoding)
        yield from formats.read(self.paths, self.file, form, layout, encoding)

    def rows_in(self, stream: files.Stream, users: dict[str, str]) -> Iterator[Row]:
        """The raw rows in a part of this file's text."""
        if self.form == GENERAL_LOG:
            return mysql.read(self.file.url, stream, users)
        return (read_json if self.form == formats.JSON else read_csv)(self.file.url, stream, self.layout)

    def statements(self, dialect: str) -> list[tuple[int, str]]:
        """A script's statements, with their line numbers."""
        return [*split_script(files.read_text(self.paths, self.file, self.settings.encoding), rules_for(dialect))]

    def digest(self, limit: float = math.inf) -> tuple[int, bytes]:
        """The size and digest of the file's start."""
        digest, size = blake2b(digest_size=8), 0
        with files.opened(self.paths, self.file, self.settings.encoding) as stream:
            for chunk in files.chunks(stream, limit):
                digest.update(chunk)
                size += len(chunk)
        return size, digest.digest()

    def _lists_columns(self) -> bool:
        """A Parquet file names its columns at its end, so its start does not tell."""
        layout = Layout(catalog.COLUMNS.names | self.layout.names, catalog.COLUMNS.required, "")
        try:
            row = next(formats.read(self.paths, self.file, formats.PARQUET, layout, self.settings.encoding), None)
        except SourceError:
            return False
        return row is not None and self.layout.required not in row.values
