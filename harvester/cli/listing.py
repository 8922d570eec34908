"""The commands that only read: edges, runs, events, status and explain."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harvester.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    Since,
    StoreOption,
    Until,
    open_store,
    range_of,
    settings_from,
    time_of,
)
from harvester.errors import ConfigError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from harvester.model.lineage import Edge

Row = dict[str, Any]

_RUN_FIELDS = (
    *("run_id", "job", "user", "started_at", "ended_at", "status", "trigger", "verb", "inputs", "outputs"),
    *(
        "columns_read",
        "gaps",
        "disagreements",
        "inferred",
        "source",
        "application",
        "session",
        "execution_id",
        "parent_run_id",
    ),
    *("error", "rows_written", "place", "sql"),
)
_STATUS_FIELDS = (
    *("source", "kind", "namespace", "cursor", "last_harvest", "runs", "undecided_runs", "resolved_share"),
    *("gaps", "disagreements", "notices", "errors"),
)
_DELIVERY_FIELDS = (
    *("destination", "kind", "address", "last_attempt", "last_success", "commit", "behind", "sent"),
    *("set_aside", "examples", "notices", "error"),
)


def edges(
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="The lineage as it was then. UTC unless it has a zone.")
    ] = None,
    form: FormatOption = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Current lineage, one hop a row."""
    from harvester.store.queries import current_edges

    time = time_of(as_of, "--as-of")
    _write_edges(current_edges(open_store(config, store), time), form)


def _write_edges(found: "Iterable[Edge]", form: Format) -> None:
    from msgspec.structs import asdict

    from harvester.cli import output
    from harvester.model.lineage import Edge

    shown = {
        "source": lambda row: ".".join(filter(None, (row["source_dataset"], row["source_column"]))),
        "target": lambda row: ".".join(filter(None, (row["target_dataset"], row["target_column"]))),
        **{key: lambda row, key=key: row[key] for key in ("type", "subtype", "expression")},
    }
    output.write(map(asdict, found), form, Edge.__struct_fields__, shown)


