"""OpenMetadata: names are exact, a PUT replaces the edge's details, and a column that it lacks is dropped silently.

A query's text is unique over all services, and a patch of only its date is not saved. An edge that names a deleted
pipeline is refused, and so are joins of over 30 days ago.
"""

import uuid
from copy import deepcopy
from datetime import UTC, date, datetime
from hashlib import md5

from tests.publish.stand_ins.server import StandIn, route

NOT_FOUND = (404, {"message": "not found"})
EXISTS = (409, {"message": "Entity already exists"})
_PAGE = 500


def _id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, name))


def _quoted(part):
    return f'"{part}"' if "." in part else part


class OpenMetadata(StandIn):
    token = "openmetadata-secret"

    def __init__(self):
        super().__init__()
        self.services = {"pg"}
        self.entities, self.edges, self.stored_queries = {}, {}, {}
        self.may_delete = True
        self.usage, self.joins, self.ranked = {}, {}, set()
        self.pipelines, self.users, self.forbidden = {}, set(), set()
        self.others = set()
        """The full names of databases, schemas, classifications and tags."""

    def settings(self):
        return {"kind": "openmetadata", "url": self.url, "token": self.token, "services": {"postgres://db:5432": "pg"}}

    def state(self):
        return self.edges, self.stored_queries, self.usage, self.joins

    def ingest(self, name, columns, service="pg"):
        self.services.add(service)
        fqn = f"{_quoted(service)}.{name}"
        return self._add(fqn, "table", [{"name": column} for column in columns])["id"]

    def add_dashboard(self, tool, id_):
        self._add(f"{tool}.{id_}", "dashboard", []).update(name=id_, serviceType=tool.title())

    def dashboard_edges(self):
        return {tuple(map(self._name, pair)) for pair in self.edges if self.entities[pair[1]]["type"] == "dashboard"}

    def add_pipeline(self, name, service="airflow", **more):
        fqn = f"{service}.{_quoted(name)}"
        self.pipelines[_id(fqn)] = {"id": _id(fqn), "name": name, "fullyQualifiedName": fqn} | more
        return _id(fqn)

    def reads(self, name):
        """Each day's count, oldest first."""
        return [count for (id_, _), count in sorted(self.usage.items()) if id_ == _id(f"pg.{name}")]

    def tags(self):
        holders = [holder for entity in self.entities.values() for holder in (entity, *entity["columns"])]
        names = ((one["fullyQualifiedName"], tag["tagFQN"]) for one in holders for tag in one["tags"])
        return {(holder.partition(".")[2], tag.partition(".")[2]) for holder, tag in names}

    def tag_by_hand(self, name, column, tag):
        (holder,) = (one for one in self.entities[_id(f"pg.{name}")]["columns"] if one["name"] == column)
        holder["tags"].append({"tagFQN": f"LineageHarvester.{tag}", "labelType": "Manual"})

    def forbid(self, name):
        self.forbidden.add(_id(f"pg.{name}"))

    def _add(self, fqn, type_, columns):
        listed = [one | {"fullyQualifiedName": f"{fqn}.{_quoted(one['name'])}", "tags": []} for one in columns]
        entity = {"id": _id(fqn), "type": type_, "fullyQualifiedName": fqn, "columns": listed, "tags": []}
        self.entities[_id(fqn)] = entity
        return entity

    def _routed(self, request):
        if request.method != "GET" and any(id_ in f"{request.path} {request.body}" for id_ in self.forbidden):
            return 403, {"message": "Principal: bot is unauthorized for this entity"}
        return super()._routed(request)

    def foreign_edge(self, source, source_column, target, column):
        flow = {"fromColumns": [f"pg.{source}.{source_column}"], "toColumn": f"pg.{target}.{column}"}
        self.edges[_id(f"pg.{source}"), _id(f"pg.{target}")] = {
            "source": "DbtLineage",
            "sqlQuery": "SELECT 'theirs'",
            "pipeline": {"id": self.add_pipeline("theirs"), "type": "pipeline"},
            "columnsLineage": [flow],
        }

    def tables(self):
        return {tuple(map(self._name, pair)) for pair in self.edges}

    def columns(self):
        entries = [entry for details in self.edges.values() for entry in details.get("columnsLineage", ())]
        flows = [(source, entry["toColumn"]) for entry in entries for source in entry["fromColumns"]]
        return {tuple(name.partition(".")[2] for name in flow) for flow in flows}

    def queries(self):
        queries = self.stored_queries.values()
        return sorted((one["query"], {self._name(table["id"]) for table in one["queryUsedIn"]}) for one in queries)

    def _name(self, id_):
        return self.entities[id_]["fullyQualifiedName"].partition(".")[2]

    @route("GET", "/api/v1/services/databaseServices")
    def list_services(self, _):
        return 200, {"data": [{"name": name} for name in self.services]}

    @route("GET", "/api/v1/(table|container)s/name/([^/]+)")
    def named_entity(self, request, type_, fqn):
        return self.entity(request, type_, _id(fqn))

    @route("GET", "/api/v1/(table|container)s/([^/]+)")
    def entity(self, _, type_, id_):
        found = dict(self.entities.get(id_, {}))
        if found.get("type") != type_:
            return NOT_FOUND
        if type_ == "container":
            found["dataModel"] = {"columns": found.pop("columns")}
        return 200, found

    @route("GET", "/api/v1/(tables|pipelines|dashboards)")
    def listing(self, request, collection):
        found = [*self.pipelines.values()]
        if collection == "dashboards":
            found = [one for one in self.entities.values() if one["type"] == "dashboard"]
        if collection == "tables":
            schema = request.query["databaseSchema"]
            found = [one for one in self.entities.values() if one["fullyQualifiedName"].startswith(f"{schema}.")]
        start = int(request.query.get("after", 0))
        paging = {"after": str(start + _PAGE)} if start + _PAGE < len(found) else {}
        return 200, {"data": found[start : start + _PAGE], "paging": paging}

    @route("GET", "/api/v1/databases/name/([^/]+)")
    def database(self, _, fqn):
        is_there = any(one["fullyQualifiedName"].startswith(f"{fqn}.") for one in self.entities.values())
        return (200, {"id": _id(fqn)}) if is_there else NOT_FOUND

    @route("GET", "/api/v1/users/name/([^/]+)")
    def user(self, _, name):
        return (200, {"name": name}) if name in self.users else NOT_FOUND

    @route("POST", "/api/v1/(databases|databaseSchemas|tables|containers|classifications|tags)")
    def create(self, request, collection):
        body = request.body
        key = {"databaseSchemas": "database", "tables": "databaseSchema", "tags": "classification"}.get(collection)
        if key and body[key] not in self.others:
            return NOT_FOUND
        parent = (
            self.entities[body["parent"]["id"]]["fullyQualifiedName"]
            if "parent" in body
            else body.get(key or "service")
        )
        fqn = ".".join(filter(None, (parent, _quoted(body["name"]))))
        if fqn in self.others or _id(fqn) in self.entities:
            return EXISTS
        if collection in ("tables", "containers"):
            return 201, self._add(fqn, collection[:-1], body.get("dataModel", body).get("columns", ()))
        self.others.add(fqn)
        return 201, {"id": _id(fqn)}

    @route("PATCH", "/api/v1/(table|container|querie)s/([^/]+)")
    def patch(self, request, type_, id_):
        if request.headers["content-type"] != "application/json-patch+json":
            return 415, {}
        holder = self.stored_queries if type_ == "querie" else self.entities
        patched = deepcopy(holder[id_])
        for step in request.body:
            *way, last = step["path"].removeprefix("/dataModel").split("/")[1:]
            place = patched
            for part in way:
                place = place[int(part) if part.isdigit() else part]
            if step["op"] == "test":
                assert place[last] == step["value"]
            elif step["op"] == "remove":
                del place[int(last)]
            elif last == "-":
                assert step["value"]["tagFQN"] in self.others
                place.append(step["value"])
            else:
                place[last] = step["value"]
        if patched | {"queryDate": 0} != holder[id_] | {"queryDate": 0}:
            holder[id_] = patched
        return 200, {}

    @route("POST", "/api/v1/usage/table/([^/]+)")
    def replace_usage(self, request, id_):
        self.usage[id_, request.body["date"]] = request.body["count"]
        return 201, {}

    @route("POST", "/api/v1/usage/compute.percentile/table/([^/]+)")
    def rank(self, _, day):
        self.ranked.add(day)
        return 201, b""

    @route("PUT", "/api/v1/tables/([^/]+)/joins")
    def put_joins(self, request, id_):
        day = request.body["startDate"]
        if (datetime.now(UTC).date() - date.fromisoformat(day)).days >= 30:
            return 400, {"message": "Date range can only include past 30 days starting today"}
        for column in request.body["columnJoins"]:
            for other in column["joinedWith"]:
                pair = sorted(
                    (f"{self._name(id_)}.{column['columnName']}", other["fullyQualifiedName"].partition(".")[2])
                )
                self.joins[*pair, day] = other["joinCount"]
        return 200, {}

    @route("GET", "/api/v1/lineage/(?:table|container|dashboard)/([^/]+)")
    def lineage(self, _, id_):
        edges = [
            {"fromEntity": a, "toEntity": b, "lineageDetails": one} for (a, b), one in self.edges.items() if b == id_
        ]
        return 200, {"nodes": [self.entities[edge["fromEntity"]] for edge in edges], "upstreamEdges": edges}

    @route("GET", "/api/v1/search/query")
    def search(self, request):
        text = request.query["q"].strip('"').lower()
        found = [one for one in self.entities.values() if text in one["fullyQualifiedName"].lower()]
        return 200, {"hits": {"hits": [{"_source": one} for one in found]}}

    @route("GET", "/api/v1/lineage/getLineageEdge/([^/]+)/([^/]+)")
    def edge(self, _, *pair):
        return (200, {"edge": self.edges[pair] | {"updatedBy": "bot"}}) if pair in self.edges else NOT_FOUND

    @route("PUT", "/api/v1/lineage")
    def put_edge(self, request):
        edge = request.body["edge"]
        pair = (edge["fromEntity"]["id"], edge["toEntity"]["id"])
        if not self.entities.keys() >= set(pair):
            return NOT_FOUND
        assert [self.entities[id_]["type"] for id_ in pair] == [edge["fromEntity"]["type"], edge["toEntity"]["type"]]
        if (pipeline := edge["lineageDetails"].get("pipeline")) and pipeline["id"] not in self.pipelines:
            return 404, {"message": f"pipeline instance for {pipeline['id']} not found"}
        sources, targets = ({one["fullyQualifiedName"] for one in self.entities[id_]["columns"]} for id_ in pair)
        details = {"source": "Manual"} | edge["lineageDetails"]
        details["columnsLineage"] = [
            entry
            for entry in details.get("columnsLineage", ())
            if entry["toColumn"] in targets and sources.issuperset(entry["fromColumns"])
        ]
        self.edges[pair] = details
        return 200, b""

    @route("DELETE", r"/api/v1/lineage/\w+/([^/]+)/\w+/([^/]+)")
    def delete_edge(self, _, *pair):
        return (200, b"") if self.edges.pop(pair, None) else NOT_FOUND

    @route("GET", "/api/v1/queries/name/([^/]+)")
    def query(self, _, fqn):
        return (200, self.stored_queries[_id(fqn)]) if _id(fqn) in self.stored_queries else NOT_FOUND

    @route("PUT", "/api/v1/queries")
    def put_query(self, request):
        fqn = f"{request.body['service']}.{md5(request.body['query'].encode()).hexdigest()}"
        if any(one["query"] == request.body["query"] and id_ != _id(fqn) for id_, one in self.stored_queries.items()):
            return EXISTS
        self.stored_queries[_id(fqn)] = {
            "id": _id(fqn),
            "fullyQualifiedName": fqn,
            "queryUsedIn": [],
            "users": [],
        } | request.body
        return 200, self.stored_queries[_id(fqn)]

    @route("DELETE", "/api/v1/queries/([^/]+)")
    def delete_query(self, _, id_):
        if self.may_delete:
            return (200, {}) if self.stored_queries.pop(id_, None) else NOT_FOUND
        return 403, {"message": "operations [Delete] not allowed"}

    @route("DELETE", "/api/v1/queries/([^/]+)/usage")
    def remove_from_query(self, request, id_):
        query = self.stored_queries[id_]
        query["queryUsedIn"] = [one for one in query["queryUsedIn"] if one not in request.body]
        return 200, {}

    @route("PUT", "/api/v1/queries/([^/]+)/(usage|users)")
    def add_to_query(self, request, id_, what):
        entries = self.stored_queries[id_]["queryUsedIn" if what == "usage" else what]
        given = request.body if what == "usage" else [{"name": name} for name in request.body]
        entries += [one for one in given if one not in entries]
        return 201, {}
