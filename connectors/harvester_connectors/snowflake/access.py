"""ACCESS_HISTORY's arrays as a report. Any key may be missing, and any part truncated."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from harvester.sources.lineage import OWN, Name, storage_name, without_secrets
from harvester.sources.reports import Report, ReportedDdl, ReportedEdge, ReportedRead, ReportedWrite
from harvester_connectors.snowflake import views
from harvester_connectors.tabular import cells
from harvester_connectors.warehouse.behind import inferred_sources
from harvester_connectors.warehouse.views import Row

Element = dict[str, Any]

REFRESH, SCRIPT = "REFRESH_DYNAMIC_TABLE", "MULTI_STATEMENT"
"""Query types whose text is not used. A refresh's lineage is its table's, and a script's parts have own rows."""

_PART = re.compile(r'"((?:[^"]|"")*)"|([^.]+)')
_NOT_RELATIONS = ("function", "procedure", "policy", "tag", "sequence", "task", "pipe", "role", "user", "warehouse")
_CONTAINERS = {"schema": 2, "database": 1}
_MOST_REMEMBERED = 50_000_000
"""Characters of arrays."""
_ARRAYS = attrgetter(*views.ACCESS.verbatim)
_VERBS = ("create", "replace", "drop", "undrop", "refresh")


def _parts(text: str) -> tuple[str, ...]:
    return tuple(quoted.replace('""', '"') or plain for quoted, plain in _PART.findall(text))


def _domain(element: Element) -> str:
    return str(element.get("objectDomain") or "").lower().replace("_", " ")


def _plain(value: object) -> Any:
    """The old shape of the DDL column wraps each value."""
    return value.get("value") if isinstance(value, dict) else value


def _elements(value: object) -> list[Element]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


class _Reader:
    def __init__(self, database: str | None, schema: str | None) -> None:
        self.defaults = (database, schema)
        self.objects_truncated = False
        self.columns_truncated = False

    def names(self, element: Element) -> list[Name]:
        """No name for a sentinel, a function or an internal object, and several for a list of locations."""
        if found := element.get("locations") or element.get("location"):
            return [storage_name(without_secrets(str(url))) for url in (found if isinstance(found, list) else [found])]
        domain, text = _domain(element), str(element.get("objectName") or "")
        if domain.endswith(_NOT_RELATIONS) or domain == "file format":
            return []
        parts = _parts(text)
        is_sentinel = str(element.get("objectId")) == "-1" or domain == "truncated"
        if is_sentinel or not parts or parts[-1].startswith("$SYS_VIEW"):
            self.objects_truncated = True
            return []
        if domain == "stage":
            kind = str(element.get("stageKind") or "").lower()
            parts = ("~",) if kind == "user" else (*parts[:-1], ("@%" if kind == "table" else "@") + parts[-1])
        missing = self.defaults[: max(_CONTAINERS.get(domain, 3) - len(parts), 0)]
        if None in missing:
            self.objects_truncated = True
            return []
        return [(OWN, *filter(None, missing), *parts)]

    def columns(self, element: Element) -> Iterator[tuple[str, Element]]:
        for column in _elements(element.get("columns")):
            if str(column.get("columnId")) == "-1":
                self.columns_truncated = True
            elif column.get("columnName"):
                yield str(column["columnName"]), column

    def used(self, elements: list[Element]) -> tuple[ReportedRead, ...]:
        found: dict[Name, set[str]] = {}
        for element in elements:
            for name in self.names(element):
                found.setdefault(name, set()).update(column for column, _ in self.columns(element))
        return tuple(ReportedRead(name, tuple(sorted(found[name]))) for name in sorted(found))

    def written(self, elements: list[Element], sources: str = "direct") -> tuple[ReportedWrite, ...]:
        found: dict[Name, set[ReportedEdge]] = {}
        for element in elements:
            flows = {
                ReportedEdge(name, str(source["columnName"]), column)
                if source.get("columnName")
                else ReportedEdge(name)
                for column, detail in self.columns(element)
                for source in _elements(detail.get(f"{sources}Sources") or detail.get(f"{sources}SourceColumns"))
                for name in self.names(source)
            }
            for name in self.names(element):
                found.setdefault(name, set()).update(flows)
        return tuple(ReportedWrite(name, tuple(sorted(found[name]))) for name in sorted(found))

    def changed(self, ddl: Element) -> Iterator[ReportedDdl]:
        domain, operation = _domain(ddl), str(ddl.get("operationType") or "").lower()
        if not domain.endswith(("table", "view", "stream", "stage", *_CONTAINERS)):
            return
        properties = next(iter(_elements(ddl.get("properties"))), {})
        for name in self.names(ddl):
            if other := _plain(properties.get("swapTargetName")):
                # A swap comes as two mirrored rows, which sorting makes one.
                for second in self.names({"objectDomain": domain, "objectName": other}):
                    yield ReportedDdl("swap", min(name, second), max(name, second))
            elif operation == "alter" and (other := _plain(properties.get("objectName"))):
                yield from (
                    ReportedDdl("rename", name, new)
                    for new in self.names({"objectDomain": domain, "objectName": other})
                )
            elif operation in _VERBS:
                yield ReportedDdl(operation, name, (), domain, _defined_columns(properties.get("columns")))


