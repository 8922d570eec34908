"""Replays the journal from the latest checkpoint that still holds, and writes all that follows from it."""

from contextlib import closing

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from harvester import __version__
from harvester.harvest.journal import Journal
from harvester.harvest.progress import Progress
from harvester.harvest.workers import Workers
from harvester.model.batches import TIME, to_executions
from harvester.model.lineage import content_id
from harvester.model.times import day_of
from harvester.replay.catalog import Catalog
from harvester.replay.engine import Replay
from harvester.replay.planner import Planner
from harvester.replay.policy import Policy
from harvester.replay.state import LAYOUT, State
from harvester.settings import Settings
from harvester.sql.dialects import rules_for
from harvester.store.commit import Commit
from harvester.store.manifest import Checkpoint, Outcome, SourceEntry
from harvester.store.tables import RUNS
from harvester.store.writer import Writer

_ROWS_AT_ONCE = 20_000
_KEPT_CHECKPOINTS = 6
_LATE_DAYS = 2
"""A checkpoint also opens each of the last days replayed, which is where late rows tend to fall."""


class Saved(msgspec.Struct, array_like=True):
    state: State = msgspec.field(default_factory=State)
    written: set[str] = msgspec.field(default_factory=set)


def fingerprint(entry: SourceEntry, settings: Settings) -> str:
    rules = settings.model_dump(mode="json", include={"filters", "triggers"}, exclude_defaults=True)
    return content_id((LAYOUT, entry.dialect, entry.namespace, rules))


class Derivation:
    def __init__(
        self, commit: Commit, entry: SourceEntry, settings: Settings, outcome: Outcome, progress: Progress
    ) -> None:
        self.commit = commit
        self.entry = entry
        self.settings = settings
        self.outcome = outcome
        self.progress = progress
        self.journal = Journal(commit)
        self._analyser = f"{__version__} {LAYOUT} {entry.dialect}\n".encode()

    def run(self, point: tuple[int, bool] | None) -> Catalog:
        """`point` is where the journal changed. None derives everything again."""
        commit, entry, settings = self.commit, self.entry, self.settings
        runs_before = self._stored_runs()
        entry.checkpoints = [c for c in entry.checkpoints if point and (c.logged_at, True) <= point]
        start = entry.checkpoints[-1] if entry.checkpoints else entry.seal or Checkpoint(0, 0, 0, "")
        commit.remove([file for file in commit.files if file.segment and file.segment > start.segment])
        self.outcome.replayed_again = runs_before - self._stored_runs()
        saved = msgspec.msgpack.decode(commit.store.blob(start.blob), type=Saved) if start.blob else Saved()
        analyses = commit.store.blob(entry.analyses)

        with closing(Workers(entry.dialect, settings.workers or 1, settings.statement_timeout)) as workers:
            planner = Planner(workers, analyses[len(self._analyser) :] if analyses.startswith(self._analyser) else b"")
            policy = Policy(settings.filters, settings.triggers)
            replay = Replay(
                rules_for(entry.dialect), f"{commit.source} {entry.namespace}", policy, planner, saved.state
            )
            self._replay(replay, Writer(commit, entry.namespace, saved.written, start.segment + 1), start)

        if planner.analysed:
            entry.analyses = commit.put_blob(self._analyser + planner.save())
        entry.checkpoints = entry.checkpoints[-_KEPT_CHECKPOINTS:]
        entry.undecided = replay.undecided
        self.outcome.analysed = planner.analysed
        self.outcome.runs = self._stored_runs() - runs_before
        return replay.ledger.catalog

    def _stored_runs(self) -> int:
        return sum(file.rows for file in self.commit.files if file.table == RUNS)

    def _replay(self, replay: Replay, writer: Writer, start: Checkpoint) -> None:
        days = [day for day in self.journal.days() if day >= day_of(start.logged_at)]
        self.progress.begin("replaying", self.journal.rows_from(day_of(start.logged_at)))
        ledger, reached = replay.ledger, None
        for position, day in enumerate(days, 1):
            rows = self.journal.in_order(day)
            times = rows["logged_at"]
            done = _count(pc.less(times, pa.scalar(start.logged_at, TIME))) + start.ties * (
                day == day_of(start.logged_at)
            )
            self.progress.advance(done)
            for offset in range(done, rows.num_rows, _ROWS_AT_ONCE):
                replay.play(executions := to_executions(rows.slice(offset, _ROWS_AT_ONCE)))
                self.outcome.runs_with_gaps += sum(1 for run in ledger.runs if run.lineage.lineage.gaps)
                writer.add(ledger.runs, ledger.versions)
                ledger.runs, ledger.versions = [], []
                self.progress.advance(len(executions))
            writer.flush(RUNS)
            if done < rows.num_rows:
                reached = (times[-1].value, _count(pc.equal(times, times[-1])))
            if reached and position >= len(days) - _LATE_DAYS:
                self._checkpoint(replay, writer, *reached)
                reached = None

    def _checkpoint(self, replay: Replay, writer: Writer, logged_at: int, ties: int) -> None:
        writer.flush()
        blob = self.commit.put_blob(msgspec.msgpack.encode(Saved(replay.state(), writer.written)))
        self.entry.checkpoints.append(Checkpoint(writer.segment, logged_at, ties, blob))
        writer.segment += 1


def _count(matches: pa.ChunkedArray) -> int:
    return int(pc.sum(matches).as_py() or 0)
