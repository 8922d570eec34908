"""Follows attribute ids up through a plan. Logical and physical operators differ in name more than in meaning."""

import re
from collections.abc import Callable, Iterable, Sequence

from harvester.model.lineage import (
    AGGREGATION,
    FILTER,
    GROUP_BY,
    JOIN,
    OWN,
    SORT,
    TRANSFORMATION,
    Cause,
    Gap,
    Name,
)
from harvester.model.report import Flow
from harvester_connectors.spark import scans, syntax
from harvester_connectors.spark.expressions import (
    LEFT_OUT,
    TRUNCATED,
    UNREADABLE,
    Scope,
    attribute,
    condition,
    named,
    value,
)
from harvester_connectors.spark.fields import NOTHING, Field, Relation, Traces, column, only_read, through
from harvester_connectors.spark.plans import Node, Plan
from harvester_connectors.spark.scans import Scans
from harvester_connectors.spark.syntax import CUT, ID, Item

Results = dict[tuple[str, ...], Relation]
"""Earlier executions' outputs, by their ids. A checkpoint keeps those."""

_UNCHANGED = frozenset(
    """Exchange BroadcastExchange ColumnarToRow RowToColumnar WriteFiles SubqueryAlias GlobalLimit LocalLimit
    CollectLimit Repartition RepartitionByExpression RebalancePartitions Coalesce Sample ResolvedHint CollectMetrics
    WindowGroupLimit ShuffleQueryStage BroadcastQueryStage ResultQueryStage TableCacheQueryStage AQEShuffleRead
    DeltaInvariantChecker DeserializeToObject EventTimeWatermark
    StateStoreRestore StateStoreSave""".split()  # noqa: SIM905
)
_OVER_ROWS = re.compile(r"Pandas|Arrow|Python|Object|Script|Groups|CoGroup|MapElements|MapPartitions|AppendColumns")
_RDD = Gap(Cause.OPAQUE_STEP, "an RDD")
_INFERRED = re.compile(r"isnotnull\([^()]*\)|size\([^()]*\) > 0")
_BY_GROUP_ID = re.compile(r" FILTER \(WHERE \(gid#\d+ = \d+\)\)")
_FOR_SPEED = ("might_contain(", "dynamicpruning")
_HOLDS_SUBQUERY = re.compile(r"(subquery|exists)#(s\d+)")
_CAST = re.compile(r"(?:ansi_)?cast\((.*#\d+L?) as [^#]*\)( AS .*)", re.DOTALL)


