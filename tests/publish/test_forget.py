"""`maintain --forget`: the source leaves the store, and its edges, queries and usage leave the catalogs."""

import json

import pytest

from tests.publish.site import NAMESPACE
from tests.publish.test_marquez import Shown
from tests.questions.projects import target
from tests.support.product import query_rows, write_jsonl

KEPT = "INSERT INTO t (x) SELECT x FROM a"
MISTAKEN = "INSERT INTO c (y) SELECT y FROM b"


def harvest_as(site, source, *statements, namespace=NAMESPACE, day=0):
    log = write_jsonl(site.config.with_name(f"{source}-{day}.jsonl"), query_rows(statements, first=day * 24 * 60))
    site.run(log, "--dialect", "postgres", "--source", source, "--set", f"namespace={namespace}")


@pytest.fixture
def both(site):
    harvest_as(site, "live", KEPT)
    harvest_as(site, "oops", MISTAKEN, "INSERT INTO t (z) SELECT z FROM b")
    return site


@pytest.mark.parametrize("form", ["delta", "parquet"])
def test_the_store_is_as_if_the_source_had_never_been_harvested(site, form):
    log = write_jsonl(site.config.with_name("first.jsonl"), query_rows([KEPT]))
    site.run(log, "--dialect", "postgres", "--store-format", form)
    answers, tables = site.answers(), site.tables()
    harvest_as(site, "oops", "INSERT INTO mistaken (y) SELECT y FROM b")
    done = site.cli("maintain", "--forget", "oops", "--grace-hours", "0")
    assert "oops: forgotten, with its lineage and 1 run" in done.out
    assert (site.answers(), site.tables()) == (answers, tables)
    assert [row["source"] for row in site.list("status")] == ["query-log-postgres"]


def test_its_edges_end_in_a_catalog_and_a_dry_run_only_lists_them(both, catalog):
    both.publish()
    before = both.contents(), catalog.columns()
    listed = both.cli("maintain", "--forget", "oops", "--dry-run").out
    assert sum(line.split()[:2] == ["catalog", "remove"] for line in listed.splitlines()) == 4 + 2, "edges, queries"
    assert (both.contents(), catalog.columns()) == before

    both.cli("maintain", "--forget", "oops")
    assert (catalog.tables(), catalog.columns()) == ({("db.s.a", "db.s.t")}, {("db.s.a.x", "db.s.t.x")})
    assert "nothing new" in both.publish()


def test_its_queries_and_its_counts_leave_a_catalog_and_come_back_with_it(site, catalog):
    shared = "SELECT z FROM a"
    harvest_as(site, "live", KEPT, shared)
    site.publish()
    kept = catalog.queries()

    def by_mistake():
        harvest_as(site, "oops", MISTAKEN, shared, "SELECT y FROM a")
        harvest_as(site, "oops", shared, MISTAKEN, day=1)
        site.publish()
        assert (len(catalog.queries()), catalog.reads("db.s.a"), catalog.reads("db.s.b")) == (4, [4, 1], [1, 1])

    by_mistake()
    site.cli("maintain", "--forget", "oops")
    assert (catalog.queries(), catalog.reads("db.s.a"), catalog.reads("db.s.b")) == (kept, [2, 0], [0, 0])
    assert "nothing new" in site.publish()
    by_mistake()


def test_datahub_counts_only_the_other_sources_runs_of_a_query(site, with_tables, datahub):
    with_tables(datahub)
    harvest_as(site, "live", "SELECT z FROM a")
    for day in range(2):
        harvest_as(site, "oops", "SELECT z FROM a", day=day)
    site.publish()
    site.cli("maintain", "--forget", "oops")
    (query,) = (key for key in datahub.state() if key.startswith("urn:li:query:"))
    assert [day["queryCount"] for day in datahub.series(query, "queryUsageStatistics")] == [1, 0]


def test_what_another_source_has_let_expire_stays(site, catalog):
    for day in range(3):
        harvest_as(site, "live", f"SELECT {'xyz'[day]} FROM a", day=day)
    harvest_as(site, "oops", MISTAKEN, day=2)
    site.publish()
    site.cli("maintain", "--before", "2026-03-03")
    site.cli("maintain", "--forget", "oops")
    assert (catalog.reads("db.s.a"), catalog.reads("db.s.b")) == ([1, 1, 1], [0])
    assert MISTAKEN not in dict(catalog.queries())
    assert len(catalog.queries()) == 3


