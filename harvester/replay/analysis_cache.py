"""Caches each statement's analysis until a catalog entry that it looked up changes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice, starmap
from typing import Protocol, TypeAlias

import msgspec

from harvester.model.actions import Analysis, Task
from harvester.model.catalog import TRIGGERS, CatalogView, Context, Key, LookupResult, Table, key_of, look_up, unrelated
from harvester.model.lineage import EVERY, LOCAL, OWN, Cause, content_id, label_of, shared_id
from harvester.replay.catalog import CommittedCatalog
from harvester.replay.catalog_changes import CatalogEditor
from harvester.replay.lineage_builder import StatementLineage
from harvester.replay.session import SessionCatalog
from harvester.sql.analysis import analyse
from harvester.sql.dialects import DialectRules
from harvester.sql.names import words

_MOST_STATEMENTS = 50_000
_MOST_VARIANTS = 4
_SAVED = msgspec.msgpack.Decoder(list[tuple[Analysis, str]])

CHUNK = 16
"""The tasks that go to a worker together, and share its time limit."""

CacheKey: TypeAlias = tuple[str, Context]
"""A masked statement, and the database, search path and variables that give its names their meaning."""
SessionStatement: TypeAlias = tuple[CacheKey, SessionCatalog]
"""A statement, and the catalog as its session sees it."""


class Analyser(Protocol):
    """Does analyses, in this process or in workers."""

    capacity: int
    """How many tasks it pays to have under way."""

    def submit(self, tasks: list[Task]) -> Callable[[], list[Analysis]]:
        """Starts the tasks, and returns a function that waits for their analyses."""


@dataclass
class InProcess:
    """An analyser that works in the calling process, with no time limit."""

    rules: DialectRules
    capacity = 0

    def submit(self, tasks: list[Task]) -> Callable[[], list[Analysis]]:
        return lambda: [analyse(task.sql, self.rules, task.context, task.entries) for task in tasks]


class CachedAnalysis:
    """An analysis, the results of its catalog lookups, and the lineage that the replay built from it.

    Each of its three stamps is an epoch of the catalog, and saves a check for as long as the catalog stays at it.
    """

    __slots__ = ("_labels", "_observed_at", "_results", "also_needs", "analysis", "built", "repeatable_at", "valid_at")

    def __init__(self, analysis: Analysis, results: list[LookupResult] | str = "", *, valid_at: int = -1) -> None:
        self.analysis = analysis
        self._results = results
        """The results of its lookups or, if it comes from an earlier harvest, their digest."""
        self.built: StatementLineage | None = None
        """Its lineage, kept only if that is the same in every session."""
        self.valid_at = valid_at
        """When the lookups last gave the same results."""
        self._observed_at = -1
        """When the catalog last took note of the tables and columns that the statement uses."""
        self.repeatable_at = -1
        """When both were so, and the statement wrote only rows and fired no trigger."""
        self.also_needs: Iterable[Key] = ()
        """The entries that a merge with a report rests on, beyond the analysis's own lookups."""
        self._labels: set[str] | None = None

    @property
    def labels(self) -> set[str]:
        """The labels of all the objects that it depends on."""
        if self._labels is None:
            analysis = self.analysis
            used = (*(read.dataset for read in analysis.reads), *(write.target for write in analysis.writes))
            self._labels = set(map(label_of, (*analysis.lookups, *analysis.inputs, *used, *self.also_needs)))
        return self._labels

    def is_still_repeatable(self, catalog: CommittedCatalog) -> bool:
        """Whether all DDL since `repeatable_at` was on other tables. A warehouse's loaders run some every second."""
        if self.repeatable_at < 0:
            return False
        for label in self.labels:
            if catalog.changed_at.get(label, 0) > self.repeatable_at:
                return False
        self.repeatable_at = catalog.epoch
        return True

    def holds(self, catalog: SessionCatalog) -> bool:
        """Whether each lookup gives this session the result that the analysis got."""
        results = _look_up_all(self.analysis, catalog)
        if self._results != (_digest(results) if isinstance(self._results, str) else results):
            return False
        self._results = results
        return True

    def note_success(self, catalog: SessionCatalog) -> None:
        """Tells the catalog which tables and columns the statement used, and allows the fast path if that is safe."""
        if self._observed_at != catalog.committed.epoch:
            _observe_use(self.analysis, catalog)
            self._observed_at = catalog.committed.epoch
        if self.built and self.valid_at == self._observed_at and _writes_only_rows(self.analysis, catalog):
            self.repeatable_at = self.valid_at

    def saved(self) -> tuple[Analysis, str]:
        return self.analysis, self._results if isinstance(self._results, str) else _digest(self._results)


