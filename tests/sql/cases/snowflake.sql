-- # a lateral alias, also in WHERE and QUALIFY
INSERT INTO u SELECT x + 1 AS n, n * y FROM a WHERE n > 0 QUALIFY row_number() OVER (PARTITION BY id ORDER BY n) = 1
-- u.d1 <- a.x:T
-- u.d2 <- a.x:T a.y:T
-- u <- a.x:filter a.id:filter
-- # star modifiers
CREATE TABLE n AS SELECT * EXCLUDE id RENAME (x AS z) FROM a
-- n.z <- a.x
-- n.y <- a.y
-- # ASOF JOIN
INSERT INTO u SELECT x, p FROM a ASOF JOIN b MATCH_CONDITION (a.y >= b.q) ON a.id = b.id
-- u.d1 <- a.x
-- u.d2 <- b.p
-- u <- a.y:join b.q:join a.id:join b.id:join
-- # IFF, DECODE, NVL2
INSERT INTO t SELECT iff(id > 0, x, 0), decode(id, 1, x, y), nvl2(id, y, 0) FROM a
-- t.c1 <- a.id:if a.x:T
-- t.c2 <- a.id:if a.x:T a.y:T
-- t.c3 <- a.id:if a.y:T
-- # LISTAGG sorts, and MAX_BY chooses
INSERT INTO u SELECT listagg(x, ',') WITHIN GROUP (ORDER BY id), max_by(x, y) FROM a
-- u.d1 <- a.x:A a.id:sort
-- u.d2 <- a.x:A a.y:sort
-- # nested FLATTEN
INSERT INTO u SELECT g.value:name::string, f.index FROM a, LATERAL FLATTEN(input => x:items) f, LATERAL FLATTEN(f.value, outer => true) g
-- u.d1 <- a.x:T
-- u.d2 <- a.x:T
-- u <- a.x:join
-- # OBJECT_CONSTRUCT(*), a lambda, and columns by position
INSERT INTO t SELECT object_construct(*), transform(x, v -> v * y), $1 FROM a
-- t.c1 <- a.id:T a.x:T a.y:T
-- t.c2 <- a.x:T a.y:T
-- t.c3 <- a.id
-- # PIVOT names columns after its values
CREATE TABLE n AS SELECT id, "'jan'" AS first FROM a PIVOT (sum(x) FOR y IN ('jan', 'feb'))
-- n.id <- a.id
-- n.first <- a.x:A a.y:if
-- n <- a.id:group
-- # a PIVOT on whatever the data holds
CREATE TABLE n AS SELECT * FROM a PIVOT (sum(x) FOR y IN (ANY ORDER BY y))
-- n.id <- a.id
-- n <- a a.id:group a.y:if
-- gap: unknown_columns
-- # CONNECT BY
INSERT INTO u SELECT x, level FROM a START WITH y IS NULL CONNECT BY y = PRIOR id
-- u.d1 <- a.x
-- u <- a.y:filter a.y:join a.id:join
-- # recursion without the keyword, time travel and sampling
INSERT INTO u (d1) WITH r AS (SELECT x FROM a AT (OFFSET => -60) SAMPLE (10) UNION ALL SELECT x + 1 FROM r) SELECT x FROM r
-- u.d1 <- a.x a.x:T
-- # INSERT OVERWRITE ALL
INSERT INTO t (c1) SELECT p FROM b; INSERT OVERWRITE ALL INTO t (c1) VALUES (x) INTO u (d1) VALUES (y) SELECT x, y FROM a
-- t.c1 <- a.x
-- u.d1 <- a.y
-- # MERGE ALL BY NAME
MERGE INTO u USING (SELECT y AS d2, x AS d1 FROM a) n ON u.d1 = n.d1 WHEN MATCHED THEN UPDATE ALL BY NAME WHEN NOT MATCHED THEN INSERT ALL BY NAME
-- u.d1 <- a.x
-- u.d2 <- a.y
-- u <- a.x:join
-- # options of every kind before the query
CREATE OR REPLACE SECURE VIEW v (k COMMENT 'key', m WITH MASKING POLICY hide) COPY GRANTS COMMENT = 'as select' AS SELECT id, x FROM a;
CREATE TRANSIENT TABLE n CLUSTER BY (x) DATA_RETENTION_TIME_IN_DAYS = 1 WITH TAG (pii = 'yes') AS (SELECT x FROM a)
-- v.k <- a.id
-- v.m <- a.x
-- n.x <- a.x
-- # a stream
CREATE STREAM changes ON TABLE u APPEND_ONLY = TRUE; INSERT INTO t (c1) SELECT d1 FROM changes WHERE metadata$action = 'INSERT'
-- changes.d1 <- u.d1
-- changes.d2 <- u.d2
-- t.c1 <- changes.d1
-- t <- changes.metadata$action:filter
-- # a cloned schema, and swapped ones
CREATE TABLE one.n AS SELECT x FROM a; CREATE SCHEMA two CLONE one; CREATE TABLE three.n AS SELECT p AS x FROM b; ALTER SCHEMA one SWAP WITH three
-- one.n.x <- b.p
-- two.n.x <- one.n.x
-- three.n.x <- a.x
-- # UNDROP
CREATE TABLE n AS SELECT x FROM a; DROP TABLE n; UNDROP TABLE n; INSERT INTO u (d1) SELECT * FROM n
-- n.x <- a.x
-- u.d1 <- n.x
-- # DDL commits
BEGIN; INSERT INTO t (c1) SELECT x FROM a; CREATE TABLE n (z int); ROLLBACK; ALTER SESSION SET AUTOCOMMIT = FALSE; INSERT INTO u (d1) SELECT x FROM a; ROLLBACK
-- t.c1 <- a.x
-- # columns are added and dropped in lists
ALTER TABLE u ADD COLUMN d3 int, d4 varchar(10); ALTER TABLE u DROP COLUMN d1, d3; INSERT INTO u SELECT x, y FROM a
-- u.d2 <- a.x
-- u.d4 <- a.y
-- # stages, with and without a URL
CREATE STAGE ext URL = 's3://lake/in/' CREDENTIALS = (AWS_KEY_ID = 'k'); COPY INTO t FROM @ext/2026/03/ FILE_FORMAT = (TYPE = CSV);
PUT file:///tmp/rows.csv @inner; COPY INTO u (d1) FROM (SELECT $1:id FROM @inner/daily); COPY INTO 's3://lake/out/' FROM (SELECT x FROM a); COPY INTO @inner/x FROM u
-- t <- s3://lake/in/2026/03
-- @inner <- file//tmp/rows.csv
-- u <- @inner
-- s3://lake/out.x <- a.x
-- @inner.d1 <- u.d1
-- @inner.d2 <- u.d2
-- # an external table
CREATE STAGE ext URL = 's3://lake/in'; CREATE EXTERNAL TABLE e (k int AS (value:k::int)) WITH LOCATION = @ext/k/ FILE_FORMAT = (TYPE = JSON)
-- e <- s3://lake/in/k
-- # session variables name tables and hold statements
SET source = 'a'; SET (target, other) = ('db.s.t', 'x'); INSERT INTO IDENTIFIER($target) (c1) SELECT x FROM IDENTIFIER($source);
SET load = 'INSERT INTO u (d1) SELECT p FROM ' || 'b'; EXECUTE IMMEDIATE $load
-- t.c1 <- a.x
-- u.d1 <- b.p?
-- # a name that is not known
SET source = (SELECT max(x) FROM a); INSERT INTO t (c1) SELECT x FROM IDENTIFIER($source)
-- gap: dynamic_sql
-- # a procedure with a cursor loop and a handler
CREATE PROCEDURE load(since DATE) RETURNS STRING LANGUAGE SQL EXECUTE AS CALLER AS
DECLARE c CURSOR FOR SELECT x FROM a; top INT;
BEGIN
  SELECT max(p) INTO :top FROM b;
  FOR r IN c DO
    LET v := r.x;
    IF (v > 0) THEN INSERT INTO u VALUES (:v, :top); END IF;
  END FOR;
  RETURN 'ok';
