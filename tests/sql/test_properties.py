"""What must not change lineage."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot.dialects import DIALECT_MODULE_NAMES

from harvester import analyze
from harvester.ingest.masking import BatchMasker
from harvester.replay.analysis_cache import AnalysisCache
from harvester.sql.dialects import rules_for
from harvester.sql.masking.masker import mask
from tests.sql.queries import TABLES, Generator

seeds = st.integers(0, 10**6)


def edges(query):
    found = analyze(f"CREATE TABLE result AS {query}", dialect="postgres", tables=TABLES).edges
    return {(edge.source_dataset, edge.source_column, edge.target_column, edge.subtype) for edge in found}


@given(seeds)
def test_renaming_aliases(seed):
    # Aliases that hide the tables' own names are the hardest.
    assert edges(Generator(seed, alias="a").statement()[0]) == edges(Generator(seed).statement()[0])


@given(seeds, st.sampled_from(["SELECT * FROM ({}) w", "WITH a AS ({}) SELECT a.* FROM a", "(({}))"]))
def test_wrapping(seed, wrapper):
    query, _ = Generator(seed).statement()
    assert edges(wrapper.format(query)) == edges(query)


@given(seeds, st.sampled_from(["\n\t", " /* it's; */ ", " -- by 1\r\n"]), st.sampled_from([str.upper, str.lower]))
def test_reformatting(seed, space, case):
    assert edges(case(Generator(seed, space=space).statement()[0])) == edges(Generator(seed).statement()[0])


HISTORY = [
    *(f"CREATE TABLE {name} ({columns})" for name in ("a", "o.a", "t") for columns in ("x int, y int", "y int, x int")),
    *(f"DROP TABLE {name}" for name in ("a", "t", "w")),
    "ALTER TABLE a ADD COLUMN z int",
    "ALTER TABLE a RENAME x TO v",
    "ALTER TABLE w RENAME TO t",
    "CREATE TEMP TABLE a AS SELECT m AS x, n AS y FROM one",
    "CREATE TABLE w AS SELECT * FROM a",
    "INSERT INTO t SELECT * FROM a",
    "INSERT INTO t SELECT m, x FROM one, two",
    "SELECT m FROM two",
    *(f"INSERT INTO t SELECT x, max(y) FROM a WHERE y > {n} GROUP BY 1 ORDER BY {n}" for n in (1, 2)),
    *(f"SET search_path = {path}" for path in ("s", "o, s")),
    *("BEGIN", "COMMIT", "ROLLBACK", "TRUNCATE t"),
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(HISTORY), min_size=5, max_size=40))
def test_the_shape_cache_equals_analysing_afresh(history):
    cached = analyze(history, dialect="postgres", database="db", schema="s")
    real = AnalysisCache.analyse

    def forgetting(analysis_cache, *arguments):
        plan = real(analysis_cache, *arguments)
        analysis_cache.variants.clear()
        return plan

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AnalysisCache, "analyse", forgetting)
        assert analyze(history, dialect="postgres", database="db", schema="s") == cached


PIECES = [
    *("SELECT ", "a", " ", ",", "(", ")", ";", "\n", " GROUP BY ", " ORDER BY ", " IN ", "IDENTIFIER(", "->>", "ß"),
    *(
        "1",
        "2",
        "3.5",
        "'x'",
        "'y z'",
        "'",
        "''",
        "\\",
        '"',
        "`",
        "E",
        "$1",
        "$$",
        "?",
        "--",
        "//",
        "#",
        "/*",
        "*/",
        "*",
        "/",
    ),
    *("numeric(", "EXECUTE ", "DO ", "@s/", "."),
    *("r", "0x1f", "'--'"),
]


@settings(max_examples=300)
@given(
    st.sampled_from(["postgres", "snowflake", "databricks", "bigquery", "tsql", "mysql"]),
    st.lists(st.sampled_from(PIECES), max_size=14),
)
def test_masking_whole_columns_equals_masking_each_text(dialect, pieces):
    """The texts differ only in values, so they are the ones that the quick key could wrongly take for each other."""
    swaps = [{}, {"1": "2", "'x'": "'y z'"}, {"2": "1", "3.5": "1", "'y z'": "'x'"}, {"a": "1", "'x'": "1"}]
    swaps.append({"1": "0x1f", "'x'": "'--'"})
    texts = ["".join(swap.get(piece, piece) for piece in pieces) for swap in swaps]
    rules = rules_for(dialect)
    together = BatchMasker(rules).mask_all(pa.array(texts, pa.large_string()))
    assert [masked.sql for masked in together] == [mask(text, rules).sql for text in texts]


@pytest.mark.parametrize("dialect", sorted(DIALECT_MODULE_NAMES))
def test_unlike_texts_never_share_a_quick_key(dialect):
    values = (
        "1",
        "'x'",
        '"x"',
        "`x`",
        "\x01",
        "\x01\x02",
        "/* c */",
        "/*1",
        "/*'x'",
        "/*",
        "1.2.3",
        "'x'1",
        "$1",
        "$2",
        "'x''y'",
        "r'x''y'",
        "r'x''\\'",
        "'''x'''",
        "'''x'1'y'''",
        "'''x'y'z'''",
        "q'['1']'",
        "1 -- c",
        "1 # 'c\n'",
        "1 // 'c\n'",
        "1 # 'c'",
        "1 // 'c'",
    )
    texts = [f"SELECT {value} FROM t" for value in values]
    rules = rules_for(dialect)
    together = BatchMasker(rules).mask_all(pa.array(texts, pa.large_string()))
    assert [masked.sql for masked in together] == [mask(text, rules).sql for text in texts]


@given(st.lists(st.tuples(*[st.sampled_from(["1", "2", "1.5", "1000", "2000", "'x'"])] * 3), max_size=30))
def test_repeats_keep_their_own_ordinals(values):
    texts = ["SELECT a, b FROM t WHERE c = {} GROUP BY {} ORDER BY {}".format(*each) for each in values]
    rules = rules_for("postgres")
    together = BatchMasker(rules).mask_all(pa.array(texts, pa.large_string()))
    assert [masked.sql for masked in together] == [mask(text, rules).sql for text in texts]


@pytest.mark.parametrize("dialect", sorted(set(DIALECT_MODULE_NAMES) - {"dax", "prql"}))
def test_an_edge_shows_its_expression_in_every_dialect(dialect):
    (edge,) = analyze("CREATE TABLE t AS SELECT ABS(x) + 1 AS y FROM a", dialect=dialect).edges
    assert edge.expression.upper() == "ABS(X) + ?"


def test_an_expression_too_deep_to_print_keeps_its_edges():
    result = analyze(f"CREATE TABLE t AS SELECT x {'+ x - y ' * 2000} AS z FROM a", dialect="postgres")
    assert ([edge.source_column for edge in result.edges], result.gaps) == (["x", "y"], [])
