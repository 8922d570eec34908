"""Queries that a real Spark writes out, each with all of its edges. The key is model-labelled.

A query is SQL, or a function of the session and `pyspark.sql.functions`. `physical` lists what differs where only the
optimizer's plan is logged: edges that it adds, and after a minus those that it takes away.
"""

from typing import Any, NamedTuple

SECRET = "hunter2"
WIDE = [f"w{number}" for number in range(30)]
TABLES = {
    "sales": (
        "id int, buyer int, region string, price double, tags array<string>, address struct<city: string, zip: string>",
        "(1, 1, 'EU', 2, array('a'), struct('x', 'y')), (2, 2, 'US', 3, array('b'), NULL)",
    ),
    "users": ("id int, email string, name string", "(1, 'a@b', 'Ann'), (2, 'c@d', 'Bob')"),
    "codes": ("code char(4), `Unit, Price#1` int", "('a', 1)"),
    "wide": (", ".join(f"{name} int" for name in WIDE), f"({', '.join('1' * len(WIDE))})"),
}


class Case(NamedTuple):
    query: Any
    edges: str
    physical: str = ""
    gaps: tuple[str, ...] = ()


def _cached(spark, f):
    totals = spark.table("sales").groupBy("region").agg(f.sum("price").alias("total")).cache()
    totals.count()
    return totals.select("total")


def _without_adaptive_execution(spark, _):
    spark.conf.set("spark.sql.adaptive.enabled", "false")
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    return spark.sql("""
        WITH t AS (SELECT buyer, sum(price) p FROM sales GROUP BY buyer)
        SELECT a.p x, b.p y, (SELECT max(id) FROM users) m, 1 + (SELECT max(id) FROM users) n
        FROM t a JOIN t b ON a.buyer = b.buyer""")


def _many_steps(spark, f):
    frame = spark.table("users").select("id")
    for _ in range(150):
        frame = frame.withColumn("id", f.col("id") + 1)
    return frame


def _pandas_aggregate(spark, f):
    import pandas as pd

    def middle(values: pd.Series) -> float:
        return values.median()

    return spark.table("sales").groupBy("region").agg(f.pandas_udf(middle, "double")("price").alias("m"))


