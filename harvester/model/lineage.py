"""Dataset names, edges and gaps, and the rules by which edges combine."""

from collections.abc import Hashable, Iterable
from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from harvester.model import by_name

Name: TypeAlias = tuple[str, ...]
"""A namespace, then the parts of a dataset's name. Parts stay apart because one may hold a dot."""

OWN = ""
"""The namespace of the source being read, which the settings spell out."""
TEMP = "@temp"
VARIABLE = "@variable"
LOCAL = (TEMP, VARIABLE)
"""The namespaces of a session's own objects."""

EVERY = "*"
"""Stands for unknown source columns. If it is the target too, each is copied to a column of the same name."""

IDENTITY, TRANSFORMATION, AGGREGATION = DIRECT = ("IDENTITY", "TRANSFORMATION", "AGGREGATION")
JOIN, FILTER, GROUP_BY, SORT, WINDOW, CONDITIONAL = "JOIN", "FILTER", "GROUP_BY", "SORT", "WINDOW", "CONDITIONAL"
SUBTYPES = (*DIRECT, JOIN, FILTER, GROUP_BY, SORT, WINDOW, CONDITIONAL)

_MOST_EXPRESSIONS = 5


class Value(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An immutable record that is cheap to make, compare and send to another process."""


class InputEdge(Value, frozen=True):
    """An edge into a dataset that is named elsewhere. With only a source, it is a table-level edge.

    If a table-level edge is `counted`, it is certain that no column's value flows along it.
    """

    source: Name
    source_column: str | None = None
    target_column: str | None = None
    subtype: str | None = None
    expression: str | None = None
    masking: bool = False
    counted: bool = False
    inferred: bool = False
    origin: str = "parsed"

    @property
    def type(self) -> str | None:
        return self.subtype and ("DIRECT" if self.subtype in DIRECT else "INDIRECT")


class Edge(msgspec.Struct, frozen=True, gc=False):
    """One hop of lineage. See docs/lineage.md for the meaning of each field."""

    source_namespace: str
    source_dataset: str
    source_column: str | None
    target_namespace: str
    target_dataset: str
    target_column: str | None
    type: str | None
    subtype: str | None
    expression: str | None
    masking: bool
    counted: bool
    inferred: bool
    origin: str


class Cause(StrEnum):
    """Why some lineage is missing."""

    UNREADABLE_RECORD = "unreadable_record"
    UNPARSED = "unparsed"
    UNSUPPORTED = "unsupported"
    UNKNOWN_COLUMNS = "unknown_columns"
    AMBIGUOUS_COLUMN = "ambiguous_column"
    UNRESOLVED_COLUMN = "unresolved_column"
    AMBIGUOUS_TABLE = "ambiguous_table"
    UNKNOWN_ROUTINE = "unknown_routine"
    DYNAMIC_SQL = "dynamic_sql"
    TRUNCATED_PLAN = "truncated_plan"
    OPAQUE_STEP = "opaque_step"
    MISSING_TEXT = "missing_text"
    UNKNOWN_OUTCOME = "unknown_outcome"
    LIMIT_EXCEEDED = "limit_exceeded"


class Gap(Value, frozen=True, order=True):
    """A part of a statement's lineage that could not be resolved. The detail names objects, never values."""

    cause: Cause
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else str(self.cause)


def copy_of(source: Name, column: str, *, inferred: bool = False) -> InputEdge:
    """The edge that copies a column to the target's column of the same name."""
    return InputEdge(source, column, column, IDENTITY, column, inferred=inferred)


def dotted(name: Name) -> str:
    return ".".join(name[1:])


def label_of(name: Name) -> str:
    """A name's last part in lower case, which is the same however a statement spells or qualifies the name."""
    return name[-1].lower()


def content_id(value: object) -> str:
    return blake2b(msgspec.msgpack.encode(value), digest_size=12).hexdigest()


@lru_cache(maxsize=4096)
def shared_id(value: Hashable) -> str:
    """The `content_id` of a large value that many statements name, cached."""
    return content_id(value)


def chain(inner: str | None, outer: str | None) -> str | None:
    """The subtype of a path that takes an `inner` hop and then an `outer` one."""
    if inner is None or outer is None:
        return None
    if outer not in DIRECT:
        return outer
    if inner not in DIRECT:
        return inner
    return max(inner, outer, key=DIRECT.index)


def compose(inner: InputEdge, outer: InputEdge) -> InputEdge:
    """The one edge that stands for two in a row, as through a temp table."""
    subtype = chain(inner.subtype, outer.subtype)
    is_direct = subtype in DIRECT
    shows_inner = outer.subtype == IDENTITY or (outer.subtype in DIRECT and not is_direct)
    return replace(
        outer,
        source=inner.source,
        source_column=inner.source_column,
        subtype=subtype,
        expression=inner.expression if shows_inner else outer.expression,
        masking=is_direct and (inner.masking or outer.masking),
        counted=is_direct and (inner.counted or outer.counted),
        inferred=inner.inferred or outer.inferred,
    )


def with_target_renamed(edges: Iterable[InputEdge], old: str, new: str | None) -> tuple[InputEdge, ...]:
    """The edges after a column of their target is renamed or, with no new name, dropped."""
    renamed = []
    for edge in edges:
        if passes_by_name(edge):
            if new and by_name.passes(edge.expression, old):
                renamed.append(replace(copy_of(edge.source, old, inferred=edge.inferred), target_column=new))
            renamed.append(replace(edge, expression=by_name.narrowed(edge.expression, filter(None, (old, new)))))
        elif edge.target_column != old:
            renamed.append(edge)
        elif new:
            renamed.append(replace(edge, target_column=new))
    return tuple(renamed)


def with_source_renamed(edge: InputEdge, old: str, new: str) -> list[InputEdge]:
    """An edge after a column of its source is renamed."""
    if not passes_by_name(edge):
        return [replace(edge, source_column=new) if edge.source_column == old else edge]
    rest = replace(edge, expression=by_name.narrowed(edge.expression, (old, new)))
    moved = replace(copy_of(edge.source, new, inferred=edge.inferred), target_column=old)
    return [rest, moved] if by_name.passes(edge.expression, old) else [rest]


def passes_by_name(edge: InputEdge | Edge) -> bool:
    """Whether an edge comes from a star over unknown columns, and takes each to the column of the same name."""
    return edge.source_column in (None, EVERY) and by_name.is_star(edge.expression)


def without_values(edges: tuple[InputEdge, ...], columns: Iterable[str]) -> tuple[InputEdge, ...]:
    """The edges after some columns of their target are set anew. A source that filled no other still gave the rows."""
    kept = edges
    for column in columns:
        kept = with_target_renamed(kept, column, None)
    lost = {edge.source for edge in edges}.difference(edge.source for edge in kept)
    return (*kept, *(InputEdge(source, counted=True) for source in lost))


def merge(edges: Iterable[InputEdge]) -> tuple[InputEdge, ...]:
    """One edge for each source, target and subtype, in sorted order."""
    groups: dict[str, list[InputEdge]] = {}
    for edge in edges:
        # One string hashes and sorts in less time than a tuple of them.
        source = "\1".join(edge.source)
        key = f"{source}\0{edge.source_column or ''}\0{edge.target_column or ''}\0{edge.subtype or ''}"
        groups.setdefault(key, []).append(edge)
    return tuple([group[0] if len(group := groups[key]) == 1 else _combine(group) for key in sorted(groups)])


def _combine(edges: list[InputEdge]) -> InputEdge:
    if edges.count(edges[0]) == len(edges):
        return edges[0]
    expressions = sorted({part for edge in edges if edge.expression for part in edge.expression.split("; ")})
    if any(map(passes_by_name, edges)):
        expressions = _shared_star([edge for edge in edges if not edge.counted])
    origins = {edge.origin for edge in edges}
    return replace(
        edges[0],
        expression="; ".join(expressions[:_MOST_EXPRESSIONS]) or None,
        # One plain path is enough to expose a value.
        masking=all(edge.masking for edge in edges),
        counted=all(edge.counted for edge in edges),
        inferred=all(edge.inferred for edge in edges),
        origin=origins.pop() if len(origins) == 1 else "both",
    )


def _shared_star(edges: list[InputEdge]) -> list[str]:
    """The star that passes what any of these edges does. There is none if one of them may mix columns up."""
    if not all(map(passes_by_name, edges)):
        return []
    return [by_name.star(frozenset.intersection(*(by_name.exceptions(edge.expression) for edge in edges)))]


def to_edge(edge: InputEdge, target: Name, namespace: str) -> Edge:
    return Edge(
        edge.source[0] or namespace,
        dotted(edge.source),
        edge.source_column,
        target[0] or namespace,
        dotted(target),
        edge.target_column,
        edge.type,
        edge.subtype,
        edge.expression,
        edge.masking,
        edge.counted,
        edge.inferred,
        edge.origin,
    )
