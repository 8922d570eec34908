"""Takes the driver's replay past a rehearsed batch, by running only the work that can change the state."""

from collections.abc import Sequence

from harvester.derive.differences import settings_label
from harvester.derive.rehearsal import Findings, Work
from harvester.grouping import grouped
from harvester.model.lineage import label_of
from harvester.replay.engine import Replay


def fast_forward(replay: Replay, findings: Findings, misjudged: set[str]) -> None:
    """`misjudged` has the labels in which the rehearsal's state may differ from the true one, and grows."""
    _spread(findings.work, misjudged)
    changed = misjudged | findings.changed
    changed.update(label for work in findings.work if work.is_needed for label in work.writes)
    _spread(findings.work, changed)
    needed = (work for work in findings.work if work.is_needed or not work.uses.isdisjoint(changed))
    rows = dict(sorted(row for work in needed for row in work.rows.items()))

    state = replay.state()
    before = state.played
    replay.play([*rows.values()], [before + number for number in rows])
    replay.drain()

    # What was left out has only set up its sessions, and moved clocks and counters.
    for key, session in findings.sessions.items():
        if settings_label(key) in changed:
            continue
        if session:
            state.sessions[key] = session
        else:
            state.sessions.pop(key, None)
    state.played = before + findings.count
    state.previous |= findings.previous
    for key in state.sessions.keys() & findings.last_seen.keys():
        state.sessions[key].last_seen = findings.last_seen[key]
    for name, count in findings.write_counts.items():
        if label_of(name) not in changed and (node := state.nodes.get(name)) and node.version is not None:
            node.version += count


def _spread(all_work: Sequence[Work], labels: set[str]) -> None:
    """Adds to the labels all that is written by work that uses one of them, and so on downstream."""
    users = grouped((label, work) for work in all_work if work.writes for label in work.uses)
    waiting = [*labels & users.keys()]
    for label in waiting:
        for work in users[label]:
            waiting += work.writes - labels
            labels |= work.writes
