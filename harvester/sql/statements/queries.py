"""Queries and DML: the statements that sqlglot parses, after a few repairs for syntax that it lacks."""

import re

from sqlglot import exp
from sqlglot.errors import ParseError

from harvester.model.actions import Mode, Use
from harvester.model.catalog import Table
from harvester.model.lineage import Cause
from harvester.sql.query import select, writes
from harvester.sql.query.scope import Relation, Scope
from harvester.sql.statement import Statement
from harvester.sql.statements import session, variables
from harvester.sql.text.cursor import Cursor
from harvester.sql.text.masking import parseable

VERBS = (
    *("SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT"),
    *("INSERT", "REPLACE", "UPSERT", "UPDATE", "DELETE", "MERGE"),
)

_NAME = r"""(?:[\w@#$.]|"[^"]*"|`[^`]*`|\[[^\]]*\])+"""
_PIPE_STEP = re.compile(r"\|>\s*(SET|DROP|RENAME)\b((?:(?!\|>)[^()]|\((?:[^()]|\([^()]*\))*\))*+)", re.IGNORECASE)
_REPAIRS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\bOVERRIDING\s+(?:SYSTEM|USER)\s+VALUE\b", ""),
        (r"\bWHERE\s+CURRENT\s+OF\s+\S+", "WHERE 1 = 1"),
        (r"\bWITH\s+SCHEMA\s+EVOLUTION\b", ""),
        (r"^(?:REPLACE|UPSERT)(?:\s+(?:LOW_PRIORITY|DELAYED))?(?:\s+INTO)?\b", "INSERT INTO"),
        (r"^(INSERT|UPDATE|DELETE)(?:\s+(?:LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE))+\b", r"\1"),
        (r"^(INSERT|UPDATE|DELETE|MERGE)\s+TOP\s*\([^)]*\)(?:\s+PERCENT)?", r"\1 TOP_ROWS"),
        (r"^DELETE TOP_ROWS\b((?:(?!\bWHERE\b)[\s\S])*)$", r"DELETE \1 WHERE 1 = 1"),
        (r"^(\w+) TOP_ROWS\b", r"\1"),
        (rf"((?:\bSET|,)\s+)({_NAME})\s*([-+*/%&|^])=", r"\1\2 = \2 \3"),
        (r"(\bDIRECTORY\s+'[^']*')\s+USING\s+\w+(?:\s+OPTIONS\s*\([^)]*\))?", r"\1"),
        (r"\bDIRECTORY\s+USING\s+\w+\s+OPTIONS\s*\([^)]*?\bpath\s*=?\s*('[^']*')[^)]*\)", r"DIRECTORY \1"),
        (r"\bREPLACE\s+USING\s*\([^)]*\)", ""),
        (r"\b(FROM|JOIN|INTO|UPDATE)\s+ONLY\s*\(([^()]*)\)", r"\1 \2"),
        (r"\bRETURNING\s+WITH\s*\([^)]*\)", "RETURNING"),
        (r"(\bUSING\s*\([^()]*\))\s+AS\s+\w+", r"\1"),
        (r"\bREMOVE\s+DUPLICATES\s*$", "WHEN NOT MATCHED THEN INSERT ROW"),
        (r"((?:,|\bJOIN)\s*)(\w+(?:\.\w+)+)((?:\s+(?:AS\s+)?\w+)?\s+WITH\s+OFFSET\b)", r"\1UNNEST(\2)\3"),
        (r"\)\s*TABLE\s+(?=[\w`\"])", ") SELECT * FROM "),
        (r"\bUSING\s*[<>]=?", ""),
        (r"\bGROUP\s+BY\s+DISTINCT\b", "GROUP BY"),
        (r"\bCYCLE\s+[\w\s,]+?\bSET\s+\w+(?:\s+TO\s+\S+\s+DEFAULT\s+\S+)?\s+USING\s+\w+", ""),
    )
]


def parse(statement: Statement, sql: str) -> exp.Expr:
    text = parseable(sql, statement.lexicon)
    try:
        return _parsed(statement, text)
    except ParseError:
        repaired = _PIPE_STEP.sub(lambda step: _as_select(statement, step), text)
        for pattern, replacement in _REPAIRS:
            repaired = pattern.sub(replacement, repaired)
        if repaired == text:
            raise
    tree = _parsed(statement, repaired)
    if re.search(r"(?i)\bSCHEMA\s+EVOLUTION\b", text):
        tree.meta["evolves"] = True
    return tree


def _as_select(statement: Statement, step: re.Match[str]) -> str:
    """The pipe operators that change some columns and keep the rest."""
    verb, items = step[1].upper(), step[2]
    if verb == "SET":
        items = ", ".join(
            f"{item.rest.partition('=')[2]} AS {item.token.text}" for item in statement.cursor(items).items()
        )
    return f"|> SELECT * {'REPLACE' if verb == 'SET' else 'EXCEPT' if verb == 'DROP' else verb} ({items}) "


def _parsed(statement: Statement, text: str) -> exp.Expr:
    tree = statement.parse(text)
    if tree is None or isinstance(tree, exp.Command):
        raise ParseError("sqlglot left the statement unparsed")
    return tree


