"""The questions that a store answers, as of one moment."""

from collections.abc import Iterable, Sequence
from copy import copy
from datetime import date, datetime
from os import PathLike, fspath
from pathlib import Path
from typing import Self, TypeAlias

from harvester.errors import ConfigError
from harvester.model.times import micros, moment
from harvester.questions.changes import Change, Version, diff, history
from harvester.questions.describe import Activity, Description, activity, describe
from harvester.questions.names import Names
from harvester.questions.nodes import Node
from harvester.questions.snapshot import Snapshot
from harvester.questions.statements import Statements
from harvester.questions.tables import Tables
from harvester.questions.tags import Tags
from harvester.questions.trace import Trace
from harvester.questions.usage import Usage, Waste, unused, usage
from harvester.questions.walk import Walk, carries_values
from harvester.settings import Settings, load
from harvester.store.store import Store

Name: TypeAlias = str | Node
"""A dataset or a column: exactly, or by any unique end of its name, in any case."""


class Questions:
    """Answers from the commit that was the latest when the store was opened. Not for two threads at once.

    A time without a zone, and a date's midnight, are UTC.
    """

    _tags: Tags | None

    def __init__(self, store: Store, settings: Settings) -> None:
        self._settings = settings
        self._look_at(Snapshot(Tables(store), None))

    @classmethod
    def open(cls, store: str | PathLike[str] | None = None, *, config: str | PathLike[str] | None = None) -> Self:
        """The arguments are `--store` and `--config`."""
        settings = load(None if config is None else Path(config))
        where = settings.store.model_copy(update={"path": fspath(store)}) if store else settings.store
        return cls(Store(where), settings)

    def at(self, time: date | None) -> Self:
        """The same store as it was at that time. None is the present."""
        other = copy(self)
        other._look_at(Snapshot(self._snapshot.tables, None if time is None else micros(time)))
        return other

    @property
    def as_of(self) -> datetime | None:
        return None if self._snapshot.time is None else moment(self._snapshot.time)

    def find(self, name: Name) -> Node:
        """Raises `UnknownNameError` unless one thing fits best."""
        return self._names.find(name)

    def search(self, text: str, *, limit: int = 20) -> list[Node]:
        """The datasets and columns whose names hold the text, the best first."""
        return self._names.search(text, limit)

    def upstream(self, name: Name, *, depth: int | None = None, direct: bool = False) -> Trace:
        """Back to the sources. With `direct`, only along edges that carry values."""
        return self._trace([name], depth, direct=direct, upstream=True)

    def impact(self, *names: Name, depth: int | None = None, direct: bool = False, since: date | None = None) -> Trace:
        """All that lies downstream. Reads before `since` do not count."""
        return self._trace(names, depth, direct=direct, since=since)

    def history(self, name: Name) -> list[Version]:
        return history(self._statements, self.find(name))

    def diff(self, since: date, name: Name | None = None) -> list[Change]:
        """What changed between `since` and this moment."""
        if self.as_of and micros(since) > micros(self.as_of):
            raise ConfigError("the first time of a diff is after the second", fix="Swap them.")
        earlier = Snapshot(self._snapshot.tables, micros(since))
        return diff(earlier, self._snapshot, None if name is None else self.find(name))

    def usage(self, name: Name | None = None, *, since: date | None = None) -> Usage:
        """Who reads a dataset or a column, or else each dataset."""
        nodes = [Node(*place) for place in self._snapshot.places] if name is None else [self.find(name)]
        return usage(self._since(since), nodes)

    def unused(self, name: Name | None = None, *, since: date | None = None) -> Waste:
        """The written columns that nobody reads."""
        return unused(self._statements, self._since(since), None if name is None else self.find(name))

    def tags(self) -> Tags:
        self._tags = self._tags or Tags(self._statements, self._settings.tags)
        return self._tags

    def describe(self, names: Iterable[Name]) -> list[Description]:
        return describe(self._statements, self._datasets(names), self.tags().rows)

    def activity(self, names: Iterable[Name]) -> list[Activity]:
        return activity(self._statements, self._datasets(names))

    def _look_at(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._names = Names(snapshot)
        self._statements = Statements(snapshot)
        self._tags = None

    def _since(self, time: date | None) -> Statements:
        return self._statements if time is None else Statements(self._snapshot, micros(time))

    def _datasets(self, names: Iterable[Name]) -> list[Node]:
        known_as = self._snapshot.known_as
        return [Node(*known_as((name if isinstance(name, Node) else self.find(name)).place)) for name in names]

    def _trace(
        self,
        names: Sequence[Name],
        depth: int | None,
        *,
        direct: bool,
        upstream: bool = False,
        since: date | None = None,
    ) -> Trace:
        if depth is not None and depth < 1:
            raise ConfigError(f"a depth of {depth} reaches nothing", fix="Give 1 or more.")
        follows = carries_values if direct else None
        walk = Walk(self._snapshot, map(self.find, names), upstream=upstream, depth=depth, follows=follows)
        return Trace(walk, self._statements, self._since(since))
