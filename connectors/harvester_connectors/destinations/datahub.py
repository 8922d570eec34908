"""DataHub's own API. Lineage is patched edge by edge, because an upsert would erase that of other tools."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

from pydantic import BeforeValidator

from harvester.model.lineage import content_id
from harvester.publish import (
    CatalogSettings,
    Dataset,
    DeliveryError,
    Difference,
    Http,
    Plan,
    Query,
    RejectedError,
    Retries,
    Target,
    Url,
)
from harvester.publish.base import ADD, REMOVE, UPDATE, Claim
from harvester.publish.http import public
from harvester.settings.section import Secret, Section
from harvester_connectors.destinations import names
from harvester_connectors.destinations.names import Columns, NamingCatalog, Table

_ACTOR = "urn:li:corpuser:lineage-harvester"
_PLATFORMS = {
    "unitycatalog": "databricks",
    "unity-catalog": "databricks",
    "sqlserver": "mssql",
    "tsql": "mssql",
    "awsathena": "athena",
    "gs": "gcs",
    "abfss": "abs",
    "wasbs": "abs",
}
_IN_BUCKETS = ("s3", "gcs", "abs")
_DATASET = re.compile(r"urn:li:dataset:\(urn:li:dataPlatform:([^,]*),([^,]*),(\w+)\)")
_TABLES, _COLUMNS, _QUERY, _NONE = "upstreams", "fineGrainedLineages", "query", "NONE"
_LONGEST_URN = 512
_LONGEST_SQL = 1_000_000
_MOST_PROPOSALS, _MOST_BYTES = 200, 15 << 20

Json = dict[str, Any]
Env = Annotated[
    Literal[
        "PROD", "DEV", "TEST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD", "CORP",
        "RVW", "PRD", "TST", "SIT", "SBX", "SANDBOX", "CERT",
    ],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]  # fmt: skip


class Place(Section):
    """As in the recipe that ingests the namespace's datasets."""

    platform: str | None = None
    instance: str | None = None
    env: Env | None = None


class DataHubSettings(CatalogSettings):
    url: Url
    token: Secret | None = None
    env: Env = "PROD"
    namespaces: dict[str, Place] = {}

    @property
    def address(self) -> str:
        return public(self.url)


