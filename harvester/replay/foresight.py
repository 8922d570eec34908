"""Looks ahead in a history for the objects that will be made, passed on and dropped within a day.

The replay must know that when it meets the CREATE, so this goes by text and reports alone. What it finds for an
execution depends only on the `HORIZON` that follows it. So any harvest that has those rows finds the same.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from harvester.model.actions import Use
from harvester.model.execution import COMMITTED_STATUSES, STATEMENT, Execution
from harvester.model.families import is_generated
from harvester.model.lineage import label_of
from harvester.model.report import decode
from harvester.model.times import DAY, HOUR
from harvester.sql import lifecycle
from harvester.sql.dialects import DialectRules
from harvester.sql.lifecycle import DROP, MAKE, RENAME, SWAP, TEMPORARY, Event, Parts
from harvester.sql.tokens import script
from harvester.sql.tokens.lexer import lexicon_for

LONGEST_LIFE = DAY
HORIZON = 2 * DAY
MAY_END = r"(?i)\b(?:DROP|RENAME)\b"
MAY_WRITE = r'(?i)\b(?:INSERT|MERGE|UPDATE|DELETE|COPY|CREATE|REPLACE|ALTER|DROP|INTO|UNLOAD)\b|"(?:writes|changes)"'
CONTROLS = r"(?i)^(?:BEGIN|START|COMMIT|END|ROLLBACK|ABORT)\b"
SAVEPOINTS = r"(?i)^(SAVEPOINT|RELEASE|ROLLBACK\s+(?:\w+\s+)?TO)\s+(?:SAVEPOINT\s+)?([^;]+)"
SETS_PATH = r"(?i)^(?:USE\b|(?:RE)?SET\s+(?:\w+\s+)?(?:SEARCH_PATH|SCHEMA|CATALOG)\b|SELECT\s[\w.\s]*SET_CONFIG\b)"
"""Patterns, for both Python and RE2, that the texts or reports of the executions that matter here match."""

_AT_ONCE = HOUR // 6
_USE, _ARRIVE, _REPLACE, _PATH, _TIE = "use", "arrive", "replace", "path", "tie"
_WORDS = re.compile(r"[\w$#]+")
_QUOTED = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\]"]+)\]')
_WRITES = re.compile(MAY_WRITE)
_KEEPS_PATH = re.compile(r"(?is)USE\s+(?:ROLE|WAREHOUSE|SECONDARY)\s|SELECT\s(?!.*search_path)")
_TIES = re.compile(
    r"(?is)CREATE\s+(?:\w+\s+){0,3}?TRIGGER\s|(?:CREATE|ALTER)\s.*?\s(?:PARTITION\s+OF|ATTACH\s+PARTITION|INHERITS?)\b"
)
_DEFINES_READER = re.compile(r"(?i)CREATE\s+(?:\w+\s+){0,4}?(?:VIEW|PROCEDURE|FUNCTION|INDEX|TRIGGER|STREAM|TASK)\b")


class Fate(NamedTuple):
    """What will become of an object that an execution names. `label` is the last part of its name, in lower case."""

    label: str
    gone_at: int
    is_replaced: bool = False
    """It is no scratch object, but one is about to take its name."""
    is_backup: bool = False
    """It is no scratch object, but a table that is given this name only to be dropped at once."""


Foresight: TypeAlias = dict[tuple[int, str], tuple[Fate | Use, ...]]
"""By an execution's time and id: the fates of the objects that it makes or drops, and the defaults that it ran with."""


class _Moment(NamedTuple):
    verb: str
    place: Parts
    """The object's schema and then its database, as far as they are known."""
    time: int
    execution: str
    connection: str
    path: int
    """How often its connection had changed what a bare name finds."""
    is_bare: bool


@dataclass
class _End:
    moment: _Moment
    remade_at: int | None
    is_passed_on: bool = False
    is_tied: bool = False


class _Summary(NamedTuple):
    events: list[Event]
    used: set[str]
    """The labels from which it may have filled another object."""
    control: str = ""
    tied: frozenset[str] = frozenset()
    """The labels that it makes a partition, an heir or a parent, or gives a trigger. No scratch object has those."""
    savepoint: str = ""
    """The savepoint that `control` sets, releases or rolls back to."""


