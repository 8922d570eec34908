"""The figures of each source and destination. They come from the manifest and the monthly totals, so cost little."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Self

import msgspec
import pyarrow.compute as pc

from harvester.model.report import MAY_HAVE_NO_RUNS
from harvester.model.times import latest_plausible, moment
from harvester.publish import destinations
from harvester.publish.record import DeliveryStatus, recorded
from harvester.settings import Settings
from harvester.store import activity
from harvester.store.manifest import HarvestSummary, SourceEntry
from harvester.store.rows import among, having, rows_of
from harvester.store.store import Store
from harvester.store.tables import LINEAGE, RUNS

_HARVEST_FIELDS = (
    *("seconds", "warehouse_seconds", "read", "new", "unreadable", "runs", "runs_with_gaps", "replayed_again"),
    *("analysed", "notices", "errors"),
)


class SourceFigures(msgspec.Struct, kw_only=True):
    """One harvest of a source, and then what the store holds of that source."""

    finished_at: datetime | None
    seconds: float
    warehouse_seconds: float
    read: int
    new: int
    unreadable: int
    runs: int
    runs_with_gaps: int
    replayed_again: int
    analysed: int
    notices: list[str]
    errors: list[str]

    last_success: datetime | None
    needs_runs: bool
    last_run_at: datetime | None
    lag_seconds: int | None
    undecided_runs: int
    stored_runs: int
    stored_gaps: dict[str, int]


class DestinationFigures(msgspec.Struct):
    """One delivery to a destination or a webhook."""

    kind: str
    sent: int
    set_aside: int
    waiting: int
    behind: bool
    last_success: datetime | None
    notices: list[str]
    error: str | None


class Figures(msgspec.Struct):
    """Sources and destinations by name."""

    sources: dict[str, SourceFigures]
    destinations: dict[str, DestinationFigures]

    @classmethod
    def of(cls, store: Store, harvests: Mapping[str, HarvestSummary], deliveries: Iterable[DeliveryStatus]) -> Self:
        """The figures of one command."""
        return cls(
            _sources(store, harvests), {status.destination: _destination(store, status) for status in deliveries}
        )

    @classmethod
    def latest(cls, store: Store, settings: Settings) -> Self:
        """The last harvest of each source and the last delivery to each destination, whichever command made them."""
        # A rebuild reads nothing, so it must not hide a source that fails.
        harvests = {name: _readings(entry) or entry.harvests for name, entry in sorted(store.manifest.sources.items())}
        last = {name: summaries[-1] for name, summaries in harvests.items()}
        # A destination that was taken out of the settings must not keep an alert firing.
        configured = destinations.named(settings)
        names = {*configured, *(f"webhook.{name}" for name in settings.subscriptions.webhooks)}
        return cls.of(
            store, last, [one for one in recorded(store, configured) if one.destination in names or not names]
        )


def _sources(store: Store, harvests: Mapping[str, HarvestSummary]) -> dict[str, SourceFigures]:
    if not harvests:
        return {}
    now, totals = datetime.now(UTC), activity.between(store, None, latest_plausible())
    found = {}
    for name, harvest in harvests.items():
        entry, own = store.manifest.sources.get(name, SourceEntry("")), among(totals, "source", [name])
        successes = [one.finished_at for one in entry.harvests if one.command == "run" and not one.errors]
        last_run = moment(pc.max(own["last_started_at"]).value) if own.num_rows else None
        lineage = store.read(LINEAGE, store.files(LINEAGE, name), ["lineage_id", "gaps"])
        causes = {row["lineage_id"]: {gap["cause"] for gap in row["gaps"]} for row in rows_of(having(lineage, "gaps"))}
        gaps: Counter[str] = Counter()
        for row in rows_of(among(own, "lineage_id", causes).select(["lineage_id", "runs"])):
            gaps.update(dict.fromkeys(causes[row["lineage_id"]], row["runs"]))
        found[name] = SourceFigures(
            **{field: getattr(harvest, field) for field in _HARVEST_FIELDS},
            finished_at=_moment(harvest.finished_at),
            last_success=_moment(max(successes, default=None)),
            needs_runs=entry.role not in MAY_HAVE_NO_RUNS,
            last_run_at=last_run,
            lag_seconds=round((now - last_run).total_seconds()) if last_run else None,
            undecided_runs=entry.undecided,
            stored_runs=sum(file.rows for file in store.files(RUNS, name)),
            stored_gaps=dict(sorted(gaps.items())),
        )
    return found


def _readings(entry: SourceEntry) -> list[HarvestSummary]:
    return [one for one in entry.harvests if one.command != "rebuild"]


def _destination(store: Store, status: DeliveryStatus) -> DestinationFigures:
    return DestinationFigures(
        kind=status.kind,
        sent=status.sent,
        set_aside=status.set_aside,
        waiting=status.waiting,
        behind=status.commit < store.manifest.commit,
        last_success=_moment(status.last_success),
        notices=status.notices,
        error=status.error,
    )


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
