"""What each kind of write does to a dataset's lineage, in tables, paths, Hive and JDBC."""

import pytest

from tests.spark.cases import SECRET, WIDE
from tests.spark.conftest import DATABASE
from tests.spark.edges import expected, into, writes
from tests.spark.jobs import MODES
from tests.support.product import query_rows, write_jsonl

USERS = "id < users.id IDENTITY; name < users.name IDENTITY"
SALES = "id < sales.id IDENTITY; name < sales.region IDENTITY"
BUYERS = "id < sales.buyer IDENTITY; name < sales.region IDENTITY"
TARGETS = {
    ".appended": f"{USERS}; {SALES}",
    ".overwritten": SALES,
    ".ignored": USERS,
    ".parts": f"{BUYERS}; id < users.id IDENTITY",
    ".pruned": "id < parts.id IDENTITY; * < parts.name FILTER",
    ".hive": BUYERS,
    ".hive_parts": "id < hive.id IDENTITY; id < users.id IDENTITY",
    ".from_hive": "id < hive_parts.id IDENTITY; * < hive_parts.name FILTER",
    ".people": "n < users.id IDENTITY; who < users.name TRANSFORMATION; * < users.email FILTER",
    ".from_view": "who < people.who IDENTITY",
    ".broad": ";".join(f"{name} < wide.{name} TRANSFORMATION" for name in WIDE),
    ".staging": "",
    ".renamed": "email < users.email IDENTITY",
    ".emptied": "",
    ".dropped": "",
    "_gone.t": "",
    ".left": "a < users.id IDENTITY",
    ".right": "a < users.name IDENTITY",
    ".external": "email < users.email IDENTITY; email < users.name IDENTITY",
    "/external": "",
    "/by_path": "email < external.email IDENTITY",
    "/directory": "name < users.name IDENTITY",
    "/both": "id < a.id IDENTITY; id < b.id IDENTITY",
    "/days": f"{USERS}; email < users.email IDENTITY; {SALES}; id < sales.buyer IDENTITY",
    "/jdbc_table": "iban < accounts.iban IDENTITY; * < accounts.id FILTER",
    "/jdbc_query": "hashed < accounts.iban TRANSFORMATION masking; * < accounts.owner FILTER",
}


@pytest.fixture
def store(spark):
    return spark.harvested("commands")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", TARGETS)
def test_current_lineage(store, mode, target):
    assert into(store, mode + target) == expected(TARGETS[target])
    assert not [gap for run in writes(store, mode + target) for gap in run["gaps"]]


def test_a_wide_table_is_whole_in_the_default_log_and_a_gap_in_an_extended_one(store):
    assert into(store, "formatted.all_of_wide") == {f"{name} < wide.{name} IDENTITY" for name in WIDE}
    (run,) = writes(store, "extended.all_of_wide")
    assert [gap.partition(":")[0] for gap in run["gaps"]] == ["truncated_plan"]


def test_a_statement_s_text_stands_in_for_a_plan_that_is_cut_short(store):
    assert into(store, ".told") == {f"g < wide.{name} TRANSFORMATION" for name in WIDE} | {"* < wide.w0 FILTER"}
    assert writes(store, ".told")[0]["gaps"] == []


def test_a_table_read_by_its_path_is_the_table(store):
    assert writes(store, "formatted/by_path")[0]["inputs"] == ["spark_catalog.formatted.external"]


@pytest.mark.parametrize(("name", "cause"), [("simple", "unsupported"), ("short", "truncated_plan")])
def test_a_plan_without_operators_gives_the_tables_and_a_gap(store, name, cause):
    assert into(store, f"/out/{name}") == {"* < users"}
    assert [gap.partition(":")[0] for gap in writes(store, f"/out/{name}")[0]["gaps"]] == [cause]


def test_the_cost_mode_has_a_logical_plan(store):
    assert into(store, "/out/cost") == {"n < users.name TRANSFORMATION"}


def test_rows_written_failures_reads_and_rdd_jobs_are_runs(store):
    for target in ("formatted.hive", "extended.appended", "formatted/both", "mail_formatted"):
        assert writes(store, target)[-1]["rows_written"] == (4 if "both" in target else 2)
    assert [run["status"] for run in writes(store, "/out/failed")] == ["failed"]
    assert into(store, "/out/failed") == set()
    reads = [run["columns_read"] for run in store.runs if run["inputs"] and not run["outputs"]]
    assert reads == [["spark_catalog.default.sales.address", "spark_catalog.default.sales.id"]]
    rdd = [(run["gaps"], run["rows_written"]) for run in store.runs if not run["inputs"] and not run["outputs"]]
    assert rdd == [(["opaque_step: an RDD job wrote rows"], 3)]


def test_the_application_is_the_parent_of_every_run(store):
    ids = {run["run_id"] for run in store.runs}
    parents = [event["run"]["facets"]["parent"] for event in store.events() if event["run"]["runId"] in ids]
    assert {parent["job"]["name"] for parent in parents} == {"commands"}
    assert len({parent["run"]["runId"] for parent in parents}) == 1


def test_no_constant_and_no_password_reaches_the_store(store):
    contents = store.contents()
    assert SECRET not in contents
    assert "424242" not in contents


def test_lineage_crosses_from_postgres_through_spark_and_back(spark, harvester, tmp_path):
    statements = [
        "INSERT INTO raw.accounts (iban) SELECT number FROM raw.cards",
        "CREATE TABLE sent AS SELECT email FROM mail_formatted",
    ]
    log = write_jsonl(
        tmp_path / "log.jsonl",
        [row | {"database_name": "shop", "schema_name": "public"} for row in query_rows(statements)],
    )
    harvester.run(log, "--dialect", "postgres", "--set", "namespace=postgres://db.internal:5432")
    harvester.run(spark.logs / "commands", "--set", f"jdbc={DATABASE}")
    assert any(
        row["dataset"].endswith("formatted/jdbc_table") for row in harvester.list("impact", "shop.raw.cards.number")
    )
    upstream = {(row["dataset"], row["column"]) for row in harvester.list("upstream", "shop.public.sent.email")}
    assert ("spark_catalog.default.users", "email") in upstream


def test_without_the_setting_a_jdbc_table_has_no_database_and_says_so(spark, harvester):
    harvester.run(spark.logs / "commands")
    harvester.runs = harvester.list("runs")
    (run,) = writes(harvester, "formatted/jdbc_table")
    assert run["inputs"] == ["raw.accounts"]
    assert "name its database in `jdbc`" in run["gaps"][0]