def relation(statement: Statement, sql: str, scope: Scope | None = None) -> Relation:
    """The result of a query, or of DML with RETURNING."""
    tree = parse(statement, sql)
    if not isinstance(tree, (exp.Query, exp.Values, exp.Pivot, exp.Table, *writes.HANDLERS)):
        raise ParseError("not a query")
    return select.query(statement, tree, scope or Scope())


def run(statement: Statement, cursor: Cursor) -> None:
    sql = cursor.rest
    upper = sql.upper()
    may_select_into = statement.verb in ("SELECT", "WITH") or "RETURNING" in upper
    if may_select_into and "INTO" in upper and _into(statement, cursor):
        return
    if statement.rules.semicolons_optional and _transact_sql(statement, statement.cursor(sql), upper):
        return
    tree = parse(statement, sql)
    if isinstance(tree, exp.MultitableInserts) and cursor.over(sql).accept("INSERT OVERWRITE"):
        tree.meta["overwrite"] = True
    result = select.query(statement, tree, Scope())
    if type(tree) in writes.HANDLERS:
        statement.verb = "INSERT" if isinstance(tree, exp.MultitableInserts) else tree.key.upper()
    elif into := _leftmost(tree).args.get("into"):
        statement.verb = "SELECT INTO"
        name = statement.names.new(statement.table_parts(into.this), temporary=bool(into.args.get("temporary")))
        statement.create(Table(name), Mode.CREATE, result.fields, result)
        return
    else:
        statement.verb = "SELECT"
    statement.consume(result)
    if "SET_CONFIG" in upper:
        _set_config(statement, tree)


def _leftmost(tree: exp.Expr) -> exp.Expr:
    while isinstance(tree, exp.SetOperation | exp.Subquery):
        tree = tree.this
    return tree


def _set_config(statement: Statement, tree: exp.Expr) -> None:
    for call in tree.find_all(exp.Anonymous):
        if call.name.upper() == "SET_CONFIG" and call.expressions[0].name.lower() == "search_path":
            _, value, local = call.expressions
            if not isinstance(value, exp.Literal):
                statement.gap(Cause.DYNAMIC_SQL, "search_path is set to a computed value")
                continue
            path = session.read_path(
                statement, statement.cursor(value.name.replace("$user", '"$user"').replace('""', '"'))
            )
            statement.actions.append(Use(path=path, until_commit=local.this is True))


def _into(statement: Statement, cursor: Cursor) -> bool:
    """Handles an INTO that names variables or a file, which sqlglot would take for a table."""
    if statement.rules.semicolons_optional:
        return False
    sql = cursor.text
    if cursor.word not in ("SELECT", "WITH", "(") and not cursor.seek("RETURNING"):
        return False
    before = cursor.until("INTO")
    start = cursor.token.start
    if not cursor.accept("INTO") or before.upper().endswith(("INSERT", "MERGE")):
        return False
    if cursor.accept("OUTFILE", "DUMPFILE"):
        target = writes.Target(statement, statement.names.storage(cursor.string() or "?"))
        cursor.until("FROM")
        rows = relation(statement, sql[:start] + cursor.rest)
        target.fill_by_name(rows.fields)
        statement.write(target.table, Mode.OVERWRITE, target.assigned, rows)
        return True
    names = variables.targets(statement, cursor)
    if names:
        variables.bind(statement, names, relation(statement, f"{sql[:start]} {cursor.rest}"))
    return bool(names)


def _transact_sql(statement: Statement, cursor: Cursor, upper: str) -> bool:
    """OUTPUT ... INTO, INSERT ... EXEC and `SELECT @v = ...`."""
    sql = cursor.text
    if "OUTPUT" in upper and cursor.seek("OUTPUT"):
        start = cursor.token.start
        ends = ("INTO", "OUTPUT", "FROM", "WHERE", "VALUES", "SELECT", "DEFAULT", "OPTION", "EXEC", "EXECUTE")
        items = cursor.until(*ends)
        into = cursor.until(*ends[1:]) if cursor.accept("INTO") else None
        if cursor.accept("OUTPUT"):
            cursor.until(*ends)
        tree = parse(statement, f"{sql[:start].rstrip()[: -len('OUTPUT')]} {cursor.rest}")
        tree.set("returning", exp.Returning(expressions=parse(statement, f"SELECT {items}").expressions))
        statement.verb = tree.key.upper()
        rows = select.query(statement, tree, Scope())
        if into and isinstance(second := parse(statement, f"INSERT INTO {into} SELECT 1"), exp.Insert):
            writes.insert(statement, second, Scope(), rows)
        else:
            statement.consume(rows)
        return True
    if cursor.word == "INSERT" and "EXEC" in upper and cursor.has("EXEC", "EXECUTE"):
        statement.gap(Cause.UNSUPPORTED, "the result of a procedure, inserted with INSERT ... EXEC")
        relation(statement, cursor.until("EXEC", "EXECUTE") + " DEFAULT VALUES")
        return True
    if cursor.word == "SELECT" and "@" in sql:
        tree = parse(statement, sql)
        assigned = [item for item in tree.expressions if isinstance(item, exp.EQ) and type(item.this) is exp.Parameter]
        if assigned:
            tree.set("expressions", [item.expression for item in assigned])
            variables.bind(statement, [item.this.name for item in assigned], select.query(statement, tree, Scope()))
            return True
    return False
