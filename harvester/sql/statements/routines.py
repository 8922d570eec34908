"""Defining and running procedures, functions, tasks, triggers, prepared statements and dynamic SQL."""

import re

from sqlglot import exp

from harvester.model.actions import Block, Control, DefineRoutine, Execute, Prepare, Rename, RenameColumn, SetTrigger
from harvester.model.catalog import Routine, Step, Trigger
from harvester.model.lineage import Cause, dotted
from harvester.sql.query import calls
from harvester.sql.query.scope import Scope
from harvester.sql.statement import Statement
from harvester.sql.statements import alter, queries, session, tables, variables
from harvester.sql.text import script
from harvester.sql.text.cursor import Cursor, Part
from harvester.sql.text.dynamic import ARGUMENT, variable_key
from harvester.sql.text.lexer import QUOTED, STRING, WORD

_EVENTS = ("INSERT", "UPDATE", "DELETE", "TRUNCATE")
_QUERY = re.compile(r"[\s(]*(?:SELECT|WITH|VALUES|TABLE)\b|.*\bRETURNING\b", re.IGNORECASE | re.DOTALL)
_STATEMENTS = ("BEGIN", "DECLARE", "CALL", "CREATE", "DROP", "ALTER", "TRUNCATE", "SET", "REFRESH", "RETURN", "<<", "#")
_TYPE_STARTS = {"DOUBLE", "CHARACTER", "TIMESTAMP", "TIME", "BIT", "INTERVAL"}


def create(statement: Statement, cursor: Cursor, kind: str) -> None:
    definition = cursor.text
    name = statement.names.new(cursor.name())
    if cursor.word == "(":
        declared = cursor.grouped_items()
    else:
        cursor = cursor.over(re.sub(r"(?i)(@\w+)\s+AS\b(?!\s+(?:BEGIN|SELECT))", r"\1", cursor.rest))
        declared = cursor.over(cursor.until("AS", "WITH")).items()
    parameters, required, returns = _parameters(statement, declared, kind)
    path, language, body = None, "SQL", None
    while not cursor.done:
        if cursor.accept("RETURNS"):
            returns = returns or _returns(statement, cursor)
        elif cursor.accept("LANGUAGE"):
            language = (cursor.string() or cursor.part().text).upper()
        elif cursor.accept("SET SEARCH_PATH TO", "SET SEARCH_PATH ="):
            path = session.read_path(statement, cursor)
        elif cursor.accept("EXECUTE AS", "EXEC AS"):
            cursor.take()
        elif body is None and (cursor.accept("AS") or cursor.word in ("BEGIN", "RETURN", *queries.VERBS)):
            if (body := cursor.string()) is None:
                body, cursor = cursor.rest, cursor.over("")
        else:
            cursor.group() if cursor.word == "(" else cursor.take()
    known = body is not None and body != "?" and language in ("SQL", "PLPGSQL")
    steps = _steps(statement, body, is_function=kind == "FUNCTION") if known and body else None
    if steps and (result := re.search(r"(?i)\bRETURNS\s+(@\w+)", definition)):
        steps += (Step(f"RETURN SELECT * FROM {result[1]}"),)
    statement.actions.append(DefineRoutine(Routine(name, steps, parameters, required, returns, path)))


def call_anonymous(statement: Statement, cursor: Cursor) -> None:
    """Snowflake's `WITH p AS PROCEDURE (...) ... CALL p(...)`."""
    cursor.take()
    name = cursor.take().text
    cursor.accept("AS PROCEDURE")
    create(statement, cursor.over(f"{name} {cursor.until('CALL')}"), "PROCEDURE")
    defined = statement.actions.pop()
    cursor.until("(")
    statement.verb = "CALL"
    if isinstance(defined, DefineRoutine) and defined.routine.steps is not None:
        calls.call(statement, defined.routine, _arguments(statement, cursor.group()), Scope())
    else:
        statement.gap(Cause.UNKNOWN_ROUTINE, name)


def _arguments(statement: Statement, text: str) -> list[exp.Expr]:
    return queries.parse(statement, f"SELECT f({text})").expressions[0].expressions if text else []


def create_task(statement: Statement, cursor: Cursor) -> None:
    name = statement.names.new(_task_name(statement, cursor))
    cursor.seek("AS")
    steps = tuple(map(Step, script.split(cursor.rest, statement.lexicon)))
    # A task runs in its own schema, whoever starts it.
    database, path = (name[1], name[2:3]) if len(name) > 3 else (None, None)
    statement.actions.append(DefineRoutine(Routine(name, steps, path=path, database=database)))