class AnalysisCache:
    """Analyses by statement and context, with a few variants of each for different table definitions.

    `saved` is the result of an earlier harvest's `save`.
    """

    def __init__(self, analyser: Analyser, saved: bytes = b"") -> None:
        self.analyser = analyser
        self.analysed = 0
        self.variants: dict[CacheKey, list[CachedAnalysis]] = {}
        self._saved = msgspec.msgpack.decode(saved, type=dict[str, msgspec.Raw]) if saved else {}
        self._unsaved: set[CacheKey] = set()
        self._reused: set[str] = set()

    def known(self, cache_key: CacheKey, catalog: SessionCatalog) -> CachedAnalysis | None:
        """The cached analysis that holds for this session, if there is one."""
        variants, is_shadowed = self.variants.get(cache_key), catalog.session.shadows
        if variants and variants[0].valid_at == catalog.committed.epoch and not is_shadowed:
            return variants[0]
        if variants is None:
            if len(self.variants) >= _MOST_STATEMENTS:
                oldest = list(islice(self.variants, _MOST_STATEMENTS // 2))
                self._shelve(oldest)
                for old in oldest:
                    del self.variants[old]
            variants = self.variants[cache_key] = []
            if self._saved and (saved := self._saved.get(key := _digest_of_key(cache_key))):
                variants += starmap(CachedAnalysis, _SAVED.decode(saved))
                self._reused.add(key)
        for position, cached in enumerate(variants):
            if cached.holds(catalog):
                variants.insert(0, variants.pop(position))
                cached.valid_at = -1 if is_shadowed else catalog.committed.epoch
                return cached
        return None

    def is_new(self, cache_key: CacheKey, catalog: SessionCatalog) -> bool:
        return not self.variants.get(cache_key) and self.known(cache_key, catalog) is None

    def submit(
        self, statements: list[SessionStatement], missed: Iterable[Key] = ()
    ) -> list[Callable[[], CachedAnalysis]]:
        """Starts analyses, and returns for each a function that waits for it."""
        waiting: list[Callable[[], CachedAnalysis]] = []
        for start in range(0, len(statements), CHUNK):
            tasks = [_task(cache_key, catalog, missed) for cache_key, catalog in statements[start : start + CHUNK]]
            result = self.analyser.submit(tasks)
            waiting += (partial(_awaited, task, result, position) for position, task in enumerate(tasks))
        return waiting

    def analyse(self, cache_key: CacheKey, catalog: SessionCatalog, cached: CachedAnalysis | None) -> CachedAnalysis:
        """Analyses and caches a statement. An analysis that was made early, `cached`, is taken if it holds.

        A task carries only the catalog entries that its text mentions. If it looked up others, it is done again.
        """
        missed: set[Key] = set()
        while cached is None or not cached.holds(catalog):
            missed.update(map(key_of, cached.analysis.lookups if cached else ()))
            (result,) = self.submit([(cache_key, catalog)], missed)
            cached = result()
        self.analysed += 1
        cached.valid_at = -1 if catalog.session.shadows else catalog.committed.epoch
        self.variants[cache_key] = [cached, *self.variants.get(cache_key, ())][:_MOST_VARIANTS]
        self._unsaved.add(cache_key)
        return cached

    def take_used(self) -> dict[str, bytes]:
        """The analyses that were made or loaded since the last call, for another process to `add`."""
        cache_keys = list(self._unsaved)
        self._shelve(cache_keys)
        keys, self._reused = (*map(_digest_of_key, cache_keys), *self._reused), set()
        return {key: bytes(self._saved[key]) for key in keys if key in self._saved}

    def add(self, analyses: dict[str, bytes]) -> None:
        """Takes over another process's analyses. Like any other, each is used only where its lookups hold."""
        self._evict()
        for key, data in analyses.items():
            # It goes to the end, since the longest unused are evicted first.
            self._saved.pop(key, None)
            self._saved[key] = msgspec.Raw(data)

    def forget_catalog(self) -> None:
        """Keeps the analyses, for a replay that starts from another state."""
        self._shelve(list(self.variants))
        self.variants = {}

    def save(self) -> bytes:
        self._shelve(list(self.variants))
        return msgspec.msgpack.encode(self._saved)

    def _shelve(self, cache_keys: list[CacheKey]) -> None:
        """Encodes these analyses for saving. They go to the end, so the longest unused are evicted first."""
        for cache_key in cache_keys:
            saved = self._saved.pop(key := _digest_of_key(cache_key), None)
            if cache_key in self._unsaved:
                self._unsaved.remove(cache_key)
                # A limit may have been met by bad luck, so the next harvest tries again.
                kept = [cached.saved() for cached in self.variants[cache_key] if not _met_limit(cached.analysis)]
                saved = msgspec.Raw(msgspec.msgpack.encode(kept)) if kept else None
            if saved:
                self._saved[key] = saved
        self._evict()

    def _evict(self) -> None:
        for key in list(islice(self._saved, max(len(self._saved) - _MOST_STATEMENTS, 0))):
            del self._saved[key]


def _observe_use(analysis: Analysis, catalog: SessionCatalog) -> None:
    """Notes the columns that a successful statement used, in each table whose definition is not fully known."""
    used = [(read.dataset, read.columns) for read in analysis.reads]
    used += [(w.target, tuple([edge.target_column or "" for edge in w.edges])) for w in analysis.writes if not w.table]
    for name, columns in used:
        table = catalog.table(name)
        if name[0] not in LOCAL and not (table and table.complete):
            CatalogEditor(catalog.committed, catalog.rules).observe(name, [c for c in columns if c not in ("", EVERY)])


def _writes_only_rows(analysis: Analysis, catalog: SessionCatalog) -> bool:
    writes = [write for write in analysis.writes if not write.table]
    has_triggers = any(catalog.committed.get(catalog.rules.key(TRIGGERS, write.target)) for write in writes)
    return len(writes) == len(analysis.actions) and not has_triggers


def _met_limit(analysis: Analysis) -> bool:
    return any(gap.cause == Cause.LIMIT_EXCEEDED for gap in analysis.gaps)


def _digest_of_key(cache_key: CacheKey) -> str:
    sql, context = cache_key
    return content_id(
        (sql, context.database, context.path, sorted(context.variables), context.in_body, context.settings)
    )


def _look_up_all(analysis: Analysis, catalog: CatalogView) -> list[LookupResult]:
    return [look_up(catalog, lookup) for lookup in analysis.lookups]


def _digest(results: list[LookupResult]) -> str:
    return content_id([shared_id(one) if isinstance(one, Table) else one for one in results])


def _awaited(task: Task, result: Callable[[], list[Analysis]], position: int) -> CachedAnalysis:
    analysis = result()[position]
    return CachedAnalysis(analysis, _look_up_all(analysis, task.entries))


def _task(cache_key: CacheKey, catalog: SessionCatalog, missed: Iterable[Key]) -> Task:
    sql, context = cache_key
    mentioned = words(sql)
    mentioned.update([OWN, (context.database or "").lower()], map(str.lower, context.path))
    entries = {key: unrelated(entry) for key in catalog.mentioned(mentioned) if (entry := catalog.get(key)) is not None}
    return Task(sql, context, entries | {key: entry for key in missed if (entry := catalog.get(key)) is not None})
