"""Finds all that a change would break: what derives from it, who reads it, and the SQL that only names it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import pyarrow.compute as pc

from harvester.model.catalog import Context
from harvester.model.report import BI_KINDS, DASHBOARD, DATA_SOURCE, EXTRACT
from harvester.model.run import AD_HOC
from harvester.questions.gate import RENAMED, RETYPED, Migration, ProposedChange, sources
from harvester.questions.gate.impact import Impact
from harvester.questions.gate.mentions import StoredTables, has_word, needs
from harvester.questions.gate.retired import retired_sets
from harvester.questions.trace import ANALYST, JOB, Use, uses_by
from harvester.sql.dialects import rules_for
from harvester.store.read import DatasetId, Node, Statement, Statements, Walk, carries_values
from harvester.wording import some

_REDEFINES = ("CREATE", "ALTER", "DROP", "RENAME", "UNDROP", "SELECT INTO")
_STAR = re.compile(r"\*|^\s*TABLE\b", re.IGNORECASE)
_COUNTS_COLUMNS = re.compile(r"\b(?:UNION|INTERSECT|EXCEPT|MINUS|NATURAL|INTO)\b|\bBY\s+\d", re.IGNORECASE)


class Gate:
    """The impact of changes on one snapshot. Nothing counts that last ran before `since`, or is of an `ignored` job."""

    def __init__(
        self, statements: Statements, *, depth: int | None, direct: bool, since: int | None, ignored: Sequence[str] = ()
    ) -> None:
        self.depth = depth
        self.follows = carries_values if direct else None
        self.statements = statements
        self.recent = Statements(statements.snapshot, since, ignored)
        self.snapshot = statements.snapshot.without(retired_sets(statements, since))
        self._without: dict[frozenset[DatasetId], tuple[Statements, Statements]] = {}
        self._tables: dict[str, StoredTables] = {}
        self._star_readers: dict[Node, set[str]] = {}

    def edit(self, node: Node, change: str) -> ProposedChange:
        """A change of values, which reaches all that is downstream."""
        return ProposedChange(node, change, self._impact(node, frozenset()))

    def removal(
        self, node: Node, change: str, spared: Iterable[DatasetId] = (), uses: Iterable[Use] | None = None
    ) -> ProposedChange:
        """A change that breaks SQL. The `spared` datasets will no longer depend on it.

        `uses` stands for the SQL of models, where the caller knows that better than the store.
        """
        spared = frozenset(spared)
        standing = self._standing(node, spared) if uses is None else uses
        naming = self._naming(node, spared, by_position=not change.startswith((RENAMED, RETYPED)))
        return ProposedChange(node, change, self._impact(node, spared, [*standing, *naming, *self._in_bi(node)]))

    def answer(self, found: Migration, namespaces: Iterable[str] = ()) -> Migration:
        """The answer, with how much was seen of the systems that it is about."""
        about = {*namespaces, *(change.node.namespace for change in found.changes)}
        about = about or {entry.namespace for entry in self.snapshot.tables.store.manifest.sources.values()}
        notes = [f"seen: {text}" for text in sources.coverage(self.snapshot, about, self.recent.since)]
        for node, people in self._star_readers.items():
            notes.append(f"not counted: {node} is part of an ad-hoc SELECT * by {some(sorted(people), 5)}")
        return found._replace(notes=[*found.notes, *notes])

    def tables(self, namespace: str) -> StoredTables:
        if namespace not in self._tables:
            dialect = next(iter(self.snapshot.engines(namespace).values()), "")
            self._tables[namespace] = StoredTables(self.snapshot, namespace, rules_for(dialect))
        return self._tables[namespace]

    def fed_by(self, node: Node) -> set[DatasetId]:
        """The datasets that have an edge from a node. Its own dataset may be one."""
        return {step.far.dataset_id for step in Walk(self.snapshot, [node], depth=1).steps}

    def _impact(self, node: Node, spared: frozenset[DatasetId], uses: Sequence[Use] | None = None) -> Impact:
        if spared not in self._without:
            sets = {id_ for dataset in spared for row in self.snapshot.versions(dataset) for id_ in row.edge_set_ids}
            after = self.snapshot.without(sets)
            self._without[spared] = self.statements.within(after), self.recent.within(after)
        statements, recent = self._without[spared]
        return Impact(
            Walk(statements.snapshot, [node], depth=self.depth, follows=self.follows), statements, recent, uses
        )

    def _naming(self, node: Node, spared: frozenset[DatasetId], *, by_position: bool) -> Iterator[Use]:
        """The uses by statements that have run. Those that are known to read the node need no analysis."""
        tables, dataset = self.tables(node.namespace), node.dataset_id
        reads = self.recent.reads({dataset})[dataset]
        readers = {read.statement.row for read in reads if not node.column or node.column.casefold() in read.columns}
        writers = {write.statement.row for write in self.recent.writes({dataset})[dataset]}
        statements = self.recent.committed([*readers | writers | self._worded(node)]).values()
        replaced = self.recent.superseded(statements)
        found: set[tuple[str, str | None]] = set()
        for statement in sorted(statements, key=lambda one: -one.last):
            clients = {(group.job, group.user) for group in statement.runs}
            if clients <= found or not self._may_run_again(statement, node, spared, statement.row in replaced):
                continue
            uses = [*uses_by(self.recent, statement, node)]
            if statement.row in readers:
                if uses and self._only_looks(statement, node) and all(use.kind == ANALYST for use in uses):
                    self._star_readers.setdefault(node, set()).update(use.name for use in uses)
                    continue
            elif node.column or statement.row not in writers:
                inputs, outputs = self._datasets(statement, "inputs"), self._datasets(statement, "outputs")
                touched = inputs | outputs
                is_here = not touched or any(namespace == node.namespace for namespace, _ in touched)
                tables.prefer(dataset, inputs, outputs)
                sql, fills = self.recent.field(statement, "sql") or "", by_position and statement.row in writers
                if not (is_here and dataset in tables.names and needs(sql, node, tables, Context(), by_position=fills)):
                    continue
            found |= clients
            yield from uses

    def _in_bi(self, node: Node) -> Iterator[Use]:
        """A data source that loses its table, or a column that its SQL names, breaks all its dashboards."""
        snapshot = self.snapshot
        steps = Walk(snapshot, [node], depth=1).steps if snapshot.kind(node.dataset_id) not in BI_KINDS else ()
        broken = {step.far.dataset_id for step in steps if step.edge.expression or not node.column}
        for source in sorted(one for one in broken if snapshot.kind(one) in (DATA_SOURCE, EXTRACT)):
            yield Use(JOB, source[1], node, 0, f"the definition of {source[1]}")
            reached = Walk(snapshot, [Node(*source)]).datasets
            yield from (Use(DASHBOARD, one[1], node, 0) for one in reached if snapshot.kind(one) == DASHBOARD)

    def _worded(self, node: Node) -> set[int]:
        """The rows of the statements whose text holds the names of a node's table and column."""
        texts, name = self.snapshot.tables.lineage("sql"), self.tables(node.namespace).names.get(node.dataset_id)
        if name is None:
            return set()
        holds = [pc.match_substring(texts, word, ignore_case=True) for word in (name[-1], node.column or "")]
        return set(pc.indices_nonzero(pc.and_(*holds)).to_pylist())

    def _only_looks(self, statement: Statement, node: Node) -> bool:
        """Whether a query has a column only through a star, so that it runs just as well without it."""
        sql = self.recent.field(statement, "sql") or ""
        if not node.column or statement.gaps or self.recent.field(statement, "verb") not in ("SELECT", "TABLE"):
            return False
        return bool(_STAR.search(sql)) and not has_word(sql, node.column) and not _COUNTS_COLUMNS.search(sql)

    def _may_run_again(self, statement: Statement, node: Node, spared: frozenset[DatasetId], is_replaced: bool) -> bool:
        """False for DDL on the table itself, and for SQL whose target is gone or is now filled by a later version."""
        outputs = self._datasets(statement, "outputs")
        if node.dataset_id in outputs:
            if self.recent.field(statement, "verb").startswith(_REDEFINES):
                return False
        elif outputs and all(one in spared or self.snapshot.is_dropped(one) for one in outputs):
            return False
        if not is_replaced:
            return True
        behind = self.statements.behind(outputs).values()
        current = {write.statement.runs[0].job for writes in behind for write in writes if write.edge_set_id}
        # Only the name that a tool gave a job tells a later version of it from another job on the same table.
        last = statement.runs[0]
        is_named = last.trigger != AD_HOC and not any(last.job.startswith(f"{name}.") for _, name in outputs)
        return not current or (is_named and last.job not in current)

    def _datasets(self, statement: Statement, side: str) -> set[DatasetId]:
        listed = self.recent.field(statement, side)
        return {self.snapshot.known_as((entry["namespace"], entry["dataset"])) for entry in listed}

    def _standing(self, node: Node, spared: frozenset[DatasetId]) -> Iterator[Use]:
        """The uses by views and models that have no edge from the node. They count however long ago they were made."""
        tables = self.tables(node.namespace)
        if node.dataset_id not in tables.names:
            return
        settled = {node.dataset_id, *spared, *self.fed_by(node)}
        for dataset, sql in self._definitions.items():
            if (
                dataset[0] == node.namespace
                and dataset not in settled
                and has_word(sql, tables.names[node.dataset_id][-1])
            ):
                inputs = Walk(self.snapshot, [Node(*dataset)], upstream=True, depth=1).datasets - {dataset}
                tables.prefer(node.dataset_id, inputs)
                if needs(sql, node, tables, Context(), by_position=False):
                    yield Use(JOB, dataset[1], node, 0, f"the SQL of {dataset[1]}")

    @cached_property
    def _definitions(self) -> dict[DatasetId, str]:
        snapshot, found = self.snapshot, {}
        views = {dataset for dataset in snapshot.existing if snapshot.kind(dataset).endswith("view")}
        for view, writes in self.statements.behind(views).items():
            defining = [write.statement for write in writes if write.edge_set_id]
            texts = (self.statements.field(one, "sql") or "" for one in defining)
            found[view] = next((text for text in texts if text.lstrip().upper().startswith("CREATE")), "")
        for source, role in snapshot.tables.roles.items():
            if role == "project":
                found |= sources.model_queries(snapshot, source)
            elif role == "history":
                found |= sources.view_definitions(snapshot, source)
        return found
