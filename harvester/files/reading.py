"""A file's contents, however it was compressed or encoded, within the limits of docs/limits.md."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from harvester.errors import SourceError
from harvester.files.listing import File, Files
from harvester.files.remote import reason

LONGEST_RECORD = 100_000_000
TOO_LONG = f"it is longer than {LONGEST_RECORD // 10**6} MB"

_BUFFER = 1 << 20
_LARGEST_WHOLE = 1_000_000_000
_ALWAYS_UNPACKED = 32_000_000
_HIGHEST_RATIO = 500
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}


@contextmanager
def opened(files: Files, file: File) -> Iterator[IO[bytes]]:
    """The file's contents: unpacked, UTF-16 as UTF-8, and CR as LF. The first bytes tell, not the name."""
    try:
        with files.open_raw(file) as raw:
            stream: Any = raw
            magic = stream.peek(4)[:4]
            if magic == b"PK\x03\x04":
                fix = "Unpack it, or save the sheet as CSV."
                raise SourceError(f"{file.url}: it is a zip archive or a spreadsheet's workbook", fix=fix)
            if unpacker := next((found for mark, found in _UNPACKERS.items() if magic.startswith(mark)), None):
                stream = io.BufferedReader(_Unpacked(unpacker(raw), file), 1 << 16)
            if encoding := wide_encoding(stream.peek(4)[:4]):
                decoder = codecs.getincrementaldecoder(encoding)("replace")
                stream = io.BufferedReader(_Converted(stream, lambda data: decoder.decode(data).encode()), _BUFFER)
            if _ends_lines_with_cr(stream.peek(1)):
                stream = io.BufferedReader(_Converted(stream, lambda data: data.replace(b"\r", b"\n")), _BUFFER)
            yield stream
    except PermissionError:
        raise SourceError(f"{file.url}: permission denied", fix="Run as a user who may read it.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise SourceError(
            f"{file.url}: {reason(error)}", fix="It is read again next time; if it is damaged, replace it."
        ) from None


def head(files: Files, file: File, size: int = 1 << 16) -> bytes:
    with opened(files, file) as stream:
        return stream.read(size)


def peek(files: Files, file: File) -> bytes:
    """Its head, or nothing if it cannot be read. Harvesting it reports that, and goes on with the other files."""
    try:
        return head(files, file)
    except SourceError:
        return b""


def read_text(files: Files, file: File, encoding: str) -> str:
    with opened(files, file) as stream:
        return text_of(whole(stream, file.url), encoding)


def whole(stream: IO[bytes], url: str) -> bytes:
    """For what cannot be read a record at a time."""
    found = [*chunks(stream, _LARGEST_WHOLE)]
    if stream.read(1):
        raise SourceError(
            f"{url}: it must be read at once, and is larger than {_LARGEST_WHOLE // 10**9} GB",
            fix="Split it, or export JSON Lines, CSV or plain Parquet.",
        )
    return b"".join(found)


def chunks(stream: IO[bytes], size: float = math.inf) -> Iterator[bytes]:
    """The next `size` bytes, or as many as there are."""
    while size > 0 and (chunk := stream.read(int(min(size, _BUFFER)))):
        size -= len(chunk)
        yield chunk


def lines(stream: IO[bytes]) -> Iterator[bytes]:
    """A line that is longer than `LONGEST_RECORD` keeps its `len`, but not its contents."""
    for line in iter(partial(stream.readline, LONGEST_RECORD + 1), b""):
        if len(line) <= LONGEST_RECORD:
            yield line
            continue
        size, rest = len(line), line
        while rest and not rest.endswith(b"\n"):
            size += len(rest := stream.readline(_BUFFER))
        shortened = _Shortened(line[:1] + b"..." + rest[-1:])
        shortened.size = size
        yield shortened


def text_of(data: bytes, fallback: str = "cp1252") -> str:
    wide = wide_encoding(data[:4])
    text = (data.decode(wide, errors="replace") if wide else decode(data, fallback)).removeprefix("\ufeff")
    return text if "\n" in text else text.replace("\r", "\n")


def decode(data: bytes, fallback: str = "cp1252") -> str:
    """One file may mix encodings, so each record is decoded by itself."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode(fallback, errors="replace")


def _ends_lines_with_cr(start: bytes) -> bool:
    """A csvlog's fields may keep their LF, so a CR before a date counts too."""
    first, end, _ = start.partition(b"\n")
    found = re.search(rb'\r"?\d{4}-\d\d-\d\d ', first) if end else b"\r" in first[:-1]
    return bool(found) and not start.startswith(b"PAR1")


def wide_encoding(start: bytes) -> str | None:
    """The kind of UTF-16 that a file's first four bytes show, if any."""
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    zeros = "".join("x" if byte else "0" for byte in start)
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)


class _Converted(io.RawIOBase):
    def __init__(self, stream: IO[bytes], convert: Callable[[bytes], bytes]) -> None:
        self.stream, self.convert, self.pending = stream, convert, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.pending and (chunk := self.stream.read(_BUFFER)):
            self.pending = self.convert(chunk)
        taken, self.pending = self.pending[: len(buffer)], self.pending[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


class _Unpacked(io.RawIOBase):
    """Stops at a file that unpacks to far more than any log does."""

    def __init__(self, stream: IO[bytes], file: File) -> None:
        self.stream, self.file, self.size = stream, file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(len(buffer))
        self.size += len(data)
        if self.size > max(_ALWAYS_UNPACKED, _HIGHEST_RATIO * self.file.size):
            raise SourceError(
                f"{self.file.url}: it unpacks to more than {_HIGHEST_RATIO} times its size",
                fix="If it really is a log, unpack it first.",
            )
        buffer[: len(data)] = data
        return len(data)


class _Shortened(bytes):
    """Stands for a line that was too long to keep. It has that line's first byte, its end, and its length."""

    size: int

    def __len__(self) -> int:
        return self.size
