"""Analysis without worker processes, for tests that run many small harvests and are about something else."""

import pytest

from harvester.harvest import workers
from harvester.sql.analysis import analyse
from harvester.sql.dialects import rules_for


@pytest.fixture
def no_workers(monkeypatch):
    def ask(worker, tasks):
        rules = rules_for(worker.command[-2])
        return [analyse(task.sql, rules, task.context, task.facts) for task in tasks]

    monkeypatch.setattr(workers._Worker, "ask", ask)
