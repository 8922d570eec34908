"""Plans what DataHub needs of each item, from what it has."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote

from harvester.publish import (
    ABSENT,
    DAY,
    CatalogDataset,
    Claim,
    Definition,
    DeliveryError,
    Difference,
    Extra,
    Http,
    Job,
    Json,
    Operation,
    Plan,
    Query,
    QueryUsage,
    Retries,
    TableUsage,
    Tags,
    Target,
)
from harvester_connectors.destinations import names
from harvester_connectors.destinations.datahub import dashboards, proposals, tags, urns
from harvester_connectors.destinations.datahub.api import Api
from harvester_connectors.destinations.datahub.edges import StoredEdges, wanted_edges
from harvester_connectors.destinations.names import Columns, Table, TableCatalog, TableCatalogSettings

_TABLE = ("schemaMetadata", "datasetProperties", "status")
_LINEAGE = ("upstreamLineage",)
_QUERY = ("queryProperties", "querySubjects", "dataPlatformInstance", "status")
_JOB = ("dataJobInfo", "dataJobInputOutput")
_DASHBOARD = (dashboards.INFO, "status")
_LONGEST_URN = 512
_OLDEST_QUERY = 90 * DAY
"""DataHub's garbage collection takes a query that was not modified for twice as long."""


class DataHubSettings(TableCatalogSettings):
    """The settings of a `datahub` destination."""

    env: urns.Env = "PROD"
    namespaces: dict[str, urns.NamespaceSettings] = {}
    email_domain: str | None = None


