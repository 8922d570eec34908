"""The journal holds each execution once, masked and by day. All else in the store is derived from it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from harvester.model.batches import REPEATED, SCHEMA, TIME, to_batch, to_executions, to_values
from harvester.model.execution import OUTCOME, RETRACTION, STATUSES, UNREADABLE, Execution
from harvester.model.times import DAY, day_of
from harvester.sources import Window
from harvester.store.commit import Commit
from harvester.store.manifest import DataFile
from harvester.store.tables import EXECUTIONS, TABLES

_KEY = ["id", "logged_at"]
_CONTENT = ["kind", "sql", "status", "ended_at", "error", "reported", "job", "parent_id"]
_FILLED_IN = (
    *("ended_at", "error", "session", "user", "database", "schema", "application"),
    *("job", "parent_id", "parent_job", "traced", "rows_written"),
)
_ROWS_A_FILE = 500_000
_SPILL_BYTES = 100_000_000


class Spool:
    """Shaped batches, sorted into days. A source may yield them in any order, and more of them than fit in memory."""

    def __init__(self, window: Window, horizon: int) -> None:
        self.window = window
        self.horizon = horizon
        self.rows = self.expired = 0
        self._held: dict[int, list[pa.RecordBatch]] = {}
        self._bytes = 0
        self._spilled: dict[int, list[Path]] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="harvester-")

    def add(self, batch: pa.RecordBatch) -> None:
        for bound, compare in ((self.window.since, pc.greater_equal), (self.window.until, pc.less)):
            if bound is not None:
                batch = batch.filter(compare(batch["logged_at"], pa.scalar(bound, TIME)))
        if self.horizon:
            kept = batch.filter(pc.greater_equal(batch["logged_at"], pa.scalar(self.horizon, TIME)))
            self.expired += batch.num_rows - kept.num_rows
            batch = kept
        self.rows += batch.num_rows
        self._bytes += batch.nbytes
        days = pc.divide(batch["logged_at"].view(pa.int64()), DAY)
        distinct = pc.unique(days).to_pylist()
        for day in distinct:
            self._held.setdefault(day, []).append(
                batch if len(distinct) == 1 else _compact(batch.filter(pc.equal(days, day)))
            )
        if self._bytes > _SPILL_BYTES:
            self._spill()

    @property
    def days(self) -> list[int]:
        return sorted({*self._held, *self._spilled})

    def day(self, day: int) -> pa.Table:
        spilled = [batch for path in self._spilled.get(day, ()) for batch in pa.ipc.open_stream(path.read_bytes())]
        return pa.Table.from_batches([*spilled, *self._held.get(day, ())], SCHEMA)

    def close(self) -> None:
        self._held = {}
        self._folder.cleanup()

    def _spill(self) -> None:
        for day, batches in self._held.items():
            paths = self._spilled.setdefault(day, [])
            paths.append(Path(self._folder.name, f"{day}-{len(paths)}.arrows"))
            with pa.OSFile(str(paths[-1]), "wb") as file, pa.ipc.new_stream(file, SCHEMA) as stream:
                for batch in batches:
                    stream.write_batch(batch)
        self._held, self._bytes = {}, 0


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drops the texts that no row uses."""
    columns = []
    for column in batch.columns:
        if column.type == REPEATED and len(column.dictionary) > 16:
            used = column.indices.dictionary_encode()
            column = pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))
        columns.append(column)
    return pa.record_batch(columns, schema=SCHEMA)


class Change(NamedTuple):
    """`point` is the earliest place in the replay's order that is affected: a time, and whether it only adds rows."""

    added: int
    unreadable: int
    point: tuple[int, bool] | None


