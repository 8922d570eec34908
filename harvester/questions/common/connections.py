"""The configured connections, over which a question runs its own queries."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from harvester.errors import HarvesterError, QueryError
from harvester.questions.common.probes import WarehouseTable

if TYPE_CHECKING:
    from harvester.sources import Definition, Result, Source

_Found = TypeVar("_Found")


class Connections(ExitStack):
    """The sources' connections, each opened on first use. Every failure is a `QueryError` that quotes no value."""

    def __init__(self, sources: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__()
        self._settings = sources
        self._open: dict[str, Source[Any]] = {}
        self._down: dict[tuple[str, str], str] = {}
        self._catalogs: dict[tuple[str, ...], Sequence[Definition]] = {}

    def select(self, table: WarehouseTable, query: str, values: Sequence[str]) -> Result:
        return self._ask(table, lambda source: source.select(table.database, query, values))

    def count(self, table: WarehouseTable, query: str, values: Sequence[str]) -> int:
        _, rows = self.select(table, query, values)
        return int(rows[0][0])

    def view_text(self, view: WarehouseTable) -> str | None:
        """A view's definition in the live catalog, with its literals."""
        key = tuple(view.sources)
        if key not in self._catalogs:
            self._catalogs[key] = ()
            # Without the text, the queries are wider and say so.
            with suppress(QueryError):
                self._catalogs[key] = self._ask(view, lambda source: source.definitions())
        return next(
            (one.sql for one in self._catalogs[key] if [one.database, one.schema, one.name] == view.parts), None
        )

    def _ask(self, table: WarehouseTable, ask: Callable[[Source[Any]], _Found]) -> _Found:
        errors = []
        for name in (name for name in table.sources if name in self._settings):
            try:
                if (name, table.database) not in self._down:
                    return ask(self._source(name))
            except QueryError:
                raise
            except HarvesterError as error:
                # Each further try would wait for the same timeout.
                self._down[name, table.database] = error.message
            errors.append(f"{name}: {self._down[name, table.database]}")
        raise QueryError("; ".join(errors) or "no connection is configured")

    def _source(self, name: str) -> Source[Any]:
        # It brings sqlglot, whose import would slow down every other question.
        from harvester.sources import registry

        if name not in self._open:
            settings = registry.settings_of(self._settings[name], f"sources.{name}: ")
            self._open[name] = self.enter_context(closing(registry.source_type(settings.kind)(settings, None)))
        return self._open[name]