EXCEPTION WHEN OTHER THEN RAISE;
END;
CALL load('2026-01-01')
-- u.d1 <- a.x?
-- u.d2 <- b.p:A?
-- # a block in a string, with a result set
EXECUTE IMMEDIATE $$ DECLARE name STRING DEFAULT 'b'; rows RESULTSET DEFAULT (SELECT x FROM a);
BEGIN BEGIN TRANSACTION; INSERT INTO u (d1) SELECT p FROM IDENTIFIER(:name); COMMIT; RETURN TABLE(rows); END $$
-- u.d1 <- b.p?
-- # a task counts when it runs
CREATE TASK idle SCHEDULE = '1 minute' AS INSERT INTO t (c1) SELECT x FROM a;
CREATE TASK nightly WAREHOUSE = w AFTER idle WHEN SYSTEM$STREAM_HAS_DATA('s') AS BEGIN INSERT INTO u (d1) SELECT x FROM a; INSERT INTO u (d2) SELECT y FROM a; END;
USE SCHEMA other; EXECUTE TASK s.nightly
-- u.d1 <- a.x?
-- u.d2 <- a.y?
-- # SQL functions, and one in another language
CREATE FUNCTION hide(v STRING, salt STRING) RETURNS STRING AS $$ sha2(v) $$;
CREATE FUNCTION lines(k INT) RETURNS TABLE (n INT) AS 'SELECT p FROM b WHERE id = k';
CREATE FUNCTION js(v FLOAT) RETURNS FLOAT LANGUAGE JAVASCRIPT AS 'return V * 2';
INSERT INTO t SELECT hide(x, y), l.n, js(y) FROM a, TABLE(lines(a.id)) l
-- t.c1 <- a.x:T!?
-- t.c2 <- b.p?
-- t.c3 <- a.y:T
-- t <- b.id:filter? a.id:filter?
-- # a JavaScript procedure
CREATE PROCEDURE js() RETURNS FLOAT LANGUAGE JAVASCRIPT AS $$ snowflake.execute({sqlText: "x"}) $$; CALL js()
-- gap: unknown_routine
-- # RESULT_SCAN
INSERT INTO u SELECT * FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))
-- gap: dynamic_sql
-- # the pipe operator
SELECT x, y FROM a ->> INSERT INTO u SELECT y, x FROM $1
-- u.d1 <- a.y?
-- u.d2 <- a.x?
-- # statements that move no data
USE WAREHOUSE w; USE ROLE r; ALTER WAREHOUSE w RESUME; CREATE FILE FORMAT f TYPE = CSV; CREATE PIPE p AS COPY INTO t FROM @s; SHOW TABLES; DESC TABLE a; LIST @s;
ALTER TABLE a CLUSTER BY (x); ALTER TABLE a MODIFY COLUMN x SET MASKING POLICY m; ALTER TABLE a ADD ROW ACCESS POLICY r ON (id); ALTER TABLE a SET TAG k = 'v';
ALTER TABLE a ALTER COLUMN x COMMENT 'c', COLUMN y DROP NOT NULL; CALL SYSTEM$WAIT(1); ALTER TASK k RESUME; UNSET v; INSERT INTO u SELECT * EXCLUDE id FROM a
-- u.d1 <- a.x
-- u.d2 <- a.y
-- # a procedure that is given names
CREATE PROCEDURE load(source STRING) RETURNS INT AS BEGIN INSERT INTO u (d1) SELECT id FROM IDENTIFIER(:source); END; CALL load('a'); CALL s.load('db.s.' || 'b')
-- u.d1 <- a.id? b.id?
-- # an anonymous procedure, and columns inferred from files
WITH p AS PROCEDURE () RETURNS INT AS $$ BEGIN INSERT INTO u (d1) SELECT x FROM a; END $$ CALL p();
CREATE TABLE n USING TEMPLATE (SELECT array_agg(object_construct(*)) FROM TABLE(infer_schema(location => '@s')))
-- u.d1 <- a.x?
-- # CREATE OR ALTER keeps rows, and ALTER changes tasks, stages and routines
INSERT INTO u (d1) SELECT x FROM a; CREATE OR ALTER TABLE u (d1 int, d3 int); DROP DATABASE ROLE db;
CREATE TASK k AS INSERT INTO t (c1) SELECT x FROM a; ALTER TASK k MODIFY AS INSERT INTO t (c2) SELECT y FROM a; EXECUTE TASK k;
CREATE STAGE g; ALTER STAGE g SET URL = 's3://lake/in'; COPY INTO b FROM @g; SELECT 1 FROM DIRECTORY(@g), TABLE(information_schema.query_history());
CREATE FUNCTION f(v INT, w INT) RETURNS INT AS 'v'; ALTER FUNCTION f(INT, INT) RENAME TO h; INSERT INTO u (d3) SELECT h(id, y) FROM a
-- u.d1 <- a.x
-- u.d3 <- a.id:T?
-- t.c2 <- a.y?
-- b <- s3://lake/in
