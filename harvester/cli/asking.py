"""The commands that answer questions of the store."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harvester.cli.listing import text_of
from harvester.cli.options import ConfigOption, Format, FormatOption, StoreOption, settings_from, time_of
from harvester.errors import ConfigError

if TYPE_CHECKING:
    from harvester.questions import Questions


class Form(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MERMAID = "mermaid"
    DOT = "dot"
    HTML = "html"
    MARKDOWN = "markdown"


_LISTS = (Form.TABLE, Form.JSON, Form.CSV)
_GRAPHS = (*_LISTS, Form.MERMAID, Form.DOT)
_PAGES = (*_GRAPHS, Form.HTML)


def _form_option(forms: tuple[Form, ...]) -> object:
    def allowed(form: Form) -> Form:
        return _allowed(form, forms, "this command")

    return typer.Option(
        "--format", metavar="|".join(forms), case_sensitive=False, callback=allowed, help="json is one array."
    )


def _allowed(form: Form, forms: tuple[Form, ...], what: str) -> Form:
    if form not in forms:
        raise ConfigError(f"{what} has no {form} format", fix=f"Use one of: {', '.join(forms)}.")
    return form


_NAME = "A dataset or a column: any unique end of its name, in any case."
Name = Annotated[str, typer.Argument(metavar="NAME", help=_NAME)]
OnlyName = Annotated[str | None, typer.Argument(metavar="[NAME]", help=f"{_NAME} Default: all.")]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="As things were then. UTC unless it has a zone.")]
ReadsSince = Annotated[str | None, typer.Option(metavar="TIME", help="Reads before this time do not count.")]
Depth = Annotated[int | None, typer.Option(metavar="N", min=1, help="At most this many hops.")]
Direct = Annotated[bool, typer.Option("--direct", help="Only where values flow: no filters, joins or groupings.")]
GraphForm = Annotated[Form, _form_option(_GRAPHS)]
PageForm = Annotated[Form, _form_option(_PAGES)]


def upstream(
    name: Name,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="Rank what failed or changed on the way.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Diagnose from this time on. Default: the last 7 days of runs.")
    ] = None,
    depth: Depth = None,
    direct: Direct = False,
    as_of: AsOf = None,
    form: PageForm = Form.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Where a dataset or a column comes from."""
    if since and not diagnose:
        raise ConfigError("--since only bounds a diagnosis", fix="Add --diagnose, or use --as-of.")
    _allowed(form, _LISTS if diagnose else _PAGES, "--diagnose")
    questions = _open(config, store, as_of)
    from harvester.cli import answers

    found = questions.upstream(name, depth=depth, direct=direct)
    if form is Form.TABLE or not diagnose:
        answers.trace(questions, found, form)
    if diagnose:
        print(end="\n" * (form is Form.TABLE))
        answers.suspects(questions.diagnose(name, depth=depth, direct=direct, since=_time(since, "--since")), form)
    answers.note(*answers.gap_notes(found.gaps))


def impact(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=_NAME)] = None,
    migration: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Check all that this script drops, renames or retypes. - is standard input."),
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="Where the script will run. Default: any.")] = None,
    fail_on_impact: Annotated[
        bool, typer.Option("--fail-on-impact", help="Exit with 1 if anything derives from it or anyone reads it.")
    ] = False,
    consumers: Annotated[
        bool, typer.Option("--consumers", help="List only the dashboards, jobs, analysts and owners.")
    ] = False,
    since: ReadsSince = None,
    depth: Depth = None,
    direct: Direct = False,
    as_of: AsOf = None,
    form: Annotated[Form, _form_option(tuple(Form))] = Form.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """What, and who, depends on a dataset or a column."""
    if name and not migration and name.lower().endswith(".sql") and Path(name).is_file():
        migration = [name]
        name = None
    if (name is None) == (not migration):
        raise ConfigError("impact takes either a name or a script", fix="Give NAME, or --migration FILE.")
    _allowed(form, _LISTS if consumers else tuple(Form), "--consumers")
    questions = _open(config, store, as_of)
    from harvester.cli import answers, markdown
    from harvester.questions.gate import Breaking, Migration

    start = _time(since, "--since")
    if name is None:
        scripts = [*map(text_of, migration or ())]
        found = questions.migration(*scripts, source=source, depth=depth, direct=direct, since=start)
    else:
        trace = questions.impact(name, depth=depth, direct=direct, since=start)
        found = Migration([Breaking(trace.starts[0], "", trace)], [], [])
    if form is Form.MARKDOWN:
        print(markdown.report(found))
    elif name is None:
        answers.migration(questions, found, form, only_consumers=consumers)
    elif consumers:
        answers.consumers(trace.consumers, form)
    else:
        answers.trace(questions, trace, form)
    answers.note(*answers.migration_notes(found))
    if fail_on_impact and not found.is_safe:
        used = [f"{change.node} is in use" for change in found.changes if change.impact.has_impact]
        answers.note(*(f"failed: {why}" for why in used or ["a statement could not be checked"]))
        raise typer.Exit(1)


