"""How each destination stands, for `status` and the web page."""

import msgspec

from harvester.publish.record import healths
from harvester.store.queries import Row
from harvester.store.store import Store


def deliveries(store: Store) -> list[Row]:
    """A row for each destination or subscription that was ever tried. It is `behind` if it lacks a commit."""
    return [
        msgspec.structs.asdict(health)
        | {"examples": msgspec.to_builtins(health.examples), "behind": health.commit < store.manifest.commit}
        for health in healths(store.folder)
    ]
