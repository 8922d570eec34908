"""The settings file: TOML, checked by pydantic, with secrets kept outside it."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from harvester.errors import ConfigError

__all__ = ["Secret"]

DEFAULT_FILE = Path("harvester.toml")
DEFAULT_STORE = "lineage-store"

Model = TypeVar("Model", bound=BaseModel)


def _reveal(value: object) -> object:
    if not isinstance(value, Mapping):
        return value
    if value.keys() == {"env"}:
        if not os.environ.get(value["env"]):
            raise ValueError(f"the environment variable {value['env']} is not set")
        return os.environ[value["env"]]
    if value.keys() == {"file"}:
        try:
            return Path(value["file"]).expanduser().read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError):
            raise ValueError(f"cannot read the file {value['file']}") from None
    raise ValueError('write a secret as { env = "NAME" } or { file = "PATH" }')


Secret = Annotated[SecretStr, BeforeValidator(_reveal)]
"""A setting that may be given as `{ env = "NAME" }` or `{ file = "PATH" }`."""
Strings = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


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


def validate(model: type[Model], values: Mapping[str, Any], place: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        message, fix = _explain(model, problems[0])
        raise ConfigError(place + message, fix=fix) from None


def _explain(model: type[BaseModel], problem: ErrorDetails) -> tuple[str, str]:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting", nearest(str(problem["loc"][-1]), _keys(model, problem["loc"][:-1]))
    if problem["type"] == "missing":
        return f"{key} is missing", "Add it; see docs/configuration.md."
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": "), "See docs/configuration.md."


def nearest(wrong: str, known: list[str]) -> str:
    close = difflib.get_close_matches(wrong.lower(), known, n=1, cutoff=0.5)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(sorted(known))}."


def _keys(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for step in location:
        if isinstance(step, str) and step in model.model_fields:
            annotation = model.model_fields[step].annotation
            options = (annotation, *get_args(annotation))
            model = next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), model)
    return [field.alias or name for name, field in model.model_fields.items()]
