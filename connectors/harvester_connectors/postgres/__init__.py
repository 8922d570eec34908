"""Postgres server logs, and optionally the server's catalog. See docs/postgres.md."""

from harvester_connectors.postgres.source import PostgresSource

__all__ = ["PostgresSource"]
