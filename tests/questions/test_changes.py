"""`history`, `diff`, `upstream --diagnose` and `check`: all that compares one time with another."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.questions.conftest import name_of, write_settings
from tests.support.product import cli
from tests.warehouses.exports import export
from tests.warehouses.histories import DatabricksHistory

LOAD = "/* job=load */ INSERT INTO b (x) SELECT x FROM a"
REPORT = "/* job=report */ INSERT INTO c (x) SELECT x FROM b"
TABLES = [f"CREATE TABLE {name} (x int, y int)" for name in "abc"]
HALF_A_DAY = timedelta(hours=12)


def test_diff(harvested):
    store = harvested(
        *TABLES[:2],
        "CREATE VIEW v AS SELECT x + 1 AS x FROM a",
        "CREATE OR REPLACE VIEW v AS SELECT x * 2 AS x FROM a",
        "ALTER TABLE a ALTER y TYPE text",
        "DROP TABLE b",
    )

    def changes(*options):
        rows = store.list("diff", "--from", "2026-03-01 00:02:30", *options)
        return {(row["change"], row["what"], name_of(row), row["before"], row["after"]) for row in rows}

    expression, type_ = ("changed", "edge", "v.x", "x + ?", "x * ?"), ("changed", "column", "a.y", "int", "text")
    gone = {("removed", "column", f"b.{name}", "int", None) for name in "xy"} | {
        ("removed", "dataset", "b", "table", None)
    }
    assert changes() >= {expression, type_, *gone}
    assert changes("--to", "2026-03-01 00:03:30") == {expression}
    assert (changes("a.y"), changes("a.x")) == ({type_}, set())


def test_history(harvested):
    failed = {"query_text": LOAD, "execution_status": "failed"}
    store = harvested(TABLES[1], LOAD, LOAD, failed, LOAD, "ALTER TABLE b ALTER y TYPE text", LOAD, "DROP TABLE b")
    rows = store.list("history", "b")
    assert [(row["version"], row["runs"], row["inputs"], row["dropped"]) for row in rows] == [
        (1, 1, [], False),
        (2, 3, ["db.s.a"], False),
        (3, 2, ["db.s.a"], False),
        (4, 1, [], True),
    ]
    loads = [run["run_id"] for run in store.list("runs") if run["job"] == "load" and run["status"] == "success"]
    assert (rows[1]["last_run_ids"], rows[2]["changes"]) == (loads[:3], ["~ column y: int -> text"])
    assert [row["version"] for row in store.list("history", "b.y")] == [1, 3, 4]
    assert [row["runs"] for row in store.list("history", "b", "--as-of", "2026-03-01 00:02")] == [1, 2]


def nights(harvested, *last):
    """Ten ordinary nights, and what came after."""
    return harvested(*TABLES, *[LOAD, REPORT] * 10, *last, step=HALF_A_DAY)


def suspects(store, *options):
    return [(row["cause"], name_of(row)) for row in store.list("upstream", "c.x", "--diagnose", *options)]


FAILED_LOAD = {"query_text": LOAD, "execution_status": "failed"}
DIAGNOSES = {
    "nothing": ([LOAD, REPORT], []),
    "a failure": ([FAILED_LOAD, REPORT], [("failed_run", "b.x")]),
    "a missing run": (["SELECT 1", REPORT, "SELECT 1", REPORT], [("missing_run", "b.x")]),
    "another expression": ([LOAD.replace("SELECT x", "SELECT -x"), REPORT], [("changed_sql", "b.x")]),
    "other text": ([f"{LOAD} LIMIT 5", REPORT], [("changed_sql", "b.x")]),
    "another type": (["ALTER TABLE a ALTER x TYPE text", LOAD, REPORT], [("changed_schema", "a.x")]),
    "emptied and filled": (["TRUNCATE b", LOAD, REPORT], []),
    "the likeliest first": (
        ["ALTER TABLE c DROP y", FAILED_LOAD, REPORT, LOAD, "ALTER TABLE a ALTER x TYPE text"],
        [("changed_schema", "a.x"), ("failed_run", "b.x"), ("changed_schema", "c.x")],
    ),
}


@pytest.mark.parametrize("case", DIAGNOSES)
def test_diagnosis(harvested, case):
    last, expected = DIAGNOSES[case]
    assert suspects(nights(harvested, *last)) == expected


def test_a_diagnosis_keeps_to_its_window(harvested):
    store = nights(harvested, FAILED_LOAD, REPORT, *[LOAD, REPORT] * 8)
    assert suspects(store) == []
    assert (
        suspects(store, "--since", "2026-03-10") == suspects(store, "--as-of", "2026-03-13") == [("failed_run", "b.x")]
    )


@pytest.mark.parametrize(("last", "is_odd"), [(1040, False), (3, True), (0, True), (2100, True)])
def test_an_unusual_row_count(harvested, last, is_odd):
    counts = (1000, 980, 1010, 1025, last)
    harvester = harvested(*({"query_text": REPORT, "rows_inserted": count} for count in counts), dialect="databricks")
    rows = harvester.list("upstream", "c.x", "--diagnose")
    assert [row["detail"] for row in rows] == [f"{last:,} rows written, against 1,005 as a rule"] * is_odd
    assert all(row["queries"][0].endswith("FROM `db`.`s`.`c`") for row in rows)


def test_the_profiling_queries_run(harvested, postgres):
    columns = '"a""b" numeric(5, 2), doc json, flag boolean, day date, list int[], gap interval'
    table = f'CREATE TABLE "Odd one" ({columns})'
    fill = 'INSERT INTO "Odd one" SELECT * FROM origin'
    place = {"database_name": "postgres", "schema_name": "profiled"}
    statements = [f"CREATE TABLE origin ({columns})", table, fill]
    again = {"query_text": fill, "execution_status": "failed"}
    store = harvested(*(place | {"query_text": sql} for sql in statements), place | again)
    with postgres.connect() as connection:
        connection.execute(f"CREATE SCHEMA profiled; SET search_path = profiled; {table}")
        row = "'{}', true, now(), '{1}', '1 day'"
        connection.execute(f'INSERT INTO "Odd one" VALUES (1, {row}), (2, {row})')
        (suspect,) = store.list("upstream", "Odd one", "--diagnose")
        profiles = [connection.execute(query).fetchone() for query in suspect["queries"]]
    assert profiles[0] == (2, 0, 2, 1, 2)
    assert [profile[:3] for profile in profiles[1:]] == [(2, 0, 1)] * 5


def checked(store, *options, code):
    rows = cli("check", "--format", "csv", *options, *store.options, code=code).out.splitlines()
    return [tuple(row.split(",")[:2]) for row in rows if ",false," in row]


def test_silence(harvested):
    store = harvested({"query_text": LOAD, "start_time": (datetime.now(UTC) - timedelta(hours=30)).isoformat()})
    assert checked(store, code=1) == [("silence", "query-log-postgres")]
    write_settings("check.silent_hours = 36")
    assert checked(store, code=0) == []
    write_settings("check.silent_hours_by_source.query-log-postgres = 36")
    assert checked(store, code=0) == []
    write_settings('[sources.new]\nkind = "postgres"\npath = "logs"\n')
    assert checked(store, code=1) == [("silence", "new")]


def test_a_drop_in_the_resolved_share(harvested):
    store = harvested(*[LOAD] * 8, *["INSERT INTO d SELECT * FROM e"] * 2, step=HALF_A_DAY)
    assert checked(store, "--as-of", "2026-03-04 13:00", code=0) == []
    assert checked(store, "--as-of", "2026-03-05 13:00", code=1) == [("resolved", "query-log-postgres")]
    write_settings("check.resolved_drop = 1")
    assert checked(store, "--as-of", "2026-03-05 13:00", code=0) == []
    write_settings("check = { resolved_drop = 1, resolved_share = 0.9 }")
    assert checked(store, "--as-of", "2026-03-05 13:00", code=1) == [("resolved", "query-log-postgres")]


def test_critical_datasets(harvester, tmp_path):
    history = DatabricksHistory()
    history.define("owned", "x")
    history.define("sourceless", "x")
    history["table_tags"].append(
        {"catalog_name": "db", "schema_name": "s", "table_name": "sourceless", "tag_name": "critical", "tag_value": ""}
    )
    for target in ("owned", "orphan"):
        history.add(f"INSERT INTO {target} (x) SELECT x FROM a", ("a", target, "x", "x"))
    harvester.run(export(tmp_path / "export", history, "databricks"), "--kind", "databricks")
    write_settings('check = { silent_hours = 1e6, critical = ["s.o*", "typo"] }')
    assert checked(harvester, code=1) == [("lineage", "typo"), ("owner", "db.s.orphan"), ("lineage", "db.s.sourceless")]
