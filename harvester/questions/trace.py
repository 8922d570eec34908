"""`upstream` and `impact`: a walk, with the jobs behind its steps, those who depend on it, and its gaps."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache, cached_property
from itertools import islice
from operator import attrgetter
from textwrap import shorten
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from harvester.grouping import grouped
from harvester.model.lineage import Edge
from harvester.model.report import DASHBOARD, DATA_SOURCE
from harvester.model.run import AD_HOC
from harvester.model.times import moment
from harvester.questions.common.dashboards import APPLICATION, dashboard_name
from harvester.questions.common.gaps import DatasetGap, gaps_of, with_table_only
from harvester.store.read import (
    RENAME,
    DatasetId,
    DatasetRead,
    DatasetWrite,
    Node,
    Statement,
    Statements,
    Step,
    Walk,
    is_table_only,
    source_of,
    target_of,
)
from harvester.wording import counted

JOB, ANALYST, OWNER = "job", "analyst", "owner"
TABLE_ONLY, ALL_ROWS = "table only", "all rows"
_KINDS = (DASHBOARD, JOB, ANALYST, OWNER)
_GENERATED = re.compile(r"\.[0-9a-f]{8}$")
"""The end of the name of a job that no tool has named."""
_LONGEST_LABEL = 70


class Hop(msgspec.Struct, frozen=True):
    """One way to a node. `via` is the node before it, nearer to the start."""

    via: Node
    how: str
    expression: str | None
    job: str | None
    last_run: datetime | None
    last_run_id: str | None


class Reached(msgspec.Struct, frozen=True):
    """A row of `upstream` or `impact`. See docs/questions.md for the meaning of each field."""

    namespace: str
    dataset: str
    column: str | None
    distance: int
    direct: bool
    kind: str
    owner: str | None
    dropped: bool
    via: Node
    how: str
    expression: str | None
    job: str | None
    last_run: datetime | None
    last_run_id: str | None
    other_hops: list[Hop]
    last_used: datetime | None
    analysts: list[str]
    gaps: list[str]

    @property
    def node(self) -> Node:
        return Node(self.namespace, self.dataset, self.column)

    @property
    def hops(self) -> list[Hop]:
        """Every way to it, the shortest first."""
        return [Hop(self.via, self.how, self.expression, self.job, self.last_run, self.last_run_id), *self.other_hops]


class Consumer(msgspec.Struct, frozen=True):
    """A dashboard, job, analyst or owner, with the affected datasets and columns that it `uses`.

    `label` is its name for people: a job that no tool has named goes by its user and the start of its SQL.
    """

    kind: str
    name: str
    distance: int
    last_used: datetime | None
    uses: list[str]
    label: str
    link: str | None = None


class Use(NamedTuple):
    """One consumer's use of one node. A `time` of 0 is unknown, and an empty `label` stands for the name."""

    kind: str
    name: str
    node: Node
    time: int
    label: str = ""


def uses_by(statements: Statements, statement: Statement, node: Node) -> Iterator[Use]:
    """The use of a node by each job and person that ran a statement, the latest first."""
    for runs in statement.runs:
        if runs.job.startswith(f"{DASHBOARD}."):
            if name := dashboard_name(statements.snapshot, runs.job):
                yield Use(DASHBOARD, name, node, runs.last_started_at)
        elif runs.trigger == AD_HOC:
            if runs.job.startswith(f"{APPLICATION}."):
                yield Use(JOB, runs.job, node, runs.last_started_at)
            yield Use(ANALYST, runs.user or "(unknown)", node, runs.last_started_at)
        else:
            yield Use(JOB, runs.job, node, runs.last_started_at, job_label(statements, statement, runs.job, runs.user))


def job_label(statements: Statements, statement: Statement, job: str, user: str | None) -> str:
    if not _GENERATED.search(job):
        return job
    text = statements.field(statement, "sql") or f"{statements.field(statement, 'verb')} {_GENERATED.sub('', job)}"
    start = shorten(text[: 20 * _LONGEST_LABEL], _LONGEST_LABEL, placeholder=" ...")
    return f"{user}: {start}" if user else start


def how(edge: Edge) -> str:
    if edge.subtype:
        return _in_words(edge.subtype, edge.masking)
    return TABLE_ONLY if is_table_only(edge) else "count"


@cache
def _in_words(subtype: str, is_masked: bool) -> str:
    return subtype.lower().replace("_", " ") + (", masked" if is_masked else "")


