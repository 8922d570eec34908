"""Decodes lines of JSON into columns, without building the many values that nobody reads."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import astuple

from harvester_connectors.tabular.layout import Layout

_MOST_KEYS = 1000
_NULL = msgspec.Raw(b"null")
_INVALID = (ValueError, msgspec.DecodeError, RecursionError)

_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def is_row(line: bytes, layout: Layout) -> bool:
    """Whether a line is a whole object with the required column, as the first line of JSON Lines is."""
    with suppress(*_INVALID):
        return layout.required in layout.match(_decode_object(line))
    return False


class ColumnDecoder:
    """A decoder that learns a file's keys as they appear, since Snowflake and Spark leave out the keys of nulls.

    The cells of the `undecoded` columns stay JSON, as bytes.
    """

    def __init__(self, layout: Layout, undecoded: Collection[str]) -> None:
        self._layout = layout
        self._undecoded = undecoded
        self._keys: dict[str, None] = {}
        self._learn([])

    def columns(self, lines: list[bytes]) -> dict[str, Sequence[Any]] | None:
        """None unless every line is a plain row."""
        try:
            try:
                items = [*map(self._decode, lines)]
            except msgspec.ValidationError:
                self._learn(lines)
                items = [*map(self._decode, lines)]
        except _INVALID:
            return None
        columns: dict[str, Sequence[Any]] = {
            column: [*map(bytes, cells)] if column in self._undecoded else cells
            for column, cells in zip(self._columns, zip(*map(astuple, items), strict=True), strict=False)
        }
        return None if None in columns.get(self._layout.required, [None]) else columns

    def _learn(self, lines: list[bytes]) -> None:
        if len(self._keys) < _MOST_KEYS:
            self._keys |= dict.fromkeys(chain.from_iterable(map(_decode_object, lines)))
        # msgspec cannot name a field that JSON must escape.
        layout, keys = self._layout, [key for key in self._keys if key.replace(" ", "_").isidentifier()]
        names = {column: keys[position] for column, position in layout.match(keys).items()}
        self._columns = [*names]
        # A column's second spelling is left unknown, so that its values are not passed over.
        names |= {f"skipped{number}": key for number, key in enumerate(keys) if not layout.match([key])}
        parsed = set(self._columns).difference(self._undecoded)
        fields = [(field, Any, None) if field in parsed else (field, msgspec.Raw, _NULL) for field in names]
        row_type = msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)
        self._decode = msgspec.json.Decoder(row_type).decode
