"""Events in the forms that the integrations send."""

import uuid
from datetime import timedelta

from tests.support.product import START

DB = "postgres://db:5432"


def dataset(name, namespace=DB, **facets):
    return {"namespace": namespace, "name": name, "facets": facets}


def field(source, column, *subtypes, **more):
    kinds = {"IDENTITY": "DIRECT", "TRANSFORMATION": "DIRECT", "AGGREGATION": "DIRECT"}
    steps = [{"type": kinds.get(subtype, "INDIRECT"), "subtype": subtype, **more} for subtype in subtypes]
    return {"namespace": source["namespace"], "name": source["name"], "field": column, "transformations": steps}


def columns(whole=(), **fields):
    return {"fields": {name: {"inputFields": inputs} for name, inputs in fields.items()}, "dataset": list(whole)}


def lifecycle(change, previous=None):
    return {"lifecycleStateChange": change, "previousIdentifier": previous and {"namespace": DB, "name": previous}}


def event(kind, minute, inputs=(), outputs=(), *, run="one", job="daily.load", run_facets=None, **job_facets):
    return {
        "eventType": kind,
        "eventTime": (START + timedelta(minutes=minute)).isoformat(),
        "producer": "https://example.com/producer",
        "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
        "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_OID, str(run))), "facets": run_facets or {}},
        "job": {"namespace": "prod", "name": job, "facets": job_facets},
        "inputs": list(inputs),
        "outputs": list(outputs),
    }


def copying(minute, source, target, **facets):
    """A whole run in one event, which copies the column `x`."""
    read = dataset(source)
    written = dataset(target, columnLineage=columns(x=[field(read, "x", "IDENTITY")]), **facets)
    return event("COMPLETE", minute, [read], [written], run=minute)


def edges(harvester, *options):
    """`t.c <- a.x IDENTITY`"""

    def name(edge, side):
        return ".".join(filter(None, (edge[f"{side}_dataset"], edge[f"{side}_column"])))

    listed = harvester.list("edges", *options)
    return {" ".join(filter(None, (name(e, "target"), "<-", name(e, "source"), e["subtype"]))) for e in listed}
