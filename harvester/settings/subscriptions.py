"""Who hears of upstream changes."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from harvester.settings.section import Secret, Section, Strings, validate


def _address(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ValueError("it must be an http:// or https:// address")
    return url


class Target(Section):
    url: Annotated[Secret, AfterValidator(_address)]
    token: Secret | None = None


class WebhookSettings(Section):
    url: SecretStr | dict[str, str]
    format: Literal["json", "slack"] = "json"
    token: SecretStr | dict[str, str] | None = None
    datasets: Strings = ()
    owners: Strings = ()
    retries: int = Field(default=8, ge=0)
    timeout: float = Field(default=30, gt=0)

    def target(self, name: str) -> Target:
        """Its secrets are looked up only now, so that other commands work on a machine that lacks them."""
        return validate(Target, {"url": self.url, "token": self.token}, f"subscriptions.webhooks.{name}.")


class SubscriptionSettings(Section):
    webhooks: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")], WebhookSettings] = {}
