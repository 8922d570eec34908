"""Tells a file's format, and reads it with that format's reader."""

import re
from collections.abc import Generator
from pathlib import PurePath

from harvester import files
from harvester_connectors.tabular.arrow_rows import read_parquet
from harvester_connectors.tabular.csv_rows import escaping_of, has_header, read_csv
from harvester_connectors.tabular.json_rows import read_json
from harvester_connectors.tabular.layout import Layout, Row

JSON, CSV, PARQUET, SQL = "json", "csv", "parquet", "sql"
SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JSON),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), CSV),
    **dict.fromkeys((".parquet", ".pq"), PARQUET),
    **dict.fromkeys((".sql", ".ddl", ".hql"), SQL),
}


def format_of(name: str, head: bytes, layout: Layout) -> str | None:
    """A file's format by its content, so that a file without a suffix is found too."""
    start = head.decode(errors="replace").lstrip()
    if head[:4] == b"PAR1":
        return PARQUET
    if start.startswith(("[", "{")):
        keys = re.findall(r'"([^"\\]{1,60})"\s*:', start)
        return JSON if layout.required in layout.match(keys) and not name.endswith(".sql") else None
    return CSV if not name.endswith(".sql") and has_header(start, layout) else None


def format_of_file(paths: files.Files, file: files.File, layout: Layout, encoding: str) -> str | None:
    name = file.plain_name
    return format_of(name, files.head(paths, file, encoding), layout) or SUFFIXES.get(PurePath(name).suffix)


def read(
    paths: files.Files, file: files.File, form: str | None, layout: Layout, encoding: str
) -> Generator[Row, None, None]:
    """A file of no known format is tried as CSV, whose reader names the column that is missing."""
    with files.opened(paths, file, encoding) as stream:
        if form == PARQUET:
            yield from read_parquet(file.url, stream, layout, encoding)
        elif form == JSON:
            yield from read_json(file.url, stream, layout)
        elif layout.may_escape:
            with files.first_pass():
                escaping = escaping_of(file.url, lambda: files.opened(paths, file, encoding), layout)
            yield from read_csv(file.url, stream, layout, escaping)
        else:
            yield from read_csv(file.url, stream, layout)
