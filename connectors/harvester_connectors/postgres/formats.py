"""Readers for jsonlog, csvlog and stderr. Each moves its `Place` only past whole records."""

import codecs
import csv
import re
from collections.abc import Iterator
from typing import IO

import msgspec

from harvester.files import LONGEST_RECORD, TOO_LONG, decode, lines
from harvester_connectors.postgres.prefix import Prefixes
from harvester_connectors.postgres.records import TIMESTAMP, Place, Record
from harvester_connectors.tabular import cells, loose_json

JSON, CSV, STDERR = BEST_FIRST = ("jsonlog", "csvlog", "stderr")

_SEVERITIES = {
    *("LOG", "ERROR", "FATAL", "PANIC", "WARNING", "NOTICE", "INFO", "DEBUG"),
    *(f"DEBUG{level}" for level in range(1, 6)),
}
_STATE = re.compile(r"(?=[A-Z]*\d)[0-9A-Z]{5}: ")
_FOLLOWERS = {"STATEMENT": "statement", "DETAIL": "detail", "CONTEXT": "context"}
_IGNORED_FOLLOWERS = ("HINT", "QUERY", "LOCATION", "BACKTRACE")
_SEVERITY = re.compile(f"({'|'.join([*sorted(_SEVERITIES), *_FOLLOWERS, *_IGNORED_FOLLOWERS])}):  ")
_CSV_FIELD = r'(?:"[^"]*"|[^,;\t"]*)\1 ?'
_CSV_START = re.compile(rf'"?{TIMESTAMP}"?([,;\t]) ?(?:{_CSV_FIELD}){{4}}"?[0-9a-f]+\.[0-9a-f]'.encode())
_SESSION = re.compile(r"[0-9a-f]{8}\.([0-9a-f]{1,8})")
_CSV_RESTART = re.compile(rf'{TIMESTAMP},"[^"]+","[^"]+",\d+,'.encode())
_NEXT_RECORD = re.compile(rf"{TIMESTAMP}(?:.{{0,200}}?{_SEVERITY.pattern}|(?:,[^,]{{0,200}}){{4}},{_SESSION.pattern})")
_CSV_COLUMNS = 23
_TORN = "two records run together"
_BOM = codecs.BOM_UTF8
_JSON_START = re.compile(
    rb'\s*\{\s*"timestamp"\s*:\s*"[^"]*(?:"\s*,\s*"(?:user|pid)"|.{0,8}$)|\s*\{.*"error_severity"\s*:'
)
_JSON_KEY = re.compile(r'"error_severity"\s*:')
_LONGEST_PREFIX = 1000

csv.field_size_limit(LONGEST_RECORD)


def is_named_as_log(name: str) -> bool:
    return re.search(r"\.log\b|^postgres", name) is not None and not name.endswith((".sql", ".conf"))


def format_of(head: bytes, *, is_log: bool) -> str | None:
    """By the first line that tells. A log may begin in the middle of a record, and any other file may quote one."""
    prefixes, text = Prefixes(None), decode(head)
    if text.startswith("{", loose_json.start(text)) and _JSON_KEY.search(text):
        return JSON
    starts = [line for line in head.removeprefix(_BOM).split(b"\n") if line.strip() and line[:1] != b"\t"]
    for line in starts[: 500 if is_log else 1]:
        if _JSON_START.match(line):
            return JSON
        if _CSV_START.match(line):
            return CSV
        text = decode(line[:_LONGEST_PREFIX])
        if line[:1] not in b'{"' and (found := _SEVERITY.search(text)) and prefixes.read(text[: found.start()]):
            return STDERR
    return None


def _unreadable(why: str) -> Record:
    return Record(message=why)


def _checked(record: Record) -> Record:
    """Taking an unknown severity for a harmless one would hide failures."""
    record.error_severity = record.error_severity.strip().upper()
    return record if record.error_severity in _SEVERITIES else _unreadable("its severity is not one in English")


