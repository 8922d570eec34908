"""Snowflake's ACCOUNT_USAGE views, live or exported. See docs/snowflake.md."""

from harvester_connectors.snowflake.source import SnowflakeSource

__all__ = ["SnowflakeSource"]
