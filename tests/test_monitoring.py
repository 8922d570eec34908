"""The report, the JSON log lines and the metrics. Metrics are read with Prometheus's own parser."""

import gzip
import json
import logging
import random
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import harvester
from harvester.ingest.masking import BatchMasker
from harvester.progress import Progress, Reporter
from harvester.settings import load
from harvester.web.server import application
from tests.publish.stand_ins.server import Recorder
from tests.questions.projects import target
from tests.support.product import START, cli, query_rows, write_jsonl
from tests.warehouses.exports import export
from tests.warehouses.histories import SnowflakeHistory

STATEMENTS = ["INSERT INTO t (x) SELECT x FROM a WHERE y = 'hunter2'", *["INSERT INTO u SELECT * FROM b"] * 2]
SETTINGS = """
store = { format = "parquet" }
sources.shop = { kind = "query-log", dialect = "postgres", path = "log.jsonl" }
destinations.archive = { kind = "files", path = "events" }
"""


@pytest.fixture(autouse=True)
def _site(tmp_path):
    write_jsonl(tmp_path / "log.jsonl", query_rows(STATEMENTS))
    Path("harvester.toml").write_text(SETTINGS)


def configure(line):
    Path("harvester.toml").write_text(f"{SETTINGS}{line}\n")


def report(*args, code=0):
    return json.loads(cli(*args, "--format", "json", code=code).out)


def gauges(text):
    families = [*text_string_to_metric_families(text)]
    assert all(family.type == "gauge" and family.documentation for family in families)
    samples = [sample for family in families for sample in family.samples]
    return {(one.name.removeprefix("harvester_"), *sorted(one.labels.values())): one.value for one in samples}


@pytest.mark.parametrize("command", [["run"], ["backfill", "--since", "2026-01-01"]], ids=["run", "backfill"])
def test_the_report_has_counts_gaps_lag_and_deliveries(command):
    found = report(*command)
    shop, archive = found["sources"]["shop"], found["destinations"]["archive"]
    assert found["failed"] == []
    assert [shop[name] for name in ("read", "new", "runs", "runs_with_gaps", "stored_runs")] == [3, 3, 3, 2, 3]
    assert (shop["stored_gaps"], shop["warehouse_seconds"]) == ({"unknown_columns": 2}, 0)
    assert shop["last_run_at"] == "2026-03-01T00:02:00Z"
    assert shop["lag_seconds"] == pytest.approx((datetime.now(UTC) - START).total_seconds() - 120, abs=100)
    assert (archive["sent"], archive["behind"], archive["error"]) == (6, False, None)

    again = report(*command)
    assert [again["sources"]["shop"][name] for name in ("runs", "stored_runs")] == [0, 3]
    assert again["destinations"]["archive"]["sent"] == 0


def test_a_run_that_is_dated_in_the_future_is_reported_and_hides_neither_lag_nor_silence(tmp_path):
    stray = {"query_text": STATEMENTS[0], "start_time": "2099-01-01T00:00:00Z"}
    write_jsonl(tmp_path / "log.jsonl", query_rows([*STATEMENTS, stray]))
    shop = report("run")["sources"]["shop"]
    assert shop["last_run_at"] == "2026-03-01T00:02:00Z"
    assert "dated in the future, up to 2099-01-01" in shop["notices"][0]
    assert [row["check"] for row in report("check", code=1) if not row["passed"]] == ["silence"]
    assert "history from 2026-03-01 to 2026-03-01," in cli("impact", "a.x", "--fail-on-impact", code=1).err


def test_a_failure_is_in_the_report_and_the_metrics_and_a_rebuild_does_not_hide_it():
    cli("run")
    Path("log.jsonl").unlink()
    found = report("run", "--metrics", "harvester.prom", code=1)
    assert found["failed"] == ["shop"]
    assert "no file matches" in found["sources"]["shop"]["errors"][0]
    cli("rebuild", "--metrics", "harvester.prom")
    written = gauges(Path("harvester.prom").read_text())
    assert written["harvest_errors", "shop"] == 1
    assert 0 < written["harvest_success_timestamp_seconds", "shop"] <= written["harvest_timestamp_seconds", "shop"]


