"""The report of one statement, from the plans of all the executions that it took."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from harvester.model.lineage import IDENTITY, OWN, Cause, Gap, Name
from harvester.model.report import APPEND, OVERWRITE, Changed, Described, Flow, Report, Used, Written
from harvester_connectors.spark import commands, datasets, delta, plans, syntax
from harvester_connectors.spark.commands import CREATE, REPLACE, ROW_LEVEL, UNNAMED, Command
from harvester_connectors.spark.datasets import Datasets
from harvester_connectors.spark.events import PlanInfo, SQLExecutionStart
from harvester_connectors.spark.expressions import UNREADABLE
from harvester_connectors.spark.fields import Field, Relation, Trace, tables
from harvester_connectors.spark.operators import operator
from harvester_connectors.spark.plans import Node, Plan
from harvester_connectors.spark.scans import METADATA, Scans
from harvester_connectors.spark.walk import Results, Walk

_NO_OPERATORS = Gap(Cause.UNSUPPORTED, "spark.sql.ui.explainMode is neither formatted nor extended")
_CUT_TEXT = Gap(Cause.TRUNCATED_PLAN, "the text is longer than spark.sql.maxPlanStringLength")
_NO_QUERY = Gap(Cause.UNSUPPORTED, "the log holds no plan of the rows written")
_STREAM = re.compile(r"\brunId = [0-9a-f-]{36}\s+batch = ")


@dataclass
class Step:
    """One of Spark's SQL executions."""

    id: str
    start: SQLExecutionStart
    names: Datasets
    file: str = ""
    line: int = 0
    ended_at: int | None = None
    error: str | None = None
    rows: int | None = None
    """None unless it ran a job."""
    steps: list["Step"] = field(default_factory=list)
    """Those that it ran in turn."""

    @cached_property
    def is_bookkeeping(self) -> bool:
        info = self.start.spark_plan_info
        return delta.BOOKKEEPING.search(self.start.physical_plan_description or "") is not None and not (
            info and commands.is_command(plans.headline(_top(info).simple_string))
        )

    @property
    def is_deltas(self) -> bool:
        return (self.start.description or "").startswith("Delta: ")

    @cached_property
    def plan(self) -> Plan:
        return Plan() if self.is_bookkeeping else plans.parse(self.start.physical_plan_description or "")

    @cached_property
    def commands(self) -> list[Command]:
        """One for each account that the plan gives."""
        roots, info = self.plan.trees, self.start.spark_plan_info
        if info and (self.plan.is_cut or not roots):
            roots = [plans.headline(_top(info).simple_string)]
        return [found for root in roots if (found := commands.command(root, self.names))]

    def branches(self) -> list["Step"]:
        """`FROM t INSERT ... INSERT ...` is a union of commands, each of which is a statement."""
        tops = [commands.top(root) for root in self.plan.trees]
        if not tops or not all(
            t.name == "Union" and all(commands.is_command(commands.top(c)) for c in t.children) for t in tops
        ):
            return []
        found = []
        for number, roots in enumerate(zip(*(top.children for top in tops), strict=False), 1):
            found.append(dataclasses.replace(self, id=f"{self.id}.{number}", rows=None, steps=[]))
            found[-1].plan = dataclasses.replace(self.plan, trees=list(roots))
        return found

    def below(self) -> Iterator["Step"]:
        stack = self.steps[::-1]
        while stack:
            yield (step := stack.pop())
            stack += step.steps[::-1]

    def scan_lines(self) -> Iterator[str]:
        stack = [self.start.spark_plan_info] if self.start.spark_plan_info else []
        while stack:
            info = stack.pop()
            stack += info.children
            if not info.children:
                known = ", ".join(
                    f"{key}: {info.metadata[key]}" for key in ("PartitionFilters", "Location") if key in info.metadata
                )
                yield f"{info.simple_string.partition(' Batched: ')[0]} {known}" if known else info.simple_string


def _top(info: PlanInfo) -> PlanInfo:
    return info.children[0] if info.simple_string.startswith("AdaptiveSparkPlan") and info.children else info


class Outcome(NamedTuple):
    report: Report
    views: tuple[Report, ...] = ()
    """The lineage of the views that it read, as its plan shows them."""
    sql: str | None = None
    rows_written: int | None = None


class _Account(NamedTuple):
    relation: Relation
    walk: Walk

    @property
    def gaps(self) -> int:
        traces = (self.relation.rows, *(field.traces for field in self.relation.fields))
        return sum(isinstance(trace, Gap) for group in traces for trace in group)


