"""The single runs that wrote a dataset. Only the days that hold some are read in full."""

from collections import defaultdict
from datetime import datetime

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from harvester.model.times import day_of, moment
from harvester.questions.nodes import Place
from harvester.questions.statements import Statements
from harvester.store.manifest import DataFile
from harvester.store.queries import Row, among, rows_of
from harvester.store.tables import RUNS

_COLUMNS = ("run_id", "source", "job", "user", "trigger", "status", "error", "rows_written", "lineage_id")
_TIMES = ("started_at", "ended_at", "committed_at")


class Run(msgspec.Struct, frozen=True):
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


def runs_writing(
    statements: Statements, places: set[Place], *, latest: int | None = None, since: int | None = None
) -> dict[Place, list[tuple[Run, int]]]:
    """In time order, each with the time of its commit. Failed runs too. With `latest`, at most so many a dataset."""
    store, targets = statements.tables.store, statements.ids_writing(places)
    totals = among(statements.activity, "lineage_id", targets).group_by("lineage_id")
    left, last = {}, {}
    for row in rows_of(totals.aggregate([("runs", "sum"), ("last_started_at", "max")])):
        left[row["lineage_id"]], last[row["lineage_id"]] = row["runs_sum"], day_of(row["last_started_at_max"])
    by_day: dict[str, list[DataFile]] = defaultdict(list)
    for file in store.files(RUNS):
        if file.date and (since is None or file.date >= day_of(since)):
            by_day[file.date].append(file)

    found: dict[Place, list[Row]] = defaultdict(list)
    for day in sorted(by_day, reverse=True):
        full = {place for place, rows in found.items() if latest and len(rows) >= latest}
        wanted = pa.array([id_ for id_ in left if left[id_] and last[id_] >= day and targets[id_] - full], pa.string())
        for file in by_day[day] if len(wanted) else ():
            mine = pc.is_in(store.read_file(file, ["lineage_id"])["lineage_id"], wanted)
            if not pc.any(mine).as_py():
                continue
            for row in rows_of(store.read_file(file, [*_COLUMNS, *_TIMES, "sequence", "part"]).filter(mine)):
                if statements.until is None or row["started_at"] < statements.until:
                    left[row["lineage_id"]] -= 1
                    for place in targets[row["lineage_id"]]:
                        found[place].append(row)
    for rows in found.values():
        rows.sort(key=lambda row: (row["started_at"], row["source"], row["sequence"], row["part"]))
    return defaultdict(list, {place: [*map(_run, rows[-(latest or 0) :])] for place, rows in found.items()})


def _run(row: Row) -> tuple[Run, int]:
    run = Run(**{name: row[name] for name in _COLUMNS}, started_at=moment(row["started_at"]))
    return run, max(row[name] or 0 for name in _TIMES)