class DataHub(NamingCatalog[DataHubSettings]):
    """A claim is the downstream's URN, then the path of an entry in its `upstreamLineage`."""

    settings_type = DataHubSettings
    at_once = 50

    def __init__(self, settings: DataHubSettings, retries: Retries) -> None:
        super().__init__(settings, retries)
        headers = {"X-RestLi-Protocol-Version": "2.0.0"}
        self._http = Http(settings.url, retries, token=settings.token, own_headers=headers)
        self._version: str | None = None

    def check(self) -> str:
        version = self._server()
        # Its /config asks for no token.
        self._search("*", 1)
        return f"DataHub {version}".strip()

    def close(self) -> None:
        self._http.close()

    def plan(self, item: Target | Query, ours: set[Claim]) -> Plan:
        self._server()
        return self._plan_target(item, ours) if isinstance(item, Target) else self._plan_query(item)

    def apply(self, writes: Sequence[Json]) -> None:
        for proposals in _batches(writes):
            # An asynchronous write is only queued, and its rejection is never heard of.
            body = {"async": "false", "proposals": proposals}
            self._http.request("POST", "/aspects?action=ingestProposalBatch", body)

    def explain_table(self, dataset: Dataset) -> tuple[str, str]:
        platform, instance, name, env = self._place(dataset)
        setting = f'namespaces."{dataset.namespace}"'
        for urn in self._search(json.dumps(dataset.parts[-1], ensure_ascii=False), 50):
            theirs = _DATASET.fullmatch(urn)
            if not theirs or not f".{unquote(theirs[2])}".lower().endswith(f".{name}".lower()):
                continue
            its_instance = unquote(theirs[2])[: -len(name)].rstrip(".")
            if theirs[1] != platform:
                return "platform", f'It has {urn}. Set {setting}.platform = "{theirs[1]}".'
            if its_instance.lower() != instance.lower():
                return "instance", f'It has {urn}. Set {setting}.instance = "{its_instance}".'
            if theirs[3] != env:
                return "environment", f'It has {urn}. Set {setting}.env = "{theirs[3]}".'
            if dataset.has_twin:
                return names.twin(dataset)
            return "case", f"It has {urn}, which is neither our spelling nor all in lower case."
        return "absent", f"It has no {self.spellings(dataset)[0]}, and nothing like it. Ingest the table."

    def _server(self) -> str:
        """At a wrong address every lookup would give 404, and every table would pass for unknown."""
        if self._version is None:
            config = self._http.get("/config")
            if not isinstance(config, dict) or config.get("noCode") != "true":
                fix = "Give the address of its metadata service: port 8080, or /api/gms behind the web page's."
                raise DeliveryError(f"{self.settings.address} is not DataHub's API", fix=fix)
            self._version = config.get("versions", {}).get("acryldata/datahub", {}).get("version", "")
        return self._version

    def _plan_target(self, target: Target, ours: set[Claim]) -> Plan:
        plan = Plan()
        # A query's entity outlives its runs in the store.
        expired = {flow.query for flow in target.flows} - {query.id for query in target.queries}
        plan.ours = {claim for claim in ours if claim[1] == _QUERY and claim[2] in expired}
        wanted = self._wanted(target, plan)
        for urn in sorted({claim[0] for claim in (*wanted, *ours)}):
            present, theirs = self._lineage(urn)
            mine = (ours & present) - theirs
            added = [claim for claim in wanted if claim[0] == urn and claim not in present]
            # The query behind a table's edge is not part of its path.
            renewed = [claim for claim in wanted if claim in mine and claim[1] == _TABLES and added]
            removed = sorted(mine - wanted.keys())
            plan.ours |= mine.difference(removed).union(added)
            plan.changes += [Difference(ADD, _label(claim)) for claim in added]
            plan.changes += [Difference(REMOVE, _label(claim)) for claim in removed]
            operations = [_operation("add", claim, wanted[claim]) for claim in (*added, *renewed)]
            operations += [_operation("remove", claim, {}) for claim in removed]
            if operations:
                plan.writes.append(_proposal("dataset", urn, "upstreamLineage", operations))
        for urn in {claim[0] for claim in wanted}:
            for query in (query for query in target.queries if query.sql):
                plan.ours.add(claim := (urn, _QUERY, query.id, content_id(query.sql)))
                if claim not in ours or plan.changes:
                    plan.writes[:0] = _query(query, [urn, *self._subjects(query, Plan())])
        return plan

    def _wanted(self, target: Target, plan: Plan) -> dict[Claim, Json]:
        last_runs = {query.id: query.last_run for query in target.queries}
        shown = {query.id for query in target.queries if query.sql} | {claim[2] for claim in plan.ours}
        wanted: dict[Claim, Json] = {}
        matched = sorted(self.matched(target, plan), key=lambda one: last_runs.get(one.flow.query, 0))
        for flow, upstream, downstream, columns in matched:
            query = _query_urn(flow.query) if flow.query in shown else None
            wanted[downstream.id, _TABLES, upstream.id] = {
                "dataset": upstream.id,
                "type": "VIEW" if "view" in target.dataset.kind else "TRANSFORMED",
                "auditStamp": _stamp(last_runs.get(flow.query, 0)),
            } | ({"query": query} if query else {})
            if columns:
                path = (str(flow.subtype), columns[1], query or _NONE, columns[0])
                wanted[downstream.id, _COLUMNS, *path] = {"confidenceScore": 1.0}
        return wanted

    def _lineage(self, urn: str) -> tuple[set[Claim], set[Claim]]:
        """All entries, and the tables' edges that another tool wrote last."""
        aspect = self._aspects(urn, "upstreamLineage").get("upstreamLineage", {})
        actors = {
            (urn, _TABLES, one["dataset"]): one.get("auditStamp", {}).get("actor") for one in aspect.get(_TABLES, ())
        }
        present: set[Claim] = set(actors)
        for entry in aspect.get(_COLUMNS, ()):
            if len(entry.get("downstreams", ())) != 1:
                raise RejectedError(
                    "another tool stored a column entry without exactly one downstream, so no patch applies"
                )
            path = (entry.get("transformOperation", _NONE), entry["downstreams"][0], entry.get("query", _NONE))
            present.update((urn, _COLUMNS, *path, source) for source in entry.get("upstreams", ()))
        return present, {claim for claim, actor in actors.items() if actor != _ACTOR}

    def _plan_query(self, query: Query) -> Plan:
        plan = Plan()
        subjects = self._subjects(query, plan)
        if subjects and query.sql:
            stored = self._aspects(_query_urn(query.id), "queryProperties", "querySubjects")
            had = [subject["entity"] for subject in stored.get("querySubjects", {}).get("subjects", ())]
            modified = stored.get("queryProperties", {}).get("lastModified", {}).get("time")
            if (had, modified) != (subjects, _stamp(query.last_run)["time"]):
                plan.changes.append(Difference(UPDATE if stored else ADD, f"query {query.job}"))
                plan.writes += _query(query, subjects)
        return plan

    def _subjects(self, query: Query, plan: Plan) -> list[str]:
        subjects: list[str | None] = []
        for dataset, columns in query.reads:
            if table := self.table(dataset, plan):
                subjects += [table.id, *(self.column(dataset, column, plan) for column in columns)]
        return [*filter(None, subjects)]

    def look_up(self, urn: str) -> Table | None:
        if len(quote(urn, safe="")) > _LONGEST_URN:
            return None
        aspects = self._aspects(urn, "schemaMetadata", "datasetProperties", "status")
        if aspects.pop("status", {}).get("removed") or not aspects:
            return None
        paths = [field["fieldPath"] for field in aspects.get("schemaMetadata", {}).get("fields", ())]
        # Of the paths into a union or an array, the shortest is the column itself.
        ids = {
            _simple(path): f"urn:li:schemaField:({urn},{_escaped(path)})"
            for path in sorted(paths, key=len, reverse=True)
        }
        return Table(urn, urn, Columns(ids))

    def _place(self, dataset: Dataset) -> tuple[str, str, str, str]:
        """The platform, instance, name and environment."""
        place = self.settings.namespaces.get(dataset.namespace, Place())
        scheme, _, host = dataset.namespace.partition("://")
        platform = place.platform or _PLATFORMS.get(scheme, "glue" if scheme.startswith("arn:aws:glue") else scheme)
        name = f"{host.partition('@')[0]}/{dataset.name.strip('/')}" if platform in _IN_BUCKETS else dataset.name
        return platform, place.instance or "", name, place.env or self.settings.env

    def spellings(self, dataset: Dataset) -> list[str]:
        platform, instance, name, env = self._place(dataset)
        prefix = f"{instance}." if instance else ""
        exact, folded = [prefix + name], [prefix + name.lower(), (prefix + name).lower()]
        if dataset.has_twin or platform in _IN_BUCKETS:
            folded = []
        # An upper-case Snowflake dataset is the ghost of somebody's OpenLineage event.
        spellings = dict.fromkeys(folded + exact if platform == "snowflake" else exact + folded)
        return [f"urn:li:dataset:(urn:li:dataPlatform:{platform},{_escaped(one)},{env})" for one in spellings]

    def _aspects(self, urn: str, *wanted: str) -> Json:
        found = self._http.get(f"/entitiesV2/{quote(urn, safe='')}?aspects=List({','.join(wanted)})") or {}
        return {name: aspect["value"] for name, aspect in found.get("aspects", {}).items() if name in wanted}

    def _search(self, text: str, count: int) -> list[str]:
        body = {"input": text, "entity": "dataset", "start": 0, "count": count}
        found = self._http.json(self._http.request("POST", "/entities?action=search", body))
        return [hit["entity"] for hit in found["value"].get("entities", ())]


