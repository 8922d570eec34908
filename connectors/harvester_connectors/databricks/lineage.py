"""One run's lineage rows as a report. Each row is one edge, and keeps its own target."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from harvester.sources.lineage import OWN, Name, storage_name, without_secrets
from harvester.sources.reports import Report, ReportedDdl, ReportedEdge, ReportedRead, ReportedWrite
from harvester_connectors.databricks import views
from harvester_connectors.warehouse.behind import Flow, inferred_sources
from harvester_connectors.warehouse.views import Row

CREATES = ("CREATE", "REPLACE")

_MOVES_DATA = ("INSERT", "MERGE", "UPDATE", "DELETE", "COPY", "CREATE", "REPLACE", "ALTER", "DROP", "TRUNCATE")
_PACKED = attrgetter("packed")
_VIEWS = ("VIEW", "METRIC_VIEW")
_MOST_REMEMBERED = 100_000


class Reports(NamedTuple):
    """The encoded report of what a run did, and one of what its rows show of the views that it read or made."""

    run: str | None
    views: str | None
    has_reads: bool


class ReportCache:
    """A cache of reports by their lineage rows, since most runs are repeats."""

    def __init__(self, locations: dict[Name, Name]) -> None:
        self.locations = locations
        self.catalogs: set[str] = set()
        """Those of the tables that the reports name."""
        self._known: dict[object, Reports] = {}
        self._rows = 0

    def of(self, tables: Sequence[Row], columns: Sequence[Row], verb: str, *, has_text: bool, failed: bool) -> Reports:
        key = (verb, has_text, failed, *map(_PACKED, tables), *map(_PACKED, columns))
        if (known := self._known.get(key)) is None:
            rows = [*map(views.TABLE_LINEAGE.unpacked, tables), *map(views.COLUMN_LINEAGE.unpacked, columns)]
            if self._rows > _MOST_REMEMBERED:
                self._known, self._rows = {}, 0
            known = self._known[key] = self._reports(rows, verb, has_text=has_text, failed=failed)
            self._rows += len(rows)
        return known

    def _reports(self, rows: list[Row], verb: str, *, has_text: bool, failed: bool) -> Reports:
        report, of_views = _report(rows, self.locations), _of_views(rows, self.locations)
        if verb in CREATES and not report.writes and (definition := _as_definition(of_views)):
            report, of_views = definition, Report()
        touched = [*(read.dataset for read in report.reads), *(write.target for write in report.writes)]
        self.catalogs.update(name[1] for name in touched if name[0] == OWN and len(name) > 3)
        matters = bool(touched) or (verb in _MOVES_DATA and not failed)
        verb = verb or ("WRITE" if report.writes else "SELECT")
        report = replace(report, verb=verb, text_missing=matters and not has_text)
        return Reports(report.encode(), None if failed else of_views.encode(), bool(report.reads))


def _as_definition(of_views: Report) -> Report | None:
    """The report of a CREATE whose rows all lead to one view. None for any other statement."""
    if len(of_views.writes) != 1:
        return None
    (view,) = of_views.writes
    if any(flow.inferred for flow in view.flows):
        return None
    reads = tuple(map(ReportedRead, sorted({flow.source for flow in view.flows})))
    return Report("", reads, (view,), (ReportedDdl("replace", view.target, kind="view"),))


def _dataset(row: Row, side: str, locations: dict[Name, Name]) -> Name | None:
    parts = [getattr(row, f"{side}_table_{part}") for part in ("catalog", "schema", "name")]
    if not all(parts) and getattr(row, f"{side}_table_full_name"):
        parts = getattr(row, f"{side}_table_full_name").replace("`", "").split(".")
    if all(parts):
        return (OWN, *map(str.lower, parts))
    if not getattr(row, f"{side}_path"):
        return None
    # A read by path is logged as such even where an external table lives.
    path = storage_name(without_secrets(getattr(row, f"{side}_path")))
    return locations.get(path, path)


def _columns(row: Row) -> tuple[str, str]:
    """A row's source column and target column. A row of `table_lineage` has neither."""
    return getattr(row, "source_column_name", None) or "", getattr(row, "target_column_name", None) or ""


def _is_indirect(row: Row) -> bool:
    return (row.direct_access or "").lower() in ("false", "0")


def _of_views(rows: list[Row], locations: dict[Name, Name]) -> Report:
    """The sources of views. Only a view's owner may see its text, so these rows are often all that there is."""
    stated: dict[Name, set[ReportedEdge]] = {}
    direct: list[Flow] = []
    indirect: list[Flow] = []
    read: set[Name] = set()
    for row in rows:
        source, target = _dataset(row, "source", locations), _dataset(row, "target", locations)
        if source is None:
            continue
        columns = _columns(row)
        edge = ReportedEdge(source, *columns) if columns[0] and columns[1] else ReportedEdge(source)
        if target and row.target_type in _VIEWS:
            if not _is_indirect(row):
                stated.setdefault(target, set()).add(edge)
        elif _is_indirect(row):
            indirect.append((target or (), edge))
        else:
            direct.append((target or (), edge))
            read.update([source] if row.source_type in _VIEWS else [])
    bases = {edge.source for _, edge in indirect} - {edge.source for found in stated.values() for edge in found}
    inferred = inferred_sources(read - stated.keys(), bases - stated.keys(), direct, indirect)
    return Report(writes=tuple(sorted([*inferred, *(ReportedWrite(v, tuple(sorted(stated[v]))) for v in stated)])))


def _report(rows: list[Row], locations: dict[Name, Name]) -> Report:
    reads: dict[Name, set[str]] = {}
    writes: dict[Name, set[ReportedEdge]] = {}
    indirect: set[Name] = set()
    for row in rows:
        source, target = _dataset(row, "source", locations), _dataset(row, "target", locations)
        # A row whose target is a view tells what the view depends on. Nothing was written.
        if _is_indirect(row) or row.target_type in _VIEWS:
            indirect.update(filter(None, [source]))
            continue
        column, written = _columns(row)
        if source:
            reads.setdefault(source, set()).update(filter(None, [column]))
        if target:
            flows = writes.setdefault(target, set())
            flows.update(
                [ReportedEdge(source, column, written) if column and written else ReportedEdge(source)]
                if source
                else []
            )
    for target, flows in writes.items():
        # A merge is logged as reading its own target. That is an edge only if a value flows.
        flows.discard(ReportedEdge(target))
    return Report(
        "",
        tuple(ReportedRead(name, tuple(sorted(reads[name]))) for name in sorted(reads)),
        tuple(ReportedWrite(name, tuple(sorted(writes[name]))) for name in sorted(writes)),
        indirect=tuple(map(ReportedRead, sorted(indirect - reads.keys()))),
    )
