"""Finds and opens files, on a local disk or on object storage, compressed or not."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import pyarrow as pa
from pydantic import SecretStr

from harvester.errors import ConfigError, SourceError

STORE_MARK = "_harvester"
LONGEST_RECORD = 100_000_000
TOO_LONG = f"it is longer than {LONGEST_RECORD // 10**6} MB"

_GLOB = re.compile(r"[*?\[]")
_CREDENTIALS = {
    "s3": ("access_key_id", "web_identity_token_file", "container_credentials", "skip_signature"),
    "gs": ("service_account", "application_credentials", "skip_signature"),
    "az": (
        "account_key",
        "access_key",
        "sas",
        "token",
        "client_secret",
        "use_azure_cli",
        "use_emulator",
        "skip_signature",
    ),
}
_CLOUDS = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az", "azure": "az", "abfs": "az", "abfss": "az", "adl": "az"}
_PREFIXES = {"s3": "aws_", "gs": "google_", "az": "azure_"}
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


class File(NamedTuple):
    url: str
    size: int
    modified: int
    """Microseconds since the epoch."""

    @property
    def name(self) -> str:
        return re.split(r"[/\\]", self.url)[-1]

    @property
    def plain_name(self) -> str:
        """In lower case, and without the suffix of its compression."""
        return re.sub(r"\.(?:gz|bz2|xz|zstd?)$", "", self.name.lower())


class Files(Protocol):
    def list(self) -> list[File]: ...
    def open_raw(self, file: File) -> IO[bytes]: ...


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("file://")


def local_path(url: str) -> Path:
    return Path(url.removeprefix("file://")).expanduser()


def client_options(url: str, given: Mapping[str, SecretStr]) -> dict[str, str]:
    """The settings of an object-storage client, which asks the machine's metadata service only when told to."""
    parts = urlsplit(url)
    cloud = _CLOUDS.get(parts.scheme)
    if cloud is None or parts.password:
        raise ConfigError(
            f"cannot use this {parts.scheme}:// address",
            fix="Use s3://, gs://, az:// or abfss://, with no password in it.",
        )
    prefix = _PREFIXES[cloud]
    options = {key.lower(): value.get_secret_value() for key, value in given.items()}
    if options.pop("instance_credentials", "").lower() != "true":
        keys = [*options, *(key.lower() for key in os.environ if key.lower().startswith(prefix))]
        if not any(word in key for key in keys for word in _CREDENTIALS[cloud]):
            raise ConfigError(
                f"{url}: no credentials",
                fix=f"Give them in {prefix.upper()}* variables or in storage_options, "
                'or set instance_credentials = "true" there.',
            )
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    if cloud == "s3":
        if not any("region" in key for key in options):
            options["aws_region"] = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        endpoints = [value for key, value in options.items() if "endpoint" in key]
        endpoints += filter(None, map(os.environ.get, ("AWS_ENDPOINT_URL", "AWS_ENDPOINT")))
        if options.pop("aws_allow_http", None) or any(endpoint.startswith("http://") for endpoint in endpoints[:1]):
            options["allow_http"] = "true"
    return options


def bucket(url: str, given: Mapping[str, SecretStr]) -> Any:
    from obstore.store import from_url

    options = client_options(url, given)
    client: Any = {"allow_http": options.pop("allow_http", "").lower() == "true", "timeout": "10m"}
    retries: Any = {"max_retries": 5, "retry_timeout": timedelta(minutes=1)}
    try:
        return from_url(url, config=options, client_options=client, retry_config=retries)  # type: ignore[call-overload]
    except Exception as error:
        raise ConfigError(f"{url}: {reason(error)}", fix="Check storage_options.") from None


