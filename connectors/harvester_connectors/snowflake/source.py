"""The Snowflake source, which joins QUERY_HISTORY with ACCESS_HISTORY into executions."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from operator import attrgetter

from harvester.sources import DEFINITION, FAILED, RETRACTION, SUCCESS, Definition, Execution, Finding
from harvester.sources.doctor import OK, WARNING
from harvester.sources.lineage import OWN, content_id, storage_name, without_secrets
from harvester.sources.reports import Report, ReportedEdge, ReportedRead, ReportedWrite
from harvester.sources.times import HOUR, moment
from harvester_connectors.snowflake import access, objects, views
from harvester_connectors.snowflake.client import SnowflakeClient, SnowflakeSettings
from harvester_connectors.warehouse.client import OUR_TAG, Client, Query
from harvester_connectors.warehouse.export import is_part, names_view
from harvester_connectors.warehouse.groups import Groups
from harvester_connectors.warehouse.source import WarehouseSource
from harvester_connectors.warehouse.views import Fetch, Row, SystemView

_LONGEST_TEXT = 100_000
_LOAD_LATENCY = timedelta(days=2)
_NO_QUERY, _NO_ACCESS = views.QUERIES.row_type(), views.ACCESS.row_type()
_COUNTS = attrgetter(*views.QUERIES.counts)
_LOADS = ("INSERT", "MERGE", "COPY", "CREATE_TABLE_AS_SELECT")
"""Every statement has counts, but 0 means something only for these."""
_TOUCHES_TABLES = ("INSERT", "MERGE", "UPDATE", "DELETE", "CREATE_TABLE_AS_SELECT")
_BY_PRIVILEGE = {
    views.LOADS: ("Snowpipe loads", "grant it MONITOR on the pipes and REFERENCES on their tables"),
    views.TAGS: ("tags", "grant it REFERENCES on the tagged tables, and USAGE on their schemas and databases"),
}


class SnowflakeSource(WarehouseSource[SnowflakeSettings]):
    """The source that reads Snowflake's ACCOUNT_USAGE views."""

    settings_type = SnowflakeSettings
    dialect = "snowflake"
    objects = (views.TABLES, views.COLUMNS, views.VIEWS, views.TAGS, views.DEPENDENCIES)
    windowed = (views.QUERIES, views.ACCESS, views.TASKS, views.LOADS)
    latency = 3 * HOUR

    def __init__(self, settings: SnowflakeSettings, cursor: bytes | None) -> None:
        super().__init__(settings, cursor)
        self.history = tuple(view for view in self.windowed if settings.access_history or view != views.ACCESS)
        self._tasks: dict[str, str] = {}
        self._reports = access.ReportCache()
        self._has_writes = self._has_accesses = False

    @staticmethod
    def fit(name: str, head: bytes) -> int:
        is_own_history = names_view(views.QUERIES, name) and re.search(rb"(?is)^PAR1|\bquery[ _]?id\b", head)
        is_access_part = is_part(name) and b"direct_objects_accessed" in head.lower()
        return 3 if is_own_history or is_access_part or names_view(views.ACCESS, name) else 0

    @property
    def namespace(self) -> str | None:
        """An account locator gains its region and cloud, as in OpenLineage's own clients."""
        if self.settings.namespace or not self.settings.account:
            return self.settings.namespace
        first, *rest = self.settings.account.removesuffix(".snowflakecomputing.com").split(".")
        if "-" in first:
            return f"snowflake://{first}"
        region, *cloud = rest or ["us-west-1"]
        return "snowflake://" + ".".join([first, region, *(cloud or ["aws"])])

    def new_client(self) -> Client:
        return SnowflakeClient(self.settings)

    def query(self, view: SystemView, start: datetime, end: datetime) -> Query:
        times = self.bounds(start, end)
        resumes = start == moment(self.harvest_start) and self.state.reached
        times["loads_start"] = start - _LOAD_LATENCY if resumes else start
        condition = views.CONDITIONS[view].format_map({name: f"TO_TIMESTAMP_LTZ(%({name})s)" for name in times})
        used = {name: time.isoformat() for name, time in times.items() if f"%({name})s" in condition}
        return f"SELECT {view.select()} FROM {views.SCHEMA}.{view.name} WHERE {condition}", used

    def gather(self, fetch: Fetch, groups: Groups) -> None:
        # If an optional view fails the window is read again, so the costly views come last.
        for view in reversed(self.history):
            if view == views.TASKS:
                self._tasks = {
                    row.query_id: ".".join(filter(None, ("task", row.database_name, row.schema_name, row.name)))
                    for row in fetch(view)
                }
            elif view == views.LOADS:
                groups.add(view, (row for row in fetch(view) if row.pipe_name), _load_id)
            else:
                groups.add(view, fetch(view), lambda row: row.query_id or "")

    def executions(self, groups: Groups) -> Iterator[Execution]:
        for id_, (queries, accesses, loads) in groups.joined(views.QUERIES, views.ACCESS, views.LOADS):
            yield from self._load(id_, loads[0]) if loads else self._statement(id_, queries, accesses)
        if self._has_writes and not self._has_accesses and views.ACCESS in self.history and not self.export:
            self.notices.append(
                "statements wrote tables, but ACCESS_HISTORY has no rows for them, so only their text is used. "
                "It needs Enterprise Edition, and lags by up to three hours. "
                "On Standard Edition, set access_history = false."
            )

    def describe(self, fetch: Fetch) -> list[Definition]:
        return objects.describe(fetch)

    def check(self) -> Iterator[Finding]:
        denied = set()
        for finding in super().check():
            denied.update([finding.subject] if finding.verdict != OK else [])
            yield finding
        for view, (what, grant) in _BY_PRIVILEGE.items():
            is_read = view in self.history or self.settings.catalog
            if not self.export and is_read and view.name not in denied and not self.has_rows(view):
                detail = f"it is empty, but shows only objects that the role may see. If you have {what}, {grant}."
                yield Finding(f"rows of {view.name}", WARNING, detail)

    def _statement(self, id_: str, queries: Sequence[Row], accesses: Sequence[Row]) -> Iterator[Execution]:
        query, first = queries[0] if queries else _NO_QUERY, (accesses or queries)[0]
        accessed = accesses[0] if accesses else _NO_ACCESS
        time = query.start_time or accessed.query_start_time
        if not id_ or not time:
            self.unreadable(first.file, first.line, "it has no query_id, or no start time")
            return
        kind, status = (query.query_type or "").upper(), (query.execution_status or SUCCESS).lower()
        if query.query_tag == OUR_TAG or status in ("running", "queued"):
            return
        sql, succeeded = query.query_text, status == SUCCESS
        self._has_writes = self._has_writes or (succeeded and kind in _TOUCHES_TABLES)
        self._has_accesses = self._has_accesses or bool(accesses)
        # Text that was cut may still parse, wrongly.
        is_missing = not sql or len(sql) >= _LONGEST_TEXT - 10 or sql[:9].lower() == "<redacted"
        if is_missing or kind == access.SCRIPT or kind.startswith(access.REFRESH):
            sql = None
        reports = self._reports.of(query, accesses, kind, text_missing=is_missing and succeeded)
        if reports.is_broken:
            self.unreadable(first.file or views.ACCESS.name, first.line, "one of its lists of objects is not JSON")
        if (other := accessed.query_start_time or time) != time:
            yield Execution(id_, other, RETRACTION)
        if reports.streams:
            yield Execution(f"{id_} streams", time, DEFINITION, session="catalog", reported=reports.streams)
        root = accessed.root_query_id or id_
        task, caller = self._tasks.get(root), accessed.parent_query_id
        counts = _COUNTS(query)
        has_count = any(counts) or (0 in counts and succeeded and kind in _LOADS)
        yield Execution(
            id_,
            time,
            sql=sql,
            session=query.session_id,
            user=query.user_name or first.user_name,
            database=_stored(query.database_name),
            schema=_stored(query.schema_name),
            status=SUCCESS if succeeded else FAILED,
            ended_at=query.end_time,
            file=first.file,
            line=first.line,
            error=query.error_message,
            tag=query.query_tag,
            job=task,
            parent_id=caller or (f"task run {id_}" if task else None),
            parent_job=task if not caller else None,
            traced=True,
            rows_written=sum(filter(None, counts)) if has_count else None,
            reported=reports.query,
        )

    def _load(self, id_: str, row: Row) -> Iterator[Execution]:
        """Snowpipe has no query. Each file that it loads is a run."""
        target = (OWN, row.table_catalog_name, row.table_schema_name, row.table_name)
        status = (row.status or "loaded").lower()
        if None in target or not row.last_load_time or not row.stage_location:
            self.unreadable(row.file, row.line, "it lacks its table, its location or its time")
        elif "skipped" not in status and "progress" not in status:
            source = storage_name(without_secrets(row.stage_location))
            home = (row.pipe_catalog_name, row.pipe_schema_name)
            yield Execution(
                id_,
                row.last_load_time,
                session="snowpipe",
                status=FAILED if "failed" in status else SUCCESS,
                job=".".join(["pipe", *(home if all(home) else target[1:3]), row.pipe_name]),
                rows_written=row.row_count,
                reported=Report(
                    "COPY", (ReportedRead(source),), (ReportedWrite(target, (ReportedEdge(source),)),)
                ).encode(),
            )


@lru_cache(maxsize=1000)
def _stored(name: str | None) -> str | None:
    """The history has names as they are stored, so one in lower case was quoted."""
    return name if not name or name == name.upper() else f'"{name}"'


def _load_id(row: Row) -> str:
    return f"load {content_id([row.pipe_name, row.table_name, row.file_name, row.last_load_time])}"
