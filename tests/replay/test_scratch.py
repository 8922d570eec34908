"""Scratch objects collapse, dated shards are one dataset, and neither depends on where a harvest ends."""

import json
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester import analyze
from harvester.model.families import generated_family, shard_label
from harvester.replay import graph, versions
from harvester.settings import StoreSettings
from harvester.store.store import Store
from tests.support.product import START, Harvester, cli, query_rows, write_jsonl

TABLES = ["CREATE TABLE src (id int, v int)", "CREATE TABLE t (id int, v int)"]
FILL, PASS_ON = "CREATE TABLE stg AS SELECT id, v FROM src", "INSERT INTO t SELECT * FROM stg"


def at(hours, sql, **fields):
    return {"query_text": sql, "start_time": (START + timedelta(hours=hours)).isoformat(), **fields}


def harvest(harvester, statements, *options, dialect="snowflake", first=0):
    rows = query_rows(statements, first=first, step=timedelta(seconds=1))
    harvester.run(write_jsonl(Path(f"log{first}.jsonl"), rows), "--dialect", dialect, "--source", "dw", *options)


def pairs(harvester):
    found = ((edge["source_dataset"], edge["target_dataset"]) for edge in harvester.list("edges"))
    return {" > ".join(name.lower().removeprefix("db.s.") for name in pair) for pair in found}


def versions_of(harvester):
    return Store(StoreSettings(path=str(harvester.store))).read("versions").sort_by("sequence").to_pylist()


CASES = {
    "made, passed on and dropped": ([FILL, PASS_ON, "DROP TABLE stg"], {"src > t"}),
    "by other sessions": ([FILL, {"query_text": PASS_ON, "session_id": "2"}, "DROP TABLE db.s.stg"], {"src > t"}),
    "in a chain": (
        [FILL, "CREATE VIEW w AS SELECT * FROM stg", "INSERT INTO t SELECT * FROM w", "DROP VIEW w"],
        {"src > stg", "stg > t"},
    ),
    "two in a row": (
        [
            FILL,
            "CREATE TABLE b AS SELECT * FROM stg",
            "INSERT INTO t SELECT * FROM b",
            "DROP TABLE b",
            "DROP TABLE stg",
        ],
        {"src > t"},
    ),
    "not dropped": ([FILL, PASS_ON], {"src > stg", "stg > t"}),
    "dropped after a day": ([FILL, PASS_ON, at(25, "DROP TABLE stg")], {"stg > t"}),
    "a failed drop": (
        [FILL, PASS_ON, {"query_text": "DROP TABLE stg", "execution_status": "fail"}],
        {"src > stg", "stg > t"},
    ),
    "a namesake's drop": ([FILL, PASS_ON, "DROP TABLE other.s.stg", "DROP TABLE s2.stg"], {"src > stg", "stg > t"}),
    "a namesake's drop, under another path": (
        [FILL, PASS_ON, "USE SCHEMA s2", "DROP TABLE IF EXISTS stg"],
        {"src > stg", "stg > t"},
    ),
    "filled from a namesake": (
        ["CREATE TABLE stg AS SELECT id, v FROM raw.stg", PASS_ON, "DROP TABLE stg"],
        {"db.raw.stg > t"},
    ),
    "its source is renamed": ([FILL, "ALTER TABLE src RENAME TO new", PASS_ON, "DROP TABLE stg"], {"new > t"}),
    "dropped by its next build": (
        [FILL, PASS_ON, at(23, "DROP TABLE stg"), at(23.01, FILL)],
        {"src > stg", "stg > t"},
    ),
    "filled by another system": (["CREATE TABLE stg (id int, v int)", PASS_ON, "DROP TABLE stg"], {"stg > t"}),
    "renamed into place": (
        ["CREATE TABLE n_81f2 AS SELECT * FROM src", "DROP TABLE t", "ALTER TABLE n_81f2 RENAME TO t"],
        {"src > t"},
    ),
    "swapped into place": (
        ["CREATE TABLE n_81f2 AS SELECT * FROM src", "ALTER TABLE t SWAP WITH n_81f2", "DROP TABLE n_81f2"],
        {"src > t"},
    ),
    "a known tool's, never dropped": (
        [
            "CREATE TABLE fivetran_a_staging.x AS SELECT * FROM src",
            "INSERT INTO t SELECT * FROM fivetran_a_staging.x",
        ],
        {"src > t"},
    ),
    "a temporary stage": (
        ["CREATE TEMPORARY STAGE up", "COPY INTO @up FROM src", "COPY INTO t FROM @up"],
        {"src > t"},
    ),
    "shards": (
        [
            *(f"CREATE TABLE e_2026030{day} AS SELECT * FROM {source}" for day, source in ((1, "src"), (2, "t"))),
            "CREATE TABLE u AS SELECT * FROM e_20260302",
        ],
        {"src > e_*", "t > e_*", "e_* > u"},
    ),
    "a dropped shard takes only its own lineage": (
        [
            *(f"CREATE TABLE e_2026_0{month} AS SELECT * FROM {source}" for month, source in ((1, "src"), (2, "t"))),
            at(30, "DROP TABLE e_2026_01"),
        ],
        {"t > e_*"},
    ),
}


