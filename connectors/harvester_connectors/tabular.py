"""Rows of JSON, CSV and Parquet files as people save them, each under the standard column names."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from harvester.errors import SourceError
from harvester.files import decode, reason
from harvester_connectors.query_log import columns

JSON, CSV, PARQUET, SQL = "json", "csv", "parquet", "sql"
SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JSON),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), CSV),
    **dict.fromkeys((".parquet", ".pq"), PARQUET),
    **dict.fromkeys((".sql", ".ddl", ".hql"), SQL),
}

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_PARQUET_ROWS = 10_000

csv.field_size_limit(2**31 - 1)


class Row(NamedTuple):
    """Either values, or a problem. An unfinished row is the file's last, and more of it may be coming."""

    line: int
    values: dict[str, Any]
    problem: str | None = None
    unfinished: bool = False


def format_of(name: str, head: bytes, custom: Mapping[str, str]) -> str | None:
    """By content, so that a file without a suffix is found too."""
    text = decode(head).lstrip("\ufeff \t\r\n")
    if head[:4] == b"PAR1":
        return PARQUET
    if text[:1] in ("{", "["):
        keys = re.findall(r'"([^"\\]{1,60})"\s*:', text)
        return JSON if "query_text" in columns.match(keys, custom) and not name.endswith(".sql") else None
    return CSV if not name.endswith(".sql") and _header(text.splitlines(keepends=True)[:_TITLE_ROWS], custom) else None


def no_text_column(name: str, header: list[str]) -> SourceError:
    plain = [label for label in header if re.fullmatch(r"[A-Za-z][\w .-]{0,40}", label)]
    # A first row that is data, not a header, must not be quoted back.
    has = f" (it has {', '.join(plain[:12])})" if plain and len(plain) == len(header) > 1 else ""
    return SourceError(
        f"{name}: no column holds the query text{has}", fix="Name it query_text, or use --set columns.query_text=NAME."
    )


def read_json(name: str, stream: IO[bytes], custom: Mapping[str, str], encoding: str) -> Iterator[Row]:
    renames: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    found, strays = False, []
    for line, item, problem, unfinished in _json_items(stream, encoding):
        if problem or not isinstance(item, dict):
            yield Row(line, {}, problem or "not a JSON object", unfinished)
            continue
        keys = tuple(item)
        if keys not in renames:
            renames[keys] = [(column, keys[position]) for column, position in columns.match(keys, custom).items()]
        values = {column: item[key] for column, key in renames[keys]}
        if "query_text" in values:
            found = True
            yield Row(line, values)
        elif found:
            yield Row(line, {}, "it has no query text")
        else:
            strays.append((line, keys))
    if strays and not found:
        raise no_text_column(name, list(strays[0][1]))
    yield from (Row(line, {}, "it has no query text") for line, _ in strays)


def _json_items(stream: IO[bytes], encoding: str) -> Iterator[tuple[int, object, str | None, bool]]:
    """JSON Lines; or else one array, an object around one, or indented objects in a row."""
    started = False
    for number, line in enumerate(stream, 1):
        try:
            item = orjson.loads(line)
        except orjson.JSONDecodeError:
            text = decode(line, encoding).strip("\ufeff \t\r\n\x1a")
            if not text:
                continue
            if not started and (text in ("{", "[") or text.startswith("[") or text.endswith(("[", "{"))):
                yield from _json_document(text + "\n" + decode(stream.read(), encoding), number)
                return
            try:
                item = _clean(json.loads(text.removesuffix(","), strict=False))
            except (ValueError, RecursionError):
                yield number, None, "not valid JSON", not line.endswith(b"\n")
                continue
        for one in _unwrapped(item) if not started else (item,):
            yield number, one, None, False
        started = True


