import pickle
from collections import Counter
from contextlib import nullcontext
from unittest import mock

import pytest

from harvester.derive import parallel
from harvester.engines import spark


class Pickled:
    """A cluster without a JVM: calls run here, but share no memory with the driver or with each other."""

    slots = 2

    def __init__(self):
        self.calls = Counter()
        self.corrections = 0
        self.rows_for_the_driver = 0
        self.analysed_on_the_driver = 0

    def map(self, function, items):
        self.calls[getattr(function, "func", function).__name__] += len(items)
        results = [_copy(_copy(function)(_copy(item))) for item in items]
        self.corrections += any(getattr(result, "correction", None) for result in results)
        return results


def _copy(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture
def cluster(monkeypatch):
    """What `--engine spark` gets."""
    found, fast_forward = Pickled(), parallel.fast_forward

    def counted(replay, findings, misjudged):
        cache = replay.resolver._cache
        before = cache.analysed
        with mock.patch.object(replay, "play", wraps=replay.play) as play:
            fast_forward(replay, findings, misjudged)
        found.rows_for_the_driver += len(play.call_args.args[0])
        found.analysed_on_the_driver += cache.analysed - before

    monkeypatch.setattr(spark, "connect", lambda *_: nullcontext(found))
    monkeypatch.setattr(parallel, "fast_forward", counted)
    return found
