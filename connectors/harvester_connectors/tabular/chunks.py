"""A file's rows in chunks of columns, since a Python object for each row costs more than parsing it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

import msgspec
import pyarrow as pa

from harvester import files
from harvester.errors import SourceError
from harvester_connectors.tabular import arrow_rows, formats
from harvester_connectors.tabular.json_columns import ColumnDecoder, is_row
from harvester_connectors.tabular.json_rows import Excerpt, read_json
from harvester_connectors.tabular.layout import Layout, Row

Item = TypeVar("Item")

_encode = msgspec.json.Encoder(enc_hook=str).encode


class Chunk(NamedTuple):
    """Consecutive rows of a file, by column. A column that they lack may be left out."""

    lines: Sequence[int | None]
    columns: Mapping[str, Sequence[Any]]
    checksum: int = 0
    """The same as long as this part of the file is."""
    problems: Sequence[tuple[int, str]] = ()
    """The line of each row that could not be read, and why."""
    error: SourceError | None = None
    """What keeps the rest of the file from being read."""


@dataclass
class ChunkedFile:
    """A file whose columns each have one name, and in which a missing value is a null.

    In JSON Lines, the cells of the `undecoded` columns may stay JSON, as bytes.
    """

    paths: files.Files
    file: files.File
    layout: Layout
    encoding: str
    undecoded: Collection[str] = ()

    def __post_init__(self) -> None:
        self.form = formats.format_of_file(self.paths, self.file, self.layout, self.encoding)

    def read(self, size: int, wanted: Collection[int] | None = None) -> Iterator[Chunk]:
        """All chunks, or those of the wanted numbers. In JSON Lines and Parquet, the others cost little."""
        for number, load in enumerate(islice(self._loaders(size), max(wanted) + 1 if wanted else None)):
            if wanted is None or number in wanted:
                yield (chunk := load())
                if chunk.error:
                    raise chunk.error

    def _loaders(self, size: int) -> Iterator[Callable[[], Chunk]]:
        if self.form == formats.PARQUET:
            with files.opened(self.paths, self.file, self.encoding) as stream:
                for first, batch in arrow_rows.batches(self.file.url, stream, self.layout, size):
                    yield partial(self._of_batch, first, batch)
        elif self.form == formats.JSON and self._is_json_lines():
            decoder = ColumnDecoder(self.layout, self.undecoded)
            for number, lines in enumerate(_in_lists(self._lines(), size)):
                yield partial(self._of_lines, decoder, Excerpt(number * size + 1, lines))
        else:
            for rows in _in_lists(formats.read(self.paths, self.file, self.form, self.layout, self.encoding), size):
                yield partial(_of_rows, rows)

    def _is_json_lines(self) -> bool:
        with files.opened(self.paths, self.file, self.encoding) as stream:
            return is_row(stream.readline(files.LONGEST_RECORD), self.layout)

    def _lines(self) -> Iterator[tuple[bytes, int]]:
        with files.opened(self.paths, self.file, self.encoding) as stream:
            yield from files.lines(stream)

    def _of_batch(self, first: int, batch: pa.RecordBatch) -> Chunk:
        columns = arrow_rows.columns(self.file.url, batch, self.encoding)
        return Chunk(range(first, first + batch.num_rows), columns, crc32(_encode(columns)))

    def _of_lines(self, decoder: ColumnDecoder, excerpt: Excerpt) -> Chunk:
        lines = [line for line, _ in excerpt.lines]
        if columns := decoder.columns(lines):
            return Chunk(range(excerpt.first, excerpt.first + len(lines)), columns, crc32(b"".join(lines)))
        return _of_rows(read_json(self.file.url, excerpt, self.layout))


def _of_rows(rows: Iterable[Row]) -> Chunk:
    read: list[Row] = []
    error = None
    try:
        read.extend(rows)
    except SourceError as raised:
        error = raised
    good = [row for row in read if not row.problem]
    names = dict.fromkeys(chain.from_iterable(row.values for row in good))
    columns = {name: [row.values.get(name) for row in good] for name in names}
    problems = [(row.line, row.problem) for row in read if row.problem]
    return Chunk([row.line for row in good], columns, crc32(_encode(read)), problems, error)


def _in_lists(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    """The items in lists of a size. An error comes after all the items before it."""
    while True:
        some: list[Item] = []
        try:
            some.extend(islice(items, size))
        except SourceError:
            yield some
            raise
        if not some:
            return
        yield some
