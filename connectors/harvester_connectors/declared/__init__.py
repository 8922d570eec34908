"""Lineage, owners and descriptions that people write down. See docs/declared.md."""

from harvester_connectors.declared.source import DeclaredSource

__all__ = ["DeclaredSource"]
