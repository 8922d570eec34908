"""The lineage that an engine reports of one execution. It is stored as JSON, so it has names for its fields."""

import msgspec

from harvester.model.lineage import Name


class Part(msgspec.Struct, frozen=True, omit_defaults=True, order=True):
    """Sources build these in sorted order, so that equal reports are equal as text."""


class Used(Part, frozen=True, order=True):
    dataset: Name
    columns: tuple[str, ...] = ()


class Flow(Part, frozen=True, order=True):
    """Without columns, only the tables are known."""

    source: Name
    source_column: str = ""
    target_column: str = ""


class Written(Part, frozen=True, order=True):
    target: Name
    flows: tuple[Flow, ...] = ()


class Changed(Part, frozen=True, order=True):
    """`verb` is create, replace, drop, undrop, rename, swap, refresh or define. A schema's name is a part shorter.

    `other` is the new name, the other side of a swap, or where a defined table lives.
    """

    verb: str
    target: Name
    other: Name = ()
    kind: str = "table"
    columns: tuple[tuple[str, str], ...] = ()
    """Names and types, if they are all known."""


DESCRIPTION, ALIAS = "description", "alias"
"""Tag keys that describe a dataset and never flow. An alias's value is a namespace, a space, and another name."""
DASHBOARD = "dashboard"
"""The kind of dataset that people look at."""


class Tag(Part, frozen=True, order=True):
    key: str
    value: str = ""
    column: str = ""


class Report(Part, frozen=True):
    verb: str = ""
    reads: tuple[Used, ...] = ()
    writes: tuple[Written, ...] = ()
    changes: tuple[Changed, ...] = ()
    indirect: tuple[Used, ...] = ()
    """What lies behind the views that were read. It is kept, but gives no edge: the views have their own."""
    tags: tuple[Tag, ...] = ()
    objects_truncated: bool = False
    columns_truncated: bool = False
    text_missing: bool = False
    """The statement's text was redacted or cut short."""

    def encode(self) -> str | None:
        return None if self == Report(self.verb) else msgspec.json.encode(self).decode()


decode = msgspec.json.Decoder(Report).decode
