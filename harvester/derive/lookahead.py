"""Reads the journal ahead of the replay, for the objects that will prove scratch and for defaults that show late."""

from collections.abc import Iterator
from datetime import date
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from harvester.engines.cluster import Cluster, each, split
from harvester.ingest.journal import Journal
from harvester.model.batches import to_executions, to_values
from harvester.model.execution import Execution
from harvester.model.lineage import content_id
from harvester.model.times import DAY, day_of, micros
from harvester.replay.foresight import CONTROLS, HORIZON, MAY_END, MAY_WRITE, SAVEPOINTS, SETS_PATH, Foresight, Lives
from harvester.replay.later_defaults import MAY_CHANGE, LaterDefaults, shown_by
from harvester.sql.dialects import rules_for
from harvester.store.commit import Draft
from harvester.store.tables import EXECUTIONS

_ROWS_AT_ONCE = 20_000


def look_ahead(draft: Draft, dialect: str, since: int, cluster: Cluster | None = None) -> Foresight:
    """The foresight for all executions from a time on. A history that drops nothing costs a glance at its texts."""
    days = sorted(day for day in Journal(draft).sizes() if day >= day_of(max(since, 0)))
    # What becomes of an object shows within the horizon, and its transaction may have begun the day before.
    tasks = [
        (group, draft.part(day for day in days if _start(group[0]) - DAY <= _start(day) <= _start(group[-1]) + HORIZON))
        for group in split(days, cluster)
    ]
    return {key: fates for found in each(cluster, partial(_look_ahead, dialect), tasks) for key, fates in found.items()}


def within(foresight: Foresight, days: list[str]) -> Foresight:
    """The part of a foresight for the executions of some consecutive days."""
    start, end = _start(days[0]), _start(days[-1]) + DAY
    return {key: fates for key, fates in foresight.items() if start <= key[0] < end}


def _start(day: str) -> int:
    return micros(date.fromisoformat(day))


def _look_ahead(dialect: str, task: tuple[list[str], Draft]) -> Foresight:
    days, draft = task
    labels, lacks_defaults = _ended_labels(dialect, draft), _lacks_defaults(draft)
    if not labels and not lacks_defaults:
        return {}
    journal, lives, defaults = Journal(draft), Lives(rules_for(dialect), labels), LaterDefaults()
    for rows in (rows for day in sorted(journal.sizes()) for rows in journal.in_order(day)):
        if labels:
            lives.add(_executions(rows, _shaping_lives(rows, lives)))
        if lacks_defaults:
            defaults.add(_executions(rows, _settling_defaults(rows, defaults)))
    found = lives.foresight()
    for key, shown in defaults.found.items():
        found[key] = (*found.get(key, ()), shown)
    return within(found, days)


def _executions(rows: pa.Table, mask: pa.ChunkedArray) -> Iterator[Execution]:
    chosen = rows.filter(mask)
    for offset in range(0, chosen.num_rows, _ROWS_AT_ONCE):
        yield from to_executions(chosen.slice(offset, _ROWS_AT_ONCE))


def _lacks_defaults(draft: Draft) -> bool:
    """Whether any statement has a session and a report, but no database."""
    columns = ["session", "reported", "database"]
    tables = (
        draft.store.read_file(file, columns, repeated=columns) for file in draft.files if file.table == EXECUTIONS
    )
    wanted = pc.field("session").is_valid() & pc.field("reported").is_valid() & pc.field("database").is_null()
    return any(rows["reported"].null_count < rows.num_rows and rows.filter(wanted).num_rows for rows in tables)


