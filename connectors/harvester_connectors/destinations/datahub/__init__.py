"""DataHub, through its own API. See docs/destinations.md."""

from harvester_connectors.destinations.datahub.catalog import DataHub

__all__ = ["DataHub"]
