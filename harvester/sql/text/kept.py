"""Finds the literals that can change lineage. In the skeleton that it reads, \\x01 is a string and \\x02 a number."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from harvester.sql.dialects import Rules
from harvester.sql.text.lexer import word_splitter
from harvester.sql.text.locations import looks_like_path, without_secrets

Accept: TypeAlias = Callable[[str], str | None]
"""What may be kept of a value, if anything."""

_S, _N = "\x01", "\x02"
_words = word_splitter()
_SYMBOL_CUES = ("[", "->", "#>")
_FROM_STRING = re.compile(r"\x01(?:(?<=FROM\s\x01)|(?<=JOIN\s\x01))")
_MOST_BRACKETS = 30

_NAME = re.compile(r'(?![\d -]+$)(?!.*\w@)[\w$.@#"`\[\] -]{1,500}')
"""Neither a number nor a mail address."""
_JSON_PATH = re.compile(r'(?!.*\d{5})[\w$.,{}\[\]*"/ -]{1,120}')
_TYPE = re.compile(r"[\w\s,<>:`()]{1,5000}")
_FIELD = re.compile(r"[A-Za-z_]\w{0,127}")
_PATTERN = re.compile(r"[^@]{1,120}")
_ORDERINGS = {"BY": re.compile(r"BY(?<=\sBY)\b"), "DISTINCT": re.compile(r"ON(?<=DISTINCT\sON)\b")}
_ORDERING_ENDS = ("LIMIT", "HAVING", "OFFSET", "FETCH", "SELECT", "FROM", "ROWS", "RANGE", "QUALIFY", "WINDOW", "ORDER")
# `re` skips ahead only to a choice of plain characters, so each word is checked for its start afterwards.
_ORDERING_PART = re.compile(r"\(|\)|,|;|\x02|" + "|".join(rf"{word}(?<=\b{word})\b" for word in _ORDERING_ENDS))
_LIST_OPENER = re.compile(r"(?:\b(?:BY|ON|ROLLUP|CUBE|SETS)|[,(])\s*$")
_ITEM_END = re.compile(r"\s*(?:[,);A-Z|]|$)")
_PIVOT_VALUES = re.compile(
    r"(?:\bFOR|\bPIVOT\s+[\w.\x03]+\s+ON)\s+(?:[\w.\x03]+|\([^()]*\))\s+IN\s*\(((?:[^()]|\([^()]*\))*+)\)"
)
_ALIASES = re.compile(r"\bAS\s*(\x01)(?=\s*(?:,|FROM\b|INTO\b))|(?:\bSELECT|,)\s*(\x01)(?=\s*=)")
_STRUCT_KEY = re.compile(r"(?<![|=] )\x01\s*[,:]")
_STRUCT_PART = re.compile(r"[(),\[\]{}\x01]|(?<!:):(?!:)")
_POSITION = re.compile(r"\d{1,4}")


def _matching(pattern: re.Pattern[str]) -> Accept:
    return lambda value: value if pattern.fullmatch(value) else None


def _name(value: str) -> str | None:
    return value if _NAME.fullmatch(value) else None


def _path(value: str) -> str | None:
    return without_secrets(value) if looks_like_path(value) else None


def _address(value: str) -> str | None:
    """After FROM, a bare `/x` is more likely the pattern of a SUBSTRING."""
    return _path(value) if ":/" in value or looks_like_path(value.lstrip("/@")) else None


class _Keep(NamedTuple):
    """Keeps the literals in the pattern's group, as far as `accept` lets them. `cues` only save time."""

    cues: frozenset[str]
    pattern: re.Pattern[str]
    accept: Accept


def _rule(cues: str, pattern: str, accept: Accept = str) -> _Keep:
    return _Keep(frozenset(cues.split("|")), re.compile(pattern), accept)


