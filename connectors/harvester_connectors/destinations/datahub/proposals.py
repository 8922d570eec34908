"""The change proposals that DataHub takes as writes, and the aspects in them."""

import json
from collections.abc import Sequence

from harvester.publish import Definition, Job, Json, Operation, Query, QueryUsage, TableUsage
from harvester_connectors.destinations.column_types import general_type
from harvester_connectors.destinations.datahub import urns
from harvester_connectors.destinations.names import Table

ACTOR = "urn:li:corpuser:lineage-harvester"

_LONGEST_SQL = 1_000_000
_LONGEST_TOP_QUERY = 2400
_ONE_DAY = {"unit": "DAY", "multiple": 1}
_OPERATIONS = {
    **{verb: verb for verb in ("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP")},
    "MERGE": "UPDATE",
    "TRUNCATE": "DELETE",
    "COPY": "INSERT",
    "RENAME": "ALTER",
    "SELECT": "CREATE",
}
_TYPES = {
    "NUMBER": "NumberType",
    "STRING": "StringType",
    "BOOLEAN": "BooleanType",
    "DATE": "DateType",
    "TIMESTAMP": "TimeType",
    "UNKNOWN": "NullType",
}


def upserts(urn: str, **aspects: Json) -> list[Json]:
    return [_proposal(urn, name, "UPSERT", "json", value) for name, value in aspects.items()]


def patch(urn: str, aspect: str, operations: list[Json] | Json) -> Json:
    return _proposal(urn, aspect, "PATCH", "json-patch+json", operations)


def operation(verb: str, path: Sequence[str], value: Json) -> Json:
    return {
        "op": verb,
        "path": "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in path),
        "value": value,
    }


def stamp(time: int) -> Json:
    return {"time": time // 1000, "actor": ACTOR}


def query_aspects(query: Query, subjects: list[str], stored: Json) -> dict[str, Json]:
    """Its times never move inward, though its first runs expire from the store."""
    before = stored.get("queryProperties", {})
    created, modified = stamp(query.first_run), stamp(query.last_run)
    properties = {
        "statement": {"value": query.sql[:_LONGEST_SQL], "language": "SQL"},
        "source": "SYSTEM",
        "name": query.job,
        "created": min(created, before.get("created", created), key=lambda one: one["time"]),
        "lastModified": max(modified, before.get("lastModified", modified), key=lambda one: one["time"]),
    }
    return {
        "queryProperties": before | properties,
        "querySubjects": {"subjects": [{"entity": urn} for urn in dict.fromkeys(subjects)]},
        "dataPlatformInstance": {"platform": urns.platform_of(subjects[0])},
    }


def table_usage(usage: TableUsage, table: Table, email_domain: str | None) -> Json:
    columns = ((table.columns.get(column), count) for column, count in usage.columns)
    return _daily(usage, email_domain) | {
        "totalSqlQueries": usage.reads,
        "topSqlQueries": [text[:_LONGEST_TOP_QUERY] for text in usage.queries],
        "fieldCounts": [{"fieldPath": urns.path_of(urn), "count": count} for urn, count in columns if urn],
    }


def query_usage(usage: QueryUsage, email_domain: str | None) -> Json:
    last_run = {"lastExecutedAt": usage.last_run // 1000} if usage.runs else {}
    return _daily(usage, email_domain) | {"queryCount": usage.runs} | last_run


def operation_aspect(write: Operation, email_domain: str | None) -> Json:
    """DataHub keeps one event for each time and `messageId`, so one that is sent again replaces itself."""
    kind = _OPERATIONS.get(write.verb.partition(" ")[0], "CUSTOM")
    aspect = {
        "timestampMillis": write.time // 1000,
        "lastUpdatedTimestamp": write.time // 1000,
        "messageId": write.query or write.verb,
        "operationType": kind,
        "customOperationType": write.verb if kind == "CUSTOM" else None,
        "sourceType": "DATA_PLATFORM",
        "actor": write.user and urns.of_user(write.user, email_domain),
        "numAffectedRows": write.rows,
        "queries": write.query and [urns.of_query(write.query)],
    }
    return {key: value for key, value in aspect.items() if value is not None}


def job_aspects(job: Job, flow_urn: str, inputs: list[str], outputs: list[str]) -> dict[str, Json]:
    def edges(datasets: list[str]) -> list[Json]:
        return [{"destinationUrn": urn, "lastModified": stamp(job.last_run)} for urn in datasets]

    info = {"name": job.name, "type": {"string": "SQL"}, "flowUrn": flow_urn, "lastModified": stamp(job.last_run)}
    # Only the edges have times, and only the plain lists are read by every release.
    lineage = {"inputDatasets": inputs, "inputDatasetEdges": edges(inputs)}
    lineage |= {"outputDatasets": outputs, "outputDatasetEdges": edges(outputs)}
    return {"dataJobInfo": info, "dataJobInputOutput": lineage}


def dataset_aspects(definition: Definition, urn: str) -> dict[str, Json]:
    dataset, platform = definition.dataset, urns.platform_of(urn)
    aspects: dict[str, Json] = {
        "datasetProperties": {"name": dataset.parts[-1], "customProperties": {"createdBy": "lineage-harvester"}},
        "subTypes": {"typeNames": ["Folder" if dataset.kind == "file" else dataset.kind.title()]},
        "status": {"removed": False},
    }
    fields = [
        {
            "fieldPath": name.lower() if platform.endswith(":snowflake") else name,
            "nativeDataType": type_ or "",
            "type": {"type": {f"com.linkedin.schema.{_TYPES[general_type(type_)]}": {}}},
        }
        for name, type_ in definition.columns
    ]
    if fields:
        aspects["schemaMetadata"] = {
            "schemaName": dataset.name,
            "platform": platform,
            "version": 0,
            "hash": "",
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
            "fields": fields,
        }
    return aspects


def _daily(usage: TableUsage | QueryUsage, email_domain: str | None) -> Json:
    """DataHub keeps one event for each entity and day, so a day that is sent again replaces itself."""
    counts: dict[str, int] = {}
    for user, count in usage.users:
        urn = urns.of_user(user, email_domain)
        counts[urn] = counts.get(urn, 0) + count
    users = [
        {"user": urn, "count": count} | ({"userEmail": urn.rpartition(":")[2]} if "@" in urn else {})
        for urn, count in counts.items()
    ]
    day = {"timestampMillis": usage.day // 1000, "eventGranularity": _ONE_DAY}
    return day | {"uniqueUserCount": len(users), "userCounts": users}


def _proposal(urn: str, aspect: str, change: str, content: str, value: object) -> Json:
    return {
        "entityType": urn.split(":")[2],
        "entityUrn": urn,
        "changeType": change,
        "aspectName": aspect,
        # The server reads this string as bytes, so it must be ASCII.
        "aspect": {"contentType": f"application/{content}", "value": json.dumps(value)},
    }
