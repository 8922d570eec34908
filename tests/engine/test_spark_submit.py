"""The real thing: spark-submit, two executor JVMs, and the archive that a user would ship."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from tests.engine.histories import DIALECT, SECRET, by_day, traffic
from tests.engine.submit import Site, started_by
from tests.support import unavailable
from tests.support.product import Harvester, cli

PATIENCE = 900


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not shutil.which("java"):
        unavailable("Java", "apt-get install default-jre-headless")
    return Site(tmp_path_factory.mktemp("site"))


@contextmanager
def to_its_end(job):
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(job.stdout.read)
        try:
            yield
            job.wait(PATIENCE)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == 0, output.result()[-5000:]
    assert SECRET not in output.result()


def test_a_backfill_that_loses_an_executor_gives_the_local_store(site, harvester, tmp_path):
    arguments = (by_day(tmp_path / "logs", traffic(days=12, units_a_day=2500)), *DIALECT, "--since", "2026-03-01")
    cli("backfill", *arguments, *harvester.options)
    on_spark = Harvester(tmp_path / "on-spark")

    with to_its_end(job := site.submit("backfill.py", *arguments, *on_spark.options)):
        while job.poll() is None and not any(on_spark.store.glob("runs/*/*.parquet")):
            time.sleep(0.02)
        for executor in started_by(job, "CoarseGrainedExecutorBackend")[:1]:
            os.kill(executor, signal.SIGKILL)

    assert "SparkListenerExecutorRemoved" in site.event_logs()
    assert on_spark.tables() == harvester.tables()
    assert SECRET not in site.event_logs()


def test_the_nightly_job_on_object_storage_keeps_its_secrets(site, harvester, tmp_path, bucket, monkeypatch):
    logs = by_day(tmp_path / "logs", traffic(days=4, units_a_day=20))
    harvester.run(logs, *DIALECT)
    for log in logs.iterdir():
        bucket.upload_file(str(log), f"logs/{log.name}")
    (settings := tmp_path / "spark.toml").write_text(
        f"""
        [store]
        path = "s3://{bucket.name}/lineage"
        storage_options = {{ secret_access_key = {{ env = "LAKE_PASS" }} }}

        [sources.query-log-postgres]
        kind = "query-log"
        dialect = "postgres"
        path = "s3://{bucket.name}/logs"
        """
    )
    monkeypatch.setenv("LAKE_PASS", f"{SECRET}-lake")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-aws")

    with to_its_end(site.submit("nightly.py", "--config", settings)):
        pass

    assert Harvester(f"s3://{bucket.name}/lineage").answers() == harvester.answers()
    assert "harvester: play" in site.event_logs()
    assert SECRET not in site.event_logs()
