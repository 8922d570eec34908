"""Walks executions in time order, and owns all state: connections, transactions, columns and current lineage."""