def _is_torn(text: str | None, time: str) -> bool:
    """After a full disk, a record begins in the middle of the last. Its literals then lie outside their quotes."""
    day = time[:11]
    return bool(text and day in text and any(found[0].startswith(day) for found in _NEXT_RECORD.finditer(text)))


def read_json(stream: IO[bytes], place: Place, encoding: str) -> Iterator[Record]:
    parse, rest = msgspec.json.Decoder(Record).decode, lines(stream)
    offset, number = place.offset, place.line
    for line in rest:
        try:
            record = parse(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            record = None
        if record and record.timestamp and record.error_severity in _SEVERITIES:
            place.start = number + 1
            place.offset = offset = offset + len(line)
            place.line = number = number + line.endswith(b"\n")
            yield record
            continue
        held, size = _indented(line, rest)
        data = b"".join(held)
        found = [(0, _unreadable(TOO_LONG))] if size > LONGEST_RECORD else _untidy(decode(data, encoding))
        if found and not found[-1][1].error_severity and not data.endswith(b"\n"):
            place.cut = True
            return
        # An array that is saved again, with more records, goes on where its bracket was.
        closing = data[len(data.rstrip(b"] \t\r\n")) :]
        closing *= b"]" in closing and bool(found and found[-1][1].error_severity)
        first, offset, number = number, offset + size, number + data.count(b"\n")
        for before, record in found:
            place.offset, place.line = offset - len(closing), number - closing.count(b"\n")
            place.start = first + before + 1
            yield record


def _indented(line: bytes, rest: Iterator[bytes]) -> tuple[list[bytes], int]:
    """The lines of a record that may have several, and their size."""
    held, size = [line], len(line)
    if line.strip(b"\xef\xbb\xbf[, \t\r\n") == b"{":
        for line in rest:
            held.append(line)
            size += len(line)
            if size > LONGEST_RECORD or line.rstrip(b"], \t\r\n").endswith(b"}"):
                break
    return held, size


def _untidy(text: str) -> list[tuple[int, Record]]:
    return [(before, _json_record(item)) for before, item in loose_json.items(text)]


def _json_record(item: object) -> Record:
    if not isinstance(item, dict) or not item.get("timestamp") or not item.get("error_severity"):
        return _unreadable("not a jsonlog record")
    values = {name: item.get(name) for name in Record.__struct_fields__}
    texts = {name: value if isinstance(value, str) else cells.text(value) for name, value in values.items()}
    record = Record(**{name: value for name, value in texts.items() if value is not None})
    record.pid = _pid(str(record.pid), record.session_id) or ""
    return _checked(record)


def _pid(cell: str, session: str | None) -> str | None:
    """A spreadsheet spells a number as it likes, but leaves the session id alone, which ends in the pid."""
    if cell.isascii() and cell.isdigit():
        return cell
    found = _SESSION.fullmatch((session or "").strip())
    return str(int(found[1], 16)) if found else cells.text(cells.count(cell))


def read_csv(stream: IO[bytes], place: Place, encoding: str) -> Iterator[Record]:
    held: list[bytes] = []
    size = count = 0
    inside_quotes = False
    for line in lines(stream):
        if held and _CSV_RESTART.match(line):
            # Inside a field these quotes would be doubled, so the record before was cut short.
            place.move(size, count)
            yield from filter(None, [_csv_record(held, size, encoding)])
            held, size, count, inside_quotes = [], 0, 0, False
        size, count = size + len(line), count + 1
        if size <= LONGEST_RECORD or not held:
            held.append(line)
        if line.count(b'"') % 2:
            inside_quotes = not inside_quotes and (count > 1 or bool(_CSV_START.match(line.removeprefix(_BOM))))
        if not inside_quotes and line.endswith(b"\n"):
            place.move(size, count)
            if record := _csv_record(held, size, encoding):
                yield record
            held, size, count = [], 0, 0
    if held and not inside_quotes and (record := _csv_record(held, size, encoding)) and record.error_severity:
        # All that we need is there, though the line has not ended.
        place.start, place.provisional = place.line + 1, True
        yield record
    elif held:
        place.cut = True


def _fields(data: bytes, encoding: str) -> list[str]:
    text = decode(data, encoding).removeprefix("\ufeff")
    try:
        if text[27:28] != "," and (start := _CSV_START.match(data.removeprefix(_BOM))):
            return next(csv.reader([text], delimiter=start[1].decode(), skipinitialspace=True))
        return next(csv.reader([text], skipinitialspace=True)) or [""]
    except csv.Error:
        return [text]


def _csv_record(held: list[bytes], size: int, encoding: str) -> Record | None:
    if size > LONGEST_RECORD:
        return _unreadable(TOO_LONG)
    data = b"".join(held)
    fields = _fields(data, encoding)
    if len(fields) >= _CSV_COLUMNS and (pid := _pid(fields[3], fields[5])):
        time, user, database, _, _, session, _, tag, _, vxid, _, severity, _, message, detail = fields[:15]
        context, statement, application = fields[18], fields[19] or None, fields[22]
        if _is_torn(message, time) or _is_torn(statement, time):
            return _unreadable(_TORN)
        record = Record(
            time, pid, user, database, application, severity, message, detail, context, statement, session, vxid, tag
        )
        return record if severity in _SEVERITIES else _checked(record)
    if data.strip(b' \t\r\n,;"' + _BOM) and not fields[0].lower().startswith(("log_time", "sep=", "```")):
        return _unreadable("not a csvlog record")
    return None


def read_stderr(stream: IO[bytes], place: Place, encoding: str, prefixes: Prefixes) -> Iterator[Record]:
    """A record is certain only when the next one starts, so the last is given as provisional."""
    record: Record | None = None
    size = count = 0
    for data, length, height in _messages(stream, place):
        found = _stderr_message(decode(data, encoding), prefixes) if length <= LONGEST_RECORD else _unreadable(TOO_LONG)
        severity = found.error_severity if found else ""
        follows = severity in _FOLLOWERS or severity in _IGNORED_FOLLOWERS
        if record and found and follows and found.pid == record.pid:
            if severity in _FOLLOWERS:
                setattr(record, _FOLLOWERS[severity], found.message)
        elif found and not follows:
            place.move(size, count)
            if record:
                yield record
            record, size, count = found, 0, 0
        size, count = size + length, count + height
    if record:
        place.start, place.provisional = place.line + 1, True
        yield record


def _messages(stream: IO[bytes], place: Place) -> Iterator[tuple[bytes, int, int]]:
    """Each line with the tab-indented lines that continue it, their size, and how many they are."""
    held: list[bytes] = []
    size = count = 0
    for line in lines(stream):
        if not line.endswith(b"\n"):
            place.cut = True
            if line[:1] == b"\t":
                return
            break
        if count and line[:1] != b"\t":
            yield b"".join(held), size, count
            held, size, count = [], 0, 0
        size, count = size + len(line), count + 1
        if size <= LONGEST_RECORD:
            held.append(line)
    if count:
        yield b"".join(held), size, count


def _stderr_message(text: str, prefixes: Prefixes) -> Record | None:
    found = _SEVERITY.search(text, 0, _LONGEST_PREFIX)
    fields = prefixes.read(text[: found.start()].removeprefix("\ufeff")) if found and text[0] != "\t" else None
    if not found or fields is None:
        return _unreadable("not a line of a Postgres log") if text.strip("\ufeff \t\r\n") else None
    message = text[found.end() :].rstrip("\r\n").replace("\n\t", "\n")
    if message[5:6] == ":" and _STATE.match(message):
        message = message[7:]
    get = fields.get
    if ":  " in message and _is_torn(message, get("time") or ""):
        return _unreadable(_TORN)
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
