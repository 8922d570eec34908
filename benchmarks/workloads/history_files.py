"""Writes the warehouse history as a Snowflake export, a Databricks export or a Postgres log, in files of a day."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import orjson

from benchmarks.workloads.history import DATABASE, DAYS, Executed, History

KINDS = ("snowflake", "databricks", "postgres")

Rows = Iterator[tuple[str, dict[str, Any]]]
"""Each row with the pattern of its file's name."""

_ERROR = "canceling statement due to statement timeout"
_DURATION = timedelta(milliseconds=400)


def write_history(folder: Path, kind: str, total: int, days: int = DAYS) -> Path:
    rows_of = {"snowflake": _snowflake, "databricks": _databricks, "postgres": _postgres}[kind]
    folder.mkdir(parents=True)
    for day, executed in enumerate(History(kind, total, days).days()):
        lines = defaultdict(list)
        for number, one in enumerate(executed):
            for name, row in rows_of(f"01b2{day:04x}-{number:08x}-7a1c", one):
                lines[name].append(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        for name, held in lines.items():
            (folder / name.format(executed[0].time.date())).write_bytes(b"".join(held))
    return folder


def _snowflake(id_: str, one: Executed) -> Rows:
    def table(name: str, **more: object) -> dict[str, object]:
        return {"objectDomain": "Table", "objectName": f"{DATABASE}.{name}".upper(), **more}

    statement = one.statement
    start, end = (f"{time.isoformat(' ', 'milliseconds')[:23]} +0000" for time in (one.time, one.time + _DURATION))
    query = {
        "QUERY_ID": id_,
        "QUERY_TEXT": statement.sql,
        "DATABASE_NAME": DATABASE.upper(),
        "SCHEMA_NAME": "PUBLIC",
        "SESSION_ID": one.session,
        "USER_NAME": one.user.upper(),
        "QUERY_TAG": "",
        "EXECUTION_STATUS": "FAIL" if one.failed else "SUCCESS",
        "ERROR_MESSAGE": _ERROR if one.failed else None,
        "START_TIME": start,
        "END_TIME": end,
    }
    yield "query_history_{}.jsonl", query
    if (statement.reads or statement.target) and not one.failed:
        read = [
            table(name, columns=[{"columnName": c.upper()} for c in used]) for name, used in statement.reads.items()
        ]
        written = [
            {"columnName": column.upper(), "directSources": [table(source, columnName=origin.upper())]}
            for column, (source, origin) in statement.flows.items()
        ]
        access = {
            "QUERY_ID": id_,
            "QUERY_START_TIME": start,
            "USER_NAME": one.user.upper(),
            "DIRECT_OBJECTS_ACCESSED": read,
            "BASE_OBJECTS_ACCESSED": read,
            "OBJECTS_MODIFIED": [table(statement.target, columns=written)] if statement.target else [],
        }
        yield "access_history_{}.jsonl", access


def _databricks(id_: str, one: Executed) -> Rows:
    def side(which: str, name: str) -> dict[str, str]:
        parts = zip(("catalog", "schema", "name"), (DATABASE, *name.split(".")), strict=True)
        named = {f"{which}_table_{part}": value for part, value in parts}
        return named | {f"{which}_table_full_name": f"{DATABASE}.{name}", f"{which}_type": "TABLE"}

    statement = one.statement
    start, end = (f"{time.isoformat(timespec='milliseconds')[:23]}Z" for time in (one.time, one.time + _DURATION))
    query = {
        "statement_id": id_,
        "workspace_id": "1",
        "session_id": f"s{one.session}",
        "executed_by": one.user,
        "statement_text": statement.sql,
        "execution_status": "FAILED" if one.failed else "FINISHED",
        "error_message": _ERROR if one.failed else None,
        "start_time": start,
        "end_time": end,
    }
    yield "history_{}.jsonl", query
    if one.failed:
        return
    event = {"workspace_id": "1", "event_id": f"e{id_}", "event_time": end, "statement_id": id_}
    event |= {"created_by": one.user} | (side("target", statement.target) if statement.target else {})
    if statement.target and not statement.reads:
        yield "table_lineage_{}.jsonl", event | {"source_path": statement.sql.split("'")[1], "source_type": "PATH"}
    for name, used in statement.reads.items():
        yield "table_lineage_{}.jsonl", event | side("source", name)
        for column in () if statement.target else used:
            yield "column_lineage_{}.jsonl", event | side("source", name) | {"source_column_name": column}
    for column, (source, origin) in statement.flows.items():
        columns = {"source_column_name": origin, "target_column_name": column}
        yield "column_lineage_{}.jsonl", event | side("source", source) | columns


def _postgres(_: str, one: Executed) -> Rows:
    record = {
        "timestamp": f"{one.time.isoformat(' ', 'milliseconds')[:23]} UTC",
        "user": one.user,
        "dbname": DATABASE,
        "pid": one.session,
        "session_id": f"6955b900.{one.session:x}",
        "error_severity": "LOG",
        "message": f"statement: {one.statement.sql}",
        "backend_type": "client backend",
    }
    yield "postgresql-{}.json", record
    if one.failed:
        failure = {"error_severity": "ERROR", "message": _ERROR, "statement": one.statement.sql}
        yield "postgresql-{}.json", record | failure
