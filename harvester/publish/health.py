"""How each destination stands, for `status` and the web page."""

from collections.abc import Mapping
from typing import Any

import msgspec

from harvester.publish.record import Health, healths
from harvester.store.queries import Row
from harvester.store.store import Store


def deliveries(store: Store, configured: Mapping[str, Mapping[str, Any]] | None = None) -> list[Row]:
    """Each destination or subscription that is configured or was tried. It is `behind` if it lacks a commit."""
    untried = {name: Health(name, str(values.get("kind")), "") for name, values in (configured or {}).items()}
    found = untried | {health.destination: health for health in healths(store.folder)}
    return [
        msgspec.structs.asdict(health)
        | {"examples": msgspec.to_builtins(health.examples), "behind": health.commit < store.manifest.commit}
        for _, health in sorted(found.items())
    ]
