"""Rows as a table, JSON or CSV, and lineage as trees. Names and SQL are other people's text, and stay text."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import orjson
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from harvester.cli.options import Format
from harvester.model.lineage import IDENTITY, Edge

Row = Mapping[str, Any]

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ROWS_MEASURED = 2000
_WIDEST = 60


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def write(
    rows: Iterable[Row], form: Format, fields: Sequence[str], shown: Mapping[str, Callable[[Row], object]]
) -> None:
    """JSON and CSV have all the `fields`. A table has the `shown` columns."""
    if form is Format.JSON:
        sys.stdout.flush()
        out, separator = sys.stdout.buffer, b"["
        for row in rows:
            out.write(separator + b"\n" + orjson.dumps(row))
            separator = b","
        out.write(b"[]\n" if separator == b"[" else b"\n]\n")
    elif form is Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(fields)
        writer.writerows([_csv_cell(row[field]) for field in fields] for row in rows)
    else:
        _table([name.upper() for name in shown], ([_plain(cell(row)) for cell in shown.values()] for row in rows))


def _plain(value: object) -> str:
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return printable(text)


def _csv_cell(value: object) -> object:
    if isinstance(value, list):
        return orjson.dumps(value).decode()
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run such a cell as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _table(headers: list[str], rows: Iterable[list[str]]) -> None:
    """Streams, and never cuts a name short: a long cell pushes the rest of its row along."""
    rows = iter(rows)
    first = [headers, *islice(rows, _ROWS_MEASURED)]
    if len(first) == 1:
        print("Nothing to show.", file=sys.stderr)
        return
    widths = [min(max(cell_len(row[column]) for row in first), _WIDEST) for column in range(len(headers))]
    for batch in (first, rows):
        for row in batch:
            print(
                "  ".join(
                    cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
                ).rstrip()
            )


def trees(edges: Iterable[Edge]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    for target, group in groupby(edges, key=lambda edge: edge.target_dataset):
        tree = Tree(Text(printable(target), "bold"))
        ordered = sorted(group, key=lambda e: (e.target_column is None, e.target_column or "", e.type != "DIRECT"))
        for column, sources in groupby(ordered, key=lambda edge: edge.target_column):
            branch = tree.add(Text(printable(column), "cyan") if column else Text("(all rows)", "dim"))
            for edge in sources:
                branch.add(_source(edge))
        console.print(tree)


def _source(edge: Edge) -> Text:
    name = ".".join(filter(None, (edge.source_dataset, edge.source_column)))
    notes = [
        (edge.subtype or "table only").lower().replace("_", " "),
        *["masked"] * edge.masking,
        *["inferred"] * edge.inferred,
    ]
    says_more = edge.expression and edge.subtype != IDENTITY and edge.expression != edge.source_column
    detail = f"  {', '.join(notes)}" + (f": {edge.expression}" if says_more else "")
    return Text.assemble(printable(name), (printable(detail), "dim"))
