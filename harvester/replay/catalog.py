"""The catalog: the tables, routines and triggers that the history has defined so far."""

from collections import ChainMap
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from harvester.model.catalog import PATH, SCHEMA, CatalogEntry, CatalogView, Key, Table
from harvester.model.lineage import label_of
from harvester.sql.dialects import DialectRules


class CommittedCatalog:
    """The committed definitions of tables, routines and triggers. `epoch` goes up whenever one of them changes."""

    def __init__(self, entries: dict[Key, CatalogEntry], rules: DialectRules) -> None:
        self.rules = rules
        self._entries = entries
        self.get = entries.get
        self.epoch = 0
        self.paths_epoch = 0
        """The epoch of the last change to a schema or to a default search path."""
        self.changed_at: dict[str, int] = {}
        """The epoch of the last change to any entry of a name, by the name's last part in lower case."""
        self.edited: set[Key] = set()
        """The entries that the replay's latest executions changed."""
        self._by_name: dict[str, dict[str, set[Key]]] = {}
        self.views: dict[str, set[Key]] = {}
        """An index from a word to the views that mention it."""
        for key, entry in entries.items():
            self._index(key, entry)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._entries)

    def __setitem__(self, key: Key, entry: CatalogEntry | None) -> None:
        """None removes the entry."""
        if self._entries.get(key) == entry:
            return
        self.epoch = self.changed_at[label_of(key)] = self.epoch + 1
        self.edited.add(key)
        if key[0] in (SCHEMA, PATH):
            self.paths_epoch = self.epoch
        for word in _mentions(self._entries.get(key)):
            self.views[word].discard(key)
        if entry is not None:
            self._entries[key] = entry
            self._index(key, entry)
            return
        del self._entries[key]
        self._namesakes(key).discard(key)
        if not any(self._by_name[name := label_of(key)].values()):
            del self._by_name[name]

    def _index(self, key: Key, entry: CatalogEntry) -> None:
        self._namesakes(key).add(key)
        for word in _mentions(entry):
            self.views.setdefault(word, set()).add(key)

    def _namesakes(self, key: Key) -> set[Key]:
        return self._by_name.setdefault(label_of(key), {}).setdefault(key[-2].lower(), set())

    def overlay(self, changes: dict[Key, CatalogEntry | None]) -> "EditableCatalog":
        """This catalog as an open transaction sees it. Edits go to `changes`."""
        return ChainMap(changes, self._entries)  # type: ignore[arg-type]

    def mentioned(self, words: set[str]) -> Iterator[Key]:
        """The keys of the entries whose name and schema are both among the words."""
        for word in self._by_name.keys() & words:
            schemas = self._by_name[word]
            for schema in schemas.keys() & words:
                yield from schemas[schema]


def _mentions(entry: CatalogEntry | None) -> set[str]:
    return entry.mentions if isinstance(entry, Table) else set()


class AmendedCatalog(NamedTuple):
    """A catalog with a few entries replaced."""

    catalog: CatalogView
    changes: dict[Key, CatalogEntry]

    def get(self, key: Key, /) -> CatalogEntry | None:
        return self.changes.get(key) or self.catalog.get(key)


EditableCatalog: TypeAlias = CommittedCatalog | ChainMap[Key, CatalogEntry | None]
