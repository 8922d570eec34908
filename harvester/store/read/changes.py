"""Compares the states of datasets, for `history`, `diff` and the change feed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

import msgspec

from harvester.grouping import grouped
from harvester.model.catalog import Column
from harvester.model.lineage import Edge
from harvester.store.read.nodes import DatasetId, Ends, Node, by_name, ends_of
from harvester.store.read.snapshot import Snapshot
from harvester.store.read.versions import VersionRow
from harvester.wording import qualified

ADDED, REMOVED, CHANGED = "added", "removed", "changed"
DATASET, COLUMN, EDGE = "dataset", "column", "edge"
_SIGNS = {ADDED: "+", REMOVED: "-", CHANGED: "~"}

_EdgeKey: TypeAlias = tuple[Ends, str | None, str | None]
"""An edge's ends, type and subtype."""


class Change(msgspec.Struct, frozen=True, gc=False):
    """A dataset, column or edge that was added, removed or changed.

    `before` and `after` are a dataset's kind, a column's type or an edge's expression.
    """

    change: str
    what: str
    namespace: str
    dataset: str
    column: str | None = None
    before: str | None = None
    after: str | None = None
    source_namespace: str | None = None
    source_dataset: str | None = None
    source_column: str | None = None
    type: str | None = None
    subtype: str | None = None

    def __str__(self) -> str:
        subject = f"{self.what} {self.column}" if self.what == COLUMN else self.what
        if self.source_dataset is not None:
            source = qualified(self.source_dataset, self.source_column)
            how = (self.subtype or "table only").lower().replace("_", " ")
            subject = f"{self.column or '(all rows)'} <- {source} ({how})"
        detail = f": {self.before} -> {self.after}" if self.change == CHANGED else ""
        return f"{_SIGNS[self.change]} {subject}{detail}"


class DatasetState(NamedTuple):
    """A dataset's kind, columns and edges at one time. Without a kind, it did not exist."""

    kind: str | None
    columns: list[Column]
    edges: list[Edge]
    earlier: "_Growth | None" = None
    """If its version is an addition: the edges that it builds on. `edges` are then only the new ones."""
    step: int = 0


class _Growth:
    """The edges of a version that lists all of its own, and of each addition that follows. Each is one step."""

    def __init__(self) -> None:
        self.steps: list[list[Edge]] = []
        self._by_ends: dict[Ends, list[tuple[int, Edge]]] = defaultdict(list)

    def add(self, edges: list[Edge]) -> None:
        for edge in edges:
            self._by_ends[ends_of(edge)].append((len(self.steps), edge))
        self.steps.append(edges)

    def beside(self, edges: list[Edge], step: int) -> list[Edge]:
        """The edges up to a step that join the same columns as one of these."""
        return [edge for ends in set(map(ends_of, edges)) for at, edge in self._by_ends[ends] if at <= step]


def compare(before: Snapshot, after: Snapshot, nodes: list[Node] | None) -> list[Change]:
    """The changes between two snapshots. The later one names the datasets, so that a new alias is no change."""
    old, new = _in_force(before, after), _in_force(after, after)
    asked = grouped((node.dataset_id, node) for node in nodes or ())
    datasets = sorted(asked if nodes else old.keys() | new.keys(), key=by_name)
    changed = [dataset for dataset in datasets if _signature(old[dataset]) != _signature(new[dataset])]
    state = _States(after, (row for dataset in changed for row in old[dataset] + new[dataset])).of
    found = (change for dataset in changed for change in between(dataset, state(old[dataset]), state(new[dataset])))
    if not nodes:
        return [*found]
    return [one for one in found if any(concerns(one, node) for node in asked[one.namespace, one.dataset])]


def states(snapshot: Snapshot, datasets: set[DatasetId]) -> Iterator[tuple[VersionRow, DatasetState]]:
    """Each version of these datasets, in time order."""
    rows = snapshot.history(datasets)
    state = _States(snapshot, rows).of
    last: dict[tuple[str, DatasetId], DatasetState] = {}
    for row in rows:
        found, before = state([] if row.dropped else [row]), last.get((row.source, row.dataset_id))
        if row.is_addition and before:
            growth = before.earlier or _Growth()
            if not before.earlier:
                growth.add(before.edges)
            found = DatasetState(found.kind, found.columns, found.edges, growth, len(growth.steps))
            growth.add(found.edges)
        last[row.source, row.dataset_id] = found
        yield row, found


