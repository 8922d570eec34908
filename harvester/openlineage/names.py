"""Rules for names that events and destinations share."""

import re

_FINGERPRINT = re.compile(r"\.[0-9a-f]{8}$")


def is_named(job: str) -> bool:
    """A job that dbt or a scheduler named may run many statements. Any other is one shape of statement."""
    return not _FINGERPRINT.search(job)


def marquez_namespace(namespace: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.:/@+-]", "_", namespace)
