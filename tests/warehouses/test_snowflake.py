"""The traps of ACCESS_HISTORY, a test each. An export goes through the same code as live rows."""

import pytest

from harvester_connectors.snowflake import SnowflakeSource
from harvester_connectors.snowflake.client import SnowflakeSettings
from tests.support.product import cli
from tests.warehouses.exports import edges, export
from tests.warehouses.histories import SnowflakeHistory, ddl, table, written

TRUNCATED = [{"objectDomain": "TRUNCATED", "objectId": -1, "objectName": "TRUNCATED"}]
NO_COLUMNS = {"columns": [{"columnId": -1, "columnName": "TRUNCATED"}]}
COPY = "INSERT INTO t (c) SELECT x FROM a"


@pytest.fixture
def history():
    return SnowflakeHistory()


@pytest.fixture
def harvest(history, harvester, tmp_path):
    def run():
        harvester.run(export(tmp_path / "export", history, "snowflake"), "--kind", "snowflake")
        return edges(harvester)

    return run


def test_the_report_fills_in_a_star_and_the_text_adds_the_filter(history, harvest, harvester):
    history.add("INSERT INTO t SELECT * FROM a WHERE y > 1", [table("A", "X Y")], [written("T", C="A.X", D="A.Y")])
    assert harvest() == {
        "t.c <- a.x TRANSFORMATION reported",
        "t.d <- a.y TRANSFORMATION reported",
        "t <- a.y FILTER parsed",
    }
    assert harvester.list("status")[0]["resolved_share"] == 1


def test_the_report_settles_the_objects_and_status_counts_disagreements(history, harvest, harvester):
    history.add(COPY, [table("B", "X")], [written("T", C="B.X")])
    assert harvest() == {"t.c <- b.x TRANSFORMATION reported"}
    assert harvester.list("runs")[0]["inputs"] == ["DB.S.B"]
    assert harvester.list("status")[0]["disagreements"]["runs"] == 1
    assert "only the text reads DB.S.A" in cli("status", *harvester.options).out


def test_a_case_condition_is_not_taken_for_a_value(history, harvest):
    history.add(
        "INSERT INTO t (c) SELECT CASE WHEN y THEN x END FROM a", [table("A", "X Y")], [written("T", C="A.X A.Y")]
    )
    assert harvest() == {"t.c <- a.x TRANSFORMATION both", "t.c <- a.y CONDITIONAL both"}


def test_a_sql_function_is_followed_beside_the_report(history, harvest, harvester):
    history.add("CREATE FUNCTION f(v INT) RETURNS INT AS 'SELECT v * max(p) FROM b'")
    behind = {"base_objects_accessed": [table("A", "X"), table("B", "P")]}
    history.add("INSERT INTO t (c) SELECT f(x) FROM a", [table("A", "X")], [written("T", C="A.X")], access=behind)
    assert harvest() == {"t.c <- a.x TRANSFORMATION both", "t.c <- b.p AGGREGATION parsed"}


def test_a_query_history_is_snowflakes_unless_another_dialect_is_named(history, harvester, tmp_path):
    history.add(COPY)
    folder = export(tmp_path / "export", history, "snowflake")
    harvester.run(folder)
    harvester.run(folder, "--dialect", "trino")
    assert [source["kind"] for source in harvester.list("status")] == ["query-log", "snowflake"]


def test_every_source_is_kept(history, harvest):
    names = [f"A{number}" for number in range(30)]
    history.add(
        None,
        [table(name, "X") for name in names],
        [written("T", C=" ".join(f"{name}.X" for name in names))],
        in_history=False,
    )
    assert len(harvest()) == 30


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: {"value": value}], ids=["new shape", "old shape"])
@pytest.mark.parametrize("has_text", [True, False])
def test_swaps_renames_and_columns_in_both_shapes(history, harvest, wrap, has_text):
    for name, source in (("T", "A"), ("STAGED", "B")):
        sql = f"CREATE TABLE {name} AS SELECT x AS c FROM {source}"
        history.add(
            sql, [table(source, "X")], [written(name, C=f"{source}.X")], ddl("CREATE", name), in_history=has_text
        )
    history.add(
        "ALTER TABLE t SWAP WITH staged",
        change=ddl("ALTER", "T", swapTargetName=wrap("DB.S.STAGED")),
        in_history=has_text,
    )
    mirrored = {"object_modified_by_ddl": ddl("ALTER", "STAGED", swapTargetName=wrap("DB.S.T"))}
    history["access_history"].append(history["access_history"][-1] | mirrored)
    rename = ddl("ALTER", "STAGED", objectName=wrap("DB.S.OLD"))
    history.add(
        "ALTER TABLE staged RENAME TO old",
        [table("STAGED", "C")],
        [written("OLD", C="STAGED.C")],
        rename,
        in_history=has_text,
    )
    columns = [{"objectName": name, "objectId": id_, "subOperationType": "ADD"} for name, id_ in (("E", 2), ("F", 1))]
    if wrap(1) != 1:
        columns = {column["objectName"]: {"objectId": wrap(column["objectId"])} for column in columns}
    history.add(None, change=ddl("CREATE", "N", columns=columns), in_history=False)
    history.add("INSERT INTO n SELECT x, y FROM a")
    flows = {edge.rsplit(" ", 2)[0] for edge in harvest()}
    assert flows == {"t.c <- b.x", "old.c <- a.x", "n.f <- a.x", "n.e <- a.y"}


