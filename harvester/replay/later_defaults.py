"""Looks ahead for a connection's default database, where only a later statement's report shows it.

Databricks logs no defaults, and reports no lineage for the TRUNCATE or the CREATE with which a load begins.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from harvester.model.actions import Use
from harvester.model.execution import STATEMENT, Execution
from harvester.model.lineage import OWN, label_of
from harvester.model.report import decode
from harvester.replay.foresight import HORIZON, MAY_WRITE, SETS_PATH
from harvester.sql.names import words

MAY_CHANGE = rf"{MAY_WRITE}|\b(?:TRUNCATE|RESTORE|REFRESH|UNDROP)\b"

_FULL_NAME = 4


class LaterDefaults:
    """The defaults of the writes that have no report, by time and id. Executions are added in the history's order."""

    def __init__(self) -> None:
        self.found: dict[tuple[int, str], Use] = {}
        self.waiting: dict[str, list[tuple[int, str]]] = {}
        """Each session's writes whose defaults are not known yet."""

    def add(self, executions: Iterable[Execution]) -> None:
        for one in executions:
            if one.kind != STATEMENT or one.database or not (one.session and one.sql):
                continue
            if re.match(SETS_PATH, one.sql):
                self.waiting.pop(one.session, None)
            elif not one.reported and re.search(MAY_CHANGE, one.sql):
                self.waiting.setdefault(one.session, []).append((one.logged_at, one.id))
            elif one.reported and one.session in self.waiting and (shown := shown_by(one.sql, one.reported)):
                recent = (key for key in self.waiting.pop(one.session) if one.logged_at - key[0] <= HORIZON)
                self.found |= dict.fromkeys(recent, shown)


@lru_cache(maxsize=1000)
def shown_by(sql: str, reported: str) -> Use | None:
    """The database, and perhaps the schema, that a report gives to tables which the text names without them."""
    report, spelled = decode(reported), words(sql)
    names = [*(read.dataset for read in report.reads), *(write.target for write in report.writes)]
    tables = [name for name in names if name[0] == OWN and len(name) == _FULL_NAME and label_of(name) in spelled]
    homes = {name[1:3] for name in tables if name[1].lower() not in spelled}
    databases, schemas = {home[0] for home in homes}, {home[1] for home in homes if home[1].lower() not in spelled}
    if report.complete or len(databases) != 1:
        return None
    return Use(databases.pop(), tuple(schemas) if len(schemas) == 1 else None)
