-- # REPLACE, IGNORE and SET
REPLACE INTO u (d1) SELECT x FROM a; INSERT IGNORE INTO t SET c1 = (SELECT max(p) FROM b)
-- u.d1 <- a.x
-- t.c1 <- b.p:A
-- # RENAME TABLE swaps
CREATE TABLE n ENGINE = InnoDB SELECT x AS d1 FROM a; RENAME TABLE u TO old, n TO u; DROP TABLE old
-- u.d1 <- a.x
-- # CHANGE renames a column, and keys are no columns
CREATE TABLE n (k INT, v INT, KEY by_k (k), PRIMARY KEY (k)); INSERT INTO n SELECT x, y FROM a; ALTER TABLE n CHANGE v w BIGINT NOT NULL, ADD INDEX i (k)
-- n.k <- a.x
-- n.w <- a.y
-- # a joined DELETE, a view with a definer, and files
DELETE u FROM u JOIN b ON b.id = u.d1; CREATE ALGORITHM = MERGE DEFINER = `root`@`%` SQL SECURITY DEFINER VIEW v AS SELECT x FROM a;
LOAD DATA LOCAL INFILE '/tmp/in.csv' INTO TABLE t; SELECT y INTO OUTFILE '/tmp/out.csv' FROM a
-- u <- b.id:join
-- v.x <- a.x
-- t <- file//tmp/in.csv
-- file//tmp/out.csv.y <- a.y
-- # a procedure between delimiters, and a prepared statement
DELIMITER //
CREATE PROCEDURE load_u(IN k INT) BEGIN DECLARE top INT; SELECT max(x) INTO top FROM a; INSERT INTO u (d1) VALUES (top); END //
DELIMITER ;
CALL load_u(1); SET @q = CONCAT('INSERT INTO t (c1) SELECT p FROM ', 'b'); PREPARE s FROM @q; EXECUTE s
-- u.d1 <- a.x:A?
-- t.c1 <- b.p
