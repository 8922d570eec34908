"""Reads single runs, by time or by the dataset that they wrote. Only the days that hold some are read in full."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from operator import itemgetter
from typing import NamedTuple, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from harvester.grouping import grouped
from harvester.model.times import day_of, iso, moment
from harvester.store.manifest import DataFile
from harvester.store.read.nodes import DatasetId
from harvester.store.read.statements import Statements
from harvester.store.rows import Row, among, having, rows_of, within
from harvester.store.store import Store
from harvester.store.tables import LINEAGE, RUNS

LISTED_FIELDS = (
    *("run_id", "job", "user", "started_at", "ended_at", "status", "trigger", "verb", "inputs", "outputs"),
    *("columns_read", "gaps", "disagreements", "inferred", "source", "application", "session", "execution_id"),
    *("parent_run_id", "error", "rows_written", "place", "sql"),
)
_COLUMNS = ("run_id", "source", "job", "user", "trigger", "status", "error", "rows_written", "lineage_id")
_SMALL_FILE = 1000
_TIMES = ("started_at", "ended_at", "committed_at")
_times_of = itemgetter(*_TIMES)
_ORDER = ("started_at", "source", "sequence", "part")

Key = TypeVar("Key")


class RunRow(msgspec.Struct, frozen=True):
    """One run that wrote a dataset."""

    run_id: str
    source: str
    job: str
    user: str | None
    trigger: str
    status: str
    error: str | None
    rows_written: int | None
    lineage_id: str
    started_at: datetime


class RunFilter(NamedTuple):
    """Which runs to list. A run must meet each part that is given, and may meet it by any of its values."""

    patterns: dict[str, Sequence[str]] = {}
    """Globs for columns of the runs table. Case is ignored."""
    datasets: Collection[DatasetId] = ()
    """Read or written, by the names that were stored."""
    has_gaps: bool = False

    def statements(self, lineage: pa.Table) -> pa.Table:
        if self.has_gaps:
            lineage = having(lineage, "gaps")
        if not self.datasets:
            return lineage
        rows = set()
        for lists in (lineage[name].combine_chunks() for name in ("inputs", "outputs")):
            names = (lists.flatten().field(name).to_pylist() for name in ("namespace", "dataset"))
            entries = zip(pc.list_parent_indices(lists).to_pylist(), zip(*names, strict=True), strict=True)
            rows |= {row for row, dataset in entries if dataset in self.datasets}
        return lineage.take(pa.array([*rows], pa.int64()))

    def runs(self, runs: pa.Table) -> pa.Table:
        for column, patterns in self.patterns.items():
            values, globs = pc.unique(runs[column]).drop_null().to_pylist(), [one.casefold() for one in patterns]
            fitting = (v for v in values if v in patterns or any(fnmatchcase(v.casefold(), glob) for glob in globs))
            runs = among(runs, column, fitting)
        return runs


def run_files(store: Store, since: int | None = None, until: int | None = None) -> dict[str, list[DataFile]]:
    """The files of the runs table by day, oldest first, from the day of `since` through that of `until`."""
    first, last = "" if since is None else day_of(since), "9" if until is None else day_of(until)
    by_day = grouped((file.date, file) for file in store.files(RUNS) if file.date and first <= file.date <= last)
    return dict(sorted(by_day.items()))


def all_runs(
    store: Store, since: int | None, until: int | None, wanted: RunFilter | None = None
) -> Iterator[tuple[Row, Row]]:
    """Each run that started in the range, with its row of the lineage table, in time order."""
    lineage = wanted.statements(store.read(LINEAGE)) if wanted else store.read(LINEAGE)
    for files in run_files(store, since, until).values():
        runs = within(store.read(RUNS, files), "started_at", since, until)
        if wanted:
            runs = wanted.runs(runs.filter(pc.is_in(runs["lineage_id"], lineage["lineage_id"].combine_chunks())))
        used = lineage_of(runs, lineage)
        yield from ((run, used[run["lineage_id"]]) for run in in_time_order(runs))


def listed_runs(store: Store, since: int | None, until: int | None, wanted: RunFilter | None = None) -> Iterator[Row]:
    """The rows of `harvester runs`, each with the `LISTED_FIELDS`."""
    for run, lineage in all_runs(store, since, until, wanted):
        row = run | lineage
        row |= {
            "started_at": iso(run["started_at"]),
            "ended_at": run["ended_at"] and iso(run["ended_at"]),
            "inputs": [entry["dataset"] for entry in lineage["inputs"]],
            "outputs": [entry["dataset"] for entry in lineage["outputs"]],
            "columns_read": [f"{one['dataset']}.{name}" for one in lineage["columns_read"] for name in one["columns"]],
            "gaps": gap_texts(lineage),
            "place": origin_of(run) if lineage["gaps"] else None,
        }
        yield {field: row[field] for field in LISTED_FIELDS}


def gap_texts(lineage: Row) -> list[str]:
    return [": ".join(filter(None, gap.values())) for gap in lineage["gaps"]]


def origin_of(row: Row) -> str:
    """Where a run or an execution was read: its file and line, or else its id."""
    return f"{row['file']}:{row['line']}" if row["line"] else row["file"] or row.get("execution_id") or ""


def lineage_of(runs: pa.Table, lineage: pa.Table) -> dict[str, Row]:
    """The rows of the lineage table that these runs point to, by id."""
    used = among(lineage, "lineage_id", pc.unique(runs["lineage_id"]).to_pylist())
    return {row["lineage_id"]: row for row in rows_of(used)}


def in_time_order(runs: pa.Table) -> Iterator[Row]:
    return rows_of(runs.sort_by([(name, "ascending") for name in _ORDER]))


def runs_writing(
    statements: Statements, datasets: set[DatasetId], *, latest: int = 0
) -> dict[DatasetId, list[tuple[RunRow, int]]]:
    """The runs that wrote each dataset, failed ones included.

    They come in time order, each with the time of its commit. With `latest`, at most so many a dataset.
    """
    return runs_of(statements, statements.ids_writing(datasets), latest=latest)


def runs_of(
    statements: Statements, targets: dict[str, set[Key]], *, latest: int = 0
) -> dict[Key, list[tuple[RunRow, int]]]:
    """The runs of some statements, gathered under the keys that `targets` has for each one's lineage id."""
    totals = among(statements.activity, "lineage_id", targets).group_by("lineage_id")
    left: dict[str, int] = {}
    ending: dict[str, set[str]] = defaultdict(set)
    for row in rows_of(totals.aggregate([("runs", "sum"), ("last_started_at", "max")])):
        left[row["lineage_id"]] = row["runs_sum"]
        ending[day_of(row["last_started_at_max"])].add(row["lineage_id"])
    found: dict[Key, list[Row]] = defaultdict(list)
    unfinished: set[str] = set()
    for day, files in reversed(run_files(statements.tables.store).items()):
        full = {key for key, rows in found.items() if latest and len(rows) >= latest}
        unfinished = {id_ for id_ in unfinished | ending[day] if left[id_] and targets[id_] - full}
        for row in runs_in(statements, files, unfinished):
            left[row["lineage_id"]] -= 1
            for key in targets[row["lineage_id"]]:
                found[key].append(row)
    for rows in found.values():
        rows.sort(key=itemgetter(*_ORDER))
    return defaultdict(list, {key: [*map(_run, rows[-latest:])] for key, rows in found.items()})


def runs_in(statements: Statements, files: list[DataFile], ids: Collection[str]) -> Iterator[Row]:
    """The runs of the statements with these lineage ids in some files, up to the snapshot's time."""
    store, wanted = statements.tables.store, pa.array([*ids], pa.string())
    for file in files if ids else ():
        # Most large files have none of them, and one column tells.
        if file.rows < _SMALL_FILE or pc.any(pc.is_in(store.read_file(file, ["lineage_id"])[0], wanted)).as_py():
            runs = store.read_file(file, [*_COLUMNS, *_TIMES, "sequence", "part"])
            runs = runs.filter(pc.is_in(runs["lineage_id"], wanted))
            yield from rows_of(within(runs, "started_at", None, statements.until))


def committed_at(run: Row) -> int:
    return max(filter(None, _times_of(run)), default=0)


def _run(row: Row) -> tuple[RunRow, int]:
    run = RunRow(**{name: row[name] for name in _COLUMNS}, started_at=moment(row["started_at"]))
    return run, committed_at(row)
