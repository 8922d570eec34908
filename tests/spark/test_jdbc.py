"""A JDBC table gets the name that its own database's source gives it."""

import pytest

from harvester_connectors.spark.jdbc import Databases

NAMES = {
    ("jdbc:postgresql://db/shop", "Orders"): ("postgres://db:5432", "shop", "public", "orders"),
    ("postgresql://u:pw@db:6432/shop?currentSchema=raw", '"Orders"'): ("postgres://db:6432", "shop", "raw", "Orders"),
    ("jdbc:mysql://db/shop", "`Orders`"): ("mysql://db:3306", "shop", "Orders"),
    ("jdbc:sqlserver://db;databaseName=Shop", "[Orders]"): ("mssql://db:1433", "Shop", "dbo", "Orders"),
    ("jdbc:snowflake://org-a.snowflakecomputing.com/?db=shop&schema=RAW", "t"): (
        "snowflake://org-a",
        "SHOP",
        "RAW",
        "T",
    ),
}


@pytest.mark.parametrize(("url", "table"), NAMES)
def test_names(url, table):
    assert Databases({"*": url}).table(table) == (NAMES[url, table], None)


def test_the_first_pattern_that_fits_chooses_the_database():
    databases = Databases({"crm.*": "jdbc:postgresql://crm/sales", "orders": "jdbc:postgresql://db/shop"})
    assert databases.table("crm.orders")[0] == ("postgres://crm:5432", "sales", "crm", "orders")
    assert databases.table("orders")[0] == ("postgres://db:5432", "shop", "public", "orders")
    (traces,), _ = databases.read("(SELECT id + 1 AS n FROM orders) q", ["n"])
    assert [(trace.source[0], trace.source_column) for trace in traces] == [("postgres://db:5432", "id")]
    name, gap = databases.table("other")
    assert (name, gap.cause) == (("jdbc://unknown", "other"), "ambiguous_table")
