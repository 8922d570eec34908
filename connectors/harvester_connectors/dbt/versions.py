"""What is remembered of a node's code, to tell later whether it was edited, and whether it was built elsewhere."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from harvester.sources.lineage import Cause, Gap, Name, content_id
from harvester.sources.reports import Outline
from harvester.sources.sql import Context, outline, query_lineage
from harvester_connectors.dbt.artifacts import Node
from harvester_connectors.dbt.jinja import variables, varies
from harvester_connectors.dbt.project import MODELS, Columns, Project

_UNANALYSED = (Cause.UNPARSED, Cause.UNSUPPORTED, Cause.LIMIT_EXCEEDED, Cause.DYNAMIC_SQL)
_NOT_PRODUCTION = re.compile(r"(?i)(?:^|[_.-])(?:ci|pr|mr|dev|development|sandbox)\d*(?:$|[_.-])|\.dbt_(?!prod)")


class Code(msgspec.Struct, array_like=True):
    """A model's code: digests of what its author wrote and of what dbt compiled, and the outline of its SQL."""

    written: str = ""
    compiled: str = ""
    outline: Outline | None = None
    gap: str = ""
    """Why it has no column lineage, if it has none."""
    macros: tuple[str, ...] = ()
    """Those that `written` covers. dbt lists only the ones that were called, which differ from run to run."""


class KnownNode(msgspec.Struct, array_like=True):
    """A node as earlier artifacts showed it. Its digest covers its SQL and all upstream, once it is compiled."""

    name: Name
    digest: str = ""
    columns: Columns = ()
    relation: str = ""
    place: str = ""
    """The schema and alias that the project gives it, which are the same for every target."""
    code: Code | None = None


def code_of(project: Project, id_: str, sql: str | None, known: Code | None) -> Code:
    """The code of a model with this compiled SQL. It is parsed only if it differs from the known one."""
    macros = tuple(sorted({macro for node in _with_ephemerals(project, id_) for macro in node.macros}))
    code = Code(content_id(_sources(project, id_, macros)), content_id(sql) if sql else "", macros=macros)
    if known and (known.written, known.compiled) == (code.written, code.compiled):
        return known
    if sql is None or not project.nodes[id_].is_sql:
        return code
    gaps = (one for one in query_lineage(project.query(sql), project.rules, Context()) if isinstance(one, Gap))
    gap = next((str(one.cause) for one in gaps if one.cause in _UNANALYSED), "")
    return replace(code, outline=outline_of(project, id_, sql), gap=gap)


def outline_of(project: Project, id_: str, sql: str) -> Outline | None:
    """The outline of a model's SQL, and of the code that only some runs compile, such as an incremental filter."""
    found = outline(sql, project.rules, project.datasets[id_])
    blocks = _conditional_code(project, id_)
    if found is None or not blocks:
        return found
    return replace(found, rows=found.rows | {"conditional code": int(content_id(blocks)[:5], 16)})


def is_edited(project: Project, id_: str, sql: str | None, known: Code) -> bool:
    """Whether the model, its macros or its variables changed. SQL that varies with each run proves nothing."""
    sources = _sources(project, id_, known.macros)
    if content_id(sources) != known.written:
        return True
    if sql is None or known.compiled in ("", content_id(sql)):
        return False
    return not varies(sources)


def unseen_variables(project: Project, id_: str, sql: str, known: Code) -> tuple[str, ...]:
    """The variables whose change would not show in a model's SQL, as that varies anyway or leaves their block out.

    The artifacts do not hold the values of variables.
    """
    sources = _sources(project, id_, known.macros)
    if not varies(sources):
        return ()
    if known.compiled != content_id(sql):
        return tuple(sorted(variables(sources)))
    reads_itself = project.nodes[id_].relation in (project.nodes[id_].code or "")
    return () if reads_itself else tuple(sorted(variables(_conditional_code(project, id_))))


def _with_ephemerals(project: Project, id_: str) -> list[Node]:
    """A model, and the ephemeral ones that are compiled into it."""
    ids = [id_]
    for current in ids:
        ids += sorted(one for one in {*project.nodes[current].parents} - {*ids} if _is_ephemeral(project, one))
    return [project.nodes[one] for one in ids]


def _is_ephemeral(project: Project, id_: str) -> bool:
    return id_ in project.nodes and id_ not in project.datasets


def _text(node: Node) -> str:
    return node.raw_code or node.raw_sql or (node.checksum.checksum if node.checksum else "")


def _sources(project: Project, id_: str, macros: Sequence[str]) -> list[str]:
    """The texts from which a model is compiled: its own, those of its ephemeral parents, and these macros'."""
    return project.macros.with_called([*map(_text, _with_ephemerals(project, id_))], macros)


def _conditional_code(project: Project, id_: str) -> list[str]:
    # Without dbt's list of macros, which would differ between the runs that are compared.
    return project.macros.conditional_code(_sources(project, id_, ()))


def moved(project: Project, known: dict[str, KnownNode]) -> Iterator[tuple[Name, Name]]:
    """The old and new names of the models that only a different target can have put elsewhere."""
    for id_, name in project.datasets.items():
        node, before = project.nodes[id_], known.get(id_)
        if (
            node.resource_type in MODELS
            and before
            and before.name[:-1] != name[:-1]
            and before.place in ("", node.place)
        ):
            yield before.name, name


def looks_like_development(name: Name) -> bool:
    """Whether a table's database or schema is named as those of CI and of developers are."""
    return _NOT_PRODUCTION.search(".".join(name[:-1])) is not None