class Walk:
    """The operators of one statement, which may span several executions."""

    def __init__(self, leaves: Scans, results: Results) -> None:
        self.leaves = leaves
        self.results = results
        self.earlier: dict[str, Field] = {}
        self.views: dict[Name, Relation] = {}
        """The lasting views that were read, with their own lineage."""
        self.assigning: set[Node] = set()
        """Projections that only cast a query to its target's types."""
        self.updating = False
        self._plan = Plan()
        self._done: dict[Node, Relation] = {}
        self._begun: set[Node] = set()
        self.ctes: dict[str, Relation] = {}

    def follow(self, plan: Plan, root: Node) -> Relation:
        self._plan = plan
        return self.relation(root)

    def relation(self, root: Node) -> Relation:
        """Without recursion: a loop of `withColumn` calls makes a plan thousands deep."""
        stack = [(root, False)]
        while stack:
            node, is_ready = stack.pop()
            if is_ready:
                self._done[node] = found = self._operator(node)
                if not node.children or found is not self._done.get(node.children[0]):
                    self.earlier.update(found.by_id)
            elif node not in self._begun:
                self._begun.add(node)
                if node.name == "View":
                    self.assigning.update(node.children)
                below = node.children[-1:] if node.name == "AdaptiveSparkPlan" else (*node.children, *node.inner)
                stack += [(node, True), *((child, False) for child in reversed(below))]
        return self._done.get(root) or Relation(cut=UNREADABLE)

    def numbered(self, number: str) -> Relation:
        node = self._plan.numbered.get(number)
        return self.relation(node) if node else Relation(cut=UNREADABLE)

    def scope(self, relation: Relation) -> Scope:
        return Scope(relation, self.earlier)

    def inputs(self, node: Node) -> list[Relation]:
        return [self.relation(child) for child in node.children]

    def input(self, node: Node) -> Relation:
        """A formatted plan lists each operator's input in full, which mends a list that was cut short below."""
        below = self.relation(node.children[-1]) if node.children else Relation(cut=TRUNCATED)
        count = node.counts.get("Input")
        if count is None or (count == len(below.fields) and not below.cut):
            return below
        unsure = below.then(below.fields)
        unsure.cut = below.cut or UNREADABLE
        mended = below.then(self.fields(node.listed("Input"), self.scope(unsure), count=count))
        mended.cut, mended.merges_unlisted = None, False
        mended.functions, mended.ungrouped = below.functions, below.ungrouped
        return mended

    def fields(self, text: str, scope: Scope, use: str = TRANSFORMATION, count: int | None = None) -> list[Field]:
        found = [named(item, scope, use) if item else LEFT_OUT for item in scope.items(text)]
        if count is None or count == len(found):
            return found
        return [field._replace(traces=field.traces | {UNREADABLE}, name="", shown="?") for field in found]

    def _operator(self, node: Node) -> Relation:
        self._bind_subqueries(node)
        name = node.name
        if name in _UNCHANGED or name == "AdaptiveSparkPlan":
            return self.input(node)
        if name == "InMemoryTableScan" or (name == "Scan" and node.inner):
            return _cached(self, node)
        if name in ("LogicalRDD", "ExternalRDD") or (name == "Scan" and re.match(r"ExistingRDD|\Z", node.title)):
            return _rdd(self, node)
        if name == "Scan" and node.title.startswith("OneRowRelation"):
            return Relation()
        if name in scans.OPERATORS:
            return _scan(self, node)
        if handler := _HANDLERS.get(name):
            return handler(self, node)
        if name.endswith(("Join", "CartesianProduct")) and len(node.children) == 2:
            return _join(self, node)
        return _unknown(self, node)

    def _bind_subqueries(self, node: Node) -> None:
        """A subquery is a field like any other: its values, and whatever decides its rows."""
        text = node.body or node.arguments
        for position, (label, id_) in enumerate(_HOLDS_SUBQUERY.findall(text) if "#s" in text else ()):
            root = self._plan.subqueries.get(id_) or (node.inner[position] if position < len(node.inner) else None)
            if root and node.name != "InMemoryRelation":
                found = self.relation(root)
                values = () if label == "exists" else found.fields
                rows = found.filters()
                members = values[0].members if len(values) == 1 else ()
                members = tuple((name, m._replace(traces=m.traces | rows, shown="(subquery)")) for name, m in members)
                shown = "EXISTS (subquery)" if label == "exists" else "(subquery)"
                self.earlier[id_] = Field(label, id_, rows.union(*(f.traces for f in values)), "", shown, members)


def _with(below: Relation, fields: Sequence[Field], rows: Traces = NOTHING, *, keeps_all: bool = False) -> Relation:
    found = below.then(fields, rows)
    if any(field is LEFT_OUT for field in fields):
        found.cut = TRUNCATED
    elif not keeps_all:
        found.cut, found.merges_unlisted = None, False
    return found


def _declared(text: str, traces: Traces = NOTHING) -> list[Field]:
    return [attribute(item, traces) if item else LEFT_OUT for item in syntax.items(text)]


def _renamed(text: str, origin: Relation) -> Relation:
    """The same columns under new ids."""
    fields = _declared(text)
    if len(fields) != len(origin.fields):
        return _with(origin, _declared(text, frozenset([origin.cut or UNREADABLE])))
    return _with(
        origin, [new if new is LEFT_OUT else new.of(old) for new, old in zip(fields, origin.fields, strict=True)]
    )


