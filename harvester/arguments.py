"""Times and names as a person gives them, on the command line or in a request."""

import re
import time
from datetime import datetime
from typing import overload

from harvester.errors import ConfigError, SourceError
from harvester.model.times import DAY, HOUR, SECOND, moment

_RELATIVE = re.compile(r"-?(\d+) ?([a-z]+)(?: ago)?")
_UNITS = {
    name: size
    for names, size in (
        ("s sec second", SECOND),
        ("min minute", 60 * SECOND),
        ("h hr hour", HOUR),
        ("d day", DAY),
        ("w week", 7 * DAY),
        ("mo month", 30 * DAY),
        ("y year", 365 * DAY),
    )
    for word in names.split()
    for name in ((word, f"{word}s") if len(word) > 1 else (word,))
}
_LOST_PLUS = re.compile(r"(\d:\d\d(?:\.\d+)?) +(\d\d(?::?\d\d)?)$")
"""An offset after it has been in an address, where + stands for a space."""
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def time_of(text: str | None, name: str, *, whole_days: bool = False) -> int | None:
    """A time, or a span before now such as `7d`. With `whole_days`, days count from today's midnight in UTC."""
    if text is None:
        return None
    # It brings sqlglot, which most questions do not need.
    from harvester.sources.times import Clock

    now, word = time.time_ns() // 1000, text.strip().lower()
    midnight = now - now % DAY
    if named := {"now": now, "today": midnight, "yesterday": midnight - DAY}.get(word):
        return named
    if (span := _RELATIVE.fullmatch(word)) and (unit := _UNITS.get(span[2])):
        return max((midnight if whole_days and unit >= DAY else now) - int(span[1]) * unit, 0)
    if span and span[2] == "m":
        raise ConfigError(f"{name}: {text!r} may mean minutes or months", fix=f"Write {span[1]}min or {span[1]}mo.")
    try:
        return Clock(None).read(_LOST_PLUS.sub(r"\1+\2", text) if _ISO_DATE.match(text) else text)
    except (ValueError, OverflowError, SourceError):
        fix = "Write it as 2026-03-01, '2026-03-01 18:00' or 2026-03-01T18:00:00+01:00, or as a span such as 7d or 12h."
        raise ConfigError(f"{name}: {text!r} is not a time, or has more than one meaning", fix=fix) from None


@overload
def moment_of(text: str, name: str) -> datetime: ...
@overload
def moment_of(text: str | None, name: str) -> datetime | None: ...
def moment_of(text: str | None, name: str) -> datetime | None:
    return None if (found := time_of(text, name)) is None else moment(found)


def range_of(since: str | None, until: str | None, *, whole_days: bool = False) -> tuple[int | None, int | None]:
    start, end = time_of(since, "--since", whole_days=whole_days), time_of(until, "--until", whole_days=whole_days)
    if start is not None and end is not None and start >= end:
        raise ConfigError("--since is not before --until", fix="Swap them.")
    return start, end


def stored_sources(names: list[str], source: str | None) -> list[str]:
    """The source that `--source` names, or else all of them."""
    from harvester.settings.section import nearest

    if source is not None and source not in names:
        raise ConfigError(f"the store has no source named {source!r}", fix=nearest(source, names))
    return [source] if source else names
