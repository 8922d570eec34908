"""A system view's rows, made the same whether a driver or an exported file gave them."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import pyarrow as pa

from harvester import files, sources
from harvester.errors import SourceError
from harvester.model.catalog import Column
from harvester.sources.times import AmbiguousDateError, Clock
from harvester_connectors.tabular import arrow_rows, cells, formats
from harvester_connectors.tabular.layout import Layout

Row = dict[str, Any]


class View(NamedTuple):
    """The first column is the one that every row must have."""

    name: str
    columns: tuple[str, ...]
    times: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()
    """Arrays, objects and structs, which may come as JSON text."""
    optional: bool = False

    def select(self, alias: str = "") -> str:
        return ", ".join(alias + column for column in self.columns)


class Normalizer:
    """Gives each row all of a view's columns, with None for every way of writing a null."""

    def __init__(self, view: View, clock: Clock) -> None:
        self._blank: Row = dict.fromkeys(view.columns)
        self._clock = clock
        self._last: tuple[object, int | None] = (None, None)
        self._readers: dict[str, Callable[[object], object]] = {
            **{column: cells.identifier if column.endswith("_id") else cells.text for column in view.columns},
            **dict.fromkeys(view.times, self._time),
            **dict.fromkeys(view.nested, cells.nested),
        }
        self._plain = {*view.columns}.difference(view.times, view.nested)

    def row(self, values: Mapping[str, Any]) -> Row:
        """Raises ValueError, naming the column, for a value that cannot be read."""
        row, plain = self._blank.copy(), self._plain
        try:
            for column, value in values.items():
                # Most cells are clean text, and a call for each would cost more than parsing the file.
                if type(value) is str and column in plain and ".0" not in value:
                    if (value := value.strip()) not in cells.NULLS:
                        row[column] = value
                elif value is not None and column in row:
                    row[column] = self._readers[column](value)
        except AmbiguousDateError:
            raise SourceError(f"{column} may have the day or the month first", fix="Export ISO dates.") from None
        except ValueError:
            raise ValueError(f"its {column} cannot be read") from None
        return row

    def _time(self, value: object) -> int | None:
        if value != self._last[0]:
            self._last = (value, None if cells.text(value) is None else self._clock.read(value))
        return self._last[1]


def from_arrow(view: View, table: pa.Table) -> Iterator[Row]:
    normalizer = Normalizer(view, Clock(None))
    columns = [arrow_rows.python_values(column, "utf-8") for column in table.columns]
    names = [name.lower() for name in table.column_names]
    for values in zip(*columns, strict=True):
        try:
            yield normalizer.row(dict(zip(names, values, strict=True)))
        except ValueError as error:
            raise SourceError(f"{view.name}: in one row, {error}", fix="Please report it.") from None


def ordered_columns(rows: list[Row], type_column: str) -> tuple[Column, ...]:
    """A table's columns. With one damaged row there are none: a wrong order would give wrong lineage."""
    positions = [cells.count(row["ordinal_position"]) for row in rows]
    if (None in positions and any(positions)) or not all(row["column_name"] for row in rows):
        return ()
    placed = sorted(zip(positions, rows, strict=True), key=lambda pair: pair[0] or 0)
    return tuple(Column(row["column_name"], row[type_column]) for _, row in placed)


def names_view(view: View, name: str) -> bool:
    """`history.csv`, and an unload's `history_0_1_0.csv.gz` or a browser's `history (2).csv`."""
    return re.match(
        rf"(?:\w+\.)*{view.name}(?:[_ (-]+\d[\w ()-]*)?(?:\.\w+)*$", name.lower()
    ) is not None and not name.endswith(".sql")


def is_part(name: str) -> bool:
    """Whether a file is one of the many that an unload writes, which only its folder names."""
    return name.startswith(("part-", "data_"))


class Export:
    """A folder of files, or of folders of files, named after the views."""

    def __init__(self, settings: sources.FileSettings, unreadable: Callable[[str, int, str], None]) -> None:
        self.settings = settings
        self.paths = files.Paths(settings.path, settings.storage_options)
        self.unreadable = unreadable
        self.listed: list[files.File] = []

    def files_of(self, view: View) -> list[files.File]:
        def label(file: files.File) -> str:
            return PurePath(file.url).parent.name if is_part(file.name) else file.name

        return [file for file in self.listed if file.size and names_view(view, label(file))]

    def rows(self, view: View) -> Iterator[Row]:
        names = {column: [column] for column in view.columns}
        layout = Layout(names, view.columns[0], "Export it with its header (HEADER = TRUE).")
        normalizer = Normalizer(view, Clock(self.settings.timezone))
        for file in self.files_of(view):
            name, form = file.name, formats.format_of_file(self.paths, file, layout)
            for row in formats.read(self.paths, file, form, layout, self.settings.encoding):
                try:
                    if row.problem:
                        raise ValueError(row.problem)
                    values = normalizer.row(row.values)
                    values["file"], values["line"] = name, row.line
                    yield values
                except ValueError as error:
                    self.unreadable(name, row.line, str(error))
                except SourceError as error:
                    raise SourceError(f"{file.url}:{row.line}: {error.message}", fix=error.fix) from None
