"""Masks literals and drops comments. Only a literal that can change lineage stays.

A string becomes `'?'` and a number `?`. Where `?` is an operator, as in Postgres, the operator becomes `??`.
"""

import re
import string
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from harvester.sql.dialects import Rules
from harvester.sql.text import dynamic
from harvester.sql.text.lexer import COMMENT, NUMBER, QUOTED, STRING, Lexicon, Token, around, lexicon_for
from harvester.sql.text.locations import looks_like_path, without_secrets

MASKED = "'?'"
SENTINEL = "7070707"
"""Stands for a masked number while sqlglot parses: `?` is not valid wherever a number is."""

# The rules below read a skeleton of the statement: upper case, with one control character for each literal.
_S, _N, _Q = "\x01", "\x02", "\x03"
_MARKS = {STRING: _S, NUMBER: _N, QUOTED: _Q}
_MARK = re.compile("[\x01-\x03]")
_CONTROLS = str.maketrans("\x00\x01\x02\x03", "    ")
_SEPARATORS = str.maketrans(dict.fromkeys(f"{string.punctuation}\x01\x02\x03", " "))
_SYMBOL_CUES = ("[", "->", "#>")
_FROM_STRING = re.compile(r"\x01(?:(?<=FROM\s\x01)|(?<=JOIN\s\x01))")
_MOST_NESTING = 8
_MOST_BRACKETS = 30

_NAME = re.compile(r'(?![\d -]+$)(?!.*\w@)[\w$.@#"`\[\] -]{1,500}')
"""Neither a number nor a mail address."""
_JSON_PATH = re.compile(r'(?!.*\d{5})[\w$.,{}\[\]*"/ -]{1,120}')
_TYPE = re.compile(r"[\w\s,<>:`()]{1,5000}")
_ALIAS = re.compile(r"[^\"`]{1,128}")
_FIELD = re.compile(r"[A-Za-z_]\w{0,127}")
_PATTERN = re.compile(r"[^@]{1,120}")
_SQL_LANGUAGES = ("", "SQL", "PLPGSQL")
_SQL_START = re.compile(
    r"[\s(]*(SELECT|WITH|INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP|TRUNCATE|COPY|CALL|BEGIN|DECLARE|REFRESH|USE|SET"
    r"|DO|EXEC|EXECUTE|IF|FOR|WHILE|GRANT|REVOKE|ANALYZE|VACUUM|COMMENT|COMMIT|ROLLBACK|REPLACE|FROM|LOCK|SHOW|OPTIMIZE)\b",
    re.IGNORECASE,
)

_ORDERINGS = {"BY": re.compile(r"BY(?<=\sBY)\b"), "DISTINCT": re.compile(r"ON(?<=DISTINCT\sON)\b")}
_ORDERING_PART = re.compile(r"[(),;\x02]|\b(?:LIMIT|HAVING|OFFSET|FETCH|SELECT|FROM|ROWS|RANGE|QUALIFY|WINDOW|ORDER)\b")
_LIST_OPENER = re.compile(r"(?:\b(?:BY|ON|ROLLUP|CUBE|SETS)|[,(])\s*$")
_ITEM_END = re.compile(r"\s*(?:[,);A-Z|]|$)")
_PIVOT_VALUES = re.compile(
    r"(?:\bFOR|\bPIVOT\s+[\w.\x03]+\s+ON)\s+(?:[\w.\x03]+|\([^()]*\))\s+IN\s*\(((?:[^()]|\([^()]*\))*+)\)"
)
_BODY = re.compile(r"(?:\bAS|\bDO(?:\s+LANGUAGE\s+\S+)?)\s*(\x01)")
_ROUTINE = re.compile(r"\s*(?:DO\b|(?:CREATE|ALTER|WITH)\b[^(]*?\b(?:FUNCTION|PROCEDURE)\b)")
_LANGUAGE = re.compile(r"\bLANGUAGE\s+(\w+|[\x01\x03])")
_BARE_SECRET = re.compile(
    r"^(\s*(?:CREATE|ALTER|GRANT)\b[^;(]*?\b(?:USER|ROLE|LOGIN|LINK)\b[^;]*?\b(?:PASSWORD\s*=?|IDENTIFIED\s+BY)\s*)"
    r"""(?:"[^"]*"|[^\s';][^\s;]*)""",
    re.IGNORECASE | re.MULTILINE,
)

