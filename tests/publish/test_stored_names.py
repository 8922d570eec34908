"""Delivery records and change feeds outlive a release, so a rename must not change what they hold."""

from datetime import UTC, datetime

import msgspec

from harvester.publish import Query, Target
from harvester.publish.catalogs import _Published
from harvester.publish.graph import CatalogDataset, CatalogEdge
from harvester.publish.record import DeliveryStatus, RejectedItem
from harvester.questions import Change
from harvester.store.change_feed import ChangeBatch

DATASET = CatalogDataset("ns", "s.t", ("s", "t"))
STORED_DATASET = {
    "namespace": "ns",
    "name": "s.t",
    "parts": ["s", "t"],
    "kind": "table",
    "has_twin": False,
    "aliases": [],
}


def stored(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def test_a_target_is_hashed_by_these_names():
    edge, query = CatalogEdge(DATASET, "a", "b", "IDENTITY", None, False, "q"), Query("q", "", "ns", "j", 1, 2, (), ())
    target = stored(Target(DATASET, (edge,), (query,)))
    assert " ".join(target) == "dataset flows queries ended"
    assert " ".join(target["flows"][0]) == "source source_column target_column subtype expression masking query"
    fields = "id sql job_namespace job first_run last_run users reads writes source is_withdrawn"
    assert " ".join(target["queries"][0]) == fields


def test_claims_keep_their_names():
    expected = {"dataset": STORED_DATASET, "ours": [["a", "b"]]}
    assert stored(_Published(DATASET, {("a", "b")})) == expected


def test_the_status_of_a_delivery_keeps_its_names():
    status = stored(DeliveryStatus("d", "k", "a", "t", "t", 1, 1, 1, [RejectedItem("i", "r")], ["n"], "e"))
    names = "destination kind address last_attempt last_success commit sent set_aside examples notices error"
    assert " ".join(status) == names
    assert status["examples"] == [{"item": "i", "reason": "r"}]


def test_the_change_feed_keeps_its_names():
    batch = stored(ChangeBatch(1, datetime.now(UTC), ["w"], [Change("added", "dataset", "ns", "t")]))
    assert " ".join(batch) == "number time webhooks changes"
    source = "source_namespace source_dataset source_column"
    assert " ".join(batch["changes"][0]) == f"change what namespace dataset column before after {source} type subtype"
