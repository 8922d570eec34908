"""Rows of Parquet files, and the values of any Arrow column."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from harvester.errors import SourceError
from harvester.files import decode, reason, whole
from harvester_connectors.tabular.layout import Layout, Row

_PARQUET_ROWS = 10_000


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
