"""What we send, checked by the catalogs' own libraries. Each runs in its own environment, since it pins sqlglot."""

import json
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.publish.site import NAMESPACE, SAMPLE_TABLES
from tests.publish.stand_ins.datahub import DataHub, urn
from tests.support import unavailable
from tests.support.product import START, query_rows


def run_vendor(name, **given):
    python = Path(__file__).parents[2] / ".venv" / name / "bin" / "python"
    if not python.exists():
        unavailable(f"the library of {name}", "make test-services")
    quiet = os.environ | {"DATAHUB_TELEMETRY_ENABLED": "false", "HOME": str(Path.cwd())}
    command = [python, "-I", Path(__file__).with_name(f"vendor_{name}.py")]
    done = subprocess.run(command, input=json.dumps(given), env=quiet, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def vendor():
    """Runs `vendor_NAME.py` on the given values, and returns its answer."""
    return run_vendor


def add_and_remove(sample, catalog, **settings):
    """With every kind of write that the catalog can get."""
    for name, columns in SAMPLE_TABLES.items():
        catalog.ingest(name, columns)
    sample.configure(catalog=catalog.settings() | {"tags": True, "create_missing": True} | settings)
    sample.tag("*.customers.email")
    statements = (
        "CREATE TABLE made (id int, name varchar(9), at timestamp, day date, is_new boolean, more array<int>)",
        "-- job=nightly.load\nINSERT INTO made (id) SELECT a.id FROM a JOIN parquet.`s3://lake/b` b ON a.id = b.id",
        "SELECT 1 FROM a JOIN made ON a.id = made.id",
    )
    sample.harvest(*statements, dialect="databricks", first=(datetime.now(UTC) - START).days * 24 * 60)
    sample.publish()
    sample.end_all_lineage()
    sample.publish()


def forget_all(sample):
    for row in sample.list("status"):
        sample.cli("maintain", "--forget", row["source"])


def patches(requests):
    proposals = (proposal for request in requests for proposal in request.body["proposals"])
    return [
        proposal
        | {"systemMetadata": None, "aspect": proposal["aspect"] | {"value": json.loads(proposal["aspect"]["value"])}}
        for proposal in proposals
        if proposal["changeType"] == "PATCH"
    ]


def test_datahubs_client_makes_the_same_requests(sample, datahub, vendor):
    names = ["db.s.a,b (~/) 顧客", "db.s.t"]
    urns = [datahub.ingest("db.s.a%2Cb %28~/%29 顧客", ["p(q)"]), datahub.ingest("db.s.t", ["x"])]
    sample.harvest('INSERT INTO t (x) SELECT "p(q)" FROM "a,b (~/) 顧客"')
    add_and_remove(sample, datahub)
    # Alone, so that it is not read in a batch.
    sample.harvest('INSERT INTO "a,b (~/) 顧客" ("p(q)") SELECT id FROM made')
    sample.publish()
    forget_all(sample)
    ours, lookups = datahub.writes(), [(request.path, request.query) for request in datahub.requests]
    assert urn("db.s.t") in str(ours)
    datahub.recover()

    proposals = [proposal for request in ours for proposal in request.body["proposals"]]
    assert vendor("datahub", url=datahub.url, token=datahub.token, proposals=proposals, names=names) == urns
    theirs = datahub.writes()
    assert patches(theirs) == patches(ours)
    for request in (theirs[0], ours[0]):
        assert (request.path, request.query) == ("/aspects", {"action": "ingestProposalBatch"})
    assert (datahub.requests[-1].path, datahub.requests[-1].query) in lookups


NIGHT = [
    ("etl", "INSERT INTO t (x, y) SELECT a.x, lower(b.y) AS y FROM a JOIN b ON a.z = b.z"),
    ("etl", "INSERT INTO c (x) SELECT max(x) AS x FROM t"),
    ("ann", "SELECT x, y FROM t"),
    ("bo", "SELECT x, y FROM t"),
    ("etl", "INSERT INTO t (x, y) SELECT a.x, lower(b.y) AS y FROM a JOIN b ON a.z = b.z"),
    ("ann", "SELECT c.x, a.y FROM c, a"),
    ("ann", "SELECT x, y FROM t"),
]
"""DataHub's parser needs the aliases: it names a column after its expression, and not by the insert's list."""


def summary(hub):
    """What its pages show, with a query's text in place of its URN."""
    texts = {key: one["queryProperties"]["statement"]["value"] for key, one in hub.state().items() if ":query:" in key}
    found = {"kinds": {(key.split(":")[2], name) for key, aspects in hub.state().items() for name in aspects}}
    found |= {"tables": hub.tables(), "columns": hub.columns(), "queries": hub.queries()}
    for key in hub.state():
        for day in hub.series(key, "datasetUsageStatistics"):
            users = {one["user"]: one["count"] for one in day["userCounts"]}
            # DataHub's parser does not count a column that is only joined on, as z is.
            columns = {one["fieldPath"]: one["count"] for one in day["fieldCounts"] if one["fieldPath"] != "z"}
            counts = day["totalSqlQueries"], day["uniqueUserCount"]
            found[key, day["timestampMillis"]] = counts, users, columns, day["topSqlQueries"]
        for day in hub.series(key, "queryUsageStatistics"):
            # It puts all the runs of a query down to its last user, so only the totals can be compared.
            found[texts[key], day["timestampMillis"]] = day["queryCount"], sum(u["count"] for u in day["userCounts"])
        for write in hub.series(key, "operation"):
            found[key, write["lastUpdatedTimestamp"]] = (
                write["operationType"],
                write["actor"],
                texts[write["queries"][0]],
            )
    return found


def test_datahubs_own_parser_gives_the_same_kinds_and_counts(site, start, with_tables, vendor):
    ours, theirs = with_tables(start(DataHub)), start(DataHub)
    tables, nights = {f"db.s.{name}": ["x", "y", "z"] for name in "abct"}, []
    for name, columns in tables.items():
        theirs.ingest(name, columns)
    for day, statements in enumerate((NIGHT, NIGHT[:4])):
        rows = [{"user_name": user, "query_text": sql} for user, sql in statements]
        nights.append(query_rows(rows, first=day * 24 * 60))
        site.harvest(*rows, first=day * 24 * 60)
        site.publish()
    vendor("datahub", url=theirs.url, token=theirs.token, tables=tables, nights=nights)
    mine, expected = summary(ours), summary(theirs)
    assert mine.pop("kinds") >= expected.pop("kinds")
    assert mine == expected


def test_openmetadatas_models_take_every_request(sample, openmetadata, server, vendor):
    openmetadata.add_pipeline("nightly")
    add_and_remove(sample, openmetadata, services={NAMESPACE: "pg", "s3://lake": "s3"})
    sample.publish("--url", f"{server.url}/api/v1/openlineage/lineage")
    assert server.events
    writes = [one for one in openmetadata.writes() if one.body]
    requests = [(one.path.removeprefix("/api/v1/"), one.body) for one in writes if one.method != "PATCH"]
    steps = [step for one in writes if one.method == "PATCH" for step in one.body]
    requests += [("tag label", step["value"]) for step in steps if step["path"].endswith("/tags/-")]
    assert vendor("openmetadata", requests=requests, events=server.events) == [], "some models checked nothing"
