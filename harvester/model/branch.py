"""A branch of a project of SQL models, as its source presents it to the gate."""

import msgspec

from harvester.model.lineage import Name
from harvester.model.report import ReportedRead


class Outline(msgspec.Struct, frozen=True, array_like=True):
    """Checksums of a query's logic, constants included. Layout, comments and inner aliases do not change them.

    `columns` has those that are not plain copies of their namesake in a table, and `rows` the kinds of clause.
    """

    columns: dict[str, int] = {}
    rows: dict[str, int] = {}

    def changed_columns(self, other: "Outline") -> list[str]:
        return sorted({name for name, _ in self.columns.items() ^ other.columns.items()})

    def changed_rows(self, other: "Outline") -> list[str]:
        return sorted({clause for clause, _ in self.rows.items() ^ other.rows.items()})


class BranchNode(msgspec.Struct, frozen=True):
    """A model, a test or a dashboard as the branch has it. All names are those of production."""

    job: str
    dataset: Name = ()
    """Empty for what only reads, such as a test."""
    is_model: bool = False
    query: str | None = None
    reads: tuple[ReportedRead, ...] = ()
    """What it declares that it reads. Without a query, a read with no columns may use any."""
    is_edited: bool = False
    is_uncompiled: bool = False
    """It is written in SQL, and the artifacts lack its query."""
    before: Outline | None = None
    after: Outline | None = None
    columns: tuple[str, ...] | None = None
    """The columns of an edited model that has no query, if they are known."""
    unseen: tuple[str, ...] = ()
    """The project's variables that it reads, and whose values may have changed without a sign."""


class Branch(msgspec.Struct, frozen=True):
    """A branch's nodes, parents first, and the datasets of production that it no longer builds, each with the reason.

    `jobs` are glob patterns of the project's own jobs. Their history does not count, as the branch replaces their SQL.
    """

    nodes: list[BranchNode]
    gone: dict[Name, str]
    jobs: list[str]
