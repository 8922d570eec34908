"""The tree of `upstream` and `impact`.

A short answer is shown whole. A longer one shows where values flow, and sums up the rest by dataset. If that is still
too long, the flow too is shown by dataset.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from harvester.cli.output import when
from harvester.cli.output.fitting import terminal_width
from harvester.cli.output.trees import Branch, descendants, print_tree
from harvester.grouping import grouped
from harvester.questions import Node, Reached, Trace
from harvester.questions.trace import ALL_ROWS, TABLE_ONLY, Hop
from harvester.wording import counted, some

VALUE_FLOWS = ("identity", "transformation", "aggregation")

_WHOLE_LINES = 25
_FLOW_LINES = 50
_SUMMED_DATASETS = 10


class _Link(NamedTuple):
    """The hops from one node to a row."""

    row: Reached
    hops: list[Hop]


_Links = dict[Node, list[_Link]]


def print_flow(found: Trace, *, full: bool) -> bool:
    """Prints the tree, and returns whether it left out any of the answer."""
    if full or (len(found.rows) <= _WHOLE_LINES and _count_links(found) <= _WHOLE_LINES):
        roots = _column_tree(found, _links(found, lambda *_: True))
        print_tree(roots if full else _with_short_names(roots, found), cut=not full)
        return False
    carrying = {row.node for row in found.rows if row.column is None and any(map(_is_table_only, row.hops))}
    for row in found.rows:
        # Past an edge without columns, values may flow into whole datasets.
        if row.column is None and any(hop.via in carrying for hop in row.hops):
            carrying.add(row.node)
    links = _links(found, lambda hop: hop.how.startswith((*VALUE_FLOWS, TABLE_ONLY)) or hop.via in carrying)
    shown = _reached(found, links)
    roots = _column_tree(found, links) if len(shown) <= _FLOW_LINES else []
    is_whole = 0 < len([*descendants(roots)]) <= _FLOW_LINES
    if not is_whole:
        roots = _dataset_tree(found, links, shown)
    print_tree(_with_short_names(roots, found), cut=True)
    if rest := [row for row in found.rows if row.node not in shown]:
        print()
        print_tree(_with_short_names([_summary(found, rest)], found), cut=True)
    return bool(rest) or not is_whole or any(row.other_hops for row in found.rows)


def _count_links(found: Trace) -> int:
    return sum(len({hop.via for hop in row.hops}) for row in found.rows)


def _reached(found: Trace, links: _Links) -> set[Node]:
    """The rows to which these links lead from the starts, or from their columns."""
    starts = set(found.starts)
    waiting = [via for via in links if via in starts or (*via[:2], None) in starts]
    nodes: set[Node] = set()
    for via in waiting:
        new = {link.row.node for link in links.get(via, ())} - nodes
        nodes |= new
        waiting += new
    return nodes


def _is_table_only(hop: Hop) -> bool:
    return hop.how.startswith(TABLE_ONLY)


def _links(found: Trace, takes: Callable[[Hop], bool]) -> _Links:
    """The links that lead on from each node, those that carry values first."""
    links = grouped(
        (via, _Link(row, hops))
        for row in found.rows
        for via, hops in grouped((hop.via, hop) for hop in row.hops if takes(hop)).items()
    )
    for onward in links.values():
        onward.sort(key=lambda link: not link.hops[0].how.startswith(VALUE_FLOWS))
    return links


def _column_tree(found: Trace, links: _Links) -> list[Branch]:
    """A node has its branches where it is nearest, and is only named elsewhere."""
    roots = {start: _root(found, start) for start in found.starts}
    branches = dict(roots)
    for via in links:
        if via not in roots and (root := roots.get(Node(*via.dataset_id))):
            # A dataset that is followed column by column has a branch for each.
            branches[via] = Branch(via.column or "", style="bold")
            root.children.append(branches[via])
    waiting, placed = [*branches], set[Node]()
    for via in waiting:
        for row, hops in links.get(via, ()):
            branch = Branch(_marked(row, str(row.node)), _detail(row, hops), "cyan" if row.direct else "")
            branches[via].children.append(branch)
            if row.node in placed and row.node in links:
                branch.name, branch.style = f"{row.node} (again)", "dim"
                continue
            placed.add(row.node)
            branch.aside = f"[{hops[0].job}, {when(hops[0].last_run)}]" if hops[0].job else ""
            if row.node not in branches:
                branches[row.node] = branch
                waiting.append(row.node)
    return [*roots.values()]


def _dataset_tree(found: Trace, links: _Links, shown: set[Node]) -> list[Branch]:
    """Each dataset of the flow once, with its columns. The nearest are drawn, and the others counted."""
    rows = grouped(((row.namespace, row.dataset), row) for row in found.rows if row.node in shown)
    starts = grouped((start.dataset_id, start) for start in found.starts)
    onward = grouped(
        (via.dataset_id, (link.row.namespace, link.row.dataset))
        for via, some_links in links.items()
        for link in some_links
        if via in shown or via.dataset_id in starts
    )
    branches = {one: _root(found, nodes[0] if len(nodes) == 1 else Node(*one)) for one, nodes in starts.items()}
    roots, waiting, left_out = [*branches.values()], [*branches], set()
    for near in waiting:
        for far in dict.fromkeys(onward[near]):
            if far in branches or far in left_out:
                continue
            waiting.append(far)
            if near in left_out or len(branches) - len(roots) >= _FLOW_LINES:
                left_out.add(far)
            else:
                branches[far] = Branch(_marked(rows[far][0], far[1]), _columns(rows[far]), "cyan")
                branches[near].children.append(branches[far])
    more = [Branch(f"and {counted(len(left_out), 'more dataset')}", style="dim")] if left_out else []
    return roots + more


def _summary(found: Trace, rest: list[Reached]) -> Branch:
    """What is reached only through filters, joins and the like, by dataset, the nearest first."""
    by_dataset = [*grouped((row.node.dataset_id, row) for row in rest).values()]
    branches = []
    for rows in by_dataset[:_SUMMED_DATASETS]:
        nearest = [row for row in rows if row.distance == rows[0].distance]
        hows = dict.fromkeys(row.how.partition(",")[0] for row in nearest)
        ways = ", ".join(how for how in hows if how not in (*VALUE_FLOWS, ALL_ROWS))
        detail = ": ".join(filter(None, (ways, _columns(rows))))
        branches.append(Branch(_marked(rows[0], rows[0].dataset), detail))
    if len(by_dataset) > _SUMMED_DATASETS:
        branches.append(Branch(f"and {counted(len(by_dataset) - _SUMMED_DATASETS, 'more dataset')}", style="dim"))
    verb = "depends on" if found.upstream else "affects"
    title = f"Through filters, joins and conditions, it {verb} {counted(len(by_dataset), 'dataset')}"
    return Branch(title, "", "bold", branches)


def _root(found: Trace, start: Node) -> Branch:
    return Branch(f"{start} [dropped]" if start in found.dropped_starts else str(start), style="bold")


def _columns(rows: list[Reached]) -> str:
    names = [row.column for row in rows if row.column]
    if len(names) < len(rows):
        return ALL_ROWS
    return some(names, 3) if len(names) <= 3 else f"{counted(len(names), 'column')}, such as {', '.join(names[:2])}"


def _marked(row: Reached, name: str) -> str:
    marks = {row.kind: row.kind not in ("table", "view"), "dropped": row.dropped, "gap": row.gaps}
    shown = ", ".join(mark for mark, applies in marks.items() if applies)
    return f"{name} [{shown}]" if shown else name


def _detail(row: Reached, hops: list[Hop]) -> str:
    ways = []
    for hop in hops:
        is_plain = hop.how.startswith("identity") or hop.expression in (None, hop.via.column, row.column)
        ways.append(hop.how if is_plain else f"{hop.how}: {hop.expression}")
    return "; ".join(ways)


def _with_short_names(roots: list[Branch], found: Trace) -> list[Branch]:
    """Where names would crowd out the rest, they lose the start's database, and then its schema."""
    width = terminal_width()
    below = [(depth, branch) for depth, branch in descendants(roots) if depth]
    names = {branch.name: branch.name for _, branch in below}
    for prefix in _prefixes(found.starts[0].dataset) if width else ():
        if all(4 * depth + cell_len(names[branch.name]) <= (width or 0) * 0.6 for depth, branch in below):
            break
        names |= {name: name.removeprefix(prefix) for name in names if name.startswith(prefix)}
    for _, branch in below:
        branch.name = names[branch.name]
    return roots


def _prefixes(dataset: str) -> Iterator[str]:
    if "/" not in dataset:
        yield from (dataset[: at + 1] for at, character in enumerate(dataset) if character == ".")
