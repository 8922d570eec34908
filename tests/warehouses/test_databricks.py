"""The traps of Unity Catalog's lineage tables, a test each."""

from datetime import timedelta

import pytest

from tests.warehouses.exports import edges, export
from tests.warehouses.histories import START, DatabricksHistory

JOB = {"entity_type": "JOB", "entity_id": "7", "entity_run_id": "70"}


@pytest.fixture
def history():
    return DatabricksHistory()


@pytest.fixture
def harvest(history, harvester, tmp_path):
    def run():
        run.told = harvester.run(export(tmp_path / "export", history, "databricks")).err
        return edges(harvester)

    return run


def test_redacted_statements_have_lineage_and_stay_apart(history, harvest, harvester):
    history.add("<REDACTED>", ("a", "t", "x", "c"))
    history.add("<Redacted>", ("a", None, "x", None))
    history.add("<REDACTED>", ("b", None, "p", None))
    history.add("<REDACTED>", statement={"statement_type": "SET"})
    history.add("<REDACTED>", statement={"statement_type": "DROP"})
    assert harvest() == {"t.c <- a.x TRANSFORMATION reported"}
    assert "databricks_pii_access" in harvest.told
    runs = harvester.list("runs")
    assert len({run["job"] for run in runs}) == 4
    assert [bool(run["gaps"]) for run in runs] == [False, False, False, True]


def test_short_names_are_resolved_by_the_statements_own_rows(history, harvest):
    history.add(
        "INSERT INTO t (c) SELECT upper(a.x) FROM a JOIN other.b ON a.y = b.p",
        ("a", "t", "X", "C"),
        ("db.other.b", "t"),
    )
    assert harvest() == {"t.c <- a.x TRANSFORMATION both", "t <- a.y JOIN parsed", "t <- db.other.b.p JOIN parsed"}


def test_a_temp_view_is_seen_through_by_both(history, harvest):
    history.add("CREATE TEMP VIEW w AS SELECT x FROM db.s.a WHERE y > 1")
    history.add("INSERT INTO t (c) SELECT x FROM w", ("a", "t", "x", "c"))
    assert harvest() == {"t.c <- a.x IDENTITY both", "t <- a.y FILTER parsed"}


def test_rows_behind_a_view_are_kept_apart(history, harvest, harvester):
    history.add(
        None,
        ("v_a", "t", "x", "c", {"direct_access": None}),
        ("a", "t", "x", "c", {"direct_access": False}),
        ("a", "v_a"),
    )
    assert harvest() == {"t.c <- v_a.x TRANSFORMATION reported", "v_a <- a reported"}
    assert '"indirect":[{"dataset":["","db","s","a"]}]' in harvester.contents()


def test_paths_are_mapped_to_external_tables(history, harvest, harvester):
    history.define("ext", "x", table_type="EXTERNAL", storage_path="s3://lake/Ext/")
    history.add(None, ("s3a://lake/Ext", "t"), ("s3://lake/ext", "t"), ("a", "u", {"source_path": "s3://lake/managed"}))
    assert harvest() == {"t <- ext reported", "t <- s3://lake/ext reported", "u <- a reported"}
    assert harvester.list("runs")[0]["gaps"][0].startswith("missing_text")


def test_a_path_in_the_text_is_its_external_table_too(history, harvest):
    history.define("ext", "x", table_type="EXTERNAL", storage_path="s3://lake/ext")
    history.add("INSERT INTO t (c) SELECT x FROM delta.`s3://lake/ext`", ("s3://lake/ext", "t"))
    assert harvest() == {"t.c <- ext.x IDENTITY parsed"}


def test_reads_without_an_entity_and_writes_without_a_source(history, harvest, harvester):
    history.add(
        None,
        ("a", None, "x", None),
        created_by="kim",
        entity_metadata={"job_info": {"job_id": None}, "notebook_id": None},
    )
    history.add(None, (None, "t"))
    history.add(None, ("system.access.audit", None))
    assert harvest() == set()
    read, write = harvester.list("runs")
    assert (read["trigger"], read["columns_read"], read["status"], write["outputs"]) == (
        "ad_hoc",
        ["db.s.a.x"],
        "unknown",
        ["db.s.t"],
    )


