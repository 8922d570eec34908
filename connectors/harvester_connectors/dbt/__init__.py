"""dbt's manifest, catalog and run results. See docs/dbt.md."""

from harvester_connectors.dbt.source import DbtSource

__all__ = ["DbtSource"]
