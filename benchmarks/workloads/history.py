"""Twenty days of a warehouse: loaders, a nightly dbt build, dashboards, and analysts.

At 2 million statements it has 5,000 tables, of which 500 are dbt models. A smaller history has fewer in proportion.
"""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from benchmarks.workloads.analytics import START

DAYS = 20
DATABASE = "dw"

_STATEMENTS_A_TABLE = 400
_WRITES, _NEVER_SEEN = 0.1, 0.02
_TILES_A_MODEL = 4
_READERS = 40
_DAY = 86_400
_MEASURES = ("amount", "quantity", "price", "cost", "tax", "discount", "weight", "fee", "score", "balance")
_LABELS = ("status", "region", "channel", "kind", "tier", "brand", "country", "segment", "email", "name")

Columns = dict[str, tuple[str, ...]]
"""Columns by their table's `schema.name`."""


class Statement(NamedTuple):
    """A statement, with what a warehouse would report of it. `flows` has the source column of each written one."""

    sql: str
    reads: Columns = {}
    target: str | None = None
    flows: dict[str, tuple[str, str]] = {}


class Executed(NamedTuple):
    time: datetime
    session: int
    user: str
    statement: Statement
    failed: bool = False


class _Table(NamedTuple):
    name: str
    measures: list[str]
    labels: list[str]

    @property
    def columns(self) -> tuple[str, ...]:
        return ("id", *self.measures, *self.labels)

    def create(self, name: str) -> Statement:
        columns = [f"{column} {'varchar(80)' if column in self.labels else 'bigint'}" for column in self.columns]
        return Statement(f"CREATE TABLE {name} ({', '.join(columns)})")


