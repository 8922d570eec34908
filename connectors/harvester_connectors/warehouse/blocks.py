"""An export's files in blocks of rows, so that a later harvest can tell which rows are new, and their time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from harvester.sources.times import HOUR
from harvester_connectors.tabular.chunks import Chunk
from harvester_connectors.warehouse.views import Row

_FOREVER = 1 << 62


class Span(NamedTuple):
    """The earliest and the latest time of some rows."""

    first: int
    last: int

    def is_near(self, other: "Span | None") -> bool:
        """Whether rows of the two may belong together. The views' times for one statement differ a little."""
        return other is not None and self.first - HOUR <= other.last and other.first <= self.last + HOUR


class Block(NamedTuple):
    """What is remembered of some consecutive rows of a file. Its span is None if no row has a time."""

    mark: tuple[int, int]
    span: Span | None


def mark_of(chunk: Chunk) -> tuple[int, int]:
    """The number of rows, and a checksum that is too short to confirm a guess at a literal."""
    return len(chunk.lines), chunk.checksum & 0xFFFFF


def span_of(rows: Sequence[Row], columns: tuple[str, ...]) -> Span | None:
    times = [time for column in columns for time in map(attrgetter(column), rows) if time]
    return Span(min(times), max(times)) if times else None


def periods(blocks: Iterable[Block], count: int) -> list[Span]:
    """At most `count` spans of about as many blocks each, which together cover all time."""
    starts = sorted(block.span.first for block in blocks if block.span)
    cuts = sorted({starts[len(starts) * number // count] for number in range(1, count)} - {starts[0]})
    return [Span(first, end - 1) for first, end in pairwise([-_FOREVER, *cuts, _FOREVER])]


def covering(spans: Iterable[Span | None]) -> Span | None:
    times = [time for span in spans if span for time in span]
    return Span(min(times), max(times)) if times else None
