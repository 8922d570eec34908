"""Exported query logs and SQL scripts, in any dialect. See docs/query-logs.md."""

from harvester_connectors.query_log.source import QueryLogSource

__all__ = ["QueryLogSource"]