def history(
    name: Name, as_of: AsOf = None, form: GraphForm = Form.TABLE, store: StoreOption = None, config: ConfigOption = None
) -> None:
    """A dataset's versions, with the runs behind them."""
    questions = _open(config, store, as_of)
    from harvester.cli import answers

    answers.versions(questions.history(name), form)
    answers.note(*answers.gap_notes(questions.gaps(name)))


def diff(
    since: Annotated[str, typer.Option("--from", metavar="TIME", help="The earlier time. UTC unless it has a zone.")],
    name: OnlyName = None,
    until: Annotated[str | None, typer.Option("--to", "--as-of", metavar="TIME", help="Default: now.")] = None,
    form: GraphForm = Form.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """The columns, edges and expressions that changed between two times."""
    questions = _open(config, store, None).at(_time(until, "--to"))
    from harvester.cli import answers
    from harvester.questions import Node

    start = _time(since, "--from")
    assert start
    found = questions.diff(start, name)
    answers.changes(found, form)
    changed = {Node(row.namespace, row.dataset) for row in found}
    answers.note(*answers.gap_notes(questions.gaps(*changed, *filter(None, [name]))))


def usage(
    name: OnlyName = None,
    unused: Annotated[bool, typer.Option("--unused", help="List the written columns that nobody reads.")] = False,
    since: ReadsSince = None,
    as_of: AsOf = None,
    form: GraphForm = Form.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Who reads a dataset or a column, and how often."""
    questions = _open(config, store, as_of)
    from harvester.cli import answers

    if unused:
        waste = questions.unused(name, since=_time(since, "--since"))
        answers.unused(waste.columns, form)
        answers.note(*answers.gap_notes(waste.gaps))
    else:
        found = questions.usage(name, since=_time(since, "--since"))
        answers.readers(found.readers, form)
        answers.note(*answers.gap_notes(found.gaps))


def tags(
    name: OnlyName = None,
    tag: Annotated[str | None, typer.Option(metavar="KEY[=VALUE]", help="Only this tag.")] = None,
    as_of: AsOf = None,
    form: GraphForm = Form.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Tags, followed from where they were set to every copy."""
    questions = _open(config, store, as_of)
    from harvester.cli import answers

    found = questions.tags(name, tag=tag)
    answers.tagged(found.rows, form)
    answers.note(*answers.gap_notes(found.gaps))


def erasure(
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="The columns that identify a subject.")],
    subject: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="Look for this value: one, or one for each key. - reads standard input."),
    ] = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="The request's id, for the report.")] = None,
    as_of: AsOf = None,
    form: PageForm = Form.TABLE,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Every table and file that a subject's data reached, and whether it is still there."""
    questions = _open(config, store, as_of)
    from harvester.cli import answers

    values = (text_of("-").splitlines() or [""]) if subject == ["-"] else subject or []
    found = questions.erasure(*keys, subject=values, reference=reference)
    saved = [f"report: {found.save(settings_from(config, store).erasure.path)}"] if values else []
    answers.erasure(questions, found, form)
    answers.note(*saved)


def check(
    as_of: AsOf = None, form: FormatOption = Format.TABLE, store: StoreOption = None, config: ConfigOption = None
) -> None:
    """Fail if a source is silent, less is resolved, or a critical dataset lacks lineage or an owner."""
    found = _open(config, store, as_of).check()
    from harvester.cli import answers

    answers.checks(found, Form(form))
    if not all(row.passed for row in found):
        raise typer.Exit(1)


def _open(config: Path | None, store: str | None, as_of: str | None) -> "Questions":
    settings = settings_from(config, store)
    from harvester.questions import Questions
    from harvester.store.store import Store

    return Questions(Store(settings.store), settings).at(_time(as_of, "--as-of"))


def _time(text: str | None, option: str) -> datetime | None:
    from harvester.model.times import moment

    return None if (time := time_of(text, option)) is None else moment(time)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """An answer is many small objects that all live until it is shown."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


_COMMANDS: tuple[Callable[..., None], ...] = (upstream, impact, history, diff, usage, tags, erasure, check)
COMMANDS = tuple(_without_collecting()(command) for command in _COMMANDS)
