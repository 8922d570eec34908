"""The commands that write: run, demo and init."""

import os
import sys
from enum import StrEnum
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harvester.cli.options import ConfigOption, Format, FormatOption, Since, StoreOption, Until, range_of, settings_from
from harvester.errors import ConfigError

if TYPE_CHECKING:
    from harvester.settings import Settings
    from harvester.sources import SourceSettings
    from harvester.store.store import Store

_BUNDLED = Path(__file__).parent / "bundled"
_DEMO_STORE = "lineage-demo"
_DEMO_SOURCES = {
    "postgres": ("postgresql.log", "postgres://shop.example:5432"),
    "snowflake": ("snowflake", "snowflake://example-shop"),
    "databricks": ("databricks", "unitycatalog://shop.example"),
}
_DEMO_TABLES = (
    *("shop.analytics.customer_orders", "shop.mart.customer_emails", "shop.mart.ledger"),
    *("SALES.MART.REVENUE", "lake.gold.visits"),
)


class TableFormat(StrEnum):
    DELTA = "delta"
    PARQUET = "parquet"


def run(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Logs: files, folders, globs or object storage.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="postgres, query-log, snowflake or databricks. Default: told from the files.")
    ] = None,
    dialect: Annotated[
        str | None, typer.Option(help="A query log's SQL dialect, such as snowflake or databricks.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only this configured source; with paths, the name to file them under."),
    ] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A source's setting, such as timezone=Asia/Kolkata."),
    ] = None,
    since: Since = None,
    until: Until = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes that analyse SQL. Default: one a core, up to 8.")
    ] = None,
    store: StoreOption = None,
    store_format: Annotated[TableFormat | None, typer.Option(help="For a new store. Default: delta.")] = None,
    config: ConfigOption = None,
) -> None:
    """Harvest the given logs, or else the configured sources."""
    settings = settings_from(config, store)
    if store_format:
        settings = settings.model_copy(
            update={"store": settings.store.model_copy(update={"format": store_format.value})}
        )
    overrides = _overrides(set_ or []) | ({"dialect": dialect} if dialect else {})
    if paths:
        sources = _from_paths(paths, kind, source, overrides, settings)
    else:
        sources = _configured(settings, kind, source, overrides, f"{config or 'harvester.toml'}: ")
    _harvest(sources, settings.model_copy(update={"workers": workers or settings.workers}), range_of(since, until))


def demo(store: StoreOption = None, config: ConfigOption = None) -> None:
    """Harvest the bundled logs, and show the result."""
    from harvester.cli import output
    from harvester.settings import Settings, StoreSettings
    from harvester.store.queries import current_edges

    settings = Settings(store=StoreSettings(path=store or _DEMO_STORE))
    sources: dict[str, SourceSettings] = {}
    for kind, (path, namespace) in _DEMO_SOURCES.items():
        sources |= _from_paths([str(_BUNDLED / path)], kind, f"demo-{kind}", {"namespace": namespace}, settings)
    opened = _harvest(sources, settings, (None, None))
    edges = list(current_edges(opened))
    print(
        f"\nThe lineage of {len(_DEMO_TABLES)} of its {len({edge.target_dataset for edge in edges})} derived tables:\n"
    )
    output.trees([edge for edge in edges if edge.target_dataset in _DEMO_TABLES])
    print("\nNext:")
    for command in ("edges", "edges --as-of '2026-12-25 04:11:05'", "runs", "events", "status"):
        print(f"  harvester {command} --store {settings.store.path}")


