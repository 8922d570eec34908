"""The harvest of one source, from its cursor to its commit."""

import copy
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from harvester.errors import ConfigError, HarvesterError, SourceError, StoreError
from harvester.files import reason
from harvester.harvest import definitions, derive
from harvester.harvest.journal import Journal, Spool
from harvester.harvest.progress import Progress
from harvester.harvest.shaping import Shaper
from harvester.model.batches import to_batch, to_values
from harvester.model.execution import FAILED, STATEMENT
from harvester.model.times import DAY, day_of, micros
from harvester.settings import Settings
from harvester.sources import Source, SourceSettings, Window, registry
from harvester.sql.dialects import default_namespace, rules_for
from harvester.sql.text.dynamic import Procedures, Variables
from harvester.store import mirror
from harvester.store.commit import Commit, ConflictError
from harvester.store.manifest import Outcome, SourceEntry
from harvester.store.store import Store

_ATTEMPTS = 3
_KEPT_OUTCOMES = 30


class Cursor(msgspec.Struct):
    source: bytes | None = None
    definitions: dict[str, str] = {}
    variables: dict[str, Variables] = {}
    procedures: Procedures = {}


def harvest(
    store: Store, name: str, source: SourceSettings, settings: Settings, window: Window, progress: Progress
) -> Outcome:
    """A source's failure is told in the outcome, and a store's is raised."""
    mirror.bring_up_to_date(store)
    for attempt in range(1, _ATTEMPTS + 1):
        store.manifest = store.latest()
        run = _Harvest(Commit(store, name), source, settings, window, progress)
        try:
            return run.run()
        except BaseException as error:
            run.commit.abandon()
            # The winner of a race may already have deleted a file that the loser goes on to read.
            if isinstance(error, StoreError) and attempt < _ATTEMPTS and run.commit.is_overtaken(store.latest()):
                continue
            if isinstance(error, StoreError | ConfigError) or not isinstance(error, Exception):
                raise
            # An unforeseen error may quote a record, so only its kind is told.
            known = isinstance(error, HarvesterError | OSError)
            told = (str(error) if isinstance(error, HarvesterError) else reason(error)) if known else _describe(error)
            return run.record_failure(told)
    raise AssertionError("the last attempt returns or raises")


def _describe(error: Exception) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}" if trace else ""
    return f"unexpected {type(error).__name__}{where}. Nothing was committed; please report it."


