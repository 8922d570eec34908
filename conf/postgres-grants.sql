-- A role for the optional `dsn` setting. Reading the catalog needs nothing more than a login.
CREATE ROLE harvester LOGIN;

-- Only for reading the logs over SQL, that is, a source with `dsn` and no `path`.
-- The last grant lets the role read every file in the data directory. Prefer `path` where you can.
GRANT pg_monitor TO harvester;
GRANT EXECUTE ON FUNCTION pg_read_binary_file(text, bigint, bigint) TO harvester;