def _settling_defaults(rows: pa.Table, defaults: LaterDefaults) -> pa.ChunkedArray:
    """The writes without a report, and the statements of their sessions that set or show the defaults."""
    sessions, texts = rows["session"].cast(pa.string()), rows["sql"]
    unreported = pc.and_(rows["reported"].is_null(), _matching(texts, MAY_CHANGE))
    waiting = pa.concat_arrays([sessions.filter(unreported).unique(), pa.array([*defaults.waiting], pa.string())])
    is_waiting = pc.is_in(sessions, waiting)
    pairs = set(zip(*(to_values(rows[name].filter(is_waiting)) for name in ("sql", "reported")), strict=True))
    showing = pa.array([sql for sql, reported in pairs if sql and reported and shown_by(sql, reported)], pa.string())
    settles = pc.or_(_matching(texts, SETS_PATH), pc.is_in(texts, showing))
    return pc.or_(unreported, pc.and_(is_waiting, settles))


def _shaping_lives(rows: pa.Table, lives: Lives) -> pa.ChunkedArray:
    may_matter = pc.or_(_naming(rows["sql"], lives), _naming(rows["reported"], lives))
    savepoints = _matching(rows["sql"], SAVEPOINTS)
    kinds = (pc.and_not(_matching(rows["sql"], pattern), savepoints) for pattern in (CONTROLS, SETS_PATH))
    controls = (_deciding_controls(rows, may_matter, is_control) for is_control in kinds)
    return reduce(pc.or_, controls, pc.or_(may_matter, savepoints))


def _deciding_controls(rows: pa.Table, may_matter: pa.ChunkedArray, is_control: pa.ChunkedArray) -> pa.ChunkedArray:
    """The statements, such as BEGIN or USE, of the sessions that name an object, and each other's first and last.

    Those show the transactions and paths that reach into the rows before and after.
    """
    numbers, sessions = pa.arange(0, rows.num_rows), rows["session"].cast(pa.string())
    controls = pa.table({"session": sessions, "row": numbers}).filter(is_control)
    edges = controls.group_by("session").aggregate([("row", "min"), ("row", "max")])
    is_edge = pc.is_in(numbers, pa.concat_arrays([*edges["row_min"].chunks, *edges["row_max"].chunks, numbers[:0]]))
    return pc.or_(is_edge, pc.and_(is_control, pc.is_in(sessions, sessions.filter(may_matter).unique())))


def digest(foresight: Foresight, time: int) -> str:
    """A hash of the foresight that a checkpoint at this time rests on, and that later rows could still change."""
    recent = sorted(item for item in foresight.items() if time - HORIZON <= item[0][0] <= time)
    return content_id(recent) if recent else ""


def _ended_labels(dialect: str, draft: Draft) -> set[str]:
    lives, labels = Lives(rules_for(dialect), set()), set[str]()
    for file in draft.files:
        if file.table == EXECUTIONS:
            rows = draft.store.read_file(file, ["sql", "reported"], repeated=["sql", "reported"])
            rows = rows.filter(pc.or_(_matching(rows["sql"], MAY_END), _matching(rows["reported"], MAY_END)))
            for sql, reported in set(zip(*map(to_values, rows.columns), strict=True)):
                labels.update(lives.ended_by(sql, reported))
    return labels


def _matching(texts: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Which of a dictionary-encoded column's texts match."""
    found = [pc.match_substring_regex(chunk.dictionary, pattern).take(chunk.indices) for chunk in texts.chunks]
    return pa.chunked_array(found, pa.bool_()).fill_null(False)


def _naming(texts: pa.ChunkedArray, lives: Lives) -> pa.ChunkedArray:
    """Which texts write, and name one of the objects. Each distinct text is looked at once."""
    found = []
    for chunk in texts.chunks:
        writes = pc.match_substring_regex(chunk.dictionary, MAY_WRITE).to_pylist()
        pairs = zip(writes, chunk.dictionary.to_pylist(), strict=True)
        named = [may_write and lives.are_named_in(text) for may_write, text in pairs]
        found.append(pa.array(named, pa.bool_()).take(chunk.indices))
    return pa.chunked_array(found, pa.bool_()).fill_null(False)
