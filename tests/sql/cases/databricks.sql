-- # generators in the select list
CREATE TABLE n AS SELECT posexplode(x) AS (place, item) FROM a; CREATE TABLE m AS SELECT stack(2, id, x, id, y) AS (k, v) FROM a
-- n.place <- a.x:T
-- n.item <- a.x:T
-- n <- a.x:join
-- m.k <- a.id
-- m.v <- a.x a.y
-- m <- a.id:join a.x:join a.y:join
-- # inline spreads a struct
CREATE TABLE src (items ARRAY<STRUCT<sku: STRING, qty: INT>>); CREATE TABLE n AS SELECT i.* FROM src, LATERAL inline(items) i
-- n.sku <- src.items:T
-- n.qty <- src.items:T
-- n <- src.items:join
-- # an exploded struct keeps its fields
CREATE TABLE src (items ARRAY<STRUCT<sku: STRING, qty: INT>>); CREATE TABLE n AS SELECT item.* FROM src LATERAL VIEW explode(items) e AS item
-- n.sku <- src.items:T
-- n.qty <- src.items:T
-- n <- src.items:join
-- # a star over a struct that the query made
CREATE TABLE n AS SELECT s.* FROM (SELECT struct(x, y AS z) AS s FROM a)
-- n.x <- a.x:T
-- n.z <- a.y:T
-- # lambdas, JSON paths and double-quoted strings
INSERT INTO t SELECT aggregate(x, 0, (total, v) -> total + v * id), y:owner.name, concat(x, "y") FROM a
-- t.c1 <- a.x:T a.id:T
-- t.c2 <- a.y:T
-- t.c3 <- a.x:T
-- # a semi join
INSERT INTO t SELECT * FROM a LEFT SEMI JOIN b USING (id)
-- t.c1 <- a.id
-- t.c2 <- a.x
-- t.c3 <- a.y
-- t <- a.id:join b.id:join
-- # INSERT BY NAME ignores case and order
INSERT INTO u BY NAME SELECT y AS D2, x AS d1 FROM a
-- u.d1 <- a.x
-- u.d2 <- a.y
-- # one FROM, several inserts
FROM a INSERT INTO t (c1) SELECT x WHERE id > 0 INSERT OVERWRITE TABLE u SELECT x, y
-- t.c1 <- a.x
-- t <- a.id:filter
-- u.d1 <- a.x
-- u.d2 <- a.y
-- # overwriting a partitioned table may keep partitions
CREATE TABLE h (v INT) PARTITIONED BY (day STRING); INSERT INTO h SELECT x, y FROM a; INSERT OVERWRITE h PARTITION (day = '1') SELECT p FROM b
-- h.v <- a.x b.p
-- h.day <- a.y
-- # MERGE with EXCEPT, and BY SOURCE
MERGE INTO u USING (SELECT x AS d1, y AS d2, id FROM a) n ON u.d1 = n.id WHEN MATCHED THEN UPDATE SET * EXCEPT (d1) WHEN NOT MATCHED BY SOURCE THEN UPDATE SET d1 = 0
-- u.d2 <- a.y
-- u <- a.id:join
-- # clones
CREATE TABLE one SHALLOW CLONE u VERSION AS OF 3; CREATE OR REPLACE TABLE two DEEP CLONE u; CREATE TABLE three LIKE u
-- one.d1 <- u.d1
-- one.d2 <- u.d2
-- two.d1 <- u.d1
-- two.d2 <- u.d2
-- # REPLACE TABLE
INSERT INTO u (d1) SELECT p FROM b; REPLACE TABLE u USING DELTA TBLPROPERTIES ('k' = 'v') AS SELECT x FROM a
-- u.x <- a.x
-- # temporary, global and cached views
CREATE OR REPLACE TEMP VIEW one AS SELECT x FROM a; CREATE GLOBAL TEMPORARY VIEW two AS SELECT x FROM one; CACHE TABLE three AS SELECT x FROM global_temp.two;
INSERT INTO u (d1) SELECT x FROM three
-- u.d1 <- a.x
-- # a temporary view over files
CREATE TEMPORARY VIEW f USING csv OPTIONS (path 's3a://lake/in/', header 'true'); INSERT INTO u (d1) SELECT k FROM f
-- u.d1 <- s3://lake/in.k
-- # paths as tables
INSERT INTO delta.`s3://lake/out` SELECT k FROM parquet.`s3a://lake/in/day=1`; INSERT OVERWRITE DIRECTORY 'dbfs:/tmp/d' USING parquet SELECT x FROM a
-- s3://lake/out.k <- s3://lake/in.k
-- dbfs//tmp/d.x <- a.x
-- # COPY INTO
COPY INTO t FROM 's3://lake/in' FILEFORMAT = CSV; COPY INTO u FROM (SELECT k::int AS d2 FROM 's3://lake/in') FILEFORMAT = JSON
-- t <- s3://lake/in
-- u.d2 <- s3://lake/in.k:T
-- # streaming tables
CREATE OR REFRESH STREAMING TABLE bronze (CONSTRAINT ok EXPECT (k > 0)) AS SELECT k FROM STREAM read_files('s3://lake/in', format => 'json');
CREATE OR REFRESH MATERIALIZED VIEW gold SCHEDULE EVERY 1 HOUR AS SELECT k FROM STREAM(bronze)
-- bronze.k <- s3://lake/in.k
-- gold.k <- bronze.k
-- # a change feed
CREATE OR REFRESH STREAMING TABLE n; APPLY CHANGES INTO n FROM STREAM(a) KEYS (id) SEQUENCE BY y COLUMNS * EXCEPT (y) STORED AS SCD TYPE 1;
INSERT INTO u SELECT p, _change_type FROM table_changes('b', 2)
-- n.id <- a.id
-- n.x <- a.x
-- n <- a.id:group a.y:sort
-- u.d1 <- b.p
-- # columns move
ALTER TABLE u ADD COLUMNS (d0 INT FIRST, d9 MAP<STRING, INT> AFTER d1); ALTER TABLE u DROP COLUMNS (d2); INSERT INTO u SELECT * FROM a
-- u.d0 <- a.id
-- u.d1 <- a.x
-- u.d9 <- a.y
-- # variables
DECLARE OR REPLACE VARIABLE source STRING DEFAULT 'a'; DECLARE top INT; SET VAR top = (SELECT max(p) FROM b); SET spark.sql.ansi.enabled = true;
INSERT INTO u SELECT x, top FROM IDENTIFIER(source)
-- u.d1 <- a.x
-- u.d2 <- b.p:A
-- # a script with loops and a handler
BEGIN
  DECLARE n INT DEFAULT 0;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN INSERT INTO t (c1) SELECT p FROM b; END;
  again: WHILE n < 3 DO
    FOR r AS SELECT x FROM a DO INSERT INTO u (d1) VALUES (r.x); END FOR;
    SET n = n + 1;
  END WHILE again;
  EXECUTE IMMEDIATE 'INSERT INTO u (d2) SELECT y FROM a WHERE id = ?' USING n;