def _task_name(statement: Statement, cursor: Cursor) -> list[Part]:
    """Tasks and procedures may share a name."""
    *qualifier, name = cursor.name()
    return [*qualifier, Part(f"{statement.rules.table_name(*name)} (task)", quoted=True)]


def _parameters(statement: Statement, items: list[Cursor], kind: str) -> tuple[tuple[str, ...], int, tuple[str, ...]]:
    names: list[str] = []
    outputs, required = [], 0
    for item in items:
        mode = item.accept("IN OUT", "INOUT", "IN", "OUT", "VARIADIC") or "IN"
        first = item.take()
        unnamed = item.done or item.word in ("(", "[", ".", "DEFAULT", "=") or first.word in _TYPE_STARTS
        name = (
            str(len(names) + 1)
            if unnamed and statement.rules.numbered_parameters
            else variable_key(first.text.strip('"`'))
        )
        if "OUT" in mode:
            outputs.append(statement.rules.column_name(name, quoted=False))
        if mode != "OUT" or kind != "FUNCTION":
            names.append(name)
            required += not item.has("DEFAULT", "=")
    return tuple(names), required, tuple(outputs)


def _returns(statement: Statement, cursor: Cursor) -> tuple[str, ...]:
    """The names of the result's columns: one empty name for a single value, none when they are not declared."""
    if cursor.token.text[:1] == "@":
        cursor.take()
    if cursor.accept("TABLE"):
        items = cursor.over(cursor.until(">")[1:]).items() if cursor.word == "<" else cursor.grouped_items()
        return tuple(column.name for column in tables.read_columns(statement, items).columns)
    cursor.accept("SETOF")
    if cursor.token.kind not in (WORD, QUOTED) or cursor.word == "RECORD":
        return ()
    candidates = statement.names.candidates([statement.rules.table_name(*part) for part in cursor.name()])
    row = next(filter(None, map(statement.names.defined, candidates)), None)
    return tuple(column.name for column in row.columns) if row and row.columns else ("",)


def _steps(statement: Statement, body: str, *, is_function: bool) -> tuple[Step, ...]:
    first = statement.cursor(body)
    if is_function and first.word not in (*_STATEMENTS, *queries.VERBS):
        return (Step(f"RETURN {body.strip().rstrip(';')}"),)
    steps = list(script.steps(re.sub(r"(?m)^\s*#\w+\s+\w+", "", body), statement.lexicon))
    procedural = first.word in ("BEGIN", "DECLARE", "<<") and not first.accept("BEGIN ATOMIC")
    if is_function and steps and not procedural and _QUERY.match(steps[-1].sql):
        steps[-1] = Step(f"RETURN {steps[-1].sql}")
    return tuple(steps)


def create_trigger(statement: Statement, cursor: Cursor) -> None:
    name = cursor.name()[-1].text.lower()
    events = {token.word for token in statement.lexicon.tokens(cursor.until("ON"))}
    cursor.take()
    table = statement.names.table(cursor.name()).name
    body = function = None
    if statement.rules.semicolons_optional:
        events = {token.word for token in statement.lexicon.tokens(cursor.until("AS"))}
        cursor.take()
        body, rows = Routine((*table, name), script.steps(cursor.rest, statement.lexicon)), ["inserted", "deleted"]
    elif statement.rules.blocks:
        cursor.seek("FOR EACH ROW")
        body, rows = Routine((*table, name), script.steps(cursor.rest, statement.lexicon)), ["new", "old"]
    else:
        options = cursor.until("EXECUTE")
        rows = ["new", "old", *map(str.lower, re.findall(r"(?i)\b(?:NEW|OLD)\s+TABLE\s+(?:AS\s+)?(\w+)", options))]
        cursor.accept("EXECUTE FUNCTION", "EXECUTE PROCEDURE")
        found = statement.names.routine(parts := cursor.name(), 0)
        function = found.name if found else statement.names.new(parts)
    fires_on = tuple(event for event in _EVENTS if event in events)
    statement.actions.append(SetTrigger(table, Trigger(name, fires_on, tuple(rows), body, function)))


def do(statement: Statement, cursor: Cursor) -> None:
    cursor.take()
    if cursor.accept("LANGUAGE"):
        cursor.take()
    body = cursor.string()
    if body == "?":
        statement.gap(Cause.UNKNOWN_ROUTINE, "a DO block in a language other than PL/pgSQL")
    elif body:
        statement.actions.append(Block(script.steps(body, statement.lexicon)))


