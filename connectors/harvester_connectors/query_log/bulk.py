"""Converts JSON Lines a column at a time, which is far quicker than a row at a time."""

from collections.abc import Iterator

from harvester import files
from harvester.sources import Execution
from harvester_connectors.query_log.log_file import LogFile
from harvester_connectors.tabular.json_columns import ColumnDecoder, is_row
from harvester_connectors.tabular.json_rows import Excerpt, read_json
from harvester_connectors.tabular.layout import Row

_BYTES_AN_EXCERPT = 3_000_000


def read(log: LogFile, stream: files.Stream) -> Iterator[list[Execution] | Row]:
    """The executions of each excerpt of a JSON file. If any of its rows is out of the ordinary, the rows themselves."""
    if not is_row(stream.peek().partition(b"\n")[0], log.layout):
        yield from read_json(log.file.url, stream, log.layout)
        return
    decoder = ColumnDecoder(log.layout, undecoded=())
    for excerpt in _excerpts(stream):
        columns = decoder.columns([line for line, _ in excerpt.lines])
        if columns and (executions := log.converter.convert_columns(columns, excerpt.first)):
            yield executions
        else:
            yield from read_json(log.file.url, excerpt, log.layout)


def _excerpts(stream: files.Stream) -> Iterator[Excerpt]:
    first, lines, size = 1, [], 0
    for line in files.lines(stream):
        lines.append(line)
        size += line[1]
        if size > _BYTES_AN_EXCERPT:
            yield Excerpt(first, lines)
            first, lines, size = first + len(lines), [], 0
    yield Excerpt(first, lines)
