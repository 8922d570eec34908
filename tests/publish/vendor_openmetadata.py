"""Run by OpenMetadata's own environment: checks the requests on standard input with its models."""

import json
import sys

from metadata.generated.schema.api.data.createQuery import CreateQueryRequest
from metadata.generated.schema.api.lineage.addLineage import AddLineageRequest
from metadata.generated.schema.api.lineage.openlineage.openLineageRunEvent import OpenLineageRunEvent
from metadata.generated.schema.type.entityReferenceList import EntityReferenceList

MODELS = {"lineage": AddLineageRequest, "queries": CreateQueryRequest, "usage": EntityReferenceList}


def main():
    given = json.load(sys.stdin)
    for what, body in given["requests"]:
        # They accept a misspelt key, and lose it on the way back.
        assert MODELS[what].model_validate(body).model_dump(mode="json", exclude_unset=True) == body, body
    for event in given["events"]:
        OpenLineageRunEvent.model_validate(event)
    print(json.dumps(sorted({what for what, _ in given["requests"]})))


if __name__ == "__main__":
    main()