_CONSTANT = r"(?:[-+]?\?|(?:(?:DATE|TIMESTAMP) )?'\?'|NULL|TRUE|FALSE|DEFAULT|\$\d+|\w+\([\s,?']*\))(?:::\w+)?"
_ROW = re.compile(r"(?:ROW\s*)?" + r"\((?:[^()]++|" * 5 + r"(?!)" + r")*+\)" * 5, re.IGNORECASE)
_ROWS = re.compile(rf"(\bVALUES\s*+|\bIN\s*+\(\s*+)({_ROW.pattern}(?:\s*+,\s*+{_ROW.pattern})++)", re.IGNORECASE)
_READS_NOTHING = re.compile(
    r"(?:[^\w\"`:@]|(?!SELECT)\w++\s*+[(\[']|(?:::|AS\s)[\w\s]++(?:\([\d\s,]*\))?|\$\d+|NULL\b|TRUE\b|FALSE\b|DEFAULT\b"
    r"|CURRENT_\w+)*+",
    re.IGNORECASE,
)
_CONSTANT_LIST = re.compile(rf"([(\[]\s*(?i:{_CONSTANT}))(?:\s*,\s*(?i:{_CONSTANT}))++(?=\s*[)\]])")
_BETWEEN_ROWS = re.compile(r"\)\s*,\s*(?:ROW\s*)?\(")
_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n)+")


class Masked(NamedTuple):
    sql: str
    depends_on_literals: bool
    """Other values in the same places might have given another result."""
    uses_variables: bool
    takes_names: str | None = None
    """The routine that it defines, if that uses an argument as a name."""


def _matching(pattern: re.Pattern[str]) -> Callable[[str], str | None]:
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
    accept: Callable[[str], str | None]


def _rule(cues: str, pattern: str, accept: Callable[[str], str | None] = str) -> _Keep:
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
_CODE = re.compile(
    r"(?:\bEXEC(?:UTE)?(?:\s+IMMEDIATE)?\s*+\(?|SP_EXECUTESQL(?:\s+@\w+\s*=)?|\bPREPARE\s+\S+\s+FROM"
    r"|\b(?:UNLOAD|CROSSTAB|(?:TO_)?QUERY)\s*\((?:\s*SQL\s*=>)?)\s*(\x01)"
)
_CODE_CUES = frozenset(("EXEC", "EXECUTE", "EXECUTESQL", "UNLOAD", "PREPARE", "CROSSTAB", "QUERY"))
_ALIASES = re.compile(r"\bAS\s*(\x01)(?=\s*(?:,|FROM\b|INTO\b))|(?:\bSELECT|,)\s*(\x01)(?=\s*=)")
_USING = re.compile(r"\s*(?:INTO\s[\w\s,]+?)?\bUSING\b")
_STRUCT_KEY = re.compile(r"(?<![|=] )\x01\s*[,:]")
_STRUCT_PART = re.compile(r"[(),\[\]{}\x01]|(?<!:):(?!:)")
_SET_CONFIG = re.compile(r"\bSET_CONFIG\s*\(\s*(\x01)\s*,\s*(\x01)")


def mask(
    sql: str, rules: Rules, variables: dynamic.Variables | None = None, procedures: dynamic.Procedures | None = None
) -> Masked:
    """Dynamic SQL may use the connection's `variables` and the known `procedures`. This text may add to either."""
    lexicon = lexicon_for(rules)
    procedures = {} if procedures is None else procedures
    defined = dynamic.signature(sql, lexicon)
    if defined is None:
        return _Masker(sql, lexicon, {} if variables is None else variables, procedures).result()
    name, parameters = defined
    masked = _Masker(sql, lexicon, dynamic.open_arguments(parameters), procedures).result()
    names = {found.lower() for found in dynamic.ARGUMENT.findall(masked.sql)}
    procedures.pop(name, None)
    if not names:
        return masked
    sql = dynamic.with_default_names(sql, lexicon, names)
    masked = _Masker(sql, lexicon, dynamic.open_arguments(parameters), procedures).result()
    procedures[name] = [parameter * (parameter in names) for parameter in parameters]
    return masked._replace(uses_variables=True, takes_names=name)


def parseable(masked: str, lexicon: Lexicon) -> str:
    """Masked SQL as sqlglot can read it."""
    if '"' in masked or "`" in masked or "[" in masked or masked.count("'") != 2 * masked.count(MASKED):
        pieces: list[str] = []
        position = 0
        for token in lexicon.literals(masked):
            if token.text != "?":
                pieces += (_unmask_numbers(masked[position : token.start]), token.text)
                position = token.end
        return "".join([*pieces, _unmask_numbers(masked[position:])])
    return MASKED.join(map(_unmask_numbers, masked.split(MASKED)))


def _unmask_numbers(text: str) -> str:
    return "?".join(piece.replace("?", SENTINEL) for piece in text.split("??")) if "?" in text else text


