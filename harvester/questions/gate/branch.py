"""Compares a project's branch with production: which columns it removes or changes, and what still needs them."""

from copy import copy
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import SqlglotError

from harvester.errors import ConfigError, SourceError
from harvester.grouping import grouped
from harvester.model.branch import Branch, BranchNode, Outline
from harvester.model.by_name import passes
from harvester.model.catalog import Column, Context, Table
from harvester.model.lineage import Cause, InputEdge, Name, dotted
from harvester.model.report import DASHBOARD
from harvester.questions.gate import MOVED, RENAMED, RETYPED, Migration, ProposedChange, sources
from harvester.questions.gate.gate import Gate
from harvester.questions.gate.mentions import StoredTables, has_word, needs
from harvester.questions.trace import JOB, Use
from harvester.settings import Settings
from harvester.settings.section import nearest
from harvester.sources import registry
from harvester.sql.analysis import analyse
from harvester.sql.masking.masker import mask
from harvester.store.read import DatasetId, Node, Snapshot
from harvester.wording import some

REMOVED = "removed"
_UNREAD = (Cause.UNPARSED, Cause.UNSUPPORTED, Cause.DYNAMIC_SQL, Cause.LIMIT_EXCEEDED)
_FAMILIES = (exp.DataType.NUMERIC_TYPES, exp.DataType.TEXT_TYPES, exp.DataType.TEMPORAL_TYPES)


def read(snapshot: Snapshot, settings: Settings, path: str, source: str | None) -> tuple[str, Branch]:
    """The source that harvests the project in production, and the branch as its connector reads it."""
    store = snapshot.tables.store
    projects = [name for name, role in snapshot.tables.roles.items() if role == "project"]
    if source is not None and source not in projects:
        raise ConfigError(f"the store has no project's source {source!r}", fix=nearest(source, projects))
    for name in [source] if source else projects:
        kind = store.manifest.sources[name].kind
        values = registry.settings_of(settings.sources.get(name, {}) | {"kind": kind, "path": [path]}, "")
        try:
            branch = registry.source_type(kind)(values, sources.saved_state(store, name).cursor).branch()
        except SourceError as error:
            raise ConfigError(error.message, fix=error.fix) from None
        if branch:
            return name, branch
    raise ConfigError(
        f"{path}: the store does not have this project, so there is nothing to compare it with",
        fix="Harvest production's artifacts first, with `harvester run`.",
    )


class _Model(NamedTuple):
    """A model's columns and edges, as its SQL gives them."""

    table: Table
    edges: tuple[InputEdge, ...]

    @property
    def columns(self) -> dict[str, Column]:
        return {column.name.lower(): column for column in self.table.columns}

    @property
    def inputs(self) -> set[Name]:
        return {edge.source for edge in self.edges}

    @property
    def origins(self) -> dict[str, set[tuple[Name, str | None]]]:
        pairs = ((e.target_column.lower(), (e.source, e.source_column)) for e in self.edges if e.target_column)
        return {column: set(found) for column, found in grouped(pairs).items()}

    def may_pass(self, column: str) -> bool:
        """Whether a star over unknown columns may give this one."""
        stars = (edge for edge in self.edges if edge.target_column in (None, "*") and edge.source_column in (None, "*"))
        return not self.table.complete and any(passes(edge.expression, column) for edge in stars if not edge.counted)


