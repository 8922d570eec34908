"""The CPU time of `serve` and its page."""

import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.measure import Bench, Figure
from harvester.settings import StoreSettings
from harvester.store.store import Store
from tests.support.product import Harvester
from tests.web import histories
from tests.web.browser import chromium, row, showing
from tests.web.servers import client_of, serving

GRAPHS = {"hub": "core.hub.amount", "wide": "ml.wide.feature_7"}
REPEATS, EVENTS, CLIENTS = 5, 5000, 16


def answering(harvester: Harvester, dataset: str) -> float:
    client, seconds = client_of(harvester), []
    for _ in range(REPEATS):
        before = time.process_time()
        client.get("/page/graph", params={"dataset": dataset, "depth": 4}).raise_for_status()
        seconds.append(time.process_time() - before)
    return statistics.median(seconds)


def drawing(url: str, dataset: str, column: str) -> list[float]:
    """Of the page's main thread: to load and draw the graph, and to light a column."""
    samples = []
    with chromium() as browser:
        for _ in range(REPEATS):
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto(f"{url}/#dataset={dataset}")
            showing(page, dataset)
            drawn = session.send("Performance.getMetrics")
            row(page, column).click()
            showing(page, column.rpartition(".")[2])
            first, both = (
                next(metric["value"] for metric in taken["metrics"] if metric["name"] == "TaskDuration")
                for taken in (drawn, session.send("Performance.getMetrics"))
            )
            samples.append((first, both - first))
            page.close()
    return [*map(statistics.median, zip(*samples, strict=True))]


def receiving(harvester: Harvester) -> float:
    """Of the whole server, from its start to its last harvest."""
    before = sum(os.times()[2:4])
    with (
        serving(harvester, "--allow", "events") as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        for reply in pool.map(lambda n: client.post("/api/v1/lineage", json=histories.event(n)), range(EVENTS)):
            reply.raise_for_status()
    return sum(os.times()[2:4]) - before


def web(bench: Bench) -> Iterator[Figure]:
    """The page on the tests' two large graphs, and the server under a stream of events. Needs Chromium."""
    large = histories.large(bench.folder)
    with serving(large) as server:
        for dataset, column in GRAPHS.items():
            draw, light = drawing(server.url, dataset, column)
            yield Figure(f"{dataset}: the server's answer", f"{answering(large, dataset):.2f} s")
            yield Figure(f"{dataset}: drawing, and lighting a column", f"{draw:.2f} s, {light:.2f} s")
    empty = Harvester(bench.folder / "events")
    seconds = receiving(empty)
    commits = Store(StoreSettings(path=str(empty.store))).manifest.commit
    yield Figure(f"{len(empty.list('runs')):,} runs in {commits} commits", f"{1000 * seconds / EVENTS:.1f} ms an event")
