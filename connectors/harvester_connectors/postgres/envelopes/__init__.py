"""Takes off what a platform puts around the server's lines, and hands each message to the reader of its format."""

from collections.abc import Iterator
from itertools import chain, islice

from harvester import files
from harvester_connectors.postgres import csvlog, jsonlog, stderr
from harvester_connectors.postgres.envelopes import exports, headers, messages
from harvester_connectors.postgres.envelopes.entry import Entry
from harvester_connectors.postgres.prefix import Prefixes
from harvester_connectors.postgres.records import Position, Record, TimestampCache, unreadable

_SAMPLE = 200


def is_wrapped(head: bytes) -> bool:
    """Whether a file has a known envelope, whatever is in it."""
    return exports.is_export(head) or headers.header_of(head.split(b"\n")[:_SAMPLE]) is not None


def holds_postgres(head: bytes) -> bool:
    """Whether a wrapped file begins with anything that Postgres wrote."""
    return exports.is_export(head) or messages.SIGN_OF_POSTGRES.search(head) is not None


def is_from_service(head: bytes) -> bool:
    """Whether a log service exported the file. It may spread one server's records over files of the same hours."""
    return exports.is_export(head) and not exports.is_in_order(head)


def read(
    name: str, stream: files.Stream, head: bytes, place: Position, prefixes: Prefixes, times: TimestampCache
) -> Iterator[Record]:
    """The records of a whole file. The envelope gives the time and the pid where the prefix lacks them."""
    for message in messages.joined(_entries(name, stream, head, times), place):
        record = message.record or _parsed(message.text, prefixes)
        if record is None:
            continue
        place.start = place.line = message.line
        record.timestamp = record.timestamp or message.time
        record.pid = record.pid or message.pid
        record.server = record.server or message.server
        record.is_cut = record.is_cut or message.is_cut
        yield record


def _entries(name: str, stream: files.Stream, head: bytes, times: TimestampCache) -> Iterator[Entry]:
    """A file's entries, oldest first. Envelopes nest, as when Compose names the service before Docker's time."""
    if not exports.is_export(head):
        entries = _lines(stream)
    elif exports.is_in_order(head):
        entries = messages.whole_lines(exports.read(name, stream, head))
    else:
        entries = _sorted(exports.read(name, stream, head), times)
    while True:
        sample = [*islice(entries, _SAMPLE)]
        entries = chain(sample, entries)
        header = headers.header_of([entry.text for entry in sample])
        if header is None:
            return entries
        entries = headers.taken_off(header, entries)
        if header is headers.CONTAINER_RUNTIME:
            entries = messages.whole_lines(entries)
        elif header is headers.CLOUDWATCH_S3:
            entries = _sorted(entries, times, may_be_reversed=False)


def _lines(stream: files.Stream) -> Iterator[Entry]:
    for number, (line, size) in enumerate(files.lines(stream), 1):
        if size > files.LONGEST_RECORD:
            yield Entry(b"", number, record=unreadable(files.TOO_LONG))
        else:
            yield Entry(line.rstrip(b"\r\n"), number, is_unfinished=line[-1:] != b"\n")


def _sorted(unsorted: Iterator[Entry], times: TimestampCache, *, may_be_reversed: bool = True) -> Iterator[Entry]:
    """Log services export in any order, and often the newest first. An entry with no time stays with the one before."""
    with files.first_pass():
        entries = [*unsorted]
    moments, moment = [], 0
    for entry in entries:
        try:
            moment = times.read(entry.time) if entry.time else moment
        except ValueError:
            entry.record = unreadable("its time cannot be read")
        moments.append(moment)
    order = range(len(entries))
    if may_be_reversed and next(filter(None, moments), 0) > moment:
        order = order[::-1]
    return files.second_pass(map(entries.__getitem__, sorted(order, key=moments.__getitem__)), len(entries))


def _parsed(text: bytes, prefixes: Prefixes) -> Record | None:
    if text[:1] == b"{":
        return exports.cloudnative_line(text) if exports.CLOUDNATIVE.search(text) else jsonlog.parse(text)
    if csvlog.starts_record(text):
        return csvlog.parse(text, len(text))
    return stderr.parse(text, prefixes)
