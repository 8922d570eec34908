"""How much of the TPC queries' lineage is read from the event log of a real Spark that writes them out."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

from benchmarks import measure
from benchmarks.measure import Bench, Figure
from tests.spark.jobs import application
from tests.support.product import Harvester

_RAISED = {"spark.sql.debug.maxToStringFields": "1000"}
_SETTINGS = {"default": {}, "raised": _RAISED, "extended": _RAISED | {"spark.sql.ui.explainMode": "extended"}}
_TARGETS = {"default": 640, "raised": 680, "extended": 680}


def write_log(name: str, suites: dict[str, Any], queries: list[dict[str, Any]]) -> None:
    """The tables are empty, which the planner does not know."""
    # Some of the queries compare text with numbers.
    with application(name, _SETTINGS[name] | {"spark.sql.ansi.enabled": "false"}) as spark:
        for suite, tables in suites.items():
            spark.sql(f"CREATE DATABASE {suite}")
            for table, columns in tables.items():
                spark.sql(f"CREATE TABLE {suite}.{table} ({', '.join(map(' '.join, columns.items()))}) USING parquet")
        for query in queries:
            spark.catalog.setCurrentDatabase(query["id"].partition("-")[0])
            names = (f"c{position}" for position in range(len(query["columns"])))
            spark.sql(query["sql"]).toDF(*names).write.parquet(f"out/{name}/{query['id']}")


def score(store: Harvester, queries: list[dict[str, Any]]) -> tuple[int, int, int]:
    """The columns with exactly the key's direct sources, those that a gap names, and the rest."""
    found = defaultdict(set)
    for edge in store.list("edges"):
        if edge["type"] == "DIRECT":
            source = f"{edge['source_dataset'].rpartition('.')[2]}.{edge['source_column']}"
            found[Path(edge["target_dataset"]).name, edge["target_column"]].add(source)
    in_gaps = {
        (Path(output).name, column)
        for run in store.list("runs")
        for output in run["outputs"]
        for gap in run["gaps"]
        for column in gap.rpartition(", for ")[2].split(", ")
    }
    key = {(q["id"], f"c{n}"): set(column["direct"]) for q in queries for n, column in enumerate(q["columns"])}
    missed = {column for column, sources in key.items() if found[column] != sources}
    return len(key) - len(missed), len(missed & in_gaps), len(missed - in_gaps)


def plans(bench: Bench) -> Iterator[Figure]:
    """Spark's plans of the queries in --tpc, against their answer key. Without it, nothing."""
    if bench.tpc is None:
        return
    suites = json.loads((bench.tpc / "schema.json").read_text(encoding="utf-8"))
    queries = [json.loads(line) for line in (bench.tpc / "queries.jsonl").read_text(encoding="utf-8").splitlines()]
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with chdir(bench.folder):
        for name, target in _TARGETS.items():
            write_log(name, suites, queries)
            store = Harvester(bench.folder / "stores" / name)
            cost = measure.harvest(store.store, f"logs/{name}")
            exact, gaps, silent = score(store, queries)
            what = f"{name}: {gaps} in gaps, {silent} missed silently, {cost.cpu:.1f} s"
            is_met = exact >= target and not silent
            yield Figure(what, f"{exact} of {exact + gaps + silent} columns exact", f"at least {target}", is_met)
