"""Run ids, and the writer of the `runs` table."""

from collections import defaultdict
from hashlib import blake2b
from typing import Any

import pyarrow as pa

from harvester.model.run import HashedLineage, Run
from harvester.model.times import DAY, day_of
from harvester.store.commit import Draft
from harvester.store.tables import ROWS_A_FILE, RUNS, to_table

_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))
_EMPTY_DIGEST = blake2b(digest_size=10)
"""Copying it is quicker than making another."""


def run_id(source: str, execution_id: str, logged_at: int, part: int) -> str:
    """A UUIDv7 whose random bits are a hash, so that the same execution always gets the same id."""
    time = f"{logged_at // 1000:012x}"
    digest = _EMPTY_DIGEST.copy()
    digest.update(f"{source}\n{execution_id}\n{logged_at}\n{part}".encode())
    bits = digest.hexdigest()
    return f"{time[:8]}-{time[8:]}-7{bits[:3]}-{_VARIANT[bits[3]]}{bits[4:7]}-{bits[7:19]}"


class RunWriter:
    """A buffer of runs, which adds them to a draft as files of one day each."""

    def __init__(self, draft: Draft, segment: int | None = None) -> None:
        self.draft = draft
        self.segment = segment
        self.with_gaps = 0
        self._parts: dict[int, list[pa.Table]] = defaultdict(list)

    def add(self, runs: list[Run], *, ends_day: bool) -> dict[str, HashedLineage]:
        """Buffers runs, writes the days that are full or have ended, and gives the lineages that the runs point to."""
        source, lineages = self.draft.source, {}
        by_day: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
        for run in runs:
            execution, lineage, parent = run.execution, run.lineage, run.parent
            lineages[lineage.id] = lineage
            if lineage.lineage.gaps:
                self.with_gaps += 1
            started_at = execution.started_at or execution.logged_at
            by_day[started_at // DAY].append(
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
        for day, rows in by_day.items():
            self._parts[day].append(to_table(RUNS, rows))
        for day, parts in list(self._parts.items()):
            if ends_day or sum(part.num_rows for part in parts) >= ROWS_A_FILE:
                table = pa.concat_tables(self._parts.pop(day))
                self.draft.add(RUNS, table, date=day_of(day * DAY), segment=self.segment)
        return lineages
