"""Follows edges breadth first, a whole level at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from harvester.grouping import grouped
from harvester.model.by_name import passes
from harvester.model.lineage import IDENTITY, Edge, passes_by_name
from harvester.store.read.edges import Edges, Side, StoredEdge, dataset_at
from harvester.store.read.nodes import DatasetId, Node, is_table_only, source_of, target_of
from harvester.store.read.snapshot import Snapshot


class Step(NamedTuple):
    """One edge of a walk, from the `near` node to the `far` one.

    A summary step stands for all edges between two datasets. A step by name follows a star over unknown columns.
    """

    near: Node
    far: Node
    edge_set_id: str
    edge: Edge
    is_summary: bool = False
    is_by_name: bool = False

    @property
    def is_direct(self) -> bool:
        return not self.is_summary and self.edge.type == "DIRECT"


def carries_values(edge: Edge) -> bool:
    """True for an edge along which values flow, or may flow because only its tables are known."""
    return edge.type == "DIRECT" or is_table_only(edge)


def former_columns(snapshot: Snapshot, dataset: DatasetId) -> set[str]:
    """The columns that a dataset has at another time, but not at the snapshot's."""
    if not snapshot.is_defined(dataset):
        return set()
    absent = {*snapshot.spellings(dataset).values()} - {column.name for column in snapshot.columns(dataset)}
    if not absent:
        return absent
    # A definition that rests on a star over unknown columns lists only some of them.
    edges = [edge for _, edge in snapshot.edges_at("target", {dataset})]
    return set() if any(map(is_table_only, edges)) else absent - {edge.target_column for edge in edges}


class Walk:
    """The nodes and steps that are reached from `starts`, upstream or downstream.

    A dataset to start from is followed column by column. One that is reached as a whole goes on as a whole.
    With `by_name`, a star over unknown columns takes a column to its namesake, and otherwise to the whole dataset.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        starts: Iterable[Node],
        *,
        upstream: bool = False,
        depth: int | None = None,
        follows: Callable[[Edge], bool] | None = None,
        edges: Edges | None = None,
        by_name: bool = True,
    ) -> None:
        self.snapshot = snapshot
        self.starts = [*dict.fromkeys(starts)]
        self.upstream = upstream
        self.depth = depth
        self.follows = follows
        self.by_name = by_name
        self.source = edges or snapshot.edges
        self.side: Side = "target" if upstream else "source"
        self.distances = dict.fromkeys(self.starts, 0)
        self.steps: list[Step] = []
        self._entered: set[DatasetId] = set()
        # Today's filters do not bear on a column that is gone.
        gone = self.dropped_starts if upstream and edges is None else set()
        frontier = [node for node in self.starts if node not in gone or snapshot.is_dropped(node.dataset_id)]
        distance = 0
        while frontier and (depth is None or distance < depth):
            distance += 1
            steps = [step for step in self._steps(frontier, is_first=distance == 1) if step.far != step.near]
            self.steps += steps
            frontier = [*dict.fromkeys(step.far for step in steps if step.far not in self.distances)]
            self.distances |= dict.fromkeys(frontier, distance)

    @cached_property
    def dropped_starts(self) -> set[Node]:
        """The starts that do not exist at the snapshot's time."""
        snapshot = self.snapshot
        former = {one: former_columns(snapshot, one) for one in {n.dataset_id for n in self.starts if n.column}}
        return {
            node
            for node in self.starts
            if snapshot.is_dropped(node.dataset_id) or node.column in former.get(node.dataset_id, ())
        }

    @cached_property
    def datasets(self) -> set[DatasetId]:
        return {node[:2] for node in self.distances}

    @cached_property
    def nodes(self) -> dict[DatasetId, list[Node]]:
        """The nodes that were reached, by dataset, the nearest first."""
        return dict(grouped((node.dataset_id, node) for node in self.distances))

    def reached(self, takes: Callable[[Step], bool], starts: list[Node]) -> set[Node]:
        """The nodes that such steps alone lead to."""
        onward = grouped((step.near, step.far) for step in filter(takes, self.steps))
        found, new = set(starts), set(starts)
        while new := {far for near in new & onward.keys() for far in onward[near]} - found:
            found |= new
        return found

    def edges(self) -> list[Edge]:
        """Every edge that was crossed, including those that summary steps stand for."""
        whole = {step.near.dataset_id for step in self.steps if step.near.column is None}
        rest = (edge for _, edge in self.snapshot.edges_at(self.side, whole, self.source))
        found = (*(step.edge for step in self.steps if not step.is_summary), *filter(self.follows, rest))
        return [*dict.fromkeys(found)]

    def _steps(self, frontier: list[Node], *, is_first: bool) -> Iterator[Step]:
        snapshot = self.snapshot
        whole = {node.dataset_id for node in frontier if node.column is None}
        if is_first and whole:
            nodes, near_end = {dataset: Node(*dataset) for dataset in whole}, dataset_at(self.side)
            far_end = source_of if self.upstream else target_of
            for id_, edge in self._kept(snapshot.edges_at(self.side, whole, self.source)):
                yield Step(nodes[near_end(edge)], far_end(edge), id_, edge)
        else:
            yield from self._summary_steps(whole)

        columns = grouped((node[:2], node) for node in frontier if node.column is not None)
        wanted = {
            (name, node.column) for one, nodes in columns.items() for _, name in snapshot.names(one) for node in nodes
        }
        wanted.update((name, None) for name in snapshot.dataset_names(columns))
        asked, entered = set(frontier), self._entered
        self._entered = entered | whole | columns.keys()
        for id_, stored in self._kept(self.source.of_columns(self.side, wanted)):
            near, far = self._ends(edge := snapshot.edge(stored))
            if near.column is not None:
                if near in asked:
                    yield Step(near, far, id_, edge)
            elif self.by_name and passes_by_name(edge):
                yield from self._steps_by_name(columns.get(near.dataset_id, []), id_, edge)
            elif self.upstream:
                # A filter bears on every column of its target, so it makes one step.
                if near.dataset_id in columns and near.dataset_id not in entered:
                    yield Step(columns[near.dataset_id][0], far, id_, edge)
            elif is_table_only(edge):
                yield from (Step(node, far, id_, edge) for node in columns.get(near.dataset_id, ()))

    def _steps_by_name(self, nodes: list[Node], edge_set_id: str, star: Edge) -> Iterator[Step]:
        for node in nodes:
            if (name := node.column) and passes(star.expression, name):
                copy = replace(star, source_column=name, target_column=name, type="DIRECT", subtype=IDENTITY)
                edge = self.snapshot.edge(replace(copy, expression=name))
                yield Step(node, self._ends(edge)[1], edge_set_id, edge, is_by_name=True)

    def _summary_steps(self, datasets: set[DatasetId]) -> Iterator[Step]:
        names, known_as = self.snapshot.dataset_names(datasets), self.snapshot.known_as
        for id_, edge in self.source.one_per_source(self.side, names, only_values=self.follows is not None):
            near, far = (known_as(end.dataset_id) for end in self._ends(edge))
            if near in datasets:
                yield Step(Node(*near), Node(*far), id_, edge, is_summary=not is_table_only(edge))

    def _kept(self, found: list[StoredEdge]) -> list[StoredEdge]:
        return [pair for pair in found if self.follows(pair[1])] if self.follows else found

    def _ends(self, edge: Edge) -> tuple[Node, Node]:
        return (target_of(edge), source_of(edge)) if self.upstream else (source_of(edge), target_of(edge))