_KEEP = (
    # Names
    _rule("IDENTIFIER|TABLE", r"\b(?:IDENTIFIER|TABLE|TABLE_CHANGES|QUERY_TABLE)\s*\(\s*(\x01)", _name),
    _rule("GETVARIABLE|DATASET", r"(?:\bGETVARIABLE\s*\(|@@DATASET_ID\s*=)\s*(\x01)", _name),
    _rule("RESTORE", r"^\s*RESTORE\b[^;]*\bVERSION\s+AS\s+OF\s+(\x02)"),
    _rule("RESULT", r"\bRESULT_SCAN\s*\(\s*(?:LAST_QUERY_ID\s*\(\s*)?-(\x02)", _matching(re.compile("1"))),
    _rule("RENAME", r"\bSP_RENAME\b((?:\s*+,?\s*+(?:@\w+\s*=\s*)?\x01){1,3})", _name),
    _rule(
        "SET|USE",
        r"(?:\b(?:SET|LOCAL|SESSION)\s+SEARCH_PATH|(?:^|;)\s*(?:SET|USE)\s+(?:SCHEMA|CATALOG))\s*(?:TO|=)?\s*"
        r"((?:[\w\x03]+\s*,\s*)*\x01(?:\s*,\s*[\w\x01\x03]+)*)",
    ),
    _rule("LANGUAGE", r"\bLANGUAGE\s+(\x01)", _name),
    _rule(
        "EXECUTESQL",
        r"SP_EXECUTESQL\s*(?:@\w+\s*=\s*)?\x01\s*,\s*(?:@\w+\s*=\s*)?(\x01)",
        _matching(re.compile(r"\s*@[\w@\s,().]+")),
    ),
    # Columns, and how many there are
    _rule("AUTOCOMMIT|STACK", r"\b(?:AUTOCOMMIT\s*=|STACK\s*\()\s*(\x02)", _matching(re.compile(r"\d{1,3}"))),
    _rule("LIKE|ILIKE|COLUMNS", r"(?:\*\s*I?LIKE|\bCOLUMNS\s*\()\s*(\x01|\[[\x01\s,]*\])", _matching(_PATTERN)),
    _rule("JSON", r"\bFROM_JSON\s*\((?:[^(),]|\([^()]*\))*,\s*(\x01)", _matching(_TYPE)),
    # Paths into JSON
    _rule(
        "[|JSON|JSONB|GET",
        r"(?:(?<!ARRAY)(?<=[\w\]\x03)])\[|\b(?:GET|GET_PATH|GET_JSON_OBJECT|(?:TRY_)?VARIANT_GET"
        r"|JSONB?_(?:EXTRACT\w*|VALUE|QUERY))\s*\([\w.\x03\s]+,)\s*(\x01)",
        _matching(_JSON_PATH),
    ),
    # Files
    _rule(
        "COPY|UNLOAD|LOAD|BULK",
        r"(?:^|;|\b(?:BEGIN|THEN|ELSE|AS)\b)\s*(?:COPY|UNLOAD|LOAD|BULK)\b(?:[^;()]|\((?:[^()]|\([^()]*\))*\))*?"
        r"\b(?:FROM|TO|INTO|INPATH|INFILE)\s*(\x01)",
        without_secrets,
    ),
    _rule(
        "LOCATION|URL|URI|URIS|DIRECTORY|OUTFILE|READ|FILES|SCAN|PATH",
        r"(?:\b(?:LOCATION|DIRECTORY|OUTFILE)|(?:(?:^|;)(?>[^;]*?\b(?:STAGE|EXTERNAL)\b)[^;]*?\b(?:URL|LOCATION)"
        r"|\b(?:OPTIONS|FILES)\s*\([^;()]*?\b(?:PATH|URIS?))\s*=?\s*\[?"
        r"|\b(?:READ_\w+|CLOUD_FILES|\w+_SCAN)\s*\(\s*\[?)\s*(\x01)",
        _path,
    ),
    _rule(
        "FROM STRING|PUT|GET",
        r"(?<!DISTINCT )\b(?:FROM|JOIN|^PUT|^GET \S+)\s+(\x01)",
        _address,
    ),
)
_JSON_ARROW = _rule("->|#>", r"[-#]>>?\s*(\x01)", _matching(_JSON_PATH))


