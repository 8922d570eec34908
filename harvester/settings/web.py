"""The settings of `harvester serve`."""

from typing import Any, Literal

from pydantic import Field

from harvester.settings.section import Secret, Section, Strings


class WebSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8080, ge=0, le=65535)
    token: Secret | None = None
    names: Strings = ()
    """The host names under which people reach the server."""
    allow: tuple[Literal["events", "subscriptions"], ...] = ()
    """What requests may write."""
    max_body_mb: float = Field(default=10, gt=0)
    events: dict[str, Any] = {}
    """Settings of the `openlineage` source that reads the received events."""

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 1_000_000)
