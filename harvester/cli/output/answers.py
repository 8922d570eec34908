"""Each question's answer, in the format that was asked for. traces.py has those that follow edges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

import msgspec

from harvester.cli.options import DIAGRAMS, Format
from harvester.cli.output import note, printable, when
from harvester.cli.output.diagrams import Arrow, Diagram
from harvester.cli.output.rows import Cells, print_csv, print_json, print_table
from harvester.cli.output.trees import Branch, print_tree
from harvester.grouping import grouped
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
_COLUMNS_LISTED_SINGLY = 100


def show(
    form: Format,
    kind: type[msgspec.Struct],
    rows: Sequence[msgspec.Struct],
    as_text: Callable[[], None],
    diagram: Callable[[], Diagram] | None = None,
) -> None:
    if form is Format.JSON:
        print_json(rows)
    elif form is Format.CSV:
        print_csv(map(msgspec.structs.astuple, rows), kind.__struct_fields__)
    elif diagram and form in DIAGRAMS:
        diagram().print(form)
    else:
        as_text()


def gap_notes(gaps: Iterable[DatasetGap]) -> list[str]:
    notes = [*dict.fromkeys(f"incomplete: {gap.dataset}: {gap}" for gap in gaps)]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"incomplete: and {len(notes) - _MOST_NOTES:,} more gaps"]
    return notes


def consumers(rows: list[Consumer], form: Format) -> None:
    def cells(row: Consumer) -> Cells:
        who = {"consumer": row.kind, "name": row.label, "distance": row.distance}
        return who | {"last_used": when(row.last_used), "uses": some(row.uses, 3)}

    show(form, Consumer, rows, lambda: print_table(map(cells, rows)))


def suspects(rows: list[Suspect], form: Format) -> None:
    def as_text() -> None:
        print("Suspects, the likeliest first:" if rows else "No failure or change was seen on the way.")
        for row in rows:
            subject = Node(row.namespace, row.dataset, row.column)
            print(printable(f"{row.rank}. {subject}: {row.cause.replace('_', ' ')}, {when(row.at)}"))
            detail = f"{row.detail}  [{row.job}]" if row.job else row.detail
            for line in (detail, *(f"{query};" for query in row.queries)):
                print(f"   {printable(line)}")

    show(form, Suspect, rows, as_text)


def versions(rows: list[Version], form: Format) -> None:
    by_dataset = grouped(((row.namespace, row.dataset), row) for row in rows)

    def branch(row: Version) -> Branch:
        runs = f"; {counted(row.runs, 'run')} of {some(row.jobs, 3)}, last {when(row.last_run)}" if row.runs else ""
        return Branch(
            f"{row.version}. {when(row.valid_from)}",
            ", ".join(row.sources) + runs,
            "cyan",
            [*map(_signed, row.changes)],
        )

    def as_text() -> None:
        if rows:
            print_tree([Branch(name, "", "bold", [*map(branch, mine)]) for (_, name), mine in by_dataset.items()])
        else:
            note("It has no versions.")

    def diagram() -> Diagram:
        nodes = [Node(row.namespace, row.dataset, f"{row.version}. {when(row.valid_from)}") for row in rows]
        fed = (Arrow(Node("", name), node) for row, node in zip(rows, nodes, strict=True) for name in row.inputs)
        steps = (pair for pair in pairwise(nodes) if pair[0].dataset_id == pair[1].dataset_id)
        return Diagram(nodes, [*fed, *(Arrow(*pair, "then", dashed=True) for pair in steps)])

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
        marked, arrows = [], []
        for row in rows:
            target = Node(row.namespace, row.dataset, row.column)
            if row.source_dataset is None:
                marked.append(target)
            else:
                source = Node(row.source_namespace or "", row.source_dataset, row.source_column)
                arrows.append(Arrow(source, target, row.change, dashed=row.change == "removed"))
        return Diagram(marked, arrows)

    show(form, Change, rows, as_text, diagram)


def readers(rows: list[Reader], form: Format) -> None:
    def cells(row: Reader) -> Cells:
        who = {"dataset": row.dataset, "user": row.user, "job": row.job or "(ad hoc)"}
        return who | {"runs": f"{row.runs:,}", "last_used": when(row.last_used), "columns": some(row.columns, 8)}

    def arrow(row: Reader) -> Arrow:
        reader = Node("", row.job or row.user or "?")
        return Arrow(Node(row.namespace, row.dataset), reader, f"{row.runs:,} x", dashed=not row.job)

    show(form, Reader, rows, lambda: print_table(map(cells, rows)), lambda: Diagram((), map(arrow, rows)))


def unused(rows: list[UnusedColumn], form: Format) -> None:
    def cells(row: UnusedColumn) -> Cells:
        column = f"{row.dataset}.{row.column}"
        return {"column": column, "owner": row.owner, "job": row.job, "last_written": when(row.last_written)}

    def by_dataset() -> Iterator[Cells]:
        for (dataset, owner, job, time), same in groupby(rows, attrgetter("dataset", "owner", "job", "last_written")):
            columns = [row.column for row in same]
            yield {"dataset": dataset, "owner": owner, "job": job, "last_written": when(time), "columns": columns}

    lines = map(cells, rows) if len(rows) <= _COLUMNS_LISTED_SINGLY else by_dataset()
    nodes = (Node(row.namespace, row.dataset, row.column) for row in rows)
    show(form, UnusedColumn, rows, lambda: print_table(lines), lambda: Diagram(nodes, ()))


def tagged(rows: list[Tagged], form: Format, *, is_narrowed: bool) -> None:
    def label(row: Tagged) -> str:
        return f"{row.key}={row.value}" if row.value else row.key

    def branch(row: Tagged) -> Branch:
        name = f"{row.node}{' [masked]' if row.masked else ''}{'' if row.certain else ' [uncertain]'}"
        return Branch(name, f"from {' > '.join(row.path[:-1])}") if row.inherited else Branch(name, "set here", "cyan")

    def as_text() -> None:
        by_tag = grouped((label(row), branch(row)) for row in sorted(rows, key=lambda row: (label(row), len(row.path))))
        print_tree([Branch(name, "", "bold", branches) for name, branches in by_tag.items()])
        if not rows and is_narrowed:
            note("No tag matches. `harvester tags` lists them all.")
        elif not rows:
            note("Nothing is tagged. docs/questions.md shows how to set tags.")

    def diagram() -> Diagram:
        nodes, arrows = {str(row.node): row.node for row in rows}, []
        for row in (row for row in rows if row.inherited):
            source, text = nodes.get(row.path[-2], Node("", row.path[-2])), label(row)
            arrows.append(Arrow(source, row.node, f"{text}, masked" if row.masked else text, dashed=not row.certain))
        return Diagram((row.node for row in rows if not row.inherited), arrows)

    show(form, Tagged, rows, as_text, diagram)


def tag_readers(rows: list[Reader], form: Format) -> None:
    """Whoever reads a value ad hoc may have copied it to where no edge leads."""
    if rows and form is Format.TABLE:
        print("\nRead ad hoc, so perhaps copied:")
        readers(rows, form)
    elif rows:
        note(f"read ad hoc, so perhaps copied, by: {some(sorted({row.user or '(unknown)' for row in rows}), 10)}")


def checks(rows: list[Check], form: Format) -> None:
    def cells(row: Check) -> Cells:
        verdict = "ok" if row.passed else "FAILED"
        return {"verdict": verdict, "check": row.check, "subject": row.subject, "detail": row.detail}

    show(form, Check, rows, lambda: print_table(map(cells, rows)))
