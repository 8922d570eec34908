"""The Databricks source, which joins lineage rows with the query history into executions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from harvester.sources import DEFINITION, FAILED, RETRACTION, SUCCESS, UNKNOWN, Definition, Execution
from harvester.sources.lineage import Name
from harvester.sources.times import HOUR
from harvester_connectors.databricks import lineage, objects, serverless, views
from harvester_connectors.databricks.client import DatabricksClient, DatabricksSettings
from harvester_connectors.tabular import cells
from harvester_connectors.warehouse.client import OUR_TAG, Client, Query
from harvester_connectors.warehouse.export import is_part, names_view
from harvester_connectors.warehouse.groups import Groups
from harvester_connectors.warehouse.source import WarehouseSource
from harvester_connectors.warehouse.views import Fetch, Row, SystemView

_STATUSES = {"FINISHED": SUCCESS, "FAILED": FAILED, "CANCELED": FAILED, "CANCELLED": FAILED}
_ENTITIES = {"JOB": "job", "PIPELINE": "pipeline", "NOTEBOOK": "notebook", "DBSQL_QUERY": "query"}
_CONSUMERS = {
    "dashboard_id": "dashboard",
    "legacy_dashboard_id": "dashboard",
    "alert_id": "alert",
    "genie_space_id": "genie",
    "sql_query_id": "query",
    "notebook_id": "notebook",
}
_LOADS = ("INSERT", "MERGE", "COPY")
_NO_EVENT = views.TABLE_LINEAGE.row_type()
_NO_STATEMENT = views.HISTORY.row_type()
_BUILT_IN = ("system", "hive_metastore", "samples")
_DAY = timedelta(days=1)


class DatabricksSource(WarehouseSource[DatabricksSettings]):
    """The source that reads Unity Catalog's system tables."""

    settings_type = DatabricksSettings
    dialect = "databricks"
    history = (views.TABLE_LINEAGE, views.COLUMN_LINEAGE, views.HISTORY, views.JOBS, views.PIPELINES)
    objects = (views.TABLES, views.COLUMNS, views.VIEWS, *views.TAGS)
    windowed = (views.TABLE_LINEAGE, views.COLUMN_LINEAGE, views.HISTORY)
    latency = HOUR

    def __init__(self, settings: DatabricksSettings, cursor: bytes | None) -> None:
        super().__init__(settings, cursor)
        self._names: dict[tuple[str, str | None, str], str] | None = None
        self._reports = lineage.ReportCache({})
        self._joins_history = False
        self._locations: dict[Name, Name] | None = None

    @staticmethod
    def fit(name: str, head: bytes) -> int:
        is_own_history = names_view(views.HISTORY, name) and re.search(rb"(?i)statement[ _]?text", head)
        is_lineage = names_view(views.TABLE_LINEAGE, name) or names_view(views.COLUMN_LINEAGE, name)
        return 3 if is_own_history or is_lineage or (is_part(name) and b"source_table_full_name" in head.lower()) else 0

    @property
    def namespace(self) -> str | None:
        return self.settings.namespace or (f"unitycatalog://{self.settings.hostname}" if self.settings.host else None)

    def new_client(self) -> Client:
        return DatabricksClient(self.settings)

    def query(self, view: SystemView, start: datetime, end: datetime) -> Query:
        tables = {one.name: self.settings.table(one) for one in (views.TABLE_LINEAGE, views.HISTORY)}
        with_history = views.WITH_HISTORY.format_map(tables) if self._joins_history else ""
        condition = views.CONDITIONS.get(view, "TRUE").format(with_history=with_history, **tables)
        values = self.bounds(start, end)
        dates = {"first_date": (values["earliest"] - _DAY).date(), "last_date": (end + _DAY).date()}
        used: dict[str, Any] = {name: value for name, value in (values | dates).items() if f":{name}" in condition}
        return f"SELECT {view.select()} FROM {self.settings.table(view)} WHERE {condition}", used

    def gather(self, fetch: Fetch, groups: Groups) -> None:
        if self._locations is None:
            self._locations = objects.locations(fetch) if self.settings.catalog else {}
            self._reports = lineage.ReportCache(self._locations)
        if self._names is None:
            self._names = {
                (kind, row.workspace_id, getattr(row, f"{kind}_id")): row.name
                for kind, view in (("job", views.JOBS), ("pipeline", views.PIPELINES))
                for row in sorted(fetch(view), key=lambda row: row.change_time or 0)
            }
        matcher = serverless.Matcher()

        def statement_key(row: Row) -> str:
            if row.query_source:
                matcher.add_statement(row, _ids(row.query_source))
            return str(row.statement_id or "")

        groups.add(views.HISTORY, fetch(views.HISTORY), statement_key)
        self._joins_history = not self.lacks(views.HISTORY)
        # Column rows without a statement find their run by event id or, failing that, by entity run and edge.
        owners: dict[tuple[str | None, ...], str] = {}

        def table_key(row: Row) -> str:
            if key := row.statement_id:
                matcher.add_link(key)
            else:
                key, edge = _event_id(row), views.TABLE_LINEAGE.unpacked(row)
                owners[(key,)] = owners[_edge(row, edge)] = key
                matcher.add_event(key, row, edge, _entity_ids(row))
            return str(key)

        def column_key(row: Row) -> str | None:
            key = row.statement_id or owners.get((_event_id(row),))
            return key or owners.get(_edge(row, views.COLUMN_LINEAGE.unpacked(row)))

        groups.add(views.TABLE_LINEAGE, fetch(views.TABLE_LINEAGE), table_key)
        groups.add(views.COLUMN_LINEAGE, fetch(views.COLUMN_LINEAGE), column_key)
        groups.move(matcher.owners())

    def executions(self, groups: Groups) -> Iterator[Execution]:
        for id_, (tables, columns, statements) in groups.joined(*self.windowed):
            if (statements or tables) and (self.export or self._is_in_window(statements, tables)):
                yield from self._run(id_, statements, tables, columns if tables else ())

    def describe(self, fetch: Fetch) -> list[Definition]:
        found = objects.describe(fetch)
        hidden = self._reports.catalogs.difference(_BUILT_IN, (definition.database for definition in found))
        if hidden and not self.export and not self.lacks(views.TABLES):
            self.notices.append(
                f"the principal sees no table of these catalogs, so they lack columns, owners and tags: "
                f"{', '.join(sorted(hidden))}. Grant it BROWSE on each."
            )
        return found

    def _is_in_window(self, statements: Sequence[Row], tables: Sequence[Row]) -> bool:
        """False for what was fetched only as a possible partner. Its own window reads it with all of its rows."""
        start, end = self.window
        if start is None or end is None or any(row.statement_id for row in tables):
            return True
        times = [row.end_time for row in statements] or [row.event_time for row in tables]
        return any(time is None or start <= time < end for time in times)

    def _run(
        self, id_: str, statements: Sequence[Row], tables: Sequence[Row], columns: Sequence[Row]
    ) -> Iterator[Execution]:
        statement, first = statements[0] if statements else _NO_STATEMENT, (tables or statements)[0]
        event = tables[0] if tables else _NO_EVENT
        time = statement.start_time or min((row.event_time for row in tables if row.event_time), default=None)
        if not id_ or not time:
            self.unreadable(first.file, first.line, "it has no id, or no time")
            return
        status = _STATUSES.get((statement.execution_status or "").upper(), UNKNOWN)
        tags = statement.query_tags
        if OUR_TAG in (tags or "") or (statements and status == UNKNOWN and not statement.end_time):
            return
        sql, verb = statement.statement_text, (statement.statement_type or "").upper()
        if sql and sql[:11].lower() == "<redacted>":
            sql = None
            self.notices.append(
                "statement text is redacted, so edges have no expressions or filters. "
                "Add the principal to the account group databricks_pii_access."
            )
        ids = _ids(statement.query_source)
        if sql and ids and not serverless.is_sql(sql):
            sql = None
        reports = self._reports.of(tables, columns, verb, has_text=bool(sql), failed=status == FAILED)
        yield from _retractions(id_, time, tables, has_statement=bool(statements))
        if reports.views:
            # This goes by the event, which is the same whether or not the statement is known yet.
            key, at = min((_event_id(row), row.event_time or time) for row in tables)
            yield Execution(f"{key} views", at, DEFINITION, session="catalog", reported=reports.views)
        job, parent = self._job(first.workspace_id, ids | _entity_ids(event))
        # Every statement has a count, but 0 means something only for one that loads a table.
        is_load = verb in _LOADS or (verb in lineage.CREATES and reports.has_reads)
        written = statement.written_rows
        yield Execution(
            id_,
            time,
            sql=sql,
            session=statement.session_id or event.entity_run_id,
            user=statement.executed_by or event.created_by,
            application=statement.client_application,
            status=status,
            ended_at=statement.end_time,
            file=first.file,
            line=first.line,
            error=statement.error_message,
            tag=tags,
            job=job,
            parent_id=parent,
            parent_job=parent and job,
            rows_written=written if written or (is_load and status == SUCCESS) else None,
            reported=reports.run,
        )

    def _job(self, workspace: str | None, ids: dict[str, str]) -> tuple[str | None, str | None]:
        """The job's name, and the id of its run if it has runs. A job that runs a notebook is the job."""
        if not ids:
            return None, None
        for kind, run in (("job", "job_run_id"), ("pipeline", "update_id")):
            if id_ := ids.get(f"{kind}_id"):
                name = (self._names or {}).get((kind, workspace, id_)) or id_
                return f"{kind}.{name}", f"{kind} run {workspace} {ids[run]}" if run in ids else None
        return next((f"{kind}.{ids[key]}" for key, kind in _CONSUMERS.items() if key in ids), None), None


