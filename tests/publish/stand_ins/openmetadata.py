"""OpenMetadata: names are exact, a PUT replaces the edge's details, and a column that it lacks is dropped silently."""

import uuid
from hashlib import md5

from tests.publish.stand_ins.server import StandIn, route

NOT_FOUND = (404, {"message": "not found"})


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

    def settings(self):
        return {"kind": "openmetadata", "url": self.url, "token": self.token, "services": {"postgres://db:5432": "pg"}}

    def state(self):
        return self.edges, self.stored_queries

    def ingest(self, name, columns, service="pg"):
        self.services.add(service)
        fqn = f"{_quoted(service)}.{name}"
        listed = [{"name": column, "fullyQualifiedName": f"{fqn}.{_quoted(column)}"} for column in columns]
        self.entities[_id(fqn)] = {"id": _id(fqn), "fullyQualifiedName": fqn, "columns": listed}
        return _id(fqn)

    def foreign_edge(self, source, source_column, target, column):
        flow = {"fromColumns": [f"pg.{source}.{source_column}"], "toColumn": f"pg.{target}.{column}"}
        self.edges[_id(f"pg.{source}"), _id(f"pg.{target}")] = {
            "source": "DbtLineage",
            "sqlQuery": "SELECT 'theirs'",
            "pipeline": {"id": _id("pipeline"), "type": "pipeline"},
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

    @route("GET", "/api/v1/tables/name/([^/]+)")
    def table(self, _, fqn):
        return (200, self.entities[_id(fqn)]) if _id(fqn) in self.entities else NOT_FOUND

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
        sources, targets = ({one["fullyQualifiedName"] for one in self.entities[id_]["columns"]} for id_ in pair)
        details = {"source": "Manual"} | edge["lineageDetails"]
        details["columnsLineage"] = [
            entry
            for entry in details.get("columnsLineage", ())
            if entry["toColumn"] in targets and sources.issuperset(entry["fromColumns"])
        ]
        self.edges[pair] = details
        return 200, b""

    @route("DELETE", "/api/v1/lineage/table/([^/]+)/table/([^/]+)")
    def delete_edge(self, _, *pair):
        return (200, b"") if self.edges.pop(pair, None) else NOT_FOUND

    @route("GET", "/api/v1/queries/name/([^/]+)")
    def query(self, _, fqn):
        return (200, self.stored_queries[_id(fqn)]) if _id(fqn) in self.stored_queries else NOT_FOUND

    @route("PUT", "/api/v1/queries")
    def put_query(self, request):
        id_ = _id(f"{request.body['service']}.{md5(request.body['query'].encode()).hexdigest()}")
        self.stored_queries[id_] = {"id": id_, "queryUsedIn": []} | request.body
        return 200, self.stored_queries[id_]

    @route("PUT", "/api/v1/queries/([^/]+)/(usage|usedBy)")
    def add_to_query(self, request, id_, what):
        entries = self.stored_queries[id_]["queryUsedIn" if what == "usage" else what]
        entries += [one for one in request.body if one not in entries]
        return 201, {}