def prepare(statement: Statement, cursor: Cursor) -> None:
    cursor.take()
    if cursor.accept("TRANSACTION"):
        statement.actions.append(Control("PREPARE"))
        return
    name = statement.rules.written_key(*cursor.part())
    cursor.seek("AS", "FROM")
    sql = dynamic_text(statement, cursor) if statement.rules.depth == 2 else cursor.rest
    statement.actions.append(Prepare(name, sql))


def deallocate(statement: Statement, cursor: Cursor) -> None:
    cursor.take()
    cursor.accept("PREPARE")
    statement.actions.append(
        Prepare(None if cursor.accept("ALL") else statement.rules.written_key(*cursor.part()), None)
    )


def dynamic_text(statement: Statement, cursor: Cursor) -> str | None:
    """Masking has already turned any text that is determined into one string."""
    text = cursor.string()
    if text is None or text == "?" or ARGUMENT.search(text) or cursor.word not in ("", "INTO", "USING", ",", ")"):
        statement.gap(Cause.DYNAMIC_SQL, "the text is put together at run time")
        return None
    return text


def execute(statement: Statement, cursor: Cursor) -> None:
    verb = cursor.take().word
    statement.verb = "CALL"
    if cursor.accept("TASK"):
        _call(statement, _task_name(statement, cursor), "")
    elif verb == "CALL":
        parts = cursor.name()
        _call(statement, parts, cursor.group() if cursor.word == "(" else "")
    elif statement.rules.semicolons_optional:
        _exec(statement, cursor)
    elif (
        cursor.accept("IMMEDIATE")
        or cursor.token.kind == STRING
        or (statement.context.in_body and not statement.rules.blocks)
    ):
        _run_text(statement, cursor)
    elif not cursor.accept("ALERT", "NOTEBOOK", "DBT", "JOB"):
        statement.verb = "EXECUTE"
        statement.actions.append(Execute(statement.rules.written_key(*cursor.part())))


def _exec(statement: Statement, cursor: Cursor) -> None:
    if cursor.accept("("):
        _run_text(statement, cursor)
        return
    if cursor.peek().text == "=":
        cursor.seek("=")
    if cursor.word == "AS":
        return
    parts = cursor.name()
    procedure = parts[-1].text.lower()
    if procedure == "sp_executesql":
        _run_text(statement, cursor)
    elif procedure == "sp_rename":
        old, new, kind, *_ = [
            *(statement.lexicon.value(t.text) for t in statement.lexicon.tokens(cursor.rest) if t.kind == STRING),
            "",
            "",
        ]
        target, name = statement.cursor(old).name(), statement.cursor(new).name()[-1].text
        if kind.upper() == "COLUMN":
            table = statement.names.table(target[:-1])
            statement.actions.append(RenameColumn(table.name, alter.spelled(statement, table, target[-1]), name))
        elif kind.upper() in ("", "OBJECT"):
            renamed = statement.names.table(target).name
            statement.actions.append(Rename(renamed, (*renamed[:-1], name)))
    elif not procedure.startswith(("sp_", "xp_")) or statement.names.routine(parts, 0):
        _call(statement, parts, re.sub(r"(?i)\s+OUT(?:PUT)?\b", "", cursor.rest))


def _run_text(statement: Statement, cursor: Cursor) -> None:
    statement.verb = "EXECUTE"
    if (text := dynamic_text(statement, cursor)) is None:
        return
    if cursor.accept("INTO") and (names := variables.targets(statement, cursor)):
        variables.bind(statement, names, queries.relation(statement, text))
        return
    steps = tuple(map(Step, script.split(text, statement.lexicon)))
    if cursor.accept("USING") and not statement.rules.blocks:
        arguments = queries.parse(statement, f"SELECT {cursor.rest}").expressions
        parameters = tuple(str(number + 1) for number in range(len(arguments)))
        calls.call(statement, Routine((), steps, parameters), arguments, Scope())
    else:
        statement.actions.append(Block(steps))


def _call(statement: Statement, parts: list[Part], arguments: str) -> None:
    given = _arguments(statement, arguments)
    routine = statement.names.routine(parts, len(given))
    if routine is not None and routine.steps is not None:
        calls.call(statement, routine, given, Scope())
    elif not parts[-1].text.upper().startswith("SYSTEM$"):
        statement.gap(Cause.UNKNOWN_ROUTINE, dotted(statement.names.new(parts)))