@pytest.mark.parametrize(("statements", "expected"), CASES.values(), ids=CASES)
def test_what_collapses(harvester, statements, expected):
    harvest(harvester, [*TABLES, *statements], "--store-format", "parquet")
    assert pairs(harvester) == expected


@pytest.mark.parametrize("dialect", ["postgres", "snowflake"])
def test_a_temp_tables_name_makes_no_version_and_no_job(harvester, dialect):
    """Not even if it is also a column's, a table's or a keyword, or if the load fails."""
    statements = []
    for session, (one, two) in enumerate([("qwzx", "bcdf"), ("abc", "zed"), ("v", "src"), ("temp", "id")]):
        load = (
            f"INSERT INTO t SELECT {one}.id, {one}.v + {two}.v FROM {one} JOIN {two} ON {one}.id = {two}.id "
            f"WHERE {one}.v IN (SELECT v FROM {two})"
        )
        rows = [
            {"query_text": f"CREATE TEMP TABLE {one} AS SELECT id, v FROM db.s.src"},
            {"query_text": f"CREATE TEMP TABLE {two} AS SELECT {one}.id, abs({one}.v) AS v FROM {one}"},
            {"query_text": load, "execution_status": "fail"},
            {"query_text": load},
        ]
        statements += [row | {"session_id": str(session)} for row in rows]
    harvest(harvester, [*TABLES, *statements], "--store-format", "parquet", dialect=dialect)
    assert len(harvester.list("history", "t")) == 2
    jobs = [run["job"] for run in harvester.list("runs")[2:]]
    assert jobs == [jobs[0], jobs[1], jobs[2], jobs[2]] * 4
    assert len(set(jobs)) == 3
    assert "scratch.id = scratch2.id" in {edge["expression"].lower() for edge in harvester.list("edges")}


def test_columns_keep_their_types_and_filters():
    script = (
        "CREATE TABLE stg AS SELECT id, sum(v) AS v FROM src WHERE ok GROUP BY id;"
        "INSERT INTO t (v) SELECT v FROM stg; DROP TABLE stg"
    )
    edges = analyze(script, dialect="postgres").edges
    assert {(e.source_dataset, e.source_column, e.target_column, e.subtype) for e in edges} == {
        ("src", "v", "v", "AGGREGATION"),
        ("src", "ok", None, "FILTER"),
        ("src", "id", None, "GROUP_BY"),
    }


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ([PASS_ON, "BEGIN", "DROP TABLE stg", "ROLLBACK"], {"src > stg", "stg > t"}),
        (["BEGIN", "INSERT INTO stg SELECT * FROM t", "ROLLBACK", PASS_ON, "DROP TABLE stg"], {"src > t"}),
        (
            [PASS_ON, "BEGIN", "SAVEPOINT a", "DROP TABLE stg", "ROLLBACK TO a", "COMMIT", at(3, "SELECT 1")],
            {"src > stg", "stg > t"},
        ),
        ([PASS_ON, "BEGIN", "DROP TABLE stg", "SAVEPOINT a", "ROLLBACK TO SAVEPOINT a", "COMMIT"], {"src > t"}),
        (
            [PASS_ON, "BEGIN", "SAVEPOINT a", "DROP TABLE stg", "SAVEPOINT a", "RELEASE a", "ROLLBACK TO A", "COMMIT"],
            {"src > stg", "stg > t"},
        ),
    ],
)
def test_transactions(harvester, statements, expected):
    harvest(harvester, [*TABLES, FILL, *statements], dialect="postgres")
    assert pairs(harvester) == expected


