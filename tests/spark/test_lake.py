"""Delta and Iceberg, from the logs of their own Spark packages."""

import json

import pytest

from tests.spark.cases import SECRET
from tests.spark.edges import expected, into, writes
from tests.support.product import Harvester

USERS = "id < users.id IDENTITY; email < users.email IDENTITY; name < users.name IDENTITY"
MERGED = """id < sales.id IDENTITY; name < sales.region TRANSFORMATION; name < {0}.name TRANSFORMATION
    * < {0}.id JOIN; * < sales.id JOIN; * < sales.price FILTER; * < sales.buyer FILTER"""
ALIKE = {
    "merged": MERGED,
    "changed": """id < users.id IDENTITY; email < users.name IDENTITY; name < users.email IDENTITY
        name < {0}.email TRANSFORMATION; * < {0}.id FILTER""",
    "read": "name < {1}changed.name IDENTITY; * < {1}changed.id FILTER",
    "gone": "",
}
OWN = {
    "/out/delta": f"""{USERS}; id < sales.id IDENTITY; email < sales.region IDENTITY; name < sales.region IDENTITY
        id < delta_changed.id IDENTITY; email < delta_changed.email IDENTITY; name < delta_changed.name IDENTITY
        * < sales.id FILTER; * < delta.id JOIN; * < delta_changed.id JOIN; * < delta.name FILTER""",
    "delta_mapped": """id < users.id IDENTITY; name < users.name TRANSFORMATION
        id < sales.id IDENTITY; name < sales.region IDENTITY""",
    "/out/from_mapped": "name < delta_mapped.name IDENTITY",
    "delta_extended": f"{USERS}; {MERGED.format('delta_extended')}",
    "ice.db.on_read": MERGED.format("on_read"),
    "ice.db.parts": """id < users.id IDENTITY; name < users.name IDENTITY
        id < sales.buyer IDENTITY; name < sales.region IDENTITY""",
    "/out/from_parts": "id < parts.id IDENTITY; * < parts.name FILTER",
}


@pytest.mark.parametrize("prefix", ["delta_", "ice.db."])
@pytest.mark.parametrize("name", ALIKE)
def test_both_formats_give_the_same_lineage(lake, prefix, name):
    short = prefix.rpartition(".")[2]
    assert into(lake, prefix + name) == expected(ALIKE[name].format(short + name, short))


@pytest.mark.parametrize("target", OWN)
def test_each_format_s_own_writes(lake, target):
    assert into(lake, target) == expected(OWN[target])


def test_the_only_gap_is_iceberg_s_merge_in_an_extended_log(lake):
    assert [(run["outputs"], run["gaps"]) for run in lake.runs if run["gaps"]] == [
        (
            ["ice.db.extended"],
            ["unsupported: only a formatted plan shows the clauses of this MERGE, for id, email, name"],
        )
    ]


def test_a_format_s_own_queries_are_no_runs(lake):
    assert [run["inputs"] for run in lake.runs if not run["outputs"]] == []
    for prefix in ("delta_", "ice.db."):
        assert [run["rows_written"] for run in writes(lake, f"{prefix}changed")] == [None, 2, 2, None, None]


def test_no_constant_reaches_the_store(lake):
    assert SECRET not in lake.contents()


def test_delta_spark_reads_the_store(written):
    folder = written("4.1").folder
    counts = {name: len(rows) for name, rows in Harvester(folder / "store").tables().items()}
    assert counts["runs"] > 0
    assert json.loads((folder / "counts.json").read_text()) == counts | {"runs with lineage": counts["runs"]}
