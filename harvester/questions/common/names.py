"""Finds a dataset or a column by what people call it."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from harvester.errors import ConfigError
from harvester.grouping import grouped
from harvester.model.families import shard_label
from harvester.model.report import BI_KINDS
from harvester.store.read import DatasetId, Node, Snapshot, passed_columns
from harvester.store.read.walk import former_columns
from harvester.wording import some

_QUOTES = re.compile(r'["`\[\]]')
_LISTED = 8

_Match = tuple[tuple[bool, ...], Node]
"""The lower the rank, the better."""


class UnknownNameError(ConfigError):
    """The error for a name that fits nothing in the store, or more than one thing. `fix` has suggestions."""


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def unquoted(name: str) -> str:
    return _QUOTES.sub("", name.strip())


def _last_part(text: str) -> str:
    return text.rstrip("/").rpartition(".")[2].rpartition("/")[2]


class Names:
    """A search among the names of a snapshot's datasets and columns."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._ending_with = lru_cache(maxsize=100)(self._scan)

    def find(self, name: str | Node) -> Node:
        found = self.candidates(name.full_name if isinstance(name, Node) else name)
        if isinstance(name, Node) and (exact := self.snapshot.node(name)) in found:
            return exact
        if len(found) == 1:
            return found[0]
        if found:
            fix = f"Use one of: {_listing(found)}."
            raise UnknownNameError(f"{str(name)!r} fits {len(found):,} datasets or columns", fix=fix)
        close = self._close(str(name))
        fix = f"Did you mean {_listing(close)}?" if close else "`harvester edges` lists the names in the store."
        raise UnknownNameError(f"no dataset or column is named {str(name)!r}", fix=fix)

    def candidates(self, text: str) -> list[Node]:
        """The nodes that fit a name best. A whole name beats a suffix, and what exists beats what is gone."""
        matches = [*self._matches(text)] or [*self._matches(unquoted(text))]
        if not matches:
            # A dated shard goes by its family's name.
            matches = [*self._matches(".".join(map(shard_label, unquoted(text).split("."))))]
        best = min((rank for rank, _ in matches), default=None)
        found = sorted({node for rank, node in matches if rank == best}, key=lambda node: node.order)
        # A BI tool's data sources are often named after their tables.
        return [node for node in found if self.snapshot.kind(node.dataset_id) not in BI_KINDS] or found

    def is_dropped(self, node: Node) -> bool:
        dataset = node.dataset_id
        is_former = node.column is not None and node.column in former_columns(self.snapshot, dataset)
        return is_former or self.snapshot.is_dropped(dataset)

    def search(self, text: str, limit: int | None) -> list[Node]:
        """Quotes do not count, and what was dropped comes last. No text gives the datasets that exist."""
        snapshot, wanted = self.snapshot, _folded(unquoted(text))
        if not wanted:
            return sorted((Node(*dataset) for dataset in snapshot.existing), key=lambda node: node.order)[:limit]

        def holds(name: str, part: str = wanted) -> bool:
            return part in _folded(unquoted(name))

        found = [Node(*one) for one in snapshot.datasets if any(holds(name) for _, name in snapshot.names(one))]
        table, _, column = wanted.rpartition(".")

        def closeness(last: str) -> tuple[bool, bool]:
            return _folded(last) != column, not _folded(last).startswith(column)

        names = [name for name in snapshot.tables.all_column_names if holds(name, column)]
        # A common word is in very many datasets, so only enough of them are opened, for the closest names first.
        for _, some_names in sorted(grouped((closeness(name), name) for name in names).items()):
            holders = [one for one in snapshot.with_columns(some_names) if _folded(unquoted(one[1])).endswith(table)]
            holders.sort(key=lambda one: (snapshot.is_dropped(one), one[1]))
            for dataset in holders[: limit and limit * 2]:
                nodes = (Node(*dataset, name) for name in {*snapshot.spellings(dataset).values()} & {*some_names})
                found += (node for node in nodes if holds(str(node)))

        def rank(node: Node) -> tuple[object, ...]:
            last = node.column or _last_part(node.dataset)
            return self.is_dropped(node), closeness(last), node.column is not None, node.order

        return sorted((node for node in found if not self._is_to_come(node)), key=rank)[:limit]

    def _is_to_come(self, node: Node) -> bool:
        """Whether it first appears after the snapshot's time."""
        tables = self.snapshot.tables
        if self.snapshot.time is None or not self.is_dropped(node):
            return False
        past = self.snapshot.history({node.dataset_id})
        columns = {column.name for row in past for column in tables.columns(row.schema_id)}
        return node.column not in columns if node.column and columns else not past

    @cached_property
    def _folded_names(self) -> list[tuple[str, DatasetId]]:
        return [(_folded("/".join(name)), name) for name in self.snapshot.all_names]

    @cached_property
    def _passed_columns(self) -> dict[DatasetId, set[str]]:
        return passed_columns(self.snapshot)

    def _matches(self, text: str) -> Iterator[_Match]:
        snapshot = self.snapshot
        for dataset, partial, recased in self._datasets(text):
            yield (partial, snapshot.is_dropped(dataset), False, recased), Node(*dataset)
        for dot in re.finditer(r"\.", text):
            for dataset, partial, recased in self._datasets(text[: dot.start()]):
                yield from self._columns(dataset, text[dot.end() :], partial=partial, recased=recased)
        if names := [name for name in snapshot.tables.all_column_names if _folded(name) == _folded(text)]:
            for dataset in snapshot.with_columns(names):
                yield from self._columns(dataset, text, partial=True, recased=False)

    def _datasets(self, text: str) -> Iterator[tuple[DatasetId, bool, bool]]:
        """Each with whether the text is only the end of its name, and whether its case differs."""
        text = text.rstrip("/")
        wanted = _folded(text)
        last = _last_part(wanted)
        for name in self._ending_with(last) if last else ():
            full = Node(*name).full_name.rstrip("/")
            folded = _folded(full)
            whole = wanted in (folded, _folded(name[1].rstrip("/")))
            if whole or folded.endswith((f".{wanted}", f"/{wanted}")):
                # A name of one part is as likely to be the end of a longer one.
                yield self.snapshot.known_as(name), not whole or wanted == last, not full.endswith(text)

    def _scan(self, last: str) -> list[DatasetId]:
        endings = (last, f"{last}/", f"{last}//")
        return [name for folded, name in self._folded_names if folded.endswith(endings)]

    def _columns(self, dataset: DatasetId, text: str, *, partial: bool, recased: bool) -> Iterator[_Match]:
        snapshot = self.snapshot
        present = [] if snapshot.is_dropped(dataset) else [column.name for column in snapshot.columns(dataset)]
        names = [name for name in set(snapshot.spellings(dataset).values()) if _folded(name) == _folded(text)]
        if not names and dataset in self._passed_columns:
            # Behind a star, a column may exist that no statement has named there.
            names = [name for name in self._passed_columns[dataset] if _folded(name) == _folded(text)][:1]
            if not names and text.isidentifier():
                names = [text]
        for name in names:
            yield (partial, name not in present, True, recased or name != text), Node(*dataset, name)

    def _close(self, text: str) -> list[Node]:
        snapshot, text = self.snapshot, _QUOTES.sub("", text)
        table, _, column = text.rpartition(".")
        datasets = [dataset for dataset, *_ in self._datasets(table)] if table else []
        if not datasets:
            by_last = grouped((_last_part(folded), snapshot.known_as(name)) for folded, name in self._folded_names)
            lasts = {*_nearest(_last_part(text), by_last), *_nearest(_last_part(table), by_last)}
            datasets = [dataset for last in lasts for dataset in by_last[last]]
            datasets += snapshot.with_columns(_nearest(column, snapshot.tables.all_column_names))
        live = [dataset for dataset in sorted(set(datasets)) if not snapshot.is_dropped(dataset)][:200]
        nodes = [Node(*one, name) for one in live for name in (None, *(c.name for c in snapshot.columns(one)))]
        parts = text.count(".") + 1
        ends = grouped((".".join(str(node).split(".")[-parts:]), node) for node in nodes)
        return [node for end in _nearest(text, ends) for node in ends[end]][:3]


def _nearest(text: str, known: Iterable[str]) -> list[str]:
    by_fold = {_folded(name): name for name in known}
    return [by_fold[name] for name in difflib.get_close_matches(_folded(text), by_fold, cutoff=0.7)]


def _listing(nodes: list[Node]) -> str:
    clash = len({str(node) for node in nodes}) < len(nodes)
    return some([node.full_name if clash else str(node) for node in nodes], _LISTED)
