"""Rows as a table, JSON or CSV, and lineage as trees. Names and SQL are other people's text, and stay text."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, islice
from typing import Any

import orjson
from rich.cells import cell_len

from harvester.cli.options import Format
from harvester.model.lineage import IDENTITY, Edge

Row = Mapping[str, Any]

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ROWS_MEASURED = 2000
_WIDEST = 60


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def when(time: datetime | None) -> str:
    return "" if time is None else f"{time:%Y-%m-%d %H:%M:%S}"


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
        writer.writerows([_csv_cell(row[name]) for name in fields] for row in rows)
    else:
        _table([name.upper() for name in shown], ([_plain(cell(row)) for cell in shown.values()] for row in rows))


def _plain(value: object) -> str:
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return printable(text)


def _csv_cell(value: object) -> object:
    if isinstance(value, list | tuple):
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


@dataclass
class Branch:
    """A line of a tree: a name in its `style`, then a dim `detail`."""

    name: str
    detail: str = ""
    style: str = ""
    children: "list[Branch]" = field(default_factory=list)


def tree(roots: Sequence[Branch]) -> None:
    """A line is never wrapped or cut, so that it can be searched and copied."""
    paint = _painter()
    middle, last, bar = ("├── ", "└── ", "│   ") if "utf" in sys.stdout.encoding.lower() else ("|-- ", "`-- ", "|   ")
    waiting = [(root, "", "") for root in reversed(roots)]
    while waiting:
        branch, lead, indent = waiting.pop()
        detail = f"  {paint(printable(branch.detail), 'dim')}" if branch.detail else ""
        print(lead + paint(printable(branch.name), branch.style) + detail)
        for position, child in enumerate(reversed(branch.children)):
            waiting.append((child, indent + (middle if position else last), indent + (bar if position else "    ")))


def _painter() -> Callable[[str, str], str]:
    if not sys.stdout.isatty():
        return lambda text, _: text
    from rich.console import COLOR_SYSTEMS, Console
    from rich.style import Style

    console = Console()
    colours = None if console.no_color or console.legacy_windows else COLOR_SYSTEMS.get(console.color_system or "")
    return lambda text, style: Style.parse(style or "none").render(text, color_system=colours)


def trees(edges: Iterable[Edge]) -> None:
    for target, group in groupby(edges, key=lambda edge: edge.target_dataset):
        ordered = sorted(group, key=lambda e: (e.target_column is None, e.target_column or "", e.type != "DIRECT"))
        columns = [
            Branch(column or "(all rows)", "", "cyan" if column else "dim", [*map(_source, sources)])
            for column, sources in groupby(ordered, key=lambda edge: edge.target_column)
        ]
        tree([Branch(target, "", "bold", columns)])


def _source(edge: Edge) -> Branch:
    name = ".".join(filter(None, (edge.source_dataset, edge.source_column)))
    notes = [
        (edge.subtype or "table only").lower().replace("_", " "),
        *["masked"] * edge.masking,
        *["inferred"] * edge.inferred,
    ]
    says_more = edge.expression and edge.subtype != IDENTITY and edge.expression != edge.source_column
    return Branch(name, ", ".join(notes) + (f": {edge.expression}" if says_more else ""))