def test_a_clone_and_a_replacement(history, harvest):
    history.add(COPY, [table("A", "X")], [written("T", C="A.X")])
    history.add("CREATE OR REPLACE TABLE t CLONE b", [table("B", "P")], [written("T", P="B.P")], ddl("REPLACE", "T"))
    assert harvest() == {"t.p <- b.p TRANSFORMATION reported"}


@pytest.mark.parametrize(
    ("reads", "writes", "change"),
    [
        (TRUNCATED, TRUNCATED, None),
        ([table("A") | NO_COLUMNS], [table("T") | NO_COLUMNS], ddl("ALTER", "T", columns="TRUNCATED")),
        (
            [table("$SYS_VIEW_12", "X", "View"), {"objectDomain": "Table"}],
            [table("T") | {"columns": [{"columnName": ""}]}],
            '"text"',
        ),
        ([{"objectDomain": "FUNCTION", "objectName": "DB.S.F"}, table("A", "X")], [table("T")], None),
    ],
)
def test_sentinels_and_nameless_elements_are_no_datasets(history, harvest, harvester, reads, writes, change):
    history.add(COPY, reads, writes, change)
    assert harvest() == {"t.c <- a.x IDENTITY parsed"}
    (run,) = harvester.list("runs")
    assert (run["inputs"], run["outputs"], run["columns_read"], run["disagreements"]) == (
        ["DB.S.A"],
        ["DB.S.T"],
        ["DB.S.A.X"],
        [],
    )


def test_a_table_really_named_truncated_and_a_quoted_dot(history, harvest, harvester):
    history.add(None, [table("TRUNCATED", "X"), table('DB.S."a.b"', "X")], in_history=False)
    harvest()
    assert harvester.list("runs")[0]["inputs"] == ["DB.S.TRUNCATED", "DB.S.a.b"]


def test_text_that_was_cut_is_not_parsed(history, harvest, harvester):
    cut = f"{COPY} UNION ALL SELECT y FROM wrong".ljust(100_000, "g")
    history.add(cut, [table("A", "X")], [written("T", C="A.X")])
    history.add(cut)
    assert harvest() == {"t.c <- a.x TRANSFORMATION reported"}
    assert [[gap.partition(":")[0] for gap in run["gaps"]] for run in harvester.list("runs")] == [[], ["missing_text"]]


def test_temp_tables_and_views_belong_to_their_connection(history, harvest):
    for session, source in ((2**60 + 1, "A"), (2**60 + 2, "B")):
        sql = f"CREATE TEMP TABLE w AS SELECT * FROM {source}"
        history.add(sql, [table(source, "X")], [written("W", X=f"{source}.X")], ddl("CREATE", "W"), session_id=session)
    history.add("CREATE TEMP VIEW v AS SELECT x FROM w", change=ddl("CREATE", "V", "View"))
    history.add("INSERT INTO t (c) SELECT x FROM v", [table("V", "X", "View")], [written("T", C="V.X")])
    history.add("INSERT INTO u (c) SELECT x FROM w", [table("W", "X")], [written("U", C="W.X")], session_id=2**60 + 2)
    assert {edge.rsplit(" ", 2)[0] for edge in harvest()} == {"t.c <- a.x", "u.c <- b.x"}


def test_dynamic_tables_keep_their_own_upstreams(history, harvest, harvester):
    history.define("OLDER", "C", is_dynamic="YES")
    names = {"object_name": "OLDER", "schema": "S", "database": "DB"}
    history["object_dependencies"].append(
        {f"referencing_{key}": value for key, value in names.items()}
        | {f"referenced_{key}": value for key, value in (names | {"object_name": "B"}).items()}
    )
    history.add("CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' WAREHOUSE = w AS SELECT x FROM a")
    for name in ("D", "OLDER"):
        reads = [table(name, "X", "Dynamic table"), table("A", "X")]
        history.add(
            "alter dynamic table refresh", reads, [table(name)], query_type="REFRESH_DYNAMIC_TABLE_AT_REFRESH_VERSION"
        )
    assert harvest() == {"d.x <- a.x IDENTITY parsed", "older <- b reported"}
    assert [(run["outputs"], run["inputs"]) for run in harvester.list("runs")[1:]] == [
        (["DB.S.D"], ["DB.S.A"]),
        (["DB.S.OLDER"], ["DB.S.B"]),
    ]


def test_base_objects_and_several_targets_invent_no_edges(history, harvest):
    reads, writes = [table("V", "X", "View"), table("B", "P")], [written("T", C="V.X"), written("U", C="B.P")]
    history.add(None, reads, writes, access={"base_objects_accessed": [table("A", "X")]}, in_history=False)
    assert harvest() == {"t.c <- v.x TRANSFORMATION reported", "u.c <- b.p TRANSFORMATION reported"}


