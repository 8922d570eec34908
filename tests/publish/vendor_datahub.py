"""Run by DataHub's own environment: checks the proposals on standard input with its models and its patch builder."""

import json
import sys

from datahub.emitter.serialization_helper import post_json_transform
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig
from datahub.metadata import schema_classes as models
from datahub.metadata.urns import DatasetUrn, QueryUrn, SchemaFieldUrn
from datahub.specific.dataset import DatasetPatchBuilder

ASPECTS = {"queryProperties": models.QueryPropertiesClass, "querySubjects": models.QuerySubjectsClass}


def parsed(model, value):
    """The models ignore unknown keys, so what they give back must hold all that they were given."""
    found = model.from_obj(post_json_transform(value))
    assert found.validate()
    assert holds(found.to_obj(), value), value
    return found


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return all(map(holds, whole, part)) if isinstance(part, list) else whole == part


def rebuilt(proposal):
    builder = DatasetPatchBuilder(DatasetUrn.from_string(proposal["entityUrn"]).urn())
    for operation in json.loads(proposal["aspect"]["value"]):
        root, *path = (part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:])
        adds = operation["op"] == "add"
        if root == "upstreams" and adds:
            builder.add_upstream_lineage(parsed(models.UpstreamClass, operation["value"]))
        elif root == "upstreams":
            builder.remove_upstream_lineage(DatasetUrn.from_string(path[0]))
        else:
            column, source = (SchemaFieldUrn.from_string(urn).urn() for urn in path[1::2])
            query = None if path[2] == "NONE" else QueryUrn.from_string(path[2]).urn()
            entry = models.FineGrainedLineageClass("FIELD_SET", "FIELD", [source], [column], path[0], query=query)
            (builder.add_fine_grained_lineage if adds else builder.remove_fine_grained_lineage)(entry)
    (built,) = builder.build()
    return built


def main():
    given = json.load(sys.stdin)
    patches = []
    for proposal in given["proposals"]:
        if proposal["changeType"] == "PATCH":
            patches.append(rebuilt(proposal))
        else:
            QueryUrn.from_string(proposal["entityUrn"])
            parsed(ASPECTS[proposal["aspectName"]], json.loads(proposal["aspect"]["value"]))
    graph = DataHubGraph(DatahubClientConfig(server=given["url"], token=given["token"], openapi_ingestion=False))
    graph.emit_mcps(patches)
    graph.get_entity_raw(patches[0].entityUrn, ["upstreamLineage"])
    print(json.dumps([DatasetUrn.create_from_ids("postgres", name, "PROD").urn() for name in given["names"]]))


if __name__ == "__main__":
    main()