def _list(node: Node, position: int = 0) -> str:
    found = syntax.lists(node.arguments)
    return found[position] if found and position < len(found) else ""


def _filtered(walk: Walk, below: Relation, text: str) -> Relation:
    scope, found = walk.scope(below), below.then(below.fields)
    for part in syntax.conjuncts(text):
        if _INFERRED.fullmatch(part):
            found.null_checks |= value(part, scope, FILTER).traces
        elif not part.startswith(_FOR_SPEED):
            found.rows |= value(part, scope, FILTER).traces
    return found


def _scan(walk: Walk, node: Node) -> Relation:
    found = walk.leaves.relation(node)
    pruning = node.listed("PartitionFilters")
    if node.title.startswith("hive ") and len(lists := syntax.lists(node.arguments)) > 1:
        pruning = lists[-1]
    for part in syntax.split(pruning):
        found = _filtered(walk, found, part)
    return found


def _constants(_: Walk, node: Node) -> Relation:
    text = node.listed("Output") or _list(node) or ("id#0" if node.name == "Range" and not node.body else "")
    return _with(Relation(), _declared(text))


def _rdd(walk: Walk, node: Node) -> Relation:
    fields = _declared(node.listed("Output") or _list(node), frozenset([_RDD]))
    ids = tuple(field.id for field in fields)
    if ids and ids not in walk.results and all(id_ in walk.earlier for id_ in ids):
        # Delta keeps the source of a MERGE as a checkpoint.
        return Relation(walk.earlier[id_] for id_ in ids)
    return walk.results.get(ids) or _with(Relation(rows=frozenset([_RDD])), fields)


def _cached(walk: Walk, node: Node) -> Relation:
    whole = walk.relation(node.inner[-1]) if node.inner else Relation(cut=TRUNCATED)
    if node.name == "InMemoryRelation":
        return whole if CUT.search(_list(node)) and _kept_ids(node, whole) else _renamed(_list(node), whole)
    return _with(whole, walk.fields(node.listed("Output"), walk.scope(whole)))


def _kept_ids(node: Node, whole: Relation) -> bool:
    return all(new.id in ("", old.id) for new, old in zip(_declared(_list(node)), whole.fields, strict=False))


def _reused(walk: Walk, node: Node) -> Relation:
    number = re.search(r"Reuses operator id: (\d+)", node.body)
    origin = walk.numbered(number[1]) if number else Relation(cut=UNREADABLE)
    found = _renamed(node.listed("Output"), origin)
    found.functions, found.ungrouped = origin.functions, origin.ungrouped
    return found