class Comparison:
    """The comparison of one branch with production. Only edited models and their readers are analysed."""

    def __init__(self, gate: Gate, source: str, branch: Branch) -> None:
        self.gate = gate
        self.branch = branch
        self.namespace = gate.snapshot.tables.store.manifest.sources[source].namespace
        self.production = gate.tables(self.namespace)
        self.rules = self.production.rules
        self.proposed = copy(self.production)
        self.proposed.changed = {}
        self.queries = sources.model_queries(gate.snapshot, source)
        self.breaks: dict[Node, str] = {}
        self.edits: dict[Node, str] = {}
        self._renamed: dict[tuple[Name, str], str] = {}
        self._masked: dict[str, str] = {}

    def answer(self) -> Migration:
        for node in self.branch.nodes:
            if node.is_model and self._id(node.dataset) in self.production.names:
                self._compare(node)
        self.breaks |= {Node(*self._id(name)): why for name, why in self.branch.gone.items() if not name[0]}
        changes = [self._removal(node, change) for node, change in self.breaks.items()]
        edits = [self.gate.edit(node, change) for node, change in self.edits.items()]
        uncompiled = [node.job for node in self.branch.nodes if node.is_edited and node.is_uncompiled]
        unread = [f"{some(uncompiled, 5)} (edited, but not compiled: run `dbt compile`)"] if uncompiled else []
        return self.gate.answer(Migration(changes, [], unread, edits, notes=self._unseen()), [self.namespace])

    def _unseen(self) -> list[str]:
        models = [node.job for node in self.branch.nodes if node.unseen]
        names = sorted({name for node in self.branch.nodes for name in node.unseen})
        if not models:
            return []
        return [
            f"not compared: the variables {some(names, 5)} in {some(models, 3)}, whose SQL depends on the run. "
            "If the branch changes one, values may change."
        ]

    def _id(self, name: Name) -> DatasetId:
        return name[0] or self.namespace, dotted(name)

    def _reads(self, node: BranchNode, dataset: DatasetId) -> bool:
        """A quick test, which may be true of a model that does not."""
        sql = node.query or (self.queries.get(self._id(node.dataset), "") if node.is_model else "")
        last = self.production.names.get(dataset, dataset)[-1]
        return has_word(sql, last) or any(self._id(read.dataset) == dataset for read in node.reads)

    def _sql(self, node: BranchNode) -> str | None:
        """A node's masked statement. One that is neither edited nor compiled has that of production."""
        if node.query is None:
            return self.queries.get(self._id(node.dataset)) if node.is_model and not node.is_edited else None
        if node.job not in self._masked:
            self._masked[node.job] = mask(f"CREATE TABLE result AS\n{node.query}", self.rules).sql
        return self._masked[node.job]

    def _analysed(self, sql: str | None, node: BranchNode, tables: StoredTables) -> _Model | None:
        analysis = analyse(sql or "", self.rules, _context(node), tables)
        write = next(iter(analysis.writes), None)
        if not write or not write.table or any(gap.cause in _UNREAD for gap in analysis.gaps):
            return None
        return _Model(write.table, tuple(edge for edge in write.edges if edge.source != node.dataset))

    def _compare(self, node: BranchNode) -> None:
        dataset = self._id(node.dataset)
        follows = not node.is_edited and any(self._reads(node, changed) for changed in self.proposed.changed)
        if not (node.is_edited or follows or node.unseen):
            return
        stored, whole = self.production.table(dataset), Node(*dataset)
        before = self._analysed(self.queries.get(dataset), node, self.production) or _Model(stored, ())
        after = self._analysed(self._sql(node), node, self.proposed)
        if node.columns is not None:
            after = _Model(Table(node.dataset, tuple(map(Column, node.columns))), ())
        if after is None:
            if node.is_edited and not node.is_uncompiled:
                why = "its SQL cannot be analysed" if node.query else "it has no SQL to compare"
                self.breaks[whole] = f"edited, and its columns are not known: {why}"
            return

        old = before.columns if before.table.complete else _Model(stored, ()).columns | before.columns
        computed = (node.before or Outline()).columns
        lost = [name for name in old if name not in after.columns and (name in computed or not after.may_pass(name))]
        before = self._with_new_names(before)
        for name in lost:
            change = f"{REMOVED} upstream" if follows else REMOVED
            if new_name := _new_name(name, node, before, after):
                self._renamed[stored.name, name] = new_name
                change = f"{RENAMED} to {new_name}" + (" upstream" if follows else "")
            self.breaks[Node(*dataset, old[name].name)] = change
        if node.is_edited:
            self._compare_values(node, before, after)
        if lost:
            kept = tuple(column for column in stored.columns if column.name.lower() not in lost)
            added = tuple(column for name, column in after.columns.items() if name not in old)
            self.proposed.changed[dataset] = replace(stored, columns=kept + added)

    def _with_new_names(self, model: _Model) -> _Model:
        """The model as it would be if it only followed the branch's renames."""
        names = (self._renamed.get((edge.source, (edge.source_column or "").lower())) for edge in model.edges)
        pairs = zip(model.edges, names, strict=True)
        return model._replace(edges=tuple(replace(edge, source_column=new) if new else edge for edge, new in pairs))

    def _compare_values(self, node: BranchNode, before: _Model, after: _Model) -> None:
        dataset = self._id(node.dataset)
        if node.before is None or node.after is None:
            self.edits[Node(*dataset)] = "edited"
            return
        clauses = node.before.changed_rows(node.after)
        if not clauses and before.edges and before.inputs != after.inputs:
            clauses = ["inputs"]
        if clauses:
            self.edits[Node(*dataset)] = f"changed {', '.join(clauses)}"
        recomputed = set(node.before.changed_columns(node.after))
        was, now = before.origins, after.origins
        recomputed.update(name for name in was.keys() & now.keys() if was[name] != now[name])
        stored, old, new = _Model(self.production.table(dataset), ()).columns, before.columns, after.columns
        for name in sorted(recomputed & (old.keys() | stored.keys())):
            column = Node(*dataset, (stored.get(name) or old[name]).name)
            if column in self.breaks:
                continue
            old_type = self._type(old.get(name)) or self._type(stored.get(name))
            new_type = self._type(new.get(name))
            if not old_type or not new_type or _is_same(old_type, new_type):
                self.edits[column] = "computed differently"
            elif any(old_type.this in family and new_type.this in family for family in _FAMILIES):
                self.edits[column] = f"retyped to {new[name].type}"
            else:
                self.breaks[column] = f"retyped to {new[name].type}"

    def _type(self, column: Column | None) -> exp.DataType | None:
        try:
            return exp.DataType.build(column.type, dialect=self.rules.dialect) if column and column.type else None
        except SqlglotError:
            return None

    def _removal(self, changed: Node, change: str) -> ProposedChange:
        """The branch's own SQL decides which of the project's nodes break, and the history decides for all others."""
        readers = (node for node in self.branch.nodes if self._reads(node, changed.dataset_id))
        broken = [node for node in readers if self._is_broken(node, changed, change)]
        ours = {self._id(name) for name in (*self.branch.gone, *(node.dataset for node in self.branch.nodes)) if name}
        fed = self.gate.fed_by(changed)
        for dataset, writes in self.gate.statements.behind(fed - ours).items():
            # These are copies of models, which CI and developers build from production's tables.
            jobs = [group.job for write in writes for group in write.statement.runs]
            if jobs and all(map(self.gate.recent.ignores, jobs)):
                ours.add(dataset)
        spared = (fed & ours) - {self._id(node.dataset) for node in broken if node.dataset}
        return self.gate.removal(changed, change, spared, [_use(node, changed) for node in broken])

    def _is_broken(self, node: BranchNode, changed: Node, change: str) -> bool:
        if node.dataset and self._id(node.dataset) == changed.dataset_id:
            return False
        declared = [read.columns for read in node.reads if self._id(read.dataset) == changed.dataset_id]
        if declared and change.startswith(MOVED):
            return False
        if change.startswith((RETYPED, "edited")) and (node.is_edited or not node.dataset):
            return False
        if (sql := self._sql(node)) and changed.dataset_id in self.production.names:
            self.proposed.prefer(changed.dataset_id)
            return needs(sql, changed, self.proposed, _context(node), by_position=False)
        column = (changed.column or "").lower()
        return any(not column or not columns or column in map(str.lower, columns) for columns in declared)


def _use(node: BranchNode, changed: Node) -> Use:
    if node.dataset and not node.is_model:
        return Use(DASHBOARD, dotted(node.dataset), changed, 0)
    return Use(JOB, node.job, changed, 0)


def _context(node: BranchNode) -> Context:
    if len(node.dataset) < 3:
        return Context()
    return Context(database=node.dataset[1], path=node.dataset[2:-1])


def _new_name(column: str, node: BranchNode, before: _Model, after: _Model) -> str | None:
    """A column was renamed if a new one has its logic, or the same sources."""
    origins = before.origins.get(column)
    logic = (node.before or Outline()).columns.get(column)
    for name, new in after.columns.items():
        new_logic = (node.after or Outline()).columns.get(name)
        is_alike = logic == new_logic if logic and new_logic else origins and origins == after.origins.get(name)
        if name not in before.columns and is_alike and origins == after.origins.get(name):
            return new.name
    return None


def _is_same(old: exp.DataType, new: exp.DataType) -> bool:
    """A catalog gives lengths and precisions that a cast may leave out."""
    return old.this == new.this and (not old.expressions or not new.expressions or old.expressions == new.expressions)