def test_a_job_is_not_a_hash_of_the_text(history, harvest, harvester):
    for schema, values in (("S", "1, 2"), ("S", "3"), ("OTHER", "3")):
        history.add(f"{COPY} WHERE x IN ({values})", schema_name=schema)
    harvest()
    first, second, third = (run["job"] for run in harvester.list("runs"))
    assert first == second != third


def test_procedures_and_tasks_are_parents(history, harvest, harvester):
    history.add(f"CREATE PROCEDURE p() RETURNS INT AS BEGIN {COPY}; INSERT INTO never (c) SELECT x FROM a; END")
    call = history.add("CALL p()", [{"objectDomain": "PROCEDURE", "objectName": "DB.S.P"}])
    history["task_history"].append({"query_id": call, "name": "NIGHTLY", "database_name": "DB", "schema_name": "S"})
    history.add("SELECT 1")
    history.add(
        COPY, [table("A", "X")], [written("T", C="A.X")], access={"parent_query_id": call, "root_query_id": call}
    )
    history.add(f"{COPY}; SELECT 1", query_type="MULTI_STATEMENT")
    assert harvest() == {"t.c <- a.x IDENTITY both"}
    caller, insert = harvester.list("runs")
    assert (insert["parent_run_id"], insert["job"], caller["gaps"]) == (caller["run_id"], "task.DB.S.NIGHTLY", [])
    assert harvester.events()[0]["run"]["facets"]["parent"]["job"]["name"] == "task.DB.S.NIGHTLY"


def test_stages_locations_and_streams(history, harvest):
    stage = {"objectDomain": "Stage", "objectId": 3, "objectName": "DB.S.EXT", "stageKind": "External Named"}
    history.add("CREATE STAGE ext URL = 's3://lake/in'")
    history.add("COPY INTO t FROM @ext/a", [stage], [table("T", "C")])
    history.add(None, [table("A", "X")], [{"location": "s3://key:SECRET@lake/out/"}], in_history=False)
    history.add(None, [stage | {"objectName": "DB.S.U", "stageKind": "Table"}], [table("U", "C")], in_history=False)
    history.add(
        "INSERT INTO n (c) SELECT x FROM changes", [table("CHANGES", "X", "Stream")], [written("N", C="CHANGES.X")]
    )
    assert harvest() == {
        "t <- s3://lake/in/a parsed",
        "s3://lake/out <- a reported",
        "u <- @%u reported",
        "n.c <- changes.x IDENTITY both",
    }


def test_columns_owners_and_tags_come_from_the_table_that_is_not_dropped(history, harvest, harvester):
    history.define("T", "GONE", deleted="2026-01-01")
    history.define("T", "C")
    place = {"object_database": "DB", "object_schema": "S", "object_name": "T"}
    history["tag_references"].append(place | {"tag_name": "PII", "tag_value": "email", "column_name": "C"})
    history.add("INSERT INTO t SELECT x FROM a")
    assert harvest() == {"t.c <- a.x IDENTITY parsed"}
    facets = harvester.events()[1]["outputs"][0]["facets"]
    assert facets["ownership"]["owners"] == [{"name": "user:LOADER"}]
    assert facets["tags"]["tags"] == [{"key": "PII", "value": "email", "field": "C"}]
    assert "TagsDatasetFacet" in facets["tags"]["_schemaURL"]


def test_a_catalog_that_lags_overrules_nothing(history, harvest):
    history.define("A", "X")
    history.define("V", "X", sql="CREATE VIEW v AS SELECT x FROM a")
    history.add("DROP VIEW v")
    history.add("ALTER TABLE a ADD COLUMN y INT")
    assert harvest() == set()
    history.add("CREATE TABLE t AS SELECT * FROM a")
    assert harvest() == {"t.x <- a.x IDENTITY parsed", "t.y <- a.y IDENTITY parsed"}


def test_a_damaged_row_is_a_gap_and_a_missing_header_an_error(history, harvest, harvester, tmp_path):
    history.add(COPY, access={"objects_modified": '[{"cut'})
    assert harvest() == {"t.c <- a.x IDENTITY parsed"}
    assert harvester.list("status")[0]["gaps"][0]["examples"][0]["place"] == "access_history.jsonl:1"
    (tmp_path / "export/query_history.csv").write_text("q9,SELECT 'SECRET'\nq10,SELECT 1\n")
    told = harvester.run("export", code=1).err
    assert "HEADER = TRUE" in told
    assert "SECRET" not in told


@pytest.mark.parametrize(
    ("account", "host"),
    [
        ("org-acct.privatelink", "org-acct"),
        ("xy1", "xy1.us-west-1.aws"),
        ("xy1.eu-west-1", "xy1.eu-west-1.aws"),
        ("xy1.east-us-2.azure",) * 2,
    ],
)
def test_the_default_namespace(account, host):
    settings = SnowflakeSettings(kind="snowflake", account=account, user="u", token="t")
    assert SnowflakeSource(settings, None).namespace == f"snowflake://{host}"