class Trace:
    """The answer of `upstream` or `impact`. Each part is worked out when it is first read."""

    def __init__(self, walk: Walk, statements: Statements, usage: Statements | None = None) -> None:
        self.starts = walk.starts
        self.upstream = walk.upstream
        self._walk = walk
        self._snapshot = walk.snapshot
        self._statements = statements
        self._usage = usage or statements
        self._writers: dict[tuple[str, DatasetId], Statement | None] = {}
        self._moment = cache(moment)

    @property
    def dropped_starts(self) -> set[Node]:
        return self._walk.dropped_starts

    @property
    def limits(self) -> list[str]:
        """How the question was narrowed, in words. With any, more may lie beyond the answer."""
        walk, since = self._walk, self._usage.since
        found = ["filters, joins and conditions are left out"] if walk.follows else []
        if walk.depth is not None and walk.depth in walk.distances.values():
            found.append(f"it stops after {counted(walk.depth, 'hop')}")
        return found + ([] if since is None else [f"use before {moment(since):%Y-%m-%d %H:%M} UTC does not count"])

    @cached_property
    def rows(self) -> list[Reached]:
        """Each dataset or column once, the nearest first."""
        walk, snapshot = self._walk, self._snapshot
        direct = walk.reached(attrgetter("is_direct"), walk.starts)
        ways = grouped((step.far, step) for step in walk.steps if walk.distances[step.far])
        gaps = grouped(((gap.namespace, gap.dataset), str(gap)) for gap in self.gaps)

        @cache
        def about(one: DatasetId) -> tuple[str, str | None, bool, list[str]]:
            return snapshot.kind(one), snapshot.owner(one), snapshot.is_dropped(one), [*dict.fromkeys(gaps[one])]

        rows = []
        for node, steps in ways.items():
            first, *others = self._hops(steps)
            kind, owner, is_dropped, its_gaps = about(node[:2])
            last_used, analysts = (None, []) if self.upstream else self._last_use(node)
            place = *node, walk.distances[node], node in direct, kind, owner, is_dropped
            way = first.via, first.how, first.expression, first.job, first.last_run, first.last_run_id
            rows.append(Reached(*place, *way, others, last_used, analysts, its_gaps.copy()))
        return sorted(rows, key=lambda row: (row.distance, row.dataset, row.namespace, row.column or ""))

    @cached_property
    def gaps(self) -> list[DatasetGap]:
        """The gaps on the way. Unless there are none, the answer may be incomplete."""
        if self.upstream:
            involved = {dataset: [write.statement for write in writes] for dataset, writes in self._behind.items()}
        else:
            involved = {
                dataset: [read.statement for read in reads if read.statement.row not in self._superseded]
                for dataset, reads in self._reads.items()
            }
            unclear = (step for step in self._walk.steps if step.is_by_name or is_table_only(step.edge))
            for dataset in {step.far.dataset_id for step in unclear}:
                involved.setdefault(dataset, []).extend(write.statement for write in self._behind[dataset])
        gaps = (gap for dataset, statements in involved.items() for gap in gaps_of(dataset, statements))
        return with_table_only(gaps, self._walk.steps)

    @cached_property
    def consumers(self) -> list[Consumer]:
        """The dashboards, jobs, analysts and owners that a change of the start would affect."""
        if self.upstream:
            return []
        uses: dict[tuple[str, str], dict[Node, int]] = defaultdict(dict)
        labels: dict[tuple[str, str], str] = {}
        for kind, name, node, time, label in self._uses():
            labels.setdefault((kind, name), label or name)
            uses[kind, name][node] = max(time, uses[kind, name].get(node, 0))
        distances, snapshot = self._walk.distances, self._snapshot
        named = (one for ones in snapshot.marked.values() for one in ones if (DASHBOARD, one[1]) in uses)
        links = {one[1]: snapshot.link(one) for one in named}
        found = [
            Consumer(
                kind=kind,
                name=name,
                distance=min(distances[node] for node in nodes),
                last_used=moment(last) if (last := max(nodes.values())) else None,
                uses=[str(node) for node in sorted(nodes, key=lambda node: (distances[node], node.order))],
                label=labels[kind, name],
                link=links.get(name) if kind == DASHBOARD else None,
            )
            for (kind, name), nodes in uses.items()
        ]
        return sorted(found, key=lambda one: (_KINDS.index(one.kind), one.distance, one.name))

    @cached_property
    def edges(self) -> list[Edge]:
        """Every edge on the way."""
        return self._walk.edges()

    @property
    def has_impact(self) -> bool:
        """Whether anything derives from the start, or anyone reads it. A field that no chart uses does not count."""
        return any(row.kind != DATA_SOURCE for row in self.rows) or any(
            consumer.kind != OWNER for consumer in self.consumers
        )

    @cached_property
    def _behind(self) -> dict[DatasetId, list[DatasetWrite]]:
        return self._statements.behind(self._walk.datasets)

    @cached_property
    def _writer_of_set(self) -> dict[str | None, Statement]:
        """The latest statement that gave each edge set."""
        writes = (write for writes in self._behind.values() for write in reversed(writes) if write.lifecycle != RENAME)
        oldest_first = sorted(writes, key=lambda write: write.statement.last)
        return {write.edge_set_id: write.statement for write in oldest_first}

    @cached_property
    def _reads(self) -> dict[DatasetId, list[DatasetRead]]:
        by_column = {node.dataset_id for node in self._walk.distances if node.column}
        return {} if self.upstream else self._usage.reads(self._walk.datasets, by_column)

    @cached_property
    def _superseded(self) -> set[int]:
        replaced = self._usage.superseded(read.statement for reads in self._reads.values() for read in reads)
        return replaced and replaced - {write.statement.row for writes in self._behind.values() for write in writes}

    def _reads_of(self, node: Node) -> list[DatasetRead]:
        column = node.column and node.column.casefold()
        return [read for read in self._reads.get(node.dataset_id, ()) if column is None or column in read.columns]

    def _last_use(self, node: Node) -> tuple[datetime | None, list[str]]:
        """When a node was last read, and the analysts who have read it."""
        runs = [runs for read in self._reads_of(node) for runs in read.statement.runs]
        if not runs:
            return None, []
        analysts = {group.user for group in runs if group.trigger == AD_HOC and group.user}
        return moment(max(group.last_started_at for group in runs)), sorted(analysts)

    def _uses(self) -> Iterator[Use]:
        snapshot = self._snapshot
        owners = {dataset: snapshot.owner(dataset) for dataset in self._walk.datasets}
        dashboards = {dataset for dataset in owners if snapshot.kind(dataset) == DASHBOARD}
        for step in self._walk.steps:
            writer = self._writer(step)
            time = writer.last if writer else 0
            if step.far.dataset_id in dashboards:
                yield Use(DASHBOARD, step.far.dataset, step.near, time)
            elif writer:
                yield from islice(uses_by(self._statements, writer, step.near), 1)
            if owner := owners[step.far.dataset_id]:
                yield Use(OWNER, owner, step.far, time)
        written = {write.statement.row for dataset in dashboards for write in self._behind[dataset]}
        for node in self._walk.distances:
            for read in self._reads_of(node):
                if read.statement.row not in self._superseded and read.statement.row not in written:
                    yield from uses_by(self._usage, read.statement, node)

    def _hops(self, steps: list[Step]) -> list[Hop]:
        """The ways to one node, the shortest first. Two sources may report one hop."""
        if len(steps) == 1:
            return [self._hop(steps[0])]
        distances = self._walk.distances
        steps = sorted(steps, key=lambda s: (distances[s.near], not s.is_direct, s.near.order, how(s.edge)))
        found: dict[tuple[Node, str], Hop] = {}
        for hop in map(self._hop, steps):
            known = found.setdefault((hop.via, hop.how), hop)
            if hop.last_run and (known.last_run is None or known.last_run < hop.last_run):
                found[hop.via, hop.how] = replace(hop, expression=hop.expression or known.expression)
        return [*found.values()]

    def _hop(self, step: Step) -> Hop:
        way, expression = (ALL_ROWS, None) if step.is_summary else (how(step.edge), step.edge.expression)
        if step.edge_set_id in self._snapshot.former_sets:
            way += ", since emptied"
        if (writer := self._writer(step)) is None:
            return Hop(self._via(step), way, expression, None, None, None)
        runs = writer.runs[0]
        return Hop(self._via(step), way, expression, runs.job, self._moment(runs.last_started_at), runs.last_run_id)

    def _via(self, step: Step) -> Node:
        """A step from a dataset that is followed column by column names the column."""
        if step.near.column is not None or self._walk.distances[step.near]:
            return step.near
        return target_of(step.edge) if self.upstream else source_of(step.edge)

    def _writer(self, step: Step) -> Statement | None:
        """The latest statement that made this step."""
        if exact := self._writer_of_set.get(step.edge_set_id):
            return exact
        source, target = (step.far, step.near) if self.upstream else (step.near, step.far)
        key = step.edge_set_id, source.dataset_id
        if key not in self._writers:
            writes = [write for write in self._behind[target.dataset_id] if write.edge_set_id]
            found = [write for write in writes if self._reads_from(write, source_of(step.edge).dataset_id)]
            if not found and len(writes) == 1 and writes[0].edge_set_id not in self._snapshot.current_sets:
                # Its source has been renamed since.
                found = writes
            self._writers[key] = min(found, key=lambda write: write.lifecycle == RENAME).statement if found else None
        return self._writers[key]

    def _reads_from(self, write: DatasetWrite, dataset: DatasetId) -> bool:
        known_as, inputs = self._snapshot.known_as, self._statements.field(write.statement, "inputs")
        return any(known_as((entry["namespace"], entry["dataset"])) == known_as(dataset) for entry in inputs)
