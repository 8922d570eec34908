"""`usage`: who reads what, and what nobody reads."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import msgspec

from harvester.model.report import DASHBOARD
from harvester.model.run import AD_HOC
from harvester.model.times import moment
from harvester.questions.nodes import Node, Place, is_table_only, source_of, target_of
from harvester.questions.statements import Read, Runs, Statements, Write
from harvester.questions.trace import Blind, blind_spots


class Reader(msgspec.Struct, frozen=True):
    """A row of `usage`: a job's or an analyst's reads of one dataset. Ad-hoc runs have no `job`."""

    namespace: str
    dataset: str
    user: str | None
    job: str | None
    trigger: str
    runs: int
    statements: int
    last_used: datetime
    columns: list[str]


class Unused(msgspec.Struct, frozen=True):
    """A column that is written and not read."""

    namespace: str
    dataset: str
    column: str
    owner: str | None
    job: str | None
    last_written: datetime | None


class Usage(msgspec.Struct, frozen=True):
    """With `gaps`, someone may read more than is known."""

    readers: list[Reader]
    gaps: list[Blind]


class Waste(msgspec.Struct, frozen=True):
    """Datasets with `gaps` have readers whose columns are not known, and are left out."""

    columns: list[Unused]
    gaps: list[Blind]


def usage(statements: Statements, nodes: list[Node]) -> Usage:
    reads = statements.reads({node.place for node in nodes})
    readers = [reader for node in nodes for reader in _readers(statements, node, reads[node.place])]
    gaps = {gap for place in reads for gap in blind_spots(place, (read.statement for read in reads[place]))}
    return Usage(sorted(readers, key=lambda r: (r.dataset, -r.runs, r.user or "", r.job or "")), sorted(gaps))


def _readers(statements: Statements, node: Node, reads: list[Read]) -> Iterator[Reader]:
    groups: dict[tuple[str | None, str | None, str], list[tuple[Read, Runs]]] = defaultdict(list)
    for read in reads:
        if node.column is None or node.column.casefold() in read.columns:
            for runs in read.statement.runs:
                is_nameless = runs.trigger == AD_HOC and not runs.job.startswith(f"{DASHBOARD}.")
                groups[runs.user, None if is_nameless else runs.job, runs.trigger].append((read, runs))
    for (user, job, trigger), group in groups.items():
        columns = {column for read, _ in group for column in read.columns}
        yield Reader(
            node.namespace,
            node.dataset,
            user,
            job,
            trigger,
            sum(runs.runs for _, runs in group),
            len({read.statement.id for read, _ in group}),
            moment(max(runs.last_started_at for _, runs in group)),
            [node.column] if node.column else sorted(statements.snapshot.spelt(node.place, c) or c for c in columns),
        )


def unused(statements: Statements, recent: Statements, node: Node | None) -> Waste:
    """`recent` has the reads that count."""
    snapshot = statements.snapshot
    places = {node.place} if node else set(snapshot.places)
    places = {place for place in places if snapshot.kind(place) != DASHBOARD and not snapshot.is_dropped(place)}
    reads, behind = recent.reads(places), statements.behind(places)
    read = {place: {column for one in reads[place] for column in one.columns} for place in places}
    gaps = {gap for place in places for gap in blind_spots(place, (one.statement for one in reads[place]))}
    # These read without a run of their own.
    standing = {place for place in snapshot.places if snapshot.kind(place) in ("view", DASHBOARD)}
    written: dict[Node, str] = {}
    for id_, stored in snapshot.edges.all():
        source, target = (
            Node(*snapshot.known_as(end.place), end.column) for end in (source_of(stored), target_of(stored))
        )
        if target.place in places and target.column:
            written[target] = id_
        if source.place in places and is_table_only(stored):
            gaps.add(Blind(source.dataset, source.namespace, "table_only", f"unknown columns go to {target.dataset}"))
        elif source.place in places and source.column and target.place in standing:
            read[source.place].add(source.column.casefold())
    made = {snapshot.node(target): id_ for target, id_ in written.items()}
    # What was loaded from outside has no edges.
    for place in places - {target.place for target in made}:
        if any(write.lifecycle in (None, "OVERWRITE") for write in behind[place]):
            made |= {Node(*place, column.name): "" for column in snapshot.columns(place)}
    unsure = {(gap.namespace, gap.dataset) for gap in gaps}
    found = [
        _unused(statements, target, behind, made[target])
        for target in sorted(made, key=lambda target: target.order)
        if target.place not in unsure
        and (target.column or "").casefold() not in read[target.place]
        and (node is None or node.column in (None, target.column))
    ]
    return Waste(found, sorted(gaps))


def _unused(statements: Statements, node: Node, behind: dict[Place, list[Write]], edge_set_id: str) -> Unused:
    writes = [write for write in behind[node.place] if write.edge_set_id == edge_set_id] or behind[node.place]
    last = (writes[0].statement.runs[0].job, moment(writes[0].statement.last)) if writes else (None, None)
    return Unused(*node.place, node.column or "", statements.snapshot.owner(node.place), *last)
