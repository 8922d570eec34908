"""Compares two states of the replay. A label stands for all objects whose name ends alike, or for one session."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from harvester.model.lineage import label_of
from harvester.replay.graph import Node
from harvester.replay.session import Session
from harvester.replay.state import State

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def session_label(connection: str) -> str:
    return f"SESSION {connection}"


def differences(one: State, other: State) -> set[str]:
    """The labels of the objects and sessions that differ in more than a count of writes or a time of last use."""
    nodes = _differing(one.nodes, other.nodes, _without_count)
    names = nodes | _differing(one.entries, other.entries) | _differing(one.dropped, other.dropped)
    # A view that is bound to a table changes what a rename or a drop of that table does.
    names.update(source for name in nodes & other.nodes.keys() for source in other.nodes[name].bound_to)
    sessions = _differing(one.sessions, other.sessions, _without_time)
    return {*map(label_of, names), *map(session_label, sessions)}


def _differing(
    one: Mapping[_Key, _Value], other: Mapping[_Key, _Value], essence: Callable[[_Value], _Value] = lambda value: value
) -> set[_Key]:
    unequal = (key for key, value in one.items() if value != other.get(key, value))
    return {key for key in unequal if essence(one[key]) != essence(other[key])} | (one.keys() ^ other.keys())


def _without_count(node: Node) -> Node:
    return node if node.version is None else replace(node, version=0)


def _without_time(session: Session) -> Session:
    return replace(session, last_seen=0)