def reason(error: BaseException) -> str:
    """One line of a library's error, without the query strings that may sign a URL."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return re.sub(r"\?\S+", "", text.strip().splitlines()[0])[:300].rstrip(".")


class Paths:
    """Files named by paths, folders and globs. Folders are read with all that is below them."""

    def __init__(self, patterns: Sequence[str], options: Mapping[str, SecretStr]) -> None:
        self.patterns = patterns
        self.options = options
        self.named: set[str] = set()
        """The files that were asked for by name, not found in a folder."""

    def list(self) -> list[File]:
        found: dict[str, File] = {}
        for pattern in self.patterns:
            try:
                files = [*(self._remote(pattern) if is_remote(pattern) else self._local(pattern))]
            except OSError as error:
                raise SourceError(f"{pattern}: {reason(error)}", fix="Check that this user may read it.") from None
            if not files and (is_remote(pattern) or not local_path(pattern).is_dir()):
                raise SourceError(f"no file matches {pattern}", fix="Check the path.")
            found |= {file.url: file for file in files}
        return sorted(
            found.values(), key=lambda file: [(p.zfill(20) if p.isdigit() else p) for p in re.split(r"(\d+)", file.url)]
        )

    def open_raw(self, file: File) -> IO[bytes]:
        if not is_remote(file.url):
            return Path(file.url).open("rb", buffering=_BUFFER)
        root, key = _split(file.url)
        store = bucket(root, self.options)
        return ranged(lambda start, length: bytes(store.get_range(key, start=start, length=length)), file.size)

    def _local(self, pattern: str) -> Iterator[File]:
        given = local_path(pattern)
        matches = [given] if given.exists() else map(Path, glob.glob(str(given), recursive=True))  # noqa: PTH207
        for match in matches:
            if match == given and match.is_file():
                self.named.add(str(match.absolute()))
            for path in _walk(match) if match.is_dir() else [match]:
                status = path.stat()
                yield File(str(path.absolute()), status.st_size, status.st_mtime_ns // 1000)

    def _remote(self, pattern: str) -> Iterator[File]:
        root, wanted = _split(pattern.rstrip("/"))
        store = bucket(root, self.options)
        folder = _GLOB.split(wanted)[0].rpartition("/")[0] if _GLOB.search(wanted) else wanted
        try:
            listed = store.list(folder or None).collect() if _GLOB.search(wanted) or not wanted else None
            if listed is None:
                listed = store.list(folder).collect() or [store.head(wanted)]
        except FileNotFoundError:
            return
        except Exception as error:
            raise SourceError(
                f"{pattern}: {reason(error)}", fix="Check the bucket, the endpoint and the credentials."
            ) from None
        for item in listed:
            key = item["path"]
            if key == wanted:
                self.named.add(f"{root}/{key}")
            hidden = any(part[:1] in "._" for part in key[len(folder) :].strip("/").split("/") if part)
            if not hidden and (not _GLOB.search(wanted) or fnmatchcase(key, wanted.replace("**/", "*"))):
                yield File(f"{root}/{key}", item["size"], int(item["last_modified"].timestamp() * 1e6))


def _split(url: str) -> tuple[str, str]:
    scheme, _, rest = url.partition("://")
    host, _, key = rest.partition("/")
    return f"{scheme}://{host}", key


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name[0] in "._":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / STORE_MARK).exists():
            yield from _walk(path)


class _Ranged(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self.fetch, self.size, self.position = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self.size - self.position)
        try:
            data = self.fetch(self.position, length) if length > 0 else b""
        except Exception as error:
            raise OSError(reason(error)) from None
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def ranged(fetch: Callable[[int, int], bytes], size: int) -> IO[bytes]:
    """A file over `fetch(start, length)`."""
    return io.BufferedReader(_Ranged(fetch, size), 4 * _BUFFER)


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
            if encoding := _wide_encoding(stream.peek(4)[:4]):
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


def _ends_lines_with_cr(start: bytes) -> bool:
    """A csvlog's fields may keep their LF, so a CR before a date counts too."""
    first, end, _ = start.partition(b"\n")
    found = re.search(rb'\r"?\d{4}-\d\d-\d\d ', first) if end else b"\r" in first[:-1]
    return bool(found) and not start.startswith(b"PAR1")


def _wide_encoding(start: bytes) -> str | None:
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    zeros = "".join("x" if byte else "0" for byte in start)
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)


class _Shortened(bytes):
    """Stands for a line that was too long to keep. It has that line's first byte, its end, and its length."""

    size: int

    def __len__(self) -> int:
        return self.size


def lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Of a line whose `len` is over `LONGEST_RECORD`, next to nothing is kept."""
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


def whole(stream: IO[bytes], url: str) -> bytes:
    """For what cannot be read a record at a time."""
    chunks, size = [], 0
    while chunk := stream.read(16 * _BUFFER):
        chunks.append(chunk)
        if (size := size + len(chunk)) > _LARGEST_WHOLE:
            raise SourceError(
                f"{url}: it must be read at once, and is larger than {_LARGEST_WHOLE // 10**9} GB",
                fix="Split it, or export JSON Lines, CSV or plain Parquet.",
            )
    return b"".join(chunks)


def head(files: Files, file: File, size: int = 1 << 16) -> bytes:
    with opened(files, file) as stream:
        return stream.read(size)


def text_of(data: bytes) -> str:
    wide = _wide_encoding(data[:4])
    text = (data.decode(wide, errors="replace") if wide else decode(data)).removeprefix("\ufeff")
    return text if "\n" in text else text.replace("\r", "\n")


def decode(data: bytes, fallback: str = "cp1252") -> str:
    """One file may mix encodings, so each record is decoded by itself."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode(fallback, errors="replace")
