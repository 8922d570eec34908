"""Diagrams, as their readers see them."""

import re
from xml.etree import ElementTree

import pytest
from pygraphviz import AGraph

from tests.support.product import cli, query_rows, write_jsonl

NAMES = ['a"b', "back\\", "\\N", "<b>x</b>", "&amp;", "a -> b", "node", "{x|y}", "日本", "wind direction TBD"]


@pytest.fixture
def diagram(harvester, tmp_path):
    """Of the impact of a table that has columns of these names."""

    def draw(form, names):
        columns = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)
        log = write_jsonl(tmp_path / "log.jsonl", query_rows([f"CREATE TABLE t AS SELECT {columns} FROM a WHERE x"]))
        harvester.run(log, "--dialect", "postgres")
        return cli("impact", "db.s.a", "--format", form, *harvester.options)

    return draw


def test_graphviz_draws_every_name_as_it_is(diagram):
    graph = AGraph(string=diagram("dot", NAMES).out)
    drawn = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    texts = {element.text for element in drawn.iter("{http://www.w3.org/2000/svg}text")}
    assert texts == {*NAMES, "db.s.a", "db.s.t", "x", "(all rows)", "identity", "filter"}
    arrows = {(edge[0].attr["label"], edge[1].attr["label"], edge.attr["style"] or "") for edge in graph.edges()}
    assert len(arrows) == len(NAMES) + 1
    assert {arrow for arrow in arrows if arrow[0] != arrow[1] or arrow[2]} == {("x", "(all rows)", "dashed")}


def test_no_name_becomes_a_mermaid_statement(diagram):
    done = diagram("mermaid", NAMES)
    labels = re.findall(r'n\d+\["(.*)"\]', done.out)
    assert {re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels} >= set(NAMES)
    assert not re.search(r"direction\s", done.out)
    assert "warning" not in done.err


def test_a_diagram_that_mermaid_would_refuse_comes_with_a_warning(diagram):
    assert "--format dot" in diagram("mermaid", [f"c{number}" for number in range(500)]).err
