"""The replay's outer loop: one execution after another, each in its session."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count

from msgspec.structs import replace

from harvester.model.execution import DEFINITION, DISCONNECT, PREPARED, STATEMENT, SUCCESS, Execution
from harvester.model.report import decode
from harvester.model.run import Lineage, Run, Version
from harvester.model.times import DAY, HOUR
from harvester.replay.analysis_cache import AnalysisCache
from harvester.replay.committed import CommittedState
from harvester.replay.lineage_builder import LineageBuilder, StatementLineage
from harvester.replay.policy import Policy
from harvester.replay.resolver import AnalysisResolver
from harvester.replay.runner import ExecutionRunner
from harvester.replay.session import Session
from harvester.replay.state import State
from harvester.replay.transactions import Transactions
from harvester.sql.classify import PLAIN_CONTROLS
from harvester.sql.dialects import DialectRules

IDLE_TRANSACTION = DAY
IDLE_CONNECTION = 7 * DAY
"""A clean disconnect may leave no record, so silence this long counts as one."""


def undecided(state: State) -> int:
    """The number of runs that wait for their transaction to end."""
    open_ = [session.transaction for session in state.sessions.values() if session.transaction]
    return sum(entry.run is not None for transaction in (*open_, *state.two_phase) for entry in transaction.pending)


class Replay:
    """Turns executions, in time order, into runs and dataset versions. It updates the given `state` in place.

    It opens and ends sessions, and takes two fast paths for the statements that make up most of a history.
    Every other execution goes to a `ExecutionRunner`.
    """

    def __init__(self, rules: DialectRules, scope: str, policy: Policy, cache: AnalysisCache, state: State) -> None:
        self.rules = rules
        self.policy = policy
        self._state = state
        builder = LineageBuilder(rules, scope, policy)
        self.committed = CommittedState(builder, state)
        self.resolver = AnalysisResolver(cache, self.committed.catalog, state.sessions)
        self._transactions = Transactions(self.committed, state.two_phase)
        self._runner = partial(ExecutionRunner, self.resolver, builder, self.committed, self._transactions, state)
        self._blank = Session()
        """Stands for every session that holds nothing, so that those take no memory."""

    def state(self) -> State:
        return self._state

    def play(self, rows: Sequence[Execution], numbers: Iterable[int] | None = None) -> None:
        """Replays masked executions. `numbers` are their places in the history, if some are left out."""
        state, prefetcher = self._state, self.resolver.prefetcher
        sessions, keeps_previous = state.sessions, self.rules.result_scan
        prefetcher.start(rows)
        self.resolver.used, self.committed.catalog.edited = [], set()
        for position, number, execution in zip(count(), numbers or count(state.played + 1), rows, strict=False):
            state.played = number
            if execution.logged_at >= state.next_sweep:
                self._end_idle(execution.logged_at)
                self.committed.keep_overdue(execution)
            key = execution.session or execution.connection
            session = sessions.get(key) or self._blank
            if session.lent and not execution.parent_id:
                session.variables = {name: held for name, held in session.variables.items() if name not in session.lent}
                session.lent = ()
                if session.is_blank:
                    session = self._blank
                    del sessions[key]
            if execution.kind == STATEMENT and execution.sql not in PLAIN_CONTROLS and self._repeat(execution, session):
                session.last_seen = execution.logged_at
            else:
                if session is self._blank:
                    session = sessions[key] = Session()
                session.last_seen = execution.logged_at
                prefetcher.position = position
                self._execute(execution, session)
                if session.is_blank:
                    sessions.pop(key, None)
            if keeps_previous and execution.has_result:
                state.previous[key] = (execution.sql or "", execution.logged_at)

    def drain(self) -> tuple[list[Run], list[Version]]:
        """Hands over the runs and dataset versions that have come about since the last call."""
        runs, versions = self.committed.runs, self.committed.versions
        self.committed.runs, self.committed.versions = [], []
        if self.policy.has_runs and self.policy.has_overlapping_runs:
            return runs, versions
        return (
            [run for run in runs if self._has_run(run.execution)],
            [one if self._has_run(one.execution) else replace(one, part=None) for one in versions],
        )

    def _has_run(self, execution: Execution) -> bool:
        """False if another source of the store has the same run."""
        return self.policy.has_runs and not (execution.reported and decode(execution.reported).overlaps)

    def plain_read(self, execution: Execution) -> Lineage | None:
        """The lineage of an execution that is known to change no state, as it has run before and only reads."""
        session = self._state.sessions.get(execution.connection) or self._blank
        built = self._repeated(execution, session) if execution.kind == STATEMENT and not session.lent else None
        return built.lineage.lineage if built and not built.effects else None

    def _repeated(self, execution: Execution, session: Session) -> StatementLineage | None:
        """The lineage of a statement that has run before, and that only reads or writes rows. None for others."""
        if execution.status != SUCCESS or execution.parent_id:
            return None
        if self.policy.defaults and (execution.logged_at, execution.id) in self.policy.defaults:
            return None
        transaction = session.transaction
        # A variable matters only to a statement that names it, which the resolver checks.
        is_shadowed = session.temps or (transaction and transaction.entries)
        if is_shadowed or not session.autocommit or (transaction and transaction.aborted):
            return None
        return self.resolver.repeated(execution, session)

    def _repeat(self, execution: Execution, session: Session) -> bool:
        """The fast path for a repeated statement. False for others."""
        built = self._repeated(execution, session)
        if built is None or not self.policy.keeps_client(execution.user, execution.application):
            return False
        run = None
        if built.is_run:
            trigger = self.policy.trigger(execution.user, execution.application, execution.job, built.writes)
            run = Run(execution, self._state.played, 0, SUCCESS, built.lineage, trigger)
        self._transactions.add(session, execution, built.effects, run)
        return True

    def _begin_or_commit(self, execution: Execution, session: Session) -> bool:
        """The fast path for a plain BEGIN or COMMIT, which may be a third of an application's statements."""
        action = PLAIN_CONTROLS.get(execution.sql)
        if not action or execution.kind != STATEMENT or execution.status != SUCCESS or execution.reported:
            return False
        if self.policy.keep_noise or not session.autocommit or (session.transaction and session.transaction.aborted):
            return False
        self._transactions.control(session, execution, action)
        return True

    def _execute(self, execution: Execution, session: Session) -> None:
        if shown := self.policy.defaults.get((execution.logged_at, execution.id)):
            self.resolver.contexts.assume(shown, execution, session)
        if execution.kind == DISCONNECT:
            self._disconnect([execution.session] if execution.session else list(self._state.sessions))
        elif execution.kind in (STATEMENT, PREPARED, DEFINITION) and not self._begin_or_commit(execution, session):
            self._runner(execution, session).run()

    def _disconnect(self, keys: list[str]) -> None:
        for key in keys:
            if session := self._state.sessions.pop(key, None):
                self._transactions.roll_back(session)

    def _end_idle(self, now: int) -> None:
        """Ends idle transactions and sessions, hourly by the history's own clock, so that any harvest does it alike."""
        state = self._state
        state.next_sweep = (now // HOUR + 1) * HOUR
        state.previous = {key: (sql, time) for key, (sql, time) in state.previous.items() if now - time < HOUR}
        for key, session in list(state.sessions.items()):
            if now - session.last_seen > IDLE_TRANSACTION:
                self._transactions.roll_back(session)
            if session.is_blank or now - session.last_seen > IDLE_CONNECTION:
                del state.sessions[key]
