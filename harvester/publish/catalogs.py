"""Brings a catalog in line with current lineage, and sends it the usage of each day that it lacks."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import msgspec

from harvester.model.lineage import content_id
from harvester.model.times import day_of
from harvester.publish.base import Catalog, Claim, Plan
from harvester.publish.current import CurrentLineage
from harvester.publish.delivery import Delivery, Item
from harvester.publish.extras import Daily, Definition, EndOfDay, Job, QueryUsage, TableUsage, Tags
from harvester.publish.graph import CatalogDataset, Difference, Query, Target, Unmatched
from harvester.publish.matching import WaitingList, explain, require_a_match
from harvester.publish.record import KeyValueLog
from harvester.publish.retries import DeliveryError, RejectedError
from harvester.publish.usage import DailyUsage, digest_of
from harvester.settings import TagRule
from harvester.store.manifest import DataFile
from harvester.store.read.runs import run_files

_ENDED, _JOB, _QUERY, _TAGS, _USAGE = "ended", "job ", "query ", "tags ", "usage "
_LOOKED_AHEAD = 1000


class _Published(msgspec.Struct, omit_defaults=True):
    """What the catalog has of ours for one item."""

    dataset: CatalogDataset | None = None
    ours: set[Claim] = set()


class Reconciler:
    """The comparison of a catalog with the store, and the delivery of what differs."""

    def __init__(
        self, delivery: Delivery, catalog: Catalog[Any], current: CurrentLineage, tag_rules: Sequence[TagRule]
    ) -> None:
        self.delivery = delivery
        self.catalog = catalog
        self.changes: Counter[str] = Counter()
        self._current, self._tag_rules, self._extras = current, tag_rules, catalog.extras()
        # Records are saved in this order, so an item never counts as delivered before its claims and waits are stored.
        self._claims = delivery.record("claims")
        self._waiting = WaitingList(delivery.record("waiting"))
        self._versions, self._marks, self._days = map(delivery.record, ("versions", "marks", "usage-days"))
        claims = self._claims.entries()
        self._published = {key: msgspec.json.decode(text, type=_Published) for key, text in claims.items()}
        self._counted_record = delivery.record("counted")
        counted = self._counted_record.entries()
        self._counted = {key: msgspec.json.decode(text, type=CatalogDataset) for key, text in counted.items()}
        self._sources = set(current.store.manifest.sources)
        self._forgotten = set(self._marks.entries().get("sources", "").split()) - self._sources

    def publish(self, *, retry: bool) -> None:
        """Sends what changed.

        Other tools may erase our edges, so now and then each target is read back even if it has not changed.
        """
        now, settings = time.time(), self.catalog.settings
        marks, versions = self._marks.entries(), self._versions.entries()
        # A change to the settings that map names moves every edge. A secret is dumped as stars.
        mapping = content_id(settings.model_dump(mode="json", exclude={"retries", "backoff", "timeout"}))
        recheck = not 0 <= now - float(marks.get("checked", 0)) < settings.recheck_hours * 3600
        # An edge that goes with a forgotten source may be the same in the catalog as one that another still has.
        everything = retry or marks.get("mapping") != mapping or bool(self._forgotten)
        self._mark_sources(self._sources | self._forgotten)
        refused_usage = [pair for pair in self.delivery.set_aside_items() if pair[0].startswith(_USAGE)]
        unchanged = [] if everything or recheck else [(item.key, item.version) for item in self._items]
        self.delivery.requeue(keep=[] if retry else unchanged + refused_usage)
        if retry and refused_usage:
            self._days.remove(self._days.entries())
        self._forget_waits()

        def due(items: Iterable[Item], arrived: set[Unmatched]) -> list[Item]:
            return [
                item
                for item in items
                if everything
                or versions.get(item.key) != item.version
                or self._waiting.of(item.key) & arrived
                or (recheck and (self._waiting.of(item.key) if _creates(item) else _has_edges(item)))
            ]

        try:
            # Tables are created first, so that what waits for them can follow at once.
            self._deliver(self._versions, due(filter(_creates, self._items), set()))
            arrived = self._waiting.arrived(self.catalog)
            lineage = due((item for item in self._items if not _creates(item)), arrived)
            for item in filter(_creates, self._items):
                self._waiting.put(item.key, self._waiting.of(item.key) - arrived)
            # Apart, since a batch is planned from one reading: an edge that goes must be seen missing to come back.
            self._deliver(self._versions, [item for item in lineage if item.version == _ENDED])
            self._deliver(self._versions, [item for item in lineage if item.version != _ENDED])
            self._publish_usage(arrived)
        finally:
            self.delivery.status.sent = self.changes.total()
        self.delivery.require_settled()
        keys = {item.key for item in self._items}
        self._versions.remove(
            key for key, version in self._versions.entries().items() if version == _ENDED or key not in keys
        )
        self._claims.remove(self._published.keys() - keys)
        self._mark_sources(self._sources)
        if everything or recheck:
            self._marks.put("checked", str(now))
            self._marks.put("mapping", mapping)

    def require_delivery(self) -> None:
        """Fails if the catalog has none of our tables or took none of their lineage, and warns of what waits."""
        status, lacking = self.delivery.status, self._waiting.all()
        status.waiting = len(lacking)
        if any(one.column is None for one in lacking):
            status.notices += require_a_match(self.catalog, self._current.used, lacking)
        if lacking:
            notice = f"it lacks {self._waiting.summary()}, whose lineage waits. `harvester publish --verify` says why."
            status.notices.append(notice)
        targets = [item for item in self._items if _has_edges(item)]
        if targets and all(self.delivery.is_set_aside(item.key, item.version) for item in targets):
            fix = "Mend the cause that `harvester status` shows, then run `harvester publish --retry`."
            raise DeliveryError("the lineage of every table is set aside", fix=fix)

    def differences(self) -> Iterator[Difference]:
        """Reads everything back except usage, and writes nothing."""
        unknown = {one for key in self._waiting.waiters() if key.startswith(_USAGE) for one in self._waiting.of(key)}
        for batch in _batches(self._items, max(self.catalog.batch_size, _LOOKED_AHEAD)):
            self._look_ahead(batch)
            self.catalog.prepare([item.payload for item in batch])
            for item in batch:
                try:
                    plan = self._plan(item)
                except RejectedError as error:
                    yield Difference("rejected", item.label, detail=error.message)
                else:
                    unknown |= plan.unknown
                    yield from plan.changes + plan.findings
        for day, *_ in self._changed_days(set()):
            yield Difference("send", f"the usage of {day}")
        for one in sorted(unknown, key=lambda one: (one.dataset, one.column or "")):
            yield Difference("unknown column" if one.column else "unknown table", str(one), *explain(self.catalog, one))

    @cached_property
    def _items(self) -> list[Item]:
        current, kinds = self._current, self._extras.kinds
        contents: list[tuple[str, str, object]] = []
        if Definition in kinds:
            contents += ((f"definition {one.dataset.key}", str(one.dataset), one) for one in current.definitions())
        queries = current.all_queries() if kinds else current.ad_hoc_queries()
        contents += ((_QUERY + one.id, one.job, one) for one in queries)
        # Datasets without edges go first: those that they lose may be the same in the catalog as another's new ones.
        targets = sorted(current.targets(), key=lambda one: bool(one.flows))
        if self._extras.dashboards:
            targets = [*(one for one in targets if not one.dataset.is_bi), *current.dashboards()]
        contents += ((one.dataset.key, str(one.dataset), one) for one in targets)
        if Job in kinds:
            contents += ((f"{_JOB}{one.namespace}\t{one.name}", one.name, one) for one in current.jobs())
        if Tags in kinds:
            contents += ((_TAGS + one.dataset.key, str(one.dataset), one) for one in current.tags(self._tag_rules))
        items = {key: Item(key, _version(content), label, content) for key, label, content in contents}
        ended = [
            Item(key, _ENDED, str(published.dataset), (Tags if key.startswith(_TAGS) else Target)(published.dataset))
            for key, published in self._published.items()
            if key not in items and published.dataset
        ]
        # Jobs and queries outlive runs that expire, but not a source that is forgotten.
        for key, version in sorted(self._versions.entries().items()):
            source = version.partition(" ")[2]
            if source and source not in self._sources and key not in items:
                ended.append(_withdrawn(key))
        return [*ended, *items.values()]

    def _mark_sources(self, names: set[str]) -> None:
        """Records the sources that the catalog may hold lineage of."""
        if self._marks.entries().get("sources") != (text := " ".join(sorted(names))):
            self._marks.put("sources", text)

    def _forget_waits(self) -> None:
        """Ends the waits of items that are gone, and those of past days for tables that have since been dropped."""
        keys = {item.key for item in self._items}
        days = {_USAGE + day for day in run_files(self._current.store, self._extras.since)}
        existing = {dataset.key for dataset in self._current.existing} if self._waiting.waiters() else set()
        for key in self._waiting.waiters() - keys:
            self._waiting.put(
                key, {one for one in self._waiting.of(key) if key in days and one.dataset.key in existing}
            )

    def _changed_days(self, arrived: set[Unmatched]) -> Iterator[tuple[str, str, list[DataFile]]]:
        if TableUsage not in self._extras.kinds:
            return
        store, done = self._current.store, self._days.entries()
        kept = (entry.retention_checkpoint for entry in store.manifest.sources.values())
        whole_since = day_of(max((checkpoint.logged_at for checkpoint in kept if checkpoint), default=0))
        days, every = run_files(store, self._extras.since), run_files(store)
        # A day that was sent may have no runs left, or lie before a `since` that has moved.
        days |= {day: every.get(day, []) for day in done if day not in every or self._forgotten}
        for day, files in sorted(days.items()):
            digest = digest_of(files, self._extras.naming)
            # A day that has lost one source's runs to expiry would now be counted short.
            has_changed = done.get(day) != digest and not (day in done and day < whole_since)
            if has_changed or self._waiting.of(_USAGE + day) & arrived:
                yield day, digest, files

    def _publish_usage(self, arrived: set[Unmatched]) -> None:
        usage = DailyUsage(self._current, self._extras.kinds)
        for day, digest, files in self._changed_days(arrived):
            record, waits = self.delivery.record(f"usage-{day}"), _USAGE + day
            had, come = record.entries(), {one.dataset.key for one in self._waiting.of(waits) & arrived}
            counts = usage.of_day(day, files)
            undone = usage.zeros(day, {key.removeprefix(_USAGE) for key in had} - counts.keys(), self._counted)
            zeros = [item for item in self._usage_items(day, undone) if had[item.key] != item.version]
            items = self._usage_items(day, counts)
            if zeros:
                # Two of our datasets may be one table in the catalog, so the counts that stand follow the zeros.
                record.remove(item.key for item in items if isinstance(item.payload, TableUsage))
                self._deliver(record, zeros, waits)
                had = record.entries()
            due = [
                item
                for item in items
                if had.get(item.key) != item.version or any(one.key in come for one in item.payload.datasets)
            ]
            reads = [item.payload for item in zeros + due if isinstance(item.payload, TableUsage)]
            if EndOfDay in self._extras.kinds and reads:
                due.append(Item(f"{_USAGE}ranks", content_id(reads), f"the ranks of {day}", EndOfDay(reads[0].day)))
            self._deliver(record, due, waits, then=partial(self._close_day, day, digest, arrived))

    def _usage_items(self, day: str, contents: dict[str, Daily]) -> list[Item]:
        items = []
        for key, content in contents.items():
            subject = f"query {content.query}" if isinstance(content, QueryUsage) else content.datasets[0]
            items.append(Item(_USAGE + key, content_id((self._extras.naming, content)), f"{subject} on {day}", content))
        return items

    def _close_day(self, day: str, digest: str, arrived: set[Unmatched]) -> None:
        self.delivery.save()
        self.delivery.close_record(f"usage-{day}")
        self._waiting.put(_USAGE + day, self._waiting.of(_USAGE + day) - arrived)
        self._days.put(day, digest)

    def _deliver(
        self, record: KeyValueLog, items: list[Item], waits: str | None = None, then: Callable[[], None] | None = None
    ) -> None:
        send = partial(self._send, waits)
        self.delivery.send(record, self._looking_ahead(items), send, self.catalog.batch_size, then=then)

    def _looking_ahead(self, items: list[Item]) -> Iterator[Item]:
        for batch in _batches(items, _LOOKED_AHEAD):
            self._look_ahead(batch)
            yield from batch

    def _look_ahead(self, items: Collection[Item]) -> None:
        targets = {item.payload.dataset for item in items if isinstance(item.payload, Target)}
        self.catalog.look_ahead(targets.union(*(item.payload.datasets for item in items)))

    def _ours(self, item: Item) -> set[Claim]:
        return self._published.get(item.key, _Published()).ours

    def _plan(self, item: Item) -> Plan:
        if isinstance(item.payload, Target | Query):
            return self.catalog.plan(item.payload, self._ours(item))
        return self.catalog.plan_extra(item.payload)

    def _send(self, waits: str | None, items: Sequence[Item]) -> bool:
        """A day's usage `waits` under one key, and any other item under its own."""
        self.catalog.prepare([item.payload for item in items])
        plans = [self._plan(item) for item in items]
        for item, plan in zip(items, plans, strict=True):
            if isinstance(item.payload, TableUsage):
                self._note_counted(item.payload, plan)
            self._waiting.put(waits or item.key, plan.unknown | self._waiting.of(waits) if waits else plan.unknown)
        if writes := [write for plan in plans for write in plan.writes]:
            # Claimed before it is written: after a kill, an edge of ours must not pass for another tool's.
            for item, plan in zip(items, plans, strict=True):
                self._record(item, plan.ours | self._ours(item))
            self._claims.save()
            self._counted_record.save()
            self.catalog.apply(writes)
        for item, plan in zip(items, plans, strict=True):
            self._record(item, plan.ours)
            self.changes.update(change.change for change in plan.changes)
            if waits and plan.writes and not isinstance(item.payload, EndOfDay):
                self.changes["send"] += 1
        return bool(writes)

    def _note_counted(self, usage: TableUsage, plan: Plan) -> None:
        """Records a dataset that gets a count, since the store may lack it by the time that is taken back."""
        if not usage.reads:
            plan.unknown.clear()  # A zero is not worth waiting for.
        elif plan.writes and self._counted.get(usage.dataset.key) != usage.dataset:
            self._counted[usage.dataset.key] = usage.dataset
            self._counted_record.put(usage.dataset.key, msgspec.json.encode(usage.dataset).decode())

    def _record(self, item: Item, ours: set[Claim]) -> None:
        dataset = item.payload.dataset if isinstance(item.payload, Target | Tags) else None
        published = _Published(dataset, ours) if ours else None
        if published == self._published.get(item.key):
            return
        if published:
            self._published[item.key] = published
            self._claims.put(item.key, msgspec.json.encode(published, order="deterministic").decode())
        else:
            del self._published[item.key]
            self._claims.remove([item.key])


def _version(content: object) -> str:
    """A hash of an item. That of a job or a query is followed by its source, with which it is withdrawn."""
    return f"{content_id(content)} {content.source}" if isinstance(content, Job | Query) else content_id(content)


def _withdrawn(key: str) -> Item:
    """The job or the query with this key, with no datasets, so that its edges end."""
    if key.startswith(_JOB):
        namespace, _, name = key.removeprefix(_JOB).partition("\t")
        return Item(key, _ENDED, name, Job(namespace, name, time.time_ns() // 1000, inputs=(), outputs=()))
    query = Query(key.removeprefix(_QUERY), "", "", "", 0, 0, users=(), reads=(), is_withdrawn=True)
    return Item(key, _ENDED, key, query)


def _creates(item: Item) -> bool:
    return isinstance(item.payload, Definition)


def _has_edges(item: Item) -> bool:
    return isinstance(item.payload, Target) and bool(item.payload.flows)


def _batches(items: list[Item], size: int) -> Iterator[list[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
