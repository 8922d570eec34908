"""JSON as Python writes it. dbt and OpenLineage's client send NaN and Infinity, which fast decoders refuse."""

import json
from collections.abc import Callable
from typing import TypeVar

import msgspec

Value = TypeVar("Value")


def decode_json(text: str | bytes, decode: Callable[[str | bytes], Value]) -> Value:
    """NaN and Infinity read as null. Any other fault raises what `decode` raised, so its position holds."""
    try:
        return decode(text)
    except (json.JSONDecodeError, msgspec.DecodeError) as error:
        try:
            value = json.loads(text, parse_constant=lambda _: None)
            standard = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            raise error from None
    return decode(standard)