@pytest.mark.parametrize(
    ("update", "sources"),
    [
        ("UPDATE stg SET v = (SELECT max(other.v) FROM other)", {"other"}),
        ("UPDATE stg SET v = (SELECT max(other.v) FROM other) WHERE id > 5", {"src", "other"}),
        ("DO $$ BEGIN IF random() > 0.5 THEN UPDATE stg SET v = NULL; END IF; END $$", {"src"}),
    ],
)
def test_an_update_of_every_row_replaces_a_columns_sources(update, sources):
    edges = analyze([*TABLES, FILL, update, PASS_ON, "DROP TABLE stg"], dialect="postgres").edges
    assert {edge.source_dataset for edge in edges if edge.target_column == "v"} == sources


def test_a_partition_is_no_scratch_object():
    script = (
        "CREATE TABLE t (v int) PARTITION BY LIST (v); CREATE TABLE n_81f2 PARTITION OF t DEFAULT;"
        "ALTER TABLE n_81f2 RENAME TO part; INSERT INTO t SELECT v FROM src"
    )
    edges = analyze(script, dialect="postgres").edges
    assert {(edge.source_dataset, edge.target_dataset) for edge in edges} == {("src", "t"), ("t", "part")}


def test_patterns_add_and_exempt(harvester):
    Path("harvester.toml").write_text('[filters.scratch]\ninclude = ["*.work"]\nexclude = ["*.stg", "*.e_2*"]\n')
    work = ["CREATE TABLE work AS SELECT * FROM src", "CREATE TABLE e_20260301 AS SELECT * FROM work"]
    harvest(harvester, [*TABLES, FILL, PASS_ON, "DROP TABLE stg", *work])
    assert pairs(harvester) == {"stg > t", "src > e_20260301"}


def night(number):
    """An unchanged project: three loaders, a fixed staging table, an incremental model and a dated export."""
    code, day = f"{(number + 1) * 2654435761 % 2**32:08x}", f"{START + timedelta(days=number):%Y%m%d}"
    word = "".join(chr(97 + int(digit, 16)) for digit in code)
    statements = [
        f'CREATE TABLE loading."T-{word}" (id int, v int)',
        f'COPY INTO loading."T-{word}" FROM @landing',
        f'MERGE INTO src USING loading."T-{word}" ON src.id > 0 WHEN MATCHED THEN UPDATE SET v = "T-{word}".v',
        f'DROP TABLE loading."T-{word}"',
        f"CREATE TABLE fivetran_x_staging.t_{code} AS SELECT * FROM src",
        f"INSERT INTO t SELECT * FROM fivetran_x_staging.t_{code}",
        f"DROP TABLE IF EXISTS w_staging_{number}",
        f"CREATE TABLE w_staging_{number} AS SELECT id, v FROM t",
        "DROP TABLE IF EXISTS w",
        f"ALTER TABLE w_staging_{number} RENAME TO w",
        *("DROP TABLE IF EXISTS stg", FILL, PASS_ON, "DROP TABLE stg"),
        f"CREATE TEMPORARY TABLE inc__dbt_tmp{day}0217 AS SELECT id, v FROM t",
        f"DELETE FROM inc WHERE id IN (SELECT id FROM inc__dbt_tmp{day}0217)",
        f"INSERT INTO inc (id, v) SELECT id, v FROM inc__dbt_tmp{day}0217",
        f"CREATE TABLE export_{day} AS SELECT id, v FROM inc",
        f"INSERT INTO sent (n) SELECT max(export_{day}.v) FROM export_{day}",
    ]
    # Each night runs over midnight, so that a day's checkpoint falls inside a load.
    return [at(24 * number + 23.98 + step / 100, sql, session_id=str(number)) for step, sql in enumerate(statements)]


