"""Lineage from Spark's plans: those in its event logs, or that of a DataFrame. See docs/spark.md.

`logs` gives events, `application` groups them into statements, `plans` reads each one's plan, `tracing` follows its
columns, and `reports` states the result.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from harvester_connectors.spark.source import SparkSource

if TYPE_CHECKING:
    from harvester_connectors.spark.notebook import Lineage, lineage

__all__ = ["Lineage", "SparkSource", "lineage"]


def __getattr__(name: str) -> object:
    # Telling what kind of log a path holds imports every connector, and needs nothing that reads plans.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.notebook"), name)
