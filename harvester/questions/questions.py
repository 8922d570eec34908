"""The questions that a store answers, as of one moment."""

from collections.abc import Iterable, Sequence
from copy import copy
from datetime import date, datetime
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Self

from harvester.errors import ConfigError
from harvester.model.times import DAY, latest_plausible, micros, moment
from harvester.questions.activity import Activity, activity
from harvester.questions.check import Check, checks
from harvester.questions.common.gaps import DatasetGap, gaps_behind
from harvester.questions.common.names import Names
from harvester.questions.common.selection import Name, Selection, Selector
from harvester.questions.describe import Description, describe
from harvester.questions.diagnose import Suspect, diagnose
from harvester.questions.erasure import Erasure, erasure
from harvester.questions.evidence import blind_spots
from harvester.questions.gate import Migration
from harvester.questions.history import Version, history
from harvester.questions.rows.answer import MOST_ROWS, SourceRows, source_rows
from harvester.questions.tags import Tags
from harvester.questions.trace import Trace
from harvester.questions.usage import UnusedColumns, Usage, unused, usage
from harvester.settings import Settings, load
from harvester.store.read import DatasetId, Node, Snapshot, Statements, Walk, carries_values
from harvester.store.read.changes import Change, compare
from harvester.store.store import Store

if TYPE_CHECKING:
    from harvester.questions.gate.gate import Gate


