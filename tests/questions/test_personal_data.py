"""`tags`, `usage --unused` and `erasure`."""

import json
from pathlib import Path

import pytest

from tests.questions.conftest import name_of, write_settings
from tests.support import WAREHOUSES
from tests.support.product import cli, query_rows, write_jsonl
from tests.warehouses.exports import export
from tests.warehouses.histories import DatabricksHistory, SnowflakeHistory

PEOPLE = "CREATE TABLE people (id int, email text, city text)"
SUBJECT = "o'hara%s?@example.com"


def tags(store, *options):
    return {name_of(row): (row["masked"], row["certain"]) for row in store.list("tags", *options)}


def test_a_tag_flows_where_the_value_does(harvested):
    store = harvested(
        PEOPLE,
        "CREATE TABLE a AS SELECT md5(email) AS hash, lower(email) AS low, city FROM people WHERE email <> ''",
        "CREATE TABLE b AS SELECT hash, hash || low AS mixed FROM a",
        "CREATE TABLE n AS SELECT count(DISTINCT email) AS n, max(email) AS last FROM people",
        "CREATE TABLE total AS SELECT count(*) AS n FROM people",
        "INSERT INTO people (email) SELECT mixed FROM b",
        "INSERT INTO blind SELECT low FROM a",
    )
    write_settings('[[tags]]\nkey = "pii"\nvalue = "email"\ncolumns = "PEOPLE.e*"\n')
    plain, masked = (False, True), (True, True)
    assert tags(store) == {
        **dict.fromkeys(("people.email", "a.low", "b.mixed", "n.last"), plain),
        **dict.fromkeys(("a.hash", "b.hash"), masked),
        "blind": (False, False),
    }
    (row,) = store.list("tags", "b.mixed", "--tag", "pii=email")
    assert row["path"] == ["db.s.people.email", "db.s.a.low", "db.s.b.mixed"]
    assert tags(store, "--tag", "other") == {}
    assert "No tag matches" in cli("tags", "--tag", "other", *store.options).err
    assert set(tags(store, "--as-of", "2026-03-01 00:01")) == {"people.email", "a.hash", "a.low"}
    assert "incomplete" in cli("tags", *store.options).err


def test_a_datasets_tag_is_on_all_its_columns(harvested):
    store = harvested(
        PEOPLE, "CREATE TABLE a AS SELECT city, 1 AS one FROM people", "CREATE TABLE b AS SELECT one FROM a"
    )
    write_settings('[[tags]]\nkey = "secret"\ndatasets = "s.people"\n')
    assert set(tags(store)) == {"people", "a.city"}
    assert set(tags(store, "people.id")) == {"people"}
    write_settings('[[tags]]\nkey = "secret"\n')
    assert "give columns or datasets" in cli("tags", *store.options, code=2).err


@pytest.mark.parametrize("kind", WAREHOUSES)
def test_a_warehouses_tags_flow(harvester, tmp_path, kind):
    label = {"column_name": "EMAIL", "tag_name": "pii", "tag_value": "email"}
    if kind == "snowflake":
        history = SnowflakeHistory()
        place = {"object_database": "DB", "object_schema": "S", "object_name": "PEOPLE", "domain": "COLUMN"}
        history["tag_references"].append(place | label)
    else:
        history = DatabricksHistory()
        history["column_tags"].append({"catalog_name": "db", "schema_name": "s", "table_name": "people"} | label)
    history.define("PEOPLE", "EMAIL")
    history.add("INSERT INTO db.s.t (c) SELECT sha2(email, 256) FROM db.s.people")
    harvester.run(export(tmp_path / "export", history, kind), "--kind", kind)
    found = {(name_of(row).lower()[-3:], row["value"], row["masked"]) for row in harvester.list("tags")}
    assert found == {("ail", "email", False), ("t.c", "email", True)}


def test_columns_that_nobody_reads(harvested):
    store = harvested(
        PEOPLE,
        "INSERT INTO people VALUES (1, 'a', 'b')",
        "CREATE TABLE a AS SELECT id, id AS filtered, id AS viewed, email FROM people",
        "CREATE VIEW v AS SELECT viewed FROM a",
        "SELECT id FROM a WHERE filtered > 0",
        {"query_text": "SELECT email FROM a", "execution_status": "failed"},
        "INSERT INTO starred (x) SELECT id FROM people",
        "SELECT * FROM starred",
    )
    assert [*map(name_of, store.list("usage", "--unused"))] == ["a.email", "people.city", "v.viewed"]
    lately = store.list("usage", "a", "--unused", "--since", "2026-03-01 00:05")
    assert [*map(name_of, lately)] == ["a.email", "a.filtered", "a.id"]


