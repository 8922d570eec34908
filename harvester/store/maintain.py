"""Upkeep of the store's files: merging small ones, dropping expired rows, and deleting what no manifest lists."""

import copy
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from harvester.errors import StoreError
from harvester.files import STORE_MARK, File
from harvester.model.times import DAY, day_of
from harvester.store import mirror
from harvester.store.commit import Commit
from harvester.store.folder import Disk
from harvester.store.manifest import Checkpoint, DataFile, Manifest, SourceEntry
from harvester.store.store import COMMITS, SPOOLS, STAGING, STATE, Store, manifest_path
from harvester.store.tables import BY_DATE, EDGES, EXECUTIONS, LINEAGE, ROWS_A_FILE, RUNS, SCHEMAS, TABLES, VERSIONS

SEALED = 0
"""The segment that no replay replaces."""

_ATTEMPTS = 3
_MOST_BYTES = 16_000_000
_OURS = re.compile(r"[0-9a-f]{32}\.(?:parquet|zst)|\.[0-9a-f]{32}\.tmp")
_LONGEST_SPARK_HARVEST = 3 * DAY
_IDS = {LINEAGE: "lineage_id", EDGES: "edge_set_id", SCHEMAS: "schema_id"}


def amend(
    store: Store, source: str, change: Callable[[Commit, SourceEntry], None], *, dry_run: bool = False
) -> tuple[list[DataFile], list[DataFile]]:
    """Commits a change to one source, and gives its files before and after. A harvest that gets in first wins."""
    for attempt in count(1):
        store.manifest = store.latest()
        commit, entry = Commit(store, source), copy.deepcopy(store.manifest.sources[source])
        files = list(commit.files)
        try:
            change(commit, entry)
            if commit.files != files and not dry_run:
                commit.finish(entry)
            break
        except StoreError:
            if attempt == _ATTEMPTS or not commit.is_overtaken(store.latest()):
                raise
        finally:
            commit.abandon()
    return files, commit.files


def compact(commit: Commit, checkpoints: Sequence[Checkpoint]) -> None:
    """Merges files that a replay would keep or replace together, whichever checkpoint it went back to."""
    ends = [SEALED, *(checkpoint.segment for checkpoint in checkpoints)]
    groups: dict[object, list[DataFile]] = defaultdict(list)
    for file in commit.files:
        groups[file.table, file.date, file.segment and sum(end < file.segment for end in ends)].append(file)
    for files in groups.values():
        # The journal's order is that of its files, and new ones go last. So only a tail can be written again.
        batches = [*_batches(files)]
        first = next((position for position, batch in enumerate(batches) if len(batch) > 1), len(batches))
        for batch in batches[first:]:
            rows = pa.concat_tables(_read(commit.store, file) for file in batch).unify_dictionaries().combine_chunks()
            segment = max(batch, key=lambda file: file.segment or 0).segment
            commit.add(batch[0].table, rows, date=batch[0].date, segment=segment)
            commit.remove(batch)


def _batches(files: list[DataFile]) -> Iterator[list[DataFile]]:
    batch: list[DataFile] = []
    rows = size = 0
    for file in files:
        if batch and (rows + file.rows > ROWS_A_FILE or size + file.size > _MOST_BYTES):
            yield batch
            batch, rows, size = [], 0, 0
        batch.append(file)
        rows, size = rows + file.rows, size + file.size
    yield batch


def _read(store: Store, file: DataFile) -> pa.Table:
    """A day's rows repeat their texts, which would not fit in memory if each row had its own."""
    texts = [field.name for field in TABLES[file.table] if field.type == pa.string() and not field.name.endswith("id")]
    return store.read_file(file, repeated=texts if file.table in BY_DATE else ())


def older(commit: Commit, day: str) -> list[DataFile]:
    """A commit brings `activity` into line with the runs by itself."""
    return [file for file in commit.files if file.table in (EXECUTIONS, RUNS) and (file.date or "") < day]


