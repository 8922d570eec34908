"""Keeps the workers busy with the new statements that the replay is about to reach."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from harvester.model.execution import Execution
from harvester.replay.analysis_cache import CHUNK, AnalysisCache, CachedAnalysis, CacheKey, SessionStatement
from harvester.replay.session import SessionCatalog
from harvester.sql import lifecycle
from harvester.sql.names import words

_ROWS_A_TASK = 40
"""How many rows it searches for each task that the workers have room for."""
_LEAST_LIMIT = 96


class Prefetcher:
    """Sends coming statements for analysis early, against the present catalog. Outdated results are redone."""

    def __init__(self, cache: AnalysisCache, keys_of: Callable[[Execution], Iterable[SessionStatement]]) -> None:
        self._cache = cache
        self._keys_of = keys_of
        self._limit = _LEAST_LIMIT
        """The most analyses under way. It grows while they prove usable, and shrinks when DDL outdates them."""
        self.start(())

    def start(self, rows: Sequence[Execution], position: int = 0) -> None:
        """Forgets what was sent. The replay keeps `position` at the row that it is running."""
        self.position = self._searched = position
        self._rows = rows
        self._seen: set[tuple[str | None, ...]] = set()
        self._sent: dict[CacheKey, tuple[int, Callable[[], CachedAnalysis | None]]] = {}
        """For each statement under way, in order: its row, and a function that waits for its analysis."""
        self._made_at: dict[str, int] = {}
        """The row of each coming statement that makes a table, by the table's label."""

    def analyse(self, key: CacheKey, catalog: SessionCatalog) -> CachedAnalysis:
        """Analyses a statement that the cache lacks, and sends the next ones meanwhile."""
        self._send_more()
        early = self._sent.pop(key)[1]() if key in self._sent else None
        cached = self._cache.analyse(key, catalog, early)
        if early:
            self._limit = self._limit + 1 if cached is early else max(self._limit * 3 // 4, _LEAST_LIMIT)
        return cached

    def _send_more(self) -> None:
        if len(self._sent) > 4 * self._limit:
            # The catalog has changed so much that the statements are better sent again.
            self.start(self._rows, self.position)
        while self._sent and self._sent[oldest := next(iter(self._sent))][0] < self.position:
            del self._sent[oldest]
        capacity = self._cache.analyser.capacity
        room = min(capacity, self._limit) - len(self._sent)
        if room < CHUNK:
            return
        found = self._new_statements(room, end=min(len(self._rows), self.position + _ROWS_A_TASK * capacity))
        self._made_at = {label: row for label, row in self._made_at.items() if row >= self.position}
        ready = {key: catalog for key, (row, catalog) in found.items() if self._can_go_early(key[0], row)}
        results = dict(zip(ready, self._cache.submit([*ready.items()]), strict=True))
        # Those that must wait take their places too, or the search would run far ahead.
        self._sent |= {key: (row, results.get(key, lambda: None)) for key, (row, _) in found.items()}

    def _new_statements(self, wanted: int, end: int) -> dict[CacheKey, tuple[int, SessionCatalog]]:
        found: dict[CacheKey, tuple[int, SessionCatalog]] = {}
        self._searched = max(self._searched, self.position)
        while len(found) < wanted and self._searched < end:
            execution = self._rows[self._searched]
            if (text := (execution.sql, execution.database, execution.schema)) not in self._seen:
                self._seen.add(text)
                for key, catalog in islice(self._keys_of(execution), wanted):
                    if key not in self._sent and self._cache.is_new(key, catalog):
                        found.setdefault(key, (self._searched, catalog))
            self._searched += 1
        return found

    def _can_go_early(self, sql: str, row: int) -> bool:
        """False if it names a table that a coming statement makes, as the steps of a load name its staging table."""
        made = {event.name[-1] for event in lifecycle.in_statement(sql) if event.verb == lifecycle.MAKE}
        awaited = self._made_at.keys() & words(sql) - made if self._made_at else ()
        self._made_at |= dict.fromkeys(made, row)
        return not awaited
