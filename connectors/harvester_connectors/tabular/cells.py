"""A cell's value, as spreadsheets, data frames and drivers spell it."""

import re
from collections.abc import Iterable

import msgspec

NULLS = frozenset(
    ("", "NULL", "null", "Null", "\\N", "\\\\N", "None", "NaN", "nan", "NaT", "N/A", "n/a", "NA", "#N/A", "-", "<null>")
)
"""How tools spell a null. Most could also be a name, so they do not apply to names."""
NO_NAME = frozenset(("", "\\N", "\\\\N"))
"""The nulls that cannot be a name: nothing, and what Snowflake, Postgres, MySQL and Hive unload, escaped or not."""

_COUNT = re.compile(r"(\d{1,18}|\d{1,3}(?:[,'\s]\d{3}){1,5})(?:\.0+)?")
_POINTED = re.compile(r"[1-9]\d{0,2}(?:\.\d{3}){1,5}")
_EXPONENT = re.compile(r"\d(?:\.\d+)?[eE]\+?[01]?\d")


def text(value: object) -> str | None:
    """A cell as text, or None for each way of writing a null."""
    if value is None:
        return None
    if type(value) is str:
        value = value.strip()
        return None if value in NULLS else value
    if isinstance(value, float):
        # A column of whole numbers that has a gap in it is often exported as floats.
        return None if value != value else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, list | dict):
        return msgspec.json.encode(nested(value), enc_hook=str).decode() if value else None
    return str(value)


def name(value: object) -> str | None:
    """A cell that holds a name, such as a schema's or a user's. `NA` and `NULL` are names like any other."""
    if type(value) is not str:
        return text(value)
    value = value.strip()
    return None if value in NO_NAME else value


def nested(value: object) -> object:
    """An array, a struct or a map, which may come as JSON text. Raises ValueError if that text is not JSON."""
    if isinstance(value, str):
        try:
            return None if value.strip() in NULLS else msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            raise ValueError("not JSON") from None
    if value and isinstance(value, list) and isinstance(value[0], tuple):
        # Arrow gives a map as a list of pairs.
        return {str(key): item for key, item in value}
    return value


def json_text(value: object) -> str | None:
    """An array or a struct as JSON text, which is not checked. An export may hold that text in a JSON string."""
    if isinstance(value, bytes):
        found = value.decode()
        return text(msgspec.json.decode(found) if found[0] == '"' else found)
    return text(value)


def checked_json(value: object) -> str | None:
    """An array, a struct or a map as compact JSON text. Raises ValueError if it comes as text that is not JSON."""
    return text(nested(json_text(value) if isinstance(value, bytes) else value))


def not_plain(values: Iterable[object]) -> set[object]:
    """The cells that `text`, `name`, `json_text` or `identifier` may change. Most are none of these."""
    return {one for one in values if type(one) is not str or one in NULLS or one.strip() != one or one[-2:] == ".0"}


def identifier(value: object) -> str | None:
    """A data frame writes 7 as 7.0 in a column with gaps, which must still join with 7."""
    found = text(value)
    return found[:-2] if found and found.endswith(".0") and found[:-2].isdecimal() else found


def count(value: object) -> int | None:
    """A cell as a whole number that fits a column of 64 bits, or None. It may group its thousands."""
    if value is None or type(value) is int:
        return value if value is not None and 0 <= value < 10**18 else None
    cell = text(value) or ""
    if _EXPONENT.fullmatch(cell):
        return count(float(cell))
    if _POINTED.fullmatch(cell):
        # A count has no fraction, so the points group thousands. Only 1.000 is whole when read either way.
        return None if cell.partition(".")[2] == "000" else int(cell.replace(".", ""))
    found = _COUNT.fullmatch(cell)
    return int(re.sub(r"\D", "", found[1])) if found else None
