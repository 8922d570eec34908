"""What a source is, and the helpers that connectors share. docs/architecture.md shows how to write one."""

from harvester.model.batches import to_batch
from harvester.model.execution import Execution
from harvester.sources.base import FileSettings, Finding, Slice, Source, SourceSettings, Window

__all__ = ["Execution", "FileSettings", "Finding", "Slice", "Source", "SourceSettings", "Window", "to_batch"]
