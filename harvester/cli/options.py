"""The options that commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harvester import __version__
from harvester.errors import ConfigError

if TYPE_CHECKING:
    from harvester.settings import Settings
    from harvester.store.store import Store


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="PATH", help="A folder or an s3://, gs:// or abfss:// address.")
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings. Default: ./harvester.toml, if it exists.")
]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="json is one array.")]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="From this time on, such as 2026-03-01 or '2026-03-01 18:00'. UTC unless it has a zone."
    ),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but not including, this time.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lineage-harvester {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Column-level lineage for every run, from the history that your warehouse already keeps."""


def settings_from(config: Path | None, store: str | None) -> "Settings":
    from harvester.settings import load

    _spare_pandas()
    settings = load(config)
    return (
        settings.model_copy(update={"store": settings.store.model_copy(update={"path": store})}) if store else settings
    )


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _spare_pandas() -> None:
    """Arrow imports pandas, if it can, when it first makes an array. That costs up to a second, for nothing."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def open_store(config: Path | None, store: str | None) -> "Store":
    from harvester.store.store import Store

    return Store(settings_from(config, store).store)


def time_of(text: str | None, option: str) -> int | None:
    from harvester.errors import SourceError
    from harvester.sources.times import Clock

    try:
        return None if text is None else Clock(None).read(text)
    except (ValueError, SourceError):
        fix = "Write it as 2026-03-01, '2026-03-01 18:00' or 2026-03-01T18:00:00+01:00."
        raise ConfigError(f"{option}: {text!r} is not a time, or has more than one meaning", fix=fix) from None


def range_of(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    start, end = time_of(since, "--since"), time_of(until, "--until")
    if start is not None and end is not None and start >= end:
        raise ConfigError("--since is not before --until", fix="Swap them.")
    return start, end
