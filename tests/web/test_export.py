"""`--format html`, opened as a file with the network off."""

import pytest
from playwright.sync_api import expect

from tests.support.product import cli
from tests.web.browser import card, lit_columns, panel, row, search, showing
from tests.web.histories import IMAGE, LITERAL, SCRIPT


@pytest.fixture
def export(shop, page, tmp_path):
    def opened(*args):
        path = tmp_path / "answer.html"
        path.write_text(cli(*args, "--format", "html", *shop.options).out, encoding="utf-8")
        page.context.set_offline(True)
        page.goto(path.as_uri())
        return path.read_text(encoding="utf-8")

    return opened


def test_impact_stays_interactive(export, page, shop):
    assert LITERAL not in export("impact", "raw.customers")
    expect(page.get_by_role("heading", level=1)).to_have_text("Impact of shop.raw.customers")
    search(page, "email_hash")
    showing(page, "email_hash")
    expect(panel(page)).to_contain_text("MD5(email)")
    expect(panel(page)).to_contain_text("CREATE TABLE crm.ad_audience")
    page.get_by_label("Indirect edges").uncheck()
    expect(page.locator(".wires .indirect")).to_have_count(0)
    emails = {f"{table}.email" for table in ("raw.customers", "staging.customers", "mart.customer_value")}
    assert lit_columns(page) == {*emails, "crm.ad_audience.email_hash"}

    rows = shop.list("impact", "raw.customers")
    page.get_by_role("link", name=f"{len(rows)} rows").click()
    expect(page.locator("tbody td:nth-child(2)")).to_have_text([one["dataset"] for one in rows])


def test_upstream_at_a_date(export, page):
    export("upstream", "lifetime_value", "--as-of", "2026-03-02")
    expect(page.locator(".toolbar")).to_contain_text("as of 2026-03-02 00:00:00 UTC")
    expect(row(page, "raw.orders.amount")).to_be_visible()
    expect(row(page, "raw.orders.discount")).to_have_count(0)


def test_an_incomplete_answer_says_so(export, page):
    export("upstream", "loyalty")
    expect(page.locator(".notes")).to_contain_text("unknown_columns")


def test_an_empty_answer(export, page):
    export("impact", "ad_audience.email_hash")
    showing(page, "email_hash")
    page.get_by_role("link", name="0 rows").click()
    expect(page.get_by_role("main")).to_have_text("The answer has no rows.")


def test_erasure_shows_each_verdict_and_not_the_subject(export, page):
    assert LITERAL not in export("erasure", "raw.customers.email", "--subject", LITERAL)
    expect(card(page, "crm.mailing")).to_contain_text("unchecked")
    expect(card(page, "mart.legacy_contacts")).to_contain_text("dropped")
    expect(page.locator(".card.off")).to_have_count(0)


def test_names_like_markup_show_as_text(export, page):
    export("upstream", f"shop.lab.{SCRIPT}")
    expect(page).to_have_title(f"Upstream of shop.lab.{SCRIPT}")
    expect(card(page, f"lab.{SCRIPT}")).to_contain_text(IMAGE)
    page.get_by_role("link", name="row").click()
    expect(page.get_by_role("table")).to_contain_text(IMAGE)
    assert page.locator("img, main script").count() == 0