def _project(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    scope, rows = walk.scope(below), NOTHING
    text = node.listed("Output") if "Output" in node.properties else syntax.inside(node.arguments)
    if node not in walk.assigning and not (walk.updating and "if (" in text):
        return _with(below, walk.fields(text, scope, count=node.counts.get("Output")))
    fields = []
    for item in scope.items(text):
        if item and node in walk.assigning and (cast := _CAST.fullmatch(item.text)):
            item = item._replace(text=cast[1] + cast[2])
        elif item and walk.updating and (update := _update(item)):
            rows |= condition(update[0], scope, FILTER)
            item = update[1]
        fields.append(named(item, scope) if item else LEFT_OUT)
    return _with(below, fields, rows)


def _update(item: Item) -> tuple[str, Item] | None:
    """A table format rewrites `SET a = b WHERE c` as `if (c) b else a`."""
    kept = re.search(r" else ([^#]+)#\d+L? AS \1\Z", item.text[-600:]) if item.text.startswith("if (") else None
    end = syntax.closers(item.text).get(3) if kept else None
    if not kept or not end:
        return None
    return item.text[4:end], item._replace(text=f"{item.text[end + 2 : -len(kept[0])]} AS {kept[1]}")


def _filter(walk: Walk, node: Node) -> Relation:
    return _filtered(walk, walk.input(node), node.properties.get("Condition", node.arguments))


def _keys(text: str, scope: Scope, use: str) -> Traces:
    return NOTHING.union(*(value(part, scope, use).traces for part in syntax.split(text)))


def _sort(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    # A sort within partitions serves a join, a window or a writer.
    if not re.search(r"\], true(?:, \d+)?\Z", node.arguments[-40:]):
        return below
    return below.then(below.fields, _keys(_list(node), walk.scope(below), SORT))


def _top(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    scope = walk.scope(below)
    return _with(below, walk.fields(_list(node, 1), scope), _keys(_list(node), scope, SORT))


def _aggregate(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    scope, lists = walk.scope(below), syntax.lists(node.arguments)
    keys, results = (lists[0] if len(lists) > 1 else ""), (lists[-1] if lists else "")
    grouped = set(ID.findall(keys))
    # What is not a key must be aggregated, though the function may be the user's own.
    fields = [
        named(item, scope, AGGREGATION if _has_no_key(item, grouped, keys) else TRANSFORMATION) if item else LEFT_OUT
        for item in scope.items(results)
    ]
    return _with(below, fields, _keys(keys, scope, GROUP_BY))


def _has_no_key(item: Item, grouped: set[str], keys: str) -> bool:
    return grouped.isdisjoint(ID.findall(item.text)) and "#s" not in item.text and not CUT.search(keys)


def _partial_or_final(walk: Walk, node: Node) -> Relation:
    """Only the first stage shows a function's arguments and its FILTER. Later stages list it in the same place."""
    below = walk.input(node)
    scope, texts = walk.scope(below), _functions(node)
    keys = walk.fields(node.listed("Keys"), scope)
    functions = []
    for position, text in enumerate(texts):
        if position < len(below.functions) and not text.startswith("partial_"):
            functions.append(below.functions[position])
        else:
            call = value(text, scope, AGGREGATION)
            functions.append(Field("", "", call.traces, shown=call.shown))
    is_partial = any(text.startswith(("partial_", "merge_")) for text in texts)
    attributes = _declared(node.listed("Aggregate Attributes"))
    rows = below.rows
    if below.ungrouped is not None and any("(distinct " in text for text in texts):
        # Spark groups by the argument of count(DISTINCT x) first.
        rows = below.ungrouped
    ungrouped = rows if below.ungrouped is None else below.ungrouped
    if not is_partial and all(key.label != "gid" for key in keys):
        rows = rows.union(*(through(key.traces, GROUP_BY, key.shown) for key in keys))
    if is_partial:
        fields = [*keys, *_declared(node.listed("Results"))[len(keys) :]]
    else:
        if len(attributes) != len(functions):
            lost = Field("", "", only_read(t for f in functions for t in f.traces) | {UNREADABLE})
            functions = [lost] * len(attributes)
        results = [new.of(old)._replace(shown=old.shown) for new, old in zip(attributes, functions, strict=True)]
        fields = walk.fields(
            node.listed("Results"), walk.scope(Relation([*keys, *results])), count=node.counts.get("Results")
        )
    found = _with(below, fields)
    found.rows = rows
    found.functions = tuple(functions) if is_partial else ()
    found.ungrouped = ungrouped if not texts else None
    return found


def _functions(node: Node) -> list[str]:
    text = _BY_GROUP_ID.sub("", node.listed("Functions"))
    found = syntax.split(text)
    if len(found) != node.counts.get("Functions", 0):
        # A constant holds a bracket.
        found = re.split(r"(?<=\)), (?=partial_|merge_)" if "partial_" in text else r"(?<=\)), (?=\w+\()", text)
    return found if text else []


def _distinct(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    keys = walk.fields(_list(node), walk.scope(below)) if "#" in node.arguments else below.fields
    return below.then(below.fields, (t for key in keys for t in through(key.traces, GROUP_BY, key.shown)))


def _join(walk: Walk, node: Node) -> Relation:
    left, right = walk.inputs(node)
    both = left.then([*left.fields, *right.fields], others=[right])
    scope = walk.scope(both)
    is_physical = "Join type" in node.properties
    kind, _, test = re.sub(r", (?:left|right)Hint=\(.*", "", node.arguments).partition(", ")
    tests = [test]
    if is_physical:
        kind, tests = node.properties["Join type"], [node.properties.get("Join condition", "")]
        sides = syntax.split(node.listed("Left keys")), syntax.split(node.listed("Right keys"))
        is_paired = len(sides[0]) == len(sides[1])
        tests += [f"{a} = {b}" for a, b in zip(*sides, strict=True)] if is_paired else [*sides[0], *sides[1]]
    if exists := re.fullmatch(r"ExistenceJoin\((.*)\)", kind):
        traces = right.filters().union(*(value(test, scope).traces for test in tests))
        flags = [field._replace(shown="EXISTS (subquery)") for field in _declared(exists[1], traces)]
        return left.then([*left.fields, *flags], only_read(right.rows))
    only_left = kind in ("LeftSemi", "LeftAnti")
    # The optimizer turns IN, EXISTS, EXCEPT and INTERSECT into these joins.
    use = FILTER if only_left and is_physical else JOIN
    return both.then(
        left.fields if only_left else both.fields, NOTHING.union(*(condition(t, scope, use) for t in tests))
    )


def _lateral(walk: Walk, node: Node) -> Relation:
    left = walk.input(node)
    right = walk.relation(node.inner[0]) if node.inner else Relation(cut=UNREADABLE)
    both = left.then([*left.fields, *right.fields], others=[right])
    return both.then(both.fields, condition(", ".join(syntax.split(node.arguments)[2:]), walk.scope(both), JOIN))


def _union(walk: Walk, node: Node) -> Relation:
    first, *others = walk.inputs(node) or [Relation(cut=TRUNCATED)]
    fields = list(first.fields)
    for other in others:
        if len(other.fields) != len(fields):
            fields = [field._replace(traces=field.traces | {other.cut or first.cut or UNREADABLE}) for field in fields]
            continue
        pairs = zip(fields, other.fields, strict=True)
        fields = [a if a is LEFT_OUT else a._replace(traces=a.traces | b.traces, members=()) for a, b in pairs]
    found = first.then(fields, others=others)
    found.merges_unlisted = found.cut is not None
    return found


def _except_or_intersect(walk: Walk, node: Node) -> Relation:
    first, *others = walk.inputs(node) or [Relation(cut=TRUNCATED)]
    rows = [t for other in others for field in other.fields for t in through(field.traces, FILTER, field.shown)]
    if node.arguments != "true" and not node.arguments.startswith("All"):
        rows += (t for field in first.fields for t in through(field.traces, GROUP_BY, field.shown))
    return first.then(first.fields, rows, others)


def _window(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    return _with(below, [*below.fields, *walk.fields(_list(node), walk.scope(below), AGGREGATION)], keeps_all=True)


def _generate(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    scope = walk.scope(below)
    end = syntax.closers(node.arguments).get(node.arguments.find("("), len(node.arguments))
    call, lists = node.arguments[: end + 1], syntax.lists(node.arguments[end + 3 :])
    if not lists:
        return _unknown(walk, node)
    made = _declared(lists[-1], (whole := value(call, scope)).traces)
    arguments = syntax.split(call[len("stack(") : -1])[1:] if call.startswith("stack(") else []
    if arguments and made and not CUT.search(call):
        made = [
            field._replace(traces=value(f"({', '.join(arguments[n :: len(made)])})", scope).traces)
            for n, field in enumerate(made)
        ]
    made = [field._replace(shown=whole.shown) if field.label == "col" else field for field in made]
    rows = NOTHING if arguments else value(call, scope, JOIN).traces
    if "Input" not in node.properties:
        return _with(below, [*below.fields, *made], rows, keeps_all=True)
    return _with(below, [*(walk.fields(lists[0], scope) if len(lists) > 1 else ()), *made], rows)


def _expand(walk: Walk, node: Node) -> Relation:
    """ROLLUP, CUBE, UNPIVOT and several DISTINCT aggregates: each row becomes one for each list of expressions."""
    below = walk.input(node)
    scope = walk.scope(below)
    head, _, output = (
        node.arguments.rpartition("]], [") if "]], [" in node.arguments else node.arguments.rpartition("], [")
    )
    fields = _declared(syntax.inside(output))
    rows = [syntax.split(text) for text in re.split(r"\], \[", head.removeprefix("[["))]
    is_cut = bool(CUT.search(head[-30:])) and "]], [" not in node.arguments
    shown = sum(field is not LEFT_OUT for field in fields)
    grouping: list[Field] = []
    for position, field in enumerate(fields[:shown]):
        cells = {row[position] if len(row) >= shown and not CUT.fullmatch(row[position]) else None for row in rows}
        lost = frozenset([TRUNCATED if CUT.search(head) else UNREADABLE]) if None in cells or is_cut else NOTHING
        values = [value(cell, scope) for cell in sorted(filter(None, cells))]
        origins = [found.same_as for found in values if found.same_as]
        fields[position] = field._replace(traces=lost.union(*(found.traces for found in values)))
        if len(origins) == 1 and not syntax.PLAIN.fullmatch(field.label):
            fields[position] = fields[position]._replace(shown=origins[0].shown, name=origins[0].name)
        if field.label == "spark_grouping_id":
            keys = [key._replace(traces=through(key.traces, GROUP_BY, key.shown)) for key in reversed(grouping)]
            members = tuple((str(bit), key._replace(shown=field.label)) for bit, key in enumerate(keys))
            fields[position] = field._replace(traces=NOTHING.union(*(key.traces for key in keys)), members=members)
        elif field.id not in below.by_id:
            grouping.append(fields[position])
    return _with(below, fields)


def _python(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    scope, made = walk.scope(below), _declared(_list(node, -1))
    calls = [item.text if item else None for item in syntax.items(_list(node), scope.label_of)]
    if len(calls) != len(made):
        return _with(below, [*below.fields, *_declared(_list(node, -1), frozenset([UNREADABLE]))], keeps_all=True)
    values = [value(call, scope) if call else None for call in calls]
    made = [f._replace(traces=v.traces, shown=v.shown) if v else LEFT_OUT for f, v in zip(made, values, strict=True)]
    return _with(below, [*below.fields, *made], keeps_all=True)


def _python_aggregate(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    scope, lists = walk.scope(below), syntax.lists(node.arguments)
    keys = walk.fields(lists[0], scope) if len(lists) > 2 else []
    fields = walk.fields(_list(node, -1), walk.scope(below.then([*keys, *below.fields])), AGGREGATION)
    return _with(below, fields, NOTHING.union(*(through(key.traces, GROUP_BY, key.shown) for key in keys)))


def _merge_rows(walk: Walk, node: Node) -> Relation:
    """Each `keep(condition, values...)` makes a row, and `discard(condition)` none."""
    below = walk.input(node)
    scope, fields, rows = walk.scope(below), _declared(_list(node, -1)), NOTHING
    clauses = [clause for text in syntax.lists(node.arguments)[:-1] for clause in syntax.split(text)]
    if not clauses:
        lost = frozenset([Gap(Cause.UNSUPPORTED, "only a formatted plan shows the clauses of this MERGE")])
        return _with(below, _declared(_list(node, -1), lost))
    for clause in clauses:
        verb, _, text = clause.partition("(")
        test, *cells = syntax.split(re.sub(r"\A(?:Copy|Update|Insert|Delete), ", "", text[:-1])) or [""]
        rows |= condition(test, scope, FILTER)
        # An update that deletes and inserts has two rows.
        cells = cells[len(cells) // 2 :] if verb == "split" and not CUT.search(text) else cells
        for position, field in enumerate(fields if verb != "discard" else ()):
            if len(cells) == len(fields) or (CUT.search(text) and position < len(cells) - 1 and verb == "keep"):
                fields[position] = field._replace(traces=field.traces | value(cells[position], scope).traces)
            elif field is not LEFT_OUT:
                fields[position] = field._replace(traces=field.traces | {TRUNCATED if CUT.search(text) else UNREADABLE})
    return _with(below, fields, rows)


def _view(walk: Walk, node: Node) -> Relation:
    below = walk.input(node)
    written = node.arguments.removeprefix("(")
    name = None if written.startswith("`global_temp`.") else walk.leaves.names.table(written)
    if name is None or name[0] != OWN:
        return below
    walk.views[name] = below
    own = [
        f if f is LEFT_OUT else Field(f.label, f.id, frozenset([column(name, f.name)]), f.name, f.shown)
        for f in below.fields
    ]
    return Relation(own, frozenset([Flow(name)]), below.cut)


def _cte(walk: Walk, node: Node) -> Relation:
    number = node.arguments.partition(",")[0]
    if node.name == "CTERelationDef":
        walk.ctes[number] = walk.input(node)
    if node.name != "CTERelationRef":
        return walk.input(node)
    return _renamed(_list(node), walk.ctes.get(number) or Relation(cut=Gap(Cause.UNSUPPORTED, "a recursive query")))


def _unknown(walk: Walk, node: Node) -> Relation:
    """An operator that defines no attribute changes no value. Any other hides where its own come from."""
    inputs = walk.inputs(node)
    joined = Relation().then((field for below in inputs for field in below.fields), others=inputs)
    scope, text = walk.scope(joined), node.listed("Output") or node.arguments
    is_opaque = _OVER_ROWS.search(node.name) is not None
    if len(inputs) == 1 and not is_opaque and all(scope.get(id_) for id_ in ID.findall(text.replace("[id=#", ""))):
        return inputs[0]
    gap = Gap(Cause.OPAQUE_STEP, node.name) if is_opaque else Gap(Cause.UNSUPPORTED, f"the operator {node.name}")
    listed = next((found for found in reversed(syntax.lists(text)) if ID.search(found)), node.listed("Output"))
    labels: Iterable[Item | None] = syntax.items(listed, scope.label_of)
    fields = [
        attribute(i._replace(text=i.text.rpartition(" AS ")[2]), frozenset([gap])) if i else LEFT_OUT for i in labels
    ]
    found = joined.then(fields, only_read(trace for field in joined.fields for trace in field.traces) | {gap})
    found.cut, found.merges_unlisted = gap, True
    return found


_HANDLERS: dict[str, Callable[[Walk, Node], Relation]] = {
    **dict.fromkeys(("LocalTableScan", "LocalRelation", "OneRowRelation", "Range", "EmptyRelation"), _constants),
    **dict.fromkeys(("HashAggregate", "SortAggregate", "ObjectHashAggregate"), _partial_or_final),
    **dict.fromkeys(("Distinct", "Deduplicate"), _distinct),
    **dict.fromkeys(("Except", "Intersect"), _except_or_intersect),
    **dict.fromkeys(("Window", "WindowInPandas", "ArrowWindowPython"), _window),
    **dict.fromkeys(("BatchEvalPython", "ArrowEvalPython"), _python),
    **dict.fromkeys(("AggregateInPandas", "ArrowAggregatePython"), _python_aggregate),
    **dict.fromkeys(("WithCTE", "CTERelationDef", "CTERelationRef"), _cte),
    "Project": _project,
    "Filter": _filter,
    "Sort": _sort,
    "TakeOrderedAndProject": _top,
    "Aggregate": _aggregate,
    "LateralJoin": _lateral,
    "Union": _union,
    "Generate": _generate,
    "Expand": _expand,
    "MergeRows": _merge_rows,
    "View": _view,
    "InMemoryRelation": _cached,
    "ReusedExchange": _reused,
}
