"""JSON as people save it: in lines, indented or in an array, perhaps with comments and commas to spare."""

import json
import re
from collections.abc import Iterator

_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff\x1a]+|(?://|#|```)[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_SLIP = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[}\]])|//[^\n]*', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)


def start(text: str, position: int = 0) -> int:
    """Where the next item begins."""
    between = _BETWEEN.match(text, position)
    return between.end() if between else position


def items(text: str) -> Iterator[tuple[int, object]]:
    """Each object, with the number of line ends before it. A last `...` stands for a rest that is not one."""
    position = counted = line = 0
    is_mended = False
    while (position := start(text, position)) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if text[position] != "{":
            yield line, ...
            return
        try:
            item, position = _DECODER.raw_decode(text, position)
            item = _clean(item)
        except (ValueError, RecursionError):
            if is_mended:
                yield line, ...
                return
            text, position, counted, is_mended = _SLIP.sub(r"\1", text[position:]), 0, 0, True
        else:
            yield line, item


def _clean(item: object) -> object:
    """Python's own parser lets half a surrogate pair through, which Arrow refuses."""
    if isinstance(item, dict):
        return {_clean(key): _clean(value) for key, value in item.items()}
    if isinstance(item, list):
        return [*map(_clean, item)]
    return item.encode(errors="replace").decode() if isinstance(item, str) and not item.isascii() else item
