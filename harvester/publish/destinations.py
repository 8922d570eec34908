"""Which destinations there are: those in the settings, on the command line or in OpenLineage's variables."""

import os
from collections.abc import Mapping
from typing import Any

from harvester.errors import ConfigError, HarvesterError
from harvester.publish.base import Destination, DestinationSettings
from harvester.settings import Settings
from harvester.sources.registry import Registry

KINDS = Registry[Destination[Any]]("harvester.destinations", "destination")

Values = Mapping[str, Any]


def named(settings: Settings, url: str | None = None) -> dict[str, Values]:
    """As with OpenLineage's own clients, OPENLINEAGE_URL counts only when nothing else is configured."""
    if url is not None:
        return {"url": {"kind": "openlineage", "url": url} | _from_environment()}
    found: dict[str, Values] = dict(settings.destinations)
    if not found and os.environ.get("OPENLINEAGE_URL") and not is_disabled():
        found["openlineage"] = {"kind": "openlineage"}
    for name, values in found.items():
        if values.get("kind") == "openlineage" and "url" not in values and os.environ.get("OPENLINEAGE_URL"):
            found[name] = {"url": os.environ["OPENLINEAGE_URL"], **_from_environment(), **values}
    return found


def is_disabled() -> bool:
    return os.environ.get("OPENLINEAGE_DISABLED", "").lower() == "true"


def checked(found: Mapping[str, Values]) -> tuple[dict[str, DestinationSettings], list[HarvesterError]]:
    """One destination's wrong setting, or unset secret, holds up no other."""
    chosen, errors = {}, []
    names: dict[tuple[str, str], str] = {}
    for name, values in found.items():
        try:
            one = settings_of(name, values)
            first = names.setdefault((one.kind, one.address), name)
            if first != name:
                raise ConfigError(f"the destinations {first} and {name} have one address", fix="Remove one.")
            chosen[name] = one
        except HarvesterError as error:
            errors.append(error)
    return chosen, errors


def settings_of(name: str, values: Values) -> DestinationSettings:
    if not (name.isascii() and name[:1].isalnum() and name.replace("-", "").replace("_", "").isalnum()):
        raise ConfigError(f"{name!r} cannot name a destination", fix="Use letters, digits, '-' and '_'.")
    found: DestinationSettings = KINDS.settings_of(values, f"destination {name}: ")
    return found


def _from_environment() -> dict[str, str]:
    variables = {"token": "OPENLINEAGE_API_KEY", "endpoint": "OPENLINEAGE_ENDPOINT"}
    return {key: os.environ[variable] for key, variable in variables.items() if os.environ.get(variable)}
