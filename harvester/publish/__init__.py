"""Delivers the store's lineage. These names are all that a new destination needs: see docs/destinations.md."""

from harvester.publish.base import Catalog, CatalogSettings, Event, EventDestination, EventSettings, Plan
from harvester.publish.graph import Difference, Query, Target
from harvester.publish.http import Http, HttpSettings
from harvester.publish.retries import DeliveryError, RejectedError, UnavailableError

__all__ = [
    "Catalog",
    "CatalogSettings",
    "DeliveryError",
    "Difference",
    "Event",
    "EventDestination",
    "EventSettings",
    "Http",
    "HttpSettings",
    "Plan",
    "Query",
    "RejectedError",
    "Target",
    "UnavailableError",
]
