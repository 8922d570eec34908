"""Damaged logs: no crash, no hang, and no planted secret in the store, the events or the messages."""

import csv
import io
import json
import random
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester.errors import SourceError
from harvester.sources import Window, registry
from tests.support.product import Harvester, cli, query_rows

pytestmark = pytest.mark.usefixtures("no_workers")

SECRET = "hunter2"
TIME = "2026-03-01 10:00:{:02}.000 UTC"
STATEMENTS = [
    f"CREATE ROLE etl PASSWORD '{SECRET}'",
    f"INSERT INTO t (c) SELECT x FROM a WHERE y = '{SECRET}'",
    f"UPDATE t SET c = $${SECRET}$$ /* {SECRET} */\nWHERE c <> E'\\'{SECRET}' -- {SECRET}",
    "SELECT x FROM a WHERE y = $1",
]
RECORDS = [
    *(("LOG", f"statement: {sql}", None, None) for sql in STATEMENTS[:3]),
    ("ERROR", f'invalid input syntax: "{SECRET}"', f"Key (c)=({SECRET}) exists.", STATEMENTS[2]),
    ("LOG", f"execute <unnamed>: {STATEMENTS[3]}", f"parameters: $1 = '{SECRET}'", None),
    ("LOG", f'AUDIT: SESSION,1,1,WRITE,INSERT,,,"{STATEMENTS[1]}",{SECRET}', None, None),
    ("LOG", "duration: 1.5 ms", None, None),
]
ROWS = query_rows([*STATEMENTS, {"query_text": "SELECT y FROM b", "error_message": SECRET, "query_tag": SECRET}])
TABLE = {"objectDomain": "Table", "objectName": "DB.S.A", "columns": [{"columnId": 1, "columnName": "X"}]}
ACCESS = {"query_id": "q1", "query_start_time": TIME.format(0), "direct_objects_accessed": [TABLE]} | {
    "objects_modified": [{"locations": [f"s3://bucket/out?signature={SECRET}"]}],
    "object_modified_by_ddl": TABLE | {"operationType": "CREATE", "properties": {"columns": {"X": {"objectId": 1}}}},
}
EVENT = {"event_time": TIME.format(0), "workspace_id": "1", "source_table_full_name": "db.s.a", "entity_id": "7"} | {
    "target_path": f"s3://bucket/out?signature={SECRET}",
    "entity_metadata": {"job_info": {"job_id": "7"}},
}


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def stderr():
    for second, (severity, *texts) in enumerate(RECORDS):
        for label, text in zip((severity, "DETAIL", "STATEMENT"), texts, strict=True):
            if text:
                yield f"{TIME.format(second)} [7] etl@db {label}:  {text}".replace("\n", "\n\t") + "\n"


KEYS = ("error_severity", "message", "detail", "statement")
COLUMNS = [*ROWS[-1]]
LOGS = {
    ("postgres", "postgresql.log"): "".join(stderr()),
    ("postgres", "postgresql.json"): as_jsonl(
        {"timestamp": TIME.format(n), "pid": 7, **dict(zip(KEYS, record, strict=True))}
        for n, record in enumerate(RECORDS)
    ),
    ("postgres", "postgresql.csv"): as_csv(
        [TIME.format(n), "etl", "db", 7, "", "69a40e20.7", *[""] * 5, level, 0, text, detail, *[""] * 4, sql, *[""] * 6]
        for n, (level, text, detail, sql) in enumerate(RECORDS)
    ),
    ("query-log", "queries.jsonl"): as_jsonl(ROWS),
    ("query-log", "queries.json"): json.dumps(ROWS, indent=1),
    ("query-log", "queries.csv"): as_csv([COLUMNS, *([*map(row.get, COLUMNS)] for row in ROWS)]),
    ("snowflake", "query_history.jsonl"): as_jsonl(ROWS),
    ("snowflake", "access_history.jsonl"): as_jsonl([ACCESS] * 3),
    ("databricks", "table_lineage.jsonl"): as_jsonl([EVENT] * 3),
}
PIECES = [
    *(bytes([byte]) for byte in b"\"',;\n\r\t\\{}[]\0\xff 0.-"),
    *(b"\\ud800", b"null", b"true", b"[]", b"{}", b"1e999", b"9" * 30, b"9" * 5000, b"[" * 3000, b"\xef\xbb\xbf"),
    *("²".encode(), "٣".encode(), b"LOG:  ", b"/*", b"//"),
]
_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|\w+|.', re.DOTALL)

source_type = cache(registry.source_type)
each_log = pytest.mark.parametrize(("kind", "name"), LOGS)


def scrambled(data, pick):
    tokens = _TOKEN.findall(data) if pick.random() < 0.5 else re.findall(rb"\w+|\W", data)
    for _ in range(pick.randint(1, 6)):
        start = pick.randrange(len(tokens))
        tokens[start : start + pick.choice((0, 1, 1, 1, 9))] = [pick.choice(pick.choice((PIECES, tokens)))]
    return b"".join(tokens)


def torn(data, pick):
    """As a crash, a rotation or a copy tears a log: it starts anywhere, and lines are cut short, lost or repeated."""
    lines = data[pick.choice((0, pick.randrange(len(data) // 2))) :].splitlines(keepends=True)
    for _ in range(pick.randint(1, 3)):
        at = pick.randrange(len(lines))
        cut = pick.randrange(len(lines[at]) + 1)
        lines[at] = pick.choice((b"", lines[at][:cut] + b"\n", lines[at][:cut], pick.choice(lines) + lines[at]))
    return b"".join(lines)


def read(kind, name, data):
    Path(name).write_bytes(data)
    source = source_type(kind)(source_type(kind).settings_type(kind=kind, path=name), None)
    with suppress(SourceError):
        for part in source.slices(Window()):
            for batch in source.read(part):
                batch.validate(full=True)
    source.cursor()


@each_log
@settings(max_examples=100)
@given(seed=st.integers())
def test_any_damage_is_read_or_refused(kind, name, seed):
    read(kind, name, scrambled(LOGS[kind, name].encode(), random.Random(seed)))


@each_log
def test_a_long_run_of_one_piece_does_not_hang(kind, name):
    """What is quadratic in these would take many minutes."""
    data = LOGS[kind, name].encode()
    for piece in (b'"', b'\\"', b"[", b"{", b" ", b",", b"/*", b"9", b"a@", b"execute "):
        for at in (0, data.index(b"\n") + 1, data.index(b"2026") + 28, len(data) // 2):
            read(kind, name, data[:at] + piece * 100_000 + data[at:])


@each_log
def test_no_tear_lets_a_secret_out(tmp_path, kind, name):
    harvester, pick = Harvester(tmp_path / "store"), random.Random(name)
    data = LOGS[kind, name].encode()
    for number in range(40):
        Path(f"logs/{number}").mkdir(parents=True)
        own = re.sub(rb"2026-03-01", b"2026-03-%02d" % (number % 28 + 1), data).replace(b"10:00", b"10:%02d" % number)
        Path(f"logs/{number}/{name}").write_bytes(torn(own, pick) if number else own)
    dialect = ("--dialect", "postgres") * (kind == "query-log")
    told = harvester.run("logs", "--kind", kind, *dialect, code=ANY).err
    assert "unexpected" not in told
    assert harvester.list("runs")
    shown = [told, harvester.contents(), *(cli(command, *harvester.options).out for command in ("events", "status"))]
    assert re.findall(f".{{0,80}}{SECRET}", "\n".join(shown)) == []
