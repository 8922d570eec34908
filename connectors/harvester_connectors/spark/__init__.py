"""Lineage from Spark's plans: those in its event logs, or that of a DataFrame."""

from harvester_connectors.spark.notebook import Lineage, lineage
from harvester_connectors.spark.source import SparkSource

__all__ = ["Lineage", "SparkSource", "lineage"]
