"""JSON Lines that are converted a column at a time give what they give a row at a time."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester_connectors.query_log import bulk
from harvester_connectors.query_log.cursor import Cursor
from harvester_connectors.query_log.executions import Converter
from harvester_connectors.query_log.log_file import LogFile
from tests.query_log.test_growth import read

TIMES = ["2026-01-05T10:00:00Z", "2026-01-05 10:00:01.5 +01:00", "2026-01-05 10:00:02", 1767607203]
ORDINARY = st.fixed_dictionaries(
    {"query_text": st.sampled_from(["SELECT 1", "SELECT a FROM t"]), "start_time": st.sampled_from(TIMES)},
    optional={
        "query_id": st.sampled_from(["q1", "q2", " q1", 7, "7.0", None]),
        "end_time": st.sampled_from([*TIMES, None]),
        "Session ID": st.sampled_from(["1", 1, 1.0, True, "NULL"]),
        "user": st.sampled_from(["etl", " NA ", ""]),
        "schema": st.sampled_from(["s", "\\N", None]),
        "status": st.sampled_from(["ok", "FAILED_WITH_ERROR", True, None]),
        "error": st.sampled_from(["0", "boom", {"code": 1}, None]),
        "labels": st.sampled_from([["a"], {}, "nightly"]),
        "rows_written": st.sampled_from([3, "1,000", -1]),
        "ignored": st.just({"a": [1]}),
    },
)
ODD = st.sampled_from(
    [
        *({"query_text": value} for value in (None, "NULL", 5)),
        *({"start_time": value} for value in (None, "", "never", "13/01/2026 10:00")),
        *({"status": value} for value in ("running", "odd")),
        {"end_time": "NULL"},
        {"aborted": 1},
        {"user_name": "likelier"},
    ]
)
LINES = st.one_of(
    ORDINARY.map(json.dumps),
    st.builds(lambda row, odd: json.dumps(row | odd), ORDINARY, ODD),
    st.sampled_from(["", "{", "[]"]),
)


@settings(max_examples=150)
@given(st.lists(ORDINARY.map(json.dumps), min_size=1, max_size=6), st.lists(LINES, max_size=6), st.integers(0, 600))
def test_columns_give_the_executions_and_the_bookmark_of_rows(tmp_path_factory, first, rest, excerpt_size):
    path, text = tmp_path_factory.getbasetemp() / "bulk.jsonl", "\n".join([*first, *rest])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "_BYTES_AN_EXCERPT", excerpt_size)
        in_bulk, bulk_cursor = read(path, text)
        patch.setattr(LogFile, "is_plain", False)
        by_row, row_cursor = read(path, text)
    assert in_bulk == by_row
    assert files_in(bulk_cursor) == files_in(row_cursor)


def files_in(cursor):
    return msgspec.msgpack.decode(cursor, type=Cursor).files


def test_ordinary_rows_are_not_converted_one_by_one(tmp_path, monkeypatch):
    monkeypatch.delattr(Converter, "convert")
    rows = [{"query_id": f"q{number}", "sql": "SELECT 1", "start": time} for number, time in enumerate(TIMES)]
    found, _ = read(tmp_path / "log.jsonl", "\n".join(map(json.dumps, rows)))
    assert [(one.id, one.line) for one in found] == [("q0", 1), ("q1", 2), ("q2", 3), ("q3", 4)]
