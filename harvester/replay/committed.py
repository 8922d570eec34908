"""Applies committed changes to the catalog and the lineage graph, and emits runs and dataset versions."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from harvester.model import actions
from harvester.model.actions import Mode, as_reads
from harvester.model.catalog import SCRATCH, ScratchContents, Table
from harvester.model.execution import ROLLED_BACK, Execution
from harvester.model.lineage import Cause, Gap, InputEdge, Name, copy_of, label_of, merge
from harvester.model.report import REPORTED, Tag
from harvester.model.run import EdgeSet, HashedLineage, Run, Version
from harvester.model.times import HOUR
from harvester.replay.catalog import CommittedCatalog
from harvester.replay.catalog_changes import CatalogEditor
from harvester.replay.graph import Graph
from harvester.replay.lineage_builder import LineageBuilder
from harvester.replay.partitions import Router
from harvester.replay.session import Effect, Pending
from harvester.replay.state import State
from harvester.replay.versions import Versions

_CARRY_EDGES = (actions.Rename, actions.Refresh, actions.Restore)
_BOUND_BY_NAME = ("view", "dynamic table")


class CommittedState:
    """The catalog and the lineage graph that all sessions share, and the runs and versions not yet drained."""

    def __init__(self, builder: LineageBuilder, state: State) -> None:
        self.builder = builder
        self.rules = builder.rules
        self.catalog = CommittedCatalog(state.entries, self.rules)
        self.graph = Graph(builder.stored_edges, state.nodes, state.dropped)
        self._editor = CatalogEditor(self.catalog, self.rules, self.graph.dependent_views)
        self._versions = Versions(builder, self.catalog, self.graph, state)
        self._short_lived = state.short_lived
        self._router = Router(self.catalog)
        self.runs: list[Run] = []
        self.versions: list[Version] = []

    def commit(self, pending: list[Pending], execution: Execution) -> None:
        writer = None
        for entry in pending:
            run, carries_edges = entry.run, False
            for effect in entry.effects:
                change = effect.change
                if type(change) is actions.Write and self._only_repeats(change, effect.edge_set):
                    continue
                if type(change) is actions.Restore:
                    self._restore(change, run)
                else:
                    self._apply(effect)
                    self._note_spelled(effect, run.lineage.lineage.sql if run else execution.sql)
                if type(change) is actions.Rename and run:
                    self._note_backup(change.new, run.execution)
                carries_edges |= type(change) in _CARRY_EDGES
            if run:
                if execution is not run.execution:
                    run.committed_at = execution.ended_at or execution.logged_at
                if carries_edges:
                    run.lineage = self._with_current_edges(run.lineage)
                if entry.effects:
                    writer = run
                self.runs.append(run)
        if self.graph.changed:
            self.versions += self._versions.of_commit(execution, writer)

    def roll_back(self, pending: list[Pending]) -> None:
        for entry in pending:
            if run := entry.run:
                run.status, run.lineage = ROLLED_BACK, self.builder.without_edges(run.lineage)
                self.runs.append(run)

    def define(self, effects: tuple[Effect, ...], execution: Execution, tags: tuple[Tag, ...]) -> None:
        """Applies a definition from the warehouse. That describes today, so it never overrules the history's DDL."""
        for effect in effects:
            change = effect.change
            if isinstance(change, actions.Write) and change.table:
                known = self.rules.find_table(self.catalog, change.target)
                node = self.graph.node(change.target)
                node.owner, node.tags = execution.user, tags
                self.graph.changed.add(change.target)
                if known and known.complete and not known.from_catalog:
                    continue
                mode = Mode.CREATE if change.table.kind.endswith("view") and effect.edge_set else Mode.ALTER
                change = replace(change, mode=mode, table=replace(change.table, from_catalog=True))
            elif isinstance(change, actions.Write) and self._knows_better(change.target, effect.edge_set):
                continue
            self._apply(Effect(change, effect.edge_set))
            self._note_spelled(effect, execution.sql)
        self.versions += self._versions.of_commit(execution, None)

    def keep_overdue(self, execution: Execution) -> None:
        """Makes lasting datasets of the scratch objects whose DROP, against all signs, did not take effect."""
        for name in sorted(name for name, time in self._short_lived.items() if execution.logged_at - time > HOUR):
            table, held = self.rules.find_table(self.catalog, name), self.catalog.get(self.rules.key(SCRATCH, name))
            del self._short_lived[name]
            self.graph.changed.add(name)
            if table and isinstance(held, ScratchContents):
                self._apply(Effect(actions.Hold(name)))
                if table.kind != "stage":
                    write = actions.Write(name, Mode.CREATE, table=table)
                    self._apply(Effect(write, self.builder.edge_set(name, held.edges)))
        self.versions += self._versions.of_commit(execution, None)

    def _note_backup(self, name: Name, execution: Execution) -> None:
        """Gives no version to a table that is renamed only to be dropped, unless a view follows it there."""
        policy = self.builder.policy
        for fate in policy.fates(execution):
            is_passing = fate.label == label_of(name) and not fate.is_replaced and policy.may_collapse(name)
            if is_passing and not self.graph.dependent_views(name):
                self.graph.changed.discard(name)
                self._short_lived[name] = fate.gone_at

    def _knows_better(self, name: Name, edge_set: EdgeSet | None) -> bool:
        """Whether a view has firmer lineage than what its readers showed: parsed beats reported, and that inferred."""

        def firmness(edges: Iterable[InputEdge]) -> int:
            return max((2 if edge.origin != REPORTED else int(not edge.inferred) for edge in edges), default=0)

        return edge_set is None or firmness(self.graph.edges(name)) > firmness(edge_set.edges)

    def _note_spelled(self, effect: Effect, sql: str | None) -> None:
        """Notes the databases and schemas by which a view's query names its sources."""
        change = effect.change
        if type(change) is actions.Write and change.table and change.table.kind in _BOUND_BY_NAME and effect.edge_set:
            text = re.sub(r'["`\[\]]', "", (sql or "").lower())
            sources = {edge.source for edge in effect.edge_set.edges}
            containers = ((name[:n], ".".join(name[n - 1 :])) for name in sources for n in range(2, len(name)))
            self.graph.node(change.target).spelled = tuple(
                sorted({one for one, end in containers if end.lower() in text})
            )

    def _only_repeats(self, write: actions.Write, edge_set: EdgeSet | None) -> bool:
        """Whether a write only appends along known edges, as most do. If so, it is counted and nothing more."""
        node = self.graph.nodes.get(write.target)
        is_new = edge_set and node and edge_set.id not in node.contributions
        if not node or is_new or write.table or write.mode is not Mode.APPEND:
            return False
        if self.rules.table_relationships and _gives_values(write) and not self._router.is_current(write.target):
            return False
        if node.version is not None:
            node.version += 1
        return True

    def _apply(self, effect: Effect) -> None:
        change, graph = effect.change, self.graph
        self._router.note(change)
        match change:
            case actions.Write():
                self._write(change, effect.edge_set)
                if not change.table:
                    return
            case actions.Describe(table=table, owner=owner, tags=tags):
                node = graph.node(table.name)
                node.owner = node.owner if owner is None else owner or None
                node.tags = node.tags if tags is None else tags
                graph.changed.add(table.name)
                self._create(table, None)
            case actions.Drop(target=name, cascade=cascade):
                self._drop(name, cascade=cascade)
                if change.is_replaced:
                    graph.changed.discard(name)
            case actions.Hold():
                self._hold(change)
                return
            case actions.Undrop(target=name):
                graph.undrop(name)
            case actions.Rename():
                graph.rename(change.moves, self._is_view)
            case actions.RenameColumn(target=name, column=old, new=new):
                graph.rename_column(name, old, new)
            case actions.ChangeSchema():
                self._change_schema(change)
        self._editor.apply(change)

    def _write(self, write: actions.Write, edge_set: EdgeSet | None) -> None:
        name, graph = write.target, self.graph
        node = graph.nodes.get(name) if self.rules.restores else None
        before = graph.before_write(name) if node else {}
        if write.mode is not Mode.APPEND and write.mode is not Mode.ALTER:
            graph.clear(name, keep=edge_set)
        elif write.table and not write.table.complete:
            graph.add_columns(name, [column.name for column in write.table.columns])
        if write.table:
            self._create(write.table, edge_set)
        if edge_set:
            graph.add(name, edge_set)
        if self.rules.restores and node is None and write.table and write.mode is not Mode.ALTER:
            graph.node(name).version = 0
        elif node and not (write.table and (write.table.from_catalog or write.table.kind == "view")):
            graph.count_version(name, before)
        if self.rules.table_relationships and _gives_values(write):
            for source, target, columns in self._router.new_routes(name):
                self._add_copy(source, target, columns, inferred=True)

    def _hold(self, hold: actions.Hold) -> None:
        name, contents = hold.target, hold.contents
        self.graph.drop(name, recoverable=False)
        self._editor.apply(hold)
        self._short_lived.pop(name, None)
        if contents:
            self._versions.note_scratch(name, contents)
            if contents.gone_at is not None:
                self._short_lived[name] = contents.gone_at

    def _add_copy(self, source: Name, target: Name, columns: list[str], *, inferred: bool) -> None:
        """Adds the edges of a copy that no statement's text spells out."""
        edges = merge(copy_of(source, column, inferred=inferred) for column in columns)
        edge_set = self.builder.edge_set(target, edges or (InputEdge(source, inferred=inferred),))
        if edge_set and self.builder.keeps(source):
            self.graph.add(target, edge_set)

    def _restore(self, restore: actions.Restore, run: Run | None) -> None:
        before = dict(self.graph.node(restore.target).contributions)
        if not self.graph.restore(restore.target, restore.version) and run:
            gap = Gap(Cause.UNKNOWN_OUTCOME, "which of its earlier contents RESTORE brought back")
            run.lineage = self.builder.address(replace(run.lineage.lineage, gaps=(gap,)))
        self.graph.count_version(restore.target, before)

    def _create(self, table: Table, edge_set: EdgeSet | None) -> None:
        known = self.rules.find_table(self.catalog, table.name)
        if known != table:
            self.graph.changed.add(table.name)
        if known is None:
            self.graph.claim(table.name)
        if self.rules.views_bind_early and table.kind.endswith("view") and edge_set:
            # An inferred source is read by a function, which finds it by name at each call.
            sources = {edge.source for edge in edge_set.edges if not edge.inferred} | {name for name, _ in table.uses}
            self.graph.bind(table.name, () if table.binds_late else tuple(sorted(sources)))

    def _is_view(self, name: Name) -> bool:
        table = self.rules.find_table(self.catalog, name)
        return table is not None and table.kind == "view"

    def _drop(self, name: Name, *, cascade: bool) -> None:
        self.graph.drop(name, recoverable=self.rules.undrop)
        self._short_lived.pop(name, None)
        for reader in self.graph.dependent_views(name) if cascade else ():
            self._apply(Effect(actions.Drop(reader, cascade=True)))

    def _change_schema(self, change: actions.ChangeSchema) -> None:
        if change.verb == "drop":
            for member in self._editor.members(change.name):
                self._drop(member, cascade=True)
        elif change.verb.startswith("clone"):
            for origin, clone in self._editor.moves(change):
                columns = self.builder.dataset(origin, self.catalog).columns
                self._add_copy(origin, clone, [column.name for column in columns], inferred=False)
                self.graph.changed.add(clone)
        elif change.verb != "create":
            moves = self._editor.moves(change)
            for old, new in moves:
                self.graph.move_sources(old, old[: len(change.name)], new[: len(change.name)])
            self.graph.rename(moves)

    def _with_current_edges(self, hashed: HashedLineage) -> HashedLineage:
        """The lineage of a rename, refresh or restore, with its outputs' current edges: its text names no sources."""
        lineage = hashed.lineage
        outputs, used = [], dict[Name, set[str]]()
        for output in lineage.outputs:
            name = output.dataset.name
            outputs.append(replace(output, edge_set=self.builder.edge_set(name, self.graph.edges(name))))
            for edge in outputs[-1].edges:
                used.setdefault(edge.source, set()).update([edge.source_column] if edge.source_column else [])
        inputs = tuple(self.builder.dataset(name, self.catalog, used[name]) for name in sorted(used))
        reads = as_reads(used) if lineage.verb == "REFRESH" else ()
        return self.builder.address(replace(lineage, inputs=inputs, outputs=tuple(outputs), reads=reads))


def _gives_values(write: actions.Write) -> bool:
    return "INSERT" in write.events or "UPDATE" in write.events
