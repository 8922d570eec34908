"""OpenLineage events as JSON Lines, in a folder on a disk or in a bucket."""

import os
import uuid
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from harvester import files
from harvester.errors import HarvesterError
from harvester.model.lineage import content_id
from harvester.model.times import moment
from harvester.publish import DeliveryError, Event, EventDestination, EventSettings
from harvester.settings.section import Secret


class FilesSettings(EventSettings):
    path: str
    storage_options: dict[str, Secret] = {}

    @property
    def address(self) -> str:
        if files.is_remote(self.path):
            files.client_options(self.path, self.storage_options)
            return self.path.rstrip("/")
        return os.path.abspath(files.local_path(self.path))  # noqa: PTH100 (a link that is moved keeps its record)


class EventFiles(EventDestination[FilesSettings]):
    settings_type = FilesSettings
    batch_size = 5000

    def check(self) -> str:
        self._write(f".probe-{uuid.uuid4().hex}", None)
        return "it can be written"

    def send(self, events: Sequence[Event]) -> None:
        """A file is named after its first event, so one that is written again after a kill replaces itself."""
        first = events[0]
        name = f"{moment(first.time):%Y-%m-%d/%H%M%S.%f}-{content_id(first.body)[:12]}.jsonl"
        self._write(name, b"".join(event.body + b"\n" for event in events))

    @cached_property
    def _bucket(self) -> Any:
        return files.bucket(self.settings.address, self.settings.storage_options)

    def _write(self, name: str, data: bytes | None) -> None:
        """With no data, it leaves nothing behind."""
        try:
            if files.is_remote(self.settings.path):
                self._bucket.put(name, data or b"")
                if data is None:
                    self._bucket.delete(name)
                return
            target = files.local_path(self.settings.address) / name
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".{target.name}.tmp")
            with draft.open("wb") as out:
                out.write(data or b"")
                out.flush()
                os.fsync(out.fileno())
            draft.unlink() if data is None else draft.replace(target)
        except HarvesterError:
            raise
        except Exception as error:
            fix = "Check the path, the permissions and the free space."
            raise DeliveryError(f"{self.settings.address}: {files.reason(error)}", fix=fix) from None
