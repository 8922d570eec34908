"""Rows as a table, JSON or CSV."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice, zip_longest
from types import NoneType
from typing import Any

import msgspec
from rich.cells import cell_len

from harvester.cli.options import Format
from harvester.cli.output import note, printable
from harvester.cli.output.fitting import terminal_width, wrapped
from harvester.model.lineage import Edge
from harvester.wording import csv_cell, qualified

Cells = Mapping[str, Any]

_ROWS_MEASURED = 2000
_WIDEST = 90
_NARROWEST = 28
"""No column is wrapped to less than this."""
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def print_rows(rows: Iterable[Cells], form: Format, fields: Sequence[str]) -> None:
    """Prints rows in one of the list formats. `fields` are the header of a CSV, which an empty one has too."""
    if form is Format.JSON:
        print_json(rows)
    elif form is Format.CSV:
        print_csv(([row[name] for name in fields] for row in rows), fields)
    else:
        print_table({name: row[name] for name in fields} for row in rows)


def print_json(rows: Iterable[object]) -> None:
    """Prints one array, a row a line."""
    sys.stdout.flush()
    out, separator, rows = sys.stdout.buffer, b"[\n", iter(rows)
    while lines := msgspec.json.Encoder().encode_lines(islice(rows, _ROWS_MEASURED)):
        out.write(separator + lines[:-1].replace(b"\n", b",\n"))
        separator = b",\n"
    out.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def print_csv(rows: Iterable[Sequence[object]], fields: Sequence[str]) -> None:
    """Prints a header, and each row's values in its order."""
    print(",".join(fields))
    rows = iter(rows)
    while batch := list(islice(rows, _ROWS_MEASURED)):
        columns = map(_csv_cells, zip(*batch, strict=True))
        print("\n".join(map(",".join, zip(*columns, strict=True))))


def print_table(rows: Iterable[Cells]) -> None:
    """Prints a table whose headers are the rows' keys. It streams, and loses nothing.

    In a terminal, long cells wrap, and the columns that find no room go below each row. Elsewhere a row is one line.
    """
    rows = iter(rows)
    first = list(islice(rows, _ROWS_MEASURED))
    if not first:
        note("Nothing to show.")
        return
    labels = [name.replace("_", " ") for name in first[0]]
    header, measured = [label.upper() for label in labels], [*map(_texts, first)]
    needed = [max(map(cell_len, column)) for column in zip(header, *measured, strict=True)]
    width = terminal_width()
    widths = [min(one, _WIDEST) for one in needed] if width is None else _fitted(needed, width)
    shown = len(widths)
    for texts in chain([header[:shown]], measured, map(_texts, rows)):
        cells = [wrapped(text, room) if width else [text] for text, room in zip(texts, widths, strict=False)]
        for line in zip_longest(*cells, fillvalue=""):
            padded = (cell + " " * (room - cell_len(cell)) for cell, room in zip(line, widths, strict=True))
            print("  ".join(padded).rstrip())
        below = [f"{label}: {text}" for label, text in zip(labels[shown:], texts[shown:], strict=False) if text]
        if below and width:
            print(*(f"    {line}" for line in wrapped("; ".join(below), width - 4)), sep="\n")


def _fitted(needed: list[int], width: int) -> list[int]:
    """The widths of the columns that get a place in the table, which are the first ones."""
    for most in range(width, _NARROWEST - 1, -1):
        widths = [min(one, most) for one in needed]
        if sum(widths) + 2 * (len(widths) - 1) <= width:
            return widths
    widths = [min(one, width // 2) for one in needed]
    while sum(widths) + 2 * (len(widths) - 1) > width:
        widths.pop()
    return widths


def print_edges(edges: Iterable[Edge], form: Format) -> None:
    if form is Format.TABLE:
        print_table(map(_edge_cells, edges))
    else:
        print_rows(map(msgspec.structs.asdict, edges), form, Edge.__struct_fields__)


def _edge_cells(edge: Edge) -> Cells:
    ends = {"source": qualified(edge.source_dataset, edge.source_column)}
    ends["target"] = qualified(edge.target_dataset, edge.target_column)
    return ends | {"type": edge.type, "subtype": edge.subtype, "expression": edge.expression}


def _texts(row: Cells) -> list[str]:
    cells = ("" if cell is None else cell for cell in row.values())
    return [printable(", ".join(cell) if isinstance(cell, list) else str(cell)) for cell in cells]


def _csv_cells(values: Sequence[object]) -> Iterable[str]:
    """Part of a column. Names and times repeat a lot, so each is converted once."""
    if set(map(type, values)) <= {str, datetime, NoneType}:
        return map({value: _csv_cell(value) for value in set(values)}.__getitem__, values)
    return map(_csv_cell, values)


def _csv_cell(value: object) -> str:
    """Lists and truth values are as in JSON. Python's `csv` would leave a carriage return bare, which ends a row."""
    value = msgspec.to_builtins(value)
    if isinstance(value, list | tuple | bool):
        value = msgspec.json.encode(value).decode()
    text = "" if value is None else str(csv_cell(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
