"""Current lineage as a catalog takes it: each distinct edge and each distinct query once, however often it ran."""

import re
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from harvester.model.lineage import DIRECT, EVERY
from harvester.model.report import BI_KINDS
from harvester.wording import qualified

_UNNAMED_JOB = re.compile(r"\.[0-9a-f]{8}$")

ChangeKind: TypeAlias = Literal[
    "add", "update", "remove", "send", "rejected", "missing", "stale", "split", "unknown table", "unknown column"
]
"""A planned write, or a finding of `--verify`. docs/destinations.md explains the findings."""

Columns: TypeAlias = tuple[str, ...]


class CatalogDataset(msgspec.Struct, frozen=True, order=True):
    """A dataset in the form that catalogs take.

    It `has_twin` if another dataset's name differs only in case, so that no other spelling can stand for it.
    """

    namespace: str
    name: str
    parts: tuple[str, ...]
    kind: str = "table"
    has_twin: bool = False
    aliases: "tuple[CatalogDataset, ...]" = ()

    @property
    def key(self) -> str:
        return f"{self.namespace} {self.name}"

    @property
    def is_bi(self) -> bool:
        """Whether it is a dashboard or a part of one, which is no table in a catalog."""
        return self.kind in BI_KINDS

    def __str__(self) -> str:
        return self.name if self.kind != "file" else f"{self.namespace}/{self.name.lstrip('/')}"


class Query(msgspec.Struct, frozen=True):
    """All runs of one statement. Times are microseconds since the epoch. Datasets come with the columns used.

    When its `source` has been forgotten it comes once more, with only its id, and `is_withdrawn`.
    """

    id: str
    sql: str
    job_namespace: str
    job: str
    first_run: int
    last_run: int
    users: tuple[str, ...]
    reads: tuple[tuple[CatalogDataset, Columns], ...]
    writes: tuple[tuple[CatalogDataset, Columns], ...] = ()
    source: str = ""
    is_withdrawn: bool = False

    @property
    def datasets(self) -> tuple[CatalogDataset, ...]:
        return tuple(dataset for dataset, _ in self.reads + self.writes)


class CatalogEdge(msgspec.Struct, frozen=True):
    """An edge into a `Target`. Its `query` is not among the target's if it was declared, or its runs have expired."""

    source: CatalogDataset
    source_column: str | None
    target_column: str | None
    subtype: str | None
    expression: str | None
    masking: bool
    query: str

    @property
    def is_direct(self) -> bool:
        return self.subtype in DIRECT

    @property
    def columns(self) -> tuple[str, str] | None:
        """The two columns, if a value passes between them. A catalog would draw a filter or a join as such a flow."""
        source, target = self.source_column, self.target_column
        return (source, target) if source and target and self.is_direct and source != EVERY else None


class EndedEdge(NamedTuple):
    """An edge into a `Target` that once held and no longer does: between two `columns` or, with none, the tables."""

    source: CatalogDataset
    columns: Columns


class Target(msgspec.Struct, frozen=True):
    """A dataset with all its current edges. When they have ended it comes with none."""

    dataset: CatalogDataset
    flows: tuple[CatalogEdge, ...] = ()
    queries: tuple[Query, ...] = ()
    """The one that ran last comes last."""
    ended: tuple[EndedEdge, ...] = ()

    @property
    def datasets(self) -> tuple[CatalogDataset, ...]:
        return tuple({flow.source for flow in self.flows} | {self.dataset}) if self.flows else ()


class Unmatched(NamedTuple):
    """A dataset, or one of its columns, that a catalog does not have."""

    dataset: CatalogDataset
    column: str | None = None

    def __str__(self) -> str:
        return qualified(str(self.dataset), self.column)


class Difference(NamedTuple):
    """A row of `publish --dry-run` or `--verify`."""

    change: ChangeKind
    item: str
    cause: str | None = None
    detail: str | None = None

    @classmethod
    def of(cls, item: str, *, exists: bool, is_wanted: bool) -> "Difference":
        """The write that an item needs, if the catalog's copy differs from ours."""
        if exists and is_wanted:
            return cls("update", item)
        return cls("add" if is_wanted else "remove", item)


def is_named_job(job: str) -> bool:
    """True for a job that a scheduler or a tool named, which may run many statements. Any other runs one."""
    return not _UNNAMED_JOB.search(job)
