-- # a batch without semicolons
DECLARE @top int, @rows TABLE (v int)
SELECT @top = max(x) FROM a WITH (NOLOCK)
IF OBJECT_ID('tempdb..#w') IS NOT NULL DROP TABLE #w
SELECT p INTO #w FROM b
INSERT @rows SELECT p FROM #w UNION ALL SELECT y FROM a
BEGIN TRY
  BEGIN TRAN
  INSERT INTO [U] (D1, d2) SELECT @top, v FROM @rows
  COMMIT
END TRY
BEGIN CATCH
  ROLLBACK
END CATCH
-- u.d1 <- a.x:A?
-- u.d2 <- b.p? a.y?
-- # procedures, GO and dynamic SQL
CREATE OR ALTER PROCEDURE s.load @since AS date = NULL, @n int OUTPUT AS
BEGIN
  SET NOCOUNT ON
  DECLARE @sql nvarchar(max) = N'INSERT INTO t (c1) '
  SET @sql = @sql + N'SELECT x FROM ' + QUOTENAME('a')
  EXEC sp_executesql @sql
  ;WITH r AS (SELECT p FROM b) INSERT INTO u (d1) SELECT p FROM r
END
GO
EXEC s.load @since = '2026-01-01', @n = @n OUTPUT
-- t.c1 <- a.x?
-- u.d1 <- b.p?
-- # a compound assignment, and OUTPUT of both rows
UPDATE a SET x += b.p OUTPUT deleted.y, inserted.x INTO u FROM a JOIN b ON b.id = a.id
-- a.x <- a.x:T b.p:T
-- a <- a.id:join b.id:join
-- u.d1 <- a.y
-- u.d2 <- a.x:T b.p:T
-- u <- a.id:join b.id:join
-- # MERGE with OUTPUT
MERGE t AS d USING a ON d.c1 = a.id WHEN NOT MATCHED BY TARGET THEN INSERT (c2) VALUES (a.x) OUTPUT $action, inserted.c2 INTO u;
-- t.c2 <- a.x
-- t <- a.id:join
-- u.d2 <- a.x
-- u <- a.id:join t.c1:join
-- # APPLY, TOP and alias = value
SELECT TOP 5 total = x + z.p, s.value INTO n FROM a CROSS APPLY (SELECT p FROM b WHERE b.id = a.id) z OUTER APPLY STRING_SPLIT(y, ',') s
-- n.total <- a.x:T b.p:T
-- n.value <- a.y:T
-- n <- a.id:filter b.id:filter a.y:join
-- # sp_rename, and DELETE through a join
SELECT x INTO n FROM a; EXEC sp_rename 's.n', 'm'; EXEC sp_rename 's.m.x', 'z', 'COLUMN'; DELETE d FROM u d JOIN b ON b.id = d.d1
-- m.z <- a.x
-- u <- b.id:join
-- # a trigger
CREATE TRIGGER log_t ON t AFTER INSERT AS INSERT INTO u (d1) SELECT c1 FROM inserted
GO
INSERT INTO t (c1) SELECT x FROM a
-- t.c1 <- a.x
-- u.d1 <- t.c1?
-- # a procedure that is given a name
CREATE PROC s.load @source sysname AS EXEC ('INSERT INTO u (d1) SELECT id FROM ' + @source)
GO
EXEC s.load @source = 'b'
-- u.d1 <- b.id?
