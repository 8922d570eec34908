"""The harvest of one source from its cursor on, and the rebuilding of one from its journal."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import msgspec

from harvester.harvest import spool
from harvester.harvest.reading import Reader
from harvester.harvest.turns import Turn
from harvester.harvest.update import Job, Update
from harvester.model.times import micros
from harvester.sources import SourceSettings, Window
from harvester.store.manifest import Outcome

_ATTEMPTS = 5


def harvest(job: Job, source: SourceSettings, window: Window) -> Outcome:
    """A harvest of a window leaves the cursor alone."""
    return _commit(job._replace(kind=source.kind), partial(_harvest, source, window))


def rebuild(job: Job) -> Outcome:
    return _commit(job._replace(command="rebuild"), _rebuild)


def _commit(job: Job, work: Callable[[Update], None]) -> Outcome:
    turn = Turn(job.store.folder, job.source)

    def again(lost: int) -> bool:
        turn.claim()
        return lost < _ATTEMPTS

    with turn.kept():
        return job.commit(work, again)


def _harvest(settings: SourceSettings, window: Window, update: Update) -> None:
    job, entry, cursor = update.job, update.entry, update.cursor()
    moves_cursor = window == Window()
    if settings.since and window.since is None:
        window = window._replace(since=micros(settings.since))
    with (
        spool.scratch(job.store.folder if job.cluster else None, window, entry.horizon) as spooled,
        closing(Reader(update.open(settings, cursor.source), cursor.memory(), spooled)) as reader,
    ):
        slices = reader.source.slices(window)
        job.progress.begin("reading", sum(part.size for part in slices))
        reader.read(slices, job.cluster, job.progress)
        placed = update.place(reader.source.definitions(), cursor.definitions, spooled)
        reader.close()
        if state := update.take(reader, placed):
            cursor.variables = reader.memory.variables_to_keep(state.facts)
    cursor.procedures = reader.memory.procedures
    moved = reader.source.cursor()
    if moves_cursor:
        cursor.source, entry.position = moved, reader.source.position()
    entry.cursor = update.commit.put_blob(msgspec.msgpack.encode(cursor))
    update.outcome.notices += dict.fromkeys(reader.source.notices)


def _rebuild(update: Update) -> None:
    entry = update.entry
    entry.analyses, entry.is_logged_elsewhere = None, update.job.store.manifest.is_logged_elsewhere(entry)
    update.derive(None)
