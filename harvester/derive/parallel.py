"""Replays the journal's ranges in parallel on a cluster, with the result that one replay after another would give.

A range needs the state in which the one before it ends. Reads, and work that is only done again, do not change it. So:

1. Executors rehearse each range from the latest known state. That shows what each piece of work uses and changes.
2. The driver replays only the work that uses something changed, which gives the state at the end of each range.
3. Executors replay each range from its starting state, and write its runs.

Step 3 checks the state at each range's end. If the driver's was wrong, the later ranges go back to step 1.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import NamedTuple, TypeVar

import msgspec

from harvester.derive import lookahead
from harvester.derive.differences import differences
from harvester.derive.fast_forward import fast_forward
from harvester.derive.ranges import JournalRange, ReplaySetup
from harvester.derive.rehearsal import Findings, Rehearsal
from harvester.engines.cluster import Cluster, task_count
from harvester.engines.workers import Workers
from harvester.model.lineage import Name
from harvester.model.run import HashedLineage, Version
from harvester.progress import Progress
from harvester.replay.analysis_cache import AnalysisCache
from harvester.replay.foresight import Foresight
from harvester.replay.state import State
from harvester.store.commit import Draft
from harvester.store.runs import RunWriter
from harvester.store.writer import Writer

_Value = TypeVar("_Value")
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class _Shared(NamedTuple):
    """A temporary file in the store, for a value that is too large to send through the driver's memory."""

    draft: Draft
    path: str

    @classmethod
    def write(cls, near: Draft, data: bytes) -> "_Shared":
        draft = near.part([])
        return cls(draft, draft.put_blob(data))

    def read(self) -> bytes:
        return self.draft.store.blob(self.path)

    def decode(self, type_: type[_Value]) -> _Value:
        return _decode(self.read(), type=type_)


class _Task(NamedTuple):
    """A range, with what its replay starts from."""

    journal_range: JournalRange
    foresight: Foresight
    analyses: _Shared
    state: _Shared


class _Rehearsed(msgspec.Struct, array_like=True):
    """One batch's analyses, how many of them are new, and its `Findings`, which only the driver decodes."""

    analyses: dict[str, bytes]
    analysed: int
    findings: msgspec.Raw


class _Output(msgspec.Struct, array_like=True):
    """What a range's replay leaves for the driver to write, which alone knows what the store already has."""

    lineages: dict[str, msgspec.Raw]
    versions: list[Version]


class _Result(NamedTuple):
    """An executor's replay of one range."""

    journal_range: JournalRange
    output: _Shared
    runs_with_gaps: int
    correction: bytes | None
    """The true state at the range's end, if the driver's was wrong."""


