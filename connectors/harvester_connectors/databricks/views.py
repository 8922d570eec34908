"""The system tables that we read, and the rows of each that belong to a window."""

from functools import partial
from itertools import repeat

from harvester_connectors.warehouse.views import Columns, SystemView

SIDES = tuple(
    f"{side}_{part}"
    for side in ("source", "target")
    for part in ("table_catalog", "table_schema", "table_name", "table_full_name", "path", "type")
)
_EVENT = ("event_time", "event_id", "workspace_id", "statement_id", "entity_type", "entity_id", "entity_run_id")
_NAME = ("table_name", "table_catalog", "table_schema")
_TAG = ("tag_name", "tag_value", "catalog_name", "schema_name", "table_name")

_NEVER_NULL = (*_NAME, "catalog_name", "schema_name", "column_name", "tag_name", "name")


def _csv_nulls(columns: Columns) -> Columns:
    """Empties the cells that a download from Databricks fills with `null`, but for those that must hold a name."""

    def emptied(column: str) -> list[object]:
        side, _, part = column.partition("_table_")
        full_names = columns[f"{side}_table_full_name"] if part else repeat(None)
        return [
            None if cell == "null" and not full else cell
            for cell, full in zip(columns[column], full_names, strict=False)
        ]

    return columns | {name: emptied(name) for name in columns if name not in _NEVER_NULL and "null" in columns[name]}


_view = partial(SystemView, csv_nulls=_csv_nulls)

TABLE_LINEAGE = _view(
    "table_lineage",
    (*_EVENT, *SIDES, "created_by", "direct_access", "entity_metadata"),
    ("event_time",),
    ("entity_metadata",),
    packed=(*SIDES, "direct_access"),
)
_COLUMN_EDGE = (*SIDES, "source_column_name", "target_column_name", "direct_access")
COLUMN_LINEAGE = _view("column_lineage", (*_EVENT, *_COLUMN_EDGE), ("event_time",), packed=_COLUMN_EDGE)
HISTORY = _view(
    "history",
    (
        *("statement_id", "workspace_id", "session_id", "execution_status", "statement_text", "statement_type"),
        *("error_message", "executed_by", "client_application", "start_time", "end_time", "written_rows"),
        *("query_source", "query_tags"),
    ),
    ("start_time", "end_time"),
    ("query_source", "query_tags"),
    counts=("written_rows",),
    optional=True,
)
JOBS = _view("jobs", ("job_id", "workspace_id", "name", "change_time"), ("change_time",), optional=True)
PIPELINES = _view("pipelines", ("pipeline_id", "workspace_id", "name", "change_time"), ("change_time",), optional=True)
TABLES = _view("tables", (*_NAME, "table_type", "table_owner", "storage_path"), optional=True)
COLUMNS = _view("columns", (*_NAME, "column_name", "ordinal_position", "full_data_type"), optional=True)
VIEWS = _view("views", (*_NAME, "view_definition"), optional=True)
TABLE_TAGS = _view("table_tags", _TAG, optional=True)
CATALOG_TAGS = _view("catalog_tags", _TAG[:3], optional=True)
SCHEMA_TAGS = _view("schema_tags", _TAG[:4], optional=True)
COLUMN_TAGS = _view("column_tags", (*_TAG, "column_name"), optional=True)
TAGS = (CATALOG_TAGS, SCHEMA_TAGS, TABLE_TAGS, COLUMN_TAGS)

SCHEMAS = {
    **dict.fromkeys((TABLE_LINEAGE, COLUMN_LINEAGE), "access"),
    HISTORY: "query",
    **dict.fromkeys((JOBS, PIPELINES), "lakeflow"),
    **dict.fromkeys((TABLES, COLUMNS, VIEWS, *TAGS), "information_schema"),
}
DEFAULT_NAMES = {view.name: f"system.{schema}.{view.name}" for view, schema in SCHEMAS.items()}

# A window holds the events and the statements that fell in it, each with all of its partners, wherever those fell.
_DATES = "event_date >= :first_date AND event_date <= :last_date"
_HAPPENED = "event_time >= :start AND event_time < :end"
_IN_WINDOW = f"FROM {{table_lineage}} WHERE {_DATES} AND {_HAPPENED}"
_NEAR = "event_time >= :hour_before AND event_time < :hour_after"
_STARTED = "start_time >= :earliest AND start_time < :end"
_ENDED = "end_time >= :start AND end_time < :end"
_OF_WINDOW = f"FROM {{history}} WHERE {_STARTED} AND {_ENDED}"
# A serverless statement's events have no id to join by, so all such events of the statements' time are read.
WITH_HISTORY = (
    f" OR statement_id IN (SELECT statement_id {_OF_WINDOW})"
    f" OR (statement_id IS NULL AND event_time < :hour_after AND event_time >= (SELECT min(start_time) {_OF_WINDOW}))"
)
_SAME_STATEMENT = f"statement_id IN (SELECT statement_id {_IN_WINDOW})"
_SAME_EVENT = f"event_id IN (SELECT event_id {_IN_WINDOW})"
CONDITIONS = {
    TABLE_LINEAGE: f"{_DATES} AND ({_HAPPENED} OR {_SAME_EVENT} OR {_SAME_STATEMENT}{{with_history}})",
    COLUMN_LINEAGE: f"{_DATES} AND ({_NEAR} OR {_SAME_STATEMENT}{{with_history}})",
    HISTORY: f"{_STARTED} AND (end_time >= :hour_before OR {_SAME_STATEMENT})",
}
