"""Readers for jsonlog, csvlog and stderr. Each moves its `Place` only past whole records."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator

import msgspec

from harvester.files import decode
from harvester_connectors.postgres.prefix import Prefixes
from harvester_connectors.postgres.records import TIMESTAMP, Place, Record

JSON, CSV, STDERR = BEST_FIRST = ("jsonlog", "csvlog", "stderr")

_SEVERITY = re.compile(
    r"(LOG|ERROR|STATEMENT|DETAIL|CONTEXT|FATAL|PANIC|WARNING|NOTICE|INFO|HINT|QUERY|LOCATION|BACKTRACE|DEBUG\d?):  "
)
_STATE = re.compile(r"(?=[A-Z]*\d)[0-9A-Z]{5}: ")
_FOLLOWERS = {"STATEMENT": "statement", "DETAIL": "detail", "CONTEXT": "context"}
_IGNORED_FOLLOWERS = ("HINT", "QUERY", "LOCATION", "BACKTRACE")
_CSV_START = re.compile(rf'"?{TIMESTAMP}"?([,;\t])(?:"[^"]*"|[^,;\t"]*)\1(?:"[^"]*"|[^,;\t"]*)\1"?\d+"?\1'.encode())
_CSV_RESTART = re.compile(rf'{TIMESTAMP},"[^"]+","[^"]+",\d+,'.encode())
_CSV_COLUMNS = 23
_JSON_START = re.compile(
    rb'\s*\{\s*"timestamp"\s*:\s*"[^"]*(?:"\s*,\s*"(?:user|pid)"|.{0,8}$)|\s*\{.*"error_severity"\s*:'
)
_LONGEST_PREFIX = 1000

csv.field_size_limit(2**31 - 1)


def is_named_as_log(name: str) -> bool:
    return re.search(r"\.log\b|^postgres", name) is not None and not name.endswith((".sql", ".conf"))


def format_of(head: bytes, *, is_log: bool) -> str | None:
    """By the first line that tells. A log may begin in the middle of a record, and any other file may quote one."""
    prefixes = Prefixes(None)
    lines = [line for line in head.removeprefix(codecs.BOM_UTF8).split(b"\n") if line.strip() and line[:1] != b"\t"]
    for line in lines[: 500 if is_log else 1]:
        if _JSON_START.match(line):
            return JSON
        if _CSV_START.match(line) and re.search(rb"[0-9a-f]{8}\.[0-9a-f]+", line):
            return CSV
        text = decode(line[:_LONGEST_PREFIX])
        if line[:1] not in b'{"' and (found := _SEVERITY.search(text)) and prefixes.read(text[: found.start()]):
            return STDERR
    return None


def _unreadable(why: str) -> Record:
    return Record(message=why)


def read_json(lines: Iterable[bytes], place: Place, encoding: str) -> Iterator[Record]:
    parse = msgspec.json.Decoder(Record).decode
    for line in lines:
        try:
            record = parse(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            try:
                record = parse(decode(line, encoding).removeprefix("\ufeff"))
            except msgspec.DecodeError:
                if not line.endswith(b"\n"):
                    place.cut = bool(line.strip())
                    return
                record = _unreadable("not a jsonlog record") if line.strip() else Record(error_severity="LOG")
        place.offset += len(line)
        place.start = place.line + 1
        place.line += line.endswith(b"\n")
        if record.timestamp or not record.error_severity:
            yield record if record.error_severity else _unreadable("not a jsonlog record")


def read_csv(lines: Iterable[bytes], place: Place, encoding: str) -> Iterator[Record]:
    held: list[bytes] = []
    inside_quotes = False
    for line in lines:
        if held and _CSV_RESTART.match(line):
            # Inside a field these quotes would be doubled, so the record before was cut short.
            yield from _csv_record(held, place, encoding)
            held, inside_quotes = [], False
        inside_quotes ^= line.count(b'"') % 2 == 1
        held.append(line)
        if inside_quotes and len(held) == 1 and not _CSV_START.match(line.removeprefix(codecs.BOM_UTF8)):
            inside_quotes = False
        if not inside_quotes and line.endswith(b"\n"):
            yield from _csv_record(held, place, encoding)
            held = []
    if held and not inside_quotes and _fields(b"".join(held), encoding)[_CSV_COLUMNS - 1 :]:
        # All that we need is there, though the line has not ended.
        before = (place.offset, place.line)
        records = [*_csv_record(held, place, encoding)]
        (place.offset, place.line), place.provisional = before, True
        yield from records
    elif held:
        place.cut = True


def _fields(data: bytes, encoding: str) -> list[str]:
    text = decode(data, encoding).removeprefix("\ufeff")
    separator = ","
    if text[27:28] != "," and (start := _CSV_START.match(data.removeprefix(codecs.BOM_UTF8))):
        separator = start[1].decode()
    try:
        return next(csv.reader([text], delimiter=separator), [])
    except csv.Error:
        return [text]


def _csv_record(lines: list[bytes], place: Place, encoding: str) -> Iterator[Record]:
    data = b"".join(lines)
    place.offset += len(data)
    place.start = place.line + 1
    place.line += len(lines)
    fields = _fields(data, encoding)
    if len(fields) >= _CSV_COLUMNS and fields[3].isdigit():
        time, user, database, pid, _, session, _, tag, _, vxid, _, severity, _, message, detail = fields[:15]
        yield Record(
            time,
            pid,
            user,
            database,
            fields[22],
            severity,
            message,
            detail,
            fields[18],
            fields[19] or None,
            session,
            vxid,
            tag,
        )
    elif data.strip(b' \t\r\n,;"\xef\xbb\xbf') and not fields[0].lower().startswith(("log_time", "sep=")):
        yield _unreadable("not a csvlog record")


def read_stderr(lines: Iterable[bytes], place: Place, encoding: str, prefixes: Prefixes) -> Iterator[Record]:
    """A record is certain only when the next one starts, so the last is given as provisional."""
    record: Record | None = None
    size = count = 0
    for data, height in _messages(lines, place):
        found = _stderr_message(decode(data, encoding), prefixes)
        severity = found.error_severity if found else ""
        follows = severity in _FOLLOWERS or severity in _IGNORED_FOLLOWERS
        if record and found and follows and found.pid == record.pid:
            if severity in _FOLLOWERS:
                setattr(record, _FOLLOWERS[severity], found.message)
        elif found and not follows:
            place.offset, place.start, place.line = place.offset + size, place.line + 1, place.line + count
            if record:
                yield record
            record, size, count = found, 0, 0
        size, count = size + len(data), count + height
    if record:
        place.start, place.provisional = place.line + 1, True
        yield record


def _messages(lines: Iterable[bytes], place: Place) -> Iterator[tuple[bytes, int]]:
    """Each line with the tab-indented lines that continue it, and how many they are."""
    held: list[bytes] = []
    for line in lines:
        if not line.endswith(b"\n"):
            place.cut = True
            if line[:1] == b"\t":
                return
            break
        if held and line[:1] != b"\t":
            yield b"".join(held), len(held)
            held = []
        held.append(line)
    if held:
        yield b"".join(held), len(held)


def _stderr_message(text: str, prefixes: Prefixes) -> Record | None:
    found = _SEVERITY.search(text, 0, _LONGEST_PREFIX)
    fields = prefixes.read(text[: found.start()].removeprefix("\ufeff")) if found and text[0] != "\t" else None
    if not found or fields is None:
        return _unreadable("not a line of a Postgres log") if text.strip("\ufeff \t\r\n") else None
    message = text[found.end() :].rstrip("\r\n").replace("\n\t", "\n")
    if message[5:6] == ":" and _STATE.match(message):
        message = message[7:]
    get = fields.get
    session, user, database = get("session"), get("user"), get("database")
    pid = get("pid") or (str(int(session.partition(".")[2], 16)) if session else f"{user}@{database}")
    connection = session or get("start") or get("remote")
    return Record(
        get("time") or "",
        pid,
        user,
        database,
        get("application"),
        found[1],
        message,
        None,
        None,
        None,
        connection,
        get("vxid"),
        get("tag"),
    )
