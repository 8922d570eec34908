"""The runs behind each of a dataset's versions.

A month that lies within one version is counted from the `activity` table. Single runs are read for the other months,
and until each version has its last few ids.
"""

from bisect import bisect_right
from functools import cache
from operator import itemgetter

import msgspec

from harvester.grouping import grouped
from harvester.model.execution import COMMITTED_STATUSES
from harvester.model.times import DAY, day_of
from harvester.store.read import DatasetId, Statements
from harvester.store.read.runs import committed_at, run_files, runs_in
from harvester.store.rows import among, rows_of

_RUNS_NAMED = 5
_RUN_FIELDS = itemgetter("sequence", "part", "run_id", "started_at", "job", "source")


class _Run(msgspec.Struct, order=True, gc=False):
    """A run. They sort in the order in which they took effect."""

    committed_at: int
    sequence: int
    part: int
    id: str
    started_at: int
    job: str
    source: str


class VersionRuns(msgspec.Struct):
    """The committed writes during one version."""

    counts: dict[tuple[str, str], int] = {}
    """By job and source."""
    read: list[_Run] = []

    def count(self, job: str, source: str, runs: int) -> None:
        self.counts[job, source] = self.counts.get((job, source), 0) + runs

    @property
    def jobs(self) -> dict[str, int]:
        """The runs of each job, the busiest first. Two sources that saw a job saw the same runs."""
        found: dict[str, int] = {}
        for (job, _), count in sorted(self.counts.items(), key=lambda pair: (-pair[1], pair[0])):
            found.setdefault(job, count)
        return found

    @property
    def latest(self) -> list[_Run]:
        """The last few, oldest first."""
        best: dict[str, str] = {}
        for job, source in sorted(self.counts, key=self.counts.__getitem__, reverse=True):
            best.setdefault(job, source)
        return sorted([run for run in self.read if best.get(run.job) == run.source])[-_RUNS_NAMED:]


def version_runs(
    statements: Statements, dataset: DatasetId, starts: list[int], made: dict[str | None, int]
) -> list[VersionRuns]:
    """The runs of the versions that began at `starts`.

    A run is behind the version that it `made`, or else the one in force when it committed.
    """
    found = [VersionRuns() for _ in starts]
    totals = among(statements.activity, "lineage_id", statements.ids_writing({dataset}))
    totals = among(totals, "status", COMMITTED_STATUSES)
    month_of = cache(lambda day: day_of(day * DAY)[:7])
    rows_read = rows_of(totals.select(["lineage_id", "job", "source", "runs", "last_started_at"]))
    months = grouped((month_of(row["last_started_at"] // DAY), row) for row in rows_read)
    # A run that starts on the last day of a month may commit in the next.
    mixed = {month_of(max(day - back, 0)) for day in {start // DAY for start in starts} for back in (0, 1)}
    days = grouped((day[:7], (day, files)) for day, files in run_files(statements.tables.store).items())
    for month, rows in sorted(months.items(), reverse=True):
        last = max(row["last_started_at"] for row in rows)
        position = bisect_right(starts, last) - 1
        is_summed = month not in mixed
        if is_summed:
            if position < 0:
                continue
            for row in rows:
                found[position].count(row["job"], row["source"], row["runs"])
        ids, unread = {row["lineage_id"] for row in rows}, sum(row["runs"] for row in rows)
        for _, files in reversed([day for day in days[month] if day[0] <= day_of(last)]):
            if not unread or (is_summed and len(found[position].latest) == _RUNS_NAMED):
                break
            for row in runs_in(statements, files, ids):
                if row["status"] not in COMMITTED_STATUSES:
                    continue
                unread -= 1
                run = _Run(committed_at(row), *_RUN_FIELDS(row))
                at = position if is_summed else made.get(run.id, bisect_right(starts, run.committed_at) - 1)
                if at >= 0:
                    found[at].read.append(run)
                    found[at].count(run.job, run.source, 0 if is_summed else 1)
    return found