class Statement:
    def __init__(self, step: Step, results: Results) -> None:
        self.step = step
        self.results = results
        is_merge = any(command.verb == "MERGE" for command in step.commands)
        self.helpers = [h for h in step.below() if not h.is_bookkeeping and (is_merge or not h.is_deltas)]
        steps = [step, *self.helpers] if step.commands else [step]
        self.physical = list(datasets.scans(line for one in steps for line in one.scan_lines()))

    def outcome(self) -> Outcome | None:
        """None if it touched no dataset."""
        return self._write(self.step.commands[0]) if self.step.commands else self._read()

    def _walk(self) -> Walk:
        return Walk(Scans(self.step.names, self.physical), self.results, operator)

    def _best(self, candidates: Iterable[tuple[Plan, Node, Command | None]]) -> _Account:
        """The first account without gaps, or else the one with the fewest."""
        accounts = []
        for plan, root, command in candidates:
            if plan.is_cut:
                continue
            walk = self._walk()
            walk.updating = command is not None and command.verb == "REWRITE"
            if command and command.casts and not root.properties.keys() - {"Arguments"}:
                walk.assigning.add(root)
            accounts.append(_Account(walk.follow(plan, root), walk))
            if not accounts[-1].gaps:
                break
        if accounts:
            return min(accounts, key=lambda account: account.gaps)
        walk, plan = self._walk(), self.step.plan
        gap = (
            _CUT_TEXT
            if any(s.plan.is_cut for s in (self.step, *self.helpers))
            else _NO_QUERY
            if plan.trees
            else _NO_OPERATORS
        )
        return _Account(Relation(rows=frozenset([gap])), walk)

    def _read(self) -> Outcome | None:
        plan = self.step.plan
        if any(root.name.endswith(("Command", "Table", "TableAsSelect")) for root in plan.trees):
            return None
        relation, walk = account = self._best((plan, root, None) for root in plan.trees)
        if relation.fields:
            self.results[tuple(field.id for field in relation.fields)] = relation
        report = _report("SELECT", relation, walk, has_gaps=bool(account.gaps))
        if _STREAM.search(self.step.start.description or ""):
            report = replace(
                report, gaps=(*report.gaps, Gap(Cause.UNSUPPORTED, "the plan does not name a stream's sink"))
            )
        return Outcome(report, _views(walk)) if report.reads else None

    def _write(self, command: Command) -> Outcome | None:
        if command.changes:
            gaps = (command.gap,) if command.gap else ()
            return Outcome(Report(command.verb, changes=command.changes, complete=True, gaps=gaps))
        inner = [found for helper in self.helpers for found in helper.commands]
        counts = [step.rows for step in (self.step, *self.helpers) if step.rows is not None]
        if command.may_skip and not counts and not inner and not self.step.error and command.kind != "view":
            return None
        relation, walk = account = self._rows_written(command, inner)
        target = command.target or walk.leaves.rewritten or next((c.target for c in inner if c.target), None)
        if command.verb == "DELETE" and not target:
            target = next(iter(tables(relation.rows)), None) if command.query else None
        relation = Relation(_named(relation.fields, command.columns), relation.filters(), relation.cut)
        if target and command.verb in ROW_LEVEL:
            relation = _changed_only(relation, target, command.verb)
        report = _report(command.verb, relation, walk, has_gaps=bool(account.gaps), but=target)
        if gap := command.gap or (None if target else UNNAMED):
            report = replace(report, gaps=(*report.gaps, gap))
        if target:
            location = command.location or next((c.location for c in inner if c.location), ())
            report = self._with_target(report, command, target, location if location != target else (), relation, walk)
        rows = sum(counts) if counts and command.verb not in ROW_LEVEL else None
        return Outcome(report, _views(walk), command.sql, rows)

    def _rows_written(self, command: Command, inner: list[Command]) -> _Account:
        queries = [
            (helper.plan, root) for helper in self.helpers if not helper.commands for root in helper.plan.trees[:1]
        ]
        walk = self._walk()
        if command.verb == "MERGE" and command.target:
            found = [walk.follow(plan, root) for plan, root in queries]
            return _Account(delta.merged(command.arguments, command.target, found, walk), walk)
        if command.verb == "LOAD":
            path = syntax.split(command.arguments)[1:2]
            return _Account(Relation(rows=frozenset(Flow(datasets.path(text)) for text in path)), walk)
        if command.verb == "DELETE" and not command.query:
            return _Account(Relation(), walk)
        candidates: list[tuple[Plan, Node, Command | None]] = [
            (step.plan, found.query, found)
            for step in (self.step, *self.helpers)
            for found in step.commands
            if found.query
        ]
        if command.verb not in ROW_LEVEL and not any(found.query for found in inner):
            # Delta and JDBC run the query as an execution like any other.
            first = next((helper for helper in self.helpers if not helper.commands), None)
            candidates += [(first.plan, root, None) for root in first.plan.trees] if first else []
        relation, walk = self._best(candidates)
        if command.verb == "UPDATE":
            relation = delta.updated(command.arguments, relation, walk)
        return _Account(relation, walk)

    def _with_target(
        self, report: Report, command: Command, target: Name, location: Name, relation: Relation, walk: Walk
    ) -> Report:
        mode = command.mode
        if mode == OVERWRITE and any(
            "DELETE operation" in (step.start.description or "") for step in self.step.below()
        ):
            # Delta deletes first when only some rows are replaced.
            mode = APPEND
        if command.verb == "DELETE" and command.query and "#" not in command.arguments:
            return Report("DELETE", changes=(Changed("truncate", target),), complete=True)
        is_whole = mode != APPEND and all(field.name for field in relation.fields) and not relation.cut
        columns = tuple((field.name, "") for field in relation.fields if is_whole)
        changes: tuple[Changed, ...] = ()
        is_path = target[0] != OWN and len(target) == 2 and not target[0].startswith("jdbc")
        if mode in (CREATE, REPLACE):
            kind = "file" if is_path else command.kind
            changes = (
                Changed("define" if command.may_skip and kind == "view" else mode, target, location, kind, columns),
            )
        else:
            walk.leaves.describe(Described(target, "file" if is_path else "", columns, location))
        described = (found for name, found in sorted(walk.leaves.described.items()) if not changes or name != target)
        written = written_by(
            target, relation, [used.dataset for used in report.reads], APPEND if mode == APPEND else OVERWRITE
        )
        return replace(report, writes=(written,), changes=changes, described=tuple(described))


