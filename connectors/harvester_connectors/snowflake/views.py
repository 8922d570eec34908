"""The views of SNOWFLAKE.ACCOUNT_USAGE that we read, and the rows of each that belong to a window."""

from harvester_connectors.warehouse.views import SystemView

_ARRAYS = ("direct_objects_accessed", "base_objects_accessed", "objects_modified", "object_modified_by_ddl")
_NAME = ("table_catalog", "table_schema", "table_name")

QUERIES = SystemView(
    "query_history",
    (
        *("query_id", "query_text", "database_name", "schema_name", "query_type", "session_id", "user_name"),
        *("query_tag", "execution_status", "error_message", "start_time", "end_time"),
        *("rows_inserted", "rows_updated", "rows_unloaded"),
    ),
    times=("start_time", "end_time"),
    counts=("rows_inserted", "rows_updated", "rows_unloaded"),
)
ACCESS = SystemView(
    "access_history",
    ("query_id", "query_start_time", "user_name", *_ARRAYS, "parent_query_id", "root_query_id"),
    times=("query_start_time",),
    verbatim=_ARRAYS,
)
TASKS = SystemView(
    "task_history",
    ("query_id", "name", "database_name", "schema_name", "scheduled_time", "completed_time"),
    times=("scheduled_time", "completed_time"),
    optional=True,
)
LOADS = SystemView(
    "copy_history",
    (
        *("file_name", "stage_location", "last_load_time", "row_count", "status", "pipe_name"),
        *("table_catalog_name", "table_schema_name", "table_name", "pipe_catalog_name", "pipe_schema_name"),
    ),
    times=("last_load_time",),
    counts=("row_count",),
    optional=True,
)
TABLES = SystemView("tables", ("table_id", *_NAME, "table_type", "is_dynamic", "table_owner", "deleted"), optional=True)
COLUMNS = SystemView("columns", ("table_id", "column_name", "ordinal_position", "data_type", "deleted"), optional=True)
VIEWS = SystemView("views", ("table_id", "view_definition", "deleted"), optional=True)
TAGS = SystemView(
    "tag_references",
    (
        *("tag_name", "tag_value", "domain"),
        *("object_database", "object_schema", "object_name", "column_name", "object_deleted"),
    ),
    optional=True,
)
DEPENDENCIES = SystemView(
    "object_dependencies",
    tuple(
        f"{side}_{part}"
        for side in ("referencing", "referenced")
        for part in ("object_name", "schema", "database", "object_domain")
    ),
    optional=True,
)

ROLES = {
    **dict.fromkeys((QUERIES, ACCESS, TAGS), "GOVERNANCE_VIEWER"),
    **dict.fromkeys((TASKS, LOADS), "USAGE_VIEWER"),
    **dict.fromkeys((TABLES, COLUMNS, VIEWS, DEPENDENCIES), "OBJECT_VIEWER"),
}

SCHEMA = "SNOWFLAKE.ACCOUNT_USAGE"
# A window holds the statements that ended in it. Going by their start would lose the long ones.
_ENDED = "end_time >= {start} AND end_time < {end} AND start_time >= {earliest}"
_STARTED = "start_time >= {hour_before} AND start_time < {hour_after}"
CONDITIONS = {
    QUERIES: _ENDED,
    ACCESS: (
        "query_start_time >= {earliest} AND query_start_time < {end} AND ("
        f"query_id IN (SELECT query_id FROM {SCHEMA}.query_history WHERE {_ENDED}) OR (query_start_time >= {{start}} "
        f"AND query_id NOT IN (SELECT query_id FROM {SCHEMA}.query_history WHERE query_id IS NOT NULL AND {_STARTED})))"
    ),
    TASKS: "completed_time >= {start} AND scheduled_time < {end} AND query_id IS NOT NULL",
    LOADS: "last_load_time >= {loads_start} AND last_load_time < {end} AND pipe_name IS NOT NULL",
    **dict.fromkeys((TABLES, COLUMNS, VIEWS), "deleted IS NULL"),
    TAGS: "object_deleted IS NULL",
    DEPENDENCIES: "TRUE",
}
