"""Takes the driver's replay past a rehearsed batch, by running only the work that can change the state."""

from collections.abc import Iterable

from harvester.derive.differences import session_label
from harvester.derive.rehearsal import Findings
from harvester.grouping import grouped
from harvester.model.lineage import label_of
from harvester.replay.engine import Replay
from harvester.replay.state import State


def fast_forward(replay: Replay, findings: Findings, misjudged: set[str]) -> None:
    """`misjudged` has the labels in which the rehearsal's state may differ from the true one, and grows."""
    # What is built from a misjudged table is misjudged too.
    _spread(misjudged, ((work.uses, work.writes) for work in findings.work))
    for work in findings.work:
        work.is_needed |= not work.uses.isdisjoint(misjudged)

    # If any work on a table is replayed, all of it is, and so is the earlier work that it needs.
    replayed = misjudged | findings.changed
    replayed.update(*(work.writes | work.needs for work in findings.work if work.is_needed))
    _spread(replayed, ((work.writes, work.writes | work.needs) for work in findings.work))
    chosen = (work for work in findings.work if work.is_needed or not work.writes.isdisjoint(replayed))
    rows = dict(sorted(row for work in chosen for row in work.rows.items()))

    state = replay.state()
    before = state.played
    replay.play([*rows.values()], [before + number for number in rows])
    replay.drain()
    state.played = before + findings.count
    _account_for_the_rest(state, findings, replayed)


def _spread(labels: set[str], rules: Iterable[tuple[set[str], set[str]]]) -> None:
    """Adds each rule's second set to the labels if they hold any of its first, until nothing more is added."""
    following = grouped((label, added) for causes, added in rules if added for label in causes)
    waiting = [*labels & following.keys()]
    for label in waiting:
        for added in following[label]:
            waiting += added - labels
            labels |= added


def _account_for_the_rest(state: State, findings: Findings, replayed: set[str]) -> None:
    """The work that was left out has only set up its sessions, and moved clocks and counters."""
    for key, session in findings.sessions.items():
        if session_label(key) in replayed:
            continue
        if session:
            state.sessions[key] = session
        else:
            state.sessions.pop(key, None)
    for key in state.sessions.keys() & findings.last_seen.keys():
        state.sessions[key].last_seen = findings.last_seen[key]
    state.previous |= findings.previous
    for name, count in findings.write_counts.items():
        if label_of(name) not in replayed and (node := state.nodes.get(name)) and node.version is not None:
            node.version += count
