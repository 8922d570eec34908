"""Reads Jinja without running it. Compiled SQL and dbt's list of macros show only the branches that one run took."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from harvester_connectors.dbt.artifacts import Node

_VARIES = re.compile(
    r"\b(?:is_incremental|should_full_refresh|run_started_at|invocation_id|env_var|run_query|load_result"
    r"|target\.(?!type\b)\w+|flags\.\w+|modules\.datetime)\b"
)
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_TAG = re.compile(r"\{\{.*?\}\}|\{%-?\s*(?P<verb>\w*).*?%\}", re.DOTALL)
_SET = re.compile(r"\{%-?\s*(?:set\s+(\w+)\s*-?%\}.*?endset|(?:set|do)\s+(\w+).*?%\})", re.DOTALL)
_VARIABLE = re.compile(r"""\bvar\(\s*["']([^"']+)""")
_LAYOUT = re.compile(r"/\*.*?\*/|--[^\n]*|\s", re.DOTALL)


class Macros:
    """The macros of a project and its packages, by id."""

    def __init__(self, macros: dict[str, Node]) -> None:
        self._macros = macros
        self._by_name: dict[str, list[str]] = {}
        for id_ in sorted(macros):
            self._by_name.setdefault(id_.rpartition(".")[2], []).append(id_)

    def with_called(self, texts: list[str], listed: Iterable[str] = ()) -> list[str]:
        """The texts, then those of the `listed` macros and of all that any of them may call."""
        found = [*texts]
        ids = [*dict.fromkeys([*listed, *(id_ for text in texts for id_ in self._named_in(text))])]
        for id_ in ids:
            if macro := self._macros.get(id_):
                found.append(macro.macro_sql or "")
                ids += sorted({*macro.macros, *self._named_in(found[-1])}.difference(ids))
        return found

    def conditional_code(self, texts: list[str]) -> list[str]:
        """The parts of these texts that only some runs compile, with all that they use. Layout is left out."""
        parts = set()
        for text in map(_without_comments, texts):
            for conditions, block in _branches(text):
                if varies(self._with_used(conditions, text)):
                    parts.update(self._with_used(block, text))
        return sorted({_LAYOUT.sub("", _without_comments(part)) for part in parts})

    def _with_used(self, part: str, text: str) -> list[str]:
        """A part of a text, with the text's assignments and the macros that it rests on."""
        parts, unused = [part], [*_SET.finditer(text)]
        for found in parts:
            names = _words(found, r"\w+")
            parts += (one[0] for one in unused if (one[1] or one[2]) in names)
            unused = [one for one in unused if (one[1] or one[2]) not in names]
        return self.with_called(parts)

    def _named_in(self, text: str) -> list[str]:
        return [id_ for name in sorted(_words(text, r"\w+(?=\s*\()")) for id_ in self._by_name.get(name, ())]


def varies(texts: Iterable[str]) -> bool:
    """Whether what these texts compile to depends on the run."""
    return any(_VARIES.search(_tags(text)) for text in texts)


def variables(texts: Iterable[str]) -> set[str]:
    """The project's variables that these texts read."""
    return {name for text in texts for name in _VARIABLE.findall(_tags(text))}


def _branches(text: str) -> Iterator[tuple[str, str]]:
    """The conditions and the whole text of each `{% if %}` block, and of each tag with an `if` inside."""
    opened: list[list[re.Match[str]]] = []
    for tag in _TAG.finditer(text):
        if tag["verb"] == "if":
            opened.append([tag])
        elif tag["verb"] == "elif" and opened:
            opened[-1].append(tag)
        elif tag["verb"] == "endif" and opened:
            conditions = opened.pop()
            yield "".join(one[0] for one in conditions), text[conditions[0].start() : tag.end()]
        elif re.search(r"\sif\s", tag[0]):
            yield tag[0], tag[0]


def _without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


@lru_cache(maxsize=10_000)
def _tags(text: str) -> str:
    return " ".join(tag[0] for tag in _TAG.finditer(_without_comments(text)))


@lru_cache(maxsize=10_000)
def _words(text: str, pattern: str) -> frozenset[str]:
    return frozenset(re.findall(rf"\b{pattern}", _tags(text)))