class Lives:
    """The makings, uses and ends of the objects with some labels. Executions are added in the history's order."""

    def __init__(self, rules: DialectRules, labels: set[str] | None = None) -> None:
        self._rules = rules
        self._labels = labels
        self._moments: dict[str, list[_Moment]] = defaultdict(list)
        self._uncommitted: dict[str, list[tuple[str, _Moment]]] = {}
        self._savepoints: dict[str, list[tuple[str, int]]] = {}
        """Each connection's savepoints, with how many uncommitted moments came before each."""
        self._paths: Counter[str] = Counter()
        self._paths_in_doubt: set[str] = set()
        """The connections whose path may change back when their transaction ends."""
        self._undone: set[tuple[str, _Moment]] = set()
        self._summaries = lru_cache(maxsize=10_000)(self._summarize)

    def ended_by(self, sql: str | None, reported: str | None) -> Iterator[str]:
        """The labels of the objects that an execution drops or renames."""
        events = (event for summary in self._summaries(sql, reported) for event in summary.events)
        return (event.name[-1] for event in events if event.verb in (DROP, RENAME))

    def are_named_in(self, text: str) -> bool:
        """Whether a statement or a report may name one of the objects."""
        return self._labels is None or not self._labels.isdisjoint(_labels_in(text.lower()))

    def add(self, executions: Iterable[Execution]) -> None:
        for execution in executions:
            if execution.kind == STATEMENT and execution.status in COMMITTED_STATUSES:
                for summary in self._summaries(execution.sql, execution.reported):
                    self._add(summary, execution)

    def foresight(self) -> Foresight:
        found: Foresight = {}
        for label, moments in sorted(self._moments.items()):
            kept = [moment for moment in moments if (label, moment) not in self._undone]
            for moment, fate in _fates(label, kept):
                key = moment.time, moment.execution
                found[key] = (fate, *found.get(key, ()))
        return found

    def _add(self, summary: _Summary, execution: Execution) -> None:
        connection = execution.connection
        if summary.savepoint:
            self._follow_savepoint(summary.control, summary.savepoint, connection)
        elif summary.control in ("BEGIN", "START"):
            self._uncommitted.setdefault(connection, [])
        elif summary.control == _PATH:
            self._paths[connection] += 1
            if connection in self._uncommitted:
                self._paths_in_doubt.add(connection)
        elif summary.control:
            if connection in self._paths_in_doubt:
                self._paths_in_doubt.remove(connection)
                self._paths[connection] += 1
            self._savepoints.pop(connection, None)
            pending = self._uncommitted.pop(connection, [])
            if summary.control in ("ROLLBACK", "ABORT"):
                self._undone.update(pending)
        for label in summary.used:
            self._note(_USE, (label,), execution)
        for verb, name, other in summary.events:
            if verb == SWAP:
                self._note(_USE, name, execution)
                self._note(_USE, other, execution)
                continue
            self._note(verb, name, execution)
            if verb == RENAME:
                new = (*name[:-1], *other) if len(other) == 1 and self._rules.rename_keeps_schema else other
                self._note(_REPLACE if is_generated(name[-1]) else _ARRIVE, new, execution)
        for label in summary.tied:
            self._note(_TIE, (label,), execution)

    def _follow_savepoint(self, verb: str, name: str, connection: str) -> None:
        pending, savepoints = self._uncommitted.get(connection, []), self._savepoints.setdefault(connection, [])
        if verb == "SAVEPOINT":
            savepoints.append((name, len(pending)))
            return
        latest = max((place for place, (known, _) in enumerate(savepoints) if known == name), default=None)
        if latest is None:
            return
        if verb == "RELEASE":
            del savepoints[latest:]
        else:
            self._undone.update(pending[savepoints[latest][1] :])
            del savepoints[latest + 1 :]

    def _note(self, verb: str, name: Parts, execution: Execution) -> None:
        label = name[-1]
        if self._labels is not None and label not in self._labels:
            return
        # A search path or a quoted default would need the replay, so only a plain default counts.
        defaults = [(part or "").lower() for part in (execution.schema, execution.database)]
        place = (*name[-2::-1], *(part if part.isidentifier() else "" for part in defaults[len(name) - 1 :]))
        path = self._paths[execution.connection]
        moment = _Moment(verb, place, execution.logged_at, execution.id, execution.connection, path, len(name) == 1)
        self._moments[label].append(moment)
        if moment.connection in self._uncommitted and not self._rules.ddl_commits:
            self._uncommitted[moment.connection].append((label, moment))

    def _summarize(self, sql: str | None, reported: str | None) -> list[_Summary]:
        summaries = [self._of_text(one) for one in script.split(sql or "", lexicon_for(self._rules))]
        report = decode(reported) if reported else None
        if report and report.collapsed:
            return []
        if report and len(summaries) < 2:
            (text,) = summaries or [_Summary([], set())]
            written = {write.target for write in report.writes}
            sources = {read.dataset for read in report.reads if written - {read.dataset}}
            sources |= {flow.source for write in report.writes for flow in write.flows if flow.source != write.target}
            is_temporary = lifecycle.makes_temporary(sql or "")
            events = text.events if is_temporary else lifecycle.in_report(report) or text.events
            return [text._replace(events=events, used=text.used | {label_of(name) for name in sources})]
        return summaries

    def _of_text(self, sql: str) -> _Summary:
        if found := re.match(SAVEPOINTS, sql):
            return _Summary([], set(), found[1].split()[0].upper(), savepoint=found[2].strip('"` \n').lower())
        if (control := re.match(CONTROLS, sql)) and ";" not in sql:
            return _Summary([], set(), control[0].upper())
        if re.match(SETS_PATH, sql) and not _KEEPS_PATH.match(sql):
            return _Summary([], set(), _PATH)
        events, text = lifecycle.in_statement(sql), sql.lower()
        if self._rules.table_relationships and _TIES.match(sql):
            return _Summary(events, set(), tied=frozenset(_labels_in(text)))
        if text.startswith(("drop", "alter", "grant")) or _DEFINES_READER.match(sql) or not _WRITES.search(sql):
            return _Summary(events, set())
        # The first name of a write is its target.
        sources = re.sub(r'^(?:\w+\s+)+?(?:into|from|table)\s+(?:if not exists\s+)?(?:"[^"]*"|[^\s("])+', "", text)
        used = _labels_in(sources).difference(event.name[-1] for event in events)
        return _Summary(events, used if self._labels is None else used & self._labels)


