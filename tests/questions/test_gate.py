"""`impact` as a gate, on names and on migration scripts."""

from datetime import timedelta
from pathlib import Path

import pytest

from harvester.questions import Questions
from tests.questions.conftest import write_settings
from tests.support.product import cli

SCRIPTS = {
    "ALTER TABLE raw.customers DROP COLUMN email, DROP is_test": {
        "raw.customers.email": "dropped",
        "raw.customers.is_test": "dropped",
    },
    "alter table CUSTOMERS rename column EMAIL to mail": {"raw.customers.email": "renamed to mail"},
    "ALTER TABLE ONLY shop.raw.orders ALTER amount TYPE bigint USING amount::bigint": {
        "raw.orders.amount": "retyped to bigint"
    },
    "ALTER TABLE orders DROP id": {"raw.orders.id": "dropped", "archive.orders.id": "dropped"},
    "SET search_path = staging, archive, raw; ALTER TABLE orders DROP id": {"archive.orders.id": "dropped"},
    'ALTER TABLE mart."Contacts" DROP "eMail"': {"mart.Contacts.eMail": "dropped"},
    "BEGIN; DROP TABLE IF EXISTS raw.leads CASCADE": {"raw.leads": "dropped"},
    "ALTER TABLE raw.leads RENAME TO prospects": {"raw.leads": "renamed to raw.prospects"},
    "DROP SCHEMA archive CASCADE": dict.fromkeys(("archive.events", "archive.orders"), "dropped with archive"),
    "CREATE OR REPLACE VIEW mart.v_paid_orders AS SELECT id AS order_id, amount FROM raw.orders": {
        "mart.v_paid_orders.email": "dropped"
    },
    "DO $$ BEGIN IF true THEN ALTER TABLE raw.leads DROP phone; END IF; END $$": {"raw.leads.phone": "dropped"},
    "CREATE PROCEDURE p() LANGUAGE sql AS $$ DROP TABLE raw.leads $$; CALL p()": {"raw.leads": "dropped"},
    "-- migrate:up\nALTER TABLE raw.leads ADD fax text;\n-- migrate:down\nDROP TABLE raw.leads": {},
    "ALTER TABLE raw.leads ADD fax text, ALTER email SET NOT NULL, ALTER email TYPE TEXT": {},
    "CREATE TABLE new (x int); ALTER TABLE new DROP x; CREATE INDEX ON raw.leads (id); DROP INDEX i": {},
    "-- DROP TABLE raw.leads\nSELECT 'DROP TABLE raw.leads'": {},
    "": {},
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_what_a_script_changes(shop, script):
    found = Questions.open(shop.store).migration(script)
    assert {str(node).removeprefix("shop."): change for node, change, _ in found.changes} == SCRIPTS[script]
    assert (found.unknown, found.unread) == ([], [])


def gate(store, script, *options, code):
    return cli(
        "impact", "--migration", "-", "--fail-on-impact", *options, *store.options, stdin=script.encode(), code=code
    )


def test_a_name(shop):
    assert (
        "shop.raw.customers.is_test is in use"
        in cli("impact", "is_test", "--fail-on-impact", *shop.options, code=1).err
    )
    cli("impact", "leads_after.phone", "--fail-on-impact", *shop.options)


def test_a_reader_alone_fails_it_until_the_read_is_old(shop):
    gate(shop, "ALTER TABLE mart.mailing_list DROP email", code=1)
    gate(shop, "ALTER TABLE mart.mailing_list DROP email", "--since", "2026-12-26", code=0)


def test_what_the_script_drops_too_does_not_count(shop):
    gate(shop, "ALTER TABLE raw.leads DROP phone", code=1)
    gate(shop, "DROP TABLE staging.leads_after; ALTER TABLE raw.leads DROP phone", code=0)


def test_a_statement_that_cannot_be_read_fails_it(shop):
    done = gate(shop, "DO $$ BEGIN EXECUTE 'DROP TABLE ' || (SELECT 'SECRET'); END $$", code=1)
    assert "not checked" in done.err
    assert "SECRET" not in done.err + done.out
    assert "not in the store: raw.laeds" in gate(shop, "DROP TABLE raw.laeds", code=0).err


@pytest.mark.parametrize(
    "script",
    [
        "\\i other.sql",
        "DROP OWNED BY etl",
        "DROP TYPE mood CASCADE",
        "DROP TABLE ${schema}.leads",
        "op.drop_table('x')",
    ],
)
def test_what_may_drop_anything_is_not_safe(shop, script):
    assert not Questions.open(shop.store).migration(script).is_safe


def test_a_table_whose_definition_was_never_seen(harvested):
    store = harvested("INSERT INTO t (x) SELECT x FROM a", "CREATE TABLE u AS SELECT * FROM b", dialect="snowflake")
    gate(store, "ALTER TABLE a MODIFY COLUMN x NUMBER(5)", code=1)
    gate(store, "ALTER TABLE a DROP COLUMN unread", code=0)
    gate(store, "ALTER TABLE b DROP COLUMN perhaps_copied", code=1)
    gate(store, "ALTER TABLE b ALTER COLUMN perhaps_copied SET DATA TYPE text", code=1)
    gate(store, "ALTER TABLE b ADD COLUMN fresh text", code=0)


TABLES = "CREATE TABLE t (id int, x int, spare int)", "CREATE TABLE u (id int, y int)"
KIM = {"user_name": "kim@example.com"}
# Each statement, with a change that breaks it and one that does not.
NEEDS = [
    ("INSERT INTO t (id, x) VALUES (1, 2)", "ALTER TABLE t DROP x", "ALTER TABLE t DROP spare"),
    ("INSERT INTO t VALUES (1, 2, 3)", "ALTER TABLE t DROP x", "ALTER TABLE t RENAME x TO z"),
    ("UPDATE t SET x = NULL", "ALTER TABLE t RENAME x TO z", "ALTER TABLE t DROP id"),
    ("DELETE FROM t", "DROP TABLE t", "ALTER TABLE t DROP x"),
    ("WITH c AS (SELECT x FROM t) SELECT y FROM u", "DROP TABLE t", "ALTER TABLE t DROP id"),
    ("CREATE VIEW v AS WITH c AS (SELECT x FROM t) SELECT y FROM u", "ALTER TABLE t DROP x", "ALTER TABLE t DROP id"),
    ({"query_text": "SELECT * FROM t WHERE id = 1"} | KIM, "ALTER TABLE t DROP id", "ALTER TABLE t DROP x"),
    (
        "CREATE VIEW v AS SELECT id, x FROM t",
        "DROP VIEW v; ALTER TABLE t DROP x; CREATE VIEW v AS SELECT id, x FROM t",
        "DROP VIEW v; ALTER TABLE t DROP x; CREATE VIEW v AS SELECT id FROM t",
    ),
]


@pytest.mark.parametrize(("statement", "breaking", "harmless"), NEEDS)
def test_what_a_statement_needs(harvested, statement, breaking, harmless):
    questions = Questions.open(harvested(*TABLES, statement).store)
    assert [questions.migration(script).is_safe for script in (breaking, harmless)] == [False, True]


@pytest.mark.parametrize("script", ["", "-- to do", "BEGIN; WITH c AS (SELECT 1) SELECT * FROM c; COMMIT"])
def test_a_script_with_nothing_to_check_is_no_pass(shop, script):
    assert "nothing to check" in gate(shop, script, code=1).err


def test_retired_sql_does_not_count_and_an_old_view_does(harvested):
    loads = [f"/* job=load */ INSERT INTO u SELECT id, {column} FROM t" for column in ("x", "id", "id")]
    store = harvested(*TABLES, "CREATE VIEW v AS SELECT spare FROM t", *loads, step=timedelta(days=1))
    since = "--since", "2026-03-05"
    gate(store, "ALTER TABLE t DROP x", code=1)
    said = gate(store, "ALTER TABLE t DROP x", *since, code=0).err
    assert "history from 2026-03-05 to 2026-03-06, with runs on 2 days; no catalog was read" in said
    gate(store, "ALTER TABLE t DROP id", *since, code=1)
    gate(store, "ALTER TABLE t DROP spare", *since, code=1)


def test_a_backup_is_no_use_and_neither_is_an_excluded_application(harvested):
    dump = {"query_text": "COPY s.t (id, x, spare) TO stdout", "application_name": "pg_dump"}
    probe = {"query_text": "SELECT max(x) FROM t", "application_name": "Monitor 2"}
    store = harvested(*TABLES, dump, dump, probe, probe)
    gate(store, "ALTER TABLE t DROP spare", code=0)
    gate(store, "ALTER TABLE t DROP x", code=1)
    write_settings('[filters]\napplications.exclude = ["monitor*"]')
    gate(harvested(*TABLES, dump, dump, probe, probe), "ALTER TABLE t DROP x", code=0)


def test_a_job_without_a_name_goes_by_its_user_and_sql(harvested):
    store = harvested(*TABLES, "CREATE TEMP TABLE work AS SELECT x FROM t")
    (row,) = store.list("impact", "t.x", "--consumers")
    assert (row["name"][:13], row["label"]) == ("create_table.", "etl: CREATE TEMP TABLE work AS SELECT x FROM t")
    assert "create_table." not in cli("impact", "t.x", *store.options).out


@pytest.mark.parametrize(
    ("more", "code", "told"),
    [
        ("until = 2999-01-01", 0, "waived: shop.mart.mailing_list.email: moving (until 2999-01-01)"),
        ('until = "2999-01-01"\nconsumers = ["analyst"]', 0, "waived: "),
        ('until = 2999-01-01\nconsumers = ["another"]', 1, "is in use"),
        ("until = 2001-01-01", 1, "the waiver for mailing_list.* ended on 2001-01-01"),
        ("", 2, "until"),
        ("until = soon", 2, "not valid TOML"),
    ],
)
def test_a_waiver(shop, more, code, told):
    Path("waivers.toml").write_text(f'[[waivers]]\nname = "mailing_list.*"\nreason = "moving"\n{more}')
    assert told in gate(shop, "ALTER TABLE mart.mailing_list DROP email", "--waivers", "waivers.toml", code=code).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files(shop, encoding):
    Path("1.sql").write_bytes('-- größer\r\nALTER TABLE raw."Größen" DROP "Größe"\r\n'.encode(encoding))
    Path("2.sql").write_text("ALTER TABLE raw.leads DROP phone")
    rows = shop.list("impact", "--migration", "1.sql", "--migration", "2.sql")
    assert [(row["changed"], row["change"], row["column"]) for row in rows] == [
        ("shop.raw.Größen.Größe", "dropped", "Size"),
        ("shop.raw.leads.phone", "dropped", "phone"),
    ]
    assert shop.list("impact", "2.sql") == rows[1:]


def test_markdown(shop):
    text = gate(
        shop, "ALTER TABLE raw.leads DROP phone; DROP TABLE staging.leads_before", "--format", "markdown", code=1
    ).out
    assert "1 of 2 checked is in use." in text
    assert "| `shop.staging.leads_before` | dropped | 0 | 0 | 0 |" in text
    assert "| `shop.staging.leads_after.phone` | 1 | identity |" in text


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (["impact"], "a name, a script or a branch"),
        (["impact", "x", "--migration", "-"], "a name, a script or a branch"),
        (["impact", "--migration", "none.sql"], "none.sql: No such file"),
        (["impact", "--migration", "-", "--source", "postgers"], "Did you mean 'postgres'"),
        (["impact", "is_test", "--as-of", "soon"], "is not a time"),
        (["impact", "is_test", "--consumers", "--format", "dot"], "has no dot format"),
        (["history", "ledger", "--format", "html"], "has no html format"),
        (["upstream", "ledger", "--since", "2026-01-01"], "Add --diagnose"),
        (["diff", "--from", "2026-02-01", "--to", "2026-01-01"], "Swap them"),
        (["diff", "--from", "2999-02-01"], "in the future"),
        (["erasure", "raw.customers"], "a key is a column"),
        (["erasure", "raw.customers.id", "--subject", " "], "the subject is empty"),
        (["erasure", "raw.customers.id", "--subject", "-"], "the subject is empty"),
    ],
)
def test_a_wrong_call(shop, call, told):
    assert told in cli(*call, *shop.options, code=2).err
