"""The settings file: TOML, checked by pydantic, with secrets kept outside it."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from harvester.errors import ConfigError
from harvester.settings.questions import CheckSettings, ErasureSettings, TagRule
from harvester.settings.section import Secret, Section, Strings, validate
from harvester.settings.subscriptions import SubscriptionSettings
from harvester.settings.web import WebSettings

__all__ = ["Secret"]

DEFAULT_FILE = Path("harvester.toml")
DEFAULT_STORE = "lineage-store"


class StoreSettings(Section):
    path: str = DEFAULT_STORE
    format: Literal["delta", "parquet"] | None = None
    storage_options: dict[str, Secret] = {}


class Filter(Section):
    include: Strings = ()
    exclude: Strings = ()


class Filters(Section):
    users: Filter = Filter()
    datasets: Filter = Filter()
    keep_noise: bool = False


class TriggerRule(Section):
    trigger: Literal["scheduled", "ad_hoc"]
    user: Strings = ()
    application: Strings = ()
    job: Strings = ()
    writes: bool | None = None


class Settings(Section):
    store: StoreSettings = StoreSettings()
    sources: dict[str, dict[str, Any]] = {}
    destinations: dict[str, dict[str, Any]] = {}
    subscriptions: SubscriptionSettings = SubscriptionSettings()
    tags: tuple[TagRule, ...] = ()
    check: CheckSettings = CheckSettings()
    erasure: ErasureSettings = ErasureSettings()
    web: WebSettings = WebSettings()
    filters: Filters = Filters()
    triggers: tuple[TriggerRule, ...] = ()
    workers: int | None = Field(default=None, ge=1)
    statement_timeout: float = Field(default=60, gt=0)


def load(path: Path | None) -> Settings:
    """Paths in the file are relative to the file, so that a scheduler may start anywhere."""
    if path is None and not DEFAULT_FILE.exists():
        return Settings()
    path = path or DEFAULT_FILE
    try:
        raw = path.read_bytes()
        document = tomllib.loads(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}", fix="`harvester init` writes a settings file.") from None
    except UnicodeError:
        raise ConfigError(f"{path}: not UTF-8 text", fix="Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path}: not valid TOML: {error}", fix="Put text in quotes, Windows paths in 'single' ones."
        ) from None
    _anchor(document, path.parent)
    settings = validate(Settings, document, f"{path}: ")
    for name in settings.sources:
        check_source_name(name)
    return settings


def check_source_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise ConfigError(f"{name!r} cannot name a source", fix="Use letters, digits, '-', '_' and '.'.")


def _anchor(table: dict[str, Any], folder: Path) -> None:
    def anchored(path: object) -> object:
        return str(folder / Path(path).expanduser()) if isinstance(path, str) and "://" not in path else path

    for key, value in table.items():
        if isinstance(value, dict):
            _anchor(value, folder)
        elif key in ("path", "file"):
            table[key] = [anchored(item) for item in value] if isinstance(value, list) else anchored(value)
