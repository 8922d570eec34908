"""The parameters that routes share."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends, Query, Request

from harvester.errors import ConfigError, SourceError
from harvester.model.times import moment
from harvester.questions import Node
from harvester.questions.questions import Name
from harvester.sources.times import Clock
from harvester.web.latest import Latest

TIME = "Such as 2026-03-01 or 2026-03-01T18:00:00Z. UTC unless it has a zone."


def time_of(text: str, parameter: str) -> datetime:
    try:
        return moment(Clock(None).read(text))
    except (ValueError, OverflowError, SourceError):
        fix = "Write it as 2026-03-01 or 2026-03-01T18:00:00Z, and a + as %2B."
        raise ConfigError(f"{parameter}: {text!r} is not a time, or has more than one meaning", fix=fix) from None


async def _latest(request: Request) -> Latest:
    latest: Latest = request.app.state.latest
    return latest


async def _as_of(as_of: Annotated[str | None, Query(description=TIME)] = None) -> datetime | None:
    return time_of(as_of, "as_of") if as_of else None


async def _any_name(
    column: Annotated[str | None, Query(description="Any unique end of a name, such as customers.email.")] = None,
    dataset: Annotated[str | None, Query(description="Alone, the whole dataset. Or the column's.")] = None,
    namespace: Annotated[str | None, Query(description="With it, `dataset` and `column` are exact.")] = None,
) -> Name | None:
    if namespace and dataset:
        return Node(namespace, dataset, column)
    if namespace:
        raise ConfigError("a namespace is given without a dataset", fix="Add ?dataset=NAME.")
    return ".".join(filter(None, (dataset, column))) or None


AnyName = Annotated[Name | None, Depends(_any_name)]


async def _name(name: AnyName) -> Name:
    if name is None:
        raise ConfigError("the request names no column or dataset", fix="Add ?column=NAME or ?dataset=NAME.")
    return name


OneName = Annotated[Name, Depends(_name)]
AsOf = Annotated[datetime | None, Depends(_as_of)]
Depth = Annotated[int | None, Query(ge=1, description="At most so many steps. Default: all.")]
Direct = Annotated[bool, Query(description="Only along edges that carry values.")]
Served = Annotated[Latest, Depends(_latest)]
