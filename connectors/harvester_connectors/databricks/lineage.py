"""One run's lineage rows as a report. Each row is one edge, and keeps its own target."""

from harvester.model.lineage import OWN, Name
from harvester.model.report import Flow, Report, Used, Written
from harvester.sql.text.locations import storage_name, without_secrets
from harvester_connectors.warehouse.views import Row


def dataset(row: Row, side: str, locations: dict[Name, Name]) -> Name | None:
    parts = [row[f"{side}_table_{part}"] for part in ("catalog", "schema", "name")]
    if not all(parts) and row[f"{side}_table_full_name"]:
        parts = row[f"{side}_table_full_name"].replace("`", "").split(".")
    if all(parts):
        return (OWN, *map(str.lower, parts))
    if not row[f"{side}_path"]:
        return None
    # A read by path is logged as such even where an external table lives.
    path = storage_name(without_secrets(row[f"{side}_path"]))
    return locations.get(path, path)


def report(tables: list[Row], columns: list[Row], locations: dict[Name, Name]) -> Report:
    reads: dict[Name, set[str]] = {}
    writes: dict[Name, set[Flow]] = {}
    indirect: set[Name] = set()
    for row in (*tables, *columns):
        source, target = dataset(row, "source", locations), dataset(row, "target", locations)
        # A row whose target is a view tells what the view depends on. Nothing was written.
        if (row["direct_access"] or "").lower() in ("false", "0") or row["target_type"] == "VIEW":
            indirect.update(filter(None, [source]))
            continue
        column, written = row.get("source_column_name") or "", row.get("target_column_name") or ""
        if source:
            reads.setdefault(source, set()).update(filter(None, [column]))
        if target:
            flows = writes.setdefault(target, set())
            flows.update([Flow(source, column, written) if column and written else Flow(source)] if source else [])
    for target, flows in writes.items():
        # A merge is logged as reading its own target. That is an edge only if a value flows.
        flows.discard(Flow(target))
    return Report(
        "",
        tuple(Used(name, tuple(sorted(reads[name]))) for name in sorted(reads)),
        tuple(Written(name, tuple(sorted(writes[name]))) for name in sorted(writes)),
        indirect=tuple(map(Used, sorted(indirect - reads.keys()))),
    )
