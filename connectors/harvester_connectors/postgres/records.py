"""One log record, whatever the format that it was written in, and a place in a file."""

import re

import msgspec

from harvester.model.times import SECOND
from harvester.sources.times import Clock

TIMESTAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?: ?[+-]\d\d(?::?\d\d)?|Z| [A-Z]{2,5}(?<!LOG))?"

_FRACTION = re.compile(r"\.(\d+)")


class Record(msgspec.Struct, gc=False):
    """The fields bear jsonlog's names. One with no severity could not be read, and `message` says why."""

    timestamp: str = ""
    pid: int | str = ""
    user: str | None = None
    dbname: str | None = None
    application_name: str | None = None
    error_severity: str = ""
    message: str = ""
    detail: str | None = None
    context: str | None = None
    statement: str | None = None
    session_id: str | None = None
    vxid: str | None = None
    ps: str | None = None


class Place(msgspec.Struct):
    """`offset` and `line` are at the end of the last whole record. `start` is the first line of the one just read."""

    offset: int = 0
    line: int = 0
    start: int = 0
    provisional: bool = False
    """The record just read may yet grow, so `offset` has not moved past it."""
    cut: bool = False
    """The file ends in the middle of a record."""

    def move(self, size: int, lines: int) -> None:
        self.offset, self.start, self.line = self.offset + size, self.line + 1, self.line + lines


class Times:
    """Reads each second's timestamp once."""

    def __init__(self, zone: str | None) -> None:
        self.clock = Clock(zone)
        self._seconds: dict[str, int] = {}

    def read(self, text: str) -> int:
        if text[19:20] == "." and text[23:24] == " ":
            second, fraction = text[:19] + text[23:], int(text[20:23]) * 1000
        elif match := _FRACTION.search(text):
            second, fraction = text.replace(match[0], ""), int(match[1][:6].ljust(6, "0"))
        else:
            second, fraction = text, 0
        time = self._seconds.get(second)
        if time is None:
            if len(self._seconds) > 1000:
                self._seconds.clear()
            time = self._seconds[second] = self.clock.read(second) // SECOND * SECOND
        return time + fraction
