"""The store's answers: current edges, and runs with their lineage."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from harvester.model.batches import TIME, to_values
from harvester.model.lineage import Edge, Link, merge, to_edge
from harvester.model.times import day_of
from harvester.store.store import Store
from harvester.store.tables import EDGES, LINEAGE, RUNS, SCHEMAS, VERSIONS

Row: TypeAlias = dict[str, Any]

_ROWS_AT_ONCE = 20_000


def rows_of(table: pa.Table) -> Iterator[Row]:
    for batch in table.to_batches(_ROWS_AT_ONCE):
        for values in zip(*map(to_values, batch.columns), strict=True):
            yield dict(zip(table.column_names, values, strict=True))


def among(table: pa.Table, column: str, values: Iterable[str]) -> pa.Table:
    return table.filter(pc.is_in(table[column], pa.array(list(values), pa.string())))


def versions(store: Store, as_of: int | None = None) -> list[Row]:
    """The version in force of each dataset that exists."""
    table = store.read(VERSIONS)
    if as_of is not None:
        table = table.filter(pc.less_equal(table["valid_from"], pa.scalar(as_of, TIME)))
    table = table.sort_by("sequence")
    keys = table.select(["source", "namespace", "dataset"]).append_column("row", pa.arange(0, table.num_rows))
    latest = table.take(keys.group_by(keys.column_names[:3]).aggregate([("row", "max")])["row_max"])
    return [*rows_of(latest.filter(pc.invert(latest["dropped"])))]


def edge_sets(store: Store, ids: Iterable[str]) -> dict[str, list[Edge]]:
    wanted = list(ids)
    found: dict[str, list[Edge]] = defaultdict(list)
    for file in store.files(EDGES):
        table = among(store.read_file(file), "edge_set_id", wanted)
        for id_, *fields in zip(*map(to_values, table.columns), strict=True):
            found[id_].append(Edge(*fields))
    return found


def current_edges(store: Store, as_of: int | None = None) -> Iterator[Edge]:
    by_target: dict[tuple[str, str], list[str]] = defaultdict(list)
    for version in versions(store, as_of):
        by_target[version["dataset"], version["namespace"]] += version["edge_set_ids"]
    sets = edge_sets(store, (id_ for ids in by_target.values() for id_ in ids))
    for (dataset, namespace), ids in sorted(by_target.items()):
        edges = [edge for id_ in ids for edge in sets[id_]]
        if len(ids) > 1:
            edges = [to_edge(link, (namespace, dataset), namespace) for link in merge(map(_to_link, edges))]
        yield from edges


def _to_link(edge: Edge) -> Link:
    source = (edge.source_namespace, edge.source_dataset)
    return Link(source, edge.source_column, edge.target_column, *astuple(edge)[7:])


class RunFilter(NamedTuple):
    since: int | None = None
    until: int | None = None
    source: str | None = None


def run_tables(store: Store, wanted: RunFilter) -> Iterator[pa.Table]:
    """A day at a time, in time order."""
    by_day = defaultdict(list)
    first, last = (None if time is None else day_of(time) for time in (wanted.since, wanted.until))
    for file in store.files(RUNS, wanted.source):
        if file.date and (first or file.date) <= file.date <= (last or file.date):
            by_day[file.date].append(file)
    for day in sorted(by_day):
        table = store.read(RUNS, by_day[day])
        for bound, compare in ((wanted.since, pc.greater_equal), (wanted.until, pc.less)):
            if bound is not None:
                table = table.filter(compare(table["started_at"], pa.scalar(bound, TIME)))
        yield table.sort_by([(name, "ascending") for name in ("started_at", "source", "sequence", "part")])


def runs(store: Store, wanted: RunFilter) -> Iterator[tuple[Row, Row]]:
    """Each run, with its lineage."""
    everything = store.read(LINEAGE)
    for table in run_tables(store, wanted):
        used = among(everything, "lineage_id", pc.unique(table["lineage_id"]).to_pylist())
        lineage = {row["lineage_id"]: row for row in rows_of(used)}
        for run in rows_of(table):
            yield run, lineage[run["lineage_id"]]


def schemas(store: Store) -> dict[str, Row]:
    return {row["schema_id"]: row for row in rows_of(store.read(SCHEMAS))}
