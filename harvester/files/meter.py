"""Counts the bytes that a source reads from its files, so that no source has to report its progress itself."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")

_BUFFER = 1 << 20
_BLOCK = 1 << 16
_STEPS = 1000


class _Meter:
    def __init__(self, advance: Callable[[int], None], size: int) -> None:
        self.advance = advance
        self.left = size
        self.share = 1.0
        """How much of a block is done once it has been read."""
        self._blocks: dict[tuple[str, int], tuple[int, int]] = {}
        """The size of each block that was read, and how much of that has been counted."""

    def count(self, url: str, start: int, end: int) -> None:
        """Each block counts once, though a file may be opened twice, and Parquet's reads overlap."""
        starts = range(start - start % _BLOCK, end, _BLOCK)
        self.step(sum(self._claim((url, first), min(_BLOCK, end - first)) for first in starts))

    def claim_all(self) -> int:
        """What is still to count of all the blocks that were read."""
        return sum(self._claim(block, size) for block, (size, _) in self._blocks.items())

    def _claim(self, block: tuple[str, int], size: int) -> int:
        size, counted = self._blocks.get(block, (size, 0))
        amount = max(int(size * self.share) - counted, 0)
        self._blocks[block] = size, counted + amount
        return amount

    def step(self, amount: int) -> None:
        if step := min(amount, self.left):
            self.left -= step
            self.advance(step)


_UNWATCHED = _Meter(lambda _: None, 0)
_current: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metering(advance: Callable[[int], None], size: int) -> Iterator[None]:
    """Calls `advance` as files are read, with amounts that add up to `size` by the end of the block."""
    token = _current.set(meter := _Meter(advance, size))
    try:
        yield
    finally:
        _current.reset(token)
    advance(meter.left)


@contextmanager
def first_pass() -> Iterator[None]:
    """Counts what is read within it as half done. The rest counts as it is read again, or in a `second_pass`."""
    meter = _current.get() or _UNWATCHED
    meter.share /= 2
    try:
        yield
    finally:
        meter.share *= 2


def second_pass(items: Iterable[Item], count: int) -> Iterator[Item]:
    """The about `count` items that a `first_pass` gathered. Progress moves on as they are taken."""
    meter, rest = _current.get() or _UNWATCHED, iter(items)
    amount = meter.claim_all()

    def parts() -> Iterator[Iterator[Item]]:
        steps = min(count, _STEPS)
        for step in range(steps):
            yield islice(rest, count * (step + 1) // steps - count * step // steps)
            meter.step(amount // steps)
        yield rest

    return chain.from_iterable(parts())


def metered(stream: io.BufferedReader, url: str) -> io.BufferedReader:
    """A file's raw stream, counted if it is opened within `metering`."""
    meter = _current.get()
    return io.BufferedReader(_Counted(stream, url, meter), _BUFFER) if meter else stream


class _Counted(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader, url: str, meter: _Meter) -> None:
        self._stream, self._url, self._meter, self._position = stream, url, meter, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = self._stream.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        self._meter.count(self._url, self._position, self._position + size)
        self._position += size
        return size
