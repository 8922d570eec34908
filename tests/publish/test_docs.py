import re
import tomllib

from harvester.publish import destinations
from tests.test_docs import ROOT, python_in

PAGE = "docs/destinations.md"


def test_the_example_settings_are_valid(monkeypatch):
    text = "".join(re.findall(r"```toml\n(.*?)```", (ROOT / PAGE).read_text(encoding="utf-8"), re.DOTALL))
    for variable in re.findall(r'\{ env = "(\w+)" \}', text):
        monkeypatch.setenv(variable, "secret")
    chosen, errors = destinations.checked(tomllib.loads(text)["destinations"])
    assert (errors, sorted(one.kind for one in chosen.values())) == ([], destinations.KINDS.kinds())


def test_the_example_destination(sample, server, monkeypatch):
    example = python_in(PAGE)["BatchServer"]
    monkeypatch.setattr(destinations.KINDS, "type_of", lambda _: example)
    sample.configure(batches={"kind": "batch", "url": server.url})
    sample.publish()
    assert [event for batch in server.events for event in batch] == sample.events()
    assert len(server.events[0]) == 100