def test_an_openmetadata_query_that_someone_described_only_loses_its_tables(both, with_tables, openmetadata):
    with_tables(openmetadata)
    both.publish()
    (query,) = (one for one in openmetadata.stored_queries.values() if one["query"] == MISTAKEN)
    query["description"] = "Ask Kim before you change this."
    both.cli("maintain", "--forget", "oops")
    assert openmetadata.queries() == [(MISTAKEN, set()), (KEPT, {"db.s.a", "db.s.t"})]


def test_a_query_that_may_not_be_deleted_waits_for_a_retry(both, with_tables, openmetadata):
    with_tables(openmetadata)
    both.publish()
    openmetadata.may_delete = False
    assert "not allowed" in both.cli("maintain", "--forget", "oops", code=1).err
    both.publish()
    openmetadata.may_delete = True
    both.publish("--retry")
    assert openmetadata.queries() == [(KEPT, {"db.s.a", "db.s.t"})]


def test_an_edge_that_another_source_also_has_stays_in_the_catalog(site, with_tables, datahub):
    with_tables(datahub)
    harvest_as(site, "live", KEPT)
    harvest_as(site, "oops", KEPT, namespace="postgres://typo:5432")
    site.publish()
    site.cli("maintain", "--forget", "oops")
    assert datahub.columns() == {("db.s.a.x", "db.s.t.x")}
    assert (datahub.queries(), datahub.reads("db.s.a")) == ([(KEPT, {"db.s.a", "db.s.t"})], [1])


def test_its_jobs_lose_their_datasets_even_if_the_catalog_was_not_told_at_once(site, with_tables, datahub):
    with_tables(datahub)
    harvest_as(site, "live", f"-- job=kept\n{KEPT}")
    harvest_as(site, "oops", f"-- job=mistaken\n{MISTAKEN}")
    site.publish()
    site.configure()
    site.cli("maintain", "--forget", "oops")
    site.configure(catalog=datahub.settings())
    site.publish()
    jobs = [one for one in datahub.state().values() if "dataJobInputOutput" in one]
    outputs = {job["dataJobInfo"]["name"]: len(job["dataJobInputOutput"]["outputDatasets"]) for job in jobs}
    assert outputs == {"kept": 1, "mistaken": 0}


def test_marquez_loses_the_table_edges(both, marquez):
    both.configure(marquez={"kind": "openlineage", "url": marquez.url})
    both.publish()
    both.cli("maintain", "--forget", "oops")
    shown = Shown(marquez.url)
    shown.namespace = NAMESPACE
    assert shown.tables([f"db.s.{name}" for name in "abct"]) == {("db.s.a", "db.s.t")}


def test_a_store_without_sources_still_answers_and_the_source_can_start_over(site, catalog):
    harvest_as(site, "oops", MISTAKEN)
    site.publish()
    site.cli("maintain", "--forget", "oops")
    assert catalog.tables() == set()
    for command in ("status", "edges", "runs", "usage", "tags", "check"):
        assert site.list(command) == []
    site.cli("maintain")
    harvest_as(site, "oops", MISTAKEN)
    site.publish()
    assert catalog.tables() == {("db.s.b", "db.s.c")}


def test_dbt_has_runs_of_its_own_again_once_its_warehouse_is_forgotten(site):
    harvest_as(site, "warehouse", KEPT)
    site.run(target("target", {"t": "select x from db.s.a"}, results={"model.p.t": "success"}))
    assert [run["source"] for run in site.list("runs")] == ["warehouse"]
    site.cli("maintain", "--forget", "warehouse")
    assert [run["source"] for run in site.list("runs")] == ["dbt"]


def test_an_unfinished_backfill_of_it_starts_again_and_no_other(both):
    folder = both.store / "_harvester/backfills"
    folder.mkdir()
    for name in ("0a-oops-1b", "0a-oops-1b-2c.arrows", "0a-oops-too-1b"):
        (folder / name).touch()
    both.cli("maintain", "--forget", "oops")
    assert [file.name for file in folder.iterdir()] == ["0a-oops-too-1b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["opps"], "Did you mean"), ([""], "no source named ''"), (["oops", "--keep-days", "3"], "Leave out")],
)
def test_a_wrong_call_forgets_nothing(both, arguments, message):
    assert message in both.cli("maintain", "--forget", *arguments, code=2).err
    assert len(json.loads(both.cli("status", "--format", "json").out)) == 2


def test_a_source_that_is_still_configured_gets_a_warning(both):
    both.config.write_text('sources.oops = { kind = "query-log", path = "oops.jsonl" }')
    assert "take out [sources.oops]" in both.cli("maintain", "--forget", "oops").err
