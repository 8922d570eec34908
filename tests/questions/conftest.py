from pathlib import Path

import pytest

from tests.postgres.sample import STDERR
from tests.support.product import Harvester, query_rows, write_jsonl


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The sample log's store, which no test changes."""
    harvester = Harvester(tmp_path_factory.mktemp("shop") / "store")
    harvester.run(STDERR, "--config", write_settings("", harvester.store.parent))
    return harvester


@pytest.fixture
def harvested(harvester):
    """Harvests statements, a minute apart unless `step` says otherwise."""

    def harvest(*statements, dialect="postgres", **options):
        harvester.run(write_jsonl(Path("log.jsonl"), query_rows(statements, **options)), "--dialect", dialect)
        return harvester

    return harvest


def write_settings(text, folder="."):
    path = Path(folder, "harvester.toml")
    path.write_text(text, encoding="utf-8")
    return path


def name_of(row):
    """Without the usual database and schema."""
    name = ".".join(filter(None, (row["dataset"], row.get("column"))))
    return name.removeprefix("db.s.").removeprefix("shop.")


def distances(rows):
    found = {name_of(row): row["distance"] for row in rows}
    assert len(found) == len(rows)
    return found