class Questions:
    """The questions that a store answers, from the commit that was the latest when it was opened.

    It is not for two threads at once. A time without a zone, and a date's midnight, are UTC.
    """

    _tags: Tags | None

    def __init__(self, store: Store, settings: Settings) -> None:
        self._settings = settings
        self._look_at(Snapshot.of(store))

    @classmethod
    def open(cls, store: str | PathLike[str] | None = None, *, config: str | PathLike[str] | None = None) -> Self:
        """The arguments are `--store` and `--config`."""
        settings = load(None if config is None else Path(config))
        return cls(Store(settings.store.replace(path=fspath(store) if store else None)), settings)

    def at(self, time: date | None) -> Self:
        """The same store as it was at that time. None is the present."""
        other = copy(self)
        other._look_at(Snapshot(self._snapshot.tables, None if time is None else micros(time)))
        return other

    @property
    def as_of(self) -> datetime | None:
        return self._snapshot.moment

    def find(self, name: Name) -> Node:
        """The dataset or column of this name. Raises `UnknownNameError` unless one fits best."""
        return self._names.find(name)

    def select(self, names: Selector) -> list[Node]:
        """All that some names stand for. Each may be a glob, a schema, a job or the id of a project's node."""
        return self._selection.of(names)

    def stored_names(self, names: Selector) -> set[DatasetId]:
        """Every name under which the store has these datasets. Columns that a glob fits are left out."""
        nodes = self.select(names)
        if all(node.column for node in nodes):
            raise ConfigError(f"{nodes[0]} is a column", fix=f"Name its dataset, {nodes[0].dataset}.")
        return {name for node in nodes if not node.column for name in self._snapshot.names(node.dataset_id)}

    def search(self, text: str, *, limit: int | None = 20) -> list[Node]:
        """The datasets and columns whose names hold the text, the best first and the dropped last."""
        return self._names.search(text, limit)

    def is_dropped(self, name: Name) -> bool:
        """Whether a dataset or a column is gone, or not there yet."""
        return self._names.is_dropped(name if isinstance(name, Node) else self.find(name))

    def upstream(self, name: Selector, *, depth: int | None = None, direct: bool = False) -> Trace:
        """All that lies upstream, back to the sources. With `direct`, only along edges that carry values."""
        self._snapshot.tables.read_ahead()
        walk = self._walk(self.select(name), depth, direct=direct, upstream=True)
        return Trace(walk, self._statements)

    def impact(self, *names: Name, depth: int | None = None, direct: bool = False, since: date | None = None) -> Trace:
        """All that lies downstream. Reads before `since` do not count."""
        self._snapshot.tables.read_ahead()
        reads = self._statements.starting_at(since)
        return Trace(self._walk(self.select(names), depth, direct=direct), self._statements, reads)

    def diagnose(
        self, name: Selector, *, depth: int | None = None, direct: bool = False, since: date | None = None
    ) -> list[Suspect]:
        """What changed upstream, by default in the week before the last run. The likeliest cause comes first."""
        walk = self._walk(self.select(name), depth, direct=direct, upstream=True)
        return diagnose(walk, self._statements, *self._window(since))

    def blind_spots(
        self, name: Selector, *, depth: int | None = None, direct: bool = False, since: date | None = None
    ) -> list[str]:
        """What `diagnose` cannot see with the same arguments, in words."""
        walk = self._walk(self.select(name), depth, direct=direct, upstream=True)
        return [*blind_spots(walk, self._statements, self._window(since)[0])]

    def migration(
        self,
        *scripts: str,
        source: str | None = None,
        depth: int | None = None,
        direct: bool = False,
        since: date | None = None,
    ) -> Migration:
        """The impact of all that a script drops, renames or retypes. `source` says where it will run."""
        from harvester.questions.gate.script import read

        script, gate = read(self._snapshot, scripts, source), self._gate(depth, since, direct=direct)
        changes = [gate.removal(node, change, script.spared(node)) for node, change in script.changes.items()]
        return gate.answer(Migration(changes, script.unknown, script.unread, is_empty=not script.verbs))

    def branch(
        self,
        target: str | PathLike[str],
        *,
        source: str | None = None,
        depth: int | None = None,
        direct: bool = False,
        since: date | None = None,
    ) -> Migration:
        """The impact of a project's branch, given its compiled artifacts. `source` is the one that has production."""
        from harvester.questions.gate.branch import Comparison, read

        source, branch = read(self._snapshot, self._settings, fspath(target), source)
        return Comparison(self._gate(depth, since, branch.jobs, direct=direct), source, branch).answer()

    def removal(
        self, *names: Name, depth: int | None = None, direct: bool = False, since: date | None = None
    ) -> Migration:
        """What would break if these datasets or columns were dropped."""
        gate, nodes = self._gate(depth, since, direct=direct), self.select(names)
        gone = {node.dataset_id for node in nodes if not node.column}
        changes = [gate.removal(node, "", gone - {node.dataset_id}) for node in nodes]
        return gate.answer(Migration(changes, [], []))

    def history(self, name: Selector) -> list[Version]:
        return [version for node in self.select(name) for version in history(self._statements, node)]

    def diff(self, since: date, name: Selector | None = None) -> list[Change]:
        """What changed between `since` and this moment."""
        now, nodes = self._snapshot, None if name is None else self.select(name)
        if now.time is not None and micros(since) > now.time:
            raise ConfigError("the first time of a diff is after the second", fix="Swap them.")
        if now.time is None and micros(since) > latest_plausible():
            raise ConfigError("the first time of a diff is in the future", fix="Give a past time, such as 7d.")
        return compare(Snapshot(now.tables, micros(since)), now, nodes)

    def usage(self, name: Selector | None = None, *, since: date | None = None) -> Usage:
        """Who reads a dataset or a column, or else each dataset."""
        nodes = [Node(*dataset) for dataset in self._snapshot.datasets] if name is None else self.select(name)
        return usage(self._statements.starting_at(since), nodes)

    def unused(self, name: Selector | None = None, *, since: date | None = None) -> UnusedColumns:
        """The written columns that nobody reads."""
        self._snapshot.tables.read_ahead()
        nodes = None if name is None else self.select(name)
        return unused(self._statements, self._statements.starting_at(since), nodes)

    def tags(self, name: Selector | None = None, *, tag: str | None = None) -> Tags:
        """The tags on a dataset or a column, or else on all. `tag` is a key, or `key=value`."""
        if name is not None or tag is not None:
            return Tags(self._statements, self._settings.tags, None if name is None else self.select(name), tag)
        self._tags = self._tags or Tags(self._statements, self._settings.tags)
        return self._tags

    def erasure(self, *keys: Name, subject: str | Sequence[str] = (), reference: str | None = None) -> Erasure:
        """Where the data of the keys' tables went. A `subject` is looked for: one value, or one for each key."""
        values = [subject] if isinstance(subject, str) else [*subject]
        return erasure(self._statements, self.select(keys), values, self._settings.sources, reference)

    def rows(
        self,
        name: Name,
        *keys: str,
        depth: int | None = None,
        value: str | Sequence[str] = (),
        output: str | Path | None = None,
        limit: int = MOST_ROWS,
    ) -> SourceRows:
        """The queries for the source rows of the row with these key columns. A `value` for each key runs them."""
        values = [value] if isinstance(value, str) else [*value]
        target, sources = self.find(name), self._settings.sources
        return source_rows(
            self._statements, target, keys, sources, depth=depth, values=values, output=output, limit=limit
        )

    def check(self) -> list[Check]:
        return [*checks(self._statements, self._settings)]

    def gaps(self, *names: Name) -> list[DatasetGap]:
        """The gaps in the statements behind these datasets' contents."""
        return gaps_behind(self._statements, {node.dataset_id for node in self._datasets(names)})

    def describe(self, names: Iterable[Name]) -> list[Description]:
        return [*describe(self._statements, self._datasets(names), self.tags().rows)]

    def activity(self, names: Iterable[Name]) -> list[Activity]:
        return [*activity(self._statements, self._datasets(names))]

    def _look_at(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._names = Names(snapshot)
        self._statements = Statements(snapshot)
        self._selection = Selection(self._names, self._statements)
        self._tags = None

    def _datasets(self, names: Iterable[Name]) -> list[Node]:
        known_as = self._snapshot.known_as
        return [Node(*known_as((name if isinstance(name, Node) else self.find(name)).dataset_id)) for name in names]

    def _window(self, since: date | None) -> tuple[datetime, datetime]:
        """The time that a diagnosis examines. A project that is only compiled has versions and no runs."""
        changes = (row.valid_from for row in self._snapshot.latest)
        now = self._snapshot.time or self._statements.latest() or max(changes, default=0)
        return moment(now - 7 * DAY if since is None else micros(since)), moment(now)

    def _gate(self, depth: int | None, since: date | None, ignored: Sequence[str] = (), *, direct: bool) -> "Gate":
        # Importing sqlglot would take a good part of any other question's time.
        from harvester.questions.gate.gate import Gate

        _check_depth(depth)
        start = None if since is None else micros(since)
        return Gate(self._statements, depth=depth, direct=direct, since=start, ignored=ignored)

    def _walk(self, starts: list[Node], depth: int | None, *, direct: bool, upstream: bool = False) -> Walk:
        _check_depth(depth)
        return Walk(self._snapshot, starts, upstream=upstream, depth=depth, follows=carries_values if direct else None)


def _check_depth(depth: int | None) -> None:
    if depth is not None and depth < 1:
        raise ConfigError(f"a depth of {depth} reaches nothing", fix="Give 1 or more.")