def test_sixty_nights_give_what_the_second_gave(harvester):
    def state():
        return harvester.list("edges"), versions_of(harvester), {run["job"] for run in harvester.list("runs")}

    harvest(harvester, [*TABLES, *night(0), *night(1)], "--store-format", "parquet")
    second = state()
    harvest(harvester, [one for number in range(2, 60) for one in night(number)], first=100)
    assert state() == second
    assert pairs(harvester) == {
        *("@landing > src", "src > t", "t > w", "t > inc"),
        *("inc > export_*", "export_* > sent"),
    }
    assert not any(run["gaps"] for run in harvester.list("runs"))
    suspects = harvester.list("upstream", "sent.n", "--diagnose", "--since", "2026-03-04")
    assert {row["cause"] for row in suspects}.isdisjoint({"changed_sql", "changed_schema"}), suspects


@pytest.mark.parametrize(("join", "is_changed"), [("JOIN", False), ("LEFT JOIN", True)])
def test_a_random_word_as_a_name_is_no_change_of_sql(harvester, join, is_changed):
    def load(day, name, join):
        passing = f"INSERT INTO t SELECT {name}.id, src.v FROM {name} {join} src ON {name}.id = src.id"
        steps = f"CREATE TABLE {name} AS SELECT id FROM src", passing, f"DROP TABLE {name}"
        return [at(24 * day + hour, sql) for hour, sql in enumerate(steps, 1)]

    harvest(harvester, [*TABLES, *load(0, "qwxz", "JOIN"), *load(1, "plmk", join)], "--store-format", "parquet")
    suspects = harvester.list("upstream", "t.v", "--diagnose", "--since", "2026-03-02")
    assert any(row["cause"] == "changed_sql" for row in suspects) == is_changed


HISTORY = [*TABLES, *night(0), *night(1)[:4], at(49, FILL), at(60, PASS_ON), at(72.5, "DROP TABLE stg"), at(72.6, FILL)]


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    harvester = Harvester(folder / "store")
    log = write_jsonl(folder / "log.jsonl", query_rows(HISTORY, step=timedelta(seconds=1)))
    harvester.run(log, "--dialect", "snowflake", "--source", "dw", "--store-format", "parquet")
    return harvester.answers(), versions_of(harvester)


@settings(max_examples=5)
@given(st.sets(st.integers(1, len(HISTORY) - 1), min_size=1, max_size=4), st.booleans())
def test_any_cut_gives_one_answer(tmp_path_factory, at_once, cuts, backwards):
    harvester, bounds = Harvester(tmp_path_factory.mktemp("cut") / "store"), [0, *sorted(cuts), len(HISTORY)]
    for first, end in sorted(pairwise(bounds), reverse=backwards):
        rows = query_rows(HISTORY[first:end], first=first, step=timedelta(seconds=1))
        log = write_jsonl(harvester.store.with_name(f"{first}.jsonl"), rows)
        harvester.run(log, "--dialect", "snowflake", "--source", "dw", "--store-format", "parquet")
    assert (harvester.answers(), versions_of(harvester)) == at_once