class History:
    """The same work in the SQL of Snowflake, Databricks or Postgres."""

    def __init__(self, dialect: str, total: int, days: int = DAYS) -> None:
        self.dialect = dialect
        self.count_of_days, self.a_day = days, total // days
        self.pick = pick = random.Random(0)
        self.sessions = count(1000)
        tables = max(total // _STATEMENTS_A_TABLE, 20)
        self.raw = [
            _Table(f"raw_{number % 30}.feed{number}", pick.sample(_MEASURES, 4), pick.sample(_LABELS, 5))
            for number in range(tables - tables // 10)
        ]
        self.models: list[tuple[_Table, Statement]] = []
        for number in range(tables // 10):
            self.models.append(self._model(f"marts.model{number}"))
        self.tiles = [self._query(model) for model, _ in self.models for _ in range(_TILES_A_MODEL)]

    def days(self) -> Iterator[list[Executed]]:
        """Each day's statements, in time order. The first day begins by making the raw tables."""
        for day in range(self.count_of_days):
            start = START + timedelta(days=day)
            rows = self._session(start, "admin", self._migration(day), step=0.01)
            for number, (model, query) in enumerate(self.models):
                begins = start + timedelta(seconds=7200 * (1 + number / len(self.models)))
                rows += self._session(begins, "dbt", self._build(model, query), step=1)
            while len(rows) < self.a_day * _WRITES:
                begins = start + timedelta(seconds=self.pick.uniform(60, _DAY))
                rows += self._session(min(begins, start + timedelta(seconds=_DAY - 30)), "loader", self._load(), step=5)
            readers = [next(self.sessions) for _ in range(_READERS)]
            rows += [self._read(start, readers) for _ in range(self.a_day - len(rows))]
            yield sorted(rows, key=lambda row: row.time)

    def _session(self, start: datetime, user: str, statements: list[Statement], step: float) -> list[Executed]:
        session = next(self.sessions)
        return [Executed(start + timedelta(seconds=step * n), session, user, one) for n, one in enumerate(statements)]

    def _migration(self, day: int) -> list[Statement]:
        """After the first day, one raw table in 500 gains a column each day."""
        if not day:
            return [table.create(f"{DATABASE}.{table.name}") for table in self.raw]
        changed = self.pick.sample(self.raw, len(self.raw) // 500 + 1)
        for table in changed:
            table.measures.append(f"added{day}")
        return [Statement(f"ALTER TABLE {DATABASE}.{table.name} ADD COLUMN added{day} bigint") for table in changed]

    def _model(self, name: str) -> tuple[_Table, Statement]:
        """A join of a raw table with another, or with an earlier model."""
        left, right = self.pick.sample(self.raw, 2)
        if self.models and self.pick.random() < 0.6:
            right = self.pick.choice(self.models)[0]
        measures = [column for column in right.measures if column not in left.measures][:2]
        flows = {column: (left.name, column) for column in left.columns}
        flows |= {column: (right.name, column) for column in measures}
        items = [*(f"l.{column}" for column in left.columns), *(f"coalesce(r.{one}, 0) AS {one}" for one in measures)]
        sql = (
            f"WITH l AS (SELECT * FROM {DATABASE}.{left.name} WHERE {left.labels[0]} <> 'deleted'),\n"
            f"r AS (SELECT * FROM {DATABASE}.{right.name})\n"
            f"SELECT {', '.join(items)}\nFROM l LEFT JOIN r ON r.id = l.id"
        )
        reads = {left.name: left.columns, right.name: ("id", *measures)}
        return _Table(name, left.measures + measures, left.labels), Statement(sql, reads, name, flows)

    def _build(self, model: _Table, query: Statement) -> list[Statement]:
        """dbt's `table` materialization."""
        label, name = model.name.partition(".")[2], f"{DATABASE}.{model.name}"
        mark = f"/* {json.dumps({'app': 'dbt', 'dbt_version': '1.9.0', 'node_id': f'model.shop.{label}'})} */\n"
        if self.dialect != "postgres":
            return [query._replace(sql=f"{mark}CREATE OR REPLACE TABLE {name} AS ({query.sql})")]
        steps = (
            f"CREATE TABLE {name}__dbt_tmp AS ({query.sql})",
            f"ALTER TABLE IF EXISTS {name} RENAME TO {label}__dbt_backup",
            f"ALTER TABLE {name}__dbt_tmp RENAME TO {label}",
        )
        drop = f"{mark}DROP TABLE IF EXISTS {name}__dbt_backup CASCADE"
        return [*map(Statement, ("BEGIN", *(mark + step for step in steps), "COMMIT", drop))]

    def _load(self) -> list[Statement]:
        """A fifth of the tables are merged from a staging table with a new name, and a fifth are emptied first."""
        number = self.pick.randrange(len(self.raw))
        table = self.raw[number]
        if number % 5 > 1:
            return [self._copy(table, table.name)]
        if number % 5:
            return [Statement(f"TRUNCATE TABLE {table.name}"), self._copy(table, table.name)]
        staging = f"loading.feed{number}_{self.pick.getrandbits(48):012x}"
        merge = (
            f"MERGE INTO {table.name} t USING {staging} s ON t.id = s.id "
            f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{column} = s.{column}' for column in table.columns[1:])} "
            f"WHEN NOT MATCHED THEN INSERT ({', '.join(table.columns)}) "
            f"VALUES ({', '.join(f's.{column}' for column in table.columns)})"
        )
        flows = {column: (staging, column) for column in table.columns}
        merged = Statement(merge, {staging: table.columns}, table.name, flows)
        return [table.create(staging), self._copy(table, staging), merged, Statement(f"DROP TABLE {staging}")]

    def _copy(self, table: _Table, target: str) -> Statement:
        folder = table.name.replace(".", "/")
        forms = {
            "snowflake": f"COPY INTO {target} FROM @loading.landing/{folder}/ FILE_FORMAT = (TYPE = CSV)",
            "databricks": f"COPY INTO {target} FROM 's3://landing/{folder}/' FILEFORMAT = CSV",
            "postgres": f"COPY {target} ({', '.join(table.columns)}) FROM STDIN",
        }
        return Statement(forms[self.dialect], target=target)

    def _query(self, table: _Table) -> Statement:
        """An aggregate with `{}` in the place of each literal."""
        labels, measures = self.pick.sample(table.labels, 3), self.pick.sample(table.measures, 3)
        totals = [f"{self.pick.choice(('sum', 'avg', 'max'))}(t.{one}) AS total_{one}" for one in measures[:2]]
        sql = (
            f"SELECT t.{labels[0]}, t.{labels[1]}, {', '.join(totals)}\nFROM {DATABASE}.{table.name} t\n"
            f"WHERE t.{labels[2]} = 'v{{0}}' AND t.{measures[2]} > {{0}}\nGROUP BY 1, 2 ORDER BY 3 DESC LIMIT 500"
        )
        return Statement(sql, {table.name: (*labels, *measures)})

    def _read(self, day: datetime, sessions: list[int]) -> Executed:
        """A dashboard's tile with Looker's mark, or a query that nobody has run before."""
        pick = self.pick
        time, value = day + timedelta(seconds=pick.uniform(60, _DAY - 1)), pick.randrange(10**6)
        if pick.random() < _NEVER_SEEN / (1 - _WRITES):
            query = self._query(pick.choice((pick.choice(self.raw), pick.choice(self.models)[0])))
            sql = query.sql.format(value).replace("total_", f"try{value}_")
            return Executed(time, pick.choice(sessions[:5]), "analyst", query._replace(sql=sql), pick.random() < 0.05)
        tile = self.tiles[int(len(self.tiles) * pick.random() ** 2)]
        context = {"user_id": value % 300, "history_slug": f"{pick.getrandbits(64):x}", "instance_slug": "a1b2"}
        sql = f"-- Looker Query Context '{json.dumps(context, separators=(',', ':'))}'\n{tile.sql.format(value)}"
        return Executed(time, pick.choice(sessions[5:]), "looker", tile._replace(sql=sql))
