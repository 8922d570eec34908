"""Analytic queries over a star schema, of about the size of TPC-DS's. Each is built together with its answer."""

import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import orjson

START = datetime(2026, 1, 1, tzinfo=UTC)

_FACTS = ("orders", "returns", "shipments", "visits")
_DIMENSIONS = ("customers", "products", "stores", "promotions", "calendar")
_MEASURES = ("quantity", "price", "discount", "tax", "cost", "weight", "fee", "margin")
_LABELS = ("name", "kind", "region", "segment", "status", "channel", "brand", "tier")
_LITERAL = re.compile(r"(?<=[=<>] )\d+\b|(?<== ')(?=\w+')")

Sources = dict[str, set[str]]


class Statement(NamedTuple):
    sql: str
    schema: str = "s"


class Query(NamedTuple):
    """`columns` has the direct sources of each output, as `table.column`."""

    sql: str
    columns: Sources
    tables: set[str]


class Load(NamedTuple):
    target: str
    query: Query

    @property
    def create(self) -> str:
        return f"CREATE TABLE {self.target} ({', '.join(f'{name} varchar' for name in self.query.columns)})"

    @property
    def insert(self) -> str:
        return f"INSERT INTO {self.target} {self.query.sql}"


class Warehouse:
    """`tag` ends every name, so that two warehouses share no shape."""

    def __init__(self, tag: str = "") -> None:
        self.tag = tag
        self.random = random.Random(f"warehouse{tag}")

    def tables(self) -> list[str]:
        keys = [f"{dimension}_key" for dimension in _DIMENSIONS]
        columns = {fact: dict.fromkeys((*keys, *_MEASURES), "int") for fact in _FACTS}
        columns |= {dimension: {"key": "int"} | dict.fromkeys(_LABELS, "varchar") for dimension in _DIMENSIONS}
        return [
            f"CREATE TABLE {table}{self.tag} ({', '.join(f'{self._name(table, c)} {t}' for c, t in own.items())})"
            for table, own in columns.items()
        ]

    def loads(self, count: int) -> list[Load]:
        return [Load(f"mart_{number}{self.tag}", self.query()) for number in range(count)]

    def query(self) -> Query:
        return self.random.choice((self._summary, self._ranked, self._union, self._comparison))()

    def _name(self, table: str, column: str) -> str:
        return f"{table[:4]}_{column}{self.tag}"

    def _summary(self) -> Query:
        pick, tag, fact = self.random, self.tag, self.random.choice(_FACTS)
        joined = pick.sample(_DIMENSIONS, pick.randint(2, 3))
        labels = [(table, self._name(table, pick.choice(_LABELS))) for table in joined[:2]]
        items = [f"{column} AS label_{number}" for number, (_, column) in enumerate(labels)]
        columns = {f"label_{number}": {f"{table}{tag}.{column}"} for number, (table, column) in enumerate(labels)}
        for number in range(3):
            first, second = (self._name(fact, measure) for measure in pick.sample(_MEASURES, 2))
            form = pick.choice(("sum({0} * {1})", "avg(coalesce({0}, 0) - {1})", "max({0}) - min({1})"))
            items.append(f"{form.format(first, second)} AS total_{number}")
            columns[f"total_{number}"] = {f"{fact}{tag}.{first}", f"{fact}{tag}.{second}"}
        joins = "".join(
            f" JOIN {table}{tag} ON {self._name(fact, f'{table}_key')} = {self._name(table, 'key')}" for table in joined
        )
        conditions = [f"{self._name(table, pick.choice(_LABELS))} = '{pick.choice(_LABELS)}'" for table in joined]
        conditions.append(f"{self._name(fact, pick.choice(_MEASURES))} > {pick.randrange(100)}")
        sql = (
            f"SELECT {', '.join(items)} FROM {fact}{tag}{joins} WHERE {' AND '.join(conditions)} "
            f"GROUP BY {', '.join(column for _, column in labels)}"
        )
        return Query(sql, columns, {table + tag for table in (fact, *joined)})

    def _ranked(self) -> Query:
        inner = self._summary()
        sql = (
            "SELECT * FROM (SELECT label_0, label_1, total_0, total_1 / nullif(total_2, 0) AS share "
            f"FROM ({inner.sql}) totals WHERE total_0 > 10) shares ORDER BY share DESC LIMIT 100"
        )
        columns = {name: inner.columns[name] for name in ("label_0", "label_1", "total_0")}
        return Query(sql, columns | {"share": inner.columns["total_1"] | inner.columns["total_2"]}, inner.tables)

    def _union(self) -> Query:
        parts = [self._summary() for _ in range(self.random.randint(2, 4))]
        sql = (
            f"WITH everything AS ({' UNION ALL '.join(part.sql for part in parts)}) "
            "SELECT label_0, sum(total_0) AS total_0, sum(total_1) AS total_1 FROM everything GROUP BY label_0"
        )
        columns = {name: {s for p in parts for s in p.columns[name]} for name in ("label_0", "total_0", "total_1")}
        return Query(sql, columns, {table for part in parts for table in part.tables})

    def _comparison(self) -> Query:
        old, new = self._summary(), self._summary()
        sql = (
            f"WITH earlier AS ({old.sql}), later AS ({new.sql}) "
            "SELECT coalesce(e.label_0, l.label_0) AS label, l.total_0 - e.total_0 AS growth, l.total_1 "
            "FROM earlier e FULL JOIN later l ON e.label_0 = l.label_0 AND e.label_1 = l.label_1 "
            "WHERE l.total_2 > (SELECT avg(total_2) FROM earlier)"
        )
        both = {name: old.columns[name] | new.columns[name] for name in old.columns}
        columns = {"label": both["label_0"], "growth": both["total_0"], "total_1": new.columns["total_1"]}
        return Query(sql, columns, old.tables | new.tables)


def distinct(count: int) -> tuple[list[Statement], list[Statement]]:
    """The tables, and loads of which no two share a shape. Each hundred have a schema and names of their own."""
    tables, inserts = [], []
    for first in range(0, count, 100):
        warehouse, schema = Warehouse(f"_{first // 100}"), f"s{first // 100}"
        loads = warehouse.loads(min(count - first, 100))
        tables += [Statement(sql, schema) for sql in (*warehouse.tables(), *(load.create for load in loads))]
        inserts += [Statement(load.insert, schema) for load in loads]
    return tables, inserts


def repeats(shapes: list[Statement], count: int, seed: int = 0) -> Iterator[Statement]:
    """Runs of these shapes, each with literals of its own."""
    pick, cut = random.Random(seed), [(_LITERAL.split(shape.sql), shape.schema) for shape in shapes]
    for _ in range(count):
        parts, schema = pick.choice(cut)
        yield Statement(str(pick.randrange(1, 10**6)).join(parts), schema)


def write_log(path: Path, *parts: Iterator[Statement] | list[Statement], day: int = 0) -> Path:
    """Three million statements fit into the one day."""
    start = START + timedelta(days=day)
    with path.open("wb") as out:
        for number, statement in enumerate(statement for part in parts for statement in part):
            row = {
                "query_id": f"q{day}-{number}",
                "query_text": statement.sql,
                "start_time": start + timedelta(milliseconds=25 * number),
                "session_id": f"{day}-{number // 25}",
                "user_name": "etl",
                "database_name": "db",
                "schema_name": statement.schema,
            }
            out.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    return path
