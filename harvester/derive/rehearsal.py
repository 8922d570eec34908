"""Replays the journal from a guess at the state, to find out what each piece of work uses and changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from harvester.derive.differences import differences, session_label
from harvester.model import actions
from harvester.model.catalog import FOREIGN_KEY, Key
from harvester.model.execution import DISCONNECT, Execution
from harvester.model.lineage import Name, label_of
from harvester.model.run import Lineage
from harvester.model.times import HOUR
from harvester.replay.analysis_cache import CachedAnalysis
from harvester.replay.engine import Replay
from harvester.replay.session import Session
from harvester.replay.state import State
from harvester.sql.classify import scans_result

_NO_SESSION = Session()


class Work(msgspec.Struct, array_like=True):
    """Executions that can only be replayed together: one alone, a transaction, or the life of some temp tables."""

    rows: dict[int, Execution] = {}
    """By their number in the batch, from 1."""
    uses: set[str] = set()
    """The labels of its session, and of all that it reads or writes."""
    writes: set[str] = set()
    """The labels of the tables that it writes, and of its session if it changes the settings."""
    needs: set[str] = set()
    """The labels of what it uses as earlier work in the batch has changed it, such as a staging table."""
    is_needed: bool = False
    """It must be replayed even if nothing that it uses has changed."""


class Findings(msgspec.Struct, array_like=True):
    """What the rehearsal of one batch found. Its plain reads belong to no work."""

    count: int
    work: list[Work]
    changed: set[str]
    """The labels of all that the batch left different."""
    write_counts: dict[Name, int]
    """How many writes each Delta table got. RESTORE counts even those that change no lineage."""
    sessions: dict[str, Session | None]
    """The sessions whose settings it changed, as it left them."""
    last_seen: dict[str, int]
    """When each connection that is still open was last used."""
    previous: dict[str, tuple[str, int]]
    """The statements whose results the next batch may scan."""


class Rehearsal:
    """The replay of one batch, whose runs and versions are thrown away. A range's batches share `observed`."""

    def __init__(self, replay: Replay, observed: set[tuple[Name, str]]) -> None:
        self._replay = replay
        self._observed = observed
        self._catalog = replay.committed.catalog
        self._state = state = replay.state()
        nodes = {name: replace(node, contributions=dict(node.contributions)) for name, node in state.nodes.items()}
        self._start = State(dict(state.entries), nodes, dict(state.dropped))
        self._work: list[Work] = []
        self._latest: dict[str, Work] = {}
        """Each connection's latest work."""
        self._configured: set[str] = set()
        """The connections whose settings have changed."""
        self._edited: dict[str, set[Key]] = defaultdict(set)
        """For each label whose catalog entries were edited, those that now differ from the start."""

    def run(self, executions: Sequence[Execution]) -> Findings:
        last: dict[str, Execution] = {}
        results: dict[str, tuple[int, Execution]] = {}
        hour = 0
        for number, execution in enumerate(executions, 1):
            connection = execution.connection
            # The first execution of each hour also ends idle connections.
            begins_hour, hour = execution.logged_at // HOUR > hour, execution.logged_at // HOUR
            if begins_hour or not self._replay.plain_read(execution):
                scans = connection in results and scans_result(execution.sql or "")
                if scans:
                    self._keep_scanned(*results[connection])
                self._play(number, execution, is_needed=begins_hour or scans)
            last[connection] = execution
            if self._replay.rules.result_scan and execution.has_result:
                results[connection] = number, execution
                self._state.previous[connection] = execution.sql or "", execution.logged_at
        for connection, work in self._latest.items():
            work.is_needed |= self._is_at_work(connection)

        counts = self._write_counts()
        changed = differences(self._start, replace(self._state, sessions={}))
        # A table that is dropped and made again is counted from the beginning.
        changed |= self._edited.keys() & map(label_of, counts)
        last_seen = {key: row.logged_at for key, row in last.items() if row.kind != DISCONNECT}
        previous = {key: value for key, value in self._state.previous.items() if key in results}
        counts = {name: count for name, count in counts.items() if count}
        sessions = {key: self._state.sessions.get(key) for key in self._configured}
        return Findings(len(executions), self._work, changed, counts, sessions, last_seen, previous)

    def _play(self, number: int, execution: Execution, *, is_needed: bool) -> None:
        """Replays an execution and, unless it proves to be a plain read, adds it to its connection's work."""
        connection, state = execution.connection, self._state
        was_at_work, settings, prepared = self._is_at_work(connection), self._settings(connection), len(state.two_phase)
        self._replay.play([execution])
        _, versions = self._replay.drain()
        used, configures = [*self._replay.resolver.used], settings != self._settings(connection)
        ends_all = execution.kind == DISCONNECT and not execution.session
        is_needed |= bool(versions) or ends_all or prepared != len(state.two_phase) or execution.id in state.callers
        if read := self._replay.plain_read(execution):
            is_needed |= self._observes(read)
            if not (is_needed or configures or self._catalog.edited):
                return

        work = self._latest.get(connection) if was_at_work else None
        if work is None:
            work = self._latest[connection] = Work(uses={session_label(connection)}, is_needed=was_at_work)
            self._work.append(work)
        work.rows[number] = execution
        work.is_needed |= is_needed
        self._note_tables(work, used, [version.dataset.name for version in versions])
        if configures:
            self._configured.add(connection)
            work.writes.add(session_label(connection))
        elif connection in self._configured:
            work.needs.add(session_label(connection))

    def _note_tables(self, work: Work, used: list[CachedAnalysis], versioned: list[Name]) -> None:
        changes = [change for cached in used for change in cached.analysis.changes if not actions.is_local(change)]
        written = (*self._catalog.edited, *versioned, *(name for change in changes for name in _targets(change)))
        uses, writes = {label for cached in used for label in cached.labels}, set(map(label_of, written))
        work.uses |= uses | writes
        work.writes |= writes
        work.needs.update(filter(self._edited.get, uses))
        work.is_needed |= any(map(self._reaches_further, changes))
        for key in self._catalog.edited:
            unsettled = self._edited[label_of(key)]
            if self._state.entries.get(key) == self._start.entries.get(key):
                unsettled.discard(key)
            else:
                unsettled.add(key)

    def _is_at_work(self, connection: str) -> bool:
        session = self._state.sessions.get(connection, _NO_SESSION)
        return bool(session.transaction or session.temps or session.variables)

    def _settings(self, connection: str) -> object:
        """What outlasts a piece of work in its session. Even a read's report may set the defaults."""
        session = self._state.sessions.get(connection, _NO_SESSION)
        return session.defaults, session.prepared, session.autocommit, session.settings, session.lent

    def _reaches_further(self, change: actions.Change) -> bool:
        """Whether a change may affect tables that it does not name, as one of a schema or a partitioned table does."""
        if not isinstance(change, actions.Write | actions.Drop | actions.Rename | actions.Describe | actions.Refresh):
            return True
        tables = (self._replay.rules.find_table(self._catalog, name) for name in _targets(change))
        return any(one.kind != FOREIGN_KEY for table in tables if table for one in table.relationships)

    def _observes(self, read: Lineage) -> bool:
        """Whether a read is the range's first to show a column of an undefined table. The true state may lack it."""
        count = len(self._observed)
        for dataset in read.inputs:
            table = self._replay.rules.find_table(self._catalog, dataset.name)
            if not (table and table.complete):
                self._observed.update((dataset.name, name) for name in ("", *(one.name for one in dataset.columns)))
        return len(self._observed) > count

    def _keep_scanned(self, number: int, execution: Execution) -> None:
        """Keeps the execution whose result the next one scans, even if it is a plain read."""
        work = self._latest.get(execution.connection)
        if work and number in work.rows:
            work.is_needed = True
        else:
            self._work.append(Work({number: execution}, is_needed=True))

    def _write_counts(self) -> dict[Name, int]:
        pairs = ((name, start, self._state.nodes.get(name)) for name, start in self._start.nodes.items())
        return {
            name: end.version - start.version
            for name, start, end in pairs
            if start.version is not None and end and end.version is not None
        }


def _targets(change: actions.Change) -> Iterator[Name]:
    if isinstance(change, actions.Describe):
        yield change.table.name
    if isinstance(change, actions.Rename):
        yield change.new
    if hasattr(change, "target"):
        yield change.target
