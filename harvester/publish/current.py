"""Reads current lineage from the store, with the queries, jobs and tags that a catalog shows beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from harvester.grouping import grouped
from harvester.model.execution import COMMITTED_STATUSES
from harvester.model.lineage import EVERY, Edge, content_id
from harvester.model.report import DASHBOARD
from harvester.model.run import AD_HOC
from harvester.model.times import DAY
from harvester.publish.base import LastRun
from harvester.publish.dashboards import id_in, tables_by_mark
from harvester.publish.extras import Definition, Job, Tags
from harvester.publish.graph import CatalogDataset, CatalogEdge, Columns, EndedEdge, Query, Target, is_named_job
from harvester.settings import TagRule
from harvester.store.read import DatasetId, Snapshot, TagSpread, source_of, target_of
from harvester.store.rows import Row, among, rows_of
from harvester.store.tables import LINEAGE, RUNS

_GROUP = ["lineage_id", "source", "job", "trigger", "user", "status", "parent_job"]
_ENDS_LINEAGE = ("CREATE", "OVERWRITE", "TRUNCATE", "DROP")
_MOST_USERS = 100


class CurrentLineage:
    """The store's current lineage, in the form that catalogs take.

    A table, its location and its aliases are one dataset, as they are in every answer. `runless` gives the runs, with
    their lineage, that events make up for changes that no run made.
    """

    def __init__(self, snapshot: Snapshot, runless: Callable[[], Iterable[tuple[Row, Row]]] = tuple) -> None:
        self._runless = runless
        self.store = snapshot.tables.store
        self._snapshot = snapshot
        self._dataset = cache(self._catalog_dataset)

    @cached_property
    def existing(self) -> list[CatalogDataset]:
        """The tables, views and paths that are not dropped."""
        return sorted(one for one in map(self._dataset, self._snapshot.existing) if not one.is_bi)

    @cached_property
    def used(self) -> list[CatalogDataset]:
        """Those of them that a run or an edge names."""
        named = {self._dataset(name) for lineage, _ in self._committed for name in _names(lineage, "inputs", "outputs")}
        for id_ in self._snapshot.current_sets:
            named.update(
                self._dataset(end(edge).dataset_id) for edge in self._sets[id_] for end in (source_of, target_of)
            )
        return [dataset for dataset in self.existing if dataset in named]

    @cached_property
    def lineage(self) -> dict[str, Row]:
        """The statements that have runs, by their lineage id."""
        table = self.store.read(LINEAGE, columns=["lineage_id", "sql", "verb", "inputs", "outputs", "columns_read"])
        table = table.set_column(1, "sql", pc.fill_null(table["sql"], ""))
        used = among(table, "lineage_id", {runs["lineage_id"] for runs in self._runs})
        return {row["lineage_id"]: row for row in rows_of(used)}

    def targets(self) -> Iterator[Target]:
        """Each dataset that has edges, or that the history shows to have lost them."""
        writers = grouped((one["edge_set_id"], pair) for pair in self._committed for one in pair[0]["outputs"])
        current = self._by_target(self._snapshot.current_sets)
        past = set(pc.unique(pc.list_flatten(self._snapshot.past["edge_set_ids"])).to_pylist())
        ended = self._by_target(past - self._snapshot.current_sets)
        outputs = (output for lineage, _ in self._committed for output in lineage["outputs"])
        emptied = {self._dataset(_name(output)) for output in outputs if output["lifecycle"] in _ENDS_LINEAGE}
        for dataset in sorted({*current, *ended, *emptied}):
            flows = self._flows(current[dataset])
            made = [self._query(id_, writers[id_]) for id_ in current[dataset] if id_ in writers]
            gone = _edges_among(self._flows(ended[dataset])) - _edges_among(flows)
            yield Target(dataset, flows, tuple(sorted(made, key=lambda query: query.last_run)), tuple(sorted(gone)))

    def ad_hoc_queries(self) -> Iterator[Query]:
        """The distinct ad-hoc reads."""
        reads = (pair for pair in self._committed if pair[1]["trigger"] == AD_HOC and not pair[0]["outputs"])
        by_id = grouped((_shape_id(*_with_job(pair)), pair) for pair in reads if pair[0]["inputs"])
        return (self._query(id_, pairs) for id_, pairs in sorted(by_id.items()))

    def all_queries(self) -> Iterator[Query]:
        """The distinct statements, with those of their datasets that still exist."""
        by_id = grouped((id_, pair) for pair in self._committed for id_ in query_ids(*_with_job(pair)))
        for pair in self._committed:
            # Some edges have no statement but the rename that carried them over.
            for output in pair[0]["outputs"]:
                if output["edge_set_id"] in self._snapshot.current_sets and not by_id.get(output["edge_set_id"]):
                    by_id[output["edge_set_id"]].append(pair)
        for id_, pairs in sorted(by_id.items()):
            lineage, _ = max(pairs, key=_recency)
            filled = _named(dict.fromkeys(edge.target_column for edge in self._sets.get(id_, ())))
            sets = {self._dataset(_name(output)): output["edge_set_id"] for output in lineage["outputs"]}
            writes = tuple((one, filled if sets[one] == id_ else ()) for one in self.outputs(lineage))
            yield replace(self._query(id_, pairs), reads=self.reads(lineage), writes=writes)

    def dashboards(self) -> Iterator[Target]:
        """Each dashboard with its tables: those that its tool shows, or else those that its marked queries read."""
        tables = {job.name: job.inputs for job in self._jobs if job.name not in self._snapshot.marked}
        tables |= {mark: self._existing(names) for mark, names in tables_by_mark(self._snapshot)}
        for mark, sources in sorted(tables.items()):
            if found := id_in(mark):
                flows = (CatalogEdge(one, None, None, None, None, masking=False, query="") for one in sources)
                yield Target(CatalogDataset(*found, parts=(found[1],), kind=DASHBOARD), tuple(flows))

    def jobs(self) -> Iterator[Job]:
        return (job for job in self._jobs if not job.name.startswith(f"{DASHBOARD}."))

    @cached_property
    def _jobs(self) -> list[Job]:
        """A write counts while its edges are current, and any other statement if it ran in the job's last day."""
        named = (pair for pair in self._committed if is_named_job(pair[1]["job"]))
        by_job = grouped(((self._job_namespace(runs), runs["job"]), (lineage, runs)) for lineage, runs in named)
        found = []
        for (namespace, name), pairs in sorted(by_job.items()):
            last_run, source = max((runs["last"], runs["source"]) for _, runs in pairs)
            inputs, outputs = set(), set()
            for lineage, runs in pairs:
                if any(output["edge_set_id"] for output in lineage["outputs"]):
                    edges = self._current_edges(lineage)
                    inputs |= {source_of(edge).dataset_id for edge in edges}
                    outputs |= {target_of(edge).dataset_id for edge in edges}
                elif last_run - runs["last"] < DAY:
                    inputs.update(_names(lineage, "inputs"))
                    outputs.update(_names(lineage, "outputs"))
            reads, writes = self._existing(inputs - outputs), self._existing(outputs)
            found.append(Job(namespace, name, last_run, reads, writes, source))
        return found

    def definitions(self) -> Iterator[Definition]:
        for dataset in self.used:
            columns = self._snapshot.columns((dataset.namespace, dataset.name))
            yield Definition(dataset, tuple((one.name, one.type) for one in columns if one.name != EVERY))

    def tags(self, rules: Sequence[TagRule]) -> Iterator[Tags]:
        """An uncertain tag passed an edge that has no columns, and a catalog cannot say "perhaps"."""
        certain = (tag for tag in TagSpread(self._snapshot, rules).rows() if tag.certain and tag.column != EVERY)
        for name, tags in grouped((tag.node.dataset_id, tag) for tag in certain).items():
            named = ((tag.column, _tag_name(tag.key, tag.value, is_masked=tag.masked)) for tag in tags)
            if not self._dataset(name).is_bi:
                yield Tags(self._dataset(name), tuple(named))

    def reads(self, lineage: Row) -> tuple[tuple[CatalogDataset, Columns], ...]:
        """The existing datasets that a statement reads, each with its columns."""
        return tuple(read for read in self._reads(lineage) if self.exists(read[0]))

    def outputs(self, lineage: Row) -> tuple[CatalogDataset, ...]:
        """The existing datasets that a statement changes."""
        return self._existing(_names(lineage, "outputs"))

    def exists(self, dataset: CatalogDataset) -> bool:
        """False for what is no table in a catalog, or is known to be dropped."""
        return not dataset.is_bi and not self._snapshot.is_dropped((dataset.namespace, dataset.name))

    def edges(self) -> Iterator[Edge]:
        return self._snapshot.current_edges()

    def column_types(self) -> dict[DatasetId, dict[str, str | None]]:
        columns, schema_ids = self._snapshot.tables.columns, self._snapshot.schema_ids
        return {dataset: {one.name: one.type for one in columns(id_)} for dataset, id_ in schema_ids.items()}

    def last_writes(self) -> Iterator[LastRun]:
        made_up = ((run | {"last": run["started_at"]}, lineage) for run, lineage in self._runless())
        for runs, lineage in (*made_up, *((runs, self.lineage[runs["lineage_id"]]) for runs in self._runs)):
            if lineage["outputs"]:
                yield LastRun(
                    job_namespace=self._job_namespace(runs),
                    job=runs["job"],
                    parent=(runs["parent_job"], runs["parent_run_id"]) if runs["parent_run_id"] else None,
                    time=runs["last"],
                    is_committed=runs["status"] in COMMITTED_STATUSES,
                    statement=lineage,
                    edges=self._current_edges(lineage) if runs["status"] in COMMITTED_STATUSES else [],
                )

    @cached_property
    def _runs(self) -> list[Row]:
        """The runs, summed up by `_GROUP`, in the order of their last runs."""
        parts = []
        for file in self.store.files(RUNS):
            runs = self.store.read_file(file, [*_GROUP, "started_at", "parent_run_id"])
            parts.append(_spans(runs, "started_at", "started_at"))
        return list(rows_of(_spans(pa.concat_tables(parts), "first", "last").sort_by("last"))) if parts else []

    @cached_property
    def _committed(self) -> list[tuple[Row, Row]]:
        """Each group of committed runs, after its lineage."""
        return [(self.lineage[runs["lineage_id"]], runs) for runs in self._runs if runs["status"] in COMMITTED_STATUSES]

    @cached_property
    def _sets(self) -> dict[str, list[Edge]]:
        return self._snapshot.tables.edges.by_set()

    @cached_property
    def _spellings(self) -> dict[DatasetId, list[str]]:
        """The names of existing datasets, by their namespace and lower-case name."""
        return grouped(((namespace, name.lower()), name) for namespace, name in self._snapshot.existing)

    def _by_target(self, ids: set[str]) -> dict[CatalogDataset, list[str]]:
        filled = (id_ for id_ in sorted(ids) if self._sets[id_])
        return grouped((self._dataset(target_of(self._sets[id_][0]).dataset_id), id_) for id_ in filled)

    def _flows(self, ids: list[str]) -> tuple[CatalogEdge, ...]:
        return tuple(
            CatalogEdge(
                self._dataset((edge.source_namespace, edge.source_dataset)),
                *(edge.source_column, edge.target_column, edge.subtype, edge.expression, edge.masking),
                query=id_,
            )
            for id_ in ids
            for edge in map(self._snapshot.edge, self._sets[id_])
        )

    def _current_edges(self, lineage: Row) -> list[Edge]:
        ids = (id_ for output in lineage["outputs"] for id_ in (output["edge_set_id"] or "").split())
        return [edge for id_ in ids if id_ in self._snapshot.current_sets for edge in self._sets[id_]]

    def _query(self, id_: str, pairs: list[tuple[Row, Row]]) -> Query:
        lineage, latest = max(pairs, key=_recency)
        return Query(
            id=id_,
            sql=lineage["sql"],
            job_namespace=self._job_namespace(latest),
            job=latest["job"],
            first_run=min(runs["first"] for _, runs in pairs),
            last_run=max(runs["last"] for _, runs in pairs),
            users=tuple(sorted({runs["user"] for _, runs in pairs if runs["user"]})[:_MOST_USERS]),
            reads=self._reads(lineage),
            source=latest["source"],
        )

    def _reads(self, lineage: Row) -> tuple[tuple[CatalogDataset, Columns], ...]:
        columns = {_name(read): read["columns"] for read in lineage["columns_read"]}
        return tuple((self._dataset(name), _named(columns.get(name, ()))) for name in _names(lineage, "inputs"))

    def _job_namespace(self, runs: Row) -> str:
        return self.store.manifest.sources[runs["source"]].job_namespace

    def _existing(self, names: Iterable[DatasetId]) -> tuple[CatalogDataset, ...]:
        return tuple(sorted(filter(self.exists, set(map(self._dataset, names)))))

    def _catalog_dataset(self, name: DatasetId) -> CatalogDataset:
        dataset = self._snapshot.known_as(name)
        best, *others = map(self._under, self._snapshot.names(dataset))
        return replace(best, kind=self._snapshot.kind(dataset), aliases=tuple(others))

    def _under(self, dataset: DatasetId) -> CatalogDataset:
        namespace, name = dataset
        has_twin = any(other != name for other in self._spellings[namespace, name.lower()])
        schemas = self._snapshot.tables.schemas_of.get(dataset)
        parts = schemas and self._snapshot.tables.name_parts(schemas[-1])
        return CatalogDataset(namespace, name, tuple(parts or name.split(".")), has_twin=has_twin)