def test_a_backfill_does_not_hide_that_the_nightly_run_has_never_worked():
    assert report("backfill", "--since", "2026-01-01")["sources"]["shop"]["last_success"] is None


def test_a_source_that_needs_no_runs_is_not_silent_without_them():
    target("target", {"t": "select x from db.s.a"})
    configure('sources.dbt = { kind = "dbt", path = "target" }')
    write_jsonl(Path("log.jsonl"), query_rows(["BEGIN"]))
    cli("run", "--metrics", "harvester.prom")
    written = gauges(Path("harvester.prom").read_text())
    assert {key[1]: value for key, value in written.items() if key[0].startswith("source_last_run")} == {"shop": 0}


def test_a_source_that_never_worked_has_no_lag_and_no_success():
    Path("log.jsonl").unlink()
    assert report("run", "--metrics", "harvester.prom", code=1)["sources"]["shop"]["lag_seconds"] is None
    written = gauges(Path("harvester.prom").read_text())
    assert written["harvest_success_timestamp_seconds", "shop"] == 0
    assert ("source_lag_seconds", "shop") not in written


def test_publish_reports_each_delivery_and_a_dry_run_lists_changes():
    cli("run")
    server = Recorder()
    server.close()
    configure(f'destinations.down = {{ kind = "openlineage", url = "{server.url}", retries = 0 }}')
    assert [row["change"] for row in report("publish", "--dry-run")] == ["send"]
    found = report("publish", "--metrics", "harvester.prom", code=1)
    assert (found["failed"], found["sources"]) == (["down"], {})
    assert {name: one["behind"] for name, one in found["destinations"].items()} == {"archive": False, "down": True}
    written = gauges(Path("harvester.prom").read_text())
    assert (written["delivery_failed", "down"], written["delivery_failed", "archive"]) == (1, 0)

    configure("")
    cli("publish", "--metrics", "harvester.prom")
    assert ("delivery_failed", "down") not in gauges(Path("harvester.prom").read_text())


def test_the_file_and_the_server_give_the_figures_of_the_report():
    shop = report("run", "--metrics", "harvester.prom")["sources"]["shop"]
    written = gauges(Path("harvester.prom").read_text())
    assert (written["harvest_new_runs", "shop"], written["source_gaps", "shop", "unknown_columns"]) == (3, 2)
    assert written["harvest_duration_seconds", "shop"] == shop["seconds"]
    assert written["source_last_run_timestamp_seconds", "shop"] == START.timestamp() + 120
    assert written["delivery_sent_items", "archive"] == 6

    configure('web.token = "0123456789abcdef"')
    client = TestClient(application(load(None)), base_url="http://localhost")
    assert client.get("/metrics").status_code == 401
    reply = client.get("/metrics", headers={"Authorization": "Bearer 0123456789abcdef"})
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    served, lag = gauges(reply.text), ("source_lag_seconds", "shop")
    assert served.pop(lag) >= written.pop(lag)
    assert served == written


def test_the_docs_list_every_metric_and_field():
    found = report("run", "--metrics", "harvester.prom")
    docs = (Path(__file__).parents[1] / "docs/monitoring.md").read_text()
    names = [f"harvester_{name}" for name, *_ in gauges(Path("harvester.prom").read_text())]
    names += [*found, *found["sources"]["shop"], *found["destinations"]["archive"]]
    assert [name for name in names if f"`{name}`" not in docs] == []


def test_metrics_that_cannot_be_written_fail_the_command_after_its_work():
    done = cli("run", "--format", "json", "--metrics", "absent/harvester.prom", code=1)
    assert "could not be written to absent/harvester.prom: No such file" in done.err
    assert json.loads(done.out)["destinations"]["archive"]["sent"] == 6


