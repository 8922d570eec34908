"""The report: lineage that an engine itself supplies for one execution. It is stored as JSON, by field name."""

from typing import Literal

import msgspec

from harvester.model import by_name
from harvester.model.lineage import TRANSFORMATION, Gap, InputEdge, Name, merge

APPEND, OVERWRITE = "append", "overwrite"
REPORTED = "reported"

Role = Literal["history", "events", "project", "declarations"]
"""What a source reads: an engine's own history, events about runs, a project's SQL models, or what people declared.

The earlier role knows a table's columns better, and the later one its owner.
"""
MAY_HAVE_NO_RUNS: tuple[Role, ...] = ("project", "declarations")


class ReportRecord(msgspec.Struct, frozen=True, omit_defaults=True, order=True):
    """The base of a report's records. Sources build them in sorted order, so that equal reports are equal as text."""


class ReportedRead(ReportRecord, frozen=True, order=True):
    """A dataset that the execution read, and the columns that it used."""

    dataset: Name
    columns: tuple[str, ...] = ()


class ReportedEdge(ReportRecord, frozen=True, order=True):
    """An edge into a written dataset. Without columns, it is a table-level edge.

    With a subtype and no target column, it affects the whole dataset, as a filter does.
    """

    source: Name
    source_column: str = ""
    target_column: str = ""
    subtype: str = ""
    expression: str = ""
    """Stored as it is, so the source masks it."""
    masking: bool = False
    counted: bool = False
    inferred: bool = False
    origin: str = ""
    """Empty for `reported`. With an origin, a table-level edge is kept even beside its source's column edges."""
    is_star: bool = False
    """A table-level edge that passes each column to the one of the same name, but for those that are `left_out`."""
    left_out: tuple[str, ...] = ()

    def edge(self) -> InputEdge:
        origin = self.origin or REPORTED
        if not self.source_column or not (self.target_column or self.subtype):
            star = by_name.star(self.left_out) if self.is_star else None
            return InputEdge(self.source, expression=star, counted=self.counted, inferred=self.inferred, origin=origin)
        how = self.subtype or TRANSFORMATION, self.expression or None, self.masking, self.counted, self.inferred
        return InputEdge(self.source, self.source_column, self.target_column or None, *how, origin)


class ReportedWrite(ReportRecord, frozen=True, order=True):
    """A dataset that the execution wrote, and the edges into it."""

    target: Name
    flows: tuple[ReportedEdge, ...] = ()
    mode: str = APPEND
    """An overwrite ends the lineage that came before. Only a complete report's mode counts."""

    def edges(self) -> tuple[InputEdge, ...]:
        """The merged edges, without the table-level edge of a source that has column edges."""
        edges = [(flow.edge(), flow.origin) for flow in self.flows]
        traced = {edge.source for edge, _ in edges if edge.source_column}
        return merge(edge for edge, origin in edges if edge.source_column or origin or edge.source not in traced)


class ReportedDdl(ReportRecord, frozen=True, order=True):
    """A change to an object: `verb` is create, replace, drop, undrop, rename, swap, refresh, truncate or define.

    `other` is the new name, the other side of a swap, or where a table lives. A schema's name is a part shorter than a
    warehouse's tables. In a complete report, where names have any depth, its `kind` is `SCHEMA`.
    """

    verb: str
    target: Name
    other: Name = ()
    kind: str = "table"
    columns: tuple[tuple[str, str], ...] = ()
    """Names and types, if they are all known."""


DESCRIPTION, ALIAS = "description", "alias"
"""An alias's value is a namespace, a space, and another name."""
LINK, MARK = "harvester.link", "harvester.mark"
"""A dashboard's web address, and a job that its tool's marks give to its queries."""
DESCRIBING = (DESCRIPTION, ALIAS, LINK, MARK)
"""The tag keys that describe a dataset and never flow."""

DASHBOARD, CHART = "dashboard", "chart"
"""The kinds of dataset that people look at."""
DATA_SOURCE, EXTRACT, EXPLORE = "data source", "extract", "explore"
"""The kinds that offer fields to charts. An extract holds a copy of the data.

An edge into a data source has an expression only if the data source's own SQL or a formula names the column.
"""
BI_KINDS = (DASHBOARD, CHART, DATA_SOURCE, EXTRACT, EXPLORE)
SCHEMA = "schema"


class Tag(ReportRecord, frozen=True, order=True):
    """A key and a value on a dataset, or on one of its columns."""

    key: str
    value: str = ""
    column: str = ""


class ReportedDataset(ReportRecord, frozen=True):
    """The description of a dataset, which need not be an output. Fields that are left out keep their values."""

    dataset: Name
    kind: str = ""
    columns: tuple[tuple[str, str], ...] = ()
    location: Name = ()
    owner: str | None = None
    tags: tuple[Tag, ...] | None = None


PASSED_TEST, FAILED_TEST, STALE, EDITED = "passed_test", "failed_test", "stale_source", "edited"


class ReportedEvidence(ReportRecord, frozen=True, order=True):
    """A finding about a dataset, or about some of its columns. `name` is the test's, or the edited model's."""

    dataset: Name
    finding: str
    name: str
    columns: tuple[str, ...] = ()


class Report(ReportRecord, frozen=True):
    """The reads, writes and DDL that an engine reports for one execution."""

    verb: str = ""
    reads: tuple[ReportedRead, ...] = ()
    writes: tuple[ReportedWrite, ...] = ()
    changes: tuple[ReportedDdl, ...] = ()
    indirect: tuple[ReportedRead, ...] = ()
    """The tables behind the views that were read. They give no edges, since the views have their own."""
    tags: tuple[Tag, ...] = ()
    objects_truncated: bool = False
    columns_truncated: bool = False
    text_missing: bool = False
    """The statement's text was redacted or cut short."""
    complete: bool = False
    """This is the whole lineage, but for its `gaps`. The execution's text only stands in for a truncated plan."""
    gaps: tuple[Gap, ...] = ()
    described: tuple[ReportedDataset, ...] = ()
    runless: bool = False
    """It takes effect as a statement does, but nothing ran."""
    stands_in: bool = False
    """Its reads and writes give edges only if the text cannot be analysed."""
    evidence: tuple[ReportedEvidence, ...] = ()
    overlaps: bool = False
    """The kind of source that `Source.overlaps` names has this run too. Beside one, this gives only lineage."""
    collapsed: bool = False
    """It comes from a replay that has collapsed the scratch objects already, so what it drops is none."""

    def encode(self) -> str | None:
        return None if self == Report(self.verb) else msgspec.json.encode(self).decode()


decode = msgspec.json.Decoder(Report).decode
