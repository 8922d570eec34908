"""Every edge of each query: from the default log, from the analyzed plan in an extended one, and in a notebook."""

import json

import pytest

from tests.spark.cases import CASES, SECRET
from tests.spark.edges import expected, into, spelled, writes
from tests.spark.jobs import MODES


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_edges(spark, name, mode):
    store, case = spark.harvested("queries"), CASES[name]
    assert into(store, f"/{mode}/{name}") == expected(case.edges, case.physical if mode == "formatted" else "")
    (run,) = writes(store, f"/{mode}/{name}")
    assert tuple(run["gaps"]) == case.gaps


def test_no_constant_reaches_the_store(spark):
    assert SECRET not in spark.harvested("queries").contents()


def test_expressions_are_shown_masked(spark):
    edges = [edge for edge in spark.harvested("queries").edges if edge["target_dataset"].endswith("/formatted/join")]
    assert {edge["expression"] for edge in edges} == {
        "id",
        "md5(cast(email as binary))",
        "CASE WHEN (price > ?) THEN name ELSE ? END",
        "address.city",
        "buyer = id",
    }


def check_notebook(found):
    assert found.pop("setting") == "25"
    assert SECRET not in json.dumps(found)
    whole = found.pop("cut_short")
    assert (whole["columns_read"], whole["gaps"]) == ([f"spark_catalog.default.wide.w{n}" for n in (0, 1, 29)], [])
    for name, result in found.items():
        assert spelled(result["edges"]) == expected(CASES[name].edges), name
        assert tuple(": ".join(gap) for gap in result["gaps"]) == CASES[name].gaps, name


def test_a_notebook_gets_the_same_edges_and_none_cut_short(spark):
    found = json.loads((spark.folder / "notebook.json").read_text())
    # Only a log has the execution that made the checkpoint.
    assert found.pop("checkpoint")["gaps"] == [["opaque_step", "an RDD, for n"]]
    check_notebook(found)


def test_spark_connect_gives_a_notebook_its_lineage_and_the_server_s_log_its_writes(written):
    spark = written("installed")
    check_notebook(json.loads((spark.folder / "connect.json").read_text()))
    assert into(spark.harvested("connect"), "/out/connect") == {"email < users.email IDENTITY"}