def concerns(change: Change, node: Node) -> bool:
    return node.column is None or change.column in (None, node.column)


def _in_force(snapshot: Snapshot, naming: Snapshot) -> dict[DatasetId, list[VersionRow]]:
    return grouped((naming.known_as(one), row) for one in snapshot.datasets for row in snapshot.versions(one))


def _signature(rows: list[VersionRow]) -> list[tuple[str | None, list[str]]]:
    return [(row.schema_id, row.edge_set_ids) for row in rows]


class _States:
    """Builds the states of the given versions, whose edges it reads in one pass."""

    def __init__(self, snapshot: Snapshot, rows: Iterable[VersionRow]) -> None:
        self._tables = snapshot.tables
        self._columns = cache(self._tables.columns)
        stored = self._tables.edges.of_sets({id_ for row in rows for id_ in row.edge_set_ids}).by_set()
        self._sets = {id_: [*map(snapshot.edge, edges)] for id_, edges in stored.items()}

    def of(self, rows: list[VersionRow]) -> DatasetState:
        kind = next((self._tables.schemas[row.schema_id].kind for row in rows if row.schema_id), None)
        columns = next(filter(None, (self._columns(row.schema_id) for row in rows)), [])
        edges = [edge for row in rows for id_ in row.edge_set_ids for edge in self._sets.get(id_, ())]
        return DatasetState(kind, columns, edges)


def between(dataset: DatasetId, before: DatasetState, after: DatasetState) -> Iterator[Change]:
    """The changes from one state of a dataset to another."""
    if before.kind != after.kind:
        yield Change(_verb(bool(before.kind), bool(after.kind)), DATASET, *dataset, None, before.kind, after.kind)
    if before.columns != after.columns:
        yield from _column_changes(dataset, before.columns, after.columns)
    was, now = map(_expressions, _edges_to_compare(before, after))
    for key in sorted({key for key, _ in was.items() ^ now.items()} if was else now, key=_by_target):
        ends, verb = key[0], _verb(key in was, key in now)
        yield Change(verb, EDGE, *ends[3:], was.get(key), now.get(key), *ends[:3], *key[1:])


def _column_changes(dataset: DatasetId, before: list[Column], after: list[Column]) -> Iterator[Change]:
    old, new = ({column.name: column.type for column in columns} for columns in (before, after))
    for name in {**old, **new}:
        # A type that was not known before has not changed.
        if (name in old) != (name in new) or (old[name] and new[name] and old[name] != new[name]):
            yield Change(_verb(name in old, name in new), COLUMN, *dataset, name, old.get(name), new.get(name))


def _by_target(key: _EdgeKey) -> tuple[str, ...]:
    (source_namespace, source, source_column, target_namespace, target, target_column), _, subtype = key
    return target, target_namespace, target_column or "", source, source_namespace, source_column or "", subtype or ""


def _edges_to_compare(before: DatasetState, after: DatasetState) -> tuple[list[Edge], list[Edge]]:
    """The edges of two states. Where one only adds to the other, those that cannot differ are left out."""
    growth = after.earlier
    if growth and (before.earlier is growth or before.edges is growth.steps[0]) and before.step <= after.step:
        added = [edge for edges in growth.steps[before.step + 1 : after.step + 1] for edge in edges]
        known = growth.beside(added, before.step)
        return known, known + added
    return _all_edges(before), _all_edges(after)


def _all_edges(state: DatasetState) -> list[Edge]:
    return [edge for edges in state.earlier.steps[: state.step + 1] for edge in edges] if state.earlier else state.edges


def _verb(before: bool, after: bool) -> str:
    if before and after:
        return CHANGED
    return ADDED if after else REMOVED


def _expressions(edges: list[Edge]) -> dict[_EdgeKey, str | None]:
    found: dict[_EdgeKey, str | None] = {}
    for edge in edges:
        key, text = (ends_of(edge), edge.type, edge.subtype), edge.expression or ""
        if key in found or "; " in text:
            text = "; ".join(sorted({*text.split("; "), *(found.get(key) or "").split("; ")} - {""}))
        found[key] = text or None
    return found
