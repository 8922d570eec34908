"""The store's edges, left in Arrow. Only those that a walk crosses become Python objects."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Literal, Self, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from harvester.grouping import grouped
from harvester.model.batches import to_values
from harvester.model.lineage import Edge, passes_by_name
from harvester.store.store import Store
from harvester.store.tables import EDGES, TABLES

Side: TypeAlias = Literal["source", "target"]
StoredEdge: TypeAlias = tuple[str, Edge]
"""An edge set's id, and one of its edges."""

_FIELDS = ("edge_set_id", *Edge.__struct_fields__)
_CODED = [name for name in _FIELDS if TABLES[EDGES].field(name).type == pa.string()]


def dataset_at(side: Side) -> Callable[[Edge], tuple[str, str]]:
    """A function that gives the namespace and the name of the dataset on one side of an edge."""
    return attrgetter(f"{side}_namespace", f"{side}_dataset")


class _Coded:
    """A column of repeated names, as numbers. Null is 0."""

    def __init__(self, column: pa.DictionaryArray, *, fold: bool = False) -> None:
        self.numbers: dict[str | None, int] = {None: 0}
        texts = column.dictionary.to_pylist()
        numbers = [self.numbers.setdefault(name.casefold() if fold else name, len(self.numbers)) for name in texts]
        self._numbers, self._indices = pa.array(numbers, pa.int64()), column.indices
        self._dictionary = column.dictionary

    def of(self, rows: pa.Array) -> pa.Array:
        return self._numbers.take(self._indices.take(rows)).fill_null(0)

    def among(self, texts: Iterable[str]) -> pa.Array:
        return pc.is_in(self._dictionary, pa.array([*texts], pa.string())).take(self._indices)


class Edges:
    """An index of the edges table, or of some of its edge sets.

    Lookups go by name alone, and columns without regard to case, so they may give more than was asked for.
    """

    def __init__(self, store: Store) -> None:
        parts = [store.read_file(file, _FIELDS, _CODED) for file in store.files(EDGES)]
        table = pa.concat_tables(parts).unify_dictionaries() if parts else _empty()
        self._columns = {name: _whole(table[name]) for name in _FIELDS}
        self._coded: dict[str, _Coded] = {}
        self._sets: list[str] | None = None

    def of_sets(self, ids: Iterable[str]) -> Self:
        """The same index, limited to these edge sets."""
        view = copy(self)
        view._sets = [*ids]
        vars(view).pop("_held", None)
        return view

    @cached_property
    def _held(self) -> pa.Array:
        ids = self._columns["edge_set_id"]
        return ids.is_valid() if self._sets is None else self._code("edge_set_id").among(self._sets)

    def by_set(self) -> dict[str, list[Edge]]:
        """The edges of each edge set. An unknown id gives an empty list."""
        return grouped(self._stored(pc.indices_nonzero(self._held)))

    def of_datasets(self, side: Side, names: Iterable[str]) -> list[StoredEdge]:
        return self._stored(self._rows(side, names))

    def of_columns(self, side: Side, wanted: set[tuple[str, str | None]]) -> list[StoredEdge]:
        """The edges that have one of these datasets and columns on one side.

        A column of None finds the edges that name none.
        """
        if not wanted:
            return []
        rows = self._rows(side, {dataset for dataset, _ in wanted})
        names, columns = self._code(f"{side}_dataset"), self._code(f"{side}_column")
        width = len(columns.numbers)
        keys = [
            names.numbers[dataset] * width + number
            for dataset, column in wanted
            if dataset in names.numbers and (number := columns.numbers.get(column and column.casefold())) is not None
        ]
        found = pc.add(pc.multiply(names.of(rows), width), columns.of(rows))
        return self._stored(rows.filter(pc.is_in(found, pa.array(keys, pa.int64()))))

    def one_per_source(self, side: Side, names: set[str], *, only_values: bool = False) -> list[StoredEdge]:
        """One edge to stand for all those that an edge set has from one dataset."""
        if not names:
            return []
        rows = self._rows(side, names)
        if only_values:
            is_indirect = self._code("type").among(["INDIRECT"]).take(rows).fill_null(False)
            rows = rows.filter(pc.invert(pc.or_(is_indirect, self._columns["counted"].take(rows))))
        keys = {name: self._columns[name].indices.take(rows) for name in _FIELDS[:3]}
        firsts = pa.table({**keys, "row": rows}).group_by([*keys], use_threads=False).aggregate([("row", "min")])
        return self._stored(_whole(firsts["row_min"]))

    def stars(self) -> list[Edge]:
        """The edges that pass unknown columns by name."""
        names_no_column = pc.and_(self._columns["source_column"].is_null(), self._columns["expression"].is_valid())
        rows = pc.indices_nonzero(pc.and_(names_no_column, self._held))
        return [edge for _, edge in self._stored(rows) if passes_by_name(edge)]

    def columns_written(self, names: set[str]) -> Iterator[tuple[str, str, str, list[str]]]:
        """An edge set's id, then the namespace and the dataset that it writes, and the columns in lower case."""
        rows = self._rows("target", names)
        rows = rows.filter(self._columns["target_column"].take(rows).is_valid())
        sets, columns = self._columns["edge_set_id"], self._code("target_column")
        table = pa.table({"set": sets.indices.take(rows), "row": rows, "column": columns.of(rows)})
        groups = table.group_by("set", use_threads=False).aggregate([("row", "min"), ("column", "list")])
        lists, folded = _whole(groups["column_list"]), [name or "" for name in columns.numbers]
        flat = [*map(folded.__getitem__, to_values(lists.flatten()))]
        written = (flat[start:end] for start, end in pairwise(to_values(lists.offsets)))
        texts = ("edge_set_id", "target_namespace", "target_dataset")
        ids, namespaces, datasets = (to_values(self._columns[name].take(_whole(groups["row_min"]))) for name in texts)
        return zip(ids, namespaces, datasets, written, strict=True)

    def _rows(self, side: Side, names: Iterable[str]) -> pa.Array:
        return pc.indices_nonzero(pc.and_(self._code(f"{side}_dataset").among(names), self._held))

    def _code(self, name: str) -> _Coded:
        if name not in self._coded:
            self._coded[name] = _Coded(self._columns[name], fold=name.endswith("column"))
        return self._coded[name]

    def _stored(self, rows: pa.Array) -> list[StoredEdge]:
        if not len(rows):
            return []
        ids, *fields = (to_values(column.take(rows)) for column in self._columns.values())
        return [*zip(ids, map(Edge, *fields), strict=True)]


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _empty() -> pa.Table:
    table = TABLES[EDGES].empty_table()
    return pa.table({name: table[name].dictionary_encode() if name in _CODED else table[name] for name in _FIELDS})
