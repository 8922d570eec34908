"""Times `impact` and `upstream` as whole processes, on a million current column edges.

One night is harvested for real. Its runs are then repeated for 50 and for 500 nights, through the store's own commit.

    python benchmarks/questions.py FOLDER
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from harvester.model.times import DAY, day_of
from harvester.settings import StoreSettings
from harvester.store.commit import Commit
from harvester.store.store import Store
from harvester.store.tables import EDGES, RUNS

LAYERS, COLUMNS = 10, 47
"""With a join on two columns and a filter, a table has 50 edges."""
NIGHTS = (50, 500)
MOST_SECONDS, MOST_RATIO = 2, 1.5
HARVESTER = [sys.executable, "-m", "harvester"]


def statements(width: int) -> Iterator[tuple[str, str]]:
    """Each table joins two of the layer before. One in four takes a hub as its second."""
    chance = random.Random(7)
    columns = ", ".join(f"c{number} int" for number in range(COLUMNS))
    for table in range(width):
        yield "etl", f"CREATE TABLE l0.t{table} ({columns})"
    for layer in range(1, LAYERS + 1):
        for table in range(width):
            first, second = chance.randrange(width), chance.randrange(width if table % 4 else 10)
            second = (second + (second == first)) % width
            values = ", ".join(
                f"{'b' if n % 5 == 4 else 'a'}.c{n}{f' + {n}' * (n % 3 == 2)} AS c{n}" for n in range(COLUMNS)
            )
            tables = f"l{layer - 1}.t{first} a JOIN l{layer - 1}.t{second} b ON a.c0 = b.c0"
            yield "etl", f"CREATE TABLE l{layer}.t{table} AS SELECT {values} FROM {tables} WHERE a.c1 > 0"
    for number in range(width):
        table = f"l{chance.randrange(LAYERS + 1)}.t{chance.randrange(width)}"
        yield f"analyst{number % 50}", f"SELECT c{chance.randrange(COLUMNS)} FROM {table}"


def harvest(folder: Path, width: int) -> None:
    start = datetime(2025, 1, 1, tzinfo=UTC)
    with (folder / "night.jsonl").open("w") as log:
        for number, (user, sql) in enumerate(statements(width)):
            when = (start + timedelta(milliseconds=number * 100)).isoformat()
            row = {"query_id": f"q{number}", "start_time": when, "user_name": user, "database_name": "db"}
            print(json.dumps(row | {"query_text": sql}), file=log)
    command = ["run", folder / "night.jsonl", "--dialect", "postgres", "--store", folder / "night"]
    subprocess.run([*HARVESTER, *command], check=True)


def repeat(night: Path, copy: Path, nights: int) -> None:
    shutil.copytree(night, copy)
    store = Store(StoreSettings(path=str(copy)))
    ((source, entry),) = store.manifest.sources.items()
    runs, commit = store.read(RUNS), Commit(store, source)
    for number in range(1, nights):
        times = pc.add(runs["started_at"], pa.scalar(number * DAY, pa.duration("us")))
        ids = pc.utf8_replace_slice(runs["run_id"], 0, 8, f"{times[0].value // 1000 >> 16:08x}")
        later = runs.set_column(runs.schema.get_field_index("started_at"), "started_at", times)
        commit.add(RUNS, later.set_column(0, "run_id", ids), date=day_of(times[0].value))
    commit.finish(entry)


def ask(question: list[str], store: Path) -> tuple[float, float, int, int]:
    """Wall and CPU seconds, megabytes at the peak, and rows."""
    started = time.perf_counter()
    with subprocess.Popen([*HARVESTER, *question, "--format", "json", "--store", store], stdout=subprocess.PIPE) as one:
        answer = one.stdout.read()
        _, status, used = os.wait4(one.pid, 0)
    assert status == 0
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss >> 10, len(json.loads(answer))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="Where the stores are built. They are used again if they are there.")
    parser.add_argument("--width", type=int, default=2000, help="Tables in a layer.")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "night").exists():
        harvest(folder, options.width)
    stores = [folder / f"{nights}-nights" for nights in NIGHTS]
    for nights, path in zip(NIGHTS, stores, strict=True):
        if not path.exists():
            # A child starts with its parent's peak of memory, so the parent stays small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(repeat, folder / "night", path, nights).result()
    opened = [Store(StoreSettings(path=str(path))) for path in stores]
    runs = " and ".join(f"{sum(file.rows for file in store.files(RUNS)):,}" for store in opened)
    edges = sum(file.rows for file in opened[0].files(EDGES))
    print(f"{edges:,} current edges; {runs} runs; medians of {options.repeats}\n")

    questions = [
        ["impact", "l0.t1.c4"],
        ["impact", "l0.t100"],
        ["upstream", "l5.t100.c3"],
        ["upstream", f"l{LAYERS}.t100.c3"],
        ["impact", "l0.t1.c0"],
    ]
    print("| Question | Rows | Seconds | CPU seconds | With a tenth of the runs | Ratio | MB |\n" + "| --- " * 7 + "|")
    missed = False
    for question in questions:
        trials = [[ask(question, store) for store in stores] for _ in range(options.repeats)]
        few, many = ([*map(statistics.median, zip(*side, strict=True))] for side in zip(*trials, strict=True))
        wall, cpu, memory, rows = many
        missed |= wall > MOST_SECONDS or cpu / few[1] > MOST_RATIO
        cells = f"{rows:,.0f} | {wall:.2f} | {cpu:.2f} | {few[1]:.2f} | {cpu / few[1]:.2f} | {memory:.0f}"
        print(f"| `{' '.join(question)}` | {cells} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
