"""Reads times as logs and exports spell them, and refuses to guess where a spelling has two meanings."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import pyarrow as pa
import pyarrow.compute as pc

from harvester.errors import SourceError
from harvester.model.batches import TIME, to_values
from harvester.model.times import DAY, HOUR, SECOND, iso, micros, moment

__all__ = [
    "AmbiguousDateError", "Clock", "day_comes_first",
    "DAY", "HOUR", "SECOND", "iso", "iso_seconds", "micros", "moment",
]  # fmt: skip

_ZONE = re.compile(
    r"(?<=[\d\]mM])\s*(?:(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?:\s*\(?[A-Z]{3,5}\)?|\[.*\])?"
    r"|\[?(?P<name>[A-Z][A-Za-z]+/[\w/+-]+|(?![AP]M)[A-Z]{2,5}|Z)\]?)$"
)
_USUAL = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?) ?(?:Z|UTC|([+-]\d\d(?::?\d\d)?))")
"""How most servers write a time. It is tried first only because that is ten times quicker."""
_NUMERIC_DATE = re.compile(r"\s*(\d\d?)([./-])(\d\d?)\2(?:\d{4}|\d\d)\b")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:[0-2]\d{5})?")
_FILLINGS = (datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03"))
_EXCEL_EPOCH = micros(date(1899, 12, 30))
_FAMILIAR_ZONES = (
    "America/Chicago",
    "America/Los_Angeles",
    "Asia/Kolkata",
    "Asia/Shanghai",
    "Asia/Jerusalem",
    "Europe/Dublin",
)
"""The places that a message names first for an ambiguous abbreviation."""
_EARLIEST, _LATEST = micros(date(1970, 1, 1)), micros(date(3000, 1, 1))


class AmbiguousDateError(ValueError):
    """A date whose day and month could be either way round."""


def day_comes_first(text: str) -> bool | None:
    """Whether a numeric date has its day before its month, or None if it could be read both ways."""
    match = _NUMERIC_DATE.match(text)
    if match and (match[2] == "." or int(match[1]) > 12):
        return True
    return False if match and int(match[3]) > 12 else None


def iso_seconds(time: int) -> str:
    """A time to the second, for a message. It is empty for 0, where a cursor that has not moved stands."""
    return f"{iso(time)[:19]}Z" if time else ""


class Clock:
    """A parser of times.

    `zone` is where times without a zone were written, and settles abbreviations that several places share.
    """

    def __init__(self, zone: str | None, *, day_first: bool | None = None) -> None:
        self.zone: tzinfo = ZoneInfo(zone) if zone else UTC
        self.day_first = day_first

    def read(self, value: object) -> int:
        """A value as microseconds since the epoch. Raises ValueError if it is no time."""
        if type(value) is str:
            time = self._text(value.strip())
        elif isinstance(value, datetime):
            time = self._placed(value)
        elif isinstance(value, date):
            time = micros(datetime(value.year, value.month, value.day, tzinfo=self.zone))
        elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            time = self._text(str(value))
        else:
            raise ValueError("not a time")
        if not _EARLIEST <= time < _LATEST:
            raise ValueError("out of range")
        return time

    def read_usual(self, values: Sequence[object]) -> list[int | None] | None:
        """Many times at once, far more quickly, if each is None or ISO text with an offset. Otherwise None."""
        try:
            texts = pa.array(values, pa.string())
            for zone in "+-Z":
                texts = pc.replace_substring(texts, f" {zone}", zone, max_replacements=1)
            # A cast is slow to fail, so the first cell is tried alone.
            texts[:1].cast(TIME)
            times = texts.cast(TIME).view(pa.int64())
        except pa.ArrowException:
            return None
        first, last = (time.as_py() or 0 for time in pc.min_max(times).values())
        return to_values(times) if first >= _EARLIEST and last < _LATEST else None

    def _text(self, text: str) -> int:
        if text[10:11] == " " and (usual := _USUAL.fullmatch(text)):
            return micros(datetime.fromisoformat(usual[1] + (usual[2] or "Z")))
        if text[4:5] != "-" and _NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
            return self._number(Decimal(text.replace(",", ".")))
        try:
            return self._placed(datetime.fromisoformat(text))
        except ValueError:
            return self._spelled(text)

    def _spelled(self, text: str) -> int:
        """A time that is not in ISO form."""
        zone = _ZONE.search(text) if ":" in text else None
        local = self._local(text[: zone.start()] if zone else text)
        if zone and zone["sign"]:
            offset = timedelta(hours=int(zone["hours"]), minutes=int(zone["minutes"] or 0))
            return micros(local.replace(tzinfo=timezone(-offset if zone["sign"] == "-" else offset)))
        return micros(local.replace(tzinfo=self._named(zone["name"], local))) if zone else self._placed(local)

    def _placed(self, time: datetime) -> int:
        return micros(time if time.tzinfo else time.replace(tzinfo=self.zone))

    def _number(self, number: Decimal) -> int:
        if 20_000 < number < 100_000:
            # A spreadsheet's count of days, which is only good to the millisecond.
            return self._placed(moment(_EXCEL_EPOCH + round(number * DAY / 1000) * 1000).replace(tzinfo=None))
        if number < 100_000_000:
            raise ValueError("too small for a time")
        for scale in (SECOND, 1000, 1):
            if number * scale < 10**11 * SECOND:
                return int(number * scale)
        return int(number / 1000)

    def _local(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            from dateutil import parser

        day_first = False
        if match := _NUMERIC_DATE.match(text):
            shown = day_comes_first(text) if self.day_first is None else self.day_first
            if shown is None and int(match[1]) != int(match[3]):
                raise AmbiguousDateError(text)
            day_first = bool(shown)
        try:
            # dateutil fills in what a text lacks, so two different fillings show whether it lacks anything.
            first, second = (parser.parse(text, default=filling, dayfirst=day_first) for filling in _FILLINGS)
        except (OverflowError, ArithmeticError) as error:
            raise ValueError("out of range") from error
        if first != second:
            raise ValueError("not a whole date")
        return first

    def _named(self, name: str, local: datetime) -> tzinfo:
        if name in ("UTC", "GMT", "Z", "UCT"):
            return UTC
        if "/" in name:
            if name not in _zones():
                raise ValueError("unknown time zone")
            return ZoneInfo(name)
        # The abbreviation also tells the two passes of autumn's repeated hour apart.
        for fold in (0, 1):
            placed = local.replace(tzinfo=self.zone, fold=fold)
            if placed.tzname() == name:
                return timezone(placed.utcoffset() or timedelta())
        meanings = _meanings(name, local.year)
        if not meanings:
            raise ValueError("unknown time zone")
        if len(meanings) > 1:
            raise SourceError(
                f"the time zone {name} may mean {' or '.join(sorted(meanings.values()))}",
                fix="Set the source's timezone to the server's, for example with --set timezone=NAME.",
            )
        return timezone(next(iter(meanings)))


_zones = cache(available_timezones)


@cache
def _meanings(abbreviation: str, year: int) -> dict[timedelta, str]:
    """Each offset that goes by this name, with a place that uses it."""
    found: dict[timedelta, str] = {}
    for name in (*_FAMILIAR_ZONES, *sorted(_zones())):
        for month in (1, 7):
            there = datetime(year, month, 15, tzinfo=ZoneInfo(name))
            if there.tzname() == abbreviation:
                found.setdefault(there.utcoffset() or timedelta(), name)
    return found
