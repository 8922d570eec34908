"""A branch's manifest in the names of production, whatever schema it was compiled for."""

import csv
import re
from pathlib import Path

from harvester.sources.lineage import Name, dotted
from harvester.sources.reports import Branch, BranchNode, ReportedRead, ReportedWrite
from harvester_connectors.dbt import consumers
from harvester_connectors.dbt.artifacts import Node
from harvester_connectors.dbt.project import CONSUMERS, MODELS, SEED, SOURCE, TEST, Project
from harvester_connectors.dbt.versions import KnownNode, is_edited, outline_of, unseen_variables


class BranchReader:
    """The reader of a branch's manifest, given production's nodes. It renames the project's datasets in place."""

    def __init__(self, project: Project, production: dict[str, KnownNode]) -> None:
        self.project = project
        self.known: dict[str, KnownNode] = {}
        self.gone: dict[Name, str] = {}
        missing = {id_: one for id_, one in production.items() if id_ not in project.datasets}
        # A file can be renamed, or given a version, while an alias keeps its table.
        by_table = {one.name[-1]: one for id_, one in missing.items() if id_.partition(".")[0] in MODELS}
        for id_, name in project.datasets.items():
            node = project.nodes[id_]
            if id_ not in production:
                if node.resource_type in MODELS and name[-1] in by_table:
                    self.known[id_] = by_table[name[-1]]
            elif production[id_].place in ("", node.place):
                self.known[id_] = production[id_]
            elif node.resource_type in MODELS:
                self.known[id_] = production[id_]
                if name != production[id_].name:
                    self.gone[production[id_].name] = f"moved to {dotted(name)}"
        project.datasets |= {id_: one.name for id_, one in self.known.items()}
        kept = set(project.datasets.values())
        self.gone |= {one.name: "removed" for id_, one in missing.items() if one.name not in kept and _is_ours(id_)}

    def read(self) -> Branch:
        project = self.project
        nodes = [self._node(id_) for id_ in project.datasets if project.nodes[id_].resource_type != SOURCE]
        nodes += (self._test(id_) for id_, node in project.nodes.items() if node.resource_type == TEST)
        packages = {node.package_name for node in project.nodes.values()}
        return Branch(nodes, self.gone, [f"{kind}.{name}.*" for kind in (*MODELS, TEST) for name in sorted(packages)])

    def _node(self, id_: str) -> BranchNode:
        project, node, name = self.project, self.project.nodes[id_], self.project.datasets[id_]
        if node.resource_type in CONSUMERS:
            edges = ReportedWrite(name, tuple(consumers.edges(project, id_, self.known, []))).edges()
            reads = (ReportedRead(edge.source, (edge.source_column,) if edge.source_column else ()) for edge in edges)
            return BranchNode(id_, name, reads=tuple(reads))
        sql, before = self._sql(id_), self.known[id_].code if id_ in self.known else None
        edited = before is None or is_edited(project, id_, sql, before)
        return BranchNode(
            id_,
            name,
            is_model=True,
            query=project.query(sql) if sql and node.is_sql else None,
            reads=self._refs(id_),
            is_edited=edited,
            is_uncompiled=not sql and node.is_sql and node.resource_type != SEED,
            before=before.outline if before else None,
            after=outline_of(project, id_, sql) if edited and before and sql and node.is_sql else None,
            columns=self._seed_columns(node) if edited and node.resource_type == SEED else None,
            unseen=unseen_variables(project, id_, sql, before) if before and sql else (),
        )

    def _test(self, id_: str) -> BranchNode:
        """A test that was not compiled is known by the column that it is attached to."""
        if sql := self._sql(id_):
            return BranchNode(id_, query=self.project.query(sql), reads=self._refs(id_))
        tested = self.project.tested(id_)
        return BranchNode(id_, reads=tuple(ReportedRead(name, (column,)) for name, column in tested if column))

    def _refs(self, id_: str) -> tuple[ReportedRead, ...]:
        return tuple(ReportedRead(self.project.datasets[parent]) for parent in self.project.parents[id_])

    def _sql(self, id_: str) -> str | None:
        nodes, code = self.project.nodes, self.project.nodes[id_].code
        named = (one for one in (id_, *self.project.parents[id_]) if one in self.known and self.known[one].relation)
        relations = {nodes[one].relation: self.known[one].relation for one in named}
        relations = {ours: theirs for ours, theirs in relations.items() if ours and ours != theirs}
        if not code or not relations:
            return code
        pattern = rf"(?<![\w.])(?:{'|'.join(map(re.escape, relations))})(?!\w)"
        return re.sub(pattern, lambda found: relations[found[0]], code)

    def _seed_columns(self, node: Node) -> tuple[str, ...] | None:
        """The manifest does not list them, so they are known only where the project's files are at hand."""
        try:
            with Path(node.root_path or ".", node.original_file_path or "").open(encoding="utf-8-sig") as lines:
                header = next(csv.reader(lines, delimiter=(node.config and node.config.delimiter) or ","))
        except (OSError, ValueError, StopIteration):
            return None
        return tuple(self.project.rules.column_name(name.strip(), quoted=False) for name in header)


def _is_ours(id_: str) -> bool:
    """A source that is no longer declared still exists."""
    return not id_.startswith(f"{SOURCE}.")
