"""Rows of JSON, CSV and Parquet files as people save them, each under the column names of a layout."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from harvester.errors import SourceError
from harvester.files import LONGEST_RECORD, TOO_LONG, decode, lines, reason, whole
from harvester_connectors import loose_json

JSON, CSV, PARQUET, SQL = "json", "csv", "parquet", "sql"
SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JSON),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), CSV),
    **dict.fromkeys((".parquet", ".pq"), PARQUET),
    **dict.fromkeys((".sql", ".ddl", ".hql"), SQL),
}

NULLS = frozenset(
    ("", "NULL", "null", "Null", "\\N", "None", "NaN", "nan", "NaT", "N/A", "n/a", "NA", "#N/A", "-", "<null>")
)

_SEPARATORS = ",;\t|"
_COUNT = re.compile(r"(\d{1,18}|\d{1,3}(?:[,'\s]\d{3}){1,5})(?:\.0+)?")
_EXPONENT = re.compile(r"\d(?:\.\d+)?[eE]\+?[01]?\d")
_TITLE_ROWS = 30
_PARQUET_ROWS = 10_000

csv.field_size_limit(LONGEST_RECORD)


class Row(NamedTuple):
    """Either values, or a problem. An unfinished row is the file's last, and more of it may be coming."""

    line: int
    values: dict[str, Any]
    problem: str | None = None
    unfinished: bool = False


def fold(name: object) -> str:
    """`Query Text`, `queryText` and `QUERY_TEXT` are one name."""
    return re.sub(r"[\W_]+", "", str(name).lower())


class Layout:
    """The columns to read, each with its possible names, the likeliest first. Every row needs the `required` one."""

    def __init__(self, names: Mapping[str, Iterable[str]], required: str, fix: str) -> None:
        self.names = {column: [*map(fold, others)] for column, others in names.items()}
        self.required = required
        self.fix = fix

    def match(self, header: Iterable[object]) -> dict[str, int]:
        """The position of each column that the header has."""
        positions = {fold(name): position for position, name in reversed([*enumerate(header)])}
        found = {
            column: [positions[name] for name in names if name in positions] for column, names in self.names.items()
        }
        return {column: places[0] for column, places in found.items() if places}

    def not_found(self, name: str, header: list[str]) -> SourceError:
        # A first row that is data, not a header, must not be quoted back.
        is_header = len(header) > 1 and all(re.fullmatch(r"[A-Za-z][\w .-]{0,40}", label) for label in header)
        has = f" (it has {', '.join(header[:12])})" if is_header else ""
        return SourceError(f"{name}: there is no column {self.required}{has}", fix=self.fix)


def text(value: object) -> str | None:
    """A cell as text, or None for each way of writing a null."""
    if value is None:
        return None
    if type(value) is str:
        value = value.strip()
        return None if value in NULLS else value
    if isinstance(value, float):
        # A column of whole numbers that has a gap in it is often exported as floats.
        return None if value != value else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, list | dict):
        is_map = value and isinstance(value, list) and isinstance(value[0], tuple)
        return orjson.dumps(dict(value) if is_map else value, default=str).decode() if value else None
    return str(value)


def identifier(value: object) -> str | None:
    """A data frame writes 7 as 7.0 in a column with gaps, which must still join with 7."""
    found = text(value)
    return found[:-2] if found and found.endswith(".0") and found[:-2].isdecimal() else found


def count(value: object) -> int | None:
    """A cell as a whole number that fits a column of 64 bits, or None. It may group its thousands."""
    if value is None or type(value) is int:
        return value if value is not None and 0 <= value < 10**18 else None
    cell = text(value) or ""
    if _EXPONENT.fullmatch(cell):
        return count(float(cell))
    found = _COUNT.fullmatch(cell)
    return int(re.sub(r"\D", "", found[1])) if found else None


def format_of(name: str, head: bytes, layout: Layout) -> str | None:
    """By content, so that a file without a suffix is found too."""
    start = decode(head).lstrip("\ufeff \t\r\n")
    if head[:4] == b"PAR1":
        return PARQUET
    if start[:1] == "[" or start.startswith("{", loose_json.start(start)):
        keys = re.findall(r'"([^"\\]{1,60})"\s*:', start)
        return JSON if layout.required in layout.match(keys) and not name.endswith(".sql") else None
    return CSV if not name.endswith(".sql") and _header(start.splitlines(keepends=True)[:_TITLE_ROWS], layout) else None


def read_json(name: str, stream: IO[bytes], layout: Layout, encoding: str) -> Iterator[Row]:
    renames: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    found, strays = False, []
    for line, item, problem, unfinished in _json_items(name, stream, layout, encoding):
        if problem or not isinstance(item, dict):
            yield Row(line, {}, problem or "not a JSON object", unfinished)
            continue
        keys = tuple(item)
        if keys not in renames:
            renames[keys] = [(column, keys[position]) for column, position in layout.match(keys).items()]
        values = {column: item[key] for column, key in renames[keys]}
        if layout.required in values:
            found = True
            yield Row(line, values)
        elif found:
            yield Row(line, {}, f"it has no {layout.required}")
        else:
            strays.append((line, keys))
    if strays and not found:
        raise layout.not_found(name, list(strays[0][1]))
    yield from (Row(line, {}, f"it has no {layout.required}") for line, _ in strays)


