"""What the Snowflake and Databricks connectors share: system views, read live in windows or from an export."""
