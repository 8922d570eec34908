"""Finds a catalog's own spelling of our names, since a name in the wrong case splits its graph without an error."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from harvester.model.report import DASHBOARD
from harvester.publish import Dataset, Flow, Plan, Target, Unknown


class Columns:
    """Maps a column's name to the catalog's id for it. Case is ignored only where that leaves no doubt."""

    def __init__(self, ids: Mapping[str, str]) -> None:
        self._ids = ids
        self._folded = defaultdict(list)
        for name in ids:
            self._folded[name.lower()].append(name)

    def get(self, name: str) -> str | None:
        alike = self._folded.get(name.lower(), [])
        return self._ids.get(name) or (self._ids[alike[0]] if len(alike) == 1 else None)

    def explain(self, name: str) -> tuple[str, str]:
        if alike := self._folded.get(name.lower()):
            return "case", f"It has {listed(alike)}, which differ only in case."
        if not self._ids:
            return "schema", "It has no columns for this table. Ingest the table's schema."
        close = difflib.get_close_matches(name.lower(), self._folded, n=1)
        hint = f" Its nearest column is {self._folded[close[0]][0]}." if close else ""
        return "schema", f"Its schema of the table lacks the column. Ingest the table again.{hint}"


class Table(NamedTuple):
    """A dataset that a catalog has: its id and its name there."""

    id: str
    name: str
    columns: Columns


def column(table: Table, dataset: Dataset, name: str, plan: Plan) -> str | None:
    """Both catalogs would take an unknown column without a word, and never show it."""
    id_ = table.columns.get(name)
    if id_ is None:
        plan.unknown.add(Unknown(dataset, name))
    return id_


def between_tables(target: Target) -> list[Flow]:
    """The catalogs' own connectors link dashboards, which are not datasets there."""
    if target.dataset.kind == DASHBOARD:
        return []
    return [flow for flow in target.flows if flow.source != target.dataset and flow.source.kind != DASHBOARD]


def twin(dataset: Dataset) -> tuple[str, str]:
    return "case", f"Another table's name differs from {dataset} only in case, so no other spelling may stand for it."


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)[:3])
