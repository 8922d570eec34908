"""A cluster gives the store that one process gives."""

import re
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.workloads.history_files import KINDS, write_history
from harvester.engines.cluster import split_by_size
from harvester.ingest.masking import MaskingState
from harvester.ingest.reading import Reader
from harvester.ingest.staging import StagedBatches
from harvester.progress import Progress
from harvester.sources import Window
from harvester.sources.marks import Marks
from harvester.sources.registry import settings_of
from harvester.store.storage import Disk
from harvester_connectors.query_log import QueryLogSource
from harvester_connectors.snowflake import SnowflakeSource
from tests.engine.histories import DIALECT, SECRET, by_day, traffic
from tests.postgres import sample
from tests.support.product import Harvester, cli, query_rows, write_jsonl
from tests.warehouses.exports import export
from tests.warehouses.histories import SnowflakeHistory, table

SECOND = timedelta(seconds=1)
PARQUET = ("--store-format", "parquet")
SPARK = ("--engine", "spark")
BUNDLED = sample.STDERR.parent


def both(place, *arguments):
    here, there = Harvester(place / "here"), Harvester(place / "there")
    here.run(*arguments, *PARQUET)
    there.run(*arguments, *PARQUET, *SPARK)
    assert there.tables() == here.tables()
    assert [row["cursor"] for row in there.list("status")] == [row["cursor"] for row in here.list("status")]
    return there


@pytest.mark.parametrize("kind", KINDS)
def test_the_driver_replays_little_of_a_warehouse_s_history(cluster, tmp_path, kind):
    rows = 1200
    both(tmp_path, write_history(tmp_path / "logs", kind, rows, days=3))
    assert cluster.calls["_read"] >= 3
    assert cluster.corrections == 0
    # A tenth are writes. The first row of each hour is kept too, which counts for much in so short a history.
    assert cluster.rows_for_the_driver < rows / 4
    assert cluster.analysed_on_the_driver < rows / 100


