"""Turns a complete report, which needs no SQL, into the actions that an analysis would give."""

from harvester.model import actions
from harvester.model.actions import Action, Analysis, Mode, Read, Write
from harvester.model.catalog import TABLE, Column, Facts, Table
from harvester.model.lineage import TRANSFORMATION, Link, Name, merge
from harvester.model.report import OVERWRITE, SCHEMA, Changed, Flow, Report, Written
from harvester.sql.dialects import Rules

REPORTED = "reported"
MODES = {"create": Mode.CREATE, "replace": Mode.OVERWRITE, "define": Mode.ALTER}
"""The verbs that give a dataset its definition."""


def analysis(report: Report, facts: Facts, rules: Rules) -> Analysis:
    return _Stated(facts, rules).analysis(report)


def structural(change: Changed, name: Name, other: Name) -> list[Action]:
    """What a change does that neither defines a dataset nor gives it rows."""
    found: dict[str, Action] = {
        "rename": actions.Rename(name, other),
        "swap": actions.Rename(name, other, swap=True),
        "drop": actions.Drop(name),
        "undrop": actions.Undrop(name),
        "refresh": actions.Refresh(name),
        "truncate": Write(name, Mode.TRUNCATE),
    }
    return [found[change.verb]] if change.verb in found else []


class _Stated:
    def __init__(self, facts: Facts, rules: Rules) -> None:
        self.facts = facts
        self.rules = rules

    def analysis(self, report: Report) -> Analysis:
        found: list[Action] = []
        defined: dict[Name, Changed] = {}
        for change in report.changes:
            if change.kind == SCHEMA:
                found.append(actions.ChangeSchema(change.verb, change.target, change.other))
            elif change.verb in MODES:
                defined[change.target] = change
            else:
                found += structural(change, self._dataset(change.target), change.other)
        unwritten = sorted(defined.keys() - {written.target for written in report.writes})
        writes = [self._write(written, defined.get(written.target)) for written in report.writes]
        writes += (
            Write(self._dataset(name), MODES[defined[name].verb], (), self._table(defined[name])) for name in unwritten
        )
        links = [link for write in writes for link in write.links]
        reads = [Read(self._dataset(used.dataset), used.columns) for used in report.reads]
        reads += (Read(link.source, (link.source_column,)) for link in links if link.source_column)
        inputs = {read.dataset for read in reads} | {link.source for link in links}
        return Analysis(report.verb, (*found, *writes), tuple(sorted(inputs)), tuple(reads), report.gaps)

    def _write(self, written: Written, change: Changed | None) -> Write:
        mode = Mode.OVERWRITE if written.mode == OVERWRITE else Mode.APPEND
        if change and change.verb != "define":
            mode = MODES[change.verb]
        links = merge(map(self._link, written.flows))
        traced = {link.source for link in links if link.source_column}
        links = tuple(link for link in links if link.source_column or link.target_column or link.source not in traced)
        return Write(self._dataset(written.target), mode, links, self._table(change) if change else None)

    def _link(self, flow: Flow) -> Link:
        source = self._dataset(flow.source)
        if not flow.source_column or not (flow.target_column or flow.subtype):
            return Link(source, origin=REPORTED)
        return Link(
            source,
            flow.source_column,
            flow.target_column or None,
            flow.subtype or TRANSFORMATION,
            flow.expression or None,
            flow.masking,
            flow.counted,
            origin=REPORTED,
        )

    def _table(self, change: Changed) -> Table:
        """What a change leaves unsaid stays as it was known, unless the dataset is new."""
        name = self._dataset(change.target)
        known = self._known(name)
        if known is None or change.verb == "create":
            known = Table(name, complete=False)
        types = {column.name: column.type for column in known.columns}
        columns = tuple(Column(column, type_ or types.get(column)) for column, type_ in change.columns)
        kind = change.kind if name == change.target else known.kind
        location = change.other or known.location
        return Table(name, columns or known.columns, bool(columns) or known.complete, kind, location=location)

    def _dataset(self, name: Name) -> Name:
        """A path stands for the table that lives there."""
        pointer = self._known(name)
        table = pointer and pointer.name != name and self._known(pointer.name)
        return table.name if table and table.location == name else name

    def _known(self, name: Name) -> Table | None:
        fact = self.facts.get(self.rules.key(TABLE, name))
        return fact if isinstance(fact, Table) else None