class _Masker:
    def __init__(
        self, sql: str, lexicon: Lexicon, variables: dynamic.Variables, procedures: dynamic.Procedures, nesting: int = 0
    ) -> None:
        self.lexicon = lexicon
        self.variables = variables
        self.procedures = procedures
        self.nesting = nesting
        sql = sql.replace("\r\n", "\n").replace("\xa0", " ")
        if "\x00" in sql or _S in sql or _N in sql or _Q in sql:
            sql = sql.translate(_CONTROLS)
        self.sensitive = False
        self._scan(sql)
        self.dynamic = dynamic.applies(self.skeleton, self.cues) or any(
            name.upper() in self.skeleton for name in procedures
        )
        if self.dynamic:
            self.sensitive = True
            self._scan(dynamic.inline(sql, lexicon, variables, procedures))
        self.kept: dict[int, str] = {}

    def _scan(self, sql: str) -> None:
        pieces, position = [], 0
        tokens: list[Token] = []
        for token in self.lexicon.literals(sql):
            pieces.append(sql[position : token.start])
            position = token.end
            if token.kind in _MARKS:
                pieces.append(_MARKS[token.kind])
                tokens.append(token)
                self.sensitive |= token.text[0] == "$"
            elif token.kind == COMMENT:
                pieces.append(" ")
                self.sensitive |= "/*" in token.text[2:] or (token.text[:2] == "/*" and token.text[-2:] != "*/")
            else:
                pieces.append("??" if self.lexicon.rules.search_path else "?")
        self.text = "".join([*pieces, sql[position:]])
        # str.upper would turn ß into SS and shift every position.
        self.skeleton = (
            self.text.upper() if self.text.isascii() else self.text.encode(errors="replace").upper().decode()
        )
        self.literals = tokens
        self.cues = {*self.skeleton.translate(_SEPARATORS).split(), *filter(self.skeleton.__contains__, _SYMBOL_CUES)}
        if _FROM_STRING.search(self.skeleton):
            self.cues.add("FROM STRING")
        if tokens and "\\'" in sql and not self.lexicon.backslash and _never_closes(tokens[-1]):
            # Another dialect's escapes have turned the quoting inside out.
            first = next(token for token in tokens if token.kind == STRING and "\\'" in token.text + "\\'")
            self.sensitive = True
            self._scan(sql[: first.start] + MASKED)

    @cached_property
    def tokens(self) -> dict[int, Token]:
        return dict(zip((mark.start() for mark in _MARK.finditer(self.text)), self.literals, strict=True))

    def result(self) -> Masked:
        if _S in self.skeleton or _N in self.skeleton:
            self._keep_by_rule()
            self._keep_ordinals()
            self._keep_code()
        plain = not self.kept and _Q not in self.text
        sql = self.text.replace(_S, MASKED).replace(_N, "?") if plain else _MARK.sub(self._fill, self.text)
        # A list of constants has no lineage, and its length would make a new shape of every batch.
        if _BETWEEN_ROWS.search(sql):
            sql = _ROWS.sub(_folded_rows, sql)
        sql = _CONSTANT_LIST.sub(_folded, sql)
        if "PASSWORD" in self.cues or "IDENTIFIED" in self.cues:
            sql = _BARE_SECRET.sub(rf"\1{MASKED}", sql)
        return Masked(_BLANK_LINES.sub("\n", sql).strip(), self.sensitive, self.dynamic)

    def _fill(self, mark: re.Match[str]) -> str:
        if kept := self.kept.get(mark.start()):
            return kept
        if mark[0] == _Q:
            text = self.tokens[mark.start()].text
            return text[0] + without_secrets(text[1:-1]) + text[-1] if "://" in text else text
        return MASKED if mark[0] == _S else "?"

    def _value(self, position: int) -> str:
        token = self.tokens[position]
        return self.lexicon.value(token.text) if token.kind == STRING else token.text.strip('"')

    def _keep(self, span: tuple[int, int], accept: Callable[[str], str | None]) -> None:
        for mark in _MARK.finditer(self.skeleton, *span):
            if mark[0] == _Q:
                continue
            self.sensitive = True
            if (value := accept(self._value(mark.start()))) is not None:
                self.kept[mark.start()] = self.lexicon.literal(value) if mark[0] == _S else value

    def _keep_by_rule(self) -> None:
        skeleton = self.skeleton
        for rule in (*_KEEP, _JSON_ARROW) if self.lexicon.rules.json_arrows else _KEEP:
            if not rule.cues.isdisjoint(self.cues):
                for match in rule.pattern.finditer(skeleton):
                    self._keep(match.span(1), rule.accept)
        if "PIVOT" in self.cues:
            for match in _PIVOT_VALUES.finditer(skeleton):
                if "SELECT" not in match[1]:
                    self._keep(match.span(1), lambda value: value)
        for at in (
            _struct_keys(skeleton)
            if "NAMED" in self.cues or (self.lexicon.rules.name == "duckdb" and "{" in skeleton)
            else ()
        ):
            self._keep((at, at + 1), _matching(_FIELD))
        if self.lexicon.rules.string_aliases and not self.cues.isdisjoint(("SELECT", "FROM")):
            self._keep_aliases()
        if "CONFIG" in self.cues:
            for match in _SET_CONFIG.finditer(skeleton):
                self.sensitive = True
                if self._value(match.start(1)).lower() == "search_path":
                    self._keep(match.span(), lambda value: value)

    def _keep_aliases(self) -> None:
        """A string that names a column becomes a quoted name."""
        rules = self.lexicon.rules
        quote = "`" if rules.depth == 2 else '"'
        for match in _ALIASES.finditer(self.skeleton):
            at = match.start(match.lastindex or 0)
            if match[1] or (rules.semicolons_optional and _in_select_list(self.skeleton, at)):
                self.sensitive = True
                if _ALIAS.fullmatch(value := self._value(at)):
                    self.kept[at] = quote + value + quote

    def _keep_ordinals(self) -> None:
        for cue in self.cues & _ORDERINGS.keys():
            for at in _ordinals(self.skeleton, _ORDERINGS[cue]):
                self._keep((at, at + 1), lambda value: value if value.isdigit() and len(value) < 5 else None)

    def _keep_code(self) -> None:
        """SQL in a string stays, with its own literals masked."""
        skeleton = self.skeleton
        if not self.cues.isdisjoint(_CODE_CUES):
            for match in _CODE.finditer(skeleton):
                self.sensitive = True
                bound = _USING.match(skeleton, match.end()) is not None
                if _SQL_START.match(code := self._mask_inside(match.start(1), numbered=bound)):
                    self.kept[match.start(1)] = self._quote_code(code, match.start(1))
        if self.cues.isdisjoint(("DO", "FUNCTION", "PROCEDURE")):
            return
        end = -1
        for match in _BODY.finditer(skeleton):
            if match.start() < end or match.start(1) in self.kept:
                continue
            start, end = (
                skeleton.rfind(";", 0, match.start()) + 1,
                skeleton.find(";", match.end()) % (len(skeleton) + 1),
            )
            if _ROUTINE.match(skeleton, start) and self._language(start, end) in _SQL_LANGUAGES:
                self.sensitive = True
                self.kept[match.start(1)] = self._quote_code(self._mask_inside(match.start(1)), match.start(1))

    def _language(self, start: int, end: int) -> str:
        match = _LANGUAGE.search(self.skeleton, start, end)
        if not match:
            return ""
        self.sensitive = True
        return self._value(match.start(1)).upper() if match.start(1) in self.tokens else match[1]

    def _mask_inside(self, position: int, *, numbered: bool = False) -> str:
        if self.nesting >= _MOST_NESTING:
            return "?"
        code = _with_numbered_marks(self._value(position), self.lexicon) if numbered else self._value(position)
        inside = _Masker(code, self.lexicon, dict(self.variables), self.procedures, self.nesting + 1)
        return inside.result().sql

    def _quote_code(self, code: str, position: int) -> str:
        original = self.tokens[position].text
        tag = original[: original.index("$", 1) + 1] if original[0] == "$" else ""
        return f"{tag}{code} {tag}" if tag else self.lexicon.literal(code)


