"""Plans what OpenMetadata needs of each item, from what it has."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated

from pydantic import BeforeValidator

from harvester.publish import (
    ABSENT,
    CatalogDataset,
    Claim,
    Definition,
    DeliveryError,
    EndOfDay,
    Extra,
    Http,
    Joins,
    Json,
    Plan,
    Query,
    RejectedError,
    Retries,
    TableUsage,
    Tags,
    Target,
    day_of,
    is_named_job,
)
from harvester_connectors.destinations import names
from harvester_connectors.destinations.names import Columns, Ended, Table, TableCatalog, TableCatalogSettings
from harvester_connectors.destinations.openmetadata import assets, fqns
from harvester_connectors.destinations.openmetadata.api import (
    CONTAINER,
    TABLE,
    Api,
    EntityId,
    Write,
    entity_id,
    is_table,
    path_of,
    reference,
)
from harvester_connectors.destinations.openmetadata.edges import EdgeDetails, Wanted
from harvester_connectors.destinations.openmetadata.queries import Queries

_Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_Pair = tuple[EntityId, EntityId]


class OpenMetadataSettings(TableCatalogSettings):
    """The settings of an `openmetadata` destination. The keys of its tables are as in `names.key_for`."""

    services: dict[str, _Names] = {}
    databases: dict[str, str] = {}
    pipeline_services: _Names = []

    @property
    def address(self) -> str:
        return super().address.removesuffix("/v1").removesuffix("/api")


class OpenMetadata(TableCatalog[OpenMetadataSettings]):
    """A destination that keeps current lineage, queries and usage in OpenMetadata.

    An edge's claim is the ids of its two ends, so that it can be found if the settings come to name others.
    """

    settings_type = OpenMetadataSettings
    kinds = frozenset({TableUsage, Joins, EndOfDay})

    def __init__(self, settings: OpenMetadataSettings, retries: Retries) -> None:
        super().__init__(settings, retries)
        self.http = Http(f"{settings.address}/api/v1", retries, token=settings.token)
        self._api = Api(self.http, settings.address)
        self._queries = Queries(self._api)
        self._pipelines = cache(self._list_pipelines)
        self._dashboards = cache(self._list_dashboards)
        self._containers: set[str] = set()

    def connect(self) -> list[str]:
        return self._api.services()

    def check(self) -> str:
        if not self.settings.services:
            raise DeliveryError("no namespace is given a service", fix=f"Fill in `services`. {self._services_hint()}")
        for namespace, services in self.settings.services.items():
            for service in services:
                if service not in self.connect() and not self._api.named("services/storageServices", service):
                    raise DeliveryError(f"it has no service {service!r}, for {namespace}", fix=self._services_hint())
        used = {service for services in self.settings.services.values() for service in services}
        return f"OpenMetadata, with {names.listed(used)}"

    def plan(self, item: Target | Query, ours: set[Claim]) -> Plan:
        plan = Plan()
        if isinstance(item, Target):
            self._plan_target(item, ours, plan)
        elif item.is_withdrawn:
            self._queries.withdraw(ours, plan)
        else:
            plan.ours = set(ours)
            if item.sql and (tables := [table for one in item.datasets if (table := self._table_only(one, plan))]):
                self._queries.plan(item, tables, ours, plan)
        return plan

    def plan_extra(self, item: Extra) -> Plan:
        plan = Plan()
        match item:
            case Definition():
                return self.plan_definition(item)
            case Tags():
                self._plan_tags(item, plan)
            case Joins():
                self._plan_joins(item, plan)
            case TableUsage() if table := self._table_only(item.dataset, plan):
                # A POST replaces the day's count, and a PUT would add to it.
                count = {"date": day_of(item.day), "count": item.reads}
                plan.writes.append(self._api.write("", "POST", f"/usage/table/{table.id}", count))
            case EndOfDay() if self.matching_namespaces:
                plan.writes.append(self._api.write("", "POST", f"/usage/compute.percentile/table/{day_of(item.day)}"))
        return plan

    def apply(self, writes: Sequence[Write]) -> None:
        """One edge that is refused holds up none of its table's others."""
        refusals = []
        for write in writes:
            try:
                write.send()
            except RejectedError as error:
                refusals.append(f"{write.label}: {error.message}".removeprefix(": "))
        if refusals:
            raise RejectedError("; ".join(refusals[:3]))

    def spellings(self, dataset: CatalogDataset) -> list[str]:
        paths = fqns.paths(dataset, self.settings.databases)
        found = [fqns.joined([service, *parts]) for parts in paths for service in self._services(dataset)]
        if dataset.kind == "file":
            self._containers.update(found)
        return found

    def look_up(self, name: str) -> Table | None:
        if name in self._containers:
            found = self._api.named("containers", name, fields="dataModel")
            return _table(found, CONTAINER) if found else None
        found = self._api.named("tables", name, fields="columns")
        return _table(found, TABLE) if found else None

    def look_up_all(self, wanted: Collection[str]) -> Mapping[str, Table | None]:
        """Lists each schema that holds many of them."""
        by_schema = defaultdict(list)
        for name in set(wanted) - self._containers:
            by_schema[fqns.joined(fqns.split(name)[:3])].append(name)
        answers: dict[str, Table | None] = {}
        for schema, own in sorted(by_schema.items()):
            if len(own) >= names.FEWEST_READ_TOGETHER:
                pages = list(self._api.pages("tables", databaseSchema=schema, fields="columns"))
                listed = {table["fullyQualifiedName"]: table for page in pages for table in page}
                answers |= {name: _table(listed[name], TABLE) if name in listed else None for name in own if pages}
        return answers

    def look_up_dashboard(self, dashboard: CatalogDataset) -> Table | None:
        """Its connector for Tableau makes one dashboard of each workbook."""
        found = self._dashboards().get((dashboard.namespace, dashboard.name.removeprefix("workbook.")), [])
        return found[0] if len(found) == 1 else None

    def explain_table(self, dataset: CatalogDataset) -> tuple[str, str]:
        services, setting = self._services(dataset), f'services."{names.key_for(dataset, self.settings.services)}"'
        if dataset.kind == "file" and not services:
            return "service", f"Set {setting} to the storage service that holds it."
        if dataset.kind != "file" and (found := self._explain_by_search(dataset, setting)):
            return found
        if dataset.kind != "file" and not set(services) & set(self.connect()):
            return "service", f"Set {setting} to the service that holds it. {self._services_hint()}"
        name = next(iter(self.spellings(dataset)), dataset)
        return ABSENT, f"It has no {name}, and nothing like it. Ingest it, or set create_missing = true."

    def creation(self, definition: Definition) -> list[object]:
        """Of several services, one that has the database already gets the table."""
        options = [fqns.split(name) for name in self.spellings(definition.dataset)]
        if definition.dataset.kind != "file":
            options = [parts for parts in options if len(parts) == 4]
            held = (parts for parts in options if self._api.named("databases", fqns.joined(parts[:2])))
            options[:0] = filter(None, [next(held, None)])
        if not options:
            raise RejectedError("its name has no database and schema to be created in")
        return [*assets.creation(self._api, definition, options[0])]

    def _explain_by_search(self, dataset: CatalogDataset, setting: str) -> tuple[str, str] | None:
        text = f'"{fqns.reserved(dataset.parts[-1])}"'
        found = self._api.get("/search/query", q=text, index="table_search_index", size=50, deleted="false")
        hits = sorted(hit["_source"]["fullyQualifiedName"] for hit in found.get("hits", {}).get("hits", ()))
        ours = {fqns.joined(parts).lower() for parts in fqns.paths(dataset, self.settings.databases)}
        ending = [fqns.reserved(part).lower() for part in dataset.parts[-2:]]
        has_no_database = len(dataset.parts) == 2 or names.in_default_catalog(dataset)
        services = [service for service in self._services(dataset) if service in self.connect()]
        options = []
        for name in hits:
            service, *parts = fqns.split(name)
            changes = {}
            if service not in services:
                changes["service"] = f"{setting} = {json.dumps([*services, service] if services else service)}"
            if fqns.joined(parts).lower() not in ours:
                if not has_no_database or [part.lower() for part in parts[1:]] != ending:
                    continue
                key = names.key_for(dataset, self.settings.databases)
                changes["database"] = f'databases."{key}" = {json.dumps(parts[0])}'
            options.append((name, changes))
        if not options:
            return None
        name, changes = min(options, key=lambda option: len(option[1]))
        if changes:
            return next(iter(changes)), f"It has {name}. Set {' and '.join(changes.values())}."
        if dataset.has_twin:
            return names.explain_twin(dataset)
        return "case", f"It has {name}, which is neither our spelling nor all in one case."

    def _plan_target(self, target: Target, ours: set[Claim], plan: Plan) -> None:
        table, ended = self.find(target.dataset), self.ended(target)
        entity_names = {table.id: table.name} if table else {}
        stored: dict[_Pair, Json | None] = {}
        if table:
            for upstream, name, details in self._upstream_edges(table):
                stored[upstream, table.id], entity_names[upstream] = details, name
        wanted: dict[_Pair, Wanted] = defaultdict(Wanted)
        queries = {query.id: query for query in target.queries if query.sql}
        for flow, source, downstream, columns in self.matched(target, plan):
            edge, entity_names[source.id] = wanted[source.id, downstream.id], source.name
            if (query := queries.get(flow.query)) and (edge.query is None or edge.query.last_run < query.last_run):
                edge.query, edge.pipeline = query, self._pipeline(query.job)
            if columns:
                edge.columns[columns] = flow.expression if flow.subtype != "IDENTITY" else None
        plan.ours = set(wanted)
        for pair in sorted({*stored, *wanted, *((claim[0], claim[1]) for claim in ours)}):
            before = stored[pair] if pair in stored else self._edge(pair)
            if before is not None or pair in wanted:
                ends = [entity_names.get(one, one) for one in pair]
                unmarked = {claim[2:] for claim in ours if claim[:2] == pair and claim[2:]}
                self._plan_edge(pair, EdgeDetails(ends[0], ends[1], before, unmarked), wanted.get(pair), ended, plan)

    def _plan_edge(self, pair: _Pair, edge: EdgeDetails, wanted: Wanted | None, ended: Ended, plan: Plan) -> None:
        changes = len(plan.changes)
        details = edge.update(wanted, ended, plan)
        if details is None:
            plan.writes.append(self._api.write(edge.label, "DELETE", f"/lineage/{path_of(pair[0])}/{path_of(pair[1])}"))
        elif len(plan.changes) > changes:
            body = {"fromEntity": reference(pair[0]), "toEntity": reference(pair[1]), "lineageDetails": details}
            plan.writes.append(self._api.write(edge.label, "PUT", "/lineage", {"edge": body}))

    def _upstream_edges(self, table: Table) -> Iterator[tuple[EntityId, str, Json]]:
        """The id and the name of each table or container that feeds a table, with the details of its edge."""
        graph = self._api.get(f"/lineage/{path_of(table.id)}", upstreamDepth=1, downstreamDepth=0)
        nodes = {node["id"]: node for node in graph.get("nodes", ()) if node["type"] in (TABLE, CONTAINER)}
        for edge in graph.get("upstreamEdges", ()):
            if (node := nodes.get(edge["fromEntity"])) and edge["toEntity"] == reference(table.id)["id"]:
                yield entity_id(node["type"], node["id"]), node["fullyQualifiedName"], edge.get("lineageDetails") or {}

    def _edge(self, pair: _Pair) -> Json | None:
        """The details of an edge that no listing gave. A listing leaves out deleted tables."""
        found = self._api.get("/lineage/getLineageEdge/{}/{}".format(*(reference(one)["id"] for one in pair)))
        return (found.get("edge") or {}) if found else None

    def _pipeline(self, job: str) -> Json | None:
        """The one pipeline with a job's name, or with the start of it, as an Airflow task has its DAG's."""
        if not is_named_job(job):
            return None
        parts = job.lower().split(".")
        candidates = [".".join(parts[:end]) for end in range(len(parts), 0, -1)]
        if parts[0] in ("job", "pipeline", "task") and len(parts) > 1:
            # Databricks and Snowflake give their jobs' names after a word for the kind.
            candidates = [candidates[0], ".".join(parts[1:])]
        ids = next(filter(None, map(self._pipelines().get, candidates)), set())
        return {"id": min(ids), "type": "pipeline"} if len(ids) == 1 else None

    def _list_pipelines(self) -> dict[str, set[str]]:
        """Their ids, by name and by display name. A token that may not see pipelines links none."""
        found, services = defaultdict(set), self.settings.pipeline_services
        with suppress(RejectedError):
            for pipeline in (one for page in self._api.pages("pipelines") for one in page):
                if not services or fqns.split(pipeline["fullyQualifiedName"])[0] in services:
                    for name in filter(None, (pipeline["name"], pipeline.get("displayName"))):
                        found[name.lower()].add(pipeline["id"])
        return found

    def _list_dashboards(self) -> dict[tuple[str, str], list[Table]]:
        """By their tool, and their id there. A token that may not see dashboards links none."""
        found = defaultdict(list)
        with suppress(RejectedError):
            for one in (one for page in self._api.pages("dashboards") for one in page):
                dashboard = Table(entity_id("dashboard", one["id"]), one["fullyQualifiedName"], Columns({}))
                found[one.get("serviceType", "").lower(), one["name"]].append(dashboard)
        return found

    def _plan_joins(self, item: Joins, plan: Plan) -> None:
        """It keeps one count for a pair of columns, and shows that on both tables."""
        table, joined = self._table_only(item.dataset, plan), defaultdict(list)
        for join in item.joins:
            other = self._table_only(join.other, plan)
            column = table and table.columns.get(join.column)
            if column and other and (other_column := other.columns.get(join.other_column)):
                joined[fqns.split(column)[-1]].append({"fullyQualifiedName": other_column, "joinCount": join.runs})
        if table and joined:
            columns = [{"columnName": name, "joinedWith": others} for name, others in joined.items()]
            body = {"startDate": day_of(item.day), "dayCount": 1, "columnJoins": columns, "directTableJoins": []}
            plan.writes.append(self._api.write("its joins", "PUT", f"/tables/{table.id}/joins", body))

    def _plan_tags(self, item: Tags, plan: Plan) -> None:
        found = list(self.matched_tags(item, plan))
        if table := self.find(item.dataset):
            wanted = {(column or table.name, name) for column, name in found}
            assets.update_tags(self._api, table, wanted, plan)
            plan.ours = {(table.id,)} if wanted else set()

    def _table_only(self, dataset: CatalogDataset, plan: Plan) -> Table | None:
        """Containers have no usage, joins or queries."""
        table = None if dataset.kind == "file" and not dataset.aliases else self.table(dataset, plan)
        return table if table and is_table(table.id) else None

    def _services(self, dataset: CatalogDataset) -> list[str]:
        return self.settings.services.get(names.key_for(dataset, self.settings.services), [])

    def _services_hint(self) -> str:
        return f"Its database services are: {', '.join(sorted(self.connect())[:20]) or 'none'}."


def _table(entity: Json, type_: str) -> Table:
    ids = {fqns.unreserved(column["name"]): column["fullyQualifiedName"] for column in assets.columns_of(entity)}
    return Table(entity_id(type_, entity["id"]), entity["fullyQualifiedName"], Columns(ids))
