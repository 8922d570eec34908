"""`impact --dbt`: a branch, compiled for another schema, against production and its readers."""

import pytest

from harvester.questions import Questions
from tests.questions.conftest import write_settings
from tests.questions.projects import not_null, target
from tests.support.product import Harvester, cli, query_rows, write_jsonl

PAY = (
    "select p.id, p.cents / 100 as euros, p.vat, p.note, p.fee, p.spare, cast(p.day as date) as day "
    "from db.raw.pay p join db.raw.shops s on s.id = p.shop where p.kind = 'card'"
)
MODELS = {
    "pay": PAY,
    "wide": "select * from @pay",
    "bill": "with unused as (select code from @codes) select id, vat, euros from @wide",
    "codes": "select code, title from db.raw.codes",
    "direct": "select day from db.s.pay",
    "old": "select 1 as one",
    "python": ("def model(): ...", {"language": "python"}),
}
PARTS = {
    "nodes": {"test.p.title": not_null("codes", "title")},
    "semantic_models": {
        "semantic_model.p.fees": {
            "resource_type": "semantic_model",
            "name": "fees",
            "measures": [{"name": "paid", "expr": "fee * 2"}],
            "depends_on": {"nodes": ["model.p.pay"]},
        }
    },
}
HISTORY = [
    {"query_text": "SELECT note FROM wide", "user_name": "kim@example.com"},
    {"query_text": "SELECT * FROM pay", "user_name": "lee@example.com"},
    "/* job=export */ INSERT INTO ledger (total) SELECT euros FROM bill",
    "/* job=export */ SELECT count(*) FROM python",
    '/* {"app": "dbt", "node_id": "model.p.wide"} */ CREATE TABLE pr_6.wide AS SELECT spare FROM pay',
]


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    folder = tmp_path_factory.mktemp("production")
    store = Harvester(folder / "store", "--config", write_settings('[store]\nformat = "parquet"', folder))
    made = [
        "CREATE TABLE pay (id int, euros int, vat int, note text, fee int, spare int, day date)",
        "CREATE TABLE wide (LIKE pay)",
    ]
    store.run(write_jsonl(folder / "log.jsonl", query_rows([*made, *HISTORY])), "--dialect", "postgres")
    store.run(target(folder / "target", MODELS, **PARTS))
    return store


def branch(**models):
    return target("branch", MODELS | models, day=2, schema="pr_7", **PARTS)


def edited(old, new, **models):
    assert old in PAY
    return {"pay": PAY.replace(old, new)} | models


# Each branch, with the changes and their verdicts, and who must be named.
BRANCHES = {
    "nothing": ({}, [], []),
    "layout and aliases": (
        {"pay": "-- tidy\n" + PAY.replace("p.", "x.").replace(" p ", "\n  AS x\n").replace("select", "SELECT")},
        [],
        [],
    ),
    "moved into a common table": ({"pay": f"with final as ({PAY}) select * from final"}, [], []),
    "a new column and model": (edited("p.vat,", "p.vat, p.tip,", tips="select tip from @pay"), [], []),
    "a constant": (edited("/ 100", "/ 10"), ["pay.euros: computed differently: changes_values"], ["export"]),
    "a filter's constant": (edited("'card'", "'cash'"), ["pay: changed filters: changes_values"], ["kim@example.com"]),
    "a join": (edited(" join ", " left join "), ["pay: changed joins: changes_values"], ["export"]),
    "a type": (edited("as date", "as text"), ["pay.day: retyped to TEXT: breaks"], []),
    "a wider type": (edited("as date", "as timestamp"), ["pay.day: retyped to TIMESTAMP: changes_values"], []),
    "a column that only stars and a copy in CI take": (
        edited("p.spare, ", ""),
        ["pay.spare: removed: unused", "wide.spare: removed upstream: unused"],
        [],
    ),
    "an analyst's column, behind a star": (
        edited("p.note, ", ""),
        ["wide.note: removed upstream: breaks", "pay.note: removed: unused"],
        ["kim@example.com"],
    ),
    "a rename": (
        edited("p.vat", "p.vat as tax"),
        ["wide.vat: renamed to tax upstream: breaks", "pay.vat: renamed to tax: unused"],
        [],
    ),
    "a rename that the branch follows": (
        edited("p.vat", "p.vat as tax", bill=MODELS["bill"].replace("vat", "tax as vat")),
        [
            "pay.vat: renamed to tax: unused",
            "wide.vat: renamed to tax upstream: unused",
            "bill.vat: computed differently: unused",
        ],
        [],
    ),
    "a measure's column": (
        edited("p.fee, ", ""),
        ["pay.fee: removed: breaks", "wide.fee: removed upstream: unused"],
        ["semantic_model.fees"],
    ),
    "a column that a model names without a ref": (
        edited(", cast(p.day as date) as day", ""),
        ["pay.day: removed: breaks", "wide.day: removed upstream: unused"],
        ["model.p.direct"],
    ),
    "a column of an unused common table": (
        {"codes": "select title from db.raw.codes"},
        ["codes.code: removed: breaks"],
        ["model.p.bill"],
    ),
    "a tested column": ({"codes": "select code from db.raw.codes"}, ["codes.title: removed: breaks"], ["test.p.title"]),
    "an unused model": ({"old": None}, ["old: removed: unused"], []),
    "a model that a job reads": ({"bill": None}, ["bill: removed: breaks"], ["export"]),
    "code that is not SQL": (
        {"python": ("def model(): pass", {"language": "python"})},
        ["python: edited, and its columns are not known: it has no SQL to compare: breaks"],
        ["export"],
    ),
    "models that were not selected": ({"wide": (MODELS["wide"], {"compiled_code": None})}, [], []),
}