def query_ids(lineage: Row, job: str) -> list[str]:
    """The ids of a statement's queries: one for each edge set that it wrote, or else one for its shape."""
    if is_rename(lineage) or not lineage["sql"]:
        return []
    return [output["edge_set_id"] for output in lineage["outputs"] if output["edge_set_id"]] or [
        _shape_id(lineage, job)
    ]


def is_rename(lineage: Row) -> bool:
    """A rename carries the edges of the statement that filled the table, but neither reads nor explains them."""
    return any(output["previous_name"] for output in lineage["outputs"])


def _shape_id(lineage: Row, job: str) -> str:
    """The name of a job that nothing named holds a hash of its text already."""
    text = "".join(lineage["sql"].lower().split()) if is_named_job(job) else ""
    return content_id((job, text, sorted(_names(lineage, "inputs", "outputs"))))


def _with_job(pair: tuple[Row, Row]) -> tuple[Row, str]:
    return pair[0], pair[1]["job"]


def _recency(pair: tuple[Row, Row]) -> tuple[object, ...]:
    lineage, runs = pair
    return not is_rename(lineage), runs["last"], runs["job"], lineage["lineage_id"]


def _edges_among(flows: Iterable[CatalogEdge]) -> set[EndedEdge]:
    return {EndedEdge(flow.source, columns) for flow in flows for columns in ((), flow.columns or ())}


def _spans(runs: pa.Table, first: str, last: str) -> pa.Table:
    totals: list[Any] = [(first, "min"), (last, "max"), ("parent_run_id", "max")]
    spans = runs.group_by(_GROUP, use_threads=False).aggregate(totals)
    return spans.rename_columns({f"{first}_min": "first", f"{last}_max": "last", "parent_run_id_max": "parent_run_id"})


def _tag_name(key: str, value: str, *, is_masked: bool) -> str:
    name = f"{key}:{value}" if value else key
    return f"{name}-masked" if is_masked else name


def _name(entry: Row) -> DatasetId:
    return entry["namespace"], entry["dataset"]


def _names(lineage: Row, *sides: str) -> list[DatasetId]:
    return [_name(entry) for side in sides for entry in lineage[side]]


def _named(columns: Iterable[str | None]) -> Columns:
    return tuple(column for column in columns if column and column != EVERY)
