"""Joins rows by a key with a merge sort on disk, so that memory does not grow with a window or an export."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import SEEK_END
from itertools import groupby, islice, repeat
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, TypeAlias

import msgspec

from harvester import files
from harvester_connectors.warehouse.views import Row, SystemView

BYTES_A_RUN = 16_000_000
"""How much is sorted at once, by its size on disk."""
_PAGES_A_RUN = 800
_SAMPLE = 20
"""A run's size is estimated from one row in so many."""

Group: TypeAlias = tuple[str, tuple[Sequence[Row], ...]]
"""A key, and its rows in each view, in the order in which they came."""
RowsByView: TypeAlias = Iterable[tuple[SystemView, Sequence[Row]]]

_KEY = attrgetter("key")
_encode = msgspec.msgpack.Encoder().encode


class _Page(NamedTuple):
    """Where some consecutive rows of a sorted run lie in the file."""

    first_key: str
    offset: int
    size: int
    view: SystemView


class Groups:
    """Rows of several views, grouped by a key."""

    def __init__(self, is_wanted: Callable[[RowsByView], bool] | None = None) -> None:
        self._is_wanted = is_wanted
        self._pages: list[_Page] = []
        self._runs = 0
        # These rows are not yet masked, so their file has no name.
        self._file = SpooledTemporaryFile(BYTES_A_RUN)  # noqa: SIM115

    def add(self, view: SystemView, rows: Iterable[Row], key_of: Callable[[Row], str | None]) -> None:
        """Files each row under its key. One whose key is None is left out."""

        def keyed() -> Iterator[Row]:
            for number, row in enumerate(rows):
                if (key := key_of(row)) is not None:
                    row.key, row.number = key, number
                    yield row

        self._write(view, keyed())

    def move(self, keys: Mapping[str, str]) -> None:
        """Files the rows of some keys under others."""

        def moved(pages: Iterable[_Page]) -> Iterator[Row]:
            for page in pages:
                for row in self._read(page):
                    row.key = keys.get(row.key, row.key)
                    yield row

        if keys:
            pages, self._pages, self._runs = self._pages, [], 0
            for view, some in groupby(pages, attrgetter("view")):
                self._write(view, moved(some))

    def joined(self, *views: SystemView) -> Iterator[Group]:
        """The groups in the order of their keys."""
        held: dict[SystemView, list[Row]] = {view: [] for view in views}
        # Up to a page of each run is held over from one step to the next, so a step reads at least as many.
        pages, step = sorted(self._pages), max(self._runs, 20)
        starts = range(0, len(pages), step)
        for start in files.second_pass(starts, len(starts)):
            for page in pages[start : start + step]:
                held[page.view] += self._read(page)
            unread = pages[start + step].first_key if start + step < len(pages) else None
            by_key = [_take_before(unread, rows) for rows in held.values()]
            keys = sorted({key: None for found in by_key for key in found})
            groups = zip(keys, zip(*(map(found.get, keys, repeat(())) for found in by_key), strict=True), strict=True)
            if is_wanted := self._is_wanted:
                yield from (group for group in groups if is_wanted(zip(views, group[1], strict=True)))
            else:
                yield from groups

    def close(self) -> None:
        self._file.close()

    def _write(self, view: SystemView, rows: Iterator[Row]) -> None:
        while True:
            run, size = list[Row](), 0
            while size < BYTES_A_RUN and (some := [*islice(rows, _SAMPLE**2)]):
                run += some
                size += len(_encode(some[::_SAMPLE])) * _SAMPLE
            if not run:
                return
            run.sort()
            self._runs += 1
            length = len(run) * BYTES_A_RUN // (size * _PAGES_A_RUN) + 1
            for start in range(0, len(run), length):
                offset, data = self._file.seek(0, SEEK_END), _encode(run[start : start + length])
                self._pages.append(_Page(run[start].key, offset, self._file.write(data), view))

    def _read(self, page: _Page) -> list[Row]:
        self._file.seek(page.offset)
        decoder = msgspec.msgpack.Decoder(list[page.view.row_type])  # type: ignore[name-defined]
        rows: list[Row] = decoder.decode(self._file.read(page.size))
        return rows


def _take_before(key: str | None, rows: list[Row]) -> dict[str, Sequence[Row]]:
    """Takes the rows whose keys come before this one, or else all, out of the list."""
    rows.sort()
    count = len(rows) if key is None else bisect_left(rows, key, key=_KEY)
    taken, rows[:count] = rows[:count], ()
    return {found: [*some] for found, some in groupby(taken, _KEY)}
