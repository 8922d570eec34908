"""The harvester alone: each figure is a ratio to something measured in the same run."""

import io
import json
import os
import statistics
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr
from itertools import product
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import Bench, Figure, at_most, harvest, last_outcome
from benchmarks.workloads import analytics, logs
from benchmarks.workloads.analytics import Statement, write_log
from harvester.cli import app

DIALECT = "snowflake"
_LOG = ("--dialect", DIALECT)
_SHAPES = 100
_TRIALS = 5
_NEW_SHAPES_A_NIGHT = 20


def seconds_each(folder: Path, tables: list[Statement], statements: list[Statement], dialect: str = DIALECT) -> float:
    """CPU for one statement, without what starting up and creating the tables take."""
    base, whole = (
        harvest(folder / name, write_log(folder / f"{name}.jsonl", tables, part), "--dialect", dialect).cpu
        for name, part in (("base", statements[:1]), ("whole", statements))
    )
    return (whole - base) / max(len(statements) - 1, 1)


def cold(bench: Bench) -> Iterator[Figure]:
    """No shape repeats."""
    tables, loads = analytics.distinct(bench.count(3000))
    trials = []
    # A shared machine's speed drifts, so the two sides take turns, and each parses the whole workload.
    for trial in range(_TRIALS):
        (folder := bench.folder / str(trial)).mkdir()
        each = seconds_each(folder, tables, loads)
        trials.append((each / measure.parse_seconds([load.sql for load in loads], DIALECT, tries=1), each))
    ratio, each = statistics.median_low(trials)
    what = f"{len(loads):,} shapes, {each * 1e3:.2f} ms each; trials {min(trials)[0]:.2f} to {max(trials)[0]:.2f}"
    yield at_most(what, ratio, 2.5, "x bare parsing")


def night(bench: Bench) -> Iterator[Figure]:
    """Shapes repeat, and then a second night runs them again."""
    tables, shapes = analytics.distinct(_SHAPES)
    runs = [*shapes, *analytics.repeats(shapes, bench.count(150_000))]
    each, store = seconds_each(bench.folder, tables, runs), bench.folder / "whole"
    parse = measure.parse_seconds([shape.sql for shape in shapes], DIALECT)
    yield at_most(f"{len(runs):,} runs, {each * 1e6:.0f} µs each", each / parse, 1 / 25, "x bare parsing")
    harvest(store, write_log(bench.folder / "second.jsonl", analytics.repeats(shapes, 2000, seed=1), day=1), *_LOG)
    yield at_most("analysed on the second night", last_outcome(store).get("analysed", 0), 0, "shapes")


def workers(bench: Bench) -> Iterator[Figure]:
    """Wall time, so it needs two idle cores."""
    log = write_log(bench.folder / "log.jsonl", *analytics.distinct(bench.count(10_000)))
    one, two = (harvest(bench.folder / str(count), log, *_LOG, workers=count).wall for count in (1, 2))
    what = f"no shape repeats: {one:.1f} s, then {two:.1f} s"
    yield Figure(what, f"{one / two:.2f} x as fast with two", "at least 1.7", one / two >= 1.7)
    if hasattr(os, "sched_setaffinity"):
        # The replay runs beside a lone worker, which so has more than one core already.
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        confined = harvest(bench.folder / "confined", log, *_LOG).wall
        os.sched_setaffinity(0, cores)
        yield Figure(f"against one worker held to one core: {confined:.1f} s", f"{confined / two:.2f} x as fast")


def start(_: Bench) -> Iterator[Figure]:
    """`harvester --help`."""
    wall = min(measure.cost(sys.executable, "-m", "harvester", "--help").wall for _ in range(5))
    yield at_most("--help", wall, 0.3, "s")


def postgres(bench: Bench) -> Iterator[Figure]:
    """Application traffic in each of the three formats, and in an envelope of each kind."""
    logs.write_postgres(bench.folder, total := bench.count(1_000_000))
    loop = measure.loop_seconds([bench.folder / logs.POSTGRES["jsonlog"]])
    for form, name in (logs.POSTGRES | logs.WRAPPED).items():
        cost = harvest(bench.folder / f"{form} store", bench.folder / name)
        what = f"{form}, {total:,} statements: {cost.cpu:.1f} s, {cost.memory / 1e6:,.0f} MB"
        yield at_most(what, cost.cpu / loop, 40 if form in logs.WRAPPED else 25, "x an orjson loop")


def exports(bench: Bench) -> Iterator[Figure]:
    """The same traffic as exports of the warehouses' system views."""
    for kind, width in product(("snowflake", "databricks"), ("narrow", "wide")):
        (export := bench.folder / f"{kind}-{width}").mkdir()
        logs.write_export(export, kind, total := bench.count(1_000_000), is_wide=width == "wide")
        cost = harvest(export.with_suffix(".store"), export)
        what = f"{kind}, {width}, {total:,} statements: {cost.cpu:.1f} s, {cost.memory / 1e6:,.0f} MB"
        yield at_most(what, cost.cpu / measure.loop_seconds(export.iterdir(), json.loads), 3, "x a json.loads loop")
        for path in export.iterdir():
            path.unlink()


def growth(bench: Bench) -> Iterator[Figure]:
    """Ten times the statements, all in one day and one file."""
    tables, shapes = analytics.distinct(_SHAPES)
    costs = []
    for total in (bench.count(300_000), bench.count(3_000_000)):
        log = write_log(bench.folder / "log.jsonl", tables, analytics.repeats(shapes, total))
        costs.append(harvest(store := bench.folder / str(total), log, *_LOG, workers=2))
    small, large = costs
    yield at_most(f"{total:,} statements: {large.cpu:.0f} s", large.cpu / small.cpu, 11, "x a tenth of them")
    yield Figure("stored", f"{measure.size_of(store) / last_outcome(store)['runs']:.0f} bytes a run")


def year(bench: Bench) -> Iterator[Figure]:
    """Each night reloads every mart, repeats its loads, and asks some new questions. `maintain` never runs."""
    tables, shapes = analytics.distinct(_SHAPES)
    reloads = [one for s in shapes for one in (s._replace(sql=f"TRUNCATE TABLE {s.sql.split()[2]}"), s)]
    warehouse, store, last = analytics.Warehouse("_0"), bench.folder / "store", max(bench.count(365), 10)
    (folder := bench.folder / "logs").mkdir()
    costs = {}
    for number in range(1, last + 1):
        questions = [Statement(warehouse.query().sql, shapes[0].schema) for _ in range(_NEW_SHAPES_A_NIGHT)]
        parts = (tables * (number == 1), reloads, analytics.repeats(shapes, 5000, seed=number), questions)
        log = write_log(folder / f"{number}.jsonl", *parts, day=number)
        if number in (3, 4, 5) or number > last - 3:
            costs[number] = harvest(store, folder, *_LOG).cpu
        else:
            # The nights in between are not timed, so they need no process of their own.
            with redirect_stderr(io.StringIO()):
                app(["run", str(folder), *_LOG, "--store", str(store), "--workers", "1"], standalone_mode=False)
        log.unlink()
    early, late = statistics.median([*costs.values()][:3]), statistics.median([*costs.values()][3:])
    yield at_most(f"night {last}: {late:.2f} s", late / early, 1.5, "x night 5")


BENCHMARKS = (start, cold, night, workers, postgres, exports, growth, year)
