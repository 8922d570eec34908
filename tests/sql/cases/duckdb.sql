-- # FROM first, COLUMNS and a comprehension
CREATE TABLE n AS FROM a SELECT COLUMNS('^[xy]$'), [v * id FOR v IN x] AS scaled, y.upper() AS loud
-- n.x <- a.x
-- n.y <- a.y
-- n.scaled <- a.x:T a.id:T
-- n.loud <- a.y:T
-- # USING keeps its place
CREATE TABLE n (x int, id int); INSERT INTO t SELECT * EXCLUDE (q) FROM n JOIN b USING (id)
-- t.c1 <- n.x
-- t.c2 <- n.id
-- t.c3 <- b.p
-- t <- n.id:join b.id:join
-- # files
CREATE TABLE n AS SELECT k FROM 's3://lake/in.parquet' UNION ALL BY NAME SELECT k FROM read_csv('/tmp/in.csv'); COPY u TO '/tmp/out.parquet' (FORMAT parquet)
-- n.k <- s3://lake/in.parquet.k file//tmp/in.csv.k
-- file//tmp/out.parquet.d1 <- u.d1
-- file//tmp/out.parquet.d2 <- u.d2
-- # the UNPIVOT statement, a macro, and OR REPLACE
CREATE TABLE n AS UNPIVOT a ON x, y INTO NAME k VALUE v; CREATE MACRO first_of(l, r) AS l + 1; INSERT OR REPLACE INTO u (d1) SELECT first_of(p, q) FROM b
-- n.id <- a.id
-- n.v <- a.x a.y
-- n <- a.x:filter a.y:filter
-- u.d1 <- b.p:T?
