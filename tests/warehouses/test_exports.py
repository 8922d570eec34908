"""Exports as the vendors write them by default, damaged ones, and ones that grow."""

import csv
import io
import json
import re
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester import files, run
from harvester.replay.runner import ExecutionRunner
from harvester.sources.times import SECOND, Clock
from harvester_connectors.tabular.chunks import ChunkedFile
from harvester_connectors.tabular.csv_rows import escaping_of, read_csv
from harvester_connectors.tabular.json_rows import read_json
from harvester_connectors.tabular.layout import Layout
from harvester_connectors.warehouse.groups import Groups
from harvester_connectors.warehouse.views import SystemView
from tests.support.product import Harvester
from tests.warehouses import histories
from tests.warehouses.exports import cell, edges, export
from tests.warehouses.histories import NIGHTS, table, written


def as_snowflake(fields):
    return ",".join(re.sub(r"[\\,\n]", r"\\\g<0>", field) for field in fields) + "\n"


def as_spark(fields):
    quoted = ('"' + re.sub(r'[\\"]', r"\\\g<0>", one) + '"' if re.search(r'[",\n]', one) else one for one in fields)
    return ",".join(quoted) + "\n"


def as_standard(fields):
    csv.writer(text := io.StringIO()).writerow(fields)
    return text.getvalue()


@settings(max_examples=60)
@given(
    st.lists(st.text('ab ,"\n', max_size=8).map(lambda text: f"x{text}x"), min_size=1, max_size=4),
    st.sampled_from([as_snowflake, as_spark, as_standard]),
)
def test_each_way_of_escaping_is_told_and_read(texts, write):
    texts = ['say "a", \\d', *texts]
    data = "".join(map(write, [("id", "text", "more"), *(("1", text, "end") for text in texts)])).encode()
    layout = Layout({"id": ["id"], "text": ["text"]}, "id", "")
    escaping = escaping_of("f", lambda: files.from_bytes(data), layout)
    assert [row.values["text"] for row in read_csv("f", files.from_bytes(data), layout, escaping)] == texts


@pytest.mark.parametrize(("kind", "write", "null"), [("snowflake", as_snowflake, "\\N"), ("databricks", as_spark, "")])
def test_a_vendors_default_csv_gives_the_same_lineage(tmp_path, kind, write, null):
    (tmp_path / "csv").mkdir()
    for name, rows in NIGHTS[kind]().items():
        columns = [*dict.fromkeys(column for row in rows for column in row)]
        cells = ([null if row.get(c) is None else str(cell(row[c], kind)) for c in columns] for row in rows)
        (tmp_path / f"csv/{name}.csv").write_text("".join(map(write, [columns, *cells])))
    export(tmp_path / "json", NIGHTS[kind](), kind)
    found, expected = Harvester(tmp_path / "found"), Harvester(tmp_path / "expected")
    found.run("csv", "--kind", kind)
    expected.run("json", "--kind", kind)
    assert edges(found) == edges(expected)
    assert not found.list("status")[0]["gaps"]


def load(history, target, **more):
    sql = f"INSERT INTO db.s.{target} SELECT * FROM db.s.a"
    if isinstance(history, histories.SnowflakeHistory):
        history.add(sql, [table("A", "X")], [written(target.upper(), C="A.X")], **more)
    else:
        history.add(sql, ("a", target, "x", "c"), **more)


def test_a_damaged_file_costs_only_its_own_day(harvester, tmp_path):
    history = histories.SnowflakeHistory()
    load(history, "t")
    folder = export(tmp_path / "export", history, "snowflake", "csv")
    damaged = folder / "query_history_20260228.csv.gz"
    damaged.write_bytes((folder / "query_history_0_0_0.csv.gz").read_bytes()[:12] + b"\xff" * 40)
    for _ in range(2):
        assert damaged.name in harvester.run(folder, "--kind", "snowflake", code=1).err
        assert edges(harvester) == {"t.c <- a.x TRANSFORMATION reported"}
    damaged.unlink()
    harvester.run(folder, "--kind", "snowflake")


