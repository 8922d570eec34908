"""Reads lineage back from Marquez, which answers 201 also to an event whose columns it skips."""

from collections.abc import Iterable, Iterator
from urllib.parse import quote

from harvester.openlineage.names import marquez_namespace
from harvester.publish import Difference, Http, Target
from harvester.publish.base import MISSING, STALE, UNKNOWN_COLUMN, UNKNOWN_TABLE
from harvester.publish.graph import Dataset


def differences(api: Http, targets: Iterable[Target]) -> Iterator[Difference]:
    seen: set[Dataset] = set()
    for target in targets:
        yield from _edges(api, target)
        for dataset in sorted({target.dataset, *(flow.source for flow in target.flows)} - seen):
            seen.add(dataset)
            yield from _split(api, dataset)


def _edges(api: Http, target: Target) -> Iterator[Difference]:
    dataset = target.dataset
    namespace, name = (quote(part, safe="") for part in (marquez_namespace(dataset.namespace), dataset.name))
    stored = api.get(f"/namespaces/{namespace}/datasets/{name}")
    if stored is None:
        yield Difference(UNKNOWN_TABLE, str(dataset), "absent", "No run that wrote it has been sent.")
        return
    wanted = {
        (marquez_namespace(flow.source.namespace), flow.source.name, *flow.columns)
        for flow in target.flows
        if flow.columns
    }
    present = {
        (source["namespace"], source["dataset"], source["field"], column["name"])
        for column in stored.get("columnLineage") or ()
        for source in column["inputFields"]
    }
    lacking = {edge[-1] for edge in wanted - present} - {field["name"] for field in stored.get("fields") or ()}
    for column in sorted(lacking):
        yield Difference(UNKNOWN_COLUMN, f"{dataset}.{column}", "schema", "No event that was sent lists it.")
    for change, edges, detail in (
        (MISSING, wanted - present, None),
        (STALE, present - wanted, "It has ended, or is another producer's. Marquez cannot remove a column's edge."),
    ):
        for _, source, source_column, column in sorted(edges):
            if column not in lacking:
                yield Difference(change, f"{source}.{source_column} -> {dataset}.{column}", None, detail)


def _split(api: Http, dataset: Dataset) -> Iterator[Difference]:
    """Another producer's spelling of one of our datasets."""
    found = api.get(f"/search?q={quote(dataset.name, safe='')}&filter=dataset&limit=50") or {}
    for result in found.get("results", ()):
        if result["name"].lower() != dataset.name.lower():
            continue
        if result["namespace"] != marquez_namespace(dataset.namespace):
            detail = (
                f"It also has this name in {result['namespace']}. If they are one, set the source's namespace to that."
            )
            yield Difference("split", str(dataset), "namespace", detail)
        elif result["name"] != dataset.name and not dataset.has_twin:
            yield Difference("split", str(dataset), "case", f"It also has {result['name']}, from another producer.")
