"""The datasets and their edges at one moment, across all sources."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import Self, get_args

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple, replace

from harvester.grouping import grouped
from harvester.model.catalog import Column
from harvester.model.lineage import TRANSFORMATION, Edge, InputEdge, merge, to_edge
from harvester.model.report import ALIAS, DESCRIPTION, LINK, MARK, Role, Tag
from harvester.model.times import moment
from harvester.store.read.edges import Edges, Side, StoredEdge, dataset_at
from harvester.store.read.nodes import END_FIELDS, DatasetId, Node, by_name, ends_of, source_of, target_of
from harvester.store.read.tables import SchemaRow, StoreTables
from harvester.store.read.versions import VersionRow, latest_of_each, version_rows
from harvester.store.rows import among, having, within
from harvester.store.store import Store

_PRECEDENCE = get_args(Role)
_RUN_SQL = ("history", "project")


class Snapshot:
    """The datasets and edges of all sources at one time.

    A dataset with several names goes by one of them here, whichever an edge or a run used.
    """

    def __init__(self, tables: StoreTables, time: int | None) -> None:
        self.tables = tables
        self.time = time
        self.until = None if time is None else time + 1
        self.moment = None if time is None else moment(time)
        self._versions: dict[DatasetId, list[VersionRow]] = {}
        self._spellings: dict[DatasetId, dict[str, str]] = {}

    @classmethod
    def of(cls, store: Store, time: int | None = None) -> Self:
        return cls(StoreTables(store), time)

    @cached_property
    def past(self) -> pa.Table:
        """All versions up to this moment."""
        return within(self.tables.versions, "valid_from", None, self.until)

    @cached_property
    def latest(self) -> list[VersionRow]:
        """Each source's latest version of each dataset, dropped ones included."""
        return latest_of_each(self.past)

    @cached_property
    def schema_ids(self) -> dict[DatasetId, str | None]:
        """The latest schema for each name under which a dataset exists."""
        return {version.dataset_id: version.schema_id for version in self.latest if not version.dropped}

    @cached_property
    def edges(self) -> Edges:
        return self.tables.edges.of_sets(self.sets)

    @cached_property
    def sets(self) -> set[str]:
        """The edge sets that a walk follows: the current and the former ones."""
        return self.current_sets | self.former_sets

    @cached_property
    def current_sets(self) -> set[str]:
        return {id_ for version in self.latest for id_ in version.edge_set_ids}

    @cached_property
    def former_sets(self) -> set[str]:
        """The last lineage of staging tables that were emptied or dropped after they had passed their data on."""
        filled = {version.dataset_id for version in self.latest if version.edge_set_ids}
        emptied = {row.dataset_id: row.valid_from for row in self.latest if row.dataset_id not in filled}
        past = among(self.past, "dataset", {name for _, name in emptied})
        last = latest_of_each(having(past, "edge_set_ids"))
        waiting = self._unversioned_sets()
        waiting |= {row.dataset_id: row.edge_set_ids for row in last if row.dataset_id in emptied}
        found: set[str] = set()
        sets = self.current_sets
        while waiting and sets:
            readers = self.tables.edges.of_sets(sets).one_per_source("source", {name for _, name in waiting})
            since = self._first_held({id_ for id_, _ in readers})
            passed_on = {
                dataset
                for id_, edge in readers
                if (dataset := source_of(edge).dataset_id) in waiting
                and since.get(id_, 0) <= emptied.get(dataset, since.get(id_, 0))
            }
            sets = {id_ for dataset in passed_on for id_ in waiting.pop(dataset)}
            found |= sets
        return found

    @cached_property
    def all_names(self) -> list[DatasetId]:
        return [*{**self.tables.schemas_of, **self._by_name, **self._known_as}]

    @cached_property
    def datasets(self) -> list[DatasetId]:
        return [name for name in self.all_names if self.known_as(name) == name]

    @cached_property
    def existing(self) -> list[DatasetId]:
        """The datasets that are not dropped."""
        return [dataset for dataset in self.datasets if not self.is_dropped(dataset)]

    @cached_property
    def marked(self) -> dict[str, list[DatasetId]]:
        """The dashboards and charts that each mark stands for: none, if they have all been deleted."""
        tags = self.past["tags"].combine_chunks().flatten()
        ever = pc.unique(tags.field("value").filter(pc.equal(tags.field("key"), MARK))).to_pylist()
        rows = (row for row in self.latest if not row.dropped) if ever else ()
        present = grouped((tag["value"], row.dataset_id) for row in rows for tag in row.tags if tag["key"] == MARK)
        return {mark: present[mark] for mark in ever}

    def current_edges(self) -> Iterator[Edge]:
        """Current lineage under the names that were stored, by target. Edges that several writes gave are merged."""
        by_target = grouped((row.dataset_id, id_) for row in self.latest if not row.dropped for id_ in row.edge_set_ids)
        sets = self.tables.edges.of_sets(self.current_sets).by_set()
        for target in sorted(by_target, key=by_name):
            edges = [edge for id_ in by_target[target] for edge in sets[id_]]
            if len(by_target[target]) > 1:
                edges = [to_edge(link, target, target[0]) for link in merge(map(_to_link, edges))]
            if len(self._by_name[target]) > 1:
                edges = _most_precise(edges)
            yield from edges

    def with_columns(self, names: Iterable[str]) -> set[DatasetId]:
        """The datasets that ever had one of these columns."""
        return set(map(self.known_as, self.tables.datasets_with(names)))

    def without(self, sets: set[str]) -> "Snapshot":
        """A copy of the snapshot that lacks these edge sets."""
        if not sets:
            return self
        other = copy(self)
        other.current_sets, other.former_sets = self.current_sets - sets, self.former_sets - sets
        other.sets = other.current_sets | other.former_sets
        other.edges = self.tables.edges.of_sets(other.sets)
        return other

    def known_as(self, dataset: DatasetId) -> DatasetId:
        """The name by which a dataset goes here."""
        return self._known_as.get(dataset, dataset)

    def names(self, dataset: DatasetId) -> list[DatasetId]:
        return self._names.get(dataset) or [dataset]

    def dataset_names(self, datasets: Iterable[DatasetId]) -> set[str]:
        return {name for dataset in datasets for _, name in self._names.get(dataset) or (dataset,)}

    def versions(self, dataset: DatasetId) -> list[VersionRow]:
        """Each source's current version of a dataset, the engine's first."""
        if dataset not in self._versions:
            rows = [row for name in self.names(dataset) for row in self._by_name.get(name, ()) if not row.dropped]
            if len(rows) > 1:
                rows.sort(key=lambda row: (self._precedence(row.source), row.dataset_id != dataset, row.source))
            self._versions[dataset] = rows
        return self._versions[dataset]

    def is_dropped(self, dataset: DatasetId) -> bool:
        """True for a dataset that was dropped, or is not created yet."""
        rows = [row for name in self.names(dataset) for row in self._by_name.get(name, ())]
        return all(row.dropped for row in rows) if rows else dataset in self._not_yet_created

    def schemas(self, dataset: DatasetId) -> list[SchemaRow]:
        """Every form in which a run or a version has seen a dataset."""
        return [row for name in self.names(dataset) for row in self.tables.schemas_of.get(name, ())]

    def kind(self, dataset: DatasetId) -> str:
        kinds = [row.kind for row in self._defined(dataset) or self.schemas(dataset)[-1:]]
        return next((kind for kind in kinds if kind not in ("table", "file")), kinds[0] if kinds else "table")

    def is_defined(self, dataset: DatasetId) -> bool:
        return any(map(self.tables.column_names, self._defined(dataset)))

    def engines(self, namespace: str) -> dict[str, str]:
        """The sources that run SQL in a namespace, with their dialects. The engine's own come first."""
        entries, roles = self.tables.store.manifest.sources, self.tables.roles
        names = [name for name in entries if entries[name].namespace == namespace and roles[name] in _RUN_SQL]
        return {name: entries[name].dialect for name in sorted(names, key=self._precedence)}

    def owner(self, dataset: DatasetId) -> str | None:
        return next((row.owner for row in reversed(self.versions(dataset)) if row.owner), None)

    def tags(self, dataset: DatasetId) -> list[Tag]:
        stored = (tag for row in self.versions(dataset) for tag in row.tags)
        tags = (Tag(tag["key"], tag["value"] or "", self.spelling(dataset, tag["column"]) or "") for tag in stored)
        return [*dict.fromkeys(tags)]

    def descriptions(self, dataset: DatasetId) -> dict[str, str]:
        """The description of each column, and that of the dataset under an empty name."""
        return {tag.column: tag.value for tag in self.tags(dataset) if tag.key == DESCRIPTION}

    def link(self, dataset: DatasetId) -> str | None:
        """The web address of a dashboard or a chart."""
        return next((tag.value for tag in self.tags(dataset) if tag.key == LINK), None)

    def columns(self, dataset: DatasetId) -> list[Column]:
        """A dataset's columns or, without a definition, all that statements have named."""
        for schema in self._defined(dataset):
            if columns := self.tables.columns(schema.schema_id):
                return columns
        return [Column(name) for name in sorted(set(self.spellings(dataset).values()))]

    def column_names(self, datasets: Iterable[DatasetId]) -> dict[DatasetId, list[str]]:
        """The names of the `columns` of many datasets, at a fraction of the cost."""
        defined = {dataset: self._defined(dataset) for dataset in datasets}
        names = self.tables.column_names_of([schema for schemas in defined.values() for schema in schemas])
        found = {}
        for dataset, schemas in defined.items():
            listed = [names[schema.row] for schema in schemas if names[schema.row]]
            found[dataset] = listed[0] if listed else sorted({*self.spellings(dataset).values()})
        return found

    def spellings(self, dataset: DatasetId) -> dict[str, str]:
        """Every column that a dataset ever had, by its own name and by that in lower case."""
        if dataset not in self._spellings:
            found = self._spellings[dataset] = dict[str, str]()
            defined = self._defined(dataset)
            for schema in (*defined, *(row for row in self.schemas(dataset) if row not in defined)):
                names = {name: name for name in self.tables.column_names(schema) if name.casefold() not in found}
                found |= {name.casefold(): name for name in names} | names
        return self._spellings[dataset]

    def spelling(self, dataset: DatasetId, column: str | None) -> str | None:
        """The dataset's own spelling of a column, since two engines may write it in different cases."""
        if column is None or column in self.tables.unambiguous_columns:
            return column
        spellings = self.spellings(dataset)
        return spellings.get(column) or spellings.get(column.casefold(), column)

    def node(self, node: Node) -> Node:
        dataset = self.known_as(node.dataset_id)
        return Node(*dataset, self.spelling(dataset, node.column))

    def edge(self, edge: Edge) -> Edge:
        """An edge under the names by which its datasets and columns go here."""
        source, target = (edge.source_namespace, edge.source_dataset), (edge.target_namespace, edge.target_dataset)
        others, plain = self._known_as, self.tables.unambiguous_columns
        if edge.source_column in plain and edge.target_column in plain and not (source in others or target in others):
            return edge
        source, target = self.known_as(source), self.known_as(target)
        ends = (*source, self.spelling(source, edge.source_column), *target, self.spelling(target, edge.target_column))
        return edge if ends == ends_of(edge) else replace(edge, **dict(zip(END_FIELDS, ends, strict=True)))

    def edges_at(self, side: Side, datasets: set[DatasetId], edges: Edges | None = None) -> list[StoredEdge]:
        end, found = dataset_at(side), (edges or self.edges).of_datasets(side, self.dataset_names(datasets))
        return [(id_, self.edge(edge)) for id_, edge in found if self.known_as(end(edge)) in datasets]

    def history(self, datasets: set[DatasetId]) -> list[VersionRow]:
        rows = version_rows(among(self.past, "dataset", self.dataset_names(datasets)))
        mine = (row for row in rows if self.known_as(row.dataset_id) in datasets)
        return sorted(mine, key=lambda row: (row.valid_from, row.source, row.sequence))

    @cached_property
    def _by_name(self) -> dict[DatasetId, list[VersionRow]]:
        return dict(grouped(((row.namespace, row.dataset), row) for row in self.latest))

    @cached_property
    def _not_yet_created(self) -> set[DatasetId]:
        """Made by a statement, yet without a version: that was undone, or is still to come."""
        outputs = self.tables.lineage("outputs").flatten()
        made = outputs.filter(pc.is_in(outputs.field("lifecycle"), pa.array(["CREATE", "RENAME"])))
        datasets = set(zip(made.field("namespace").to_pylist(), made.field("dataset").to_pylist(), strict=True))
        datasets -= self._by_name.keys()
        read = self.edges.one_per_source("source", {name for _, name in datasets})
        return datasets - {source_of(edge).dataset_id for _, edge in read}

    @cached_property
    def _names(self) -> dict[DatasetId, list[DatasetId]]:
        """The datasets that have several names, under the best of them."""
        groups: dict[DatasetId, set[DatasetId]] = {}
        for pair in self._pairs_of_names():
            group = {name for one in pair for name in groups.get(one, [one])}
            groups |= dict.fromkeys(group, group)
        ranked = (sorted(group, key=self._rank) for name, group in groups.items() if name == min(group))
        return {names[0]: names for names in ranked}

    @cached_property
    def _known_as(self) -> dict[DatasetId, DatasetId]:
        return {name: best for best, names in self._names.items() for name in names}

    def _pairs_of_names(self) -> set[tuple[DatasetId, DatasetId]]:
        aliases, locations = set(), set()
        for row in self.latest:
            for tag in row.tags:
                if tag["key"] == ALIAS:
                    namespace, _, dataset = tag["value"].partition(" ")
                    aliases.add((row.dataset_id, (namespace, dataset)))
            schema = self.tables.schemas[row.schema_id] if row.schema_id else None
            if schema and schema.location and schema.location_namespace:
                locations.add((row.dataset_id, (schema.location_namespace, schema.location)))
        if not locations:
            return aliases
        # An external table that only reads its path has an edge from it, and stays a dataset of its own.
        paths = {path for _, (_, path) in locations}
        reads = self.tables.edges.of_sets(self.current_sets).one_per_source("source", paths)
        return aliases | (locations - {(target_of(edge).dataset_id, source_of(edge).dataset_id) for _, edge in reads})

    def _rank(self, name: DatasetId) -> tuple[bool, bool, DatasetId]:
        """A table's name before a path, and the name that has aliases before those."""
        kinds = {row.kind for row in self.tables.schemas_of.get(name, ())}
        has_aliases = any(tag["key"] == ALIAS for row in self._by_name.get(name, ()) for tag in row.tags)
        return not has_aliases, kinds <= {"file"}, name

    def _precedence(self, source: str) -> int:
        return _PRECEDENCE.index(self.tables.roles.get(source, "history"))

    def _defined(self, dataset: DatasetId) -> list[SchemaRow]:
        return [self.tables.schemas[row.schema_id] for row in self.versions(dataset) if row.schema_id]

    def _unversioned_sets(self) -> dict[DatasetId, list[str]]:
        """The edge sets of tables that were only ever filled and emptied within one transaction."""
        versions, outputs = self.tables.versions, self.tables.lineage("outputs").flatten()
        filled = having(versions, "edge_set_ids")["dataset"]
        unseen = pc.invert(pc.is_in(outputs.field("dataset"), filled.combine_chunks()))
        written = outputs.filter(pc.and_(unseen, outputs.field("edge_set_id").is_valid())).to_pylist()
        return dict(grouped(((one["namespace"], one["dataset"]), one["edge_set_id"]) for one in written))

    def _first_held(self, ids: set[str]) -> dict[str, int]:
        sets = self.past["edge_set_ids"].combine_chunks()
        times = self.past["valid_from"].cast(pa.int64()).take(pc.list_parent_indices(sets))
        held = among(pa.table({"id": sets.flatten(), "time": times}), "id", ids)
        first = held.group_by("id").aggregate([("time", "min")])
        return dict(zip(first["id"].to_pylist(), first["time_min"].to_pylist(), strict=True))


def _most_precise(edges: list[Edge]) -> list[Edge]:
    """Leaves out an engine's bare report of a column's source, where another source tells how it was used."""
    told = {(source_of(edge), edge.target_column) for edge in edges if edge.type == "DIRECT" and edge.expression}
    return [
        edge
        for edge in edges
        if edge.expression or edge.subtype != TRANSFORMATION or (source_of(edge), edge.target_column) not in told
    ]


def _to_link(edge: Edge) -> InputEdge:
    source = (edge.source_namespace, edge.source_dataset)
    return InputEdge(source, edge.source_column, edge.target_column, *astuple(edge)[7:])