def statuses(store, *arguments):
    return {name_of(row).lower().removeprefix("db.s."): row["status"] for row in store.list("erasure", *arguments)}


def test_erasure_finds_all_that_ever_received_the_data(shop):
    rows = {name_of(row): row for row in shop.list("erasure", "raw.customers.id") if "__dbt" not in row["dataset"]}
    assert set(rows) == {
        *("raw.customers", "analytics.stg_customers", "analytics.customer_orders", "staging.scratch"),
        *("mart.contacts", "mart.country_customers", "mart.customer_emails", "mart.mailing_list"),
        *("mart.order_facts", "mart.v_paid_orders", "mart.mv_spend"),
    }
    assert "email" in rows["analytics.customer_orders"]["columns"]
    assert {name for name, row in rows.items() if row["status"] != "unchecked"} == {"staging.scratch"}
    assert "perhaps keys too: shop.raw.orders.customer_id" in cli("erasure", "raw.customers.id", *shop.options).err
    assert not Path("erasure-reports").exists()


def test_erasure_follows_a_renamed_table_and_suggests_what_feeds_the_key(harvested):
    store = harvested(
        PEOPLE,
        "CREATE TABLE fresh AS SELECT id, email FROM signups",
        "ALTER TABLE people RENAME TO backup",
        "ALTER TABLE fresh RENAME TO people",
        "CREATE TABLE a AS SELECT city FROM backup",
    )
    assert statuses(store, "people.id") == dict.fromkeys(("people", "backup", "a"), "unchecked") | {"fresh": "dropped"}
    assert "perhaps keys too: db.s.signups.id" in cli("erasure", "people.id", *store.options).err


WORKLOAD = [
    "CREATE TABLE people (id int, email text, city text)",
    "INSERT INTO people VALUES (7, 'o''hara%s?@example.com', 'Cork'), (8, 'Kim@example.com', 'Oslo')",
    'CREATE TABLE "left %s ""over""" AS SELECT email AS "e mail" FROM people',
    "CREATE TABLE erased AS SELECT email, city FROM people",
    "CREATE TABLE hashed AS SELECT md5(email) AS email FROM people",
    "CREATE TABLE shouted AS SELECT upper(email) AS email FROM people",
    "CREATE TABLE mixed AS SELECT email, city FROM people",
    "INSERT INTO mixed (city) SELECT city FROM people",
    "CREATE TABLE after_mixed AS SELECT email, city FROM mixed",
    "CREATE TABLE counted AS SELECT count(email) AS n FROM people",
    "CREATE TABLE emptied AS SELECT email FROM people",
    "TRUNCATE emptied",
    "CREATE TABLE gone AS SELECT email FROM people",
    "CREATE TABLE after_gone AS SELECT email FROM gone",
    "DROP TABLE gone",
    "CREATE TABLE forbidden AS SELECT email FROM people",
    "CREATE TABLE hidden AS SELECT email FROM people",
    "ALTER TABLE hidden ENABLE ROW LEVEL SECURITY",
    "COPY (SELECT email FROM people) TO '{folder}/people.csv'",
    *(f"DELETE FROM {table} WHERE email LIKE 'o%'" for table in ("people", "erased", "mixed", "after_mixed")),
    "CREATE ROLE auditor LOGIN",
    "GRANT SELECT ON ALL TABLES IN SCHEMA public TO auditor",
    "REVOKE SELECT ON forbidden FROM auditor",
]


