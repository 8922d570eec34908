"""A system view, and its rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import msgspec

from harvester.sources import Column
from harvester_connectors.tabular import cells

Columns: TypeAlias = dict[str, Sequence[Any]]


class Row(msgspec.Struct, array_like=True, order=True, gc=False):
    """A row of a system view, with its place if it is from an export. Each view's subclass adds its columns."""

    key: str = ""
    number: int = 0
    """`Groups` sets these two, and sorts by them."""
    file: str | None = None
    line: int | None = None

    if TYPE_CHECKING:

        def __getattr__(self, column: str) -> Any: ...


@cache
def _row_type(columns: tuple[str, ...]) -> type[Row]:
    return cast("type[Row]", msgspec.defstruct("Row", [(column, Any, None) for column in columns], bases=(Row,)))


class SystemView(NamedTuple):
    """A system view and the columns that are read of it. The first is the one that every row must have."""

    name: str
    columns: tuple[str, ...]
    times: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()
    """Arrays, objects and structs. A row holds them as JSON text, because few rows differ in them."""
    verbatim: tuple[str, ...] = ()
    """Such columns whose text is not checked, so that a row with a broken one is still read."""
    counts: tuple[str, ...] = ()
    packed: tuple[str, ...] = ()
    """Columns that a row holds in one cell, `packed`. That is far quicker to join and to compare than many cells."""
    optional: bool = False
    csv_nulls: Callable[[Columns], Columns] | None = None
    """Empties the cells in which the vendor's CSV spells a null as a word that could be a name."""

    def select(self) -> str:
        return ", ".join(self.columns)

    @property
    def row_type(self) -> type[Row]:
        loose = tuple(column for column in self.columns if column not in self.packed)
        return _row_type((*loose, "packed") if self.packed else loose)

    def unpacked(self, row: Row) -> Row:
        """A row's packed columns, as a row of their own."""
        return _row_type(self.packed)("", 0, row.file, row.line, *msgspec.msgpack.decode(row.packed))


Fetch = Callable[[SystemView], Iterable[Row]]


def ordered_columns(rows: list[Row], type_column: str) -> tuple[Column, ...]:
    """A table's columns. With one damaged row there are none: a wrong order would give wrong lineage."""
    positions = [cells.count(row.ordinal_position) for row in rows]
    if (None in positions and any(positions)) or not all(row.column_name for row in rows):
        return ()
    placed = sorted(zip(positions, rows, strict=True), key=lambda pair: pair[0] or 0)
    return tuple(Column(row.column_name, getattr(row, type_column)) for _, row in placed)
