"""The driver reaches the true state without the work that is only done again. The scripts are the SQL cases."""

import copy
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester.derive.differences import differences
from harvester.derive.fast_forward import fast_forward
from harvester.derive.rehearsal import Rehearsal
from harvester.grouping import grouped
from harvester.model.execution import Execution
from harvester.model.times import DAY
from harvester.replay.analysis_cache import AnalysisCache, InProcess
from harvester.replay.engine import Replay
from harvester.replay.foresight import foresee
from harvester.replay.policy import Policy
from harvester.replay.state import State
from harvester.sql.dialects import rules_for
from harvester.sql.masking.masker import mask
from harvester.sql.tokens import script
from harvester.sql.tokens.lexer import lexicon_for
from tests.sql.test_cases import TABLES, read_cases

SCRIPTS = grouped(case.values[:2] for case in read_cases())
SETUP = ";".join(f"CREATE TABLE {name} ({' int, '.join(columns)} int)" for name, columns in TABLES.items())


def executions(rules, day, text, fields):
    """A day's script, in a session of its own. The hour's first execution is always replayed, so a read comes first."""
    variables, procedures = {}, {}
    texts = [mask(sql, rules, variables, procedures).sql for sql in script.split(text, lexicon_for(rules))]
    return [
        Execution(f"{day}-{n}", day * DAY + n, sql=sql, database="db", schema="s", **{"session": f"s{day}"} | fields)
        for n, sql in enumerate(["SELECT 1", *texts])
    ]


def skipping(dialect, known, later, **fields):
    """Rehearses each later day from the state after the known ones. Gives what the driver ran, if it ends right."""
    rules = rules_for(dialect)
    days = [executions(rules, day, text, fields) for day, text in enumerate([SETUP, *known, *later], 1)]
    policy, cache = (
        Policy(foresight=foresee([row for day in days for row in day], rules)),
        AnalysisCache(InProcess(rules)),
    )

    def replay(state):
        return Replay(rules, "", policy, AnalysisCache(cache.analyser, cache.save()), copy.deepcopy(state))

    truth = Replay(rules, "", policy, cache, State())
    truth.play([row for day in days[: -len(later)] for row in day])
    guess, driver, ran = copy.deepcopy(truth.state()), replay(truth.state()), []
    for day in days[-len(later) :]:
        findings = Rehearsal(replay(guess), set()).run(day)
        with mock.patch.object(driver, "play", wraps=driver.play) as play:
            fast_forward(driver, findings, differences(guess, driver.state()))
        truth.play(day)
        if driver.state() != truth.state():
            return None
        ran.append([row.sql for row in play.call_args.args[0][1:]])
    return ran


LOADS = {
    "dbt's swap": """BEGIN; CREATE TABLE m__dbt_tmp AS SELECT * FROM a; ALTER TABLE IF EXISTS m RENAME TO m__dbt_backup;
        ALTER TABLE m__dbt_tmp RENAME TO m; COMMIT; DROP TABLE IF EXISTS m__dbt_backup CASCADE""",
    "a replacement": "CREATE OR REPLACE TABLE m AS SELECT * FROM a",
    "through a temp table": "CREATE TEMP TABLE w AS SELECT * FROM a; INSERT INTO t SELECT * FROM w; DROP TABLE w",
    "through a scratch table": "CREATE TABLE w_1 AS SELECT * FROM a; INSERT INTO t SELECT * FROM w_1; DROP TABLE w_1",
}


@pytest.mark.parametrize("dialect", ["postgres", "snowflake", "databricks"])
@pytest.mark.parametrize("load", ["a replacement", "through a temp table", "through a scratch table"])
def test_a_load_that_is_only_done_again_is_left_out(dialect, load):
    assert skipping(dialect, [LOADS[load]] * 2, [LOADS[load]] * 2) == [[], []]


def test_a_session_s_settings_are_replayed_only_with_work_that_needs_them():
    build = "CREATE OR REPLACE TABLE m AS SELECT * FROM s.a"
    night = f"USE SCHEMA other; {build}; CREATE OR REPLACE TABLE n AS SELECT * FROM s.b"
    unchanged, _, changed = skipping("snowflake", [night], [night, "ALTER TABLE a ADD z int", night])
    assert (unchanged, changed) == ([], ["USE SCHEMA other", build])


def test_only_the_builds_downstream_of_a_change_are_replayed():
    builds = ["CREATE OR REPLACE TABLE m AS SELECT * FROM a", "CREATE OR REPLACE TABLE n AS SELECT * FROM m"]
    night = ";".join([*builds, "CREATE OR REPLACE TABLE other AS SELECT * FROM b"])
    assert skipping("snowflake", [night], ["ALTER TABLE a ADD z int", night]) == [["ALTER TABLE a ADD z int"], builds]


def test_dbts_swap_is_left_out_until_a_view_is_bound_to_the_table():
    swap = LOADS["dbt's swap"]
    unbound, _, bound = skipping("postgres", [swap] * 2, [swap, "CREATE VIEW v AS SELECT x FROM m", swap])
    assert (len(unbound), len(bound)) == (0, 6)


def test_a_read_ends_the_variables_of_a_traced_block():
    night = "SELECT x FROM a; BEGIN LET v := (SELECT p FROM b); END; SELECT x FROM a"
    assert skipping("snowflake", [night], [night], traced=True) is not None


@settings(max_examples=40)
@given(
    data=st.data(),
    dialect=st.sampled_from(["postgres", "snowflake", "databricks", "tsql"]),
    fields=st.sampled_from([{}, {"traced": True}, {"session": "pooled"}]),
)
def test_any_scripts_in_any_order(data, dialect, fields):
    some = st.one_of(st.sampled_from(SCRIPTS[dialect]), st.sampled_from([*LOADS.values()]))
    days = st.lists(st.sampled_from(data.draw(st.lists(some, min_size=2, max_size=3))), min_size=3, max_size=5)
    assert skipping(dialect, data.draw(days), data.draw(days), **fields) is not None
