"""Makes a system view's rows the same, whether a driver or an exported file gave them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

import msgspec
import pyarrow as pa

from harvester.errors import SourceError
from harvester.sources.times import AmbiguousDateError, Clock
from harvester_connectors.tabular import arrow_rows, cells
from harvester_connectors.tabular.chunks import Chunk
from harvester_connectors.warehouse.views import Columns, Row, SystemView

_NAME_COLUMN = re.compile(r"(?<!full_)(?:name|schema|catalog|database|owner|_by|application|tag_value)$")
_ROWS_A_CHUNK = 2000

_pack = msgspec.msgpack.Encoder().encode


class Cleaner:
    """The cleaner of a view's rows. It gives each all of the columns, with None for every way of writing a null.

    It works a column at a time, so that a value which repeats is read once.
    """

    def __init__(self, view: SystemView, clock: Clock, *, is_csv: bool = False) -> None:
        self._view = view
        self._clock = clock
        self._is_csv = is_csv

    def rows(self, chunk: Chunk, name: str | None = None, url: str = "") -> tuple[list[Row], list[tuple[Any, str]]]:
        """The rows of a chunk of the named file, and the line and the problem of each that cannot be read."""
        view, problems = self._view, dict[int, str]()
        columns: Columns = dict.fromkeys(view.columns, [None] * len(chunk.lines))
        for column in filter(chunk.columns.__contains__, view.columns):
            try:
                columns[column] = self._column(column, chunk.columns[column])
            except (ValueError, SourceError):
                columns[column] = [*self._one_by_one(column, chunk, url, problems)]
        if self._is_csv and view.csv_nulls:
            columns = view.csv_nulls(columns)
        if view.packed:
            columns["packed"] = [*map(_pack, zip(*map(columns.pop, view.packed), strict=True))]
        rows = [*map(view.row_type, repeat(""), repeat(0), repeat(name), chunk.lines, *columns.values())]
        if problems:
            rows = [row for position, row in enumerate(rows) if position not in problems]
        return rows, sorted([*chunk.problems, *((chunk.lines[position], why) for position, why in problems.items())])

    def _column(self, column: str, values: Sequence[Any]) -> Sequence[Any]:
        view, read = self._view, self._reader(column)
        if column in view.times and (times := self._clock.read_usual(values)):
            return times
        try:
            distinct = set(values)
        except TypeError:
            return [*map(read, values)]
        distinct.discard(None)
        if column not in (*view.times, *view.nested, *view.counts):
            distinct = cells.not_plain(distinct)
        found = {value: read(value) for value in distinct}
        return [*map(found.get, values, values)] if found else values

    def _one_by_one(self, column: str, chunk: Chunk, url: str, problems: dict[int, str]) -> Iterator[object]:
        """The cells of a column in which some cannot be read. Those are noted in `problems`, by their position."""
        read = self._reader(column)
        for position, (line, value) in enumerate(zip(chunk.lines, chunk.columns[column], strict=True)):
            try:
                yield None if position in problems else read(value)
            except AmbiguousDateError:
                message = f"{url}:{line}: {column} may have the day or the month first"
                raise SourceError(message, fix="Export ISO dates.") from None
            except SourceError as error:
                raise SourceError(f"{url}:{line}: {error.message}", fix=error.fix) from None
            except ValueError:
                problems[position] = f"its {column} cannot be read"
                yield None

    def _reader(self, column: str) -> Callable[[object], object]:
        view = self._view
        if column in view.times:
            return lambda value: None if cells.text(value) is None else self._clock.read(value)
        if column in view.nested:
            return cells.checked_json
        if column in view.verbatim:
            return cells.json_text
        if column in view.counts:
            return cells.count
        if _NAME_COLUMN.search(column):
            return cells.name
        return cells.identifier if column.endswith("_id") else cells.text


def from_arrow(view: SystemView, table: pa.Table) -> Iterator[Row]:
    """The rows of a driver's result."""
    cleaner = Cleaner(view, Clock(None))
    for batch in table.to_batches(_ROWS_A_CHUNK):
        columns = {name.lower(): values for name, values in arrow_rows.columns(view.name, batch, "utf-8").items()}
        rows, problems = cleaner.rows(Chunk([None] * batch.num_rows, columns), url=view.name)
        if problems:
            raise SourceError(f"{view.name}: in one row, {problems[0][1]}", fix="Please report it.")
        yield from rows