@pytest.mark.parametrize("form", ["appended", "a new file"])
@pytest.mark.parametrize("kind", ["snowflake", "databricks"])
def test_only_the_statements_with_new_rows_are_read(harvester, tmp_path, monkeypatch, kind, form):
    """The lineage of a long statement comes late, among new statements."""
    monkeypatch.setattr("harvester_connectors.warehouse.export.ROWS_A_BLOCK", 2)
    history = {"snowflake": histories.SnowflakeHistory, "databricks": histories.DatabricksHistory}[kind]()
    for number in range(40):
        load(history, f"t{number % 3}")
    load(history, "long", lasts=timedelta(hours=6))
    load(history, "last")
    statements = "query_history" if kind == "snowflake" else "history"
    cut = {name: 41 if name == statements else 40 for name in history}
    folder = export(tmp_path / "export", {name: rows[: cut[name]] for name, rows in history.items()}, kind)
    harvester.run(folder, "--kind", kind)
    for path in export(tmp_path / "new", {name: rows[cut[name] :] for name, rows in history.items()}, kind).iterdir():
        with (folder / (path.name if form == "appended" else f"{path.stem}_2.jsonl")).open("a") as file:
            file.write(path.read_text())
    summary = harvester_run(folder, kind, harvester.store)
    assert 2 <= summary.read <= 6
    whole = Harvester(tmp_path / "whole")
    whole.run(folder, "--kind", kind)
    assert harvester.answers() == whole.answers()
    assert "long.c <- a.x TRANSFORMATION reported" in edges(harvester)
    (folder / f"{statements}.jsonl").touch()
    assert harvester_run(folder, kind, harvester.store).read == 0


def test_a_session_s_variable_slows_only_the_statements_that_name_it(harvester, tmp_path, monkeypatch):
    history, slow, run_slowly = histories.SnowflakeHistory(), [], ExecutionRunner.run
    monkeypatch.setattr(ExecutionRunner, "run", lambda runner: slow.append(runner.execution.sql) or run_slowly(runner))
    for source in "bd":
        history.add(f"SET v = (SELECT max(p) FROM db.s.{source})")
        for _ in range(10):
            load(history, "t")
            history.add("INSERT INTO db.s.u (c) SELECT $v")
    harvester.run(export(tmp_path / "export", history, "snowflake"), "--kind", "snowflake")
    assert sum("db.s.t" in sql for sql in slow) <= 3
    assert {edge.split()[2] for edge in edges(harvester) if edge.startswith("u.c")} == {"b.p", "d.p"}


def harvester_run(folder, kind, store):
    (summary,) = run(folder, kind=kind, store=str(store)).sources.values()
    return summary


CELLS = st.none() | st.integers() | st.text(max_size=3) | st.lists(st.integers(), max_size=2)
KEYS = st.sampled_from(["query_id", "QUERY_ID", "Query Text", "query_text", "objects", "other", 'odd"key'])


LINES = st.dictionaries(KEYS, CELLS).map(json.dumps) | st.sampled_from(["", "{", "[1]", '{"query_id": NaN}'])


@given(st.lists(LINES, max_size=8), st.integers(1, 4))
def test_reading_in_chunks_changes_no_row(tmp_path_factory, lines, size):
    path = tmp_path_factory.getbasetemp() / "chunks.jsonl"
    path.write_text("\n".join(['{"query_id": 1, "objects": [], "other": 2}', *lines]))
    layout = Layout({name: [name] for name in ("query_id", "query_text", "objects")}, "query_id", "")
    expected = [*read_json("a", files.from_bytes(path.read_bytes()), layout)]
    paths = files.Paths([str(path)], {})
    chunked = ChunkedFile(paths, paths.list()[0], layout, "utf-8", undecoded=["objects"])
    chunks = [*chunked.read(size)]

    def given_cells(values):
        decoded = {name: json.loads(one) if isinstance(one, bytes) else one for name, one in values.items()}
        return {name: one for name, one in decoded.items() if one is not None}

    assert [
        (line, given_cells({name: column[position] for name, column in chunk.columns.items()}))
        for chunk in chunks
        for position, line in enumerate(chunk.lines)
    ] == [(row.line, given_cells(row.values)) for row in expected if not row.problem]
    assert [one for chunk in chunks for one in chunk.problems] == [(r.line, r.problem) for r in expected if r.problem]
    assert [chunk.lines for chunk in chunked.read(size, {len(chunks) - 1})] == [chunks[-1].lines]


