"""Statements go to the workers early, unless their tables do not exist yet."""

from harvester.model.execution import Execution
from harvester.replay.analysis_cache import AnalysisCache, InProcess
from harvester.replay.engine import Replay
from harvester.replay.policy import Policy
from harvester.replay.state import State
from harvester.sql.dialects import rules_for


class Recording(InProcess):
    capacity = 48

    def submit(self, tasks):
        self.sent.append([task.sql for task in tasks])
        return super().submit(tasks)


def test_the_steps_of_a_load_are_analysed_once_and_other_queries_together():
    load = ("CREATE TABLE w{} (x int)", "INSERT INTO t SELECT * FROM w{}", "DROP TABLE w{}", "SELECT 1 AS c{}")
    texts = ["CREATE TABLE t (x int)", *(sql.format(number) for number in range(100) for sql in load)]
    workers = Recording(rules := rules_for("postgres"))
    workers.sent = []
    replay = Replay(rules, "", Policy(), AnalysisCache(workers), State())
    replay.play([Execution(str(number), number, sql=sql) for number, sql in enumerate(texts)])
    assert sorted(sql for chunk in workers.sent for sql in chunk) == sorted(texts)
    assert sum(len(chunk) == 1 and chunk[0].startswith("SELECT") for chunk in workers.sent) < 10
