"""Converts executions to Arrow columns, and back."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from msgspec.structs import astuple

from harvester.model.execution import Execution

TIME = pa.timestamp("us", "UTC")
REPEATED = pa.dictionary(pa.int32(), pa.large_string())

_TYPES = {
    **dict.fromkeys(("logged_at", "started_at", "ended_at"), TIME),
    **dict.fromkeys(("line", "rows_written"), pa.int64()),
    "id": pa.string(),
    "traced": pa.bool_(),
}
SCHEMA = pa.schema([(name, _TYPES.get(name, REPEATED)) for name in Execution.__struct_fields__])


def to_array(values: Sequence[Any], type_: pa.DataType) -> pa.Array:
    if values and values[0] is None and values.count(None) == len(values):
        return pa.nulls(len(values), type_)
    if type_ == REPEATED:
        return pa.array(values, pa.large_string()).dictionary_encode()
    return pa.array(values, type_)


def to_batch(executions: Sequence[Execution]) -> pa.RecordBatch:
    cells = [*chain.from_iterable(map(astuple, executions))]
    columns = (cells[first :: len(SCHEMA)] for first in range(len(SCHEMA)))
    return pa.record_batch(list(map(to_array, columns, SCHEMA.types)), schema=SCHEMA)


def to_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """A column as Python values. Times stay numbers, and a repeated text becomes one shared string."""
    if isinstance(column, pa.ChunkedArray):
        values: list[Any] = []
        for chunk in column.chunks:
            values += to_values(chunk)
        return values
    if column.null_count == len(column):
        return [None] * len(column)
    if pa.types.is_dictionary(column.type):
        used = column.indices.dictionary_encode(null_encoding="encode")
        texts = column.dictionary.take(used.dictionary).to_pylist()
        return [*map(texts.__getitem__, to_values(used.indices))]
    if column.type == TIME:
        column = column.view(pa.int64())
    if not column.null_count and column.type in (pa.int32(), pa.int64()):
        numbers = memoryview(column.buffers()[1]).cast("B").cast("i" if column.type == pa.int32() else "q")
        return list(numbers[column.offset : column.offset + len(column)].tolist())
    return list(column.to_pylist())


def to_executions(table: pa.Table | pa.RecordBatch) -> list[Execution]:
    return [*map(Execution, *(to_values(table.column(name)) for name in SCHEMA.names))]


def compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch without the dictionary entries that no row uses."""
    columns = []
    for column in batch.columns:
        if column.type == REPEATED and len(column.dictionary) > 16:
            used = column.indices.dictionary_encode()
            column = pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))
        columns.append(column)
    return pa.record_batch(columns, schema=SCHEMA)
