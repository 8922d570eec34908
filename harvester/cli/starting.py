"""The commands of the first hour: demo, init and doctor."""

from operator import itemgetter
from pathlib import Path

import typer

from harvester.cli import harvesting, publishing
from harvester.cli.options import ConfigOption, Format, FormatOption, StoreOption, settings_from
from harvester.errors import ConfigError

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


def demo(store: StoreOption = None, config: ConfigOption = None) -> None:
    """Harvest the bundled logs, and show the result."""
    from harvester.cli import choosing, output
    from harvester.settings import Settings, StoreSettings
    from harvester.sources import SourceSettings, Window
    from harvester.store.queries import current_edges

    settings = Settings(store=StoreSettings(path=store or _DEMO_STORE))
    sources: dict[str, SourceSettings] = {}
    for kind, (path, namespace) in _DEMO_SOURCES.items():
        sources |= choosing.from_paths([str(_BUNDLED / path)], kind, f"demo-{kind}", {"namespace": namespace}, settings)
    opened, failed = harvesting.harvest_all(sources, settings, Window(), harvesting.Engine.LOCAL)
    if failed:
        raise typer.Exit(1)
    edges = list(current_edges(opened))
    print(
        f"\nThe lineage of {len(_DEMO_TABLES)} of its {len({edge.target_dataset for edge in edges})} derived tables:\n"
    )
    output.trees([edge for edge in edges if edge.target_dataset in _DEMO_TABLES])
    print("\nNext:")
    for command in ("impact customers.email", "upstream ledger", "edges", "runs", "events", "status"):
        print(f"  harvester {command} --store {settings.store.path}")
    print(f"With the web extra, `harvester serve --store {settings.store.path}` shows it as a graph.")


def doctor(form: FormatOption = Format.TABLE, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Say what the store and the configured sources lack."""
    from harvester.cli import output
    from harvester.harvest.doctor import findings

    settings = settings_from(config, store)
    rows = [{"of": of, **finding._asdict()} for of, finding in (*findings(settings), *publishing.findings(settings))]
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


COMMANDS = (demo, init, doctor)
