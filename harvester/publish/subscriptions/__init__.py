"""Tells owners and subscribers what a harvest changed upstream of their datasets."""

from harvester.publish.subscriptions.notify import notify
from harvester.publish.subscriptions.register import Subscription, UnknownWebhookError, add, listed, remove

__all__ = ["Subscription", "UnknownWebhookError", "add", "listed", "notify", "remove"]