def runs(
    since: Since = None,
    until: Until = None,
    form: FormatOption = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Every run: who, when, how it ended, and what it read and wrote."""
    from harvester.cli import output
    from harvester.store import queries

    wanted = queries.RunFilter(*range_of(since, until))
    shown = {
        "started (UTC)": lambda row: row["started_at"][:19].replace("T", " "),
        **{
            key: lambda row, key=key: row[key]
            for key in ("user", "status", "trigger", "job", "outputs", "inputs", "gaps")
        },
    }
    output.write(
        (_run_row(*pair) for pair in queries.runs(open_store(config, store), wanted)), form, _RUN_FIELDS, shown
    )


def _run_row(run: Row, lineage: Row) -> Row:
    from harvester.model.times import iso
    from harvester.store.health import place

    row = run | lineage
    row |= {
        "started_at": iso(run["started_at"]),
        "ended_at": run["ended_at"] and iso(run["ended_at"]),
        "inputs": [entry["dataset"] for entry in lineage["inputs"]],
        "outputs": [entry["dataset"] for entry in lineage["outputs"]],
        "columns_read": [
            f"{entry['dataset']}.{column}" for entry in lineage["columns_read"] for column in entry["columns"]
        ],
        "gaps": [": ".join(filter(None, gap.values())) for gap in lineage["gaps"]],
        "place": place(run) if lineage["gaps"] else None,
    }
    return {field: row[field] for field in _RUN_FIELDS}


def events(since: Since = None, until: Until = None, store: StoreOption = None, config: ConfigOption = None) -> None:
    """OpenLineage events, one JSON object a line."""
    from harvester.openlineage.events import events as all_events
    from harvester.store.queries import RunFilter
    from harvester.store.store import Store

    wanted, settings = RunFilter(*range_of(since, until)), settings_from(config, store)
    sys.stdout.buffer.writelines(event + b"\n" for event in all_events(Store(settings.store), settings, wanted))


def status(
    destinations: Annotated[
        bool, typer.Option("--destinations", help="Only the destinations, which json and csv otherwise leave out.")
    ] = False,
    form: FormatOption = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Each source's cursor, runs and gaps, and each destination's last delivery."""
    from harvester.cli import output
    from harvester.publish.health import deliveries
    from harvester.store import health
    from harvester.store.store import Store

    settings = settings_from(config, store)
    opened = Store(settings.store)
    sources = [] if destinations else list(health.sources(opened))
    delivered = deliveries(opened, settings.destinations)
    if form is not Format.TABLE:
        output.write(*((delivered, form, _DELIVERY_FIELDS) if destinations else (sources, form, _STATUS_FIELDS)), {})
        return
    for lines in (*map(_status_lines, sources), *map(_delivery_lines, delivered)):
        print(*map(output.printable, lines), "", sep="\n")


def _delivery_lines(delivery: Row) -> list[str]:
    state = "behind: run `harvester publish`" if delivery["behind"] else "up to date"
    lines = [
        f"to {delivery['destination']} ({', '.join(filter(None, (delivery['kind'], delivery['address'])))})",
        f"  state         {'failed' if delivery['error'] else state}",
        f"  last attempt  {delivery['last_attempt'] or 'never'}",
        f"  last success  {delivery['last_success'] or 'never'}",
        *(f"  warning: {notice}" for notice in delivery["notices"]),
        *[f"  error: {delivery['error']}"] * bool(delivery["error"]),
    ]
    if delivery["set_aside"]:
        lines.append(f"  {delivery['set_aside']:,} x set aside. Mend the cause, then `harvester publish --retry`.")
        lines += (f"      {example['item']}: {example['reason']}" for example in delivery["examples"])
    return lines


def _status_lines(source: Row) -> list[str]:
    share, waiting = source["resolved_share"], source["undecided_runs"]
    lines = [
        f"{source['source']} ({', '.join(filter(None, (source['kind'], source['namespace'])))})",
        f"  cursor        {source['cursor'] or 'not set'}",
        f"  last harvest  {source['last_harvest']}{' (failed)' * bool(source['errors'])}",
        f"  runs          {source['runs']:,}" + f", and {waiting:,} in open transactions" * bool(waiting),
        f"  resolved      {'-' if share is None else f'{share:.1%}'}",
        *(f"  warning: {notice}" for notice in source["notices"]),
        *(f"  error: {error}" for error in source["errors"]),
    ]
    if differing := source["disagreements"]["runs"]:
        lines.append(
            f"  {differing:,} x the warehouse's own report differs from the text. Edges say where they came from."
        )
        lines += (f"      {example}" for example in source["disagreements"]["examples"])
    for gap in source["gaps"]:
        lines.append(f"  {gap['count']:,} x {gap['cause']}. {gap['remedy']}")
        for example in gap["examples"]:
            lines.append(f"      {example['place']}: {example['detail']}")
            lines += [f"        {' '.join(example['sql'].split())[:110]}"] if example["sql"] else []
    return lines


def explain(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A SQL script, or - for standard input.")],
    dialect: Annotated[str, typer.Option(help="Any sqlglot dialect, such as postgres or snowflake.")] = "generic",
    database: Annotated[str | None, typer.Option(help="The default database.")] = None,
    schema: Annotated[str | None, typer.Option(help="The default schema.")] = None,
    tables: Annotated[
        Path | None, typer.Option(metavar="FILE", help='Known columns, as JSON: {"raw.orders": ["id", "amount"]}.')
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="table is a tree; json and csv list the edges.")
    ] = Format.TABLE,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
    config: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Show a script's lineage as a tree. Needs no store."""
    import json

    from harvester.cli import output
    from harvester.replay.script import analyze

    try:
        known = json.loads(text_of(str(tables))) if tables else {}
    except ValueError as error:
        raise ConfigError(f"{tables}: not JSON: {error}", fix='Write it as {"raw.orders": ["id", "amount"]}.') from None
    result = analyze(text_of(file), dialect=dialect, database=database, schema=schema, tables=known)
    if form is Format.TABLE:
        output.trees(result.edges)
        if result.columns_read and not result.edges:
            print(
                "It writes no table from another. It reads:",
                *(f"  {output.printable(c)}" for c in result.columns_read),
                sep="\n",
            )
        elif not result.edges:
            print("It writes no table from another.")
    else:
        _write_edges(result.edges, form)
    for gap in result.gaps:
        print(f"gap: {output.printable(str(gap))}", file=sys.stdout if form is Format.TABLE else sys.stderr)
    if dialect == "generic" and any(gap.cause == "unparsed" for gap in result.gaps):
        print("Name the script's dialect with --dialect.", file=sys.stderr)


def text_of(file: str) -> str:
    from harvester import files

    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}", fix="Check the path.") from None
    return files.text_of(data)


COMMANDS = (edges, runs, events, status, explain)
