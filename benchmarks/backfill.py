"""A backfill under spark-submit, and how much of it only the driver can do."""

import json
import random
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from benchmarks import measure
from benchmarks.measure import Bench, Figure
from benchmarks.workloads import analytics, traffic
from tests.engine.submit import Site

_DAYS = 40
_LOADS = 50
_AD_HOC_A_DAY = 50


def write_history(folder: Path, total: int) -> None:
    """A file a day: an application's traffic, a nightly load of each mart, and ad-hoc queries that never repeat."""
    warehouse, pick, messages = analytics.Warehouse(), random.Random(0), traffic.messages(total)
    loads = warehouse.loads(_LOADS)
    for day in range(_DAYS):
        nightly = [*warehouse.tables(), *(load.create for load in loads)] * (day == 0)
        nightly += [sql for load in loads for sql in (f"TRUNCATE {load.target}", load.insert)]
        rows = [(m.sql, str(m.connection), m.failed) for _, m in islice(messages, total // _DAYS)]
        for _ in range(_AD_HOC_A_DAY):
            rows.insert(pick.randrange(len(rows) + 1), (warehouse.query().sql, "analyst", False))
        rows[:0] = [(sql, "etl", False) for sql in nightly]
        with (folder / f"{day:02}.jsonl").open("wb") as out:
            for number, (sql, session, failed) in enumerate(rows):
                row = {
                    "query_id": f"q{day}-{number}",
                    "query_text": sql,
                    "session_id": session,
                    "start_time": analytics.START + timedelta(days=day + number / len(rows)),
                    "user_name": "app" if session.isdigit() else session,
                    "database_name": "db",
                    "schema_name": "s",
                    "execution_status": "failed" if failed else "success",
                }
                out.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def backfill(bench: Bench) -> Iterator[Figure]:
    """Wall time on the local engine, and on one and two executors. It needs Java, and two idle cores."""
    (logs := bench.folder / "logs").mkdir()
    write_history(logs, total := bench.count(2_000_000))
    arguments = (logs, "--dialect", "postgres", "--since", analytics.START.date(), "--workers", 1, "--store")
    local = measure.cost(sys.executable, "-m", "harvester", "backfill", *arguments, bench.folder / "local")
    yield Figure(f"{total:,} statements, local engine", f"{local.wall:.0f} s, {local.memory / 1e6:,.0f} MB")
    site = Site(bench.folder)
    for executors in (1, 2):
        started, memory = time.monotonic(), 0
        store = bench.folder / f"spark{executors}"
        with site.submit("backfill.py", *arguments, store, executors=executors) as job:
            while job.process.poll() is None:
                memory = max([memory, *map(_peak, job.processes("backfill.py"))])
                time.sleep(0.5)
        if job.process.returncode:
            sys.exit(job.output())
        wall, (work, in_jobs) = time.monotonic() - started, _times(job.events())
        yield Figure(
            f"executors: {executors}; the work, and Spark's start and end", f"{work:.0f} s and {wall - work:.0f} s"
        )
        yield Figure("  the driver's share, and its peak memory", f"{1 - in_jobs / work:.1%}, {memory / 1e6:,.0f} MB")


def _peak(pid: int) -> int:
    """Of the driver's Python. Its JVM only passes results on."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        if "python" in status.partition("\n")[0]:
            return int(status.split("VmHWM:")[1].split()[0]) * 1024
    return 0


def _times(log: str) -> tuple[float, float]:
    """From the end of the first job, which waits for the executors, to the last commit; and the part spent in jobs."""
    events: list[dict[str, Any]] = [json.loads(line) for line in log.splitlines()]
    starts = [event["Submission Time"] for event in events if event["Event"] == "SparkListenerJobStart"]
    ends = [event["Completion Time"] for event in events if event["Event"] == "SparkListenerJobEnd"]
    last = next(event["Timestamp"] for event in events if event["Event"] == "SparkListenerApplicationEnd")
    return (last - ends[0]) / 1000, (sum(ends[1:]) - sum(starts[1:])) / 1000


BENCHMARKS = (backfill,)
