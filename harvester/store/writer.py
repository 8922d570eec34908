"""Turns what the replay found into rows, writing each lineage, edge set and schema only once."""

from collections import defaultdict
from hashlib import blake2b
from typing import Any

import pyarrow as pa
from msgspec.structs import astuple

from harvester.model.batches import to_array
from harvester.model.lineage import content_id, dotted, to_edge
from harvester.model.run import Addressed, Dataset, EdgeSet, Run, Version
from harvester.model.times import DAY, day_of
from harvester.store.commit import Commit
from harvester.store.tables import EDGES, LINEAGE, RUNS, SCHEMAS, TABLES, VERSIONS

_ROWS_A_FILE = 250_000
_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))


def run_id(source: str, execution_id: str, logged_at: int, part: int) -> str:
    """A UUIDv7 whose random bits are a hash, so that the same execution always gets the same id."""
    time = f"{logged_at // 1000:012x}"
    bits = blake2b(f"{source}\n{execution_id}\n{logged_at}\n{part}".encode(), digest_size=10).hexdigest()
    return f"{time[:8]}-{time[8:]}-7{bits[:3]}-{_VARIANT[bits[3]]}{bits[4:7]}-{bits[7:19]}"


class Writer:
    """`written` holds the content addresses that earlier segments stored, and grows."""

    def __init__(self, commit: Commit, namespace: str, written: set[str], segment: int) -> None:
        self.commit = commit
        self.source = commit.source
        self.namespace = namespace
        self.written = written
        self.segment = segment
        self._schema_ids: dict[Dataset, str] = {}
        self._rows: dict[tuple[str, int | None], list[tuple[Any, ...]]] = defaultdict(list)
        self._parts: dict[tuple[str, int | None], list[pa.Table]] = defaultdict(list)

    def add(self, runs: list[Run], versions: list[Version]) -> None:
        source, known = self.source, self.written
        for run in runs:
            execution, lineage, parent = run.execution, run.lineage, run.parent
            if lineage.id not in known:
                self._lineage(lineage)
            started_at = execution.started_at or execution.logged_at
            self._rows[RUNS, started_at // DAY].append(
                (
                    run_id(source, execution.id, execution.logged_at, run.part),
                    source,
                    execution.job or lineage.job,
                    run.trigger,
                    run.status,
                    lineage.id,
                    started_at,
                    execution.ended_at,
                    run.committed_at,
                    execution.user,
                    execution.application,
                    execution.session,
                    execution.id,
                    parent and run_id(source, parent.execution_id, parent.logged_at, parent.part),
                    parent and parent.job,
                    execution.error,
                    execution.file,
                    execution.line,
                    run.part,
                    run.sequence,
                    execution.rows_written,
                )
            )
        for version in versions:
            self._version(version)
        for key, rows in self._rows.items():
            schema = TABLES[key[0]]
            columns = [
                to_array(values, field.type) for values, field in zip(zip(*rows, strict=True), schema, strict=True)
            ]
            self._parts[key].append(pa.table(columns, schema=schema))
            if sum(part.num_rows for part in self._parts[key]) >= _ROWS_A_FILE:
                self._write(key)
        self._rows.clear()

    def flush(self, table: str | None = None) -> None:
        for key in [key for key in self._parts if table in (None, key[0])]:
            self._write(key)

    def _write(self, key: tuple[str, int | None]) -> None:
        table, day = key
        date = None if day is None else day_of(day * DAY)
        self.commit.add(table, pa.concat_tables(self._parts.pop(key)), date=date, segment=self.segment)

    def _is_new(self, id_: str) -> bool:
        if id_ in self.written:
            return False
        self.written.add(id_)
        return True

    def _place(self, name: tuple[str, ...]) -> tuple[str, str]:
        return name[0] or self.namespace, dotted(name)

    def _lineage(self, addressed: Addressed) -> None:
        self.written.add(addressed.id)
        lineage = addressed.lineage
        inputs = [(*self._place(dataset.name), self._schema(dataset)) for dataset in lineage.inputs]
        outputs = [
            (
                *self._place(o.dataset.name),
                self._schema(o.dataset),
                o.edges and self._edges(o.edges),
                o.lifecycle,
                o.previous and dotted(o.previous),
            )
            for o in lineage.outputs
        ]
        reads = [(*self._place(read.dataset), read.columns) for read in lineage.reads]
        gaps = [(gap.cause.value, gap.detail) for gap in lineage.gaps]
        self._rows[LINEAGE, None].append(
            (
                addressed.id,
                lineage.verb,
                lineage.sql,
                inputs,
                outputs,
                reads,
                gaps,
                lineage.inferred,
                lineage.disagreements,
            )
        )

    def _schema(self, dataset: Dataset) -> str:
        id_ = self._schema_ids.get(dataset)
        if id_ is None:
            id_ = self._schema_ids[dataset] = content_id((self.source, self.namespace, dataset))
            if self._is_new(id_):
                location = self._place(dataset.location) if dataset.location else (None, None)
                columns = [(column.name, column.type) for column in dataset.columns]
                self._rows[SCHEMAS, None].append(
                    (id_, *self._place(dataset.name), dataset.name[1:], dataset.kind, *location, columns)
                )
        return id_

    def _edges(self, edges: EdgeSet) -> str:
        if self._is_new(edges.id):
            rows = (astuple(to_edge(link, edges.target, self.namespace)) for link in edges.links)
            self._rows[EDGES, None] += [(edges.id, *row) for row in rows]
        return edges.id

    def _version(self, version: Version) -> None:
        cause = version.execution
        self._rows[VERSIONS, None].append(
            (
                self.source,
                *self._place(version.dataset.name),
                version.sequence,
                version.valid_from,
                None if version.part is None else run_id(self.source, cause.id, cause.logged_at, version.part),
                None if version.dropped else self._schema(version.dataset),
                [self._edges(edges) for edges in version.edges],
                version.owner,
                version.dropped,
                [(tag.key, tag.value, tag.column or None) for tag in version.tags],
            )
        )
