"""The commands that write history: run, backfill and rebuild."""

import gc
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harvester.cli import publishing
from harvester.cli.options import ConfigOption, Since, StoreOption, Until, range_of, settings_from
from harvester.errors import ConfigError

if TYPE_CHECKING:
    from harvester.cli.choosing import Choice
    from harvester.harvest.update import Job
    from harvester.settings import Settings
    from harvester.sources import SourceSettings, Window
    from harvester.store.manifest import Outcome
    from harvester.store.store import Store


class TableFormat(StrEnum):
    DELTA = "delta"
    PARQUET = "parquet"


class Engine(StrEnum):
    LOCAL = "local"
    SPARK = "spark"


Paths = Annotated[
    list[str] | None, typer.Argument(metavar="[PATH]...", help="Logs: files, folders, globs or object storage.")
]
Kind = Annotated[str | None, typer.Option(help="Such as postgres, query-log or spark. Default: told from the files.")]
Dialect = Annotated[str | None, typer.Option(help="A query log's SQL dialect, such as snowflake or databricks.")]
Name = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Only this configured source; with paths, the name to file them under."),
]
Pairs = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A source's setting, such as timezone=Asia/Kolkata."),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes that analyse SQL. Default: one a core, up to 8.")]
EngineOption = Annotated[Engine, typer.Option(help="Where the work is done. The scripts in jobs/ choose spark.")]
StoreFormat = Annotated[TableFormat | None, typer.Option(help="For a new store. Default: delta.")]


def run(
    paths: Paths = None,
    kind: Kind = None,
    dialect: Dialect = None,
    source: Name = None,
    set_: Pairs = None,
    since: Since = None,
    until: Until = None,
    workers: Workers = None,
    engine: EngineOption = Engine.LOCAL,
    store: StoreOption = None,
    store_format: StoreFormat = None,
    config: ConfigOption = None,
) -> None:
    """Harvest the given logs, or else the configured sources, and publish."""
    from harvester.cli.choosing import Choice
    from harvester.sources import Window

    settings = _settings(config, store, store_format, workers)
    sources = _sources(Choice(paths, kind, dialect, source, set_), settings, config, engine)
    _conclude(*harvest_all(sources, settings, Window(*range_of(since, until)), engine), settings)


def backfill(
    since: Since,
    paths: Paths = None,
    kind: Kind = None,
    dialect: Dialect = None,
    source: Name = None,
    set_: Pairs = None,
    until: Until = None,
    workers: Workers = None,
    engine: EngineOption = Engine.LOCAL,
    store: StoreOption = None,
    store_format: StoreFormat = None,
    config: ConfigOption = None,
) -> None:
    """Harvest a past range. If it is stopped, the same command goes on from there."""
    from harvester.cli.choosing import Choice
    from harvester.harvest.backfill import backfill as backfill_one
    from harvester.sources import Window
    from harvester.store.store import Store

    settings, window = _settings(config, store, store_format, workers), Window(*range_of(since, until))
    sources = _sources(Choice(paths, kind, dialect, source, set_), settings, config, engine)
    opened = Store(settings.store, create=True)
    failed = _each(opened, sources, settings, engine, lambda job: backfill_one(job, sources[job.source], window))
    _conclude(opened, failed, settings)


def rebuild(
    source: Annotated[str | None, typer.Option(metavar="NAME", help="Only this source.")] = None,
    workers: Workers = None,
    engine: EngineOption = Engine.LOCAL,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Derive all lineage again from the store alone, as after an upgrade."""
    from harvester.harvest.harvest import rebuild as rebuild_one
    from harvester.settings.section import nearest
    from harvester.store.store import Store

    settings = _settings(config, store, None, workers)
    opened = Store(settings.store)
    names = [name for name, entry in opened.manifest.sources.items() if entry.fingerprint]
    if source and source not in names:
        raise ConfigError(f"the store has no source named {source!r}", fix=nearest(source, names))
    _conclude(opened, _each(opened, [source] if source else names, settings, engine, rebuild_one), settings)


def harvest_all(
    sources: dict[str, "SourceSettings"], settings: "Settings", window: "Window", engine: Engine
) -> tuple["Store", list[str]]:
    from harvester.harvest.harvest import harvest
    from harvester.store.store import Store

    store = Store(settings.store, create=True)
    return store, _each(store, sources, settings, engine, lambda job: harvest(job, sources[job.source], window))


def _settings(config: Path | None, store: str | None, form: TableFormat | None, workers: int | None) -> "Settings":
    settings = settings_from(config, store)
    table_format = form.value if form else settings.store.format
    return settings.model_copy(
        update={
            "store": settings.store.model_copy(update={"format": table_format}),
            "workers": workers or settings.workers or min(os.cpu_count() or 1, 8),
        }
    )


def _sources(
    choice: "Choice", settings: "Settings", config: Path | None, engine: Engine
) -> dict[str, "SourceSettings"]:
    sources = choice.sources(settings, config)
    if engine is Engine.SPARK:
        choice.refuse_secrets(sources)
    return sources


def _each(
    store: "Store", names: Iterable[str], settings: "Settings", engine: Engine, work: Callable[["Job"], "Outcome"]
) -> list[str]:
    """Gives the sources that failed. They do not hold up the others."""
    from harvester.cli import progress
    from harvester.harvest.harvest import rebuild as rebuild_one
    from harvester.harvest.spark import spark
    from harvester.harvest.update import Job

    # A harvest makes millions of small records and few cycles, so the collector's usual pace is wasted.
    gc.set_threshold(100_000, 20, 100)
    failed = []
    with spark(store.folder) if engine is Engine.SPARK else nullcontext() as cluster:
        for name in names:
            with progress.shown(name) as reporter:
                outcome = work(Job(store, name, settings, reporter, cluster))
            progress.summarize(outcome, store.manifest.sources.get(name))
            failed += [name] * bool(outcome.errors)
        for name, entry in store.manifest.sources.items():
            if entry.fingerprint and entry.is_logged_elsewhere != store.manifest.is_logged_elsewhere(entry):
                failed += [name] * bool(rebuild_one(Job(store, name, settings)).errors)
    print(f"Store: {store.folder.url} ({store.manifest.table_format})", file=sys.stderr)
    return failed


def _conclude(store: "Store", failed: list[str], settings: "Settings") -> None:
    failed += publishing.after_harvest(store, settings)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
        raise typer.Exit(1)


COMMANDS = (run, backfill, rebuild)
