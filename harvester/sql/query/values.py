"""Follows an expression down to its columns, typing each by the way that it is used."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from sqlglot import exp

from harvester.model.lineage import (
    AGGREGATION,
    CONDITIONAL,
    DIRECT,
    FILTER,
    IDENTITY,
    SORT,
    TRANSFORMATION,
    WINDOW,
)
from harvester.sql.query import calls, columns, select, sources, stars, structs
from harvester.sql.query.scope import CHAINED, COUNTED, MASKED, Field, Flow, Relation, Scope, Source, recast
from harvester.sql.statement import Statement
from harvester.sql.text.cursor import Part

Operands: TypeAlias = Iterator[tuple[Any, str]]
"""Each child of a node, and how the node uses it."""
Plan: TypeAlias = tuple[Callable[[Any, Scope], Operands] | None, str | None, int]
"""For a kind of node: its own way to list its operands, or else one use for all of them; and its flags."""

_PLANS: dict[type[exp.Expr], Plan] = {}
_MASKING = {
    *("MD5", "MD5_DIGEST", "MD5_HEX", "MD5_BINARY", "MD5_NUMBER_LOWER64", "MD5_NUMBER_UPPER64", "SHA", "SHA1", "SHA2"),
    *("SHA1_DIGEST", "SHA2_DIGEST", "SHA1_HEX", "SHA2_HEX", "SHA224", "SHA256", "SHA384", "SHA512", "CRC32", "HASH"),
    *("HASHBYTES", "HASH_AGG", "HASHTEXT", "XXHASH64", "FARM_FINGERPRINT", "FNV_HASH", "MURMUR3", "DIGEST", "HMAC"),
    *("CRYPT", "MASK", "ENCRYPT", "ENCRYPT_RAW", "AES_ENCRYPT", "PGP_SYM_ENCRYPT", "PGP_PUB_ENCRYPT", "CHECKSUM"),
    *("AI_MASK", "AI_REDACT", "CITY_HASH64", "STANDARD_HASH", "ORA_HASH", "FUNC_SHA1"),
}
_COUNTING = {"COUNT", "COUNT_IF", "COUNT_BIG", "APPROX_DISTINCT", "APPROX_COUNT_DISTINCT", "REGR_COUNT"}
_AGGREGATES = {
    "EVERY",
    "BIT_AND",
    "BIT_OR",
    "JSON_AGG",
    "JSONB_AGG",
    "XMLAGG",
    "RANGE_AGG",
    "HASH_AGG",
    "COUNT_BIG",
    "MEASURE",
    "AGG",
}
_WRAPPERS = (exp.Paren, exp.Where, exp.Having, exp.Qualify)
_INERT = (exp.Literal, exp.Identifier, exp.Null, exp.Boolean, exp.DataType, exp.Var, exp.JSONPath, exp.NextValueFor)


def flows(statement: Statement, root: exp.Expr, scope: Scope, subtype: str = IDENTITY) -> set[Flow]:
    """Uses a stack of its own, because a chain of 5,000 ORs is a tree 5,000 deep."""
    found: set[Flow] = set()
    expression = id(root)
    statement.expressions[expression] = root
    stack: list[tuple[exp.Expr, str, int]] = [(root, subtype, 0)]
    while stack:
        node, use, flags = stack.pop()
        kind = type(node)
        if kind is exp.Column and type(node.args["this"]) is not exp.Star:
            field, has_path = columns.resolve(statement, node, scope)
            inflows = field.flows
            use = TRANSFORMATION if has_path and use is IDENTITY else use
        elif leaf := _LEAVES.get(kind):
            inflows = leaf(statement, node, scope)
        else:
            operands, step, marks = _PLANS.get(kind) or _PLANS.setdefault(kind, _plan(kind))
            if kind is exp.Anonymous:
                if (result := calls.result(statement, node, scope)) is not None:
                    is_call = isinstance(result, exp.Placeholder)
                    stack.append((result, CHAINED[use][TRANSFORMATION] if is_call else use, flags))
                    continue
                step, marks = _by_name(node.name.upper())
            flags |= marks
            if operands:
                for child, step in operands(node, scope):
                    if isinstance(child, exp.Expr):
                        stack.append((child, CHAINED[use][step], flags))
            elif step:
                use = CHAINED[use][step]
                for child in node.args.values():
                    if type(child) is list:
                        stack += [(item, use, flags) for item in child if isinstance(item, exp.Expr)]
                    elif child is not None and type(child) is not exp.Literal and isinstance(child, exp.Expr):
                        stack.append((child, use, flags))
            continue
        chained, direct = CHAINED[use], use in DIRECT
        for table, column, inner, inner_expression, inner_flags in inflows:
            statement.reads.add((table, column))
            if direct and inner not in DIRECT:
                found.add((table, column, inner, inner_expression, 0))
            elif direct:
                shown = inner_expression if use is IDENTITY else expression
                found.add((table, column, chained[inner], shown, flags | inner_flags))
            else:
                found.add((table, column, use, expression, 0))
    return found


def condition(statement: Statement, root: exp.Expr | None, scope: Scope, subtype: str) -> None:
    """Adds a predicate's columns to the scope's rows, a conjunct at a time so that each edge shows its own."""
    stack = [root] if root else []
    while stack:
        node = stack.pop()
        if type(node) is exp.And:
            stack += (node.args["this"], node.args["expression"])
        elif type(node) in _WRAPPERS:
            stack.append(node.this)
        else:
            scope.result.rows |= flows(statement, node, scope, subtype)


def _plan(kind: type[exp.Expr]) -> Plan:
    if issubclass(kind, _INERT):
        return None, None, 0
    step, marks = _by_name(kind.sql_name()) if issubclass(kind, exp.Func) else (TRANSFORMATION, 0)
    if issubclass(kind, exp.AggFunc):
        step = AGGREGATION
    elif kind in (exp.Alias, exp.Paren, exp.Ordered, exp.Distinct, exp.IgnoreNulls, exp.RespectNulls):
        step = IDENTITY
    return _OPERANDS.get(kind), step, marks


def _by_name(function: str) -> tuple[str, int]:
    marks = MASKED if function in _MASKING or function.startswith("MASK_") else COUNTED * (function in _COUNTING)
    return AGGREGATION if function in _AGGREGATES or function.endswith("_AGG") else TRANSFORMATION, marks


def _case(node: exp.Case, _: Scope) -> Operands:
    yield node.this, CONDITIONAL
    yield from ((branch, TRANSFORMATION) for branch in (*node.args["ifs"], node.args.get("default")))


def _if(node: exp.If | exp.Nvl2, _: Scope) -> Operands:
    yield node.this, CONDITIONAL
    yield from ((node.args.get(branch), TRANSFORMATION) for branch in ("true", "false"))


def _decode(node: exp.DecodeCase, _: Scope) -> Operands:
    last = len(node.expressions) - 1
    for position, argument in enumerate(node.expressions):
        is_result = position > 0 and (position % 2 == 0 or position == last)
        yield argument, TRANSFORMATION if is_result else CONDITIONAL


def _coalesce(node: exp.Coalesce, _: Scope) -> Operands:
    arguments = [node.this, *node.expressions]
    yield from ((argument, TRANSFORMATION) for argument in arguments)
    yield from ((argument, CONDITIONAL) for argument in arguments[:-1] if _is_simple(argument))


def _is_simple(node: exp.Expr) -> bool:
    # Walking a subquery twice would repeat its calls, and nested COALESCEs would cost 2^depth.
    return type(node) is exp.Column or node.find(exp.Coalesce, exp.Query, exp.Anonymous) is None


def _nullif(node: exp.Nullif, _: Scope) -> Operands:
    yield node.this, TRANSFORMATION
    yield node.expression, CONDITIONAL


def _window(node: exp.Window, scope: Scope) -> Operands:
    yield node.this, AGGREGATION
    definition: exp.Expr | None = node
    seen = set()
    while definition is not None and id(definition) not in seen:
        seen.add(id(definition))
        yield from ((key, WINDOW) for key in definition.args.get("partition_by") or ())
        yield definition.args.get("order"), WINDOW
        base = definition.args.get("alias")
        definition = scope.windows.get(base.name.lower()) if base else None


def _order(node: exp.Order, _: Scope) -> Operands:
    yield node.this, IDENTITY
    yield from ((key, SORT) for key in node.expressions)


def _within_group(node: exp.WithinGroup, _: Scope) -> Operands:
    yield node.this, AGGREGATION
    # LISTAGG has a value of its own to sort. PERCENTILE_CONT and MODE take theirs from the ordering.
    sorts = isinstance(node.this, exp.GroupConcat | exp.ArrayAgg | exp.JSONArrayAgg) or node.this.find(exp.Column)
    yield from ((key, SORT if sorts else AGGREGATION) for key in node.expression.expressions)


def _first_then(value: str, others: str) -> Callable[[exp.Expr, Scope], Operands]:
    def operands(node: exp.Expr, _: Scope) -> Operands:
        yield node.this, value
        yield node.args.get("expression"), others

    return operands


def _all_as(subtype: str) -> Callable[[exp.Expr, Scope], Operands]:
    return lambda node, _: ((child, subtype) for child in node.iter_expressions())


def _only(argument: str) -> Callable[[exp.Expr, Scope], Operands]:
    return lambda node, _: iter([(node.args.get(argument), TRANSFORMATION)])


_OPERANDS: dict[type[exp.Expr], Callable[[Any, Scope], Operands]] = {
    exp.Case: _case,
    exp.If: _if,
    exp.Nvl2: _if,
    exp.DecodeCase: _decode,
    exp.Coalesce: _coalesce,
    exp.Nullif: _nullif,
    exp.Window: _window,
    exp.Order: _order,
    exp.WithinGroup: _within_group,
    exp.Filter: _first_then(IDENTITY, FILTER),
    exp.ArrayFilter: _first_then(TRANSFORMATION, CONDITIONAL),
    exp.ArgMax: _first_then(AGGREGATION, SORT),
    exp.ArgMin: _first_then(AGGREGATION, SORT),
    exp.HavingMax: _first_then(IDENTITY, SORT),
    exp.Grouping: _all_as("GROUP_BY"),
    exp.GroupingId: _all_as("GROUP_BY"),
    exp.Collate: _only("this"),
    exp.Kwarg: _only("expression"),
    exp.PropertyEQ: _only("expression"),
}


def _subquery(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    relation = select.query(statement, node, scope)
    scope.result.tables |= relation.tables
    return frozenset(relation.rows).union(*(field.flows for field in relation.fields))


def _exists(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    if not isinstance(node.this, exp.Query):
        return frozenset().union(*(flows(statement, child, scope, TRANSFORMATION) for child in node.iter_expressions()))
    relation = select.query(statement, node.this, scope)
    scope.result.tables |= relation.tables
    return frozenset(relation.rows)


def _star(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    if isinstance(node.parent, exp.Count) or (
        isinstance(node.parent, exp.Anonymous) and node.parent.name.upper() in _COUNTING
    ):
        return frozenset()
    fields = stars.expand(statement, node, scope) or []
    statement.note_unknown(fields)
    return frozenset().union(*(field.flows for field in fields))


def _parameter(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    name = node.name if node.this else ""
    if variable := statement.names.variable(name):
        return columns.variable_field(statement, variable).flows
    if statement.rules.stages and isinstance(node, exp.Parameter):
        return columns.by_position(statement, scope.star, name).flows
    return frozenset()


def _positional(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    return columns.by_position(statement, scope.star, node.name).flows


def _comprehension(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    item = statement.field(statement.column_name(node.expression), flows(statement, node.args["iterator"], scope))
    inside = Scope(scope)
    inside.add(Source((), Relation([item])))
    tested = flows(statement, node.args["condition"], inside, CONDITIONAL) if node.args.get("condition") else set()
    return item.flows | flows(statement, node.this, inside) | tested


def _dot(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    left, right = node.this, node.expression
    if isinstance(right, exp.Star):
        return _star(statement, node, scope)
    if isinstance(left, exp.Paren) and isinstance(row := left.this, exp.Column) and isinstance(right, exp.Identifier):
        # `(t).a` and `(t.*).a` are the column a, not a path into the whole row.
        whole = statement.parts(row.args.get("table"), None if row.is_star else row.this)
        if source := columns.find_source(statement, whole, scope):
            return columns.member(statement, source, Part(right.this, right.quoted)).flows
        if len(whole) == 1 and (record := statement.names.variable(whole[0].text)):
            return columns.variable_field(statement, record, Part(right.this, right.quoted)).flows
    if isinstance(call := left.unnest(), exp.Anonymous) and isinstance(right, exp.Identifier):
        routine, key = calls.find(statement, call), sources.alias_key(statement, right)
        if routine and routine.steps and key in map(statement.rules.column_key, routine.returns):
            return Relation(calls.table_result(statement, routine, call.expressions, scope)).by_key[key].flows
    if isinstance(right, exp.Func | exp.Window):
        left = calls.receiver(statement, node)
    elif isinstance(right, exp.Identifier) and type(left) in structs.KINDS and not left.find(exp.Anonymous):
        key = sources.alias_key(statement, right)
        if picked := [member for member in value(statement, left, scope).members if member.key == key]:
            statement.expressions[id(node)] = node
            return frozenset(recast(picked, TRANSFORMATION, id(node)))
    found = flows(statement, left, scope, TRANSFORMATION) | flows(statement, right, scope, TRANSFORMATION)
    statement.expressions[id(node)] = node
    return frozenset((*flow[:3], id(node) if flow[2] in DIRECT else flow[3], flow[4]) for flow in found)


def _table_argument(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    """A table given to a function. Any of its columns may reach any of the function's."""
    inner = node.this if isinstance(node, exp.TableFromRows) else node
    if isinstance(inner, exp.Column):
        inner = exp.Table(
            **dict(zip(("this", "db", "catalog"), [p.copy() for p in reversed(inner.parts)], strict=False))
        )
    return _subquery(statement, inner, scope)


