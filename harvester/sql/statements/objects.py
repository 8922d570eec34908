"""Sorts CREATE and DROP by the kind of object, and handles the verbs that need only a name."""

from harvester.model.actions import ChangeSchema, Drop, DropRoutine, Mode, Refresh, SetTrigger, Undrop, Write
from harvester.model.catalog import Table, Trigger
from harvester.model.lineage import OWN, Cause, Name
from harvester.sql.statement import Statement
from harvester.sql.statements import queries, routines, tables, transfer
from harvester.sql.text.cursor import Cursor
from harvester.sql.text.lexer import WORD

CONTAINERS = ("SCHEMA", "DATABASE", "CATALOG", "NAMESPACE")

_MODIFIERS = {
    *("OR", "REPLACE", "REFRESH", "ALTER", "TEMP", "TEMPORARY", "VOLATILE", "LOCAL", "GLOBAL", "TRANSIENT", "UNLOGGED"),
    *("MATERIALIZED", "DYNAMIC", "STREAMING", "LIVE", "EXTERNAL", "FOREIGN", "ICEBERG", "HYBRID", "EVENT", "SECURE"),
    *("RECURSIVE", "CONSTRAINT", "SNAPSHOT", "PRIVATE", "AGGREGATE", "MULTISET", "FORCE"),
}


def object_kind(cursor: Cursor) -> tuple[str, set[str]]:
    """Takes the verb and all up to the object's name."""
    modifiers = {cursor.take().word} & {"REPLACE"}
    while not cursor.done:
        if cursor.accept("ALGORITHM =", "DEFINER =", "SQL SECURITY"):
            cursor.until("SQL", "DEFINER", "VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT")
            if cursor.peek().text != "=":
                cursor.accept("DEFINER")
        elif cursor.word in _MODIFIERS:
            modifiers.add(cursor.take().word)
        else:
            break
    kind = cursor.accept("TABLE FUNCTION", *["DATABASE ROLE"] * cursor.lexicon.rules.stages) or cursor.take().word
    return {"TABLE FUNCTION": "FUNCTION", "PROC": "PROCEDURE", "ROUTINE": "FUNCTION"}.get(kind, kind), modifiers


def container(statement: Statement, cursor: Cursor, kind: str) -> Name:
    """Spark and MySQL say DATABASE for a schema."""
    parts = cursor.name()
    is_schema = statement.rules.depth == 2 or (statement.rules.struct_dots and statement.rules.name != "redshift")
    if kind == "CATALOG" or (kind == "DATABASE" and not is_schema):
        return (OWN, statement.rules.table_name(*parts[-1]))
    return statement.names.schema(parts)


def create(statement: Statement, cursor: Cursor) -> None:
    kind, modifiers = object_kind(cursor)
    statement.verb = f"CREATE {kind}"
    if kind in ("TABLE", "VIEW"):
        tables.create(statement, cursor, kind, modifiers)
        return
    if_missing = cursor.accept("IF NOT EXISTS")
    if kind in ("PROCEDURE", "FUNCTION", "MACRO"):
        routines.create(statement, cursor, "PROCEDURE" if kind == "PROCEDURE" else "FUNCTION")
    elif kind == "TRIGGER" and "EVENT" not in modifiers:
        routines.create_trigger(statement, cursor)
    elif kind == "TASK":
        routines.create_task(statement, cursor)
    elif kind == "STREAM":
        tables.create_stream(statement, cursor)
    elif kind == "STAGE":
        tables.create_stage(statement, cursor)
    elif kind == "FLOW":
        transfer.create_flow(statement, cursor)
    elif kind == "RULE":
        statement.gap(Cause.UNSUPPORTED, "a rewrite rule")
    elif kind in CONTAINERS:
        cursor.accept("AUTHORIZATION")
        name = container(statement, cursor, kind)
        if "REPLACE" in modifiers:
            statement.actions.append(ChangeSchema("drop", name))
        statement.actions.append(ChangeSchema("create", name))
        if statement.rules.search_path and cursor.has("CREATE"):
            statement.gap(Cause.UNSUPPORTED, "objects inside CREATE SCHEMA")
        if not if_missing and cursor.seek("CLONE", "TEMPLATE =", "TEMPLATE"):
            statement.actions.append(ChangeSchema("clone", name, container(statement, cursor, kind)))


def drop(statement: Statement, cursor: Cursor) -> None:
    kind, modifiers = object_kind(cursor)
    statement.verb = f"DROP {kind}"
    if_exists = cursor.accept("IF EXISTS")
    cascade = cursor.has("CASCADE")
    if kind in ("TABLE", "VIEW", "STREAM"):
        for item in cursor.items():
            gaps = set(statement.gaps)
            parts = item.name()
            name = (
                statement.names.new(parts, temporary=True)
                if "TEMPORARY" in modifiers
                else statement.names.table(parts).name
            )
            if if_exists and gaps != statement.gaps:
                # Nothing that we know of has this name, so nothing that we know of is dropped.
                statement.gaps.intersection_update(gaps)
            else:
                statement.actions.append(Drop(name, cascade))
    elif kind in CONTAINERS:
        statement.actions += [ChangeSchema("drop", container(statement, item, kind)) for item in cursor.items()]
    elif kind in ("PROCEDURE", "FUNCTION"):
        for item in cursor.items():
            parts = item.name()
            count = len(item.grouped_items()) if item.word == "(" else None
            if routine := statement.names.routine(parts, count or 0):
                statement.actions.append(DropRoutine(routine.name, count))
    elif kind == "TRIGGER":
        trigger = cursor.name()[-1].text.lower()
        table = statement.names.table(cursor.name()).name if cursor.accept("ON") else ()
        statement.actions.append(SetTrigger(table, Trigger(trigger)))


def undrop(statement: Statement, cursor: Cursor) -> None:
    kind, _ = object_kind(cursor)
    statement.verb = f"UNDROP {kind}"
    if kind in CONTAINERS:
        statement.actions.append(Undrop(container(statement, cursor, kind)))
    elif kind in ("TABLE", "VIEW"):
        statement.actions.append(Undrop(statement.names.new(cursor.name())))


def truncate(statement: Statement, cursor: Cursor) -> None:
    cursor.take()
    cursor.accept("TABLE", "MATERIALIZED VIEW")
    cursor.accept("IF EXISTS")
    for item in cursor.items():
        item.accept("ONLY")
        name = statement.names.table(item.name()).name
        mode = Mode.APPEND if item.has("PARTITION", "WITH") else Mode.TRUNCATE
        statement.emit(Write(name, mode, events=("TRUNCATE",)))


def refresh(statement: Statement, cursor: Cursor) -> None:
    if cursor.accept("REFRESH MATERIALIZED VIEW", "REFRESH STREAMING TABLE"):
        cursor.accept("CONCURRENTLY")
        statement.actions.append(Refresh(statement.names.table(cursor.name()).name))


def restore(statement: Statement, cursor: Cursor) -> None:
    statement.gap(Cause.UNSUPPORTED, "RESTORE brings back rows, and the lineage that they had then is not restored")


def cache(statement: Statement, cursor: Cursor) -> None:
    """With a query, CACHE TABLE makes a temporary view."""
    if not cursor.accept("CACHE TABLE", "CACHE LAZY TABLE") or cursor.token.kind != WORD:
        return
    name = statement.names.new(cursor.name(), temporary=True)
    cursor.until("AS", "SELECT", "WITH")
    cursor.accept("AS")
    if not cursor.done:
        rows = queries.relation(statement, cursor.rest)
        statement.create(Table(name, kind="view"), Mode.OVERWRITE, rows.fields, rows)