def test_the_events_of_one_job_run_are_not_crossed(history, harvest, harvester):
    for name, days in (("renamed", 1), ("first", 0)):
        history["jobs"].append(
            {"job_id": "7", "workspace_id": "1", "name": name, "change_time": START + timedelta(days)}
        )
    history.add(None, ("a", "t", "x", "c"), **JOB)
    history.add(None, ("t", "a", "c", "y"), ("a", "a"), **JOB)
    for row in history["column_lineage"]:
        row["event_id"] = "not the table row's"
    assert harvest() == {"t.c <- a.x TRANSFORMATION reported", "a.y <- t.c TRANSFORMATION reported"}
    first, second = harvester.list("runs")
    assert first["job"] == second["job"] == "job.renamed"
    assert first["parent_run_id"] == second["parent_run_id"] is not None


def test_consumers_are_named(history, harvest, harvester):
    for entity in (
        {"entity_type": "DASHBOARD_V3", "entity_id": "d"},
        {"entity_metadata": {"genie_space_id": "g"}},
        {"entity_metadata": {"notebook_id": "n", "dlt_pipeline_info": {"dlt_pipeline_id": "p", "dlt_update_id": "u"}}},
        {"entity_type": "NOTEBOOK", "entity_id": "n"},
    ):
        history.add(None, ("a", None), **entity)
    harvest()
    assert [(run["job"], run["trigger"]) for run in harvester.list("runs")] == [
        ("dashboard.d", "ad_hoc"),
        ("genie.g", "ad_hoc"),
        ("pipeline.p", "scheduled"),
        ("notebook.n", "ad_hoc"),
    ]


def test_lineage_does_not_mean_success(history, harvest, harvester):
    history.add("INSERT INTO t (c) SELECT x FROM a", ("a", "t", "x", "c"), statement={"execution_status": "CANCELED"})
    assert harvest() == set()
    assert [(run["status"], run["outputs"]) for run in harvester.list("runs")] == [("failed", ["db.s.t"])]


def test_a_run_whose_rows_come_in_any_order_is_one_run(history, harvest, harvester):
    history.add(
        "INSERT INTO t (c) SELECT x FROM a, b",
        ("a", "t", "x", "c"),
        ("b", "t", {"event_time": START + timedelta(hours=1)}),
    )
    statement, first = history.pop("history"), history["table_lineage"].pop(0)
    for name, rows in (("table_lineage", []), ("table_lineage", [first]), ("history", statement)):
        history[name] += rows
        harvest()
        assert len(harvester.list("runs")) == 1
    assert harvester.list("runs")[0]["status"] == "success"


def test_a_cache_hit_is_read_from_its_text(history, harvest, harvester):
    history.add("SELECT x FROM db.s.a")
    harvest()
    assert harvester.list("runs")[0]["columns_read"] == ["db.s.a.x"]


def test_owners_and_tags(history, harvest, harvester):
    history.define("t", "Email")
    place = {"catalog_name": "db", "schema_name": "s", "table_name": "t"}
    history["column_tags"].append(place | {"tag_name": "pii", "tag_value": "", "column_name": "Email"})
    history["table_tags"].append(place | {"tag_name": "tier", "tag_value": "gold"})
    history.add(None, ("a", "t", "x", "email"))
    harvest()
    assert harvester.list("edges")[0]["target_column"] == "Email"
    facets = harvester.events()[1]["outputs"][0]["facets"]
    assert facets["tags"]["tags"] == [{"key": "tier", "value": "gold"}, {"key": "pii", "value": "", "field": "Email"}]
    assert facets["ownership"]["owners"] == [{"name": "user:loader"}]


def test_tags_are_inherited_from_the_schema_and_the_catalog(history, harvest, harvester):
    history.define("t", "c")
    for schema, value in (("s", "gold"), ("other", "tin")):
        history["schema_tags"].append(
            {"catalog_name": "db", "schema_name": schema, "tag_name": "tier", "tag_value": value}
        )
    history["catalog_tags"] += ({"catalog_name": "db", "tag_name": key, "tag_value": "all"} for key in ("tier", "team"))
    history.add(None, ("a", "t", "x", "c"))
    harvest()
    tags = harvester.events()[1]["outputs"][0]["facets"]["tags"]["tags"]
    assert {tag["key"]: tag["value"] for tag in tags} == {"tier": "gold", "team": "all"}


BEHIND = {"direct_access": False}
VIEW_ROWS = {
    "its own rows": [(None, ("a", "v_a", "x", "y")), (None, ("v_a", "t", "y", "c"))],
    "its redacted CREATE": [("<REDACTED>", ("a", "v_a", "x", "y")), (None, ("v_a", "t", "y", "c"))],
    "the rows behind a read": [(None, ("v_a", "t", "y", "c"), ("a", "t", "x", "c", BEHIND))],
    "a view of a view": [(None, ("a", "v_b", "x", "z"), ("v_b", "v_a", "z", "y"), ("v_a", "t", "y", "c"))],
    "only tables": [(None, ("v_a", "t", "y", "c"), ("a", "t", BEHIND))],
}


