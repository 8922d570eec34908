"""`harvester mcp`, asked through the official SDK's client."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from harvester.mcp.server import server
from harvester.questions import Questions
from harvester.settings import Settings, StoreSettings
from tests.questions.projects import target
from tests.support.product import Harvester, query_rows, write_jsonl

HISTORY = [
    "CREATE TABLE users (id int, email text, age int)",
    "CREATE TABLE mailing AS SELECT id, lower(email) AS contact FROM users WHERE age > 17",
    "CREATE TABLE sent AS SELECT id, contact FROM mailing",
    {"query_text": "SELECT contact FROM sent", "user_name": "ann"},
    "INSERT INTO vague SELECT * FROM unknown",
]


def harvest(harvester, statements, first=0):
    log = write_jsonl(harvester.store.with_name(f"log-{first}.jsonl"), query_rows(statements, first=first))
    harvester.run(log, "--dialect", "postgres", "--store-format", "parquet")
    return harvester


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return harvest(Harvester(tmp_path_factory.mktemp("shop") / "store"), HISTORY)


def server_of(harvester, most_rows=100):
    return server(Settings(store=StoreSettings(path=str(harvester.store))), most_rows)


def talk(to, ask):
    async def session():
        async with Client(to) as client:
            return await ask(client)

    return asyncio.run(session())


def call(to, tool, **arguments):
    result = talk(to, lambda client: client.call_tool(tool, arguments))
    if result.is_error:
        return result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


@pytest.mark.parametrize(
    ("tool", "arguments", "command"),
    [
        ("upstream", {"name": "sent.contact", "direct": True}, "upstream sent.contact --direct"),
        ("impact", {"name": "users", "as_of": "2026-03-01T00:01:30"}, "impact users --as-of 2026-03-01T00:01:30"),
        ("diagnose", {"name": "sent"}, "upstream sent --diagnose"),
        ("history", {"name": "mailing"}, "history mailing"),
        ("diff", {"since": "2026-03-01T00:01:30"}, "diff --from 2026-03-01T00:01:30"),
        ("usage", {"name": "sent"}, "usage sent"),
        ("unused", {}, "usage --unused"),
        ("tags", {}, "tags"),
        ("erasure", {"key": "users.id"}, "erasure users.id"),
        ("rows", {"dataset": "sent", "keys": ["id"]}, "rows sent --key id"),
    ],
)
def test_a_tool_gives_the_rows_of_its_command_and_changes_nothing(shop, tool, arguments, command):
    before = shop.contents()
    assert call(server_of(shop), tool, **arguments)["rows"] == shop.list(*command.split())
    assert shop.contents() == before
    assert [*Path().iterdir()] == []


def test_search_describe_and_check(shop):
    to = server_of(shop)
    assert [row["dataset"] for row in call(to, "search", text="contact")["rows"]] == ["db.s.mailing", "db.s.sent"]
    (users,) = call(to, "describe", name="users.*")["rows"]
    assert [column["name"] for column in users["columns"]] == ["id", "email", "age"]
    assert [row["check"] for row in call(to, "check")["rows"] if not row["passed"]] == ["silence"]


def test_a_migration_gets_the_gates_verdict(shop):
    answer = call(server_of(shop), "check_migration", sql="ALTER TABLE db.s.users DROP COLUMN email")
    assert (answer["is_safe"], answer["changes"][0]["verdict"]) == (False, "breaks")
    assert {row["dataset"] for row in answer["rows"]} == {"db.s.mailing", "db.s.sent"}
    assert "ann" in [one["name"] for one in answer["consumers"]]


def test_a_dbt_branch_gets_the_gates_verdict(harvester):
    models = {"pay": "select id, vat from db.raw.pay", "bill": "select vat from @pay"}
    harvester.run(target("production", models), "--store-format", "parquet")
    branch = target("branch", models | {"pay": "select id from db.raw.pay"}, day=2, schema="pr_7")
    answer = call(server_of(harvester), "check_dbt_branch", target=str(branch))
    assert (answer["is_safe"], answer["failures"]) == (False, ["db.s.pay.vat is in use"])


def test_an_answer_says_what_it_lacks(shop):
    assert call(server_of(shop), "upstream", name="vague")["gaps"][0]["cause"] == "unknown_columns"
    assert call(server_of(shop), "impact", name="users.email", depth=1)["narrowed"] == ["it stops after 1 hop"]
    cut = call(server_of(shop, most_rows=1), "upstream", name="sent.contact", direct=True)
    assert (len(cut["rows"]), cut["left_out"]) == (1, {"rows": 1})


def test_a_wrong_call_gets_its_remedy_and_a_crash_quotes_nothing(shop, monkeypatch, caplog):
    to = server_of(shop)
    assert "users.email" in call(to, "impact", name="users.emial")
    assert "Write it as 2026-03-01" in call(to, "impact", name="users", as_of="soon")
    monkeypatch.setattr(Questions, "migration", lambda *_, **__: {}["hunter2"])
    said = call(to, "check_migration", sql="SELECT 1")
    assert "unexpected KeyError" in said
    assert "hunter2" not in said + caplog.text


def test_a_misspelt_argument_is_refused(shop):
    to = server_of(shop)
    said = call(to, "usage", nmae="sent", asof="7d")
    assert said == "usage has no argument 'nmae' or 'asof'. It takes name, since, as_of."
    assert call(to, "check", source="log") == "check has no argument 'source'. It takes no arguments."
    assert "Unknown tool" in call(to, "usaeg", name="sent")
    tools = talk(to, lambda client: client.list_tools()).tools
    assert {tool.input_schema["additionalProperties"] for tool in tools} == {False}


def test_every_tool_is_read_only_documented_and_takes_no_value(shop):
    tools = talk(server_of(shop), lambda client: client.list_tools()).tools
    docs = (Path(__file__).parents[1] / "docs/mcp.md").read_text()
    assert all(tool.annotations.read_only_hint and tool.description and f"`{tool.name}`" in docs for tool in tools)
    taken = {name for tool in tools for name in tool.input_schema["properties"]}
    names = {"name", "text", "tag", "key", "keys", "dataset", "source", "target", "sql"}
    assert taken == names | {"depth", "direct", "since", "as_of"}


def test_the_command_serves_on_stdio_and_sees_the_next_harvest(harvester):
    harvest(harvester, HISTORY[:2])

    async def ask(client):
        before = await client.call_tool("impact", {"name": "users.email"})
        harvest(harvester, HISTORY[2:], first=2)
        return before, await client.call_tool("impact", {"name": "users.email"})

    arguments = ["-m", "harvester", "mcp", "--store", str(harvester.store)]
    answers = talk(StdioServerParameters(command=sys.executable, args=arguments), ask)
    assert [len(one.structured_content["rows"]) for one in answers] == [1, 2]
