"""An answer as one HTML file: the page's own view, with all that it shows inside."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from harvester import __version__
from harvester.model.lineage import Edge
from harvester.questions import Node, Questions
from harvester.web.document import document
from harvester.web.view import view_of


def to_html(
    questions: Questions,
    *,
    title: str,
    starts: Sequence[Node],
    edges: Sequence[Edge],
    rows: Sequence[Mapping[str, object]],
    notes: Sequence[str] = (),
    upstream: bool = False,
) -> str:
    """`rows` are shown as a table, and a row's `status` on its dataset too."""
    view = view_of(questions, starts, edges)
    answer = {
        "title": title,
        "as_of": questions.as_of,
        "made_at": datetime.now(UTC),
        "version": __version__,
        "upstream": upstream,
        "view": view,
        "activity": questions.activity(Node(one["namespace"], one["dataset"]) for one in view.datasets),
        "rows": rows,
        "notes": notes,
    }
    return document("exported", title, answer)
