"""Joins rows by a key with a merge sort on disk, so that memory does not grow with a window or an export."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from io import SEEK_END
from itertools import groupby, islice, repeat
from operator import attrgetter
from tempfile import SpooledTemporaryFile, gettempdir
from typing import NamedTuple, TypeAlias

import msgspec

from harvester import files
from harvester.errors import SourceError
from harvester_connectors.warehouse.views import Row, SystemView

BYTES_A_RUN = 16_000_000
"""How much is sorted at once, by its size on disk."""
_PAGES_A_RUN = 800
"""The merge holds about two pages of each run whose keys overlap."""
ROWS_A_MERGE = 2000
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
            pages, self._pages = self._pages, []
            for view, some in groupby(pages, attrgetter("view")):
                self._write(view, moved(some))

    def joined(self, *views: SystemView) -> Iterator[Group]:
        """The groups in the order of their keys."""
        held: dict[SystemView, list[Row]] = {view: [] for view in views}
        enough = ROWS_A_MERGE
        for page in files.second_pass(sorted(self._pages), len(self._pages)):
            if sum(map(len, held.values())) > enough:
                # No later page has an earlier key, so those groups are whole.
                yield from self._take_groups(held, before=page.first_key)
                enough = ROWS_A_MERGE + 2 * sum(map(len, held.values()))
            held[page.view] += self._read(page)
        yield from self._take_groups(held, before=None)

    def close(self) -> None:
        # What a full disk refused is still in the buffer.
        with suppress(OSError):
            self._file.close()

    def _take_groups(self, held: dict[SystemView, list[Row]], before: str | None) -> Iterable[Group]:
        by_key = [_take(rows, before) for rows in held.values()]
        keys = sorted({key: None for found in by_key for key in found})
        groups = zip(keys, zip(*(map(found.get, keys, repeat(())) for found in by_key), strict=True), strict=True)
        if is_wanted := self._is_wanted:
            return [(key, rows) for key, rows in groups if is_wanted(zip(held, rows, strict=True))]
        return groups

    def _write(self, view: SystemView, rows: Iterator[Row]) -> None:
        while True:
            run, size = list[Row](), 0
            while size < BYTES_A_RUN and (some := [*islice(rows, _SAMPLE**2)]):
                run += some
                size += len(_encode(some[::_SAMPLE])) * _SAMPLE
            if not run:
                return
            run.sort()
            length = len(run) * BYTES_A_RUN // (size * _PAGES_A_RUN) + 1
            for start in range(0, len(run), length):
                self._write_page(view, run[start : start + length])

    def _write_page(self, view: SystemView, rows: list[Row]) -> None:
        try:
            offset = self._file.seek(0, SEEK_END)
            self._pages.append(_Page(rows[0].key, offset, self._file.write(_encode(rows)), view))
            self._file.flush()
        except OSError as error:
            fix = "Make room there, or point TMPDIR at a larger disk."
            raise SourceError(f"the views cannot be joined in {gettempdir()}: {files.reason(error)}", fix=fix) from None

    def _read(self, page: _Page) -> list[Row]:
        self._file.seek(page.offset)
        decoder = msgspec.msgpack.Decoder(list[page.view.row_type])  # type: ignore[name-defined]
        rows: list[Row] = decoder.decode(self._file.read(page.size))
        return rows


def _take(rows: list[Row], before: str | None) -> dict[str, Sequence[Row]]:
    """Takes the rows whose keys come before a key, or else all, out of the list."""
    rows.sort()
    count = len(rows) if before is None else bisect_left(rows, before, key=_KEY)
    taken, rows[:count] = rows[:count], ()
    return {found: [*some] for found, some in groupby(taken, _KEY)}