def _with_numbered_marks(code: str, lexicon: Lexicon) -> str:
    """Once numbers are masked, a `?` that USING fills could not be told from them."""
    marks = [token for token in lexicon.literals(code) if token.text == "?" and not lexicon.rules.search_path]
    sign = "@" if lexicon.rules.name == "bigquery" else ":"
    pieces = around(code, marks)
    return pieces[0] + "".join(f"{sign}_{number}{piece}" for number, piece in enumerate(pieces[1:], 1))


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


def _folded_rows(rows: re.Match[str]) -> str:
    first, *others = dict.fromkeys(_ROW.findall(rows[2]))
    return rows[1] + ", ".join([first, *(row for row in others if not _READS_NOTHING.fullmatch(row))])


def _folded(items: re.Match[str]) -> str:
    before = items.string[max(items.start() - 40, 0) : items.start()].upper().split()[-1:]
    return items[1] if before == ["IN"] or "".join(before).endswith("ARRAY") else items[0]


def _in_select_list(skeleton: str, position: int) -> bool:
    start = skeleton.rfind("SELECT", max(position - 20_000, 0), position)
    before = skeleton[start:position]
    return start >= 0 and before.count("(") == before.count(")") and "FROM" not in before


def _never_closes(token: Token) -> bool:
    return token.kind == STRING and token.text[0] == "'" and token.text.count("'") % 2 == 1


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
