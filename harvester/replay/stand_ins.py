"""Replaces the names of scratch objects and temp tables in a statement's text, or in an expression."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from harvester.model.lineage import Name
from harvester.sql.dialects import DialectRules
from harvester.sql.masking.withholding import outline
from harvester.sql.tokens.lexer import lexicon_for

STAND_IN = "scratch"
"""Takes the place of a short-lived name in a statement or an expression, so that the next load reads the same."""
_WORD = re.compile(r"[\w$]")
_BEFORE_A_TABLE = re.compile(r"""\b(?:from|join|into|table|view|update|exists)\s+["`\[]?$""")
_BEFORE_A_COLUMN = re.compile(r"""["`\]]?\.""")
_QUALIFIED = (".", '."', ".`", ".[")


def labels_of(names: Iterable[Name]) -> list[str]:
    """The last parts of these names, in lower case."""
    return sorted({name[-1].lstrip("@%").lower() for name in names} - {""})


@lru_cache(maxsize=10_000)
def outline_of(sql: str, rules: DialectRules) -> str:
    return outline(sql, lexicon_for(rules)) if sql else sql


@lru_cache(maxsize=4000)
def renamed(text: str, stand_ins: tuple[tuple[str, str], ...], namesakes: frozenset[str] = frozenset()) -> str:
    """The text with its stand-in for each name, in any case."""
    lower = text.lower()
    found: dict[int, tuple[int, str]] = {}
    for label, stand_in in stand_ins:
        if label in lower and len(lower) == len(text):
            for start in places(lower, label, label in namesakes):
                found[start] = max(found.get(start, (0, "")), (start + len(label), stand_in))
    pieces, done = list[str](), 0
    for start, (end, stand_in) in sorted(found.items()):
        if start >= done:
            pieces += text[done:start], stand_in
            done = end
    return "".join([*pieces, text[done:]])


def places(text: str, label: str, has_namesake: bool) -> Iterator[int]:
    """Where a name stands as a whole word. If it has a namesake, only where it can be nothing but a bare table."""
    start = text.find(label)
    while start >= 0:
        end = start + len(label)
        before = text[max(start - 40, 0) : start]
        is_word = not _WORD.search(before[-1:] + text[end : end + 1])
        if is_word and has_namesake:
            is_qualifier = _BEFORE_A_COLUMN.match(text, end) and not before.endswith(_QUALIFIED)
            is_word = bool(is_qualifier or _BEFORE_A_TABLE.search(before))
        if is_word:
            yield start
        start = text.find(label, end)
