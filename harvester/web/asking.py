"""The routes that answer questions, with the rows that the commands print as JSON."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from harvester.web.parameters import TIME, AnyName, AsOf, Depth, Direct, OneName, Served, time_of
from harvester.web.replies import Json


def _settle(request: Request) -> None:
    if inbox := request.app.state.inbox:
        inbox.settle()


router = APIRouter(tags=["Questions"], dependencies=[Depends(_settle)])


@router.get("/impact")
def impact(latest: Served, name: OneName, as_of: AsOf, depth: Depth = None, direct: Direct = False) -> Json:
    """All that lies downstream, the nearest first."""
    with latest.questions(as_of) as questions:
        return Json(questions.impact(name, depth=depth, direct=direct).rows)


@router.get("/upstream")
def upstream(latest: Served, name: OneName, as_of: AsOf, depth: Depth = None, direct: Direct = False) -> Json:
    """Back to the sources, with each hop's expression, job and last run."""
    with latest.questions(as_of) as questions:
        return Json(questions.upstream(name, depth=depth, direct=direct).rows)


@router.get("/history")
def history(latest: Served, name: OneName, as_of: AsOf) -> Json:
    """The versions of a dataset or a column, with the runs behind them."""
    with latest.questions(as_of) as questions:
        return Json(questions.history(name))


@router.get("/diff")
def diff(
    latest: Served,
    name: AnyName,
    from_: Annotated[str, Query(alias="from", description=TIME)],
    to: Annotated[str | None, Query(description="Default: now.")] = None,
) -> Json:
    """The datasets, columns and edges that were added, removed or changed: of one name, or of all."""
    with latest.questions(time_of(to, "to") if to else None) as questions:
        return Json(questions.diff(time_of(from_, "from"), name))


@router.get("/search")
def search(latest: Served, as_of: AsOf, q: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 20) -> Json:
    """The datasets and columns whose names hold the text `q`, the best first."""
    with latest.questions(as_of) as questions:
        return Json([node._asdict() for node in questions.search(q, limit=limit)])