def _defined_columns(columns: object) -> tuple[tuple[str, str], ...]:
    """In the order of their ids, which is the order of their definition."""
    if isinstance(columns, dict):
        columns = [{"objectName": name, **detail} for name, detail in columns.items() if isinstance(detail, dict)]
    ids = [(str(_plain(column.get("objectId"))), column.get("objectName")) for column in _elements(columns)]
    if not all(id_.isdigit() and name for id_, name in ids):
        return ()
    return tuple((str(name), "") for _, name in sorted(ids, key=lambda pair: int(pair[0])))


class Reports(NamedTuple):
    """The encoded report of one query, and one of what is behind the streams that it read."""

    query: str | None
    streams: str | None
    is_broken: bool
    """One of its arrays is not JSON."""


class ReportCache:
    """A cache of reports by their arrays, since most statements are repeats."""

    def __init__(self) -> None:
        self._known: dict[object, Reports] = {}
        self._size = 0

    def of(self, query: Row, rows: Sequence[Row], kind: str, *, text_missing: bool) -> Reports:
        """The reports of a query of this type, from all its rows in ACCESS_HISTORY."""
        key = (query.database_name, query.schema_name, kind, text_missing, *map(_ARRAYS, rows))
        if (known := self._known.get(key)) is None:
            if self._size > _MOST_REMEMBERED:
                self._known, self._size = {}, 0
            texts = [text for row in rows for text in _ARRAYS(row)]
            known = self._known[key] = _reports(texts, query, kind, text_missing=text_missing)
            self._size += sum(map(len, filter(None, texts)))
        return known


def _reports(texts: list[str | None], query: Row, kind: str, *, text_missing: bool) -> Reports:
    verb, is_broken = kind.replace("_", " ") or "UNKNOWN", False
    try:
        report, of_streams = _report(texts, query.database_name, query.schema_name, verb)
    except ValueError:
        report, of_streams, is_broken = Report(verb, objects_truncated=True), Report(), True
    if kind.startswith(REFRESH):
        targets = {written.target for written in report.writes} | {change.target for change in report.changes}
        report = Report("REFRESH", changes=tuple(ReportedDdl("refresh", name) for name in sorted(targets)))
    elif kind == SCRIPT:
        report = Report()
    else:
        report = replace(report, text_missing=text_missing)
    return Reports(report.encode(), of_streams.encode(), is_broken)


def _report(texts: list[str | None], database: str | None, schema: str | None, verb: str) -> tuple[Report, Report]:
    """`texts` has the four arrays of each row in turn. Raises ValueError if one is not JSON."""
    reader = _Reader(database, schema)
    direct, base, modified, ddl = (
        [element for text in texts[first::4] for element in _elements(cells.nested(text))] for first in range(4)
    )
    reads, writes = reader.used(direct), reader.written(modified)
    changes = tuple(sorted({change for element in ddl for change in reader.changed(element)}))
    named = {used.dataset for used in reads}
    behind = _Reader(database, schema).used(base)
    streams = {read.dataset for read in reader.used([e for e in direct if _domain(e) == "stream"])}
    bases = {used.dataset for used in behind} - named
    flows = (
        [(w.target, flow) for w in some for flow in w.flows]
        for some in (writes, _Reader(database, schema).written(modified, "base"))
    )
    of_streams = Report(writes=inferred_sources(streams, bases, *flows) if streams else ())
    report = Report(
        verb,
        reads,
        writes,
        changes,
        tuple(ReportedRead(used.dataset) for used in behind if used.dataset not in named),
        objects_truncated=reader.objects_truncated,
        columns_truncated=reader.columns_truncated,
    )
    return report, of_streams
