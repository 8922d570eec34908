"""Rows of JSON Lines, or of a JSON document."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import msgspec

from harvester import files
from harvester.errors import SourceError
from harvester_connectors.tabular.json_documents import NOT_JSON, USE_PLAIN_JSON, objects
from harvester_connectors.tabular.layout import Layout, Row

_decode = msgspec.json.Decoder().decode


class Excerpt(NamedTuple):
    """Some lines, with their sizes, of a file that is known to be JSON Lines with the required column."""

    first: int
    lines: list[tuple[bytes, int]]


def read_json(name: str, stream: files.Stream | Excerpt, layout: Layout) -> Iterator[Row]:
    renames: dict[tuple[str, ...], list[tuple[str, str]]] = {}

    def renamed(item: dict[str, object]) -> dict[str, object]:
        keys = tuple(item)
        if keys not in renames:
            renames[keys] = [(column, keys[position]) for column, position in layout.match(keys).items()]
        return {column: item[key] for column, key in renames[keys]}

    found, strays = isinstance(stream, Excerpt), []
    for line, item, problem, unfinished in json_items(name, stream, layout):
        if problem or not isinstance(item, dict):
            yield Row(line, {}, problem or "not a JSON object", unfinished)
            continue
        keys, values = tuple(item), renamed(item)
        if layout.required not in values:
            values = renamed(flattened(item))
        if layout.required in values:
            found = True
            yield Row(line, values)
        elif found:
            yield Row(line, {}, f"it has no {layout.required}")
        else:
            strays.append((line, keys))
    if strays and not found:
        raise layout.not_found(name, list(strays[0][1]))
    yield from (Row(line, {}, f"it has no {layout.required}") for line, _ in strays)


def flattened(item: dict[str, object], depth: int = 2) -> dict[str, object]:
    """An object with the fields of its inner objects beside its own, under names such as `metadata.query`."""
    flat = dict(item)
    for key, value in item.items():
        if depth and isinstance(value, dict):
            flat |= {f"{key}.{inner}": one for inner, one in flattened(value, depth - 1).items()}
    return flat


def json_items(
    name: str, stream: files.Stream | Excerpt, layout: Layout
) -> Iterator[tuple[int, object, str | None, bool]]:
    """Each item of JSON Lines or of a document: its line, its value or its problem, and whether it is unfinished."""
    started = isinstance(stream, Excerpt)
    first, lines = stream if isinstance(stream, Excerpt) else (1, files.lines(stream))
    for number, (line, size) in enumerate(lines, first):
        if size > files.LONGEST_RECORD:
            if not started and line[:1] == b"[":
                fix = "Export JSON Lines, with a row on each line."
                raise SourceError(f"{name}:{number}: {files.TOO_LONG}", fix=fix)
            yield number, None, files.TOO_LONG, False
            continue
        try:
            item = _decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            if not line.endswith(b"\n") and files.ends_within_character(line):
                yield number, None, NOT_JSON, True
                return
            is_document = not started and _opens_document(line.strip())
            rest = files.whole(cast("files.Stream", stream), name) if is_document else b""
            for before, found in objects(files.decode(line + rest, name, number)):
                if found is not None:
                    yield from ((number + before, one, None, False) for one in _unwrapped(found, layout))
                    started = True
                elif is_document:
                    raise SourceError(f"{name}:{number + before}: {NOT_JSON}", fix=USE_PLAIN_JSON) from None
                elif line.endswith(b"\n"):
                    yield number, None, f"{NOT_JSON}. {USE_PLAIN_JSON}", False
                else:
                    yield number, None, NOT_JSON, True
            continue
        for one in _unwrapped(item, layout) if not started or type(item) is list else (item,):
            yield number, one, None, False
        started = True


def _opens_document(line: bytes) -> bool:
    """A line that ends an object is read by itself, since a row that lost its start may begin with `[` too."""
    return line.endswith((b"[", b"{")) or (line.startswith(b"[") and not line.endswith(b"}"))


def _unwrapped(item: object, layout: Layout) -> list[object]:
    if isinstance(item, dict) and layout.required not in layout.match(flattened(item)):
        lists = [value for value in item.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 else [item]
    return item if isinstance(item, list) else [item]
