"""The histories that the web tests look at."""

import uuid
from datetime import timedelta

from tests.support.product import Harvester, query_rows, write_jsonl

SCRIPT = "<script>hacked=1</script>"
IMAGE = "<img src=x onerror=hacked=1>"
LITERAL = "ada@example.com"

_TAGS = '[[tags]]\nkey = "pii"\ncolumns = ["*.raw.customers.email", "*.raw.customers.full_name"]\n'
_DECLARED = """
[[datasets]]
name = "shop.mart.customer_value"
owner = "analytics"
valid_from = 2026-03-05T12:00:00Z
"""
_CUSTOMER_VALUE = """CREATE TABLE mart.customer_value AS
SELECT c.customer_id, c.email, c.country, sum({spent}) AS lifetime_value{more}
FROM staging.customers c JOIN staging.orders o ON o.customer_id = c.customer_id
GROUP BY 1, 2, 3"""

FIRST_DAY = [
    "CREATE TABLE raw.customers (id int, email text, full_name text, country text, is_test boolean)",
    "CREATE TABLE raw.orders (id int, customer_id int, amount numeric, discount numeric, status text, placed_on date)",
    "CREATE TABLE raw.opt_outs (email text)",
    "CREATE VIEW staging.customers AS SELECT id AS customer_id, lower(email) AS email, full_name, country "
    "FROM raw.customers WHERE NOT is_test",
    "CREATE VIEW staging.orders AS SELECT id AS order_id, customer_id, amount, discount, placed_on "
    "FROM raw.orders WHERE status = 'paid'",
    _CUSTOMER_VALUE.format(spent="o.amount", more=""),
    "CREATE TABLE mart.daily_sales AS SELECT placed_on, sum(amount) AS revenue FROM staging.orders GROUP BY 1",
    "CREATE TABLE crm.mailing AS SELECT email, country FROM mart.customer_value "
    "WHERE lifetime_value > 100 AND email NOT IN (SELECT email FROM raw.opt_outs)",
    "CREATE TABLE crm.mailing_size AS SELECT count(*) AS recipients FROM crm.mailing",
    "CREATE TABLE mart.legacy_contacts AS SELECT email FROM staging.customers",
    "CREATE TABLE mart.loyalty AS SELECT * FROM vendor.points",
    f'CREATE TABLE lab."{SCRIPT}" AS SELECT status AS "{IMAGE}" FROM raw.orders',
    "CREATE TABLE lab.ping (n int)",
    "CREATE TABLE lab.pong AS SELECT n FROM lab.ping",
    "INSERT INTO lab.ping SELECT n + 1 FROM lab.pong",
    "UPDATE lab.ping SET n = n * 2",
]
FIFTH_DAY = [
    "DROP TABLE mart.customer_value",
    _CUSTOMER_VALUE.format(spent="o.amount - o.discount", more=", max(o.placed_on) AS last_order"),
    "DROP TABLE mart.legacy_contacts",
    "CREATE TABLE crm.ad_audience AS SELECT md5(email) AS email_hash, last_order FROM mart.customer_value",
    {"query_text": f"SELECT country FROM mart.customer_value WHERE email = '{LITERAL}'", "user_name": "analyst"},
]


def shop(folder):
    """Built on 1 March 2026, and changed on 5 March."""
    fifth = 4 * timedelta(days=1) // timedelta(minutes=1)
    harvester = harvested(folder, query_rows(FIRST_DAY) + query_rows(FIFTH_DAY, first=fifth), _TAGS)
    (folder / "lineage.toml").write_text(_DECLARED, encoding="utf-8")
    harvester.run(folder / "lineage.toml")
    return harvester


def large(folder):
    """A hub with 500 consumers, and a table with 1,000 columns that is copied twice."""
    teams = ("finance", "growth", "risk", "support", "supply")
    consumers = [f"{teams[number % 5]}.report_{number}" for number in range(500)]
    statements = [
        "CREATE TABLE raw.orders (id int, customer_id int, amount numeric, status text)",
        "CREATE TABLE core.hub AS SELECT id, customer_id, amount, status FROM raw.orders",
        *(
            f"CREATE TABLE {name} AS SELECT id, {'amount' if number % 4 else 'customer_id'} FROM core.hub "
            "WHERE status = 'paid'"
            for number, name in enumerate(consumers)
        ),
        *(f"CREATE TABLE {name}_archive AS SELECT id FROM {name}" for name in consumers[::7]),
        f"CREATE TABLE raw.signals ({', '.join(f'feature_{number} float' for number in range(1000))})",
        "CREATE TABLE ml.wide AS SELECT * FROM raw.signals",
        "CREATE TABLE ml.training AS SELECT * FROM ml.wide WHERE feature_0 > 0",
        "CREATE TABLE ml.scores AS SELECT feature_7 + feature_777 AS score FROM ml.wide",
    ]
    return harvested(folder, query_rows(statements))


def event(number=0, namespace="postgres://shop:5432"):
    source = {"namespace": namespace, "name": "shop.orders"}
    lineage = {"fields": {"total": {"inputFields": [source | {"field": "amount"}]}}}
    return {
        "eventType": "COMPLETE",
        "eventTime": "2026-03-01T02:00:00Z",
        "producer": "https://example.com/loader",
        "run": {"runId": str(uuid.UUID(int=number + 1))},
        "job": {"namespace": "nightly", "name": f"load_{number}"},
        "inputs": [source],
        "outputs": [{"namespace": namespace, "name": f"shop.totals_{number}", "facets": {"columnLineage": lineage}}],
    }


def harvested(folder, rows, settings=""):
    (folder / "harvester.toml").write_text(settings, encoding="utf-8")
    harvester = Harvester(folder / "store", "--config", folder / "harvester.toml")
    harvest(harvester, rows)
    return harvester


def harvest(harvester, rows):
    log = write_jsonl(harvester.store.parent / "log.jsonl", [row | {"database_name": "shop"} for row in rows])
    harvester.run(log, "--dialect", "postgres", "--source", "warehouse", "--set", "namespace=postgres://shop:5432")
