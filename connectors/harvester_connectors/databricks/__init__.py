"""Unity Catalog's lineage and query history, live or exported. See docs/databricks.md."""

from harvester_connectors.databricks.source import DatabricksSource

__all__ = ["DatabricksSource"]
