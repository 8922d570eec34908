"""The keys of masking's cache: whole columns of SQL, with their literals and comments blanked by RE2."""

import re
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from harvester.sql.masking.kept import ORDINAL
from harvester.sql.tokens.lexer import Lexicon

_MARK = "\x01"
"""Opens each match in a key. It is itself a match, so no text can spell a key's marks."""


class MaskingKeys:
    """Gives two texts one key only if they differ in nothing but what their literals and comments hold.

    Most texts have only standard SQL's strings and comments, and a simpler pattern blanks those in two thirds of the
    time. RE2 finds its groups in one pass, as long as they are at most four and each character leaves only one way on.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        # A comment that holds `/*` may nest, which RE2 cannot follow. It stays in the key, and is masked exactly.
        # So does a quote that never closes, and MySQL's `/*! ... */`, which is code.
        plain = "[^*/!]" if lexicon.rules.is_mysql else "[^*/]"
        block = rf"(/\*)(?:/*{plain})*\*+(?:{plain}(?:/*{plain})*\*+)*/"
        kept = f"{lexicon.quoted}|{lexicon.structure}|{_MARK}"
        # The commonest come first, as RE2 tries each in turn to find the groups.
        blanked = rf"{lexicon.number}|{lexicon.closed_string}|({lexicon.line_comment})[^\n]*|{block}"
        self._extensions = [*map(re.escape, lexicon.extensions)]
        self._standard = _keeping_groups(rf"{lexicon.usual_number}|(')[^']*'|(--)[^\n]*|{block}|({kept})", "\x02")
        self._extended = _keeping_groups(f"{blanked}|({kept})", "\x03")
        self._with_ordinals = _keeping_groups(rf"({kept}|\b{ORDINAL}\b)|{blanked}", "\x03")

    def of(self, texts: pa.Array) -> pa.Array:
        # RE2 finds one fixed text far sooner than any of several.
        is_extended = reduce(pc.or_, (pc.match_substring_regex(texts, sign) for sign in self._extensions))
        if not is_extended.true_count:
            return pc.replace_substring_regex(texts, *self._standard)
        standard = pc.replace_substring_regex(pc.if_else(is_extended, None, texts), *self._standard)
        extended = pc.replace_substring_regex(pc.if_else(is_extended, texts, None), *self._extended)
        return pc.coalesce(standard, extended)

    def with_ordinals(self, texts: pa.Array) -> pa.Array:
        """Finer keys, which keep short numbers such as the 1 of GROUP BY 1."""
        return pc.replace_substring_regex(texts, *self._with_ordinals)


def _keeping_groups(pattern: str, end: str) -> tuple[str, str]:
    """The pattern, and a replacement that leaves of each match only its groups, of which RE2 can name nine.

    Patterns that cut a text differently need different `end`s, so that their keys never meet.
    """
    return pattern, _MARK + "".join(rf"\{number + 1}" for number in range(re.compile(pattern).groups)) + end