class DataHub(TableCatalog[DataHubSettings]):
    """A destination that keeps current lineage, jobs and usage in DataHub.

    A claim is the URN of a dataset that has our edges, so that they can be found if the settings come to name another.
    """

    settings_type = DataHubSettings
    batch_size = 200
    kinds = frozenset({Job, TableUsage, QueryUsage, Operation})

    def __init__(self, settings: DataHubSettings, retries: Retries) -> None:
        super().__init__(settings, retries)
        headers = {"X-RestLi-Protocol-Version": "2.0.0"}
        self.http = Http(settings.url, retries, token=settings.token, own_headers=headers)
        self._api = Api(self.http, settings.address)
        self._prepared: dict[tuple[str, ...], dict[str, Json]] = {}
        self._today = time.time_ns() // 1000 // DAY * DAY

    def connect(self) -> str:
        return self._api.version()

    def check(self) -> str:
        version = self.connect()
        # Its /config asks for no token.
        self._api.search("*", 1)
        return f"DataHub {version}".strip()

    def prepare(self, items: Sequence[Target | Query | Extra]) -> None:
        self.connect()
        wanted: dict[tuple[str, ...], set[str]] = {_LINEAGE: set(), _QUERY: set(), _JOB: set(), tags.ASPECTS: set()}
        for item in items:
            if isinstance(item, Target) and item.dataset.is_bi:
                wanted.setdefault(_DASHBOARD, set()).add(self._dashboard_urn(item.dataset))
                continue
            if isinstance(item, Target | Tags) and (table := self.find(item.dataset)):
                wanted[_LINEAGE if isinstance(item, Target) else tags.ASPECTS].add(table.id)
            if isinstance(item, Target):
                wanted[_QUERY] |= self._aging_queries(item)
            elif isinstance(item, Query) and (item.is_withdrawn or any(map(self.find, item.datasets))):
                wanted[_QUERY].add(urns.of_query(item.id))
            elif isinstance(item, QueryUsage) and not item.runs:
                wanted[_QUERY].add(urns.of_query(item.query))
            elif isinstance(item, Job):
                wanted[_JOB].add(urns.of_job(item, self.settings.env))
        self._prepared = {}
        # This only saves requests. If it fails, each entity is read alone, and the cause shows then.
        with suppress(DeliveryError):
            for aspects, own in wanted.items():
                if len(own) >= names.FEWEST_READ_TOGETHER:
                    self._prepared[aspects] = self._api.aspects_of_all(own, aspects)

    def plan(self, item: Target | Query, ours: set[Claim]) -> Plan:
        if isinstance(item, Query):
            return self._plan_withdrawal(item) if item.is_withdrawn else self._plan_query(item)
        return self._plan_dashboard(item) if item.dataset.is_bi else self._plan_target(item, ours)

    def plan_extra(self, item: Extra) -> Plan:
        plan, domain = Plan(), self.settings.email_domain
        match item:
            case Definition():
                return self.plan_definition(item)
            case Job():
                self._plan_job(item, plan)
            case Tags():
                self._plan_tags(item, plan)
            case TableUsage() if table := self.table(item.dataset, plan):
                usage = proposals.table_usage(item, table, domain)
                plan.writes += proposals.upserts(table.id, datasetUsageStatistics=usage)
            case Operation() if table := self.table(item.dataset, plan):
                plan.writes += proposals.upserts(table.id, operation=proposals.operation_aspect(item, domain))
            case QueryUsage() if self._urns(item.datasets, plan) or (not item.runs and self._has_query(item.query)):
                usage = proposals.query_usage(item, domain)
                plan.writes += proposals.upserts(urns.of_query(item.query), queryUsageStatistics=usage)
        return plan

    def apply(self, writes: Sequence[Json]) -> None:
        self._api.ingest(writes)

    def spellings(self, dataset: CatalogDataset) -> list[str]:
        return urns.spellings(dataset, self._namespace(dataset))

    def look_up(self, urn: str) -> Table | None:
        return _table(urn, self._api.aspects(urn, _TABLE)) if _fits(urn) else None

    def look_up_all(self, urns: Collection[str]) -> Mapping[str, Table | None]:
        if len(urns) < names.FEWEST_READ_TOGETHER:
            return {}
        return {urn: _table(urn, found) for urn, found in self._api.aspects_of_all(filter(_fits, urns), _TABLE).items()}

    def look_up_dashboard(self, dashboard: CatalogDataset) -> Table | None:
        aspects = self._aspects(urn := self._dashboard_urn(dashboard), _DASHBOARD)
        self._prepared.setdefault(_DASHBOARD, {})[urn] = aspects
        is_there = dashboards.INFO in aspects and not aspects.get("status", {}).get("removed")
        return Table(urn, urn, Columns({})) if is_there else None

    def explain_table(self, dataset: CatalogDataset) -> tuple[str, str]:
        ours, key = self._namespace(dataset), names.key_for(dataset, self.settings.namespaces)
        hits = self._api.search(json.dumps(dataset.parts[-1], ensure_ascii=False), 50)
        found = {urn: changes for urn in hits if (changes := urns.settings_to_match(urn, dataset, ours)) is not None}
        if not found:
            absent = f"It has no {self.spellings(dataset)[0]}, and nothing like it."
            return ABSENT, f"{absent} Ingest the table, or set create_missing = true."
        urn, changes = min(found.items(), key=lambda pair: len(pair[1]))
        if changes:
            advice = " and ".join(f'namespaces."{key}".{name} = {json.dumps(value)}' for name, value in changes.items())
            first = next(iter(changes))
            return {"env": "environment", "drop_catalog": "catalog"}.get(first, first), f"It has {urn}. Set {advice}."
        if dataset.has_twin:
            return names.explain_twin(dataset)
        return "case", f"It has {urn}, which is neither our spelling nor all in lower case."

    def creation(self, definition: Definition) -> list[object]:
        urn = self.spellings(definition.dataset)[0]
        return [*proposals.upserts(urn, **proposals.dataset_aspects(definition, urn))]

    def _plan_target(self, target: Target, ours: set[Claim]) -> Plan:
        plan = Plan()
        matched = list(self.matched(target, plan))
        if table := self.find(target.dataset):
            stored = self._stored_edges(table.id)
            # A query's entity outlives its runs in the store.
            shown = stored.queries() | {urns.of_query(query.id) for query in target.queries if query.sql}
            stored.update(wanted_edges(target, matched, shown, self._today), ours, self.ended(target), plan)
            for urn in sorted(self._aging_queries(target) & shown) if matched else ():
                self._renew_query(urn, plan)
        plan.ours = {(edge.downstream.id,) for edge in matched}
        for urn in sorted({claim[0] for claim in ours} - {table and table.id}):
            self._stored_edges(urn).update({}, ours, names.Ended(set(), set(), removes=False), plan)
        return plan

    def _plan_dashboard(self, target: Target) -> Plan:
        plan = Plan()
        if found := self.find(target.dataset):
            wanted = {edge.upstream.id for edge in self.matched(target, plan)}
            dashboards.update(found.id, self._aspects(found.id, _DASHBOARD)[dashboards.INFO], wanted, self._today, plan)
            plan.ours = {(found.id,)} if wanted else set()
        return plan

    def _dashboard_urn(self, dashboard: CatalogDataset) -> str:
        return dashboards.urn_of(dashboard, self._namespace(dashboard).instance)

    def _stored_edges(self, urn: str) -> StoredEdges:
        return StoredEdges(urn, self._aspects(urn, _LINEAGE).get(_LINEAGE[0], {}))

    def _aging_queries(self, target: Target) -> set[str]:
        """The queries behind a target's edges that have not run for long, such as a view's definition."""
        recent = {query.id for query in target.queries if self._today - query.last_run < _OLDEST_QUERY}
        return {urns.of_query(flow.query) for flow in target.flows if flow.query not in recent}

    def _renew_query(self, urn: str, plan: Plan) -> None:
        properties = self._aspects(urn, _QUERY).get("queryProperties")
        if properties and self._today - properties["lastModified"]["time"] * 1000 >= _OLDEST_QUERY:
            renewed = properties | {"lastModified": proposals.stamp(self._today)}
            plan.writes += proposals.upserts(urn, queryProperties=renewed, status={"removed": False})

    def _plan_query(self, query: Query) -> Plan:
        plan, urn = Plan(), urns.of_query(query.id)
        subjects = []
        for dataset, columns in query.reads + query.writes:
            if table := self.table(dataset, plan):
                # An old query may name a column that is gone for good, so none is waited for.
                subjects += [table.id, *filter(None, map(table.columns.get, columns))]
        if subjects and query.sql:
            stored = self._aspects(urn, _QUERY)
            wanted = proposals.query_aspects(query, subjects, stored)
            changed = {name: value for name, value in wanted.items() if stored.get(name) != value}
            is_revived = stored.get("status", {}).get("removed") and self._today - query.last_run < _OLDEST_QUERY
            if is_revived or (changed and stored.get("status") != {"removed": False}):
                changed["status"] = {"removed": False}
            if changed:
                plan.changes.append(Difference("update" if stored else "add", f"query {query.job}"))
                plan.writes += proposals.upserts(urn, **changed)
                # A target in the same batch must see how old it is.
                self._prepared.setdefault(_QUERY, {})[urn] = stored | changed
        return plan

    def _plan_withdrawal(self, query: Query) -> Plan:
        """A soft delete, which needs no further privilege. Its subjects go, so that sending it again revives it."""
        plan, urn = Plan(), urns.of_query(query.id)
        stored = self._aspects(urn, _QUERY)
        if stored.get("querySubjects", {}).get("subjects"):
            plan.changes.append(Difference("remove", f"query {stored.get('queryProperties', {}).get('name', urn)}"))
            plan.writes += proposals.upserts(urn, querySubjects={"subjects": []}, status={"removed": True})
        return plan

    def _has_query(self, id_: str) -> bool:
        return "queryProperties" in self._aspects(urns.of_query(id_), _QUERY)

    def _plan_job(self, job: Job, plan: Plan) -> None:
        flow, urn = urns.of_flow(job, self.settings.env), urns.of_job(job, self.settings.env)
        inputs, outputs = self._urns(job.inputs, plan), self._urns(job.outputs, plan)
        stored, wanted = self._aspects(urn, _JOB), proposals.job_aspects(job, flow, inputs, outputs)
        # The server fills in the defaults of fields that we leave out.
        is_same = all(stored.get(name, {}).items() >= value.items() for name, value in wanted.items())
        if (stored or inputs or outputs) and not is_same:
            plan.changes.append(Difference("update" if stored else "add", f"job {job.name}"))
            if not stored:
                plan.writes += proposals.upserts(flow, dataFlowInfo={"name": urns.flow_name(job.name)})
            plan.writes += proposals.upserts(urn, **wanted)

    def _plan_tags(self, item: Tags, plan: Plan) -> None:
        found = list(self.matched_tags(item, plan))
        if table := self.find(item.dataset):
            wanted = {(urns.path_of(column) if column else "", name) for column, name in found}
            tags.update_tags(table.id, self._aspects(table.id, tags.ASPECTS), wanted, plan)
            plan.ours = {(table.id,)} if wanted else set()

    def _urns(self, datasets: Sequence[CatalogDataset], plan: Plan) -> list[str]:
        return sorted({table.id for dataset in datasets if (table := self.table(dataset, plan))})

    def _aspects(self, urn: str, wanted: tuple[str, ...]) -> Json:
        prepared = self._prepared.get(wanted, {})
        return prepared[urn] if urn in prepared else self._api.aspects(urn, wanted)

    def _namespace(self, dataset: CatalogDataset) -> urns.NamespaceSettings:
        own = self.settings.namespaces.get(names.key_for(dataset, self.settings.namespaces), urns.NamespaceSettings())
        return own if own.env else own.model_copy(update={"env": self.settings.env})


def _fits(urn: str) -> bool:
    return len(quote(urn, safe="")) <= _LONGEST_URN


def _table(urn: str, aspects: Json) -> Table | None:
    if aspects.get("status", {}).get("removed") or not aspects.keys() - {"status"}:
        return None
    paths = [field["fieldPath"] for field in aspects.get("schemaMetadata", {}).get("fields", ())]
    # Of the paths into a union or an array, the shortest is the column itself.
    ids = {urns.column_name(path): urns.of_column(urn, path) for path in sorted(paths, key=len, reverse=True)}
    return Table(urn, urn, Columns(ids))
