"""The user's rules: whose runs and which datasets count, and which runs are scheduled."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from harvester.model.actions import Use
from harvester.model.catalog import Table
from harvester.model.execution import Execution
from harvester.model.lineage import OWN, Name, dotted
from harvester.model.run import AD_HOC
from harvester.replay.foresight import Fate, Foresight
from harvester.settings import Filter, Filters, TriggerRule

_EDITORS = ("psql", "pgcli", "pgadmin*", "dbeaver*", "datagrip*", "tableplus*", "postico*", "*snowsight*", "snowsql*")
DEFAULT_TRIGGERS = (
    TriggerRule(trigger="ad_hoc", job=("notebook.*", "dashboard.*", "query.*", "genie.*")),
    TriggerRule(trigger="scheduled", job=("?*",)),
    TriggerRule(trigger="ad_hoc", application=_EDITORS),
    TriggerRule(trigger="ad_hoc", user=("*@*", "*analyst*")),
    TriggerRule(trigger="scheduled", user=("etl", "etl_*", "*_etl", "dbt*", "airflow*", "svc_*", "*_svc", "system")),
    TriggerRule(trigger="scheduled", writes=True),
)
_ONLY_A_PROGRAM = re.compile(r"application\.[^.]*")
_BACKUPS = ("pg_dump", "pg_dumpall", "mysqldump", "mysqlpump", "mariadb-dump", "mydumper", "gpbackup*")
"""They read whatever columns there are, so they depend on none."""
DEFAULT_SCRATCH = (
    "*.fivetran_*staging.*",
    *("*._airbyte_tmp_*", "*_airbyte_tmp", "*.airbyte_internal.*_ab_soft_reset"),
    *("*.snowpark_temp_*", "*.@snowpark_temp_*"),
    *("*.@spark_connector_*load_stage_*", "*_staging_" + "[0-9]" * 9 + "*"),
    *("*__dbt_tmp[0-9_]*", "*.__temp_*"),
    *("*.g[ex]_temp_*", "*.ge_tmp_*"),
)
"""The names that Fivetran, Airbyte, Snowpark and pandas, Spark, dbt and SQLMesh, and Great Expectations make up."""


def _matcher(patterns: Sequence[str]) -> Callable[[str | None], bool]:
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE)
    return lambda text: pattern.match(text or "") is not None


def _passing(rule: Filter) -> Callable[[str | None], bool]:
    included, excluded = _matcher(rule.include or ["*"]), _matcher(rule.exclude)
    return lru_cache(maxsize=100_000)(lambda text: included(text) and not excluded(text))


class Policy:
    """The filters and trigger rules from the settings, compiled and cached.

    `foresight` has the objects that are scratch by their short lives, as patterns have those that are by their names.
    """

    def __init__(
        self,
        filters: Filters | None = None,
        triggers: Sequence[TriggerRule] = (),
        *,
        has_runs: bool = True,
        has_overlapping_runs: bool = True,
        foresight: Foresight | None = None,
    ) -> None:
        self.has_runs = has_runs
        self.has_overlapping_runs = has_overlapping_runs
        self._foresight = foresight or {}
        self.defaults = {key: one for key, found in self._foresight.items() for one in found if isinstance(one, Use)}
        """By an execution's time and id, the defaults that a later report shows."""
        filters = filters or Filters()
        self.keep_noise = filters.keep_noise
        users, applications = _passing(filters.users), filters.applications
        programs = _passing(Filter(include=applications.include, exclude=(*applications.exclude, *_BACKUPS)))
        self.keeps_client = lru_cache(maxsize=100_000)(lambda user, program: users(user) and programs(program))
        self._keeps_name = _passing(filters.datasets)
        self._is_listed = _matcher([*DEFAULT_SCRATCH, *filters.scratch.include])
        self._is_exempt = _matcher(filters.scratch.exclude)
        self.is_scratch = lru_cache(maxsize=100_000)(self._is_scratch)
        self._rules = [
            (rule, [_matcher(patterns or ["*"]) for patterns in (rule.user, rule.application, rule.job)])
            for rule in (*triggers, *DEFAULT_TRIGGERS)
        ]
        self.trigger = lru_cache(maxsize=100_000)(self._trigger)

    def fates(self, execution: Execution) -> list[Fate]:
        return [one for one in self._foresight.get((execution.logged_at, execution.id), ()) if isinstance(one, Fate)]

    def keeps(self, dataset: Name) -> bool:
        return self._keeps_name(dotted(dataset))

    def may_collapse(self, dataset: Name) -> bool:
        """False for a name that the user wants in the graph, however short-lived or dated it is."""
        return not self._is_exempt(dotted(dataset))

    def is_scratch_table(self, table: Table | None) -> bool:
        """Whether a table is one of dlt's for staging. People call schemas `x_staging` too, so its columns decide."""
        if table is None or not table.name[-2].lower().endswith("_staging"):
            return False
        return any(column.name.lower() == "_dlt_id" for column in table.columns)

    def _is_scratch(self, name: Name) -> bool:
        is_table = name[0] == OWN or len(name) > 2
        return is_table and (self._is_listed(dotted(name)) or self._is_listed(f".{name[-1]}"))

    def _trigger(self, user: str | None, application: str | None, job: str | None, writes: bool) -> str:
        if job and _ONLY_A_PROGRAM.fullmatch(job):
            # A person may be typing into it.
            job = None
        for rule, (is_user, is_application, is_job) in self._rules:
            if rule.writes in (None, writes) and is_user(user) and is_application(application) and is_job(job):
                return rule.trigger
        return AD_HOC