def _named(statement: Statement, node: exp.Expr, scope: Scope) -> frozenset[Flow]:
    return columns.dotted_name(statement, statement.parts(node), scope)[0].flows


_LEAVES: dict[type[exp.Expr], Callable[[Statement, exp.Expr, Scope], frozenset[Flow]]] = {
    **dict.fromkeys((exp.Subquery, exp.Select, exp.Union, exp.Intersect, exp.Except), _subquery),
    **dict.fromkeys((exp.Star, exp.Column, exp.Columns), _star),
    **dict.fromkeys((exp.Parameter, exp.Placeholder), _parameter),
    **dict.fromkeys((exp.Table, exp.TableFromRows), _table_argument),
    exp.Exists: _exists,
    exp.PositionalColumn: _positional,
    exp.Comprehension: _comprehension,
    exp.Dot: _dot,
    exp.DynamicIdentifier: _named,
}


def value(statement: Statement, node: exp.Expr, scope: Scope, name: str = "") -> Field:
    """An expression as a field. A plain column keeps its type, which a later star or UNNEST may need."""
    if type(node) is exp.Column and type(node.this) is not exp.Star:
        field, has_path = columns.resolve(statement, node, scope)
        if not has_path:
            statement.read([field])
            if field.name and not name:
                return field
            return statement.named(name, field)
        return statement.field(name, flows(statement, node, scope), field.type)._replace(members=field.members)
    found = statement.field(name, flows(statement, node, scope), _type(statement, node))
    if type(node) in structs.KINDS:
        return found._replace(members=structs.members(statement, node, scope, found.flows))
    return found


def _type(statement: Statement, node: exp.Expr) -> str | None:
    if type(node) is exp.Cast:
        return statement.sql(node.to)
    if type(node) is exp.FromJson and node.expression.is_string:
        schema: str = node.expression.name
        return schema if schema.upper().startswith(("ARRAY<", "MAP<", "STRUCT<")) else f"STRUCT<{schema}>"
    return None
