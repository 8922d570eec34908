"""What the questions cost as whole processes, on a large graph with a long history."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import measure
from benchmarks.measure import Bench, Figure, at_most
from benchmarks.workloads import layers
from harvester.model.times import DAY, day_of
from harvester.settings import StoreSettings
from harvester.store.commit import Commit
from harvester.store.store import Store
from harvester.store.tables import EDGES, RUNS

_NIGHTS = (50, 500)
_REPEATS = 5
_QUESTIONS = (
    ("impact", "l0.t1.c4"),
    ("impact", "l0.t100"),
    ("upstream", "l5.t100.c3"),
    ("upstream", f"l{layers.LAYERS}.t100.c3"),
    ("impact", "l0.t1.c0"),
    ("history", "l5.t100"),
    ("usage", "--unused"),
    ("tags",),
)
_TAGS = '[[tags]]\nkey = "pii"\ncolumns = ["l0.*.c4"]\n'
"""One column of every source table, which reaches every derived table."""


def questions(bench: Bench) -> Iterator[Figure]:
    """A million current edges, with 12 million runs and with a tenth of them."""
    night = _harvested(bench.folder, max(bench.count(2000), 101))
    stores = [_repeated(night, nights) for nights in _NIGHTS]
    edges, runs = (sum(file.rows for file in stores[-1].files(table)) for table in (EDGES, RUNS))
    yield Figure("the larger store", f"{edges:,} edges, {runs:,} runs")
    (settings := bench.folder / "harvester.toml").write_text(_TAGS)
    for question in _QUESTIONS:
        command = (sys.executable, "-m", "harvester", *question, "--format", "json", "--config", settings, "--store")
        trials = [[measure.cost(*command, store.storage.url) for store in stores] for _ in range(_REPEATS)]
        few, many = (statistics.median(cost.cpu for cost in side) for side in zip(*trials, strict=True))
        last = trials[-1][-1]
        rows = len(json.loads(last.out))
        what = f"{' '.join(question)}: {rows:,} rows, {last.memory / 1e6:.0f} MB, {many:.2f} s of CPU"
        target = 2 if question[0] in ("impact", "upstream") else 3
        yield at_most(what, statistics.median(trial[-1].wall for trial in trials), target, "s")
        yield at_most("", many / few, 1.5, "x a tenth of the runs")
    for form in ("table", "csv"):
        command = (sys.executable, "-m", "harvester", "usage", "--unused", "--format", form, "--store")
        costs = [measure.cost(*command, stores[-1].storage.url) for _ in range(_REPEATS)]
        what = f"usage --unused as {form}: {statistics.median(cost.cpu for cost in costs):.2f} s of CPU"
        yield at_most(what, statistics.median(cost.wall for cost in costs), 3, "s")


def _harvested(folder: Path, width: int) -> Path:
    start = datetime(2025, 1, 1, tzinfo=UTC)
    with (folder / "night.jsonl").open("w") as log:
        for number, (user, sql) in enumerate(layers.statements(width)):
            when = (start + timedelta(milliseconds=number * 100)).isoformat()
            row = {"query_id": f"q{number}", "start_time": when, "user_name": user, "database_name": "db"}
            print(json.dumps(row | {"query_text": sql}), file=log)
    measure.harvest(folder / "night", folder / "night.jsonl", "--dialect", "postgres", workers=2)
    return folder / "night"


def _repeated(night: Path, nights: int) -> Store:
    """One night is harvested for real. Its runs are then repeated, through the store's own commit."""
    store = Store(StoreSettings(path=str(shutil.copytree(night, night.with_name(f"{nights}-nights")))))
    ((source, entry),) = store.manifest.sources.items()
    runs, commit = store.read(RUNS), Commit(store, source)
    for number in range(1, nights):
        times = pc.add(runs["started_at"], pa.scalar(number * DAY, pa.duration("us")))
        ids = pc.utf8_replace_slice(runs["run_id"], 0, 8, f"{times[0].value // 1000 >> 16:08x}")
        later = runs.set_column(runs.schema.get_field_index("started_at"), "started_at", times)
        commit.add(RUNS, later.set_column(0, "run_id", ids), date=day_of(times[0].value))
    commit.finish(entry)
    return store
