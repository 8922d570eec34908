"""The store's tables. docs/store.md describes every column."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from harvester.model import batches
from harvester.model.batches import TIME

EXECUTIONS, RUNS, LINEAGE, EDGES, SCHEMAS, VERSIONS = "executions", "runs", "lineage", "edges", "schemas", "versions"
ACTIVITY = "activity"
BY_DATE = (EXECUTIONS, RUNS, ACTIVITY)
ROWS_A_FILE = 250_000

_TEXT, _FLAG, _NUMBER = pa.string(), pa.bool_(), pa.int64()


def _texts(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, _TEXT) for name in names]


def _list_of(*fields: tuple[str, pa.DataType]) -> pa.DataType:
    return pa.list_(pa.field("element", pa.struct(fields)))


_TEXTS = pa.list_(pa.field("element", _TEXT))

TABLES: dict[str, pa.Schema] = {
    EXECUTIONS: pa.schema(
        [
            ("source", _TEXT),
            *((f.name, _TEXT if f.type == batches.REPEATED else f.type) for f in batches.SCHEMA if f.name != "tag"),
        ]
    ),
    RUNS: pa.schema(
        [
            *_texts("run_id", "source", "job", "trigger", "status", "lineage_id"),
            *[(name, TIME) for name in ("started_at", "ended_at", "committed_at")],
            *_texts("user", "application", "session", "execution_id", "parent_run_id", "parent_job", "error", "file"),
            *[(name, _NUMBER) for name in ("line", "part", "sequence", "rows_written")],
        ]
    ),
    ACTIVITY: pa.schema(
        [
            *_texts("source", "lineage_id", "job", "user", "trigger", "status"),
            ("runs", _NUMBER),
            ("last_started_at", TIME),
            ("last_run_id", _TEXT),
        ]
    ),
    LINEAGE: pa.schema(
        [
            *_texts("lineage_id", "verb", "sql"),
            ("inputs", _list_of(*_texts("namespace", "dataset", "schema_id"))),
            (
                "outputs",
                _list_of(*_texts("namespace", "dataset", "schema_id", "edge_set_id", "lifecycle", "previous_name")),
            ),
            ("columns_read", _list_of(*_texts("namespace", "dataset"), ("columns", _TEXTS))),
            ("gaps", _list_of(*_texts("cause", "detail"))),
            ("inferred", _FLAG),
            ("disagreements", _TEXTS),
        ]
    ),
    EDGES: pa.schema(
        [
            *_texts("edge_set_id", "source_namespace", "source_dataset", "source_column"),
            *_texts("target_namespace", "target_dataset", "target_column", "type", "subtype", "expression"),
            *[(name, _FLAG) for name in ("masking", "counted", "inferred")],
            ("origin", _TEXT),
        ]
    ),
    SCHEMAS: pa.schema(
        [
            *_texts("schema_id", "namespace", "dataset"),
            ("name_parts", _TEXTS),
            *_texts("kind", "location_namespace", "location"),
            ("columns", _list_of(*_texts("name", "type"))),
        ]
    ),
    VERSIONS: pa.schema(
        [
            *_texts("source", "namespace", "dataset"),
            ("sequence", _NUMBER),
            ("valid_from", TIME),
            *_texts("run_id", "schema_id"),
            ("edge_set_ids", _TEXTS),
            ("owner", _TEXT),
            ("dropped", _FLAG),
            ("tags", _list_of(*_texts("key", "value", "column"))),
        ]
    ),
}


def to_table(table: str, rows: Sequence[tuple[Any, ...]]) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(TABLES[table])))
