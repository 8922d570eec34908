"""The commands that answer questions from the store."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harvester.arguments import moment_of
from harvester.cli.options import (
    DIAGRAMS,
    LISTS,
    AsOf,
    ConfigOption,
    Format,
    ListFormat,
    StoreOption,
    format_option,
    one_of,
    open_store,
    settings_from,
    text_of,
)
from harvester.cli.output import note
from harvester.errors import ConfigError

if TYPE_CHECKING:
    from harvester.questions import Questions

NAME_HELP = "Datasets or columns: any unique end of a name, a glob, a schema, a job or a dbt id."
Names = Annotated[list[str], typer.Argument(metavar="NAME...", help=NAME_HELP)]
OnlyNames = Annotated[list[str] | None, typer.Argument(metavar="NAME...", help=f"{NAME_HELP} Default: all.")]
Full = Annotated[bool, typer.Option("--full", help="Show every hop, expression and consumer, however many.")]
ReadsSince = Annotated[str | None, typer.Option(metavar="TIME", help="Reads before this time do not count.")]
Depth = Annotated[int | None, typer.Option(metavar="N", min=1, help="At most this many hops.")]
Direct = Annotated[bool, typer.Option("--direct", help="Only where values flow: no filters, joins or groupings.")]
GraphFormat = Annotated[Format, format_option(*LISTS, *DIAGRAMS)]
HtmlFormat = Annotated[Format, format_option(*LISTS, *DIAGRAMS, Format.HTML)]


def upstream(
    names: Names,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="Rank what failed or changed on the way.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Diagnose from this time on. Default: the last 7 days of runs.")
    ] = None,
    depth: Depth = None,
    direct: Direct = False,
    full: Full = False,
    as_of: AsOf = None,
    form: HtmlFormat = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Where a dataset or a column comes from."""
    if since and not diagnose:
        raise ConfigError("--since only bounds a diagnosis", fix="Add --diagnose, or use --as-of.")
    if diagnose:
        one_of(LISTS, form, "--diagnose")
    questions = open_questions(config, store, as_of)
    from harvester.cli.output import answers, traces

    found = questions.upstream(names, depth=depth, direct=direct)
    if form is Format.TABLE or not diagnose:
        traces.trace(questions, found, form, full=full)
    if diagnose:
        if form is Format.TABLE:
            print()
        start = moment_of(since, "--since")
        suspects = questions.diagnose(names, depth=depth, direct=direct, since=start)
        answers.suspects(suspects, form)
        if not suspects:
            note(*(f"not seen: {one}" for one in questions.blind_spots(names, depth=depth, direct=direct, since=start)))
    note(*answers.gap_notes(found.gaps))


def history(
    names: Names,
    as_of: AsOf = None,
    form: GraphFormat = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """A dataset's versions, with the runs behind them."""
    questions = open_questions(config, store, as_of)
    from harvester.cli.output import answers

    answers.versions(questions.history(names), form)
    note(*answers.gap_notes(questions.gaps(*questions.select(names))))


def diff(
    since: Annotated[str, typer.Option("--from", metavar="TIME", help="The earlier time. UTC unless it has a zone.")],
    names: OnlyNames = None,
    until: Annotated[str | None, typer.Option("--to", "--as-of", metavar="TIME", help="Default: now.")] = None,
    form: GraphFormat = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """What changed between two times. Lists columns, edges and expressions."""
    questions = open_questions(config, store, until, "--to")
    from harvester.cli.output import answers
    from harvester.questions import Node

    found = questions.diff(moment_of(since, "--from"), names)
    answers.changes(found, form)
    changed = {Node(row.namespace, row.dataset) for row in found}
    note(*answers.gap_notes(questions.gaps(*changed, *questions.select(names or ()))))


def usage(
    names: OnlyNames = None,
    unused: Annotated[bool, typer.Option("--unused", help="List the written columns that nobody reads.")] = False,
    since: ReadsSince = None,
    as_of: AsOf = None,
    form: GraphFormat = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Who reads a dataset or a column, and how often."""
    questions = open_questions(config, store, as_of)
    from harvester.cli.output import answers

    if unused:
        waste = questions.unused(names, since=moment_of(since, "--since"))
        answers.unused(waste.columns, form)
        note(*answers.gap_notes(waste.gaps))
    else:
        found = questions.usage(names, since=moment_of(since, "--since"))
        answers.readers(found.readers, form)
        note(*answers.gap_notes(found.gaps))


def tags(
    names: OnlyNames = None,
    tag: Annotated[str | None, typer.Option(metavar="KEY[=VALUE]", help="Only this tag.")] = None,
    as_of: AsOf = None,
    form: GraphFormat = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Tags, followed from where they were set to every copy."""
    questions = open_questions(config, store, as_of)
    from harvester.cli.output import answers

    found = questions.tags(names, tag=tag)
    answers.tagged(found.rows, form, is_narrowed=bool(names or tag))
    answers.tag_readers(found.readers, form)
    note(*answers.gap_notes(found.gaps))


def erasure(
    keys: Annotated[list[str], typer.Argument(metavar="KEY", help="The columns that identify a subject.")],
    subject: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="Look for this value: one, or one for each key. - reads standard input."),
    ] = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="The request's id, for the report.")] = None,
    as_of: AsOf = None,
    form: HtmlFormat = Format.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Where a subject's data went, and whether it is still there."""
    questions = open_questions(config, store, as_of)
    from harvester.cli.output import traces

    values = (text_of("-").splitlines() or [""]) if subject == ["-"] else subject or []
    found = questions.erasure(*keys, subject=values, reference=reference)
    saved = [f"report: {found.save(settings_from(config, store).erasure.path)}"] if values else []
    traces.erasure(questions, found, form)
    note(*saved)


def check(
    as_of: AsOf = None, form: ListFormat = Format.TABLE, store: StoreOption = None, config: ConfigOption = None
) -> None:
    """Whether the lineage can still be trusted.

    Fails if a source is silent, less is resolved, a critical dataset lacks lineage or an owner, or a tag's pattern
    fits nothing.
    """
    found = open_questions(config, store, as_of).check()
    from harvester.cli.output import answers

    answers.checks(found, form)
    if not all(row.passed for row in found):
        raise typer.Exit(1)


def open_questions(config: Path | None, store: str | None, as_of: str | None, option: str = "--as-of") -> "Questions":
    # An answer is many small objects that all live until it is shown, so collecting would only cost time.
    gc.disable()
    opened, settings = open_store(config, store)
    from harvester.questions import Questions

    return Questions(opened, settings).at(moment_of(as_of, option))