@pytest.mark.parametrize(("models", "changes", "named"), BRANCHES.values(), ids=BRANCHES)
def test_what_a_branch_changes(production, models, changes, named):
    found = Questions.open(production.store).branch(branch(**models))
    told = [f"{one.node}: {one.change}: {verdict}".removeprefix("db.s.") for one, verdict in found.verdicts]
    assert told == changes
    assert found.is_safe == all(not change.endswith("breaks") for change in changes)
    assert {consumer.name for one, _ in found.verdicts for consumer in one.impact.consumers} >= set(named)


def gate(production, folder, *options, code):
    return cli("impact", "--dbt", folder, "--fail-on-impact", *options, *production.options, code=code)


def test_a_comment_for_the_pull_request(production):
    text = gate(
        production, branch(pay=PAY.replace("p.note, ", "").replace("100", "10")), "--format", "markdown", code=1
    ).out
    assert "1 of 2 checked is in use. 1 edit may change values." in text
    assert "| `kim@example.com` | analyst | 2026-03-01 00:02:00 | `db.s.wide.note` |" in text
    assert "| `db.s.pay.euros` | computed differently | 3 | 2 | 0 | values may change |" in text
    assert "```mermaid\nflowchart LR" in text
    assert "history from 2026-03-01 to 2026-03-01" in text


