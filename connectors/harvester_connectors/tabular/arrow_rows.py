"""Rows of Parquet files, and the values of any Arrow column."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harvester.errors import SourceError
from harvester.files import NOT_TEXT, SET_ENCODING, EncodingError, Stream, reason, whole
from harvester_connectors.tabular.layout import Layout, Row

_PARQUET_ROWS = 10_000
_BAD_CELL = (pa.ArrowException, ValueError, OverflowError, KeyError)


def read_parquet(name: str, stream: Stream, layout: Layout, encoding: str) -> Iterator[Row]:
    for first, batch in batches(name, stream, layout, _PARQUET_ROWS):
        found = columns(name, batch, encoding)
        for number, row in enumerate(zip(*found.values(), strict=True), first):
            yield Row(number, dict(zip(found, row, strict=True)))


def batches(name: str, stream: Stream, layout: Layout, size: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """A Parquet file's batches under the layout's names, each with the number of its first row."""
    source = stream if stream.seekable() else pa.BufferReader(whole(stream, name))
    try:
        # Otherwise Arrow reads the whole file into memory first.
        file = pq.ParquetFile(source, pre_buffer=False)
        header = file.schema_arrow.names
        labels = {column: header[position] for column, position in layout.match(header).items()}
        if layout.required not in labels:
            raise layout.not_found(name, header)
        first = 1
        for batch in file.iter_batches(size, columns=[*set(labels.values())]):
            # By position, since a name may stand twice.
            yield first, batch.select([*map(batch.schema.names.index, labels.values())]).rename_columns([*labels])
            first += batch.num_rows
    except (pa.ArrowException, ValueError) as error:
        raise SourceError(f"{name}: not a whole Parquet file: {reason(error)}", fix="Export it again.") from None


def columns(name: str, batch: pa.RecordBatch, encoding: str) -> dict[str, list[Any]]:
    try:
        return {label: python_values(batch[position], encoding) for position, label in enumerate(batch.schema.names)}
    except UnicodeDecodeError:
        raise EncodingError(f"{name}: in one cell, {NOT_TEXT}", fix=SET_ENCODING) from None


def python_values(column: pa.Array, encoding: str) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    try:
        values: list[Any] = column.to_pylist()
    except _BAD_CELL:
        values = [*map(_python_value, column)]
    if bytes in map(type, values):
        return [value.decode(encoding) if type(value) is bytes else value for value in values]
    return values


def _python_value(cell: pa.Scalar) -> object:
    """Arrow holds what Python cannot: text that is not UTF-8, the year 300,000, a nanosecond."""
    try:
        return cell.as_py()
    except _BAD_CELL:
        return cell.as_buffer().to_pybytes() if isinstance(cell, pa.StringScalar) else "\ufffd"
