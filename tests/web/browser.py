"""Starts a browser, and finds the parts of the page."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)


def card(page, dataset):
    return page.get_by_role("article", name=f"shop.{dataset}", exact=True)


def row(page, name):
    dataset, _, column = name.rpartition(".")
    return card(page, dataset).locator(f'[data-column="{column}"]')


def panel(page):
    return page.get_by_role("complementary", name="Details")


def showing(page, name):
    """Waits until the side panel is about this dataset or column, and all has arrived."""
    expect(panel(page).get_by_role("heading", level=2)).to_have_text(name)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def lit_columns(page):
    name = "row => `${row.closest('.card').ariaLabel.replace('shop.', '')}.${row.dataset.column}`"
    return set(page.locator(".row.lit").evaluate_all(f"rows => rows.map({name})"))


def search(page, text):
    page.get_by_role("combobox", name="Search").fill(text)
    page.keyboard.press("Enter")


def overlapping_cards(page):
    boxes = page.locator(".card").evaluate_all("cards => cards.map(card => card.getBoundingClientRect().toJSON())")
    return [
        (one, other)
        for at, one in enumerate(boxes)
        for other in boxes[:at]
        if min(one["right"], other["right"]) > max(one["left"], other["left"])
        and min(one["bottom"], other["bottom"]) > max(one["top"], other["top"])
    ]
