"""A small lexer for the work that comes before sqlglot: masking, splitting, and statements that it leaves unparsed."""

import re
import string
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache

from harvester.model.lineage import Value
from harvester.sql.dialects import GENERIC, DialectRules

WORD, QUOTED, STRING, NUMBER, SYMBOL, COMMENT, END = "word", "quoted", "string", "number", "symbol", "comment", "end"

_SIZED_TYPES = (
    "char|character|datetime2|decimal|nchar|number|numeric|nvarchar2?|timestamp(?:_?[nl]?tz)?"
    "|varbinary|varchar2?|varying"
)
"""In alphabetical order, so that RE2 merges their common starts."""
_BREAKS = r" \t\n,()=*+<>;"
_ENDS_WORD = r"""(?!['"&:-]| ?\(\d)"""
"""Not where the word may begin something longer, such as `E'a'`, `file://` or `numeric(10)`."""
_COMMENT_MARKS = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


class TangledError(Exception):
    """Reading a text would take far longer than its length explains."""


class Token(Value, frozen=True):
    """A word, literal, quoted name or symbol, with its place in the text."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        """What to compare with a keyword or a symbol."""
        return self.text.upper() if self.kind in (WORD, SYMBOL) else ""


def around(text: str, tokens: list[Token]) -> list[str]:
    """The pieces of the text before, between and after the tokens."""
    starts, ends = [0, *(token.end for token in tokens)], [*(token.start for token in tokens), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def word_splitter(keeps: str = "") -> Callable[[str], list[str]]:
    """Splits at spaces, control characters and all punctuation but `keeps`, far sooner than a pattern would."""
    signs = set(string.punctuation).difference(keeps)
    table = "".join(" " if char < " " or char in signs else char for char in map(chr, range(128)))
    return lambda text: text.translate(table).split()


def _quoted(quote: str, *, backslash: bool) -> str:
    # A literal that never closes runs to the end of the text, so that a cut statement leaks nothing.
    plain = rf"[^{quote}\\]*" if backslash else f"[^{quote}]*"
    escape = rf"\\(?s:.)?|{quote}{quote}" if backslash else quote + quote
    return f"({quote}){plain}(?:(?:{escape}){plain})*(?:{quote}|$)"


class Lexicon:
    """A dialect's lexical forms, as patterns that mean the same to Python's `re` and to Arrow's RE2."""

    def __init__(self, rules: DialectRules) -> None:
        tokenizer = rules.dialect.tokenizer_class
        self.rules = rules
        self.backslash = "\\" in tokenizer.STRING_ESCAPES
        self.nested_comments = tokenizer.NESTED_COMMENTS
        # A log may be read in the wrong dialect, so dollars quote wherever `$$` has no other use.
        self._dollars = rules.name not in ("mysql", "oracle")

        pairs = [(pair, pair) if isinstance(pair, str) else pair for pair in tokenizer.IDENTIFIERS]
        marks = [(re.escape(left), re.escape(right)) for left, right in pairs]
        self.quoted = "|".join(f"{left}[^{right}]*{right}(?:{right}[^{right}]*{right})*" for left, right in marks)
        # Without a bound, every bracket that never closes would be followed to the end of the text.
        bounded = self.quoted.replace("]*", "]{0,2048}+")
        quotes = [quote for quote in "'\"" if quote in tokenizer.QUOTES and (quote, quote) not in pairs]
        self.string = "|".join(self._strings(quotes, '"""' in tokenizer.QUOTES))
        """Its groups are the opening quotes."""
        self.closed_string = self.string.replace("|$)", ")")
        line_comments = [mark for mark in tokenizer.COMMENTS if isinstance(mark, str)]
        if rules.name == GENERIC:
            line_comments.append("# ")
        self.line_comment = "|".join(map(re.escape, line_comments))
        self.extensions = ["\\", *sorted({*quotes, *line_comments} ^ {"'", "--"})]
        """A text with none of these has only standard SQL's strings and comments, apart from dollar quotes."""
        if '"""' in tokenizer.QUOTES:
            self.extensions.append("'''")
        if rules.name == "oracle":
            self.extensions += ["q'", "Q'"]

        digits = r"\d*" if rules.dialect.IDENTIFIERS_CAN_START_WITH_DIGIT else r"\d*(?:_\d+)*"
        suffix = r"(?:[eE][+-]?\d+)?(?:[bB][dD]|[lLsSyYdDfF])?\b"
        rest = rf"{digits}(?:\.\d*)?{suffix}"
        self.usual_number = rf"\b(?:0(?:[xX][0-9a-fA-F_]+\b|{rest})|[1-9]{rest})|\B\.\d+{suffix}"
        """Decimal or hexadecimal."""
        self.number = rf"\b0[bBoO][0-9a-fA-F_]+\b|{self.usual_number}"

        self.address = r"@[\w.~%$]+/[^\s;(),']*|\bfile://[^\s;(),']*" if rules.is_snowflake else ""
        """Unquoted paths, in which `//` opens no comment."""
        structure = [r"(?:[$#]|[^\x00-\x7f])\d\w*", rf"\b(?i:{_SIZED_TYPES}) ?\(\d{{1,8}}(?:, ?\d{{1,2}})?\)"]
        if rules.name == "bigquery":
            structure.append(r"\b[A-Za-z]\w*(?:-\w+){0,8}-\d\w*\.[A-Za-z_]")
        self.structure = "|".join(filter(None, [*structure, self.address]))
        """Digits that are no literal: `$1`, `größe2`, `numeric(10, 2)`, `my-project-7.sales`."""

        dollar = r"\$(?:[A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*)?\$" if self._dollars else "(?!)"
        skipped = (
            rf"(?P<comment>(?:{self.line_comment})[^\n]*|/\*)|(?P<string>{self.string}|(?<![\w$]){dollar})"
            rf"|(?P<quoted>{bounded})"
        )
        address = f"|{self.address}" if self.address else ""
        self._literals = re.compile(
            # Plain words and punctuation are passed over in bulk, so that few places have every alternative tried.
            rf"(?:[A-Za-z_.{_BREAKS}]++(?<=[A-Za-z_])\d\w*+{_ENDS_WORD})*+"
            rf"(?:[A-Za-z_.{_BREAKS}]*[{_BREAKS}](?!\(?\d))?+"
            rf"(?:[{_BREAKS}]+|[A-Za-z_]\w*+{_ENDS_WORD}|\.(?!\d))*+"
            rf"(?:{skipped}|(?P<number>{self.number})|(?P<word>{self.structure}|\w+|[^?])|(?P<symbol>\?))",
            re.ASCII,
        )
        self._tokens = re.compile(
            rf"\s*(?:{skipped}|(?P<number>{self.number})"
            rf"|(?P<word>(?:(?!){address})|[@#$]{{0,2}}[\w\x80-\U0010ffff][\w$\x80-\U0010ffff]*)"
            r"|(?P<symbol>->>|:=|::|\|\||=>|<<|>>|\S))",
            re.ASCII,
        )

    def _strings(self, quotes: list[str], triple: bool) -> Iterator[str]:
        prefix = r"(?:\b(?:[nNxXbB]|[rR][bB]?|[bB][rR]|[uU]&|_utf8(?:mb4)?))?"
        if triple:
            yield from (rf"{prefix}({quote * 3})(?s:\\.|.)*?(?:{quote * 3}|$)" for quote in quotes)
        if self.rules.name in ("databricks", "spark"):
            yield from (rf"\b[rR]({quote})[^{quote}]*(?:{quote}|$)" for quote in quotes)
        if self.rules.name == "oracle":
            ends = [(r"\[", r"\]"), (r"\{", r"\}"), (r"\(", r"\)"), ("<", ">"), *((c, c) for c in "!#~^/%")]
            yield r"\b[nN]?[qQ](')(?:" + "|".join(rf"{left}(?s:.)*?(?:{right}'|$)" for left, right in ends) + ")"
        yield r"\b[eE]" + _quoted("'", backslash=True)
        yield from (prefix + _quoted(quote, backslash=self.backslash) for quote in quotes)

    def literals(self, text: str) -> Iterator[Token]:
        """Only the comments, literals, quoted names and question marks."""
        position = 0
        while match := self._literals.match(text, position):
            if match.lastgroup == WORD:
                position = match.end()
            else:
                yield (token := self._token(text, match))
                position = token.end

    def token_at(self, text: str, position: int) -> Token:
        while match := self._tokens.match(text, position):
            token = self._token(text, match)
            if token.kind != COMMENT:
                return token
            position = token.end
        return Token(END, "", len(text), len(text))

    def metered(self, text: str) -> "Lexicon":
        """A copy that gives up once it has gone over `text` many times. Masking and splitting have no watchdog."""
        allowance = iter(range(4 * len(text) + 10_000, 0, -1))

        def token_at(text: str, position: int) -> Token:
            if not next(allowance, 0):
                raise TangledError
            return self.token_at(text, position)

        metered = copy(self)
        vars(metered)["token_at"] = token_at
        return metered

    def tokens(self, text: str) -> Iterator[Token]:
        token = self.token_at(text, 0)
        while token.kind != END:
            yield token
            token = self.token_at(text, token.end)

    def _token(self, text: str, match: re.Match[str]) -> Token:
        kind = match.lastgroup or SYMBOL
        start, end = match.span(kind)
        if kind == STRING and text[start] == "$":
            close = text.find(match[kind], end)
            end = len(text) if close < 0 else close + end - start
        elif kind == COMMENT and match[kind] == "/*":
            end = self._comment_end(text, end)
        return Token(kind, text[start:end], start, end)

    def _comment_end(self, text: str, position: int) -> int:
        depth = 1
        for mark in _COMMENT_MARKS.finditer(text, position):
            depth += -1 if mark[0] == "*/" else self.nested_comments
            if not depth:
                return mark.end()
        return len(text)

    def is_open(self, token: Token) -> bool:
        """Whether a token is a string or a comment that never closes."""
        text = token.text
        if token.kind == COMMENT:
            return text[:2] == "/*" and self._comment_end(f"{text} ", 2) > len(text)
        if token.kind != STRING:
            return False
        if text[0] == "$":
            return text.count(text[: text.index("$", 1) + 1]) < 2
        return re.fullmatch(self.closed_string, text) is None

    def value(self, literal: str) -> str:
        """The text that a string literal stands for."""
        if literal[0] == "$":
            tag = literal[: literal.index("$", 1) + 1]
            return literal[len(tag) :].removesuffix(tag)
        prefix = literal[: min(at for quote in "'\"" if (at := literal.find(quote)) >= 0)].lower()
        body = literal[len(prefix) :]
        quote = body[:3] if body[:3] in ("'''", '"""') and self.rules.name == "bigquery" else body[0]
        body = body[len(quote) :].removesuffix(quote)
        if "r" in prefix:
            return body
        if self.backslash or prefix == "e":
            body = _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), body)
        return body.replace(quote * 2, quote)

    def literal(self, value: str) -> str:
        if self.backslash:
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        return "'" + value.replace("'", "''") + "'"


@cache
def lexicon_for(rules: DialectRules) -> Lexicon:
    return Lexicon(rules)
