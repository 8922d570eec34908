"""What the gate reads of a source besides its lineage: its saved state, its span, and SQL that has no runs."""

from collections.abc import Iterator

import msgspec
import pyarrow.compute as pc

from harvester.model.execution import DEFINITION, STATEMENT, SUCCESS
from harvester.model.lineage import dotted
from harvester.model.report import decode
from harvester.model.times import day_of, latest_plausible
from harvester.store.read import DatasetId, Snapshot
from harvester.store.rows import among, rows_of
from harvester.store.store import Store
from harvester.store.tables import EXECUTIONS, RUNS
from harvester.wording import counted


class SavedState(msgspec.Struct):
    """The part of a harvest's resume state that the gate needs."""

    cursor: bytes | None = msgspec.field(default=None, name="source")
    definitions: dict[str, str] = {}


def saved_state(store: Store, source: str) -> SavedState:
    stored = store.blob(store.manifest.sources[source].resume_state)
    return msgspec.msgpack.decode(stored, type=SavedState) if stored else SavedState()


def coverage(snapshot: Snapshot, namespaces: set[str], since: int | None) -> Iterator[str]:
    """For each system, the days of history that count, and whether its catalog was read."""
    store, roles = snapshot.tables.store, snapshot.tables.roles
    first, last = "" if since is None else day_of(since), day_of(snapshot.time or latest_plausible())
    for namespace in sorted(namespaces):
        sources = snapshot.engines(namespace)
        logs = [name for name in sources if roles[name] == "history"]
        if sources and not logs:
            yield f"{namespace}: no query history was harvested, so readers outside the project are unknown"
        for name in logs:
            days = sorted({f.date for f in store.files(RUNS, name) if f.date and first <= f.date <= last})
            span = (
                f"history from {days[0]} to {days[-1]}, with runs on {counted(len(days), 'day')}"
                if days
                else "no history"
            )
            if saved_state(store, name).definitions:
                yield f"{name}: {span}; its catalog was read"
            else:
                yield f"{name}: {span}; no catalog was read, so older views are unknown"


def model_queries(snapshot: Snapshot, source: str) -> dict[DatasetId, str]:
    """The masked statement that now defines each of a project's models. Most are in its journal's last day."""
    store = snapshot.tables.store
    wanted = {row.dataset_id for row in snapshot.latest if row.source == source and row.edge_set_ids}
    namespace, found = store.manifest.sources[source].namespace, dict[DatasetId, str]()
    for file in sorted(store.files(EXECUTIONS, source), key=lambda file: file.date or "")[::-1]:
        table = store.read_file(file, ["kind", "status", "logged_at", "sql", "reported"])
        table = among(among(table, "kind", [STATEMENT]), "status", [SUCCESS]).sort_by([("logged_at", "descending")])
        for row in rows_of(table):
            if snapshot.time is None or row["logged_at"] <= snapshot.time:
                for written in decode(row["reported"] or "{}").writes:
                    found.setdefault((written.target[0] or namespace, dotted(written.target)), row["sql"])
        if wanted <= found.keys():
            break
    return {dataset: sql for dataset, sql in found.items() if sql and not snapshot.is_dropped(dataset)}


def view_definitions(snapshot: Snapshot, source: str) -> dict[DatasetId, str]:
    """The masked statements of the views that only the warehouse's catalog has shown."""
    store = snapshot.tables.store
    rows = (row for row in snapshot.latest if row.source == source and not row.run_id and not row.dropped)
    views = [row for row in rows if snapshot.kind(row.dataset_id).endswith("view")]
    days, found = {day_of(row.valid_from) for row in views}, {}
    for file in sorted(store.files(EXECUTIONS, source), key=lambda file: file.date or ""):
        if file.date in days:
            table = among(store.read_file(file, ["kind", "sql", "database", "schema"]), "kind", [DEFINITION])
            for row in rows_of(table.filter(pc.is_valid(table["sql"]))):
                header = row["sql"].partition(" AS")[0].partition("(")[0].strip()
                name = header.rpartition(" ")[2].rpartition(".")[2].strip('"`')
                found[f"{row['database']}.{row['schema']}.{name}".lower()] = row["sql"]
    return {row.dataset_id: found[row.dataset.lower()] for row in views if row.dataset.lower() in found}
