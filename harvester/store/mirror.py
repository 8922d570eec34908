"""Shows a commit to other readers: in each table's Delta log, or by moving plain Parquet files into place.

It only repeats what the manifest says, so whoever comes after a crash can finish it.
"""

import json
import time

import pyarrow as pa

from harvester import files
from harvester.store.folder import storing
from harvester.store.manifest import Manifest
from harvester.store.store import STAGING, Store
from harvester.store.tables import BY_DATE, TABLES

_MARK = f"{files.STORE_MARK}/mirrored"
_ATTEMPTS = 5
_PROPERTIES = {"delta.checkpointInterval": "10"}
"""Each harvest reads every table's log from its last checkpoint on, and by default those are 100 commits apart."""


def mirrored(store: Store) -> int:
    mark = (store.folder.read(_MARK) or b"").strip()
    return int(mark) if mark.isdigit() else 0


def bring_up_to_date(store: Store) -> None:
    manifest = store.manifest
    while manifest.commit > mirrored(store):
        if manifest.table_format == "delta":
            for table in TABLES:
                with storing(f"{store.folder.url}/{table}"):
                    _update_log(store, manifest, table)
        else:
            _move_into_place(store, manifest)
        store.folder.write(_MARK, str(manifest.commit).encode())
        # If a later commit came meanwhile, we may just have undone part of its mirror.
        manifest = store.latest()


def _move_into_place(store: Store, manifest: Manifest) -> None:
    staged = set(store.folder.names(STAGING))
    for file in manifest.files:
        if file.name in staged:
            store.folder.move(f"{STAGING}/{file.name}", file.path)
    for retired in manifest.retired:
        if retired.path.endswith(".parquet") and retired.path.rpartition("/")[2] not in staged:
            store.folder.move(retired.path, store.unlisted(retired.path))
        elif retired.path.endswith(".parquet"):
            # On object storage a move is a copy and a delete, and a crash may have come between them.
            store.folder.delete(retired.path)


def _update_log(store: Store, manifest: Manifest, table: str) -> None:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError, TableNotFoundError
    from deltalake.transaction import AddAction, RemoveAction

    url = f"{store.folder.url}/{table}"
    options = files.client_options(url, store.settings.storage_options) if files.is_remote(url) else None
    partitions = ["date"] if table in BY_DATE else []
    schema = TABLES[table].append(pa.field("date", pa.date32())) if partitions else TABLES[table]
    retired = {file.path.removeprefix(f"{table}/") for file in manifest.retired}
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            try:
                delta = DeltaTable(url, storage_options=options)
            except TableNotFoundError:
                delta = DeltaTable.create(
                    url,
                    schema,
                    mode="ignore",
                    partition_by=partitions,
                    name=table,
                    configuration=_PROPERTIES,
                    storage_options=options,
                )
            present = set(delta.get_add_actions().column("path").to_pylist())
            now = int(time.time() * 1000)
            changes: list[AddAction | RemoveAction] = [
                RemoveAction(path, True, now) for path in sorted(present & retired)
            ]
            changes += [
                AddAction(
                    f.relative, f.size, dict.fromkeys(partitions, f.date), now, True, json.dumps({"numRecords": f.rows})
                )
                for f in manifest.files
                if f.table == table and f.relative not in present
            ]
            if changes:
                delta.create_write_transaction(changes, "append", delta.schema(), partitions)
            return
        except DeltaError:
            # Another harvest may be mirroring the same table.
            if attempt == _ATTEMPTS:
                raise