def _retractions(id_: str, time: int, tables: Sequence[Row], *, has_statement: bool) -> Iterable[Execution]:
    """Retracts the runs that an earlier harvest may have made of only some of a statement's rows."""
    found = {}
    for row in tables:
        # It may have taken another time for the run's.
        if (at := row.event_time) and at != time:
            found[id_, at] = Execution(id_, at, RETRACTION)
        # Or it had the events of a serverless statement, and not yet the statement.
        if at and has_statement and not row.statement_id:
            found[_event_id(row), at] = Execution(_event_id(row), at, RETRACTION)
    return found.values()


@lru_cache(maxsize=4096)
def _ids(text: str | None) -> dict[str, str]:
    """The ids of the job, pipeline, notebook or dashboard, and of its run, in `query_source` or `entity_metadata`."""
    source, ids = None, dict[str, str]()
    with suppress(ValueError):
        source = cells.nested(text)
    for key, value in (source if isinstance(source, dict) else {}).items():
        inner = value if isinstance(value, dict) else {key: value}
        ids |= {name.removeprefix("dlt_"): str(id_) for name, id_ in inner.items() if id_}
    return ids


def _entity_ids(row: Row) -> dict[str, str]:
    """Those ids for a lineage row. An old one has only its entity's type and id."""
    ids, entity = _ids(row.entity_metadata), row.entity_type
    if row.entity_id and entity:
        ids = dict(ids)
        kind = "dashboard" if "DASHBOARD" in entity else _ENTITIES.get(entity, entity.lower())
        ids.setdefault("sql_query_id" if kind == "query" else f"{kind}_id", row.entity_id)
        if row.entity_run_id and kind in ("job", "pipeline"):
            ids.setdefault("job_run_id" if kind == "job" else "update_id", row.entity_run_id)
    return ids


def _event_id(row: Row) -> str:
    """Old rows have no event id. Those of one entity's run at one instant are taken together."""
    return f"event {row.workspace_id} {row.event_id or (row.entity_run_id or '') + str(row.event_time)}"


def _edge(row: Row, edge: Row) -> tuple[str | None, ...]:
    sides = (
        getattr(edge, f"{side}_{part}")
        for side in ("source", "target")
        for part in ("table_full_name", "table_name", "path")
    )
    return (row.workspace_id, row.entity_run_id, *sides)
