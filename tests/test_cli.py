"""What a user types and sees."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harvester as package
from harvester import settings
from harvester.cli.output.rows import print_csv
from harvester.sources import registry
from tests.postgres.sample import STDERR
from tests.support.product import cli, query_rows, write_jsonl

ROOT = Path(__file__).parent.parent


def test_the_demo_and_the_commands_that_it_suggests(monkeypatch):
    # It would fail if it tried to publish.
    monkeypatch.setenv("OPENLINEAGE_URL", "not an address")
    shown = cli("demo").out
    assert "shop.raw.customers.email  transformation: LOWER(email)" in shown
    suggested = re.findall(r"(?m)^  harvester (.* --store \S+)$", shown)
    assert len(suggested) == 6
    for command in suggested:
        assert "shop" in cli(*command.split()).out
    assert "nothing new" in cli("demo").err


def test_the_demo_suggests_commands_that_run_without_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    shown = subprocess.check_output([sys.executable, "-m", "harvester", "demo", "--store", "my demo"], text=True)
    suggested = shown.partition("Next:\n")[2].splitlines()[0]
    assert "mart.mailing_list" in subprocess.check_output(suggested, shell=True, text=True)


def test_init_writes_settings_that_work(tmp_path):
    cli("init")
    path = tmp_path / "harvester.toml"
    assert "exists already" in cli("init", code=2).err
    path.write_text(path.read_text().replace("/var/log/postgresql", str(STDERR)))
    (tmp_path / "elsewhere").mkdir()
    os.chdir(tmp_path / "elsewhere")
    cli("run", "--config", path)
    assert json.loads(cli("status", "--store", tmp_path / "lineage-store", "--format", "json").out)[0]["runs"] > 90


@pytest.mark.parametrize(
    "path", [*ROOT.glob("conf/*.toml"), ROOT / "harvester/cli/bundled/harvester.toml"], ids=lambda path: path.name
)
def test_example_settings_are_valid_with_every_option_switched_on(path, tmp_path, monkeypatch):
    text = re.sub(r"(?m)^# (?=\[|[\w.]+ = )", "", path.read_text())
    for name in re.findall(r'env = "(\w+)"', text):
        monkeypatch.setenv(name, "http://127.0.0.1/value")
    (tmp_path / "harvester.toml").write_text(re.sub(r'file = "[^"]+"', 'file = "harvester.toml"', text))
    sources = settings.load(None).sources
    assert [registry.settings_of(values, "").kind for values in sources.values()] == [
        values["kind"] for values in tomllib.loads(text)["sources"].values()
    ]


SOURCE = '[sources.pg]\nkind = "postgres"\npath = "log"\n'
WRONG_SETTINGS = {
    "wrokers = 2": "wrokers is not a setting\n  Did you mean 'workers'?",
    '[store]\nfromat = "delta"': "store.fromat is not a setting\n  Did you mean 'format'?",
    '[[triggers]]\ntrigger = "scheduled"\nusers = "a"': "Did you mean 'user'?",
    SOURCE + 'time_zone = "UTC"': "sources.pg: time_zone is not a setting\n  Did you mean 'timezone'?",
    SOURCE + 'timezone = "Europe/Berln"': "Europe/Berlin",
    SOURCE + 'dsn = { env = "NOT_SET" }': "NOT_SET is not set",
    SOURCE + 'dsn = { file = "gone" }': "cannot read the file",
    SOURCE + 'dns = "postgresql://u:SECRET@h"': "Did you mean 'dsn'?",
    SOURCE.replace("postgres", "postgress"): "Did you mean 'postgres'?",
    '[sources.q]\nkind = "query-log"\npath = "a"\ndialect = "snowflak"': "Did you mean 'snowflake'?",
    SOURCE + "dsn = { env = 5 }": "write a secret as",
    SOURCE + "dsn = { file = 5 }": "write a secret as",
    SOURCE.replace("log", "~no-such-user/log"): "no such home folder",
    "[check]\nsilent_hours = inf": "check.silent_hours: Input should be a finite number",
    "statement_timeout = nan": "statement_timeout: Input should be a finite number",
    "store = 'lineage'": "store must be a table",
    "[[sources]]\nkind = 'postgres'": "sources must be a table",
    "workers = -1": "workers: Input should be greater",
    "[store": "not valid TOML",
    "": "nothing to harvest",
}


@pytest.mark.parametrize(("text", "message"), WRONG_SETTINGS.items())
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "harvester.toml").write_text(text)
    told = cli("run", code=2).err
    assert message in told
    assert "SECRET" not in told


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (["edges"], "there is no store"),
        (["run", "missing.log"], "no file matches"),
        (["run", __file__], "--kind"),
        (["run", STDERR, "--since", "soon"], "--since"),
        (["run", STDERR, "--dialect", "snowflake"], "dialect is not a setting"),
        (["run", STDERR, "--config", "missing.toml"], "harvester init"),
        (["run", STDERR, "--set", "a=1", "--set", "a.b=2"], "a.KEY=VALUE"),
        (["run", STDERR, "--set", "storage_options=1"], "storage_options.KEY=VALUE"),
        (["backfill", STDERR], "--since"),
        (["edges", "--format", "dot"], "Use one of: table, json, csv."),
        (["edges", "--as-of", "01/02/2026"], "more than one meaning"),
        (["explain", "missing.sql"], "No such file"),
        (["explain", "-", "--dialect", "nope"], "unknown SQL dialect"),
    ],
)
def test_a_wrong_call_exits_2_and_makes_no_store(tmp_path, call, message):
    assert message in cli(*call, code=2).err
    assert list(tmp_path.iterdir()) == []


def test_names_stay_text(harvester, tmp_path):
    name = "=cmd|[red]\x1b[2J"
    harvester.run(
        write_jsonl(tmp_path / "log.jsonl", query_rows([f'CREATE TABLE t AS SELECT x AS "{name}" FROM a'])),
        "--dialect",
        "postgres",
    )
    assert harvester.list("edges")[0]["target_column"] == name
    (row,) = csv.DictReader(io.StringIO(cli("edges", "--format", "csv", *harvester.options).out))
    assert row["target_column"] == "'" + name
    assert "=cmd|[red] [2J" in cli("edges", *harvester.options).out


@given(st.lists(st.tuples(st.text(), st.none() | st.text('=+-@\t\r\n",x')), max_size=5))
def test_any_text_stays_in_its_csv_cell_and_is_no_formula(rows):
    with redirect_stdout(io.StringIO()) as out:
        print_csv(rows, ["a", "b"])
    _, *read = csv.reader(io.StringIO(out.getvalue(), newline=""))
    assert read == [[re.sub(r"^(?=[=+@\t\r-])", "'", cell or "") for cell in row] for row in rows]


def test_other_values_go_into_csv_as_into_json(capsys):
    print_csv([(True, -1, datetime(2026, 3, 1, tzinfo=UTC), ["a"]), (1, None, None, [])], "abcd")
    assert capsys.readouterr().out == 'a,b,c,d\ntrue,-1,2026-03-01T00:00:00Z,"[""a""]"\n1,,,[]\n'


def test_explain(tmp_path):
    (tmp_path / "tables.json").write_text('{"a": ["x", "y"]}')
    script = (
        "CREATE TABLE t AS SELECT * EXCLUDE y, md5(y) AS h FROM a WHERE y > 424242;\r\nINSERT INTO u SELECT * FROM b"
    )
    shown = cli("explain", "-", "--dialect", "snowflake", "--tables", "tables.json", stdin=script.encode("utf-16")).out
    assert shown.splitlines() == [
        "T",
        "├── H",
        "│   └── A.Y  transformation, masked: MD5(y)",
        "├── X",
        "│   └── A.X  identity",
        "└── (all rows)",
        "    └── A.Y  filter: y > ?",
        "U",
        "└── (all rows)",
        "    └── B  table only",
        "gap: unknown_columns: B",
        "gap: unknown_columns: U",
    ]
    assert "It reads:\n  a.x" in cli("explain", "-", stdin=b"SELECT x FROM a").out


def test_an_edge_keeps_the_path_into_a_column():
    for dialect, access in (
        ("snowflake", "x:owner.name"),
        ("postgres", "x -> 'owner' ->> 'name'"),
        ("databricks", "x.owner.name"),
    ):
        (edge,) = package.analyze(f"CREATE TABLE t AS SELECT {access} AS n FROM a", dialect=dialect).edges
        assert edge.source_column.lower() == "x"
        assert re.search("owner.*name", edge.expression)


def test_a_terminal_gets_a_progress_bar_and_a_scheduler_plain_lines():
    command = [sys.executable, "-m", "harvester", "run", STDERR, "--store"]
    plain = subprocess.run([*command, "plain"], capture_output=True, text=True, check=True)
    assert (plain.stdout, "\x1b" in plain.stderr, "postgres: replaying" in plain.stderr) == ("", False, True)
    leader, follower = pty.openpty()
    with subprocess.Popen([*command, "bar"], stderr=follower, env=os.environ | {"TERM": "xterm"}):
        os.close(follower)
        shown = b""
        while b"Store:" not in shown:
            shown += os.read(leader, 4096)
    os.close(leader)
    assert "━" in shown.decode()


def test_keeping_more_days_than_there_have_been_expires_nothing(harvester):
    harvester.run(STDERR)
    assert "; 0 runs before" in cli("maintain", "--keep-days", 10**9, *harvester.options).out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["status", "events"], ids=["short", "long"])
def test_output_to_a_full_disk_fails_with_one_line(harvester, command):
    harvester.run(STDERR)
    with Path("/dev/full").open("wb") as full:
        call = [sys.executable, "-m", "harvester", command, *harvester.options]
        done = subprocess.run(call, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "error: No space left on device\n")


def test_help_cuts_no_summary_short_and_every_command_has_its_own():
    commands = cli("--help").out.partition("Commands:\n")[2].splitlines()
    assert [line for line in commands if line.endswith("...")] == []
    for name, summary in (line.split(maxsplit=1) for line in commands):
        assert summary in " ".join(cli(name, "--help").out.split())


def test_help_imports_nothing_heavy():
    program = "import sys, harvester.cli; print({'sqlglot', 'pyarrow', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