CASES = {
    "rename": Case(
        f"SELECT email AS contact, 1 AS one FROM users WHERE name <> '{SECRET}'",
        "contact < users.email IDENTITY; * < users.name FILTER",
    ),
    "null_check": Case(
        "SELECT id FROM users WHERE email IS NOT NULL", "id < users.id IDENTITY; * < users.email FILTER"
    ),
    "join": Case(
        f"""SELECT s.id, md5(u.email) AS hashed, CASE WHEN price > 1 THEN name ELSE '{SECRET}' END AS who, address.city
            FROM sales s JOIN users u ON s.buyer = u.id""",
        """id < sales.id IDENTITY; hashed < users.email TRANSFORMATION masking; who < users.name TRANSFORMATION
           who < sales.price CONDITIONAL; city < sales.address TRANSFORMATION
           * < sales.buyer JOIN; * < users.id JOIN""",
    ),
    "self_join": Case(
        lambda spark, f: (
            spark.table("users").alias("a").join(spark.table("users").alias("b"), f.expr("a.email < b.name"), "left")
        ).selectExpr("a.id AS first", "b.email AS second"),
        "first < users.id IDENTITY; second < users.email IDENTITY; * < users.email JOIN; * < users.name JOIN",
    ),
    "aggregate": Case(
        """SELECT region, sum(price) total, count(DISTINCT buyer) buyers, count(*) n, max(id) FILTER (WHERE price > 1) m
           FROM sales GROUP BY region HAVING min(id) > 0 ORDER BY 2""",
        """region < sales.region IDENTITY; total < sales.price AGGREGATION; buyers < sales.buyer AGGREGATION counted
           m < sales.id AGGREGATION; m < sales.price FILTER
           * < sales.region GROUP_BY; * < sales.id FILTER; * < sales.price SORT""",
    ),
    "several_distincts": Case(
        """SELECT upper(region) r, count(DISTINCT buyer) a, sum(DISTINCT id) b, avg(price) c
           FROM sales GROUP BY upper(region)""",
        """r < sales.region TRANSFORMATION; a < sales.buyer AGGREGATION counted; b < sales.id AGGREGATION
           c < sales.price AGGREGATION; * < sales.region GROUP_BY""",
    ),
    "count": Case("SELECT count(*) AS n FROM users", "* < users counted"),
    "union": Case(
        "SELECT id, email FROM users UNION ALL SELECT buyer, region FROM sales UNION ALL SELECT 7, name FROM users",
        """id < users.id IDENTITY; id < sales.buyer IDENTITY
           email < users.email IDENTITY; email < sales.region IDENTITY; email < users.name IDENTITY""",
    ),
    "union_by_name": Case(
        lambda spark, _: (
            spark.table("users")
            .select("id", "name")
            .unionByName(spark.table("sales").selectExpr("region AS name", "buyer AS id"))
        ),
        "id < users.id IDENTITY; id < sales.buyer IDENTITY; name < users.name IDENTITY; name < sales.region IDENTITY",
    ),
    "except": Case(
        "SELECT id FROM users EXCEPT SELECT buyer FROM sales",
        "id < users.id IDENTITY; * < users.id GROUP_BY; * < sales.buyer FILTER",
        "* < users.id FILTER",
    ),
    "windows": Case(
        """SELECT rank() OVER (PARTITION BY region ORDER BY price) r, lag(buyer) OVER (ORDER BY id) l FROM sales""",
        "r < sales.region WINDOW; r < sales.price WINDOW; l < sales.buyer AGGREGATION; l < sales.id WINDOW",
    ),
    "explode": Case(
        "SELECT id, tag FROM sales LATERAL VIEW explode(tags) AS tag",
        "id < sales.id IDENTITY; tag < sales.tags TRANSFORMATION; * < sales.tags JOIN",
    ),
    "stack": Case(
        f"SELECT stack(2, '{SECRET}', id, region, buyer) AS (k, v) FROM sales",
        "k < sales.region TRANSFORMATION; v < sales.id TRANSFORMATION; v < sales.buyer TRANSFORMATION",
    ),
    "rollup": Case(
        "SELECT region, buyer, grouping(buyer) g, sum(price) t FROM sales GROUP BY ROLLUP (region, buyer)",
        """region < sales.region IDENTITY; buyer < sales.buyer IDENTITY; g < sales.buyer GROUP_BY
           t < sales.price AGGREGATION; * < sales.region GROUP_BY; * < sales.buyer GROUP_BY""",
    ),
    "pivot": Case(
        lambda spark, _: spark.table("sales").groupBy("buyer").pivot("region", ["EU"]).sum("price"),
        """buyer < sales.buyer IDENTITY; EU < sales.price AGGREGATION; EU < sales.region CONDITIONAL
           * < sales.buyer GROUP_BY; * < sales.region GROUP_BY""",
    ),
    "unpivot": Case(
        lambda spark, _: spark.table("users").unpivot("id", ["email", "name"], "k", "v"),
        "id < users.id IDENTITY; v < users.email IDENTITY; v < users.name IDENTITY",
    ),
    "struct": Case(
        "SELECT s.b FROM (SELECT named_struct('a', id, 'b', name) s FROM users)", "b < users.name IDENTITY"
    ),
    "lambda": Case(
        "SELECT transform(tags, tag -> concat(tag, region)) t, coalesce(buyer, id) c FROM sales",
        """t < sales.tags TRANSFORMATION; t < sales.region TRANSFORMATION
           c < sales.buyer TRANSFORMATION; c < sales.buyer CONDITIONAL; c < sales.id TRANSFORMATION""",
    ),
    "scalar_subqueries": Case(
        f"""SELECT (SELECT max(id) FROM users WHERE name > '{SECRET}') a,
                   (SELECT min(email) FROM users WHERE name > '{SECRET}') b""",
        "a < users.id AGGREGATION; a < users.name FILTER; b < users.email AGGREGATION; b < users.name FILTER",
    ),
    "correlated": Case(
        "SELECT (SELECT min(name) FROM users u WHERE u.id = buyer) n FROM sales",
        "n < users.name AGGREGATION; n < users.id FILTER; n < sales.buyer FILTER",
        "-n < users.id FILTER; -n < sales.buyer FILTER; * < users.id JOIN; * < users.id GROUP_BY; * < sales.buyer JOIN",
    ),
    "exists": Case(
        """SELECT price FROM sales
           WHERE EXISTS (SELECT * FROM users WHERE email = region) AND buyer IN (SELECT id FROM users)""",
        """price < sales.price IDENTITY; * < users.email FILTER; * < sales.region FILTER; * < sales.buyer FILTER
           * < users.id FILTER""",
    ),
    "lateral": Case(
        "SELECT n FROM sales, LATERAL (SELECT name n FROM users WHERE users.id = buyer)",
        "n < users.name IDENTITY; * < users.id FILTER; * < sales.buyer FILTER",
        "-* < users.id FILTER; -* < sales.buyer FILTER; * < users.id JOIN; * < sales.buyer JOIN",
    ),
    "top": Case("SELECT name FROM users ORDER BY id DESC LIMIT 1", "name < users.name IDENTITY; * < users.id SORT"),
    "reuse": Case(
        _without_adaptive_execution,
        """x < sales.price AGGREGATION; y < sales.price AGGREGATION; m < users.id AGGREGATION; n < users.id AGGREGATION
           * < sales.buyer GROUP_BY; * < sales.buyer JOIN""",
    ),
    "udf": Case(
        lambda spark, f: spark.table("users").select(
            f.udf(lambda a, b, _: a + b)("email", "name", f.lit(SECRET)).alias("u"),
            f.pandas_udf(lambda values: values, "int")("id").alias("p"),
        ),
        "u < users.email TRANSFORMATION; u < users.name TRANSFORMATION; p < users.id TRANSFORMATION",
    ),
    "pandas_aggregate": Case(
        _pandas_aggregate, "region < sales.region IDENTITY; m < sales.price AGGREGATION; * < sales.region GROUP_BY"
    ),
    "cache": Case(_cached, "total < sales.price AGGREGATION; * < sales.region GROUP_BY"),
    "checkpoint": Case(
        lambda spark, f: spark.table("users").select(f.upper("name").alias("n")).localCheckpoint(),
        "n < users.name TRANSFORMATION",
    ),
    "many_steps": Case(_many_steps, "id < users.id TRANSFORMATION"),
    "odd_names": Case(
        "SELECT code, `unit, price#1` + 1 AS `a b` FROM codes",
        "code < codes.code IDENTITY; a b < codes.Unit, Price#1 TRANSFORMATION",
    ),
    "odd_constants": Case(
        f"""SELECT concat('{SECRET}(', name, '], x#1L AS {SECRET}') a, concat(email, ') {SECRET}#23, \\n\\n(1) B') b,
                   if(id = 1, '{SECRET} ELSE', name) c
            FROM users WHERE email <> '{SECRET}\\nOutput [1]: [a#1]\\n+- x'""",
        """a < users.name TRANSFORMATION; b < users.email TRANSFORMATION; c < users.name TRANSFORMATION
           c < users.id CONDITIONAL; * < users.email FILTER""",
    ),
    "unnamed": Case(
        lambda spark, f: spark.table("users").select(f.concat("name", f.lit(SECRET)), f.lit(SECRET), f.upper("email")),
        "concat(name, ?) < users.name TRANSFORMATION; upper(email) < users.email TRANSFORMATION",
    ),
    "few_of_many": Case("SELECT w29 FROM wide WHERE w28 > 0", "w29 < wide.w29 IDENTITY; * < wide.w28 FILTER"),
    "cut_short": Case(
        f"SELECT greatest({'w0, ' * 25} w29) g, w1 FROM wide",
        "g < wide.w0 TRANSFORMATION; w1 < wide.w1 IDENTITY",
        gaps=("truncated_plan: a list is cut short, for g",),
    ),
    "over_rows": Case(
        lambda spark, _: spark.table("users").select("id").mapInPandas(lambda batches: batches, "id int"),
        "* < users",
        gaps=("opaque_step: MapInPandas, for id",),
    ),
    "rdd": Case(
        lambda spark, _: spark.table("users").select("id").crossJoin(spark.createDataFrame([(1, SECRET)], ["n", "v"])),
        "id < users.id IDENTITY",
        gaps=("opaque_step: an RDD, for n, v",),
    ),
}  # fmt: skip
