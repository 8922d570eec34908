"""Runs one execution: a client's message, which may hold several statements."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from harvester.model import actions
from harvester.model.actions import Analysis, Change, Mode, is_local
from harvester.model.execution import COMMITTED_STATUSES, DEFINITION, PREPARED, Execution
from harvester.model.lineage import LOCAL, VARIABLE, Cause, Gap, Name
from harvester.model.report import decode
from harvester.model.run import Parent, Run
from harvester.replay import cascades, late_views, renames, triggers
from harvester.replay.analysis_cache import CachedAnalysis
from harvester.replay.calls import TOP, Caller, Calls, Frame
from harvester.replay.committed import CommittedState
from harvester.replay.lineage_builder import LineageBuilder, StatementLineage
from harvester.replay.resolver import AnalysisResolver
from harvester.replay.scratch import Scratch
from harvester.replay.session import Effect, Session, SessionCatalog, SessionObject
from harvester.replay.state import State
from harvester.replay.temporary import Temporaries
from harvester.replay.transactions import Transactions
from harvester.sql import classify
from harvester.sql.statements.variables import RETURNED
from harvester.sql.substitution import substituted

_MOST_CALLERS = 10_000
_RUNS_BODY = (actions.Call, actions.Block)
_IN_DOUBT = (Gap(Cause.UNKNOWN_OUTCOME, "it may have been committed before the failure"),)


@dataclass
class ExecutionRunner:
    """Carries out the statements of one execution in its session, with the routines and triggers that they run."""

    resolver: AnalysisResolver
    builder: LineageBuilder
    committed: CommittedState
    transactions: Transactions
    state: State
    execution: Execution
    session: Session

    def __post_init__(self) -> None:
        self.rules = self.builder.rules
        self.catalog = SessionCatalog(self.committed.catalog, self.session)
        self.report = decode(self.execution.reported) if self.execution.reported else None
        is_kept = self.builder.policy.keeps_client(self.execution.user, self.execution.application)
        self.is_recorded = self.execution.kind != PREPARED and is_kept
        """False if its changes take effect, but leave neither runs nor edges."""
        self._parts = count()
        self._lent: dict[str, SessionObject] = {}
        self._previous = ""
        self._is_repeatable = True
        """False once it has run another statement's text, which may be different next time."""

    def run(self) -> None:
        statements = self.resolver.split(self.execution.sql or "")
        if self.report and len(statements) != 1:
            # A report describes one statement. If the text is not one statement, the report is used alone.
            statements = [""]
        if self.execution.kind == DEFINITION:
            for sql in statements:
                effects = self._lineage_only(sql, self._analyse(sql)).effects
                self.committed.define(effects, self.execution, self.report.tags if self.report else ())
        elif self.execution.kind == PREPARED:
            for sql in filter(classify.is_prepare, statements):
                self._statement(sql)
        elif self.execution.status in COMMITTED_STATUSES:
            self._succeed(statements)
        else:
            self._fail(statements)

    def _succeed(self, statements: list[str]) -> None:
        session = self.session
        for sql in statements:
            if session.transaction and session.transaction.aborted and not classify.is_commit_or_rollback(sql):
                # Nothing succeeds in an aborted transaction, so the log left out a rollback, as pgaudit does.
                self.transactions.roll_back(session, session.transaction.savepoints[-1].name)
            may_be_several = len(statements) > 1 or classify.may_run_body(sql)
            if self.rules.message_is_transaction and may_be_several and not session.transaction:
                self.transactions.begin(session, implicit=True)
            self._statement(sql)
        session.lent += tuple(name for name in self._lent if name not in session.variables)
        session.variables |= self._lent
        if session.transaction and session.transaction.implicit:
            self.transactions.commit(session, self.execution)

    def _fail(self, statements: list[str]) -> None:
        """Records failed runs. The log does not say which statement failed, so an earlier one may have committed."""
        analyses = [self._analyse(sql) for sql in statements]
        commits = [part for part, cached in enumerate(analyses) if cached.analysis.verb in ("COMMIT", "END")]
        doubtful = len(statements) - 1
        if self.rules.message_is_transaction:
            doubtful = max((part for part in commits if part < doubtful), default=0)
        for part, (sql, cached) in enumerate(zip(statements, analyses, strict=True)):
            built = self._lineage_only(sql, cached)
            if self.is_recorded and (built.is_run or cached.analysis.runs_others):
                gaps = _IN_DOUBT if part < doubtful and built.effects else ()
                built = built._replace(lineage=self.builder.without_edges(built.lineage, gaps))
                self.committed.runs.append(self._new_run(built, part))
        if 0 in commits:
            self.transactions.roll_back(self.session)
        elif self.session.transaction and self.rules.error_aborts_transaction:
            self.session.transaction.aborted = True

    def _statement(self, sql: str, frame: Frame = TOP) -> None:
        """Runs one statement, of the execution itself or, given a frame, of a body that the execution calls."""
        cached = self._analyse(sql, frame)
        analysis = cached.analysis
        if self.report and self.report.complete and frame is TOP:
            # The text is only for show: the code that it calls has reports of its own.
            analysis = replace(analysis, actions=analysis.changes)
        if text := self._substituted(analysis):
            self._is_repeatable = False
            self._statement(text, frame)
            return
        self._previous = sql
        if frame.caller and (self.execution.traced or frame.dormant):
            self._follow_variables(analysis, frame)
            return
        if frame.rehearsal:
            self._rehearse(analysis, frame)
            return
        part, called = next(self._parts), Caller()
        self._autocommit(analysis)
        self._perform(analysis.actions, called, frame._replace(dormant=analysis.verb == "CREATE VIEW"))
        self._record(sql, self._with_report(cached) if frame is TOP else cached, part, called, frame)
        if self.rules.views_keep_text and analysis.is_ddl:
            self._resolve_views(late_views.redefined(analysis.changes))

    def _resolve_views(self, changed: set[Name]) -> None:
        """Works out anew the views that read these names. One that no longer resolves stays as it was."""
        for view, sql in late_views.readers(changed, self.catalog) if changed else ():
            cached, called = self._analyse(sql), Caller()
            analysis = cached.analysis
            if analysis.gaps or not all(name[0] in LOCAL or self.catalog.table(name) for name in analysis.inputs):
                continue
            self._perform(analysis.actions, called, TOP._replace(dormant=True))
            built = self._lineage(sql, cached, list(analysis.changes), called, TOP)
            for name in called.results:
                self.session.variables.pop(name, None)
            self.transactions.add(self.session, self.execution, built.effects, run=None)
            if (now := self.catalog.table(view.name)) and now.columns != view.columns and view.name not in changed:
                self._resolve_views(changed | {view.name})

    def _record(self, sql: str, cached: CachedAnalysis, part: int, called: Caller, frame: Frame) -> None:
        """Adds a statement's changes and its run to the transaction, and fires the triggers of its writes."""
        changes = list(cached.analysis.changes)
        if frame.conditional:
            changes = [change for change in map(_without_ending_lineage, changes) if change]
        firings = list(triggers.firings(changes, self.catalog, frame.routines))
        if replaced := [firing.replaces for firing in firings if firing.replaces]:
            cached, changes = CachedAnalysis(cached.analysis), [change for change in changes if change not in replaced]
        cascaded = cascades.dropped_with(changes, self.catalog) if self.rules.views_bind_early else []
        built = self._lineage(sql, cached, changes, called, frame)
        for name in called.results:
            self.session.variables.pop(name, None)
        cached.note_success(self.catalog)

        has_logged_children = self.execution.traced and cached.analysis.verb in ("CALL", "DO", "BLOCK")
        is_parent = bool(called.children or replaced) or has_logged_children
        ran = self.is_recorded and not (self.report and self.report.runless)
        run = self._new_run(built, part) if ran and (built.is_run or is_parent) else None
        if frame.caller:
            run = frame.caller.adopt(built, run, has_children=bool(called.children))
        effects = built.effects if self.is_recorded else tuple(Effect(effect.change) for effect in built.effects)
        for drop in cascaded:
            if is_local(drop):
                Temporaries(self.catalog).apply(drop)
            else:
                effects += (Effect(drop),)
        for effect in built.effects:
            effects += tuple(map(Effect, renames.of_scratch(effect.change, self.state.short_lived, self.catalog)))
        self.transactions.add(self.session, self.execution, effects, run)
        for firing in firings:
            self._calls.run(firing.routine, firing.rows, called, frame)
        if run and (is_parent or called.children):
            self._make_parent(run, called.children)

    @property
    def _calls(self) -> Calls:
        return Calls(self.catalog, self._statement)

    def _analyse(self, sql: str, frame: Frame = TOP) -> CachedAnalysis:
        return self.resolver.analyse(sql, self.execution, self.catalog, frame, self.report)

    def _with_report(self, cached: CachedAnalysis) -> CachedAnalysis:
        if self.report is None:
            return cached
        merged = self.resolver.merge(cached, self.report, self.execution, self.catalog, may_reuse=self._is_repeatable)
        self.resolver.used.append(merged)
        return merged

    def _substituted(self, analysis: Analysis) -> str | None:
        """The whole text of a statement that runs a prepared statement, or that scans the previous one's result."""
        if not analysis.actions or not isinstance(execute := analysis.actions[0], actions.Execute):
            return None
        earlier, _ = self.state.previous.get(self.execution.connection, ("", 0))
        return substituted(execute, self.session.prepared, self._previous or "".join(self.resolver.split(earlier)[-1:]))

    def _autocommit(self, analysis: Analysis) -> None:
        """Commits before DDL, where the engine does. With autocommit off, any other statement opens a transaction."""
        commits = self.rules.ddl_commits and analysis.is_ddl
        if commits and (self.rules.temp_ddl_commits or not all(map(is_local, analysis.changes))):
            self.transactions.commit(self.session, self.execution)
        elif not self.session.autocommit and not self.session.transaction:
            self.transactions.begin(self.session)

    def _perform(self, todo: Sequence[actions.Action], called: Caller, frame: Frame) -> None:
        """Carries out the actions that need no commit."""
        session = self.session
        for action in todo:
            match action:
                case actions.Control(verb=verb) if not (frame.conditional and verb == "ROLLBACK"):
                    self.transactions.control(session, self.execution, action)
                case actions.Use():
                    self.resolver.contexts.use(action, self.execution, session)
                case actions.Configure(name=name, value=value):
                    others = [setting for setting in session.settings if name not in (setting[0], None)]
                    session.settings = tuple(sorted([*others, (name, value)] if name and value else others))
                case actions.Prepare(name=name, sql=sql):
                    kept = {key: text for key, text in session.prepared.items() if name not in (key, None)}
                    session.prepared = kept | ({name: sql} if name and sql else {})
                case actions.Block():
                    self._calls.block(action, called, frame)
                case actions.Call():
                    self._calls.call(action, called, frame)

    def _rehearse(self, analysis: Analysis, frame: Frame) -> None:
        """Runs only what a statement does to variables and temp tables."""
        called = Caller()
        self._perform([action for action in analysis.actions if isinstance(action, _RUNS_BODY)], called, frame)
        for change in filter(is_local, analysis.changes):
            Temporaries(self.catalog).apply(change)
        for name in called.results:
            self.session.variables.pop(name, None)

    def _follow_variables(self, analysis: Analysis, frame: Frame) -> None:
        """Runs only the assignments of a statement in a body. The log shows its writes, but not its variables."""
        calls = [action for action in analysis.actions if isinstance(action, _RUNS_BODY)]
        self._perform(calls, Caller(), frame)
        for write in analysis.writes:
            if write.target[0] == VARIABLE:
                Temporaries(self.catalog).apply(replace(write, mode=Mode.APPEND, resets=()))
        if not frame.dormant:
            self._lent |= {name: held for name, held in self.session.variables.items() if name != RETURNED}

    def _lineage(
        self, sql: str, cached: CachedAnalysis, changes: list[Change], called: Caller, frame: Frame
    ) -> StatementLineage:
        """Builds a statement's lineage, and applies its changes to temp tables and variables."""
        analysis = cached.analysis
        scratch = self._scratch(sql, analysis)
        if scratch.is_involved:
            cached.built = None
        elif cached.built and frame is TOP:
            return cached.built
        if self.execution.traced and analysis.verb == "CALL":
            analysis = replace(analysis, gaps=tuple(gap for gap in analysis.gaps if gap.cause != Cause.UNKNOWN_ROUTINE))
        analysis = replace(called.added_to(analysis), actions=tuple(changes))
        if scratch.is_involved:
            analysis = scratch.collapsed(analysis)
        built = self._built(scratch, analysis, inferred=bool(frame.caller))
        local = list(filter(is_local, analysis.changes))
        for change in local:
            Temporaries(self.catalog).apply(change)
            if isinstance(change, actions.Rename | actions.RenameColumn):
                renames.follow(change, self.session, self.rules)
        if frame is TOP and not local and not scratch.is_involved and _is_alike_in_every_session(cached.analysis):
            cached.built = built
        return built

    def _lineage_only(self, sql: str, cached: CachedAnalysis) -> StatementLineage:
        """The lineage of a statement that is not carried out."""
        cached = self._with_report(cached)
        scratch = self._scratch(sql, cached.analysis)
        if scratch.is_involved:
            return self._built(scratch, scratch.collapsed(cached.analysis), inferred=False)
        return cached.built or self._built(scratch, cached.analysis, inferred=False)

    def _scratch(self, sql: str, analysis: Analysis) -> Scratch:
        return Scratch(sql, analysis, self.catalog, self.builder.policy, self.builder.policy.fates(self.execution))

    def _built(self, scratch: Scratch, analysis: Analysis, *, inferred: bool) -> StatementLineage:
        """A statement's lineage, in which the names of scratch objects make no difference to its job."""
        built = self.builder.build(scratch.text(), analysis, self.catalog, inferred=inferred)
        if not scratch.is_involved:
            return built
        job = self.builder.job(built.lineage.lineage, scratch.job_text()) if built.is_run else built.lineage.job
        writes = built.writes or any(isinstance(action, actions.Hold) for action in analysis.actions)
        return built._replace(lineage=replace(built.lineage, job=job), writes=writes)

    def _new_run(self, built: StatementLineage, part: int) -> Run:
        execution = self.execution
        parent = self.state.callers.get(execution.parent_id or "")
        if parent and parent.is_named and not execution.job:
            # The statements of a dbt Python model, which is a procedure, do not carry its comment.
            execution = self.execution = replace(execution, job=parent.job)
        if execution.parent_id and execution.parent_job:
            parent = Parent(execution.parent_id, logged_at=0, part=0, job=execution.parent_job)
        trigger = self._trigger(writes=built.writes)
        return Run(execution, self.state.played, part, execution.status, built.lineage, trigger=trigger, parent=parent)

    def _trigger(self, *, writes: bool) -> str:
        return self.builder.policy.trigger(self.execution.user, self.execution.application, self.execution.job, writes)

    def _make_parent(self, run: Run, children: list[Run]) -> None:
        """Points a body's runs at their caller's run. A traced call is remembered for the executions that follow."""
        run.trigger = self._trigger(writes=True)
        parent = Parent(
            self.execution.id, self.execution.logged_at, run.part, run.job, is_named=bool(self.execution.job)
        )
        for child in children:
            child.parent = parent
        if self.execution.traced:
            callers = self.state.callers
            callers[parent.execution_id] = parent
            if len(callers) > _MOST_CALLERS:
                del callers[next(iter(callers))]


def _is_alike_in_every_session(analysis: Analysis) -> bool:
    names = (*analysis.inputs, *(read.dataset for read in analysis.reads))
    return not analysis.runs_others and analysis.verb != "CALL" and all(name[0] not in LOCAL for name in names)


def _without_ending_lineage(change: Change) -> Change | None:
    """The change of a statement that may not have run: it adds lineage, but ends none."""
    if is_local(change):
        # Within its branch it has run, and `Body` joins the branches afterwards.
        return change
    if isinstance(change, actions.Drop) or (isinstance(change, actions.ChangeSchema) and change.verb == "drop"):
        return None
    if isinstance(change, actions.Write) and (change.mode is not Mode.APPEND or change.resets):
        return replace(change, mode=Mode.ALTER if change.table else Mode.APPEND, resets=())
    return change