def cues_in(skeleton: str) -> set[str]:
    """Its words, cut at underscores too, and a few signs. A rule is tried only if one of its cues is there."""
    cues = {*_words(skeleton), *filter(skeleton.__contains__, _SYMBOL_CUES)}
    if _FROM_STRING.search(skeleton):
        cues.add("FROM STRING")
    return cues


def places(skeleton: str, cues: set[str], rules: Rules) -> Iterator[tuple[tuple[int, int], Accept]]:
    for rule in (*_KEEP, _JSON_ARROW) if rules.json_arrows else _KEEP:
        if not rule.cues.isdisjoint(cues):
            yield from ((match.span(1), rule.accept) for match in rule.pattern.finditer(skeleton))
    if "PIVOT" in cues:
        yield from ((match.span(1), str) for match in _PIVOT_VALUES.finditer(skeleton) if "SELECT" not in match[1])
    if "NAMED" in cues or (rules.name == "duckdb" and "{" in skeleton):
        yield from (((at, at + 1), _matching(_FIELD)) for at in _struct_keys(skeleton))
    for cue in cues & _ORDERINGS.keys():
        yield from (((at, at + 1), _matching(_POSITION)) for at in _ordinals(skeleton, _ORDERINGS[cue]))


def aliases(skeleton: str, rules: Rules) -> Iterator[int]:
    """The places of strings that name a column: `x AS 'name'`, and T-SQL's `'name' = x`."""
    for match in _ALIASES.finditer(skeleton):
        if match[1] or (rules.is_tsql and _in_select_list(skeleton, match.start(2))):
            yield match.start(match.lastindex or 0)


def _struct_keys(skeleton: str) -> Iterator[int]:
    """The places of the strings that name the fields of a named_struct(), or of DuckDB's `{'k': v}`."""
    counts: list[int | None] = []
    for part in _STRUCT_PART.finditer(skeleton):
        at, count = part.start(), counts[-1] if counts else None
        if part[0] in "([{":
            is_struct = skeleton.endswith("NAMED_STRUCT", 0, at) or (
                part[0] == "{" and "MAP" not in skeleton[at - 4 : at]
            )
            counts.append(0 if is_struct else None)
        elif part[0] in ")]}":
            del counts[-1:]
        elif count is not None and part[0] != _S:
            counts[-1] = count + (part[0] == "," or _S in skeleton[at - 2 : at])
        elif count is not None and count % 2 == 0 and _STRUCT_KEY.match(skeleton, at):
            yield at


def _in_select_list(skeleton: str, position: int) -> bool:
    start = skeleton.rfind("SELECT", max(position - 20_000, 0), position)
    before = skeleton[start:position]
    return start >= 0 and before.count("(") == before.count(")") and "FROM" not in before


def _ordinals(skeleton: str, clause: re.Pattern[str]) -> Iterator[int]:
    """The places of numbers that are whole items of GROUP BY, ORDER BY or DISTINCT ON."""
    for ordering in clause.finditer(skeleton):
        if skeleton.find(_N, ordering.end()) < 0:
            return
        lists = [True]
        for part in _ORDERING_PART.finditer(skeleton, ordering.end()):
            at, text = part.start(), part[0]
            if text in ("(", _N):
                opens = lists[-1] and bool(_LIST_OPENER.search(skeleton[max(at - 200, 0) : at].rstrip()[-8:]))
                if text == "(":
                    lists.append(opens)
                    if len(lists) > _MOST_BRACKETS:
                        break
                elif opens and _ITEM_END.match(skeleton, at + 1):
                    yield at
            elif text == ")":
                lists.pop()
                if not lists or (len(lists) == 1 and ordering[0] != "BY"):
                    break
            elif text != "," and len(lists) == 1:
                break