def test_every_message_is_one_line_of_json():
    configure('sources.gone = { kind = "postgres", path = "absent" }')
    err = cli("run", "--log-format", "json", code=1).err
    lines = [*map(json.loads, err.splitlines())]
    assert all(datetime.fromisoformat(line["time"]).tzinfo and line["message"] for line in lines)
    assert [line["stage"] for line in lines if line["event"] == "progress"] == ["reading", "replaying"]
    harvested = {line["source"]: (line["level"], line["runs"]) for line in lines if line["event"] == "harvested"}
    assert harvested == {"shop": ("info", 3), "gone": ("error", 0)}
    assert [line["sent"] for line in lines if line["event"] == "delivered"] == [6]
    assert (lines[-1]["level"], lines[-1]["failed"]) == ("error", ["gone"])
    assert "hunter2" not in err
    assert cli("status", "--store", "absent", code=2).err.startswith("error: ")


def test_the_variable_chooses_json_for_errors_and_their_frames_too(monkeypatch):
    monkeypatch.setenv("HARVESTER_LOG_FORMAT", "json")
    line = json.loads(cli("maintain", code=2).err)
    assert (line["event"], line["exit_code"], line["message"][:17]) == ("failed", 2, "there is no store")
    assert "harvester run" in line["fix"]

    monkeypatch.setattr("harvester.api.run_source", lambda *_, **__: {}["hunter2"])
    monkeypatch.setattr(logging.root, "handlers", [])
    frames, failure = map(json.loads, cli("run", code=1).err.splitlines())
    assert (frames["level"], frames["message"][:32]) == ("error", "Frames of an unexpected KeyError")
    assert "hunter2" not in str([frames, failure])


class Steps(Reporter, Progress):
    """Records the steps in which the reading advances."""

    def progress(self, source):
        return nullcontext(self)

    def begin(self, stage, total):
        self.stage = stage
        if stage == "reading":
            self.total, self.steps = total, []

    def advance(self, amount):
        if self.stage == "reading" and amount:
            self.steps.append(amount)


@pytest.mark.parametrize("name", ["large.jsonl", "large.jsonl.gz", "large.parquet"])
def test_progress_moves_within_one_file(tmp_path, name):
    noise = random.Random(0)
    rows = query_rows({"query_text": f"SELECT '{noise.randbytes(100_000).hex()}'"} for _ in range(40))
    file = write_jsonl(tmp_path / name, rows)
    if name.endswith(".gz"):
        file.write_bytes(gzip.compress(file.read_bytes(), compresslevel=1))
    elif name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=5)
    harvester.run(file, dialect="postgres", reporter=(seen := Steps()), publish=False)
    assert sum(seen.steps) == seen.total == file.stat().st_size
    assert max(seen.steps) < seen.total / 3


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet", "Cloud SQL"])
def test_progress_goes_on_while_a_file_that_was_read_whole_is_masked(tmp_path, monkeypatch, form):
    noise = random.Random(0)
    texts = [f"SELECT '{noise.randbytes(2000).hex()}'" for _ in range(2000)]
    if form == "Cloud SQL":
        monkeypatch.setattr("harvester_connectors.postgres.log_reader._ROWS_A_BATCH", 100)
        monkeypatch.setattr("harvester_connectors.postgres.envelopes.messages._MOST_WAITING", 10)
        entry = {"logName": "cloudsql.googleapis.com%2Fpostgres.log", "timestamp": "2026-03-01T10:00:00Z"}
        lines = (f"2026-03-01 10:00:00 UTC [7] LOG:  statement: {text}" for text in ["SELECT 1", *texts])
        path = write_jsonl(tmp_path / "sink.json", [entry | {"textPayload": line} for line in lines])
    else:
        monkeypatch.setattr("harvester_connectors.warehouse.source._ROWS_A_BATCH", 100)
        monkeypatch.setattr("harvester_connectors.warehouse.groups.ROWS_A_MERGE", 100)
        history = SnowflakeHistory()
        for text in texts:
            history.add(text)
        path = export(tmp_path / "export", history, "snowflake", form)
    seen, shares, mask = Steps(), [], BatchMasker.mask
    monkeypatch.setattr(BatchMasker, "mask", lambda *given: shares.append(sum(seen.steps) / seen.total) or mask(*given))
    harvester.run(path, reporter=seen, publish=False)
    assert sum(seen.steps) == seen.total
    assert 0.4 < shares[0] < 0.7
    assert len({round(share, 1) for share in shares}) >= 4