def _escaped(name: str) -> str:
    return re.sub("[,()\u241f]", lambda found: quote(found[0]), name)


def _simple(path: str) -> str:
    return re.sub(r"\[[^\]]*\]\.?", "", path).rstrip(".") if path.startswith("[version=2.0]") else path


def _query_urn(id_: str) -> str:
    return f"urn:li:query:harvester-{id_}"


def _query(query: Query, subjects: list[str]) -> list[Json]:
    properties = {
        "statement": {"value": query.sql[:_LONGEST_SQL], "language": "SQL"},
        "source": "SYSTEM",
        "name": query.job,
        "created": _stamp(query.first_run),
        "lastModified": _stamp(query.last_run),
    }
    aspects: dict[str, Json] = {
        "queryProperties": properties,
        "querySubjects": {"subjects": [{"entity": urn} for urn in dict.fromkeys(subjects)]},
    }
    return [_proposal("query", _query_urn(query.id), name, value) for name, value in aspects.items()]


def _stamp(time: int) -> Json:
    return {"time": time // 1000, "actor": _ACTOR}


def _operation(verb: str, claim: Claim, value: Json) -> Json:
    path = "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in claim[1:])
    return {"op": verb, "path": path, "value": value}


def _proposal(entity: str, urn: str, aspect: str, value: Json | list[Json]) -> Json:
    change, content = ("PATCH", "json-patch+json") if isinstance(value, list) else ("UPSERT", "json")
    return {
        "entityType": entity,
        "entityUrn": urn,
        "changeType": change,
        "aspectName": aspect,
        # The server reads this string as bytes, so it must be ASCII.
        "aspect": {"contentType": f"application/{content}", "value": json.dumps(value)},
    }


def _batches(proposals: Sequence[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for proposal in proposals:
        more = len(json.dumps(proposal))
        if batch and (len(batch) == _MOST_PROPOSALS or size + more > _MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(proposal)
        size += more
    yield batch


def _label(claim: Claim) -> str:
    def name(urn: str) -> str:
        dataset = _DATASET.search(urn)
        assert dataset
        return unquote(".".join(filter(None, (dataset[2], _simple(urn[dataset.end() + 1 : -1])))))

    return f"{name(claim[-1])} -> {name(claim[0] if claim[1] == _TABLES else claim[3])}"