def test_erasure_on_postgres(harvester, running_postgres):
    with running_postgres(log_statement="all") as server:
        with server.connect() as connection:
            for sql in WORKLOAD:
                connection.execute(sql.replace("{folder}", str(server.folder)))
        server.flush()
        write_settings(f'[sources.pg]\nkind = "postgres"\npath = "{server.logs}"\ndsn = "{server.dsn("auditor")}"\n')
        harvester.run()
        arguments = ("erasure", "people.email", "--subject", "-", "--reference", "R-1", "--format", "json")
        done = cli(*arguments, *harvester.options, stdin=f"{SUBJECT}\r\n".encode())
        wrong_type = harvester.list("erasure", "people.id", "--subject", "SECRET")
        two_keys = statuses(harvester, "people.id", "people.email", "--subject", "008", "--subject", "nobody")
        server.flush()
        harvester.run()
    rows = {row["dataset"].rpartition("/")[2].removeprefix("postgres.public."): row for row in json.loads(done.out)}
    assert {name: row["reason"] if row["status"] == "unchecked" else row["status"] for name, row in rows.items()} == {
        **dict.fromkeys(("people", "erased", "emptied"), "clean"),
        **dict.fromkeys(('left %s "over"', "after_gone"), "found"),
        "gone": "dropped",
        "hashed": "no column is known to hold the key",
        "shouted": "it holds the key only in another form",
        **dict.fromkeys(("mixed", "after_mixed"), "some of the data came without the key"),
        **dict.fromkeys(("forbidden", "hidden"), "the query failed: InsufficientPrivilege"),
        "people.csv": "a file that no source can query",
    }
    assert (rows["emptied"]["current"], rows["erased"]["current"]) == (False, True)
    assert wrong_type[0]["reason"] == "the query failed: InvalidTextRepresentation"
    assert (two_keys["postgres.public.people"], two_keys["postgres.public.erased"]) == ("found", "clean")

    reports = [path.read_text(encoding="utf-8") for path in Path("erasure-reports").iterdir()]
    (report,) = (one for one in map(json.loads, reports) if one["reference"] == "R-1")
    assert (len(reports), report["holders"]) == (3, json.loads(done.out))
    assert any(edge["target_dataset"].endswith(".gone") for edge in report["edges"])
    everything = "".join((*reports, done.out, done.err, harvester.contents()))
    assert "hara" not in everything
    assert "SECRET" not in everything

    # The server is down now.
    assert set(statuses(harvester, "people.email", "--subject", SUBJECT).values()) == {"unchecked", "dropped"}


@pytest.mark.parametrize("kind", WAREHOUSES)
def test_erasure_on_a_warehouse(harvester, request, kind):
    server = request.getfixturevalue(kind)
    tables = {"people": "kim@example.com", "kept": SUBJECT, "denied": SUBJECT}
    history = SnowflakeHistory() if kind == "snowflake" else DatabricksHistory()
    for name in ("kept", "denied"):
        history.add(f"INSERT INTO db.s.{name} (email) SELECT email FROM db.s.people")
    exported = export(Path("export"), history, kind)
    harvester.run(exported, "--kind", kind, "--source", "dw", "--set", "namespace=dw://test")
    if kind == "snowflake":
        made = [("CREATE DATABASE IF NOT EXISTS DB", None), ("CREATE SCHEMA IF NOT EXISTS DB.S", None)]
        made += [(f"CREATE OR REPLACE TABLE DB.S.{name} AS SELECT %s AS EMAIL", [one]) for name, one in tables.items()]
        server.control(sql=made)
    else:
        for name, value in tables.items():
            server.database.execute(f"CREATE TABLE {name} AS SELECT ? AS email", [value])
    server.fail("denied", "DENIED" if kind == "snowflake" else "denied", times=9)

    write_settings(f'[sources.dw]\nkind = "{kind}"\nnamespace = "dw://test"\n{server.settings()}')
    found = statuses(harvester, "people.email", "--subject", SUBJECT)
    assert found == {"people": "clean", "kept": "found", "denied": "unchecked"}
    assert [query for query in server.queries if "count(*)" in query]
    assert not any("hara" in query for query in server.queries)

    write_settings(f'[sources.dw]\nkind = "{kind}"\nnamespace = "dw://test"\npath = "export"\n')
    assert set(statuses(harvester, "people.email", "--subject", SUBJECT).values()) == {"unchecked"}


def test_a_report_that_cannot_be_saved(harvester):
    harvester.run(write_jsonl(Path("log.jsonl"), query_rows([PEOPLE])), "--dialect", "postgres")
    write_settings('erasure.path = "log.jsonl/reports"')
    assert "Point erasure.path" in cli("erasure", "id", "--subject", "1", *harvester.options, code=1).err
