"""`history`: the versions of a dataset or a column. Each change is told once, by the source that saw it first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from harvester.model.catalog import Column
from harvester.model.lineage import Edge
from harvester.model.times import moment
from harvester.questions.version_runs import version_runs
from harvester.store.read import DatasetId, Node, Snapshot, Statements, VersionRow
from harvester.store.read.changes import (
    ADDED,
    CHANGED,
    COLUMN,
    DATASET,
    EDGE,
    REMOVED,
    Change,
    DatasetState,
    between,
    concerns,
    states,
)

_Account = tuple[str, DatasetId]
"""A source, and the name by which it knows the dataset."""
_Label = tuple[str | None, str]
"""An owner or a tag in words, after the column that it is on."""


class Version(msgspec.Struct, frozen=True):
    """A row of `history`. See docs/questions.md for the meaning of each field."""

    version: int
    namespace: str
    dataset: str
    source: str
    valid_from: datetime
    valid_to: datetime | None
    dropped: bool
    owner: str | None
    columns: list[str]
    inputs: list[str]
    changes: list[str]
    run_id: str | None
    runs: int
    jobs: list[str]
    last_run: datetime | None
    last_run_ids: list[str]
    sources: list[str] = []


@dataclass(slots=True)
class _Entry:
    """A version in the merged history. `rows` are the sources' own versions that it stands for."""

    rows: list[VersionRow]
    changes: list[Change]
    labels: list[tuple[str, _Label]]
    """Each with its sign."""
    columns: Sequence[Column] = ()
    edges: Sequence[Edge] = ()
    owner: str | None = None

    def told(self, node: Node) -> list[str]:
        column = node.column and node.column.casefold()
        changes = [str(change) for change in self.changes if concerns(change, node)]
        return changes + [f"{sign} {text}" for sign, (on, text) in self.labels if column in (None, on)]


class _Timeline:
    """One dataset's versions from all sources, merged."""

    def __init__(self, snapshot: Snapshot, dataset: DatasetId) -> None:
        self.snapshot = snapshot
        self.dataset = dataset
        self.entries: list[_Entry] = []
        self._last: dict[_Account, tuple[VersionRow, DatasetState]] = {}
        self._present: set[tuple[object, ...]] = set()
        self._changed_by: dict[tuple[object, ...], set[_Account]] = {}
        """For each fact, the accounts that have caught up with its latest change."""
        for row, state in states(snapshot, {dataset}):
            self._add(row, state)

    def _add(self, row: VersionRow, state: DatasetState) -> None:
        account = row.source, row.dataset_id
        last_row, last_state = self._last.get(account, (None, DatasetState(None, [], [])))
        self._last[account] = row, state
        others = [one for key, one in self._last.items() if key != account and not one[0].dropped]
        traced = {edge.source_dataset for _, other in others for edge in other.edges}
        changes = [
            change
            for change in between(self.dataset, last_state, state)
            if not (change.what == EDGE and change.subtype is None and change.source_dataset in traced)
            and self._is_news(self._fact(change), change.change, account)
        ]
        labels = self._new_labels(last_row, row, account)
        entries = self.entries
        is_echo = not (labels or changes) or (row.dropped and bool(entries) and entries[-1].rows[0].dropped)
        if is_echo and len(self._last) > 1:
            entries[-1].rows.append(row)
            return
        # What this source does not know of the dataset, another may.
        entry = _Entry([row], changes, labels, owner=row.owner)
        for known, its in () if row.dropped else ((row, state), *others):
            entry.columns = entry.columns or its.columns
            entry.edges = entry.edges or its.edges
            entry.owner = entry.owner or known.owner
        entries.append(entry)

    def _new_labels(self, before: VersionRow | None, row: VersionRow, account: _Account) -> list[tuple[str, _Label]]:
        old, new = _labels(before), _labels(row)
        if old == new:
            return []
        return [
            (sign, label)
            for sign, verb, some in (("-", REMOVED, old - new), ("+", ADDED, new - old))
            for label in sorted(some, key=lambda label: label[1])
            if self._is_news(label, verb, account) and not row.dropped
        ]

    def _fact(self, change: Change) -> tuple[object, ...]:
        if change.what == DATASET:
            return (DATASET,)
        if change.what == COLUMN:
            return COLUMN, self.snapshot.spelling(self.dataset, change.column)
        return EDGE, change.column, change.source_namespace, change.source_dataset, change.source_column, change.subtype

    def _is_news(self, fact: tuple[object, ...], verb: str, account: _Account) -> bool:
        """Sources spell types and expressions differently, so only the fact of a change is compared."""
        was_present = fact in self._present
        if verb == REMOVED:
            self._present.discard(fact)
            return was_present
        self._present.add(fact)
        caught_up = self._changed_by.get(fact)
        if was_present and (verb == ADDED or (caught_up and account not in caught_up)):
            if caught_up:
                caught_up.add(account)
            return False
        if verb == CHANGED:
            self._changed_by[fact] = {account}
        elif caught_up:
            del self._changed_by[fact]
        return True


def history(statements: Statements, node: Node) -> Iterator[Version]:
    """The versions of a dataset, or those that changed one of its columns, oldest first."""
    entries = _Timeline(statements.snapshot, node.dataset_id).entries
    numbered = ((number, entry, entry.told(node)) for number, entry in enumerate(entries, 1))
    listed = [(number, entry, changes) for number, entry, changes in numbered if changes or node.column is None]
    starts = [entry.rows[0].valid_from for _, entry, _ in listed]
    made = {row.run_id: position for position, (_, entry, _) in enumerate(listed) for row in entry.rows}
    behind = version_runs(statements, node.dataset_id, starts, made)
    times = [*map(moment, starts)]
    for position, ((number, entry, changes), runs) in enumerate(zip(listed, behind, strict=True)):
        row, jobs, latest = entry.rows[0], runs.jobs, runs.latest
        yield Version(
            number,
            *node.dataset_id,
            source=row.source,
            valid_from=times[position],
            valid_to=times[position + 1] if position + 1 < len(times) else None,
            dropped=row.dropped,
            owner=entry.owner,
            columns=[column.name for column in entry.columns],
            inputs=sorted({edge.source_dataset for edge in entry.edges if node.column in (None, edge.target_column)}),
            changes=changes,
            run_id=row.run_id,
            runs=sum(jobs.values()),
            jobs=[*jobs],
            last_run=moment(latest[-1].started_at) if latest else None,
            last_run_ids=[run.id for run in latest],
            sources=[*dict.fromkeys(one.source for one in entry.rows)],
        )


def _labels(row: VersionRow | None) -> set[_Label]:
    if row is None or row.dropped:
        return set()
    labels: set[_Label] = {(None, f"owner {row.owner}")} if row.owner else set()
    for tag in row.tags:
        label = f"tag {tag['key']} on {tag['column']}" if tag["column"] else f"tag {tag['key']}"
        labels.add((tag["column"] and tag["column"].casefold(), f"{label}: {tag['value']}" if tag["value"] else label))
    return labels