class _Harvest:
    def __init__(
        self, commit: Commit, source: SourceSettings, settings: Settings, window: Window, progress: Progress
    ) -> None:
        self.commit = commit
        self.source_settings = source
        self.settings = settings
        self.progress = progress
        self.moves_cursor = window == Window()
        self.window = window._replace(since=micros(source.since)) if source.since and window.since is None else window
        self.started = time.monotonic()
        self.outcome = Outcome(commit.source)
        self.before = commit.store.manifest.sources.get(commit.source) or SourceEntry(source.kind)
        self.entry = copy.deepcopy(self.before)

    def run(self) -> Outcome:
        commit, entry = self.commit, self.entry
        stored = commit.store.blob(entry.cursor)
        cursor = msgspec.msgpack.decode(stored, type=Cursor) if stored else Cursor()
        source = self._open(cursor)
        shaper = Shaper(rules_for(entry.dialect), cursor.variables, cursor.procedures)
        with closing(source), closing(Spool(self.window, entry.horizon)) as spool:
            self._read(source, shaper, spool)
            point = self._journal(spool, self._definitions(source, shaper, spool, cursor))

        fingerprint = derive.fingerprint(entry, self.settings)
        if point or fingerprint != entry.fingerprint:
            derivation = derive.Derivation(commit, entry, self.settings, self.outcome, self.progress)
            catalog = derivation.run(point if fingerprint == entry.fingerprint else None)
            cursor.variables = shaper.variables_to_keep(catalog.knows)
        else:
            cursor.variables = msgspec.msgpack.decode(stored, type=Cursor).variables if stored else {}
        entry.fingerprint = fingerprint
        moved = source.cursor()
        if self.moves_cursor:
            cursor.source, entry.position = moved, source.position()
        entry.cursor = commit.put_blob(msgspec.msgpack.encode(cursor))
        self.outcome.notices = list(dict.fromkeys(source.notices))
        return self._finish(commit, entry)

    def record_failure(self, error: str) -> Outcome:
        """So that `status` shows it. The cursor and the tables stay as they were."""
        self.outcome = Outcome(self.commit.source, errors=[*self.outcome.errors, error])
        with suppress(ConflictError):
            self._finish(Commit(self.commit.store, self.commit.source), copy.deepcopy(self.before))
        return self.outcome

    def _finish(self, commit: Commit, entry: SourceEntry) -> Outcome:
        self.outcome.finished_at = datetime.now(UTC).isoformat(timespec="seconds")
        self.outcome.seconds = round(time.monotonic() - self.started, 2)
        entry.harvests = [*entry.harvests, self.outcome][-_KEPT_OUTCOMES:]
        commit.finish(entry)
        return self.outcome

    def _open(self, cursor: Cursor) -> Source[Any]:
        entry, settings = self.entry, self.source_settings
        source_type = registry.source_type(settings.kind)
        source = source_type(settings, cursor.source if settings.kind == entry.kind else None)
        others = self.commit.store.manifest.sources.items()
        source.neighbours = {name: (e.dialect, e.namespace) for name, e in others if name != self.commit.source}
        rules = rules_for(source.dialect)
        if entry.cursor and (settings.kind, rules.name) != (entry.kind, entry.dialect):
            raise ConfigError(
                f"the store knows source {self.commit.source!r} as {entry.kind} in the {entry.dialect} dialect",
                fix="Give this source another name, or use another store.",
            )
        if entry.seal and source.namespace not in (None, "", entry.namespace):
            raise ConfigError(
                f"source {self.commit.source!r} has expired history in the namespace {entry.namespace}",
                fix="Set its namespace to that, or give this source another name.",
            )
        entry.kind, entry.dialect = settings.kind, rules.name
        entry.namespace = source.namespace or entry.namespace or default_namespace(rules)
        entry.job_namespace = settings.job_namespace or entry.namespace
        return source

    def _read(self, source: Source[Any], shaper: Shaper, spool: Spool) -> None:
        slices = source.slices(self.window)
        self.progress.begin("reading", sum(part.size for part in slices))
        for part in slices:
            try:
                for batch in source.read(part):
                    spool.add(shaper.shape(batch))
                    self.progress.advance(0)
            except SourceError as error:
                self.outcome.errors.append(str(error))
            self.progress.advance(part.size)
        self.outcome.read = spool.rows
        if spool.expired:
            source.notices.append(f"records before {day_of(spool.horizon)} have expired: {spool.expired:,} left out")

    def _definitions(self, source: Source[Any], shaper: Shaper, spool: Spool, cursor: Cursor) -> list[pa.RecordBatch]:
        """The catalog's records for the start of the new history. Those for its end go into the spool."""
        current = source.definitions()
        span: list[int] = []
        ddl: list[str] = []
        for day in spool.days if current else ():
            rows = spool.day(day).sort_by("logged_at")
            rows = rows.filter(pc.and_(pc.equal(rows["kind"], STATEMENT), pc.not_equal(rows["status"], FAILED)))
            span += to_values(rows["logged_at"][:1]) + to_values(rows["logged_at"][-1:])
            for chunk in rows["sql"].chunks:
                ddl += to_values(
                    chunk.filter(pc.match_substring_regex(chunk.dictionary, definitions.MAY_DEFINE).take(chunk.indices))
                )
        if not span:
            return []
        first, last = definitions.as_executions(
            current, cursor.definitions, [*dict.fromkeys(ddl)], (span[0], span[-1]), shaper.rules
        )
        spool.add(shaper.shape(to_batch(last)))
        return [shaper.shape(to_batch(first))] if first else []

    def _journal(self, spool: Spool, first: list[pa.RecordBatch]) -> tuple[int, bool] | None:
        journal = Journal(self.commit)
        points: list[tuple[int, bool]] = []
        for day in spool.days:
            leading = [pa.table(batch) for batch in first if batch["logged_at"][0].value // DAY == day]
            change = journal.merge(day, pa.concat_tables([*leading, spool.day(day)]))
            self.outcome.new += change.added
            self.outcome.unreadable += change.unreadable
            points += filter(None, [change.point])
        return min(points, default=None)