@pytest.mark.parametrize("statements", VIEW_ROWS.values(), ids=VIEW_ROWS)
def test_a_view_whose_text_is_hidden_has_edges(history, harvest, harvester, statements):
    history.define("a", "x")
    history.define("v_a", "y", table_type="VIEW")
    for sql, *rows in statements:
        history.add(sql, *rows, statement={"statement_type": "CREATE"})
    for _ in range(2):
        harvest()
        assert {"db.s.v_a", "db.s.t"} <= {row["dataset"] for row in harvester.list("impact", "a.x")}
        history.define("unrelated", "x")


def test_a_view_with_text_keeps_its_parsed_edges(history, harvest):
    history.define("v_a", "y", sql="SELECT upper(x) AS y FROM db.s.a WHERE z > 1")
    history.add(None, ("v_a", "t", "y", "c"), ("a", "t", "x", "c", BEHIND))
    assert {"v_a.y <- a.x TRANSFORMATION parsed", "v_a <- a.z FILTER parsed"} <= harvest()


def serverless(history, text, verb, *rows):
    """A statement of a serverless job. Its lineage rows do not name it."""
    source = {"job_info": {"job_id": "7", "job_run_id": "70"}}
    history.add(text, *rows, statement={"statement_type": verb, "query_source": source}, statement_id=None, **JOB)


@pytest.mark.parametrize("late", ["history", "table_lineage", None])
def test_a_serverless_statement_is_one_run_whichever_half_comes_first(history, harvest, harvester, late):
    serverless(history, "INSERT INTO t (c) SELECT upper(x) FROM a", "INSERT", ("a", "t", "x", "c"))
    serverless(history, 'df.where("y = 4711").write.saveAsTable("u")', "OTHER", ("b", "u", "p", "c"))
    serverless(history, "from pyspark.sql import functions\ndisplay(df)", "SELECT", ("u", None, "c", None))
    if late:
        rows = history.pop(late)
        harvest()
        history[late] = rows
    assert harvest() == {"t.c <- a.x TRANSFORMATION both", "u.c <- b.p TRANSFORMATION reported"}
    assert [(run["inputs"], run["status"], run["gaps"]) for run in harvester.list("runs")] == [
        ([f"db.s.{name}"], "success", []) for name in "abu"
    ]
    assert "4711" not in str(harvester.list("runs"))


@pytest.mark.parametrize("schema", ["s.", ""])
def test_a_load_s_first_statements_get_the_catalog_that_a_later_one_shows(history, harvest, harvester, schema):
    history.add("INSERT INTO db.s.t (c) SELECT p FROM db.s.b", ("b", "t", "p", "c"), statement={"session_id": "old"})
    history.add(f"TRUNCATE TABLE {schema}t")
    history.add(f"CREATE TABLE {schema}load_9e3779b1 (x int)")
    assert harvest() == {"t.c <- b.p IDENTITY both"}
    history.add(f"INSERT INTO {schema}load_9e3779b1 SELECT x FROM db.s.a", ("a", "load_9e3779b1", "x", "x"))
    history.add(f"INSERT INTO {schema}t (c) SELECT x FROM {schema}load_9e3779b1", ("load_9e3779b1", "t", "x", "c"))
    history.add(f"DROP TABLE {schema}load_9e3779b1")
    assert harvest() == {"t.c <- a.x IDENTITY both"}


@pytest.mark.parametrize(
    "later",
    [["USE CATALOG db", "INSERT INTO s.u (c) SELECT x FROM s.a"], ["INSERT INTO db.s.u (c) SELECT x FROM db.s.a"]],
    ids=["after a USE", "with full names"],
)
def test_a_later_statement_that_shows_no_earlier_default(history, harvest, later):
    history.add("INSERT INTO db.s.t (c) SELECT p FROM db.s.b", ("b", "t", "p", "c"))
    for sql in ("TRUNCATE TABLE s.t", *later[:-1]):
        history.add(sql)
    history.add(later[-1], ("a", "u", "x", "c"))
    assert harvest() == {"t.c <- b.p IDENTITY both", "u.c <- a.x IDENTITY both"}


def test_a_connection_keeps_the_catalog_that_it_showed(history, harvest, harvester):
    history.add("CREATE TABLE s.draft AS SELECT x FROM s.a", ("a", "draft", "x", "x"))
    history.add("ALTER TABLE s.draft RENAME TO s.t")
    history.add("DROP TABLE s.t", statement={"session_id": "another"})
    assert harvest() == {"t.x <- a.x IDENTITY both"}