def test_erasure_has_one_line_for_each_family(harvester):
    harvest(harvester, [*TABLES, *(one for number in range(4) for one in night(number))], "--store-format", "parquet")
    holders = json.loads(cli("erasure", "src.id", "--format", "json", *harvester.options).out)
    found = [(row["dataset"].lower(), row["status"]) for row in holders if "scratch" in row["kind"]]
    assert sorted(found) == [
        ("db.fivetran_x_staging.t_*", "unchecked"),
        ("db.loading.t-jodhhjlb", "dropped"),
        ("db.s.stg", "dropped"),
        ("db.s.w_staging_*", "dropped"),
    ]
    shards = next(row for row in holders if row["dataset"] == "DB.S.EXPORT_*")
    assert (shards["status"], shards["verifications"]) == ("unchecked", [])
    assert {row["dataset"] for row in harvester.list("impact", "export_20260302.v")} == {"DB.S.SENT"}


@pytest.mark.parametrize("dialect", ["snowflake", "databricks"])
def test_versions_that_only_add_give_the_same_answers(tmp_path, monkeypatch, dialect):
    loads = [f"INSERT INTO t SELECT id, v + {'v + ' * (n % 2)}1 FROM lasting_{n // 2}" for n in range(14)]
    statements = [*TABLES, *loads[:8], "ALTER TABLE t RENAME COLUMN v TO w", *loads[8:11], "TRUNCATE TABLE t", *loads]

    def answers(name):
        harvester = Harvester(tmp_path / name)
        harvest(harvester, statements[:7], "--store-format", "parquet", dialect=dialect)
        harvest(harvester, statements[7:], dialect=dialect, first=7)
        times = [(START + timedelta(seconds=seconds)).isoformat() for seconds in (6, 8, 13, 25)]
        found = [harvester.list("edges", "--as-of", time) for time in times]
        found += [harvester.list("diff", "--from", time) for time in times]
        history = [row | {"inputs": None} for row in harvester.list("history", "t")]
        listed = sum(len(version["edge_set_ids"]) for version in versions_of(harvester))
        return listed, (found, history, harvester.answers(), harvester.list("upstream", "t"))

    many, expected = answers("whole")
    for module in (graph, versions):
        monkeypatch.setattr(module, "MOST_LISTED", 2)
    few, found = answers("added")
    assert found == expected
    assert few < many / 2


@pytest.mark.parametrize(
    ("label", "shard", "family"),
    [
        ("events_20260301", "events_*", "events_*"),
        ("events_2026_03_01_0230", "events_*", "events_*"),
        ("sales202603", "sales*", "sales*"),
        ("m_y2026m03", "m_*", "m_*"),
        ("order_20261399", "order_20261399", "order_*"),
        ("model__2012031512", "model__2012031512", "model__*"),
        ("customers-a1f0", "customers-a1f0", "customers-*"),
        ("orders_v2", "orders_v2", "orders_v2"),
    ],
)
def test_families(label, shard, family):
    assert (shard_label(label), generated_family(label)) == (shard, family)


SWAP = [
    "BEGIN",
    "CREATE TABLE m__dbt_tmp AS SELECT v FROM src",
    "ALTER TABLE IF EXISTS m RENAME TO m__dbt_backup",
    "ALTER TABLE m__dbt_tmp RENAME TO m",
    "COMMIT",
    "DROP TABLE IF EXISTS m__dbt_backup CASCADE",
]


def test_dbts_backup_of_a_table_gets_no_version(harvester):
    harvest(harvester, [*TABLES, *SWAP, *SWAP[:-1]], dialect="postgres")
    assert "src > m__dbt_backup" in pairs(harvester)
    harvest(harvester, [SWAP[-1], *SWAP], dialect="postgres", first=100)
    assert [version["dataset"] for version in versions_of(harvester)] == ["db.s.src", "db.s.t", "db.s.m"]


def test_a_backup_that_a_view_follows_has_versions(harvester):
    harvest(harvester, [*TABLES, *SWAP, "CREATE VIEW w AS SELECT v FROM m", *SWAP], dialect="postgres")
    backups = [version["dropped"] for version in versions_of(harvester) if version["dataset"].endswith("backup")]
    assert backups == [False, True]