@pytest.mark.parametrize("log", sample.LOGS, ids=lambda log: log.name)
def test_a_server_s_rotated_logs_are_read_at_once(cluster, tmp_path, log):
    lines = log.read_bytes().splitlines(keepends=True)
    starts = [number for number, line in enumerate(lines) if re.match(rb'(\{"timestamp":")?20\d\d-', line)]
    # The collector rotates between records, and a stderr log's record may have several such lines.
    starts = [number for number in starts if not re.search(rb"(STATEMENT|DETAIL|CONTEXT|HINT|QUERY):  ", lines[number])]
    (logs := tmp_path / "logs").mkdir()
    for number, (start, end) in enumerate(pairwise([*starts[:: len(starts) // 6 + 1], None])):
        (logs / f"postgresql-2026-01-0{number + 1}{log.suffix}").write_bytes(b"".join(lines[start:end]))
    both(tmp_path, logs)
    rounds = cluster.calls["_read"] - cluster.calls["_survey"]
    # This log's times are whole seconds, and a survey cannot count a second's repeats over several files.
    assert rounds > 1 if "rds" in log.name else rounds == 1
    assert cluster.calls["_read"] > 4


def test_a_connection_that_pauses_for_days_is_followed_across_files(cluster, tmp_path):
    records = [
        (1, 7, "LOG", "connection authorized: user=etl database=db"),
        (1, 7, "LOG", "statement: BEGIN"),
        (1, 7, "LOG", "statement: INSERT INTO t (x) SELECT x FROM a"),
        (1, 8, "LOG", "statement: SELECT 1"),
        (2, 8, "LOG", "disconnection: session time: 0:00:01"),
        (2, 9, "LOG", "statement: INSERT INTO failed (x) SELECT x FROM a"),
        (3, 9, "ERROR", "division by zero"),
        (3, 9, "STATEMENT", "INSERT INTO failed (x) SELECT x FROM a"),
        (4, 7, "LOG", "statement: INSERT INTO t (y) SELECT y FROM a"),
        (5, 7, "LOG", "statement: COMMIT"),
        (6, 7, "LOG", "statement: SELECT x FROM t"),
    ]
    (logs := tmp_path / "logs").mkdir()
    for number, (day, pid, severity, message) in enumerate(records):
        with (logs / f"postgresql-2026-01-0{day}.log").open("a") as log:
            log.write(f"2026-01-0{day} 10:00:{number:02}.000 UTC [{pid}] {severity}:  {message}\n")
    store = both(tmp_path, logs, "--set", "database=db")
    assert set(store.flows()) == {"db.public.t.x", "db.public.t.y"}
    assert cluster.calls["_survey"] >= 5


def test_an_application_s_traffic(cluster, tmp_path):
    store = both(tmp_path, by_day(tmp_path / "logs", traffic(days=12, units_a_day=30)), *DIALECT)
    assert store.flows()["db.s.mart.extra11"] == {"db.s.raw.extra11"}
    assert cluster.corrections == 0
    assert SECRET not in store.contents()
    assert not list(store.store.glob("_harvester/spools/*"))
    assert len(list(store.store.glob("_harvester/state/*"))) == len(list(tmp_path.glob("here/_harvester/state/*")))


def test_a_later_night_goes_on_from_a_cluster_s_checkpoint(cluster, tmp_path):
    rows = traffic(days=8, units_a_day=10)
    for part in (rows[:60], rows[:100], rows):
        both(tmp_path, by_day(tmp_path / "logs", part), *DIALECT)
    assert "nothing new" in Harvester(tmp_path / "there").run("logs", *DIALECT).err


@pytest.mark.parametrize("kind", ["snowflake", "databricks"])
def test_an_export_is_divided_by_time_even_within_a_file(cluster, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("harvester_connectors.warehouse.export.ROWS_A_BLOCK", 1)
    assert both(tmp_path, BUNDLED / kind).list("edges")
    assert cluster.calls["_read"] > 1
    assert "nothing new" in Harvester(tmp_path / "there").run(BUNDLED / kind).err


@pytest.mark.parametrize(("form", "readers"), [("jsonl", 16), ("parquet", 16), ("csv", 4)])
def test_the_readers_of_one_exported_file_each_give_their_own_statements(tmp_path, monkeypatch, form, readers):
    monkeypatch.setattr("harvester_connectors.warehouse.export.ROWS_A_BLOCK", 2)
    history = SnowflakeHistory()
    for _ in range(64):
        history.add("SELECT x FROM a", [table("A", "X")])
    folder = export(tmp_path / "export", history, "snowflake", form)
    source = SnowflakeSource(settings_of({"kind": "snowflake", "path": str(folder)}, ""), None)
    parts = source.split(source.slices(Window())[0], 64, lambda work, items: [*map(work, items)])
    ids = [id_ for part in parts for batch in source.read(part) for id_ in batch["id"].to_pylist()]
    assert len(parts) == readers
    assert sorted(ids) == sorted(row["query_id"] for row in history["query_history"])


def test_a_notice_is_told_once_however_many_copies_read(cluster, tmp_path):
    logs = by_day(tmp_path / "logs", traffic(days=8, units_a_day=2))
    source = QueryLogSource(settings_of({"kind": "query-log", "path": str(logs), "dialect": "postgres"}, ""), None)
    source.notices.append("mind the gap")
    reader = Reader(source, MaskingState(), StagedBatches(Disk(str(tmp_path / "staged")), "", Window(), 0), Marks())
    reader.read_and_mask(reader.source.slices(Window()), cluster, Progress())
    assert reader.source.notices == ["mind the gap"]
    assert cluster.calls["_read"] > 1


@pytest.mark.parametrize(("first_day", "corrections"), [("SELECT x FROM a", 0), ("CREATE TABLE a (x int)", 1)])
def test_a_read_that_alone_shows_a_table_s_column(cluster, tmp_path, first_day, corrections):
    # The third day is rehearsed from the state after the first, in which the table is known.
    days = [[first_day], ["DROP TABLE a"], ["SELECT 1", "SELECT x FROM a"], ["CREATE TABLE t AS SELECT x FROM a, b"]]
    rows = [row for number, day in enumerate(days) for row in query_rows(day, first=number * 86_400, step=SECOND)]
    store = both(tmp_path, by_day(tmp_path / "logs", rows), *DIALECT)
    assert cluster.corrections == corrections
    assert store.flows()["db.s.t.x"] == {"db.s.a.x"}


def test_a_variable_is_followed_from_one_executor_s_file_into_another_s(cluster, tmp_path):
    statements = ["SET t = 'orders'", "SELECT x FROM other", "CREATE TABLE copy AS SELECT x FROM IDENTIFIER($t)"]
    logs = by_day(tmp_path / "logs", query_rows(statements, step=timedelta(days=1)))
    (sources,) = both(tmp_path, logs, "--dialect", "snowflake").flows().values()
    assert [source.upper() for source in sources] == ["DB.S.ORDERS.X"]


def test_scripts_without_times_keep_the_order_of_their_names(cluster, tmp_path):
    for number in range(5):
        Path(f"{number}.sql").write_text(f"CREATE TABLE t{number + 1} AS SELECT x FROM t{number};")
    assert len(both(tmp_path, "*.sql", *DIALECT).flows()) == 5


def test_new_shapes_are_analysed_on_the_executors(cluster, tmp_path):
    rows = query_rows([f"INSERT INTO t (x) SELECT c{number} FROM a WHERE b = 1" for number in range(40)])
    both(tmp_path, write_jsonl(tmp_path / "log.jsonl", rows), *DIALECT)
    assert cluster.analysed_on_the_driver == 0


def test_a_secret_on_the_command_line_is_refused_before_spark_starts(harvester):
    refusal = harvester.run(sample.CSV, "--set", f"dsn=postgresql://u:{SECRET}@127.0.0.1/db", *SPARK, code=2).err
    assert "Spark shows and logs the command line" in refusal
    assert SECRET not in refusal


STATEMENTS = st.sampled_from(
    [
        *("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT p", "ROLLBACK TO p", "SET search_path = other", "RESET ALL"),
        *("CREATE TABLE a (x int)", "ALTER TABLE a ADD y int", "ALTER TABLE a RENAME TO b", "DROP TABLE a"),
        *("CREATE TEMP TABLE a AS SELECT z AS x FROM c", "TRUNCATE t", "CREATE VIEW v AS SELECT * FROM t"),
        *["INSERT INTO t SELECT * FROM a", "INSERT INTO t (x) SELECT x FROM a, b", "SELECT x FROM b"] * 3,
    ]
)
EXECUTIONS = st.fixed_dictionaries(
    {
        "query_text": STATEMENTS,
        "session_id": st.sampled_from("12"),
        "execution_status": st.sampled_from(["success"] * 7 + ["failed"]),
    }
)


@settings(max_examples=15)
@given(statements=st.lists(EXECUTIONS, min_size=30, max_size=90), hours=st.sampled_from([2, 5, 30]))
def test_any_history(cluster, tmp_path_factory, statements, hours):
    place = tmp_path_factory.mktemp("history")
    both(place, by_day(place / "logs", query_rows(statements, step=timedelta(hours=hours))), *DIALECT)


def test_rebuild_on_a_cluster(cluster, harvester, tmp_path):
    harvester.run(by_day(tmp_path / "logs", traffic(days=6, units_a_day=10)), *DIALECT)
    before = harvester.tables()
    cli("rebuild", *SPARK, *harvester.options)
    assert cluster.calls["_play"]
    assert harvester.tables() == before


@given(sizes=st.lists(st.integers(0, 100)), count=st.integers(1, 9))
def test_groups_keep_every_item_in_order(sizes, count):
    groups = split_by_size(sizes, int, count)
    assert [size for group in groups for size in group] == sizes
    assert len(groups) <= count