class ParallelReplay:
    """The driver's side of the replay on a cluster. It has the interface of the serial replay."""

    def __init__(
        self, setup: ReplaySetup, cluster: Cluster, cache: AnalysisCache, state: State, foresight: Foresight
    ) -> None:
        self.setup = setup
        self.cluster = cluster
        self.cache = cache
        self.foresight = foresight
        self.runs_with_gaps = 0
        self._state = _encode(state)
        self._replay = setup.replay(cache, state, foresight)

    def state(self) -> State:
        return _decode(self._state, type=State)

    def play(self, ranges: Sequence[JournalRange], writer: Writer, progress: Progress) -> Iterator[JournalRange]:
        """Yields each range once it is replayed, checked and written."""
        # An empty catalog is a poor guess, so the first range goes alone.
        size = task_count(self.cluster) if self._replay.state().entries else 1
        while ranges:
            done = 0
            for result in self._play_together(ranges[:size]):
                self._write(result, writer)
                progress.advance(result.journal_range.rows)
                done += 1
                yield result.journal_range
            # The ranges after a wrong state were wasted, so the next round risks fewer.
            size = task_count(self.cluster) if done == size else max(done, self.cluster.slots)
            ranges = ranges[done:]

    def _play_together(self, ranges: Sequence[JournalRange]) -> Iterator[_Result]:
        """Yields the ranges' results, up to and including the first that ends in another state than the driver's."""
        with ExitStack() as stack:

            def temporary(file: _Shared) -> _Shared:
                stack.callback(file.draft.abandon)
                return file

            share = partial(_Shared.write, ranges[0].draft)
            analyses, start = temporary(share(self.cache.save())), temporary(share(self._state))
            guesses = [_Task(one, lookahead.within(self.foresight, one.days), analyses, start) for one in ranges]
            rehearsed = [*map(temporary, self.cluster.map(partial(_rehearse, self.setup), guesses))]

            tasks, guessed = [], self.state()
            for guess, file in zip(guesses, rehearsed, strict=True):
                misjudged = differences(guessed, self._replay.state())
                for batch in file.decode(list[_Rehearsed]):
                    self.cache.add(batch.analyses)
                    self.cache.analysed += batch.analysed
                    fast_forward(self._replay, _decode(batch.findings, type=Findings), misjudged)
                end = temporary(share(_encode(self._replay.state())))
                tasks.append((guess._replace(state=start), file, end))
                start = end

            results = self.cluster.map(partial(_play, self.setup), tasks)
            for result in results:
                temporary(result.output)
            for position, (result, (_, _, end)) in enumerate(zip(results, tasks, strict=True), 1):
                self._state = result.correction or end.read()
                yield result
                if result.correction:
                    for wasted in results[position:]:
                        wasted.journal_range.draft.abandon()
                    self.cache.forget_catalog()
                    self._replay = self.setup.replay(self.cache, self.state(), self.foresight)
                    return

    def _write(self, result: _Result, writer: Writer) -> None:
        writer.commit.adopt(result.journal_range.draft, segment=writer.segment)
        self.runs_with_gaps += result.runs_with_gaps
        output = result.output.decode(_Output)
        new = (data for id_, data in output.lineages.items() if id_ not in writer.written)
        writer.add([_decode(data, type=HashedLineage) for data in new], output.versions)


def _rehearse(setup: ReplaySetup, task: _Task) -> _Shared:
    cache = AnalysisCache(_workers(setup), task.analyses.read())
    replay, observed = setup.replay(cache, task.state.decode(State), task.foresight), set[tuple[Name, str]]()
    found = []
    for batch, _ in task.journal_range.batches():
        cache.analysed = 0
        findings = Rehearsal(replay, observed).run(batch)
        found.append(_Rehearsed(cache.take_used(), cache.analysed, msgspec.Raw(_encode(findings))))
    return _Shared.write(task.journal_range.draft, _encode(found))


def _play(setup: ReplaySetup, item: tuple[_Task, _Shared, _Shared]) -> _Result:
    task, rehearsed, expected = item
    draft, cache = task.journal_range.draft, AnalysisCache(_workers(setup), task.analyses.read())
    replay = setup.replay(cache, task.state.decode(State), task.foresight)
    runs, output = RunWriter(draft), _Output({}, [])
    for (batch, ends_day), known in zip(task.journal_range.batches(), rehearsed.decode(list[_Rehearsed]), strict=True):
        cache.add(known.analyses)
        replay.play(batch)
        found, versions = replay.drain()
        lineages = runs.add(found, ends_day=ends_day)
        output.lineages |= {
            id_: msgspec.Raw(_encode(one)) for id_, one in lineages.items() if id_ not in output.lineages
        }
        output.versions += versions
    end = _encode(replay.state())
    is_right = end == expected.read() or _decode(end, type=State) == expected.decode(State)
    return _Result(task.journal_range, _Shared.write(draft, _encode(output)), runs.with_gaps, None if is_right else end)


@cache
def _workers(setup: ReplaySetup) -> Workers:
    """An executor keeps its worker from task to task. The worker ends with it."""
    return setup.workers(1)
