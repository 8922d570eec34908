"""Query logs, a file a day."""

import random
from datetime import timedelta
from itertools import groupby

from tests.support.product import query_rows, write_jsonl

DIALECT = ("--dialect", "postgres")
SECRET = "hunter2-4111"

TABLES = ["CREATE TABLE raw (id int, amount int, note text)", "CREATE TABLE totals (id int, amount int)"]
UNITS = [
    [f"SELECT amount FROM raw WHERE note = '{SECRET}'"],
    ["SELECT id FROM totals WHERE amount > 7"],
    ["BEGIN", "INSERT INTO totals SELECT id, sum(amount) FROM raw GROUP BY id", "COMMIT"],
    ["BEGIN", "UPDATE totals SET amount = raw.id FROM raw", "ROLLBACK"],
    ["SET statement_timeout = 5", "INSERT INTO unseen SELECT * FROM raw"],
    [{"query_text": "INSERT INTO totals SELECT 1 / 0, id FROM raw", "execution_status": "failed"}],
]
NIGHTLY = [
    "TRUNCATE totals",
    "CREATE TEMP TABLE work AS SELECT * FROM raw",
    "CREATE TABLE staging AS SELECT * FROM work",
    "DROP TABLE work",
    "DROP TABLE IF EXISTS mart",
    "ALTER TABLE staging RENAME TO mart",
]


def traffic(days, units_a_day):
    """An application on a few connections, a nightly load, and a new column now and then."""
    chance, rows = random.Random(7), []
    for day in range(days):
        load = [*TABLES * (day == 0), *[f"ALTER TABLE raw ADD extra{day} int"] * (day % 3 == 2), *NIGHTLY]
        statements = [{"query_text": sql, "session_id": f"load{day}"} for sql in load]
        for _ in range(units_a_day):
            session = {"session_id": str(chance.randrange(4)), "user_name": "app"}
            statements += [session | (s if isinstance(s, dict) else {"query_text": s}) for s in chance.choice(UNITS)]
        rows += query_rows(statements, first=day * 86_400, step=timedelta(seconds=1))
    return rows


def by_day(folder, rows):
    folder.mkdir(exist_ok=True)
    for day, group in groupby(rows, lambda row: row["start_time"][:10]):
        write_jsonl(folder / f"{day}.jsonl", group)
    return folder