def expire(commit: Commit, first_day: str, last_sequence: int) -> tuple[set[str], set[str]]:
    """Drops the days before `first_day`, and seals the versions up to `last_sequence`.

    Gives the content addresses that are now sealed, and those that went because only expired runs used them.
    """
    store = commit.store
    commit.remove(older(commit, first_day))
    used: set[str] = set()
    sealed: set[str] = set()
    for file in _files(commit, RUNS):
        used |= _distinct(store.read_file(file, ["lineage_id"])["lineage_id"])
    for file in _files(commit, VERSIONS):
        rows = store.read_file(file)
        is_old = pc.less_equal(rows["sequence"], last_sequence)
        for ids, part in ((used, rows), (sealed, rows.filter(is_old))):
            ids |= _distinct(part["schema_id"], pc.list_flatten(part["edge_set_ids"]))
        _refile(commit, file, rows.filter(is_old), rows.filter(pc.invert(is_old)))
    gone: set[str] = set()
    for table, key in _IDS.items():
        is_used, is_sealed = (pa.array(list(ids), pa.string()) for ids in (used, sealed))
        for file in _files(commit, table):
            rows = store.read_file(file)
            gone |= _distinct(rows[key]) - used
            rows = rows.filter(pc.is_in(rows[key], is_used))
            if table == LINEAGE:
                inputs, outputs = (pc.list_flatten(rows[side]) for side in ("inputs", "outputs"))
                named = ((inputs, "schema_id"), (outputs, "schema_id"), (outputs, "edge_set_id"))
                used |= _distinct(*(pc.struct_field(items, field) for items, field in named))
            is_old = pc.is_in(rows[key], is_sealed)
            _refile(commit, file, rows.filter(is_old), rows.filter(pc.invert(is_old)))
    return sealed, gone


def _files(commit: Commit, table: str) -> list[DataFile]:
    return [file for file in commit.files if file.table == table]


def _distinct(*columns: pa.ChunkedArray) -> set[str]:
    return {value for column in columns for value in pc.unique(column.drop_null()).to_pylist()}


def _refile(commit: Commit, file: DataFile, sealed: pa.Table, others: pa.Table) -> None:
    if file.segment == SEALED or others.num_rows == file.rows:
        return
    commit.remove([file])
    for rows, segment in ((sealed, SEALED), (others, file.segment)):
        if rows.num_rows:
            commit.add(file.table, rows, segment=segment)


def sweep(store: Store, grace: int, *, dry_run: bool = False) -> list[File]:
    """Deletes the files that a crash left, and retired ones, once they have lain for `grace` microseconds.

    An unlisted file may belong to a harvest that is still running. Its age makes that unlikely, and the commit that
    comes before the deleting makes it harmless: such a harvest finds `swept` changed, and goes again.
    """
    now = time.time_ns() // 1000
    stored = [file for folder in (*TABLES, STORE_MARK) for file in store.folder.walk(folder)]
    young = {file.url for file in stored if now - file.modified < grace}
    ours = [file for file in stored if _is_ours(file) and file.url not in young]
    ours += [f for f in stored if f.url.startswith(SPOOLS) and now - f.modified > max(grace, _LONGEST_SPARK_HARVEST)]
    while True:
        before = store.latest()
        shown = mirror.mirrored(store)
        waiting = [file for file in before.retired if file.commit > shown or manifest_path(file.commit) in young]
        needed = _listed(before) | _names(file.path for file in waiting)
        spare = [file for file in ours if file.name not in needed]
        if dry_run or not spare:
            return spare
        number, retired = before.commit + 1, _names(file.path for file in before.retired)
        swept = before.swept if all(file.name in retired for file in spare) else number
        after = replace(before, commit=number, retired=waiting, swept=swept)
        if store.folder.write(manifest_path(number), msgspec.json.encode(after), exclusive=True):
            break
    store.manifest = after
    mirror.bring_up_to_date(store)
    for file in spare:
        store.folder.delete(file.url)
    if isinstance(store.folder, Disk):
        _remove_expired_folders(store.folder, after)
    return spare


def _remove_expired_folders(disk: Disk, manifest: Manifest) -> None:
    first_day = day_of(max((entry.horizon for entry in manifest.sources.values()), default=0))
    for folder in (folder for table in BY_DATE for folder in (disk.root / table).glob("date=*")):
        # Another source may still have files in it.
        with suppress(OSError):
            if folder.name < f"date={first_day}":
                folder.rmdir()


def _is_ours(file: File) -> bool:
    folder = file.url.rpartition("/")[0]
    is_swept = folder.partition("/")[0] in TABLES or folder in (STORE_MARK, COMMITS, STATE, STAGING)
    return is_swept and _OURS.fullmatch(file.name) is not None


def _listed(manifest: Manifest) -> set[str]:
    blobs = (blob for entry in manifest.sources.values() for blob in entry.blobs)
    return {file.name for file in manifest.files} | _names(blobs)


def _names(paths: Iterable[str]) -> set[str]:
    """A file keeps its name on its way through staging."""
    return {path.rpartition("/")[2] for path in paths}
