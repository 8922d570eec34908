"""The journal: each execution once, masked, in files by day. Everything else in the store is derived from it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from harvester.engines.cluster import Cluster, each, split
from harvester.ingest import ties
from harvester.ingest.masking import BatchMasker
from harvester.ingest.spans import Piece, by_time
from harvester.ingest.staging import StagedBatches
from harvester.model.batches import REPEATED, SCHEMA, compact, to_batch, to_executions, to_values
from harvester.model.execution import FAILED, OUTCOME, RETRACTION, STATUSES, UNREADABLE, Execution
from harvester.model.times import DAY, day_of
from harvester.sql.dialects import rules_for
from harvester.store.commit import Draft
from harvester.store.manifest import DataFile
from harvester.store.tables import EXECUTIONS, ROWS_A_FILE, TABLES

_KEY = ["id", "logged_at"]
_CONTENT = ["kind", "sql", "status", "ended_at", "error", "reported", "job", "parent_id"]
_MASKED = ("sql", "reported", "job", "file", "error")
_FILLED_IN = (
    *("ended_at", "error", "session", "user", "database", "schema", "application"),
    *("job", "parent_id", "parent_job", "traced", "rows_written"),
)

Amended: TypeAlias = list[tuple[Execution, Execution | None]]
"""Stored executions, each with what it has become."""


class EarliestChange(NamedTuple):
    """The time of the first row that a merge added or amended. Of two at one time, an amendment sorts first."""

    logged_at: int
    only_adds: bool


class MergeResult(NamedTuple):
    """The rows that a merge added, and where the replay must go back to."""

    added: int
    unreadable: int
    earliest: EarliestChange | None
    masks_more: bool
    """A statement turned out to have failed, and lost text that the store may already hold."""
    amends: bool
    """A stored row changed or moved. It need not be the earliest change."""


def merge(
    draft: Draft, dialect: str, staged: Sequence[StagedBatches], cluster: Cluster | None, *, unordered: bool = False
) -> MergeResult:
    """Merges staged batches into the journal, a day at a time.

    Rows of equal time keep the order of `staged`, unless they came `unordered` and show another.
    """
    groups = split(sorted({day for one in staged for day in one.days}), cluster)
    tasks = [(draft.part(map(_date, days)), days, [one.part(days) for one in staged]) for days in groups]
    results = []
    for part, found in each(cluster, partial(_merge, dialect, unordered), tasks):
        draft.adopt(part)
        results += found
    return _total(results)


def _total(results: list[MergeResult]) -> MergeResult:
    return MergeResult(
        added=sum(result.added for result in results),
        unreadable=sum(result.unreadable for result in results),
        earliest=min((result.earliest for result in results if result.earliest), default=None),
        masks_more=any(result.masks_more for result in results),
        amends=any(result.amends for result in results),
    )


def _merge(
    dialect: str, unordered: bool, task: tuple[Draft, list[int], list[StagedBatches]]
) -> tuple[Draft, list[MergeResult]]:
    draft, days, staged = task
    journal, masker = Journal(draft, unordered=unordered), BatchMasker(rules_for(dialect), again=True)
    try:
        return draft, [journal.merge(day, [p for one in staged for p in one.pieces(day)], masker) for day in days]
    except BaseException:
        draft.abandon()
        raise


def _date(day: int) -> str:
    return day_of(day * DAY)


class Journal:
    """One source's journal, as it will be once the draft is committed."""

    def __init__(self, draft: Draft, *, unordered: bool = False) -> None:
        self.draft = draft
        self.unordered = unordered

    def sizes(self) -> Counter[str]:
        """The number of rows of each day."""
        sizes: Counter[str] = Counter()
        for file in self.draft.files:
            if file.table == EXECUTIONS and file.date:
                sizes[file.date] += file.rows
        return sizes

    def pieces(self, day: str) -> list[Piece]:
        return [partial(self._read, file) for file in self._files(day)]

    def in_order(self, day: str) -> Iterator[pa.Table]:
        """A day's readable rows, in the order of the replay. Those of one instant come together, and as they came."""
        for (rows,) in by_time(self.pieces(day)):
            table = _without(rows, UNREADABLE)
            times = table["logged_at"]
            is_sorted = not pc.any(pc.greater(times[:-1], times[1:])).as_py()
            yield table if is_sorted else _contiguous(table).take(pc.sort_indices(times))

    def merge(self, day: int, incoming: Sequence[Piece], masker: BatchMasker) -> MergeResult:
        """Adds a day's incoming rows, less repeats. If one amends a stored row, the whole day is written again."""
        date = _date(day)
        files, stored = self._files(date), self.pieces(date)
        results, amends = [], False
        for rows, count in _numbered(stored, incoming):
            for part, amended in self._deduplicated(rows, count, masker) if rows.num_rows > count else ():
                new = part.filter(pc.greater_equal(part["row"], count)) if count else part
                results.append(result := self._result(new, rows[:count], amended))
                amends = amends or result.amends
                if not amends:
                    self._write(date, new)
        if amends:
            self.draft.discard([file for file in self._files(date) if file not in files])
            self.draft.remove(files)
            for rows, count in _numbered(stored, incoming):
                for part, _ in self._deduplicated(rows, count, masker):
                    self._write(date, part)
        return _total(results)

    def _result(self, new: pa.Table, stored: pa.Table, amended: Amended) -> MergeResult:
        times = _without(new, UNREADABLE)["logged_at"]
        changes = [EarliestChange(before.logged_at, only_adds=False) for before, _ in amended]
        if self.unordered and stored.num_rows:
            # A new row may belong before a stored one of its instant.
            tied = times.filter(pc.is_in(times, stored["logged_at"].combine_chunks()))
            if len(tied):
                changes.append(EarliestChange(pc.min(tied).value, only_adds=False))
        amends = bool(changes)
        if len(times):
            changes.append(EarliestChange(pc.min(times).value, only_adds=True))
        masks_more = any(after and after.status == FAILED and after.sql != before.sql for before, after in amended)
        return MergeResult(new.num_rows, new.num_rows - len(times), min(changes, default=None), masks_more, amends)

    def rewrite(self, date: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        """Writes a day's files again from the first whose texts change, as their order is that of the journal."""
        is_changed = False
        for file in self._files(date):
            (before,) = _contiguous(self._read(file)).to_batches()
            after = change(before)
            is_changed = is_changed or any(to_values(before[name]) != to_values(after[name]) for name in _MASKED)
            if is_changed:
                self.draft.remove([file])
                self._write(date, pa.table(after))

    def _deduplicated(self, rows: pa.Table, stored: int, masker: BatchMasker) -> Iterator[tuple[pa.Table, Amended]]:
        """The rows, one for each execution, and the stored rows that changed. The first `stored` are stored.

        They come in parts of a file's size. An execution's records share its time, and so lie in one part.
        """
        times = rows["logged_at"].cast(pa.int64())
        starts = pc.unique(times.sort()[::ROWS_A_FILE]).to_pylist()
        for start, end in zip_longest(starts, starts[1:]):
            within = pc.and_(pc.greater_equal(times, start), end is None or pc.less(times, end))
            part, amended = _contiguous(rows.filter(within)), Amended()
            if pc.count_distinct(part["id"]).as_py() < part.num_rows:
                part = ties.told_apart(part, masker.rules) if self.unordered else part
                # Most of a warehouse's retractions find nothing at their time.
                if part.group_by(_KEY).aggregate([]).num_rows < part.num_rows:
                    part, amended = _resolve_repeats(part, stored, masker)
            yield _without(part, OUTCOME, RETRACTION), amended

    def _files(self, date: str) -> list[DataFile]:
        return [file for file in self.draft.files if file.table == EXECUTIONS and file.date == date]

    def _read(self, file: DataFile) -> pa.Table:
        names = [name for name in SCHEMA.names if name != "tag"]
        rows = self.draft.store.read_file(file, names, [name for name in names if SCHEMA.field(name).type == REPEATED])
        return rows.append_column("tag", pa.nulls(rows.num_rows, REPEATED)).select(SCHEMA.names).cast(SCHEMA)

    def _write(self, date: str, rows: pa.Table) -> None:
        if rows.num_rows:
            order = ties.order(rows) if self.unordered else pc.sort_indices(rows["logged_at"])
            (batch,) = _contiguous(rows.select(SCHEMA.names).take(order)).to_batches()
            table = pa.table(compact(batch)).append_column("source", pa.repeat(self.draft.source, batch.num_rows))
            self.draft.add(EXECUTIONS, table.select(TABLES[EXECUTIONS].names), date=date)


def _numbered(stored: Sequence[Piece], incoming: Sequence[Piece]) -> Iterator[tuple[pa.Table, int]]:
    """Each span's stored and then incoming rows, numbered in the column `row`, and how many are stored."""
    for old, new in by_time(stored, incoming):
        rows = pa.concat_tables([old, new])
        yield rows.append_column("row", pa.arange(0, rows.num_rows)), old.num_rows


def _contiguous(table: pa.Table) -> pa.Table:
    return table.unify_dictionaries().combine_chunks()


def _without(table: pa.Table, *kinds: str) -> pa.Table:
    unwanted = _is(table, *kinds)
    return table.filter(pc.invert(unwanted)) if pc.any(unwanted).as_py() else table


def _is(table: pa.Table, *kinds: str) -> pa.ChunkedArray:
    return pc.is_in(table["kind"], pa.array(kinds, pa.large_string()))


def _resolve_repeats(rows: pa.Table, stored: int, masker: BatchMasker) -> tuple[pa.Table, Amended]:
    """One row for each execution, in the place of its first. Also gives the stored ones that changed."""
    retracted = pc.is_in(rows["id"], rows["id"].filter(_is(rows, RETRACTION)).combine_chunks())
    # A row that follows its own retraction counts as new, even if it equals the stored one.
    keyed = rows.append_column("afresh", pc.and_(retracted, pc.greater_equal(rows["row"], stored)))
    firsts = keyed.group_by([*_KEY, *_CONTENT, "afresh"]).aggregate([("row", "min")])["row_min"]
    rows = rows.filter(pc.is_in(rows["row"], firsts.combine_chunks()))
    counts = pc.value_counts(rows["id"])
    disputed = pc.is_in(rows["id"], counts.field("values").filter(pc.greater(counts.field("counts"), 1)))
    if not pc.any(disputed).as_py():
        return rows, []
    resolved, amended = [], []
    found = _combine_records(rows.filter(disputed))
    # A statement was masked before its failure was known, and failed text is masked more strictly.
    failed = {row: after for row, _, after in found if after and after.status == FAILED}
    failed = dict(zip(failed, to_executions(masker.mask(to_batch([*failed.values()]))), strict=True))
    for row, before, combined in found:
        after = failed.get(row, combined)
        if row < stored and (after is None or replace(after, file=before.file, line=before.line) != before):
            amended.append((before, after))
        if after:
            resolved.append((row, after))
    table = pa.table(to_batch([execution for _, execution in resolved]))
    table = table.append_column("row", pa.array([row for row, _ in resolved], pa.int64()))
    return _contiguous(pa.concat_tables([rows.filter(pc.invert(disputed)), table])).sort_by("row"), amended


def _combine_records(rows: pa.Table) -> list[tuple[int, Execution, Execution | None]]:
    found: dict[tuple[str, int], tuple[int, Execution, Execution | None]] = {}
    for row, execution in zip(to_values(rows["row"]), to_executions(rows), strict=True):
        first, before, current = found.get(key := (execution.id, execution.logged_at), (row, execution, None))
        found[key] = (first, before, None if execution.kind == RETRACTION else _combined(current, execution))
    return [*found.values()]


def _combined(known: Execution | None, later: Execution) -> Execution:
    """Two records of one execution as one. Each fills in what the other lacks, so their order makes no difference."""
    if known is None:
        return later
    if known.kind == OUTCOME:
        known, later = later, known
    return replace(
        known,
        status=max(known.status, later.status, key=STATUSES.index),
        **{name: getattr(known, name) or getattr(later, name) for name in _FILLED_IN},
        sql=max(known.sql, later.sql, key=lambda text: len(text or "")),
        reported=max(known.reported, later.reported, key=lambda text: len(text or "")),
    )
