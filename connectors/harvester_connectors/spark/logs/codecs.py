"""Unpacks event logs. Spark frames LZ4, Snappy and LZF as Java libraries do, which no Python reader follows."""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa

LARGEST_BLOCK = 64 << 20
"""Spark's are 32 kB unless it is told otherwise."""

_CHUNK = 1 << 20
_LZ4, _SNAPPY, _LZF = b"LZ4Block", b"\x82SNAPPY\0", b"ZV"


class DamagedError(Exception):
    """The stream is cut short or corrupt. All that came before has been given."""


def has_java_framing(head: bytes) -> bool:
    return head.startswith((_LZ4, _SNAPPY, _LZF + b"\0", _LZF + b"\1"))


def unpacked(raw: IO[bytes]) -> Iterator[bytes]:
    """The first bytes tell the codec, not the name."""
    head = raw.read(8)
    raw.seek(0)
    reader = next((reader for magic, reader in _READERS.items() if head.startswith(magic)), _plain)
    try:
        yield from reader(raw)
    except (struct.error, IndexError, EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowInvalid):
        raise DamagedError from None


def _plain(raw: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: raw.read(_CHUNK), b"")


def _gzip(raw: IO[bytes]) -> Iterator[bytes]:
    stream = gzip.GzipFile(fileobj=raw)
    return iter(lambda: stream.read1(_CHUNK), b"")


def _zstd(raw: IO[bytes]) -> Iterator[bytes]:
    stream = pa.CompressedInputStream(raw, "zstd")
    while True:
        buffer = bytearray(_CHUNK)
        try:
            size = stream.readinto(buffer)
        except OSError as error:
            if not _is_bad_data(error):
                raise
            # What was unpacked before the cut is in the buffer.
            yield bytes(buffer.rstrip(b"\0"))
            raise DamagedError from None
        if not size:
            return
        yield bytes(buffer[:size])


def _is_bad_data(error: OSError) -> bool:
    """Arrow reports bad data as it reports a failing disk."""
    return "compress" in str(error).lower()


def _exactly(raw: IO[bytes], size: int) -> bytes:
    data = raw.read(size) if 0 <= size <= LARGEST_BLOCK else b""
    if len(data) != size:
        raise DamagedError
    return data


def _block(data: bytes, size: int, codec: str) -> bytes:
    if not 0 <= size <= LARGEST_BLOCK:
        raise DamagedError
    try:
        return bytes(pa.decompress(data, size, codec, asbytes=True))
    except OSError:
        raise DamagedError from None


def _lz4(raw: IO[bytes]) -> Iterator[bytes]:
    while header := raw.read(21):
        magic, token, packed, plain, _ = struct.unpack("<8sBiii", header)
        if magic != _LZ4:
            raise DamagedError
        data = _exactly(raw, packed)
        yield data if token >> 4 == 1 else _block(data, plain, "lz4_raw")


def _snappy(raw: IO[bytes]) -> Iterator[bytes]:
    while header := raw.read(4):
        if header == _SNAPPY[:4]:
            _exactly(raw, 12)
            continue
        data = _exactly(raw, *struct.unpack(">i", header))
        length = next((n for n, byte in enumerate(data[:5], 1) if byte < 128), 0)
        yield _block(data, sum((byte & 127) << 7 * n for n, byte in enumerate(data[:length])), "snappy")


def _lzf(raw: IO[bytes]) -> Iterator[bytes]:
    while header := raw.read(5):
        magic, is_packed, size = struct.unpack(">2sBH", header)
        if magic != _LZF:
            raise DamagedError
        yield _lzf_block(_exactly(raw, size + 2)[2:]) if is_packed else _exactly(raw, size)


def _lzf_block(data: bytes) -> bytes:
    out, place = bytearray(), 0
    while place < len(data):
        control = data[place]
        if control < 32:
            out += data[place + 1 : place + control + 2]
            place += control + 2
            continue
        length = (control >> 5) + 2
        if length == 9:
            place += 1
            length += data[place]
        distance = ((control & 31) << 8) + data[place + 1] + 1
        if distance > len(out):
            raise DamagedError
        # A copy may overlap what it writes.
        earlier = out[(start := len(out) - distance) : start + length]
        out += earlier if distance >= length else (earlier * (length // distance + 1))[:length]
        place += 2
    return bytes(out)


_READERS: dict[bytes, Callable[[IO[bytes]], Iterator[bytes]]] = {
    b"\x28\xb5\x2f\xfd": _zstd,
    b"\x1f\x8b": _gzip,
    _LZ4: _lz4,
    _SNAPPY: _snappy,
    _LZF: _lzf,
}
