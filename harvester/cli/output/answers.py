"""Each question's answer, in the format that was asked for. traces.py has those that follow edges."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, pairwise

import msgspec

from harvester.cli.options import DIAGRAMS, Format
from harvester.cli.output import note, printable, when
from harvester.cli.output.diagrams import Arrow, Diagram
from harvester.cli.output.rows import print_rows, print_table
from harvester.cli.output.trees import Branch, print_tree
from harvester.questions import (
    Change,
    Check,
    Consumer,
    DatasetGap,
    Node,
    Reader,
    Suspect,
    Tagged,
    UnusedColumn,
    Version,
)
from harvester.wording import counted, some

_MOST_NOTES = 10


def show(
    form: Format,
    kind: type[msgspec.Struct],
    rows: Sequence[msgspec.Struct],
    as_text: Callable[[], None],
    diagram: Callable[[], Diagram] | None = None,
) -> None:
    if form in (Format.JSON, Format.CSV):
        print_rows(map(msgspec.to_builtins, rows), form, kind.__struct_fields__)
    elif diagram and form in DIAGRAMS:
        diagram().print(form)
    else:
        as_text()


def gap_notes(gaps: Iterable[DatasetGap]) -> list[str]:
    notes = [*dict.fromkeys(f"incomplete: {gap.dataset}: {gap}" for gap in gaps)]
    return notes[:_MOST_NOTES] + [f"incomplete: and {len(notes) - _MOST_NOTES:,} more gaps"] * (
        len(notes) > _MOST_NOTES
    )


def consumers(rows: list[Consumer], form: Format) -> None:
    def as_text() -> None:
        print_table(
            rows,
            consumer=lambda row: row.kind,
            name=lambda row: row.name,
            distance=lambda row: row.distance,
            last_used=lambda row: when(row.last_used),
            uses=lambda row: some(row.uses, 3),
        )

    show(form, Consumer, rows, as_text)


def suspects(rows: list[Suspect], form: Format) -> None:
    def as_text() -> None:
        print("Suspects, the likeliest first:" if rows else "Nothing on the way has failed or changed.")
        for row in rows:
            subject = Node(row.namespace, row.dataset, row.column)
            print(printable(f"{row.rank}. {subject}: {row.cause.replace('_', ' ')}, {when(row.at)}"))
            for line in (row.detail + f"  [{row.job}]" * bool(row.job), *(f"{query};" for query in row.queries)):
                print(f"   {printable(line)}")

    show(form, Suspect, rows, as_text)


def versions(rows: list[Version], form: Format) -> None:
    def runs(row: Version) -> str:
        return f"{counted(row.runs, 'run')} of {some(row.jobs, 3)}, last {when(row.last_run)}"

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
        if rows:
            print_tree([Branch(rows[0].dataset, "", "bold", branches)])
        else:
            note("It has no versions.")

    def diagram() -> Diagram:
        nodes = [Node(row.namespace, row.dataset, f"{row.version}. {when(row.valid_from)}") for row in rows]
        fed = (Arrow(Node("", name), node) for row, node in zip(rows, nodes, strict=True) for name in row.inputs)
        return Diagram(nodes, [*fed, *(Arrow(*pair, "then", True) for pair in pairwise(nodes))])

    show(form, Version, rows, as_text, diagram)


def _signed(change: str) -> Branch:
    return Branch(change, style={"+": "green", "-": "red"}.get(change[0], "yellow"))


def changes(rows: list[Change], form: Format) -> None:
    def as_text() -> None:
        groups = groupby(rows, key=lambda row: (row.namespace, row.dataset))
        print_tree([Branch(name, "", "bold", [_signed(str(row)) for row in mine]) for (_, name), mine in groups])
        if not rows:
            note("Nothing changed.")

    def diagram() -> Diagram:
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
        return Diagram((target for row, target in zip(rows, targets, strict=True) if row.what != "edge"), arrows)

    show(form, Change, rows, as_text, diagram)


def readers(rows: list[Reader], form: Format) -> None:
    def as_text() -> None:
        print_table(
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
    show(form, Reader, rows, as_text, lambda: Diagram((), arrows))


def unused(rows: list[UnusedColumn], form: Format) -> None:
    def as_text() -> None:
        print_table(
            rows,
            column=lambda row: f"{row.dataset}.{row.column}",
            owner=lambda row: row.owner,
            job=lambda row: row.job,
            last_written=lambda row: when(row.last_written),
        )

    show(form, UnusedColumn, rows, as_text, lambda: Diagram((Node(r.namespace, r.dataset, r.column) for r in rows), ()))


def tagged(rows: list[Tagged], form: Format) -> None:
    def label(row: Tagged) -> str:
        return row.key + f"={row.value}" * bool(row.value)

    def as_text() -> None:
        by_tag: dict[str, list[Branch]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: (label(row), len(row.path))):
            marks = " [masked]" * row.masked + " [uncertain]" * (not row.certain)
            path = f"from {' > '.join(row.path[:-1])}" if row.inherited else "set here"
            by_tag[label(row)].append(Branch(f"{row.node}{marks}", path, "" if row.inherited else "cyan"))
        print_tree([Branch(name, "", "bold", branches) for name, branches in by_tag.items()])
        if not rows:
            note("Nothing is tagged. docs/questions.md shows how to set tags.")

    def diagram() -> Diagram:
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
        return Diagram((row.node for row in rows if not row.inherited), arrows)

    show(form, Tagged, rows, as_text, diagram)


def checks(rows: list[Check], form: Format) -> None:
    def as_text() -> None:
        print_table(
            rows,
            verdict=lambda row: "ok" if row.passed else "FAILED",
            check=lambda row: row.check,
            subject=lambda row: row.subject,
            detail=lambda row: row.detail,
        )

    show(form, Check, rows, as_text)
