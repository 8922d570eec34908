"""Sums up a day's runs for a catalog, so that its cost follows the datasets and statements, and not the runs."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any

import pyarrow.compute as pc

from harvester.grouping import grouped
from harvester.model.execution import COMMITTED_STATUSES
from harvester.model.lineage import content_id
from harvester.model.times import DAY, SECOND, micros
from harvester.publish.current import CurrentLineage, is_rename, query_ids
from harvester.publish.extras import Counts, Daily, Join, Joins, Operation, QueryUsage, TableUsage
from harvester.publish.graph import CatalogDataset
from harvester.store.manifest import DataFile
from harvester.store.rows import Row, among, rows_of
from harvester.store.tables import RUNS

_GROUP = ["lineage_id", "source", "job", "user"]
_TOP_QUERIES = 10
_MOST_USERS = 1000
_DAYS_OF_JOINS = 29
"""OpenMetadata, which alone takes joins, refuses those of 30 days ago by its own clock."""


@dataclass
class _Tally:
    runs: int = 0
    last_run: int = 0
    users: Counter[str] = field(default_factory=Counter)
    columns: Counter[str] = field(default_factory=Counter)
    texts: Counter[str] = field(default_factory=Counter)

    def add(self, runs: Row, sql: str = "", columns: Iterable[str] = ()) -> None:
        self.runs += runs["count"]
        self.last_run = max(self.last_run, runs["last"])
        self.columns.update(dict.fromkeys(columns, runs["count"]))
        if runs["user"]:
            self.users[runs["user"]] += runs["count"]
        if sql:
            self.texts[sql] += runs["count"]


class DailyUsage:
    """A builder of each day's usage items, of the `kinds` that a catalog takes."""

    def __init__(self, current: CurrentLineage, kinds: Collection[type]) -> None:
        self._current = current
        self._kinds = kinds
        self._reads = cache(lambda id_: current.reads(current.lineage[id_]))
        self._joined = cache(self._joined_columns)

    def of_day(self, name: str, files: list[DataFile]) -> dict[str, Daily]:
        """The items, by key."""
        day, groups = micros(date.fromisoformat(name)), self._groups(files)
        items: dict[str, Daily] = {f"reads {one.dataset.key}": one for one in self._tables(day, groups)}
        if QueryUsage in self._kinds:
            items |= {f"runs {one.query}": one for one in self._queries(day, groups)}
        if Operation in self._kinds:
            items |= {f"write {one.query or one.verb} {one.dataset.key}": one for one in self._operations(groups)}
        if Joins in self._kinds and time.time() * SECOND - day < _DAYS_OF_JOINS * DAY:
            items |= {f"joins {one.dataset.key}": one for one in self._joins(day, groups)}
        return items

    def zeros(self, name: str, keys: Iterable[str], counted: Mapping[str, CatalogDataset]) -> dict[str, Daily]:
        """The items that take back a day's counts under these keys. `counted` has the datasets that ever got one.

        A table that was dropped is no longer counted, but its reads did happen, so they stay.
        """
        day, items = micros(date.fromisoformat(name)), dict[str, Daily]()
        for key in sorted(keys):
            kind, _, subject = key.partition(" ")
            if kind == "reads" and subject in counted and self._current.exists(counted[subject]):
                items[key] = TableUsage(counted[subject], day)
            elif kind == "runs":
                items[key] = QueryUsage(subject, (), day, runs=0, users=(), last_run=0)
        return items

    def _groups(self, files: list[DataFile]) -> list[Row]:
        """The committed runs of each statement, job and user, in the order of their last runs."""
        runs = self._current.store.read(RUNS, files, [*_GROUP, "status", "started_at", "rows_written"])
        runs = among(runs, "status", COMMITTED_STATUSES).sort_by("started_at")
        even_if_null = pc.ScalarAggregateOptions(skip_nulls=False)
        totals: list[Any] = [([], "count_all"), ("started_at", "max"), ("rows_written", "last", even_if_null)]
        summed = runs.group_by(_GROUP, use_threads=False).aggregate(totals)
        summed = summed.rename_columns({"count_all": "count", "started_at_max": "last", "rows_written_last": "rows"})
        return list(rows_of(summed.sort_by([("last", "ascending"), ("lineage_id", "ascending")])))

    def _tables(self, day: int, groups: list[Row]) -> Iterator[TableUsage]:
        tallies: dict[CatalogDataset, _Tally] = defaultdict(_Tally)
        for runs in groups:
            lineage = self._current.lineage[runs["lineage_id"]]
            if is_rename(lineage):
                continue
            # An UPDATE reads its own target, which nobody would call a use of it.
            written = self._current.outputs(lineage)
            for dataset, columns in self._reads(runs["lineage_id"]):
                if dataset not in written:
                    tallies[dataset].add(runs, lineage["sql"], columns)
        for dataset, tally in tallies.items():
            texts = tuple(text for text, _ in _largest(tally.texts, _TOP_QUERIES))
            yield TableUsage(
                dataset, day, tally.runs, _largest(tally.users, _MOST_USERS), _largest(tally.columns), texts
            )

    def _queries(self, day: int, groups: list[Row]) -> Iterator[QueryUsage]:
        tallies: dict[str, _Tally] = defaultdict(_Tally)
        subjects: dict[str, tuple[CatalogDataset, ...]] = {}
        for runs in groups:
            lineage = self._current.lineage[runs["lineage_id"]]
            for id_ in query_ids(lineage, runs["job"])[:1]:
                tallies[id_].add(runs)
                subjects[id_] = (*dict(self._reads(runs["lineage_id"])), *self._current.outputs(lineage))
        for id_, tally in tallies.items():
            yield QueryUsage(id_, subjects[id_], day, tally.runs, _largest(tally.users, _MOST_USERS), tally.last_run)

    def _operations(self, groups: list[Row]) -> Iterator[Operation]:
        for runs in groups:
            lineage = self._current.lineage[runs["lineage_id"]]
            query = next(iter(query_ids(lineage, runs["job"])), None)
            rows = runs["rows"] if len(lineage["outputs"]) == 1 else None
            for dataset in self._current.outputs(lineage):
                yield Operation(dataset, lineage["verb"], runs["last"], runs["user"], rows, query)

    def _joins(self, day: int, groups: list[Row]) -> Iterator[Joins]:
        counts: Counter[tuple[CatalogDataset, str, CatalogDataset, str]] = Counter()
        for runs in groups:
            counts.update(dict.fromkeys(self._joined(runs["lineage_id"], runs["source"]), runs["count"]))
        by_dataset = grouped((pair[0], Join(*pair[1:], count)) for pair, count in sorted(counts.items()))
        return (Joins(dataset, day, tuple(joins)) for dataset, joins in by_dataset.items())

    def _joined_columns(self, lineage_id: str, source: str) -> list[tuple[CatalogDataset, str, CatalogDataset, str]]:
        # Importing sqlglot would slow down every other publish.
        from harvester.sql.dialects import rules_for
        from harvester.sql.joins import joined_columns

        reads = {
            (dataset.namespace, *dataset.parts): (dataset, columns) for dataset, columns in self._reads(lineage_id)
        }
        rules = rules_for(self._current.store.manifest.sources[source].dialect)
        columns = {name: read[1] for name, read in reads.items()}
        pairs = joined_columns(self._current.lineage[lineage_id]["sql"], rules, columns)
        return [(reads[one[0]][0], one[1], reads[other[0]][0], other[1]) for one, other in pairs]


def digest_of(files: list[DataFile], naming: object) -> str:
    """A hash that changes when a day's runs, or the catalog's names for their datasets, may have."""
    return content_id((sorted(file.name for file in files), naming))


def _largest(counts: Counter[str], most: int | None = None) -> Counts:
    return tuple(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:most])
