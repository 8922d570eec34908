"""Collapses lineage through scratch objects: the tables, views and stages that only carry a load to its target.

One is like a temp table that every session sees. Its contents are kept in the catalog, so they follow transactions.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from harvester.model import actions
from harvester.model.actions import Action, Analysis, Hold, Mode, Read, Write
from harvester.model.catalog import SCRATCH, TABLE, ScratchContents, Table
from harvester.model.families import is_generated
from harvester.model.lineage import (
    LOCAL,
    TEMP,
    Cause,
    Gap,
    InputEdge,
    Name,
    copy_of,
    dotted,
    label_of,
    merge,
    with_target_renamed,
    without_values,
)
from harvester.replay.foresight import Fate
from harvester.replay.policy import Policy
from harvester.replay.session import Session, SessionCatalog, SessionObject
from harvester.replay.stand_ins import STAND_IN, labels_of, outline_of, places, renamed
from harvester.replay.temporary import Temporaries
from harvester.sql import lifecycle
from harvester.sql.masking.placeholders import without_note
from harvester.sql.tokens.keywords import KEYWORDS


class Scratch:
    """The scratch objects and temp tables among those that one statement names."""

    def __init__(
        self, sql: str, analysis: Analysis, catalog: SessionCatalog, policy: Policy, fates: Sequence[Fate]
    ) -> None:
        self._sql = sql
        self._analysis = analysis
        self._catalog = catalog
        self._rules = catalog.rules
        self._policy = policy
        self._fates = [fate for fate in fates if not fate.is_backup]
        self._gaps: set[Gap] = set()
        self._passed_on: dict[Name, set[Name]] = {}
        self._replaced = {fate.label for fate in fates if fate.is_replaced}
        names = {*analysis.inputs, *(read.dataset for read in analysis.reads), *_changed(analysis)}
        self._contents = {name: held for name in names if name[0] not in LOCAL and (held := self._find(name))}
        self._temps = {name for name in names if name[0] == TEMP}
        self._lasting = names - self._temps - self._contents.keys()

    @property
    def is_involved(self) -> bool:
        return bool(self._contents or self._temps or self._replaced)

    def text(self) -> str:
        """The statement without the names that were made up for this load."""
        made_up = filter(self._has_made_up_name, (*self._temps, *self._contents))
        stand_ins = tuple((label, STAND_IN) for label in labels_of(made_up))
        return renamed(self._sql, stand_ins) if stand_ins else self._sql

    def job_text(self) -> str:
        """The statement without any short-lived name, since a random name may look like a word.

        It is cut to the outline that a failed run keeps, so that such a run stays in the job.
        """
        if not (names := self._temps | self._contents.keys()):
            return self._sql
        stand_ins = tuple((label, STAND_IN) for label in labels_of(names))
        return outline_of(renamed(without_note(self._sql)[0], stand_ins, self._namesakes), self._rules)

    def collapsed(self, analysis: Analysis) -> Analysis:
        """The analysis with each scratch object replaced by its sources, and a `Hold` for each that changes."""
        found = [new for action in analysis.actions for new in self._actions(action)]
        changed = {action.target for action in found if isinstance(action, Hold)}
        for name, targets in sorted(self._passed_on.items()):
            held = self._contents[name]
            if name not in changed and not targets.issubset(held.passed_to):
                found.append(Hold(name, None, replace(held, passed_to=tuple(sorted({*held.passed_to, *targets})))))
        inputs = {edge.source for edge in self._through(InputEdge(name) for name in analysis.inputs)}
        inputs.update(edge.source for action in found if isinstance(action, Write) for edge in action.edges)
        reads = tuple(self._reads(analysis.reads))
        gaps = (*analysis.gaps, *sorted(self._gaps))
        return replace(analysis, actions=tuple(found), inputs=tuple(sorted(inputs)), reads=reads, gaps=gaps)

    def _stored(self, name: Name) -> ScratchContents | None:
        held = self._catalog.get(self._rules.key(SCRATCH, name))
        return held if isinstance(held, ScratchContents) else None

    def _find(self, name: Name) -> ScratchContents | None:
        """An object's contents before the statement, if it is a scratch object or now becomes one."""
        if held := self._stored(name):
            return held
        is_listed = self._policy.is_scratch(name)
        if not is_listed and not self._fates and not self._analysis.is_ddl:
            return None
        table = self._catalog.table(name)
        made = next((write.table for write in self._analysis.writes if write.target == name and write.table), None)
        is_listed = is_listed or self._policy.is_scratch_table(made)
        if (table and not table.from_catalog and not is_listed) or not self._policy.may_collapse(name):
            return None
        if made and lifecycle.makes_temporary(self._sql):
            # A stage, or a table whose name was a bound parameter and comes from the engine's report.
            return ScratchContents(is_made_up=True)
        label = label_of(name)
        fates = (fate for fate in self._fates if fate.label == label and not fate.is_replaced)
        gone_at = max((fate.gone_at for fate in fates), default=None)
        if is_listed:
            return ScratchContents(is_made_up=self._policy.is_scratch(name), is_kept=gone_at is None)
        if gone_at is None or (table and not made) or self._is_backup_with_views(name):
            return None
        if name not in _changed(self._analysis) or self._catalog.table((TEMP, name[-1])):
            # The fate is a namesake's: `staging.orders` is filled from `raw.orders`, or a temp table takes the DROP.
            return None
        return ScratchContents(gone_at=gone_at, is_made_up=is_generated(label))

    def _is_backup_with_views(self, name: Name) -> bool:
        """Whether a table is renamed to this name, in an engine whose views then follow it."""
        renames = (action for action in self._analysis.actions if isinstance(action, actions.Rename))
        return self._rules.views_bind_early and any(
            rename.new == name and not self._stored(rename.target) for rename in renames
        )

    def _has_made_up_name(self, name: Name) -> bool:
        if name[0] == TEMP:
            return is_generated(name[-1]) or self._policy.is_scratch(("", "", *name[1:]))
        return name in self._contents and self._contents[name].is_made_up

    @cached_property
    def _namesakes(self) -> frozenset[str]:
        """The short-lived names that are also those of a keyword, or of a column or a table in the statement."""
        columns = {column.lower() for read in self._analysis.reads for column in read.columns}
        taken = columns.union(labels_of(self._lasting))
        labels = labels_of((*self._temps, *self._contents))
        return frozenset(label for label in labels if label in taken or label.upper() in KEYWORDS)

    @cached_property
    def _stand_ins(self) -> tuple[tuple[str, str], ...]:
        """What expressions call the short-lived names. Several are numbered in the order in which they first appear."""
        read = (name for name in self._temps if name in self._analysis.inputs)
        labels = labels_of((*read, *self._contents))
        if len(labels) > 1:
            text = self._sql.lower()
            labels.sort(key=lambda label: next(places(text, label, label in self._namesakes), len(text)))
        return tuple((label, f"{STAND_IN}{n}" if n > 1 else STAND_IN) for n, label in enumerate(labels, 1))

    def _actions(self, action: Action) -> Iterator[Action]:
        match action:
            case Write(target=name) if name in self._contents:
                yield self._filled(action)
            case Write(target=name, edges=edges):
                for source in {edge.source for edge in edges} & self._contents.keys():
                    if name[0] not in LOCAL:
                        self._passed_on.setdefault(source, set()).add(name)
                yield replace(action, edges=self._through(edges))
            case actions.Drop(target=name) if name in self._contents:
                yield Hold(name)
            case actions.Drop(target=name) if label_of(name) in self._replaced:
                yield replace(action, is_replaced=True)
            case actions.Rename(target=old, new=new) if {old, new} & self._contents.keys() and old[0] not in LOCAL:
                yield from self._renamed(action)
            case actions.RenameColumn(target=name, column=old_column, new=new_column) if name in self._contents:
                held, table = self._contents[name], self._table(name).with_column_renamed(old_column, new_column)
                if held.passed_to and not held.is_made_up:
                    # It may itself be the source of what it filled.
                    yield action
                yield Hold(name, table, replace(held, edges=with_target_renamed(held.edges, old_column, new_column)))
            case _:
                yield action

    def _filled(self, write: Write) -> Hold:
        held, temporaries = self._contents[write.target], Temporaries(self._catalog)
        edges = temporaries.collapse(self._through(write.edges))
        self._gaps |= temporaries.gaps
        if write.mode in (Mode.APPEND, Mode.ALTER):
            edges = merge((*without_values(held.edges, write.resets), *edges))
        return Hold(write.target, write.table, replace(held, edges=edges))

    def _renamed(self, rename: actions.Rename) -> Iterator[Action]:
        """A rename or a swap moves contents: into a lasting table as a write, and out of one as a copy."""
        if not rename.swap:
            is_replaced = label_of(rename.target) in self._replaced
            if rename.target in self._contents:
                yield Hold(rename.target)
            else:
                yield actions.Drop(rename.target, is_replaced=is_replaced)
        for old, new in rename.moves:
            table = replace(self._table(old), name=new)
            if old in self._contents:
                edges = self._contents[old].edges
            else:
                edges = merge(copy_of(old, column.name) for column in table.columns) or (InputEdge(old),)
            if new in self._contents:
                yield Hold(new, table, replace(self._contents[new], edges=edges))
            else:
                yield Write(new, Mode.OVERWRITE, edges, table)

    def _table(self, name: Name) -> Table:
        return self._catalog.table(name) or Table(name, complete=False)

    def _through(self, edges: Iterable[InputEdge]) -> tuple[InputEdge, ...]:
        """The edges with each scratch object replaced by its own sources."""
        kept: list[InputEdge] = []
        outer: list[InputEdge] = []
        for edge in edges:
            if edge.expression and self._stand_ins:
                edge = replace(edge, expression=renamed(edge.expression, self._stand_ins, self._namesakes))
            if self._is_passed_through(edge.source):
                outer.append(replace(edge, source=_as_temp(edge.source)))
            else:
                kept.append(edge)
        if not outer:
            return tuple(kept)
        temporaries = self._as_temporaries()
        inner = temporaries.collapse(outer)
        self._gaps |= temporaries.gaps
        return merge((*kept, *inner))

    def _reads(self, reads: Iterable[Read]) -> Iterator[Read]:
        for read in reads:
            if self._is_passed_through(read.dataset):
                yield from self._as_temporaries().reads([replace(read, dataset=_as_temp(read.dataset))])
            else:
                yield read

    def _is_passed_through(self, name: Name) -> bool:
        """An object with a lasting name and no known source stays the source, as another system may have filled it."""
        held = self._contents.get(name)
        return held is not None and bool(held.edges or held.is_made_up or held.is_kept)

    def _as_temporaries(self) -> Temporaries:
        """The scratch objects as the temp tables of a session of their own."""
        temps = {}
        for name, held in self._contents.items():
            table = replace(self._table(name), kind="table")
            temps[self._rules.key(TABLE, _as_temp(name))] = SessionObject(table, held.edges)
            if name in self._analysis.inputs and len(name) > 2 and not self._stored(name):
                detail = f"scratch object {dotted(name)} was filled before the history begins"
                self._gaps.add(Gap(Cause.UNKNOWN_COLUMNS, detail))
        return Temporaries(SessionCatalog(self._catalog.committed, Session(temps=temps)))


def _as_temp(name: Name) -> Name:
    return (TEMP, *name)


def _changed(analysis: Analysis) -> Iterator[Name]:
    for action in analysis.actions:
        if isinstance(action, Write | actions.Drop | actions.Rename | actions.RenameColumn):
            yield action.target
        if isinstance(action, actions.Rename):
            yield action.new