def test_a_branch_fits_the_terminal(production, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    text = gate(production, branch(pay=PAY.replace("p.note, ", "").replace(" join", " left join")), code=1).out
    assert max(map(len, text.splitlines())) <= 50


def test_json_has_a_row_for_each_change(production):
    rows = production.list("impact", "--dbt", branch(old=None, **edited("/ 100", "/ 10")))
    assert [(row["changed"], row["verdict"], row["downstream"]) for row in rows] == [
        ("db.s.pay.euros", "changes_values", ["db.s.wide.euros", "db.s.bill.euros", "db.s.ledger.total"]),
        ("db.s.old", "unused", []),
    ]


def test_an_edit_that_was_not_compiled_is_no_pass(production):
    done = gate(production, branch(old=("select 2 as two", {"compiled_code": None})), code=1)
    assert "not checked: model.p.old (edited, but not compiled" in done.err
    assert "changes no column" not in done.err


def test_a_production_that_was_never_compiled_is_no_edit(harvester):
    harvester.run(target("parsed", {"a": ("select 1 as x", {"compiled_code": None})}))
    assert harvester.list("impact", "--dbt", target("branch", {"a": "select 1 as x"})) == []


def incremental(folder, *, is_built, days=3, unit="day", **more):
    """A model as dbt compiles it where its table exists, or does not. Only the first calls the macro."""
    recent = f"where day > (select max(day) - {days} from db.s.log)"
    query = "select a.day, a.n + {} as n, {} as earlier from db.raw.a"
    first, later = query.format(0, 0), query.format("log.n", "log.n") + " join db.s.log using (day) "
    raw = f"{{% if is_incremental() %}}\n{later} {recent} {{{{ back() }}}}{{% else %}}{first}{{% endif %}}"
    fields = {"compiled_code": later + recent if is_built else first}
    fields["depends_on"] = {"macros": ["macro.p.back"] if is_built else []}
    return target(folder, {"log": (raw, fields)}, macros={"macro.p.back": {"macro_sql": unit}}, **more)


@pytest.mark.parametrize(
    ("is_built", "edit", "change"),
    [(True, {}, None), (False, {}, None), (False, {"days": 7}, "changed conditional code"), (True, {"unit": "w"}, "")],
)
def test_an_incremental_model_compiles_in_two_ways(harvester, is_built, edit, change):
    harvester.run(incremental("production", is_built=is_built))
    rows = harvester.list("impact", "--dbt", incremental("branch", is_built=not is_built and not edit, day=2, **edit))
    assert bool(rows) == (change is not None)
    assert not change or [row["change"] for row in rows] == [change]


HIDDEN = {
    "a macro in the block": ("{% if is_incremental() %} where day > {{ p.outer() }} {% endif %}", "{{ back() }}"),
    "the block in a macro": ("{{ outer() }}", "{% if is_incremental() %} where day > {{ back() }} {% endif %}"),
    "an assignment": ("{% set n = back() %}{% set m = n %}{% if is_incremental() %} limit {{ m }} {% endif %}", ""),
    "a named condition": ("{% set on = outer() %}{% if on %} limit {{ back() }} {% endif %}", "{{ is_incremental() }}"),
    "a later condition": ("{% if false %}{% elif is_incremental() %} limit {{ back() }} {% endif %}", ""),
    "an expression": ("{{ back() if is_incremental() else '' }}", ""),
}


@pytest.mark.parametrize(("raw", "outer"), HIDDEN.values(), ids=HIDDEN)
def test_a_macro_counts_even_if_neither_compilation_called_it(harvester, raw, outer):
    def project(folder, day, **edits):
        texts = {"outer": outer, "back": "3", "unused": "1"} | edits
        macros = {f"macro.p.{name}": {"macro_sql": text} for name, text in texts.items()}
        query = "select day from db.raw.a"
        return target(folder, {"log": (f"{query} {raw}", {"compiled_code": query})}, day=day, macros=macros)

    harvester.run(project("production", 1), "--store-format", "parquet")
    assert harvester.list("impact", "--dbt", project("same", 2, unused="2", back=" 3 {# days #}")) == []
    rows = harvester.list("impact", "--dbt", project("branch", 2, back="7"))
    assert [(row["changed"], row["change"]) for row in rows] == [("db.s.log", "changed conditional code")]


def test_a_variable_that_cannot_be_compared_is_named_and_a_column_that_it_removes_is_found(harvester):
    raw = "select {{ var('kept') }} from db.raw.a {% if is_incremental() %} where n > {{ var('least') }} {% endif %}"

    def project(folder, columns, day=2):
        return target(folder, {"log": (raw, {"compiled_code": f"select {columns} from db.raw.a"})}, day=day)

    harvester.run(project("production", "day, n", day=1), "--store-format", "parquet")
    said = gate(harvester, project("same", "day, n"), code=0).err
    assert "not compared: the variables least in model.p.log" in said
    rows = harvester.list("impact", "--dbt", project("branch", "day"))
    assert [(row["changed"], row["change"]) for row in rows] == [("db.s.log.n", "removed")]


def test_a_model_that_only_reads_itself_can_go(harvester):
    harvester.run(incremental("production", is_built=True))
    (row,) = harvester.list("impact", "--dbt", target("branch", {"other": "select 1 as x"}, day=2))
    assert (row["changed"], row["verdict"]) == ("db.s.log", "unused")


def test_a_folder_that_cannot_be_compared(production, shop, tmp_path):
    assert "Harvest production's artifacts first" in gate(shop, branch(), code=2).err
    (tmp_path / "empty").mkdir()
    assert "dbt" in gate(production, tmp_path / "empty", code=2).err
    (branch() / "manifest.json").write_text('{"metadata": ')
    assert "not valid JSON" in gate(production, "branch", code=2).err
