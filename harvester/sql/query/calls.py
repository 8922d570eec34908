"""Calls of the user's own functions. The replay runs their bodies; here they only get arguments and a result."""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from harvester.model.actions import Call
from harvester.model.catalog import Routine
from harvester.model.lineage import EVERY, IDENTITY, VARIABLE
from harvester.sql.query import values
from harvester.sql.query.scope import Field, Relation, Scope
from harvester.sql.statement import Statement
from harvester.sql.text.dynamic import ARGUMENT, variable_key


def result(statement: Statement, node: exp.Expr, scope: Scope) -> exp.Expr | None:
    """What stands for the value of a scalar call, unless that is simply made from its arguments."""
    name = node.name.upper()
    if name == "IDENTIFIER":
        return exp.DynamicIdentifier(this=node.expressions[0].copy())
    if name in ("VALUES", "VALUE") and statement.rules.depth == 2 and len(node.expressions) == 1:
        return exp.Column(this=exp.to_identifier(node.expressions[0].name), table=exp.to_identifier("excluded"))
    routine = find(statement, node)
    if routine is None or routine.steps is None:
        return None
    return exp.Placeholder(this=call(statement, routine, node.expressions, scope))


def find(statement: Statement, node: exp.Expr) -> Routine | None:
    parent = node.parent
    qualifier: list[object] = []
    if isinstance(parent, exp.Table):
        qualifier = [parent.args.get("catalog"), parent.args.get("db")]
    elif isinstance(parent, exp.Dot) and parent.expression is node:
        if not isinstance(parent.this, exp.Identifier | exp.Dot) or parent.this.find(exp.Func, exp.Column):
            return None
        qualifier = [parent.this]
    return statement.names.routine(statement.parts(*qualifier, node.this), len(node.expressions))


def call(statement: Statement, routine: Routine, arguments: Sequence[exp.Expr], scope: Scope) -> str:
    """Gives the name of the variable that will hold the result."""
    fields = []
    for position, argument in enumerate(arguments):
        if isinstance(argument, exp.Kwarg) or (isinstance(argument, exp.EQ) and type(argument.this) is exp.Parameter):
            name, argument = variable_key(argument.this.name), argument.expression
        else:
            name = (routine.parameters[position:] or [""])[0]
        if (text := _spelled_name(argument)) is not None:
            routine = _filled(routine, name, text)
        else:
            fields.append(Field(name, name, frozenset(values.flows(statement, argument, scope))))
    variable = f"result {len(statement.actions)}"
    statement.actions.append(Call(routine, statement.links(fields, Relation()), variable))
    statement.names.results.add(variable)
    scope.result.tables.add((VARIABLE, variable))
    return variable


def _spelled_name(argument: exp.Expr) -> str | None:
    is_call = isinstance(argument, exp.Anonymous) and argument.name.upper() == "IDENTIFIER"
    text = argument.find(exp.Literal) if is_call or isinstance(argument, exp.DynamicIdentifier) else None
    return text.name if text and text.name != "?" else None


def _filled(routine: Routine, parameter: str, name: str) -> Routine:
    def fill(slot: re.Match[str]) -> str:
        if slot[1].lower() != parameter:
            return slot[0]
        # The body's own upper() has left its mark on the slot.
        return name.upper() if slot[1].isupper() else name

    return replace(
        routine, steps=tuple(replace(step, sql=ARGUMENT.sub(fill, step.sql)) for step in routine.steps or ())
    )


def table_result(statement: Statement, routine: Routine, node: exp.Expr, scope: Scope) -> list[Field]:
    variable = (VARIABLE, call(statement, routine, node.expressions, scope))
    if not routine.returns:
        return [Field(None, None, frozenset([(variable, EVERY, IDENTITY, 0, 0)]))]
    return [statement.field(name or routine.name[-1], [(variable, name, IDENTITY, 0, 0)]) for name in routine.returns]
