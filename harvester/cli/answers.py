"""Shows each question's answer in the form that was asked for."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import msgspec

from harvester.cli import output
from harvester.cli.asking import Form
from harvester.cli.drawings import Arrow, Drawing
from harvester.cli.options import Format
from harvester.cli.output import Branch, printable, when
from harvester.model.lineage import Edge
from harvester.questions import (
    Blind,
    Change,
    Check,
    Consumer,
    Erasure,
    Holder,
    Migration,
    Node,
    Questions,
    Reached,
    Reader,
    Suspect,
    Tagged,
    Trace,
    Unused,
    Version,
)
from harvester.questions.nodes import source_of, target_of
from harvester.questions.trace import Hop, how
from harvester.questions.wording import some

_MOST_NOTES = 10
_VALUE_FLOWS = ("identity", "transformation", "aggregation")


def show(
    form: Form,
    kind: type[msgspec.Struct],
    rows: Sequence[msgspec.Struct],
    as_text: Callable[[], None],
    drawing: Callable[[], Drawing] | None = None,
) -> None:
    if form in (Form.JSON, Form.CSV):
        output.write(map(msgspec.to_builtins, rows), Format(form), kind.__struct_fields__, {})
    elif drawing and form in (Form.MERMAID, Form.DOT):
        print(*(drawing().mermaid() if form is Form.MERMAID else drawing().dot()), sep="\n")
    else:
        as_text()


def _table(rows: Iterable[Any], **cells: Callable[[Any], object]) -> None:
    output.write(rows, Format.TABLE, (), {name.replace("_", " "): cell for name, cell in cells.items()})


def note(*lines: str) -> None:
    sys.stdout.flush()
    for line in lines:
        print(printable(line), file=sys.stderr)


def gap_notes(gaps: Iterable[Blind]) -> list[str]:
    told = [*dict.fromkeys(f"incomplete: {gap.dataset}: {gap}" for gap in gaps)]
    return told[:_MOST_NOTES] + [f"incomplete: and {len(told) - _MOST_NOTES:,} more gaps"] * (len(told) > _MOST_NOTES)


def _page(questions: Questions, title: str, starts: list[Node], edges: list[Edge], **more: Any) -> None:
    from harvester.web.export import to_html

    print(to_html(questions, title=title, starts=starts, edges=edges, **more))


def trace(questions: Questions, found: Trace, form: Form, *, title: str | None = None) -> None:
    def as_text() -> None:
        output.tree(_branches(found))
        if not found.rows:
            note(f"Nothing is known {'upstream' if found.upstream else 'downstream'}.")
        if found.consumers:
            print()
            consumers(found.consumers, form)

    if form is Form.HTML:
        title = title or f"{'Upstream' if found.upstream else 'Impact'} of {some([*map(str, found.starts)], 3)}"
        rows, notes = msgspec.to_builtins(found.rows), gap_notes(found.gaps)
        _page(questions, title, found.starts, found.edges, rows=rows, notes=notes, upstream=found.upstream)
    else:
        show(form, Reached, found.rows, as_text, lambda: Drawing(found.starts, _arrows(found)))


def _hops(row: Reached) -> list[Hop]:
    return [Hop(row.via, row.how, row.expression, row.job, row.last_run, row.last_run_id), *row.other_hops]


def _arrows(found: Trace) -> Iterator[Arrow]:
    for row in found.rows:
        for hop in _hops(row):
            ends = (row.node, hop.via) if found.upstream else (hop.via, row.node)
            yield Arrow(*ends, hop.how, not hop.how.startswith(_VALUE_FLOWS))


def _branches(found: Trace) -> list[Branch]:
    """A node has its branches where it is nearest to the start, and is only named elsewhere."""
    roots = {start: Branch(str(start), style="bold") for start in found.starts}
    branches = dict(roots)
    for row in found.rows:
        marks = [
            *[row.kind] * (row.kind not in ("table", "view")),
            *["dropped"] * row.dropped,
            *["gap"] * bool(row.gaps),
        ]
        name = str(row.node) + f" [{', '.join(marks)}]" * bool(marks)
        branches[row.node] = Branch(name, _said(_hops(row), row.via, row.node), "cyan" if row.direct else "")
    for row in found.rows:
        for via in dict.fromkeys(hop.via for hop in _hops(row)):
            root = roots.get(Node(*via.place))
            if root and via.column and via not in roots:
                # A dataset that is followed column by column has a branch for each.
                parent = roots[via] = Branch(via.column, style="bold")
                root.children.append(parent)
            parent = roots.get(via) or branches[via]
            again = Branch(str(row.node), f"{_said(_hops(row), via, row.node)}  (again)", "dim")
            parent.children.append(branches[row.node] if via == row.via else again)
    return [roots[start] for start in found.starts]


def _said(hops: list[Hop], via: Node, node: Node) -> str:
    mine = [hop for hop in hops if hop.via == via]
    plain = (None, via.column, node.column)
    ways = [
        h.how + f": {h.expression}" * (not h.how.startswith("identity") and h.expression not in plain) for h in mine
    ]
    return "; ".join(ways) + f"  [{mine[0].job}, {when(mine[0].last_run)}]" * bool(mine[0].job)


def consumers(rows: list[Consumer], form: Form) -> None:
    def as_text() -> None:
        _table(
            rows,
            consumer=lambda row: row.kind,
            name=lambda row: row.name,
            distance=lambda row: row.distance,
            last_used=lambda row: when(row.last_used),
            uses=lambda row: some(row.uses, 3),
        )

    show(form, Consumer, rows, as_text)


def migration(questions: Questions, found: Migration, form: Form, *, only_consumers: bool) -> None:
    traces = [change.impact for change in found.changes]
    starts = [change.node for change in found.changes]
    if form is Form.TABLE:
        for node, change, impact in found.changes:
            print(printable(f"{node}: {change}; {'IN USE' if impact.has_impact else 'nothing known depends on it'}"))
            if impact.has_impact:
                consumers(impact.consumers, form) if only_consumers else trace(questions, impact, form)
                print()
        if not found.changes:
            note("The script drops, renames and retypes nothing that is in the store.")
    elif form in (Form.MERMAID, Form.DOT):
        show(form, Reached, [], print, lambda: Drawing(starts, (arrow for one in traces for arrow in _arrows(one))))
    else:
        rows = [
            {"changed": str(node), "change": change} | msgspec.to_builtins(row)
            for node, change, impact in found.changes
            for row in (impact.consumers if only_consumers else impact.rows)
        ]
        if form is Form.HTML:
            edges = [*dict.fromkeys(edge for one in traces for edge in one.edges)]
            _page(questions, "Impact of a migration", starts, edges, rows=rows, notes=migration_notes(found))
        else:
            fields = (Consumer if only_consumers else Reached).__struct_fields__
            output.write(rows, Format(form), ("changed", "change", *fields), {})


def migration_notes(found: Migration) -> list[str]:
    return [
        *(f"not checked: {statement}" for statement in found.unread),
        *(f"not in the store: {name}" for name in found.unknown),
        *gap_notes(gap for change in found.changes for gap in change.impact.gaps),
    ]


def suspects(rows: list[Suspect], form: Form) -> None:
    def as_text() -> None:
        print("Suspects, the likeliest first:" if rows else "Nothing on the way has failed or changed.")
        for row in rows:
            subject = Node(row.namespace, row.dataset, row.column)
            print(printable(f"{row.rank}. {subject}: {row.cause.replace('_', ' ')}, {when(row.at)}"))
            for line in (row.detail + f"  [{row.job}]" * bool(row.job), *(f"{query};" for query in row.queries)):
                print(f"   {printable(line)}")

    show(form, Suspect, rows, as_text)


def versions(rows: list[Version], form: Form) -> None:
    def runs(row: Version) -> str:
        return f"{row.runs:,} run{'s' * (row.runs != 1)} of {some(row.jobs, 3)}, last {when(row.last_run)}"

    def as_text() -> None:
        branches = [
            Branch(
                f"{row.version}. {when(row.valid_from)}",
                f"{row.source}" + f"; {runs(row)}" * bool(row.runs),
                "cyan",
                [*map(_signed, row.changes)],
            )
            for row in rows
        ]
        output.tree([Branch(rows[0].dataset, "", "bold", branches)]) if rows else note("It has no versions.")

    def drawing() -> Drawing:
        nodes = [Node(row.namespace, row.dataset, f"{row.version}. {when(row.valid_from)}") for row in rows]
        fed = (Arrow(Node("", name), node) for row, node in zip(rows, nodes, strict=True) for name in row.inputs)
        return Drawing(nodes, [*fed, *(Arrow(*pair, "then", True) for pair in pairwise(nodes))])

    show(form, Version, rows, as_text, drawing)


def _signed(change: str) -> Branch:
    return Branch(change, style={"+": "green", "-": "red"}.get(change[0], "yellow"))


def changes(rows: list[Change], form: Form) -> None:
    def as_text() -> None:
        groups = groupby(rows, key=lambda row: (row.namespace, row.dataset))
        output.tree([Branch(name, "", "bold", [_signed(str(row)) for row in mine]) for (_, name), mine in groups])
        if not rows:
            note("Nothing changed.")

    def drawing() -> Drawing:
        targets = [Node(row.namespace, row.dataset, row.column) for row in rows]
        arrows = [
            Arrow(
                Node(row.source_namespace or "", row.source_dataset, row.source_column),
                target,
                row.change,
                row.change == "removed",
            )
            for row, target in zip(rows, targets, strict=True)
            if row.source_dataset is not None
        ]
        return Drawing((target for row, target in zip(rows, targets, strict=True) if row.what != "edge"), arrows)

    show(form, Change, rows, as_text, drawing)


def readers(rows: list[Reader], form: Form) -> None:
    def as_text() -> None:
        _table(
            rows,
            dataset=lambda row: row.dataset,
            user=lambda row: row.user,
            job=lambda row: row.job or "(ad hoc)",
            runs=lambda row: f"{row.runs:,}",
            last_used=lambda row: when(row.last_used),
            columns=lambda row: some(row.columns, 8),
        )

    arrows = (
        Arrow(Node(r.namespace, r.dataset), Node("", r.job or r.user or "?"), f"{r.runs:,} x", not r.job) for r in rows
    )
    show(form, Reader, rows, as_text, lambda: Drawing((), arrows))


def unused(rows: list[Unused], form: Form) -> None:
    def as_text() -> None:
        _table(
            rows,
            column=lambda row: f"{row.dataset}.{row.column}",
            owner=lambda row: row.owner,
            job=lambda row: row.job,
            last_written=lambda row: when(row.last_written),
        )

    show(form, Unused, rows, as_text, lambda: Drawing((Node(r.namespace, r.dataset, r.column) for r in rows), ()))


def tagged(rows: list[Tagged], form: Form) -> None:
    def label(row: Tagged) -> str:
        return row.key + f"={row.value}" * bool(row.value)

    def as_text() -> None:
        by_tag: dict[str, list[Branch]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: (label(row), len(row.path))):
            marks = " [masked]" * row.masked + " [uncertain]" * (not row.certain)
            path = f"from {' > '.join(row.path[:-1])}" if row.inherited else "set here"
            by_tag[label(row)].append(Branch(f"{row.node}{marks}", path, "" if row.inherited else "cyan"))
        output.tree([Branch(name, "", "bold", branches) for name, branches in by_tag.items()])
        if not rows:
            note("Nothing is tagged. docs/questions.md shows how to set tags.")

    def drawing() -> Drawing:
        nodes = {str(row.node): row.node for row in rows}
        arrows = [
            Arrow(
                nodes.get(row.path[-2], Node("", row.path[-2])),
                row.node,
                label(row) + ", masked" * row.masked,
                not row.certain,
            )
            for row in rows
            if row.inherited
        ]
        return Drawing((row.node for row in rows if not row.inherited), arrows)

    show(form, Tagged, rows, as_text, drawing)


def erasure(questions: Questions, found: Erasure, form: Form) -> None:
    def branch(holder: Holder) -> Branch:
        lines = [
            Branch(f"{'holds' if holder.current else 'once held'} {some(holder.columns, 12) or 'unknown columns'}")
        ]
        lines += [Branch(f"from {' > '.join(holder.path[:-1])}")] * bool(holder.distance)
        lines += (Branch(one.query, "" if one.rows is None else f"-- {one.rows:,}") for one in holder.verifications)
        style = {"found": "red", "clean": "green"}.get(holder.status, "yellow")
        return Branch(f"{holder.dataset}: {holder.status}", holder.reason or "", style, lines)

    counts = Counter(holder.status for holder in found.holders)
    people = sorted({reader.user or "(unknown)" for reader in found.readers})
    notes = [
        ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items())),
        *[f"read ad hoc, so perhaps copied, by: {some(people, 10)}"] * bool(people),
        *[f"related, so perhaps keys too: {some([*map(str, found.related)], 10)}"] * bool(found.related),
        *gap_notes(found.gaps),
    ]
    if form is Form.HTML:
        title = f"Erasure by {', '.join(map(str, found.keys))}, {when(found.made_at)} UTC"
        tables = [*dict.fromkeys(Node(*key.place) for key in found.keys)]
        _page(questions, title, tables, found.edges, rows=msgspec.to_builtins(found.holders), notes=notes)
    else:
        arrows = (Arrow(source_of(edge), target_of(edge), how(edge)) for edge in found.edges)
        show(
            form,
            Holder,
            found.holders,
            lambda: output.tree([*map(branch, found.holders)]),
            lambda: Drawing(found.keys, arrows),
        )
    note(*notes)


def checks(rows: list[Check], form: Form) -> None:
    def as_text() -> None:
        _table(
            rows,
            verdict=lambda row: "ok" if row.passed else "FAILED",
            check=lambda row: row.check,
            subject=lambda row: row.subject,
            detail=lambda row: row.detail,
        )

    show(form, Check, rows, as_text)