def _json_items(
    name: str, stream: IO[bytes], layout: Layout, encoding: str
) -> Iterator[tuple[int, object, str | None, bool]]:
    """JSON Lines; or else one array, an object around one, or indented objects in a row."""
    started = False
    for number, line in enumerate(lines(stream), 1):
        if line.isspace():
            continue
        if len(line) > LONGEST_RECORD:
            if not started and line[:1] == b"[":
                raise SourceError(f"{name}:{number}: {TOO_LONG}", fix="Export JSON Lines, with a row on each line.")
            yield number, None, TOO_LONG, False
            continue
        try:
            item = orjson.loads(line)
        except orjson.JSONDecodeError:
            text = decode(line, encoding).strip("\ufeff \t\r\n")
            is_document = not started and (text.startswith(("[", "/*")) or text.endswith(("[", "{")))
            text += "\n" + decode(whole(stream, name), encoding) if is_document else ""
            for before, item in loose_json.items(text):
                if item is not ...:
                    yield from ((number + before, one, None, False) for one in _unwrapped(item, layout))
                    started = True
                elif is_document:
                    yield number + before, None, "not valid JSON from here on", False
                else:
                    yield number, None, "not valid JSON", not line.endswith(b"\n")
            continue
        for one in _unwrapped(item, layout) if not started or type(item) is list else (item,):
            yield number, one, None, False
        started = True


def _unwrapped(item: object, layout: Layout) -> list[object]:
    if isinstance(item, dict) and layout.required not in layout.match(item):
        lists = [value for value in item.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 else [item]
    return item if isinstance(item, list) else [item]


def _header(first: list[str], layout: Layout) -> tuple[int, str, list[str]] | None:
    """The line that names the most columns, with its separator. Title rows may come before it."""
    best, most = None, 0
    for number, line in enumerate(first):
        for separator in _SEPARATORS:
            try:
                names = next(csv.reader([line.lstrip("\ufeff")], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            matched = layout.match(names)
            if layout.required in matched and len(matched) > most:
                best, most = (number, separator, names), len(matched)
        if most > 1:
            break
    return best


def _csv_lines(name: str, stream: IO[bytes], encoding: str) -> Iterator[str]:
    for number, line in enumerate(lines(stream), 1):
        if len(line) > LONGEST_RECORD:
            raise SourceError(f"{name}:{number}: {TOO_LONG}", fix="Take that row out.")
        text = decode(line, encoding)
        # A lone CR ends a line on old Macs. Inside quotes, the pieces are joined again.
        yield from re.findall(r"[^\r]*\r\n?|[^\r]+", text) if text.find("\r", 0, -2) >= 0 else (text,)


def read_csv(name: str, stream: IO[bytes], layout: Layout, encoding: str) -> Iterator[Row]:
    rest = _csv_lines(name, stream, encoding)
    first = list(islice(rest, _TITLE_ROWS))
    found = _header(first, layout)
    if found is None:
        if not "".join(first).strip("\ufeff \r\n") or (len(first) == 1 and first[0][-1] not in "\r\n"):
            return
        raise layout.not_found(name, re.split(f'"?[{_SEPARATORS}]"?', first[0].strip('\ufeff"\r\n')))
    skipped, separator, header = found
    positions = layout.match(header).items()
    least = max(position for position, label in enumerate(header, 1) if label)
    last = [""]

    def tracked() -> Iterator[str]:
        for last[0] in chain(first[skipped + 1 :], rest):
            yield last[0]
        last[0] = ""

    reader = csv.reader(tracked(), delimiter=separator, skipinitialspace=separator != "\t")
    start = skipped + 2
    while True:
        try:
            fields = next(reader)
        except StopIteration:
            return
        except csv.Error:
            raise SourceError(f"{name}:{start}: {TOO_LONG}", fix="Look for a quote that never closes.") from None
        line, start = start, skipped + 2 + reader.line_num
        unfinished = not last[0].endswith(("\n", "\r"))
        if not "".join(fields).strip(" \x1a") or fields == header or fields[0].strip() == "```":
            continue
        if not last[0]:
            yield Row(line, {}, "a quote opens here and never closes", unfinished=True)
        elif any(fields[len(header) :]) and len(header) == 1:
            yield Row(line, {layout.required: separator.join(fields)}, unfinished=unfinished)
        elif any(fields[len(header) :]) or len(fields) < least:
            yield Row(line, {}, f"it has {len(fields)} fields, and the header {len(header)}", unfinished)
        else:
            yield Row(line, {column: fields[position] for column, position in positions}, unfinished=unfinished)


def read_parquet(name: str, stream: IO[bytes], layout: Layout, encoding: str) -> Iterator[Row]:
    try:
        file = pq.ParquetFile(stream if stream.seekable() else pa.BufferReader(whole(stream, name)))
        header = file.schema_arrow.names
        positions = layout.match(header)
        if layout.required not in positions:
            raise layout.not_found(name, header)
        number = 0
        for batch in file.iter_batches(
            _PARQUET_ROWS, columns=[header[position] for position in set(positions.values())]
        ):
            values = [python_values(batch[header[position]], encoding) for position in positions.values()]
            for number, row in enumerate(zip(*values, strict=True), number + 1):  # noqa: B020
                yield Row(number, dict(zip(positions, row, strict=True)))
    except pa.ArrowException as error:
        raise SourceError(f"{name}: not a whole Parquet file: {reason(error)}", fix="Export it again.") from None


def python_values(column: pa.Array, encoding: str) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    values: list[Any] = column.to_pylist()
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return [value and decode(value, encoding) for value in values]
    return values


READERS = {JSON: read_json, CSV: read_csv, PARQUET: read_parquet}
