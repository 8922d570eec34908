"""`check`: whether the lineage can still be trusted."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec
import pyarrow.compute as pc

from harvester.model.report import MAY_HAVE_NO_RUNS, Tag
from harvester.model.times import DAY, HOUR, SECOND, micros
from harvester.settings import CheckSettings, Settings, TagRule
from harvester.store import activity
from harvester.store.read import Snapshot, Statements, by_name, fits_dataset, target_of
from harvester.store.read.tags import fitting
from harvester.store.rows import among
from harvester.wording import counted, span

SILENCE, RESOLVED, LINEAGE, OWNER, TAG = "silence", "resolved", "lineage", "owner", "tag"


class Check(msgspec.Struct, frozen=True):
    """A row of `check`. Its subject is a source, a dataset or a pattern."""

    check: str
    subject: str
    passed: bool
    detail: str


def checks(statements: Statements, settings: Settings) -> Iterator[Check]:
    snapshot, limits = statements.snapshot, settings.check
    entries = snapshot.tables.store.manifest.sources
    # Settings that name sources say which of those in the store still count.
    for name in sorted(settings.sources or entries):
        if name not in entries:
            yield Check(SILENCE, name, False, "it has never been harvested")
            continue
        last = statements.latest(name)
        yield _silence(snapshot, name, last, limits)
        if last is not None:
            yield _resolved(statements, name, last, settings)
    yield from _critical(statements, settings)
    yield from _tag_patterns(snapshot, settings.tags)


def _silence(snapshot: Snapshot, name: str, last: int | None, limits: CheckSettings) -> Check:
    """Fails if a source's last run, or its last harvest without errors, is too long ago."""
    entry = snapshot.tables.store.manifest.sources[name]
    now = micros(datetime.now(UTC)) if snapshot.time is None else snapshot.time
    limit = int(limits.silent_hours_by_source.get(name, limits.silent_hours) * HOUR)
    harvests = [one for one in entry.harvests if one.command == "run" and not one.errors]
    harvested = micros(datetime.fromisoformat(harvests[-1].finished_at)) if harvests else None
    # The store remembers only the last few harvests.
    times = {"run": last} | ({"harvest without errors": harvested} if snapshot.time is None else {})
    if last is None and snapshot.tables.roles[name] in MAY_HAVE_NO_RUNS:
        del times["run"]
    details = [
        f"no {what}" if time is None else f"last {what} {span((now - time) / SECOND)} ago"
        for what, time in times.items()
    ]
    passed = all(time is not None and now - time <= limit for time in times.values())
    return Check(SILENCE, name, passed, f"{', '.join(details) or 'it has no runs'} (limit: {span(limit / SECOND)})")


def _resolved(statements: Statements, name: str, last: int, settings: Settings) -> Check:
    """Compares the resolved share of a source's last day with that of the week before it."""
    day_start = last + 1 - DAY
    before = _share(statements, name, day_start - 7 * DAY, day_start)
    now = _share(statements, name, day_start, last + 1) or 0
    dropped = before is not None and before - now > settings.check.resolved_drop
    detail = f"{now:.1%} of its last day's runs" + ("" if before is None else f", {before:.1%} in the week before")
    floor = settings.check.resolved_share
    return Check(RESOLVED, name, not dropped and now >= floor, f"{detail} (at least {floor:.1%})" if floor else detail)


def _share(statements: Statements, name: str, since: int, until: int) -> float | None:
    tables = statements.tables
    rows = among(activity.between(tables.store, since, until), "source", [name])
    with_gaps = tables.lineage("lineage_id").filter(pc.greater(pc.list_value_length(tables.lineage("gaps")), 0))
    total = activity.count(rows)
    return 1 - activity.count(among(rows, "lineage_id", with_gaps.to_pylist())) / total if total else None


def _critical(statements: Statements, settings: Settings) -> Iterator[Check]:
    snapshot = statements.snapshot
    critical = {dataset for dataset in snapshot.existing if any(map(_is_critical, snapshot.tags(dataset)))}
    for pattern in settings.check.critical:
        fitting = {dataset for dataset in snapshot.existing if fits_dataset(snapshot, dataset, [pattern])}
        critical |= fitting
        if not fitting:
            yield Check(LINEAGE, pattern, False, "no dataset fits this pattern of check.critical")
    incoming = snapshot.edges.one_per_source("target", snapshot.dataset_names(critical))
    fed = {snapshot.known_as(target_of(edge).dataset_id) for _, edge in incoming}
    for dataset in sorted(critical, key=by_name):
        owner = snapshot.owner(dataset)
        is_fed = dataset in fed
        yield Check(LINEAGE, dataset[1], is_fed, "it has sources" if is_fed else "no source of it is known")
        yield Check(OWNER, dataset[1], bool(owner), owner or "it has no owner")


def _tag_patterns(snapshot: Snapshot, rules: Sequence[TagRule]) -> Iterator[Check]:
    """A pattern with a typo, or for a column that was renamed, leaves data untagged without a sign."""
    for rule in rules:
        alone = [("column", one, TagRule(key=rule.key, columns=(one,))) for one in rule.columns]
        alone += [("dataset", one, TagRule(key=rule.key, datasets=(one,))) for one in rule.datasets]
        for noun, pattern, single in alone:
            found = len({node for _, node in fitting(snapshot, [single])})
            fits = counted(found, noun) if found else f"no {noun}"
            yield Check(TAG, pattern, found > 0, f"this pattern of the tag {rule.key} fits {fits}")


def _is_critical(tag: Tag) -> bool:
    return tag.key.casefold() == "critical" and not tag.column