def written_by(target: Name, relation: Relation, inputs: Sequence[Name], mode: str = OVERWRITE) -> Written:
    # Where nothing is hidden, a table without column edges gave only its rows.
    is_counted = bool(relation.fields) and not gaps_of(relation)
    flows = {Flow(name, counted=is_counted) for name in inputs}
    flows.update(trace for trace in relation.filters() if isinstance(trace, Flow) and trace.subtype)
    for one in relation.fields:
        flows.update(
            replace(t, target_column=one.name) for t in one.traces if isinstance(t, Flow) and t.subtype and one.name
        )
    return Written(target, tuple(sorted(flows)), mode)


def gaps_of(relation: Relation) -> tuple[Gap, ...]:
    """Each gap with the columns whose sources it hides."""
    hidden: dict[Gap, list[str]] = {trace: [] for trace in relation.rows if isinstance(trace, Gap)}
    for position, one in enumerate(relation.fields, 1):
        for gap in (trace for trace in one.traces if isinstance(trace, Gap)):
            hidden.setdefault(gap, []).append(one.name or f"column {position}")
    return tuple(
        sorted(
            Gap(gap.cause, f"{gap.detail}, for {', '.join(names)}") if names else gap for gap, names in hidden.items()
        )
    )


def reads_of(relation: Relation) -> dict[Name, set[str]]:
    found: dict[Name, set[str]] = {}
    for trace in relation.filters().union(*(one.traces for one in relation.fields)):
        if isinstance(trace, Flow):
            found.setdefault(trace.source, set()).update(filter(None, [trace.source_column]))
    return found


def _report(verb: str, relation: Relation, walk: Walk, *, has_gaps: bool, but: Name | None = None) -> Report:
    reads = reads_of(relation)
    if has_gaps and not walk.views:
        reads |= {name: set() for name in walk.leaves.inputs() - reads.keys() - {but}}
    return Report(
        verb,
        tuple(Used(name, tuple(sorted(columns))) for name, columns in sorted(reads.items())),
        complete=True,
        gaps=gaps_of(relation),
        described=tuple(found for _, found in sorted(walk.leaves.described.items())),
    )


def _named(fields: Sequence[Field], names: Sequence[str | None]) -> list[Field]:
    """Under the target's names. A name that Spark made up from an expression stays masked."""
    fields = [one for one in fields if not METADATA.fullmatch(one.label)]
    if not names or not fields:
        return fields
    if len(names) != len(fields):
        # A constant has passed for the end of an item, so part of it may pass for a name.
        return [one if one.label in names else Field("", "", one.traces | {UNREADABLE}) for one in fields]
    return [
        one._replace(name=name) if name and name != one.label and "(" not in name else one
        for one, name in zip(fields, names, strict=True)
    ]


def _changed_only(relation: Relation, target: Name, verb: str) -> Relation:
    """A table format writes whole files again, but copying a value onto itself is no lineage."""

    def is_news(trace: Trace, name: str) -> bool:
        return not isinstance(trace, Flow) or (trace.source, trace.source_column, trace.subtype) != (
            target,
            name,
            IDENTITY,
        )

    fields = [one._replace(traces=frozenset(t for t in one.traces if is_news(t, one.name))) for one in relation.fields]
    is_delete = verb == "DELETE" or (not any(one.traces for one in fields) and not tables(relation.rows) - {target})
    rows = (t for t in relation.rows if not isinstance(t, Flow) or t.source != target or (t.subtype and not is_delete))
    return Relation(() if verb == "DELETE" else fields, frozenset(rows))


def _views(walk: Walk) -> tuple[Report, ...]:
    return tuple(
        Report(
            "CREATE VIEW",
            writes=(written_by(name, view, sorted(reads_of(view))),),
            changes=(Changed(REPLACE, name, kind="view", columns=tuple((one.name, "") for one in view.fields)),),
            complete=True,
            runless=True,
        )
        for name, view in walk.views.items()
        if not gaps_of(view)
    )
