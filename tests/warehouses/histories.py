"""Made-up rows of the system views, in the shapes that the vendors document."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 20, tzinfo=UTC)


class History(defaultdict):
    """Each statement starts half an hour after the one before."""

    def __init__(self):
        super().__init__(list)
        self.count = 0

    def tick(self):
        self.count += 1
        return f"q{self.count}", START + timedelta(minutes=30 * self.count)


def table(name, columns="", domain="Table"):
    listed = [{"columnId": number, "columnName": column} for number, column in enumerate(columns.split(), 1)]
    return {
        "objectDomain": domain,
        "objectId": 7,
        "objectName": name if "." in name else f"DB.S.{name}",
        "columns": listed,
    }


def written(name, **sources):
    """`written("T", C="A.X B.Y")`."""

    def source(text):
        name, column = text.split(".")
        return {"objectDomain": "Table", "objectName": f"DB.S.{name}", "columnName": column}

    columns = [
        {"columnId": 1, "columnName": c, "directSources": [*map(source, text.split())]} for c, text in sources.items()
    ]
    return table(name) | {"columns": columns}


def ddl(operation, name, domain="Table", **properties):
    return {
        "objectDomain": domain,
        "objectId": 7,
        "objectName": f"DB.S.{name}",
        "operationType": operation,
        "properties": properties,
    }


class SnowflakeHistory(History):
    def add(
        self,
        sql,
        reads=None,
        writes=None,
        change=None,
        *,
        access=None,
        lasts=timedelta(seconds=5),
        in_history=True,
        **query,
    ):
        id_, time = self.tick()
        usual = {"query_id": id_, "query_text": sql, "start_time": time, "end_time": time + lasts, "user_name": "ETL"}
        usual |= {"database_name": "DB", "schema_name": "S", "session_id": 2**60 + 1, "execution_status": "SUCCESS"}
        if in_history:
            self["query_history"].append(usual | {"query_type": (sql or "").split(" ")[0]} | query)
        if reads or writes or change or access:
            row = {"query_id": id_, "query_start_time": time, "user_name": "ETL", "object_modified_by_ddl": change}
            row |= {
                "direct_objects_accessed": reads or [],
                "base_objects_accessed": reads or [],
                "objects_modified": writes or [],
            }
            self["access_history"].append(row | (access or {}))
        return id_

    def define(self, name, columns, *, sql=None, **more):
        id_ = len(self["tables"]) + 1
        place = {"table_id": id_, "table_catalog": "DB", "table_schema": "S", "table_name": name}
        self["tables"].append(place | {"table_type": "VIEW" if sql else "BASE TABLE", "table_owner": "LOADER"} | more)
        for position, column in enumerate(columns.split(), 1):
            self["columns"].append(
                {"table_id": id_, "column_name": column, "ordinal_position": position, "data_type": "TEXT"}
            )
        if sql:
            self["views"].append({"table_id": id_, "view_definition": sql})


def side(prefix, name):
    if name is None:
        return {}
    if "/" in name:
        return {f"{prefix}_path": name, f"{prefix}_type": "PATH"}
    full = name if name.count(".") == 2 else f"db.s.{name}"
    parts = dict(
        zip((f"{prefix}_table_{part}" for part in ("catalog", "schema", "name")), full.split("."), strict=True)
    )
    return parts | {f"{prefix}_table_full_name": full, f"{prefix}_type": "VIEW" if name.startswith("v_") else "TABLE"}


class DatabricksHistory(History):
    def add(self, sql, *edges, lasts=timedelta(seconds=5), statement=None, **shared):
        """An edge is (source, target), or that and their columns, and then perhaps a dict of other fields."""
        id_, time = self.tick()
        event = {
            "workspace_id": "1",
            "event_id": f"e{id_}",
            "event_time": time + lasts,
            "created_by": "etl",
            "direct_access": True,
        }
        if sql:
            event["statement_id"] = id_
            row = {
                "statement_id": id_,
                "workspace_id": "1",
                "session_id": "s1",
                "statement_text": sql,
                "executed_by": "etl",
            }
            row |= {"start_time": time, "end_time": time + lasts, "execution_status": "FINISHED"}
            self["history"].append(row | {"statement_type": sql.split()[0].strip("<>")} | (statement or {}))
        for edge in edges:
            more = edge[-1] if isinstance(edge[-1], dict) else {}
            source, target, *columns = edge[: len(edge) - bool(more)]
            row = event | side("source", source) | side("target", target) | shared | more
            if row not in self["table_lineage"]:
                self["table_lineage"].append(row)
            if columns:
                self["column_lineage"].append(
                    row | dict(zip(("source_column_name", "target_column_name"), columns, strict=True))
                )
        return id_

    def define(self, name, columns, *, sql=None, **more):
        place = {"table_catalog": "db", "table_schema": "s", "table_name": name}
        self["tables"].append(place | {"table_type": "VIEW" if sql else "MANAGED", "table_owner": "loader"} | more)
        for position, column in enumerate(columns.split()):
            self["columns"].append(
                place | {"column_name": column, "ordinal_position": position, "full_data_type": "string"}
            )
        if sql:
            self["views"].append(place | {"view_definition": sql})


def snowflake_night():
    history = SnowflakeHistory()
    history.define("A", "X Y")
    history.define("V", "X", sql="CREATE VIEW v AS SELECT x FROM a WHERE y = 'SECRET'")
    history.add("CREATE TEMP TABLE w AS SELECT x, y FROM a", [table("A", "X Y")], [written("W", X="A.X", Y="A.Y")])
    history.add(
        "INSERT INTO t (c) SELECT md5(x) FROM w WHERE y = 'SECRET'",
        [table("W", "X Y")],
        [written("T", C="W.X")],
        rows_inserted=9,
    )
    history.add(
        "INSERT INTO u (c) SELECT x FROM v",
        [table("V", "X", "View")],
        [written("U", C="V.X")],
        lasts=timedelta(hours=6),
    )
    history.add(None, [table("B", "P")], [written("N", C="B.P")], in_history=False)
    history.add(
        "INSERT INTO t (c) SELECT p FROM b", execution_status="FAIL", error_message="Value 'SECRET' is not recognized"
    )
    history.add("SELECT * FROM b", [table("B", "P Q")], user_name="KIM", session_id=5)
    history.add("SELECT p FROM b", [table("B", "P")], query_tag="lineage-harvester")
    place = {
        "table_catalog_name": "DB",
        "table_schema_name": "S",
        "table_name": "A",
        "pipe_name": "P",
        "status": "Loaded",
    }
    history["copy_history"].append(
        place
        | {
            "file_name": "SECRET.csv",
            "stage_location": "s3://lake/in/",
            "last_load_time": history.tick()[1],
            "row_count": 3,
        }
    )
    return history


def databricks_night():
    history = DatabricksHistory()
    history.define("a", "X y")
    history.define("v_a", "X", sql="SELECT x FROM db.s.a WHERE y = 'SECRET'")
    history["jobs"].append({"job_id": "7", "workspace_id": "1", "name": "nightly", "change_time": START})
    job = {"entity_type": "JOB", "entity_id": "7", "entity_metadata": {"job_info": {"job_id": "7", "job_run_id": "70"}}}
    history.add(
        "INSERT INTO t (c) SELECT md5(x) FROM a WHERE y = 'SECRET'", ("a", "t", "X", "c"), statement={"written_rows": 9}
    )
    history.add(
        "INSERT INTO u (c) SELECT x FROM v_a",
        ("v_a", "u", "X", "c"),
        ("a", "u", {"direct_access": False}),
        lasts=timedelta(hours=6),
    )
    history.add(None, ("b", "n", "p", "c"), ("a", "m", "y", "c"), **job)
    history.add(
        "INSERT INTO db.s.t (c) SELECT p FROM db.s.b",
        statement={"execution_status": "FAILED", "error_message": "'SECRET'"},
    )
    history.add("SELECT * FROM b", ("b", None, "p", None), ("b", None, "q", None), statement={"executed_by": "kim"})
    history.add("SELECT p FROM b", ("b", None), statement={"query_tags": {"application": "lineage-harvester"}})
    return history


NIGHTS = {"snowflake": snowflake_night, "databricks": databricks_night}
