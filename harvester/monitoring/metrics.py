"""The latest figures as Prometheus gauges, for node_exporter's text file and for `/metrics`."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from prometheus_client import generate_latest, write_to_textfile
from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.registry import Collector

from harvester.errors import HarvesterError, reason
from harvester.monitoring.figures import Figures, SourceFigures

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Each gauge's name, the field that it shows, and its help.
_OF_SOURCES = {
    "harvest_errors": ("errors", "Errors in the last harvest."),
    "harvest_warnings": ("notices", "Warnings in the last harvest."),
    "harvest_timestamp_seconds": ("finished_at", "When the last harvest ended."),
    "harvest_success_timestamp_seconds": ("last_success", "When the last `run` without errors ended, or 0."),
    "harvest_duration_seconds": ("seconds", "How long the last harvest took."),
    "harvest_warehouse_seconds": ("warehouse_seconds", "How long the last harvest kept a warehouse busy."),
    "harvest_read_records": ("read", "Records that the last harvest read."),
    "harvest_new_records": ("new", "Records that were new in the last harvest."),
    "harvest_unreadable_records": ("unreadable", "Records that the last harvest could not read."),
    "harvest_new_runs": ("runs", "Runs that the last harvest added."),
    "harvest_runs_with_gaps": ("runs_with_gaps", "Runs with gaps, of those that the last harvest replayed."),
    "harvest_replayed_runs": ("replayed_again", "Earlier runs that the last harvest replayed again."),
    "harvest_analysed_shapes": ("analysed", "Statement shapes that the last harvest analysed."),
    "source_last_run_timestamp_seconds": ("last_run_at", "When the newest stored run started, or 0."),
    "source_lag_seconds": ("lag_seconds", "The age of the newest stored run when this was written."),
    "source_undecided_runs": ("undecided_runs", "Runs in transactions that are still open."),
    "source_runs": ("stored_runs", "Runs in the store."),
}
_OF_DESTINATIONS = {
    "delivery_failed": ("error", "1 if the last delivery failed or has not finished."),
    "delivery_warnings": ("notices", "Warnings in the last delivery."),
    "delivery_success_timestamp_seconds": ("last_success", "When the last complete delivery ended, or 0."),
    "delivery_sent_items": ("sent", "Events, messages or changes that the last delivery sent."),
    "delivery_set_aside_items": ("set_aside", "Items that the destination has refused."),
    "delivery_waiting_names": ("waiting", "Tables and columns that the catalog lacks."),
    "delivery_behind": ("behind", "1 if the store has changed since the last complete delivery."),
}


class Metrics(Collector):
    """The gauges of a store's figures."""

    def __init__(self, figures: Figures) -> None:
        self._figures = figures

    def text(self) -> bytes:
        return generate_latest(self)

    def write(self, path: Path) -> None:
        """Replaces a file in one step, so that a scrape never sees half of it."""
        try:
            write_to_textfile(str(path), self)
        except OSError as error:
            fix = "All else is done. Give --metrics a file in a folder that this user may write to."
            raise HarvesterError(f"the metrics could not be written to {path}: {reason(error)}", fix=fix) from None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from _gauges(_OF_SOURCES, "source", self._figures.sources)
        gaps = GaugeMetricFamily("harvester_source_gaps", "Stored runs with this gap.", labels=["source", "cause"])
        for name, source in self._figures.sources.items():
            for cause, runs in source.stored_gaps.items():
                gaps.add_metric([name, cause], runs)
        yield gaps
        yield from _gauges(_OF_DESTINATIONS, "destination", self._figures.destinations)


def _gauges(
    gauges: Mapping[str, tuple[str, str]], label: str, rows: Mapping[str, object]
) -> Iterator[GaugeMetricFamily]:
    for name, (field, about) in gauges.items():
        gauge = GaugeMetricFamily(f"harvester_{name}", about, labels=[label])
        for subject, row in rows.items():
            value = getattr(row, field)
            if value is not None or not _is_left_out(row, field):
                gauge.add_metric([subject], _number(value))
        yield gauge


def _is_left_out(row: object, field: str) -> bool:
    """Whether 0 would mislead for a null: a lag of 0 is up to date, and a last run in 1970 sets off an alert."""
    if field == "last_run_at" and isinstance(row, SourceFigures):
        return not row.needs_runs
    return field == "lag_seconds"


def _number(value: float | datetime | list[str] | str | None) -> float:
    if isinstance(value, datetime):
        return value.timestamp()
    if isinstance(value, list):
        return len(value)
    return 1 if isinstance(value, str) else value or 0