def _json_document(text: str, first_line: int) -> Iterator[tuple[int, object, str | None, bool]]:
    """Takes an array's items one by one, so that a fault costs only what comes after it."""
    decoder, between = json.JSONDecoder(strict=False), re.compile(r"[\s,\[\]]*")
    position = counted = 0
    line = first_line
    while (position := between.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            item, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            yield line, None, "not valid JSON from here on", False
            return
        yield from ((line, _clean(one), None, False) for one in _unwrapped(item))


def _unwrapped(item: object) -> list[object]:
    if isinstance(item, dict) and "query_text" not in columns.match(item, {}):
        lists = [value for value in item.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 else [item]
    return item if isinstance(item, list) else [item]


def _clean(item: object) -> object:
    """Python's own parser lets half a surrogate pair through, which Arrow refuses."""
    if not isinstance(item, dict):
        return item
    return {
        key: value.encode(errors="replace").decode() if isinstance(value, str) else value for key, value in item.items()
    }


def _header(lines: list[str], custom: Mapping[str, str]) -> tuple[int, str, list[str]] | None:
    """The line that names the most columns, one of them the text, with its separator. Title rows may come before it."""
    best, most = None, 0
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            try:
                names = next(csv.reader([line.lstrip("\ufeff")], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            matched = columns.match(names, custom)
            if "query_text" in matched and len(matched) > most:
                best, most = (number, separator, names), len(matched)
        if most > 1:
            break
    return best


def read_csv(name: str, stream: IO[bytes], custom: Mapping[str, str], encoding: str) -> Iterator[Row]:
    # A lone CR ends a line on old Macs. Inside quotes, the pieces are joined again.
    lines = (piece for line in stream for piece in re.findall(r"[^\r]*\r\n?|[^\r]+", decode(line, encoding)))
    first = list(islice(lines, _TITLE_ROWS))
    found = _header(first, custom)
    if found is None:
        if not "".join(first).strip("\ufeff \r\n") or (len(first) == 1 and first[0][-1] not in "\r\n"):
            return
        raise no_text_column(name, re.split(f'"?[{_SEPARATORS}]"?', first[0].strip('\ufeff"\r\n')))
    skipped, separator, header = found
    positions = columns.match(header, custom).items()
    last = [""]

    def tracked() -> Iterator[str]:
        for last[0] in chain(first[skipped + 1 :], lines):
            yield last[0]
        last[0] = ""

    reader = csv.reader(tracked(), delimiter=separator, skipinitialspace=separator != "\t")
    start = skipped + 2
    for fields in reader:
        line, start = start, skipped + 2 + reader.line_num
        unfinished = not last[0].endswith(("\n", "\r"))
        if not "".join(fields).strip(" \x1a") or fields == header:
            continue
        if not last[0]:
            yield Row(line, {}, "a quote opens here and never closes", unfinished=True)
        elif any(fields[len(header) :]) and len(header) == 1:
            yield Row(line, {"query_text": separator.join(fields)}, unfinished=unfinished)
        elif any(fields[len(header) :]) or len(fields) < len(header) - header[::-1].count(""):
            yield Row(line, {}, f"it has {len(fields)} fields, and the header {len(header)}", unfinished)
        else:
            yield Row(line, {column: fields[position] for column, position in positions}, unfinished=unfinished)


def read_parquet(name: str, stream: IO[bytes], custom: Mapping[str, str], encoding: str) -> Iterator[Row]:
    try:
        file = pq.ParquetFile(stream if stream.seekable() else pa.BufferReader(stream.read()))
        header = file.schema_arrow.names
        positions = columns.match(header, custom)
        if "query_text" not in positions:
            raise no_text_column(name, header)
        number = 0
        for batch in file.iter_batches(
            _PARQUET_ROWS, columns=[header[position] for position in set(positions.values())]
        ):
            values = [_python(batch[header[position]], encoding) for position in positions.values()]
            for number, row in enumerate(zip(*values, strict=True), number + 1):  # noqa: B020
                yield Row(number, dict(zip(positions, row, strict=True)))
    except pa.ArrowException as error:
        raise SourceError(f"{name}: not a whole Parquet file: {reason(error)}", fix="Export it again.") from None


def _python(column: pa.Array, encoding: str) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    values: list[Any] = column.to_pylist()
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return [value and decode(value, encoding) for value in values]
    return values


READERS = {JSON: read_json, CSV: read_csv, PARQUET: read_parquet}
