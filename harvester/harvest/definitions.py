"""Places the warehouse's catalog, which tells only of today, in a history that is older."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harvester.model import actions
from harvester.model.catalog import Column, Context, Definition
from harvester.model.execution import DEFINITION, Execution
from harvester.model.lineage import OWN, Name, content_id
from harvester.model.report import Changed, Flow, Report, Written
from harvester.sql.analysis import analyse
from harvester.sql.dialects import Rules
from harvester.sql.text import script
from harvester.sql.text.lexer import lexicon_for

MAY_DEFINE = r"(?i)\b(?:CREATE|ALTER|DROP)\b|\bSELECT\b[\s\S]*\bINTO\b"


def as_executions(
    definitions: Sequence[Definition], known: dict[str, str], ddl: Sequence[str], span: tuple[int, int], rules: Rules
) -> tuple[list[Execution], list[Execution]]:
    """Records for the start of the new history and for its end. `known` keeps the digests of those already given.

    An object goes in at the start as it was then, which is today's with the history's `ddl` undone. If that cannot be
    done, it stays unknown until the end: a gap is better than a column that did not exist yet.
    """
    changes: dict[str, list[tuple[Name, actions.Change | None]]] = {}
    for name, change in (found for sql in ddl for found in _changes(sql, rules)):
        changes.setdefault(name[-1], []).append((name, change))
    first, last = [], []
    for definition in definitions:
        key, digest = f"{definition.database}.{definition.schema}.{definition.name}", content_id(definition)
        own = [
            c for name, c in changes.get(definition.name.partition("(")[0], ()) if name[-2] in ("", definition.schema)
        ]
        if key not in known and (earlier := _undone(definition, own)):
            first.append(_execution(earlier, span[0]))
        # A catalog that lags may still list what the history has dropped.
        is_gone = bool(own) and isinstance(own[-1], actions.Drop)
        if not is_gone and (own or known.get(key, digest) != digest):
            last.append(_execution(definition, span[1], "end "))
        known[key] = digest
    return first, last


def _changes(sql: str, rules: Rules) -> Iterator[tuple[Name, actions.Change | None]]:
    """Each name that a statement redefines, with the change if it alters columns or ends the name."""
    for statement in script.split(sql, lexicon_for(rules)):
        if not re.search(MAY_DEFINE, statement):
            continue
        # A CREATE TABLE's query does not matter here, and only workers may parse what could be huge.
        for action in analyse(statement[:20_000], rules, Context(), {}).actions:
            match action:
                case actions.Block(steps=steps):
                    yield from ((name, None) for step in steps for name, _ in _changes(step.sql, rules))
                case actions.Write(mode="alter") | actions.RenameColumn(new=str()):
                    yield action.target, None if "IF NOT EXISTS" in statement.upper() else action
                case actions.Write(table=None):
                    pass
                case actions.Write() | actions.RenameColumn():
                    yield action.target, None
                case actions.Drop():
                    yield action.target, action
                case actions.Rename():
                    yield from (
                        (action.target, None if action.swap else actions.Drop(action.target)),
                        (action.new, None),
                    )
                case actions.DefineRoutine(routine=routine):
                    yield routine.name, None


def _undone(definition: Definition, changes: list[actions.Change | None]) -> Definition | None:
    columns = definition.columns
    for change in reversed(changes):
        if isinstance(change, actions.RenameColumn) and not definition.sql:
            columns = tuple(Column(change.column, c.type) if c.name == change.new else c for c in columns)
        elif isinstance(change, actions.Write) and change.table:
            added = {column.name for column in change.table.columns}
            columns = tuple(column for column in columns if column.name not in added)
        else:
            return None
    return replace(definition, columns=columns)


def _execution(definition: Definition, time: int, mark: str = "") -> Execution:
    name = (OWN, definition.database, definition.schema, definition.name)
    report = Report(tags=definition.tags)
    if definition.columns:
        columns = tuple((column.name, column.type or "") for column in definition.columns)
        writes = (Written(name, tuple(map(Flow, definition.sources))),) if definition.sources else ()
        report = replace(
            report, writes=writes, changes=(Changed("define", name, definition.location, definition.kind, columns),)
        )
    return Execution(
        f"catalog {mark}{content_id(definition)}",
        time,
        DEFINITION,
        definition.sql,
        "catalog",
        definition.owner,
        definition.database,
        definition.schema or None,
        file="catalog",
        reported=report.encode(),
    )