class Journal:
    def __init__(self, commit: Commit) -> None:
        self.commit = commit

    def days(self) -> list[str]:
        return sorted({file.date for file in self.commit.files if file.table == EXECUTIONS and file.date})

    def rows_from(self, day: str) -> int:
        return sum(file.rows for file in self.commit.files if file.table == EXECUTIONS and (file.date or "") >= day)

    def in_order(self, day: str) -> pa.Table:
        """What the replay walks. Executions of one instant stay in the order in which they came."""
        table = self._stored(day)
        return _sorted(table.filter(pc.invert(_is(table, UNREADABLE))))

    def merge(self, day: int, incoming: pa.Table) -> Change:
        date = day_of(day * DAY)
        stored = self._stored(date)
        count = stored.num_rows
        rows = _whole(pa.concat_tables([stored, incoming]))
        rows = rows.append_column("row", pa.arange(0, rows.num_rows))
        amended: list[int] = []
        if pc.count_distinct(rows["id"]).as_py() < rows.num_rows:
            rows, amended = _resolve_repeats(rows, count)
        rows = rows.filter(pc.invert(_is(rows, OUTCOME, RETRACTION)))
        new = rows.filter(pc.greater_equal(rows["row"], count))
        if amended:
            self.commit.remove(self._files(date))
        self._write(date, rows if amended else new)
        replayed = new.filter(pc.invert(_is(new, UNREADABLE)))
        points = [(time, False) for time in amended]
        points += [(pc.min(replayed["logged_at"]).value, True)] if replayed.num_rows else []
        return Change(new.num_rows, new.num_rows - replayed.num_rows, min(points, default=None))

    def _files(self, date: str) -> list[DataFile]:
        return [file for file in self.commit.files if file.table == EXECUTIONS and file.date == date]

    def _stored(self, date: str) -> pa.Table:
        names = [name for name in SCHEMA.names if name != "tag"]
        repeated = [name for name in names if SCHEMA.field(name).type == REPEATED]
        parts = [SCHEMA.empty_table()]
        for file in self._files(date):
            part = self.commit.store.read_file(file, names, repeated)
            parts.append(part.append_column("tag", pa.nulls(part.num_rows, REPEATED)).select(SCHEMA.names).cast(SCHEMA))
        return pa.concat_tables(parts)

    def _write(self, date: str, rows: pa.Table) -> None:
        for batch in _sorted(rows.select(SCHEMA.names)).to_batches(_ROWS_A_FILE):
            if batch.num_rows:
                table = pa.table(_compact(batch)).append_column("source", pa.repeat(self.commit.source, batch.num_rows))
                self.commit.add(EXECUTIONS, table.select(TABLES[EXECUTIONS].names), date=date)


def _whole(table: pa.Table) -> pa.Table:
    return table.unify_dictionaries().combine_chunks()


def _sorted(table: pa.Table) -> pa.Table:
    return _whole(table).take(pc.sort_indices(table["logged_at"]))


def _is(table: pa.Table, *kinds: str) -> pa.ChunkedArray:
    return pc.is_in(table["kind"], pa.array(kinds, pa.large_string()))


def _resolve_repeats(rows: pa.Table, stored: int) -> tuple[pa.Table, list[int]]:
    """One row for each execution, in the place of its first. Also gives the times of stored ones that changed."""
    retracted = pc.is_in(rows["id"], rows["id"].filter(_is(rows, RETRACTION)).combine_chunks())
    # A row that follows its own retraction is news, even if it equals the stored one.
    keyed = rows.append_column("afresh", pc.and_(retracted, pc.greater_equal(rows["row"], stored)))
    firsts = keyed.group_by([*_KEY, *_CONTENT, "afresh"]).aggregate([("row", "min")])["row_min"]
    rows = rows.take(firsts.sort())
    counts = pc.value_counts(rows["id"])
    disputed = pc.is_in(rows["id"], counts.field("values").filter(pc.greater(counts.field("counts"), 1)))
    if not pc.any(disputed).as_py():
        return rows, []
    settled, amended = [], []
    for row, before, after in _settle(rows.filter(disputed)):
        if row < stored and (after is None or replace(after, file=before.file, line=before.line) != before):
            amended.append(before.logged_at)
        if after:
            settled.append((row, after))
    table = pa.table(to_batch([execution for _, execution in settled]))
    table = table.append_column("row", pa.array([row for row, _ in settled], pa.int64()))
    return _whole(pa.concat_tables([rows.filter(pc.invert(disputed)), table])).sort_by("row"), amended


def _settle(rows: pa.Table) -> Iterator[tuple[int, Execution, Execution | None]]:
    found: dict[tuple[str, int], tuple[int, Execution, Execution | None]] = {}
    for row, execution in zip(to_values(rows["row"]), to_executions(rows), strict=True):
        first, before, current = found.get(key := (execution.id, execution.logged_at), (row, execution, None))
        found[key] = (first, before, None if execution.kind == RETRACTION else _combined(current, execution))
    yield from found.values()


def _combined(known: Execution | None, news: Execution) -> Execution:
    """What is known only grows, so the order in which two accounts arrive makes no difference."""
    if known is None:
        return news
    if known.kind == OUTCOME:
        known, news = news, known
    return replace(
        known,
        status=max(known.status, news.status, key=STATUSES.index),
        **{name: getattr(known, name) or getattr(news, name) for name in _FILLED_IN},
        sql=max(known.sql, news.sql, key=lambda text: len(text or "")),
        reported=max(known.reported, news.reported, key=lambda text: len(text or "")),
    )
