"""Who hears of upstream changes."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from harvester.settings.section import Secret, Section, Strings


def _address(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ValueError("it must be an http:// or https:// address")
    return url


class WebhookSettings(Section):
    url: Annotated[Secret, AfterValidator(_address)]
    format: Literal["json", "slack"] = "json"
    token: Secret | None = None
    datasets: Strings = ()
    owners: Strings = ()
    retries: int = Field(default=8, ge=0)
    timeout: float = Field(default=30, gt=0)


class SubscriptionSettings(Section):
    webhooks: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")], WebhookSettings] = {}