TIMES = st.builds(
    "{}{}{}{}{}".format,
    st.sampled_from(["2026-03-01", "2026-02-30", "1969-12-31", "1970-01-01", "3000-01-01"]),
    st.sampled_from([" 10:00:00", "T23:59:59", " 10:00", "T10", " 24:00:00", " 23:59:60", ""]),
    st.sampled_from(["", ".1", ".123", ".123456", ".123456789"]),
    st.sampled_from(["", " "]),
    st.sampled_from(["Z", "+0000", "-08:00", "+0530", "-03", "+2400", "UTC", ""]),
)


@settings(max_examples=500)
@given(TIMES)
def test_a_column_of_times_is_read_as_each_would_be(text):
    clock = Clock("Europe/Berlin")
    times = clock.read_usual([None, "2026-03-01 10:00:00.000 -0800", text])
    assert times is None or times == [None, 1772388000 * SECOND, clock.read(text)]


@given(st.lists(st.tuples(st.sampled_from("abcdefg"), st.booleans()), max_size=200), st.booleans())
def test_a_join_on_disk_keeps_every_row_in_its_order(keys, moves):
    views = SystemView("left", ("id",)), SystemView("right", ("id",))
    moved = {"a": "f", "g": "b"} if moves else {}
    with pytest.MonkeyPatch.context() as patch, closing(Groups()) as groups:
        patch.setattr("harvester_connectors.warehouse.groups.BYTES_A_RUN", 100)
        patch.setattr("harvester_connectors.warehouse.groups._SAMPLE", 3)
        patch.setattr("harvester_connectors.warehouse.groups.ROWS_A_MERGE", 5)
        for side, view in enumerate(views):
            rows = (view.row_type(line=n, id=key) for n, (key, where) in enumerate(keys) if where == side)
            groups.add(view, rows, lambda row: row.id)
        groups.move(moved)
        found = [(key, *([row.line for row in rows] for rows in both)) for key, both in groups.joined(*views)]
    placed = [(moved.get(key, key), side) for key, side in keys]
    assert found == [
        (key, *([n for n, one in enumerate(placed) if one == (key, side)] for side in (0, 1)))
        for key in sorted({key for key, _ in placed})
    ]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_temporary_disk_is_named_and_the_next_harvest_reads_all(harvester, tmp_path):
    folder = export(tmp_path / "export", NIGHTS["snowflake"](), "snowflake")
    with pytest.MonkeyPatch.context() as patch, Path("/dev/full").open("w+b") as full:
        patch.setattr("harvester_connectors.warehouse.groups.SpooledTemporaryFile", lambda _: full)
        assert "point TMPDIR at a larger disk" in harvester.run(folder, code=1).err
    harvester.run(folder)
    (whole := Harvester(tmp_path / "whole")).run(folder)
    assert edges(harvester) == edges(whole) != set()


def test_a_broken_list_of_objects_leaves_the_statement_its_text(harvester, tmp_path):
    history = histories.SnowflakeHistory()
    history.add("INSERT INTO db.s.t (c) SELECT x FROM db.s.a", [table("A", "X")], [written("T", C="A.X")])
    history["access_history"][0]["objects_modified"] = '[{"objectName": "DB'
    harvester.run(export(tmp_path / "export", history, "snowflake"), "--kind", "snowflake")
    assert edges(harvester) == {"t.c <- a.x IDENTITY parsed"}
    assert "unreadable_record" in {gap["cause"] for gap in harvester.list("status")[0]["gaps"]}