END;
INSERT INTO t (c2) SELECT q FROM b
-- t.c1 <- b.p?
-- t.c2 <- b.q
-- u.d1 <- a.x?
-- u.d2 <- a.y?
-- u <- a.id:filter?
-- # functions and procedures
CREATE FUNCTION twice(v INT COMMENT 'n') RETURNS INT RETURN v * 2; CREATE FUNCTION rows_of() RETURNS TABLE RETURN SELECT p FROM b;
CREATE PROCEDURE load(IN k INT) LANGUAGE SQL SQL SECURITY INVOKER AS BEGIN INSERT INTO u SELECT twice(x), p FROM a, rows_of(); END; CALL load(1)
-- u.d1 <- a.x:T?
-- u.d2 <- b.p?
-- # RESTORE brings back rows whose sources are not known
RESTORE TABLE u TO VERSION AS OF 1
-- gap: unsupported
-- # statements that move no data
OPTIMIZE a ZORDER BY (x); VACUUM a; ANALYZE TABLE a COMPUTE STATISTICS; MSCK REPAIR TABLE a; REFRESH TABLE a; CACHE TABLE a; SET x.y = z; DESCRIBE HISTORY a;
ALTER TABLE a SET TBLPROPERTIES ('k' = 'v'); ALTER TABLE a ADD IF NOT EXISTS PARTITION (y = 1); ALTER TABLE a ALTER COLUMN x COMMENT 'c'; CREATE VOLUME v; RESET;
INSERT INTO u SELECT * EXCEPT (id) FROM a
-- u.d1 <- a.x
-- u.d2 <- a.y
-- # pipe operators that change columns
CREATE TABLE n AS FROM a |> SET x = x + abs(y) |> DROP y |> JOIN b ON x = b.id |> SELECT x, p
-- n.x <- a.x:T a.y:T
-- n.p <- b.p
-- n <- a.x:join a.y:join b.id:join
-- # TABLE after WITH, and a column by name
INSERT INTO u WITH c AS (SELECT IDENTIFIER('x'), y FROM a) TABLE c
-- u.d1 <- a.x
-- u.d2 <- a.y
-- # a table and its path are one dataset, while the table lasts
CREATE TABLE e (k INT) LOCATION 's3://lake/e/'; INSERT INTO u (d1) SELECT * FROM delta.`s3a://lake/e`; DROP TABLE e; INSERT INTO u (d2) SELECT k FROM delta.`s3://lake/e`
-- u.d1 <- e.k
-- u.d2 <- s3://lake/e.k
-- # LIVE is a pipeline's own schema
CREATE TEMPORARY LIVE VIEW v AS SELECT x FROM a; CREATE LIVE TABLE n AS SELECT x FROM LIVE.v
-- n.x <- a.x
