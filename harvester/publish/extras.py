"""What a data catalog may take besides edges and queries: jobs, tags, definitions, and each day's usage.

Times are microseconds since the epoch, and a `day` is the midnight in UTC at which it begins. Counts are of committed
runs, the largest first. Each item's `datasets` are those that the catalog must have for it to be delivered whole.
"""

from typing import NamedTuple, TypeAlias

import msgspec

from harvester.publish.graph import CatalogDataset

Counts: TypeAlias = tuple[tuple[str, int], ...]


class Job(msgspec.Struct, frozen=True):
    """A job that a scheduler or a tool named, with what it reads and writes at present."""

    namespace: str
    name: str
    last_run: int
    inputs: tuple[CatalogDataset, ...]
    outputs: tuple[CatalogDataset, ...]
    source: str = ""

    @property
    def datasets(self) -> tuple[CatalogDataset, ...]:
        return self.inputs + self.outputs


class _OfDataset(msgspec.Struct, frozen=True):
    dataset: CatalogDataset

    @property
    def datasets(self) -> tuple[CatalogDataset, ...]:
        return (self.dataset,)


class Definition(_OfDataset, frozen=True):
    """A dataset with the names and types of its columns, for a catalog that lacks it."""

    columns: tuple[tuple[str, str | None], ...]


class Tags(_OfDataset, frozen=True):
    """A dataset's tags, each as its column or None, and a name. When all have gone it comes once more, with none."""

    tags: tuple[tuple[str | None, str], ...] = ()


class TableUsage(_OfDataset, frozen=True):
    """The reads of one dataset in one day. `queries` are the texts that ran most often."""

    day: int
    reads: int = 0
    users: Counts = ()
    columns: Counts = ()
    queries: tuple[str, ...] = ()


class Operation(_OfDataset, frozen=True):
    """The last run in a day of one statement that changed a dataset. `query` is the id of its `Query`."""

    verb: str
    time: int
    user: str | None
    rows: int | None
    query: str | None


class Join(NamedTuple):
    """A column, the column of another dataset that it was joined to, and how often."""

    column: str
    other: CatalogDataset
    other_column: str
    runs: int


class Joins(_OfDataset, frozen=True):
    """The joins of one dataset in one day. Each pair of columns is listed under only one of its two datasets."""

    day: int
    joins: tuple[Join, ...]

    @property
    def datasets(self) -> tuple[CatalogDataset, ...]:
        return (self.dataset, *(join.other for join in self.joins))


class QueryUsage(msgspec.Struct, frozen=True):
    """The runs in one day of the `Query` with the id `query`."""

    query: str
    datasets: tuple[CatalogDataset, ...]
    day: int
    runs: int
    users: Counts
    last_run: int


class EndOfDay(msgspec.Struct, frozen=True):
    """The sign that a day's usage has been sent, so that the catalog can rank its datasets."""

    day: int
    datasets: tuple[CatalogDataset, ...] = ()


Daily: TypeAlias = TableUsage | Operation | Joins | QueryUsage | EndOfDay
Extra: TypeAlias = Job | Definition | Tags | Daily


class Extras(NamedTuple):
    """The `kinds` of `Extra` that a catalog takes. One that takes any gets a `Query` for every statement.

    Usage is sent from the day of `since`, and again whenever `naming`, the settings that map names, changes.
    """

    kinds: frozenset[type] = frozenset()
    since: int | None = None
    naming: object = None
    dashboards: bool = False
    """In place of BI tools' datasets, it takes a `Target` for each dashboard, with an edge from each of its tables.

    The namespace of such a target is its tool, and its name is its id there.
    """
