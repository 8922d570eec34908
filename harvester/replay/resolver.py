"""Finds the analysis that holds for a statement in its session."""

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

from msgspec.structs import replace

from harvester.model.actions import Analysis, Use
from harvester.model.catalog import CatalogEntry, Context, Key
from harvester.model.execution import Execution
from harvester.model.report import Report
from harvester.replay.analysis_cache import AnalysisCache, CachedAnalysis, CacheKey, SessionStatement
from harvester.replay.calls import TOP, Frame
from harvester.replay.catalog import CommittedCatalog
from harvester.replay.contexts import Contexts, variable_names
from harvester.replay.lineage_builder import StatementLineage
from harvester.replay.prefetch import Prefetcher
from harvester.replay.reports import merge
from harvester.replay.session import Session, SessionCatalog
from harvester.sql.tokens import script
from harvester.sql.tokens.lexer import lexicon_for

_MOST_MERGED = 20_000


class _WatchedCatalog(SessionCatalog):
    """A session's catalog that notes which entries it is asked for."""

    def __init__(self, committed: CommittedCatalog, session: Session) -> None:
        super().__init__(committed, session)
        self.asked: set[Key] = set()

    def get(self, key: Key, /) -> CatalogEntry | None:
        self.asked.add(key)
        return super().get(key)


class AnalysisResolver:
    """Gives each statement its analysis: from the cache if one still holds, and else from a worker."""

    def __init__(self, cache: AnalysisCache, catalog: CommittedCatalog, sessions: Mapping[str, Session]) -> None:
        self.contexts = Contexts(catalog)
        self.prefetcher = Prefetcher(cache, self._cache_keys)
        self.split = lru_cache(maxsize=50_000)(partial(script.split, lexicon=lexicon_for(catalog.rules)))
        self.used: list[CachedAnalysis] = []
        """The analyses of the replay's latest executions."""
        self._cache = cache
        self._catalog = catalog
        self._sessions = sessions
        self._merged: dict[tuple[str | None, Context, str | None, bool], CachedAnalysis] = {}
        """Analyses merged with a report, by text, context, report, and whether the execution is traced."""

    def analyse(
        self, sql: str, execution: Execution, catalog: SessionCatalog, frame: Frame, report: Report | None
    ) -> CachedAnalysis:
        """The analysis of the text. A report may show in which database and schema it ran."""
        if not sql:
            return CachedAnalysis(Analysis(""))
        context = self.contexts.of_statement(sql, execution, catalog.session, frame)
        cached = self._find((sql, context), catalog)
        if report and frame is TOP and (shown := merge.defaults_shown(cached.analysis, report)):
            database, schema = shown
            context = replace(context, database=database, path=(schema,) if schema else context.path)
            if execution.session and not report.complete:
                # A later statement may have no report to show it, as a rename has none.
                self.contexts.use(Use(database, context.path or None), execution, catalog.session)
            return self._find((sql, context), catalog)
        return cached

    def merge(
        self, cached: CachedAnalysis, report: Report, execution: Execution, catalog: SessionCatalog, *, may_reuse: bool
    ) -> CachedAnalysis:
        """The analysis merged with the engine's report. The result is cached if no session could get another."""
        session, epoch = catalog.session, self._catalog.epoch
        context = self.contexts.of_statement(execution.sql or "", execution, session)
        is_shadowed = session.temps or context.variables or (session.transaction and session.transaction.entries)
        is_shared = may_reuse and not is_shadowed and not session.prepared
        key = (execution.sql, context, execution.reported, execution.traced)
        if is_shared and (known := self._merged.get(key)) and known.valid_at == epoch:
            return known
        watched = _WatchedCatalog(self._catalog, session)
        analysis = merge.merged(cached.analysis, report, watched)
        if not is_shared or report.runless or cached.analysis.changes != cached.analysis.actions:
            return CachedAnalysis(analysis)
        if len(self._merged) >= _MOST_MERGED:
            self._merged.clear()
        self._merged[key] = CachedAnalysis(analysis, valid_at=epoch)
        self._merged[key].also_needs = (*cached.analysis.lookups, *watched.asked)
        return self._merged[key]

    def repeated(self, execution: Execution, session: Session) -> StatementLineage | None:
        """The lineage that this execution's statement had last time, if repeating that is all there is to do."""
        if session.variables and not variable_names(execution.sql or "").isdisjoint(session.variables):
            return None
        context = self.contexts.of(execution, session)
        if execution.reported:
            cached = self._merged.get((execution.sql, context, execution.reported, execution.traced))
        else:
            statements = self.split(execution.sql or "")
            variants = self._cache.variants.get((statements[0], context)) if len(statements) == 1 else None
            cached = variants[0] if variants else None
        if cached and (cached.repeatable_at == self._catalog.epoch or cached.is_still_repeatable(self._catalog)):
            self.used.append(cached)
            return cached.built
        return None

    def _find(self, key: CacheKey, catalog: SessionCatalog) -> CachedAnalysis:
        self.used.append(self._cache.known(key, catalog) or self.prefetcher.analyse(key, catalog))
        return self.used[-1]

    def _cache_keys(self, execution: Execution) -> Iterator[SessionStatement]:
        catalog = SessionCatalog(self._catalog, self._sessions.get(execution.connection) or Session())
        for sql in self.split(execution.sql or ""):
            yield (sql, self.contexts.of_statement(sql, execution, catalog.session)), catalog
