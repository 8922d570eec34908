"""What a destination is, and the helpers that connectors share. docs/destinations.md shows how to write one."""

from harvester.publish.base import Catalog, CatalogSettings, Event, EventDestination, EventSettings, Plan
from harvester.publish.graph import Dataset, Difference, Flow, Query, Target, Unknown
from harvester.publish.http import Http, Url
from harvester.publish.retries import DeliveryError, RejectedError, Retries, RetrySettings, UnavailableError

__all__ = [
    "Catalog",
    "CatalogSettings",
    "Dataset",
    "DeliveryError",
    "Difference",
    "Event",
    "EventDestination",
    "EventSettings",
    "Flow",
    "Http",
    "Plan",
    "Query",
    "RejectedError",
    "Retries",
    "RetrySettings",
    "Target",
    "UnavailableError",
    "Unknown",
    "Url",
]