def doctor(form: FormatOption = Format.TABLE, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Say what the store and the configured sources lack."""
    from harvester.cli import output
    from harvester.harvest.doctor import findings

    rows = [{"of": of, **finding._asdict()} for of, finding in findings(settings_from(config, store))]
    fields = ("verdict", "of", "subject", "detail")
    output.write(rows, form, fields, {field: itemgetter(field) for field in fields})
    if any(row["verdict"] == "failed" for row in rows):
        raise typer.Exit(1)


def init(store: StoreOption = None, config: ConfigOption = None) -> None:
    """Write a commented settings file."""
    import json

    path = config or Path("harvester.toml")
    text = (_BUNDLED / "harvester.toml").read_text(encoding="utf-8")
    if store:
        text = text.replace(
            '"lineage-store"',
            json.dumps(store if "://" in store else str(Path(store).absolute()), ensure_ascii=False),
            1,
        )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ConfigError(f"{path} exists already", fix="Edit it, or name another file with --config.") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}", fix="Name another file with --config.") from None
    print(f"Wrote {path}. Describe your sources in it, then: harvester run{f' --config {path}' if config else ''}")


def _overrides(pairs: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise ConfigError("--set takes KEY=VALUE", fix="For example: --set timezone=Asia/Kolkata")
        table, dot, inner = key.partition(".")
        values[table] = values.get(table, {}) | {inner: value} if dot else value
    return values


def _from_paths(
    paths: list[str], kind: str | None, name: str | None, overrides: dict[str, Any], settings: "Settings"
) -> dict[str, "SourceSettings"]:
    """The name does not depend on the path, so that tomorrow's file continues today's history."""
    from harvester.settings import check_source_name
    from harvester.sources import registry
    from harvester.sql.dialects import rules_for

    base = settings.sources.get(name or "", {})
    kind = kind or base.get("kind")
    dialect = rules_for(overrides["dialect"]).name if "dialect" in overrides else None
    by_kind = {kind: paths} if kind else registry.detect(paths, overrides.get("storage_options", {}), dialect)
    if name and len(by_kind) > 1:
        raise ConfigError(
            f"the paths hold {' and '.join(by_kind)} files, which cannot be one source", fix="Add --kind."
        )
    sources = {}
    for found, patterns in by_kind.items():
        values: dict[str, Any] = base | overrides | {"kind": found, "path": patterns}
        fixed = getattr(registry.source_type(found), "dialect", None)
        if fixed and (len(by_kind) > 1 or rules_for(values.get("dialect", fixed)).name == fixed):
            values.pop("dialect", None)
        label = name or (f"{found}-{rules_for(values['dialect']).name}" if "dialect" in values else found)
        check_source_name(label)
        sources[label] = registry.settings_of(values, f"source {label}: ")
    return sources


def _configured(
    settings: "Settings", kind: str | None, name: str | None, overrides: dict[str, Any], place: str
) -> dict[str, "SourceSettings"]:
    from harvester.settings.section import nearest
    from harvester.sources import registry

    if not settings.sources:
        raise ConfigError(
            "there is nothing to harvest", fix="Name a log (harvester run PATH), or configure sources (harvester init)."
        )
    if name and name not in settings.sources:
        raise ConfigError(f"no source is named {name!r}", fix=nearest(name, list(settings.sources)))
    chosen = {
        key: values
        for key, values in settings.sources.items()
        if name in (None, key) and kind in (None, values.get("kind"))
    }
    if not chosen:
        raise ConfigError(f"no configured source is of the kind {kind!r}", fix="Leave --kind out.")
    return {key: registry.settings_of(values | overrides, f"{place}sources.{key}: ") for key, values in chosen.items()}


def _harvest(
    sources: dict[str, "SourceSettings"], settings: "Settings", window: tuple[int | None, int | None]
) -> "Store":
    from harvester.cli import progress
    from harvester.harvest.harvest import harvest
    from harvester.sources import Window, registry
    from harvester.store.store import Store

    settings = settings.model_copy(update={"workers": settings.workers or min(os.cpu_count() or 1, 8)})
    store = Store(settings.store, create=True)
    failed = []
    for name, source in sorted(sources.items(), key=lambda item: registry.source_type(item[1].kind).completes_others):
        with progress.shown(name) as reporter:
            outcome = harvest(store, name, source, settings, Window(*window), reporter)
        progress.summarize(outcome, store.manifest.sources.get(name))
        failed += [name] * bool(outcome.errors)
    print(f"Store: {store.folder.url} ({store.manifest.table_format})", file=sys.stderr)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
        raise typer.Exit(1)
    return store


COMMANDS = (demo, init, doctor, run)
