"""Every release opens the stores that earlier ones wrote, and carries on with them."""

import zipfile

import pytest

from harvester.store.manifest import FORMAT_VERSION
from tests.store.history import ROWS, assert_whole, harvest
from tests.store.make_fixture import FOLDER, HARVESTED
from tests.support.product import Harvester, cli

KEPT = {"v.x": "t2.x", "from_temp.y": "a.y", "t2.x": "u.z", "t2.y": "u.x", "u.x": "a.x", "u.y": "a.y", "u.z": "a.z"}


def flows(pairs):
    return {f"db.s.{target}": {f"db.s.{source}"} for target, source in pairs.items()}


@pytest.mark.parametrize("form", ["delta", "parquet"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_store(tmp_path, version, form):
    with zipfile.ZipFile(FOLDER / f"format-{version}.zip") as archive:
        archive.extractall(tmp_path)
    harvester = Harvester(tmp_path / form)
    assert harvester.flows() == flows(KEPT)
    assert (len(harvester.list("runs")), len(harvester.events())) == (8, 16)

    harvest(harvester, ROWS[HARVESTED:])
    assert harvester.flows() == flows(KEPT | {"old.y": "a.y"})
    # Only this reads the seal, which no release can derive again.
    cli("rebuild", *harvester.options)
    cli("maintain", *harvester.options)
    assert harvester.flows() == flows(KEPT | {"old.y": "a.y"})
    assert harvester.flows("--as-of", "2026-03-02") == flows({"t.x": "a.x", "t.y": "a.y", "v.x": "t.x"})
    assert len(assert_whole(harvester)["runs"]) == 14
