"""OpenLineage events that other tools sent, from files or a Kafka topic. See docs/events.md."""

from harvester_connectors.openlineage.source import OpenLineageSource

__all__ = ["OpenLineageSource"]
