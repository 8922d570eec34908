"""Clients of object storage, and files that are fetched a range at a time."""

import io
import os
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import IO, Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from harvester.errors import ConfigError

_CREDENTIALS = {
    "s3": ("access_key_id", "web_identity_token_file", "container_credentials", "skip_signature"),
    "gs": ("service_account", "application_credentials", "skip_signature"),
    "az": (
        "account_key",
        "access_key",
        "sas",
        "token",
        "client_secret",
        "use_azure_cli",
        "use_emulator",
        "skip_signature",
    ),
}
_CLOUDS = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az", "azure": "az", "abfs": "az", "abfss": "az", "adl": "az"}
_PREFIXES = {"s3": "aws_", "gs": "google_", "az": "azure_"}
_RANGE = 4 << 20


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("file://")


def client_options(url: str, given: Mapping[str, SecretStr]) -> dict[str, str]:
    """The settings of an object-storage client, which asks the machine's metadata service only when told to."""
    parts = urlsplit(url)
    cloud = _CLOUDS.get(parts.scheme)
    if cloud is None or parts.password:
        raise ConfigError(
            f"cannot use this {parts.scheme}:// address",
            fix="Use s3://, gs://, az:// or abfss://, with no password in it.",
        )
    prefix = _PREFIXES[cloud]
    options = {key.lower(): value.get_secret_value() for key, value in given.items()}
    if options.pop("instance_credentials", "").lower() != "true":
        keys = [*options, *(key.lower() for key in os.environ if key.lower().startswith(prefix))]
        if not any(word in key for key in keys for word in _CREDENTIALS[cloud]):
            raise ConfigError(
                f"{url}: no credentials",
                fix=f"Give them in {prefix.upper()}* variables or in storage_options, "
                'or set instance_credentials = "true" there.',
            )
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    if cloud == "s3":
        if not any("region" in key for key in options):
            options["aws_region"] = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        endpoints = [value for key, value in options.items() if "endpoint" in key]
        endpoints += filter(None, map(os.environ.get, ("AWS_ENDPOINT_URL", "AWS_ENDPOINT")))
        if options.pop("aws_allow_http", None) or any(endpoint.startswith("http://") for endpoint in endpoints[:1]):
            options["allow_http"] = "true"
    return options


def bucket(url: str, given: Mapping[str, SecretStr]) -> Any:
    from obstore.store import from_url

    options = client_options(url, given)
    client: Any = {"allow_http": options.pop("allow_http", "").lower() == "true", "timeout": "10m"}
    retries: Any = {"max_retries": 5, "retry_timeout": timedelta(minutes=1)}
    try:
        return from_url(url, config=options, client_options=client, retry_config=retries)  # type: ignore[call-overload]
    except Exception as error:
        raise ConfigError(f"{url}: {reason(error)}", fix="Check storage_options.") from None


def reason(error: BaseException) -> str:
    """One line of a library's error, without control characters or the query strings that may sign a URL."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return re.sub(r"\?\S+|[\x00-\x1f\x7f-\x9f]", "", text.strip().partition("\n")[0])[:300].rstrip(". ")


class _Ranged(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self.fetch, self.size, self.position = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self.size - self.position)
        try:
            data = self.fetch(self.position, length) if length > 0 else b""
        except Exception as error:
            raise OSError(reason(error)) from None
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def ranged(fetch: Callable[[int, int], bytes], size: int) -> IO[bytes]:
    """A file over `fetch(start, length)`."""
    return io.BufferedReader(_Ranged(fetch, size), _RANGE)
