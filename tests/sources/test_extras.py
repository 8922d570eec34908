"""A source whose driver is not installed names the extra that has it."""

import sys
from pathlib import Path

import pytest

SOURCES = {
    "postgres": ("psycopg", 'kind = "postgres"\ndsn = "host=127.0.0.1"'),
    "snowflake": ("snowflake.connector", 'kind = "snowflake"\naccount = "a"\nuser = "u"\ntoken = "t"'),
    "databricks": ("databricks.sql", 'kind = "databricks"\nhost = "127.0.0.1"\nhttp_path = "/"\ntoken = "t"'),
    "kafka": ("confluent_kafka", 'kind = "openlineage"\nservers = "127.0.0.1"\ntopic = "events"'),
}


@pytest.mark.parametrize("extra", SOURCES)
def test_a_missing_driver(harvester, monkeypatch, extra):
    module, settings = SOURCES[extra]
    monkeypatch.setitem(sys.modules, module, None)
    Path("harvester.toml").write_text(f"[sources.one]\n{settings}\n")
    assert f"pip install '.[{extra}]'" in harvester.run(code=1).err