def _labels_in(text: str) -> set[str]:
    """All that could be the last part of a name in a text."""
    labels = {*_WORDS.findall(text), *map("".join, _QUOTED.findall(text))}
    return labels | {f"@{label}" for label in labels} if "@" in text or "stage" in text else labels


def _fates(label: str, moments: list[_Moment]) -> Iterator[tuple[_Moment, Fate]]:
    """Goes backwards through the lives of one label's objects, so that each making knows its end."""
    ends: dict[Parts, _End] = {}
    makings: dict[Parts, tuple[_Moment, Fate | None]] = {}
    for moment in reversed(moments):
        if moment.verb in (_USE, _TIE):
            for end in ends.values():
                end.is_passed_on |= moment.verb == _USE
                end.is_tied |= moment.verb == _TIE
            continue
        places = [place for place in ends if _may_be_same(place, moment.place)]
        if moment.verb in (DROP, RENAME):
            later = (found for place, found in makings.items() if _may_be_same(place, moment.place))
            making, fate = min(later, key=lambda found: found[0].time, default=(None, None))
            ends = {place: end for place, end in ends.items() if place not in places}
            ends[moment.place] = _End(moment, making.time if making else None)
            if making and making.time - moment.time < _AT_ONCE:
                if making.verb == _REPLACE:
                    yield moment, Fate(label, moment.time, is_replaced=True)
                elif fate:
                    # The DROP IF EXISTS with which a load begins.
                    yield moment, Fate(label, moment.time)
        elif moment.verb == TEMPORARY:
            # The next DROP of its session is this one's.
            ends = {place: end for place, end in ends.items() if end.moment.connection != moment.connection}
        else:
            end_ = min((ends[place] for place in places), key=lambda end: end.moment.time, default=None)
            fate = Fate(label, end_.moment.time) if end_ and _is_scratch(label, moment, end_) else None
            makings[moment.place] = moment, fate
            if fate:
                yield moment, fate
            elif end_ and _is_backup(moment, end_.moment):
                yield moment, Fate(label, end_.moment.time, is_backup=True)


def _is_scratch(label: str, making: _Moment, end: _End) -> bool:
    life = end.moment.time - making.time
    if life > LONGEST_LIFE or end.is_tied:
        return False
    is_remade = end.remade_at is not None and end.remade_at - end.moment.time < life / 4
    if is_remade and (life > HOUR / 2 or end.moment.connection != making.connection):
        # A table that its next build drops and makes again is there nearly all the time.
        return False
    if is_generated(label):
        return True
    return end.is_passed_on and (making.verb, end.moment.verb) == (MAKE, DROP) and _is_same(making, end.moment)


def _is_backup(making: _Moment, end: _Moment) -> bool:
    is_dropped_at_once = end.verb == DROP and end.time - making.time < _AT_ONCE
    return making.verb in (_ARRIVE, _REPLACE) and is_dropped_at_once and _is_same(making, end)


def _is_same(making: _Moment, end: _Moment) -> bool:
    """Whether an end is surely that of the object made. Another schema may well have a table of its name."""
    has_moved = making.connection == end.connection and making.path != end.path
    return making.place[0] == end.place[0] and not (has_moved and (making.is_bare or end.is_bare))


def _may_be_same(one: Parts, other: Parts) -> bool:
    return all(a == b or not a or not b for a, b in zip(one, other, strict=False))


def foresee(executions: Iterable[Execution], rules: DialectRules) -> Foresight:
    """The foresight of a history that is held in memory."""
    lives = Lives(rules)
    lives.add(executions)
    return lives.foresight()
