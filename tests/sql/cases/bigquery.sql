-- # options, a dashed project, and star modifiers
CREATE OR REPLACE TABLE my-project-7.d.n PARTITION BY DATE(x) CLUSTER BY y OPTIONS (description = "as select") AS SELECT * EXCEPT (id) REPLACE (y + 1 AS y) FROM s.a
-- my-project-7.d.n.x <- a.x
-- my-project-7.d.n.y <- a.y:T
-- # UNNEST with an offset, an implicit one, and one in a subquery
INSERT INTO s.t SELECT e.name, o, (SELECT max(v) FROM UNNEST(y) v) FROM s.a, a.x AS e WITH OFFSET o
-- t.c1 <- a.x:T
-- t.c2 <- a.x:T
-- t.c3 <- a.y:A a.y:join
-- t <- a.x:join
-- # structs and whole rows
INSERT s.u SELECT ARRAY(SELECT AS STRUCT p, q FROM s.b), TO_JSON_STRING(r) FROM (SELECT x FROM s.a) r
-- u.d1 <- b.p:T b.q:T
-- u.d2 <- a.x:T
-- # INSERT ROW
MERGE s.t USING s.a ON FALSE WHEN NOT MATCHED THEN INSERT ROW WHEN NOT MATCHED BY SOURCE THEN DELETE
-- t.c1 <- a.id
-- t.c2 <- a.x
-- t.c3 <- a.y
-- # DELETE WHERE TRUE empties a table
INSERT s.u (d1) SELECT x FROM s.a; DELETE s.u WHERE TRUE; INSERT s.u (d2) SELECT y FROM s.a
-- u.d2 <- a.y
-- # a script
DECLARE top, low INT64; DECLARE name STRING DEFAULT 'b';
SET (top, low) = (SELECT AS STRUCT max(x), min(y) FROM s.a);
IF top > 0 THEN INSERT s.u VALUES (top, low); ELSEIF top < 0 THEN SELECT 1; END IF;
FOR r IN (SELECT q FROM s.b) DO INSERT s.t (c2) VALUES (r.q); END FOR;
EXECUTE IMMEDIATE FORMAT("""INSERT s.t (c1) SELECT p FROM s.%s""", name)
-- u.d1 <- a.x:A?
-- u.d2 <- a.y:A?
-- t.c1 <- b.p?
-- t.c2 <- b.q?
-- # routines
CREATE TEMP FUNCTION twice(v INT64) AS (v * 2); CREATE PROCEDURE s.load() BEGIN INSERT s.u (d1) SELECT twice(x) FROM s.a; END; CALL s.load()
-- u.d1 <- a.x:T?
-- # loads, exports and copies
LOAD DATA INTO s.t FROM FILES (format = 'CSV', uris = ['gs://lake/in/*.csv']); EXPORT DATA OPTIONS (uri = 'gs://lake/out/*.csv') AS SELECT x FROM s.a; CREATE TABLE s.n COPY s.u
-- t <- gs://lake/in
-- gs://lake/out.x <- a.x
-- n.d1 <- u.d1
-- n.d2 <- u.d2
