"""An application's traffic: pooled connections, short transactions, bound and inline values, and a few errors."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count, islice
from typing import NamedTuple

from benchmarks.workloads.analytics import START

COLUMNS = ("id", "owner_id", "name", "status", "amount", "note", "created_at", "updated_at")

_TABLES = [f"{area}_{kind}" for area in ("shop", "billing", "auth", "stock") for kind in "abcdefghij"]
_CONNECTIONS = 50
_STATEMENTS_A_CONNECTION = 2000
_LIST = ", ".join(COLUMNS)
_READS = (
    f"SELECT {_LIST} FROM {{table}} WHERE id = {{0}}",
    f"SELECT {_LIST} FROM {{table}} WHERE owner_id = {{0}} AND status = {{1}} ORDER BY created_at DESC LIMIT 20",
    "SELECT count(*) FROM {table} WHERE owner_id = {0}",
    "SELECT t.id, t.name, t.amount, o.name\nFROM {table} t\nJOIN {other} o ON o.id = t.owner_id\nWHERE t.name = {1}",
)
_WRITES = (
    "INSERT INTO {table} (owner_id, name, created_at) VALUES ({0}, {1}, now())",
    "UPDATE {table} SET status = {1}, updated_at = now() WHERE id = {0}",
    "DELETE FROM {table} WHERE id = {0}",
)


class Message(NamedTuple):
    connection: int
    sql: str
    table: str | None = None
    parameters: str | None = None
    """Only the extended protocol has them."""
    failed: bool = False

    @property
    def verb(self) -> str:
        return self.sql.partition(" ")[0]


def messages(total: int) -> Iterator[tuple[datetime, Message]]:
    """One day of them."""
    step = timedelta(days=1) / (total + 1)
    return ((START + step * number, message) for number, message in enumerate(islice(_interleaved(), total)))


def _interleaved() -> Iterator[Message]:
    pick, numbers = random.Random(0), count(1000)
    columns = ", ".join(f"{column} text" for column in COLUMNS)
    yield from (Message(999, f"CREATE TABLE {table} ({columns})") for table in _TABLES)
    pool = [_connection(pick, next(numbers)) for _ in range(_CONNECTIONS)]
    while True:
        slot = pick.randrange(_CONNECTIONS)
        if message := next(pool[slot], None):
            yield message
        else:
            pool[slot] = _connection(pick, next(numbers))


def _connection(pick: random.Random, number: int) -> Iterator[Message]:
    def one(forms: tuple[str, ...], *, failed: bool = False) -> Message:
        position, values = pick.randrange(len(_TABLES)), (pick.randrange(10**7), f"'v{pick.getrandbits(40):x}'")
        table, binds = _TABLES[position], number % 2
        sql = pick.choice(forms).format(*(("$1", "$2") if binds else values), table=table, other=_TABLES[position - 1])
        return Message(number, sql, table, f"$1 = '{values[0]}', $2 = {values[1]}" if binds else None, failed)

    yield Message(number, "SET statement_timeout = 30000")
    for _ in range(_STATEMENTS_A_CONNECTION // 2):
        if pick.random() < 0.8:
            yield one(_READS)
            continue
        failed = pick.random() < 0.01
        yield from (Message(number, "BEGIN"), one(_READS), one(_WRITES), one(_WRITES, failed=failed))
        yield Message(number, "ROLLBACK" if failed else "COMMIT")
