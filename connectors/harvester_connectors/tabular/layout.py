"""The columns that a reader looks for, and the rows that it gives."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from harvester.errors import SourceError


class Row(msgspec.Struct, gc=False):
    """One row of a file: its values, or its problem. An unfinished row is the file's last, and may yet grow."""

    line: int
    values: dict[str, Any]
    problem: str | None = None
    unfinished: bool = False


def fold(name: object) -> str:
    """`Query Text`, `queryText` and `QUERY_TEXT` are one name."""
    return re.sub(r"[\W_]+", "", str(name).lower())


class Layout:
    """The columns to read, each with its possible names, the likeliest first. Every row needs the `required` one."""

    def __init__(
        self,
        names: Mapping[str, Iterable[str]],
        required: str,
        fix: str,
        null_text: str | None = None,
        *,
        may_escape: bool = False,
    ) -> None:
        self.names = {column: [*map(fold, others)] for column, others in names.items()}
        self.required = required
        self.fix = fix
        self.null_text = null_text
        """What a CSV file writes for a null, in any column."""
        self.may_escape = may_escape
        """A CSV file may escape with a backslash. Telling that takes another pass over it."""

    def match(self, header: Iterable[object]) -> dict[str, int]:
        """The position of each column that the header has."""
        positions = {fold(name): position for position, name in reversed([*enumerate(header)])}
        found = {
            column: [positions[name] for name in names if name in positions] for column, names in self.names.items()
        }
        return {column: places[0] for column, places in found.items() if places}

    def not_found(self, name: str, header: list[str]) -> SourceError:
        # A first row that is data, not a header, must not be quoted back.
        is_header = len(header) > 1 and all(re.fullmatch(r"[A-Za-z][\w .-]{0,40}", label) for label in header)
        has = f" (it has {', '.join(header[:12])})" if is_header else ""
        return SourceError(f"{name}: there is no column {self.required}{has}", fix=self.fix)
