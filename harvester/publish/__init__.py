"""What a destination is, and the helpers that connectors share. docs/destinations.md shows how to write one."""

from harvester.publish.http import Http, Url
from harvester.publish.retries import DeliveryError, RejectedError, Retries, RetrySettings, UnavailableError

__all__ = ["DeliveryError", "Http", "RejectedError", "Retries", "RetrySettings", "UnavailableError", "Url"]
