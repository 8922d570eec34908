"""The tables of one commit, each read when it is first needed and shared by all moments."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from harvester.model.batches import to_values
from harvester.model.catalog import Column
from harvester.questions.edges import Edges
from harvester.questions.nodes import Place
from harvester.store.store import Store
from harvester.store.tables import LINEAGE, SCHEMAS, VERSIONS


class VersionRow(msgspec.Struct, gc=False):
    source: str
    namespace: str
    dataset: str
    sequence: int
    valid_from: int
    run_id: str | None
    schema_id: str | None
    edge_set_ids: list[str]
    owner: str | None
    dropped: bool
    tags: list[dict[str, Any]]

    @property
    def place(self) -> Place:
        return self.namespace, self.dataset


class SchemaRow(msgspec.Struct, gc=False):
    row: int
    schema_id: str
    namespace: str
    dataset: str
    kind: str
    location_namespace: str | None
    location: str | None


def version_rows(table: pa.Table) -> list[VersionRow]:
    return [*map(VersionRow, *(to_values(table[name]) for name in VersionRow.__struct_fields__))]


class Tables:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._lineage: dict[str, pa.Array] = {}

    @cached_property
    def edges(self) -> Edges:
        return Edges(self.store)

    @cached_property
    def versions(self) -> pa.Table:
        return self.store.read(VERSIONS).sort_by("sequence")

    @cached_property
    def schemas(self) -> dict[str, SchemaRow]:
        table = self._schemas
        columns = (to_values(table[name]) for name in SchemaRow.__struct_fields__[1:])
        return {row.schema_id: row for row in map(SchemaRow, range(table.num_rows), *columns)}

    @cached_property
    def schemas_of(self) -> dict[Place, list[SchemaRow]]:
        """Every dataset that a run or a version has named."""
        found = defaultdict(list)
        for row in self.schemas.values():
            found[row.namespace, row.dataset].append(row)
        return dict(found)

    def columns(self, schema_id: str | None) -> list[Column]:
        if schema_id is None:
            return []
        names, types = self._columns[self.schemas[schema_id].row].values.flatten()
        return [*map(Column, names.to_pylist(), types.to_pylist())]

    def column_names(self, schema: SchemaRow) -> list[str]:
        return list(self._columns[schema.row].values.field(0).to_pylist())

    def name_parts(self, schema: SchemaRow) -> list[str]:
        return list(self._schemas["name_parts"][schema.row].as_py())

    @cached_property
    def all_column_names(self) -> list[str]:
        return list(pc.unique(self._columns.flatten().field(0)).to_pylist())

    def places_with(self, columns: Iterable[str]) -> set[Place]:
        """The datasets that ever had one of these columns."""
        matches = pc.is_in(self._columns.flatten().field(0), pa.array([*columns], pa.string()))
        rows = pc.unique(pc.list_parent_indices(self._columns).filter(matches))
        return set(zip(*(self._schemas[name].take(rows).to_pylist() for name in ("namespace", "dataset")), strict=True))

    def lineage(self, column: str) -> pa.Array:
        if column not in self._lineage:
            self._lineage[column] = self.store.read(LINEAGE, columns=[column])[column].combine_chunks()
        return self._lineage[column]

    @cached_property
    def _schemas(self) -> pa.Table:
        return self.store.read(SCHEMAS)

    @cached_property
    def _columns(self) -> pa.Array:
        return self._schemas["columns"].combine_chunks()
