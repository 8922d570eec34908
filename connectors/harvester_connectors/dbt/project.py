"""A manifest's nodes as datasets: their names, their parents, and what their authors say of them."""

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from harvester.errors import SourceError
from harvester.sources.lineage import OWN, Name, without_secrets
from harvester.sources.reports import DASHBOARD, DESCRIPTION, ReportedDataset, Tag
from harvester.sources.sql import DialectRules
from harvester_connectors.dbt.artifacts import Documented, Manifest, Node
from harvester_connectors.dbt.jinja import Macros

Columns = tuple[tuple[str, str], ...]

SOURCE, SEED, TEST = "source", "seed", "test"
MODELS = ("model", "snapshot", SEED)
EXPOSURE, SEMANTIC_MODEL, METRIC = CONSUMERS = ("exposure", "semantic_model", "metric")

_KINDS = {"view": "view", "materialized_view": "materialized view"}
_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^.\s]+)')


class Project:
    """A manifest's nodes as datasets. `meta_tags` are the keys of `meta` that count as tags."""

    def __init__(
        self, manifest: Manifest, rules: DialectRules, database: str | None, meta_tags: Collection[str]
    ) -> None:
        self.name = manifest.metadata.project_name or ""
        self.rules = rules
        self.database = database
        self.meta_tags = meta_tags
        self.groups = {group.name: group for group in (manifest.groups or {}).values()}
        # dbt's own macros change with its version, and are no edit.
        builtin = ("dbt", f"dbt_{manifest.metadata.adapter_type}")
        macros = {id_: one for id_, one in (manifest.macros or {}).items() if one.package_name not in builtin}
        self.macros = Macros(macros)
        self.semantic_models = list(manifest.semantic_models or ())
        others = (manifest.exposures, manifest.metrics, manifest.semantic_models, manifest.saved_queries)
        self.nodes = {id_: n for part in (manifest.sources, manifest.nodes, *others) for id_, n in (part or {}).items()}
        try:
            order = list(TopologicalSorter({id_: node.parents for id_, node in self.nodes.items()}).static_order())
        except CycleError as error:
            raise SourceError(f"{error.args[1][0]} depends on itself", fix="Mend the project's refs.") from None
        self.datasets: dict[str, Name] = {}
        """By node, parents first."""
        self.parents: dict[str, list[str]] = {}
        """The nearest that are datasets, which an ephemeral model or a saved query is not."""
        for id_ in (id_ for id_ in order if id_ in self.nodes):
            found = ([p] if p in self.datasets else self.parents.get(p, []) for p in self.nodes[id_].parents)
            self.parents[id_] = sorted({parent for some in found for parent in some})
            if name := self._dataset(self.nodes[id_]):
                self.datasets[id_] = name

    def kind(self, id_: str) -> str:
        node = self.nodes[id_]
        return DASHBOARD if node.resource_type in CONSUMERS else _KINDS.get(node.materialized, "table")

    def query(self, code: str) -> str:
        """Compiled SQL as it can follow `CREATE TABLE ... AS`. In T-SQL, a bare WITH would begin a new statement."""
        code = code.strip().rstrip(";")
        return f"(\n{code}\n)" if self.rules.is_tsql else code

    def tested(self, id_: str) -> list[tuple[Name, str]]:
        """The datasets that a test is about, each with its column if it has one."""
        node = self.nodes[id_]
        subjects = [node.attached_node] if node.attached_node in self.datasets else self.parents[id_]
        written = (node.column_name or "") if len(subjects) == 1 and subjects[0] in node.parents else ""
        name = written.strip('"`')
        # A test's column may be any expression.
        column = self.rules.column_name(name, quoted=name != written) if name != written or name.isidentifier() else ""
        return [(self.datasets[subject], column) for subject in subjects if subject]

    def described(self, id_: str, columns: Columns) -> ReportedDataset:
        node = self.nodes[id_]
        tags = {*self._tags(node, "")}
        spelled = {name.lower(): name for name, _ in columns}
        for column in (node.columns or {}).values():
            name = column.name.strip('"`')
            stored = self.rules.column_name(name, quoted=bool(column.quote) or name != column.name)
            tags.update(self._tags(column, stored if stored in spelled.values() else spelled.get(name.lower(), stored)))
        if node.resource_type in CONSUMERS:
            about = filter(None, (node.label, node.description, node.url and without_secrets(node.url)))
            tags = {tag for tag in tags if tag.key != DESCRIPTION} | {Tag(DESCRIPTION, "\n".join(about))}
        tags.discard(Tag(DESCRIPTION))
        return ReportedDataset(self.datasets[id_], self.kind(id_), columns, (), self._owner(node), tuple(sorted(tags)))

    def _dataset(self, node: Node) -> Name | None:
        if node.resource_type == EXPOSURE:
            return f"dbt://{node.package_name or self.name}", node.name
        if node.resource_type in CONSUMERS:
            return f"dbt://{node.package_name or self.name}", f"{node.resource_type}.{node.name}"
        if node.resource_type not in (*MODELS, SOURCE) or node.materialized == "ephemeral":
            return None
        parts = [
            self.rules.table_name("".join(quoted).replace('""', '"') or plain, quoted=not plain)
            for *quoted, plain in _PART.findall(node.relation)
        ]
        if len(parts) == self.rules.depth - 1 and (database := node.database or self.database):
            parts.insert(0, self.rules.default_name(database))
        return OWN, *parts

    def _tags(self, item: Documented, column: str) -> Iterator[Tag]:
        configured = item.config.tags if item.config else None
        names = [*(item.tags or ()), *([configured] if isinstance(configured, str) else configured or ())]
        yield from (Tag(name, "", column) for name in names)
        for key, value in meta(item).items():
            if key in self.meta_tags and value and isinstance(value, str | int):
                yield Tag(key, "" if value is True else str(value), column)
        if item.description:
            yield Tag(DESCRIPTION, item.description.strip(), column)

    def _owner(self, node: Node) -> str:
        group = self.groups.get(node.group or (node.config and node.config.group) or "")
        found = (node.owner, meta(node).get("owner"), (node.source_meta or {}).get("owner"), group and group.owner)
        return next(filter(None, map(_person, found)), "")


def meta(item: Documented) -> dict[str, Any]:
    return (item.meta or {}) | ((item.config and item.config.meta) or {})


def _person(value: object) -> str:
    if isinstance(value, dict):
        return _person(value.get("name") or value.get("email"))
    if isinstance(value, list):
        return _person(value[0]) if value else ""
    return value.strip() if isinstance(value, str) else ""
