"""The questions that the sample log can answer. The answers are model-labelled."""

from datetime import UTC, datetime

import pytest

from harvester.questions import Node, Questions, UnknownNameError
from tests.questions.conftest import distances, name_of
from tests.support.product import cli

BETWEEN_THE_DBT_RUNS = "2026-12-25 04:11:05"


def test_who_uses_a_column_that_only_filters(shop):
    assert distances(shop.list("impact", "raw.customers.is_test")) == {
        **dict.fromkeys(("mart.customer_emails", "mart.v_paid_orders", "analytics.stg_customers"), 1),
        **dict.fromkeys(("mart.mailing_list", "mart.mv_spend", "analytics.customer_orders"), 2),
    }
    assert shop.list("impact", "is_test", "--direct") == []
    (analyst,) = (row for row in shop.list("impact", "is_test", "--consumers") if row["kind"] == "analyst")
    assert (analyst["name"], analyst["distance"], analyst["uses"][0]) == ("analyst", 0, "shop.raw.customers.is_test")
    assert analyst["last_used"].startswith("2026-12-25T04:11:02")


def test_where_the_email_went(shop):
    assert distances(shop.list("impact", "raw.customers.email", "--direct")) == {
        "mart.customer_emails.email": 1,
        "mart.contacts.contact": 1,
        "mart.v_paid_orders.email": 1,
        "analytics.stg_customers.email": 1,
        "mart.mailing_list.email": 2,
        "mart.mv_spend.email": 2,
    }
    assert [name_of(row) for row in shop.list("impact", "raw.customers.email") if not row["direct"]] == [
        "mart.mv_spend"
    ]


def test_what_changed_between_the_dbt_runs(shop):
    changes = shop.list("diff", "customer_orders", "--from", BETWEEN_THE_DBT_RUNS)
    assert {(row["change"], row["what"], row["column"], row["source_column"]) for row in changes} == {
        *(("removed", "column", "email", None), ("removed", "edge", "email", "email")),
        *(("added", "column", "country", None), ("added", "edge", "country", "country")),
        *(("removed", "edge", None, "email"), ("added", "edge", None, "country")),
    }
    then = distances(shop.list("impact", "raw.customers.email", "--as-of", BETWEEN_THE_DBT_RUNS))
    assert then["analytics.customer_orders.email"] == 2
    first, second = shop.list("history", "customer_orders")
    assert [version["columns"][1] for version in (first, second)] == ["email", "country"]
    assert first["valid_to"] == second["valid_from"]
    assert [(version["runs"], version["jobs"]) for version in (first, second)] == [
        (2, ["model.shop.customer_orders"])
    ] * 2


def test_which_analyst_queries_read_the_email(shop):
    (reader,) = (row for row in shop.list("usage", "raw.customers.email") if row["trigger"] == "ad_hoc")
    assert (reader["user"], reader["statements"], reader["runs"]) == ("analyst", 2, 3)
    copies = {name_of(row) for row in shop.list("impact", "raw.customers.email", "--direct") if row["analysts"]}
    assert copies == {"mart.mv_spend.email", "mart.mailing_list.email"}


def test_each_hop_has_its_expression_job_and_last_run(shop):
    rows = {name_of(row): row for row in shop.list("upstream", "customer_orders.lifetime_value")}
    hop, runs = rows["raw.orders.amount"], {run["run_id"]: run for run in shop.list("runs")}
    assert (hop["how"], hop["expression"], hop["job"]) == (
        "aggregation",
        "SUM(paid.amount)",
        "model.shop.customer_orders",
    )
    assert hop["last_run"] == "2026-12-25T04:11:09.536000Z"
    assert runs[hop["last_run_id"]]["sql"].startswith("create")
    assert (rows["raw.customers.is_test"]["distance"], rows["raw.customers.is_test"]["direct"]) == (2, False)


def test_what_was_undone_is_no_source(shop):
    assert distances(shop.list("upstream", "ledger.amount")) == {"raw.orders.amount": 1, "raw.refunds.amount": 1}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("IS_TEST", "shop.raw.customers.is_test"),
        ("Raw.Customers", "shop.raw.customers"),
        ("contacts", "shop.mart.contacts"),
        ("Contacts.email", "shop.mart.Contacts.eMail"),
        ('"mart"."Größen Report"."Size"', "shop.mart.Größen Report.Size"),
        ("GRÖSSEN REPORT.顧客名", "shop.mart.Größen Report.顧客名"),
        ("Gro\u0308ßen", "shop.raw.Größen"),
        ("postgres://localhost:5432/shop.raw.leads", "shop.raw.leads"),
        ("customer_orders.email", "shop.analytics.customer_orders.email"),
        ("scratch", "shop.staging.scratch"),
    ],
)
def test_names(shop, text, found):
    assert str(Questions.open(shop.store).find(text)) == found


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("raw.custmers.email", "Did you mean shop.raw.customers.email"),
        ("raw.customers.emial", "Did you mean shop.raw.customers.email"),
        ("is_tset", "Did you mean shop.raw.customers.is_test"),
        ("ustomers", "Did you mean shop.raw.customers"),
        ("CONTACTS", "Use one of: shop.mart.Contacts, shop.mart.contacts."),
        ("orders", "Use one of: shop.archive.orders, shop.raw.orders."),
        ("", "no dataset or column is named ''"),
        ("..", "no dataset or column is named '..'"),
    ],
)
def test_a_name_that_fits_nothing_or_too_much(shop, text, told):
    assert told in cli("impact", text, *shop.options, code=2).err


def test_from_python(shop):
    questions = Questions.open(shop.store)
    email = Node("postgres://localhost:5432", "shop.raw.customers", "email")
    assert questions.search("raw.customers.em") == [email]
    assert "shop.mart.never_committed" not in map(str, questions.search("mart."))
    assert [len(one.impact(email).rows) for one in (questions, questions.at(datetime(2026, 1, 1, tzinfo=UTC)))] == [
        7,
        0,
    ]
    (described,), (activity,) = questions.describe(["mailing_list"]), questions.activity(["mailing_list"])
    assert [column.name for column in described.columns] == ["id", "email"]
    assert [one.sql[:34] for one in activity.statements] == ["CREATE TABLE mart.mailing_list_new"]
    assert ([reader.user for reader in activity.analysts], len(activity.runs)) == (["analyst"], 3)
    with pytest.raises(UnknownNameError):
        questions.impact(email._replace(namespace="elsewhere"))
