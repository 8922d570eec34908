"""Takes the driver's replay past a rehearsed batch, by running only the work that can change the state."""

from collections.abc import Sequence

from harvester.derive.rehearsal import Findings, Work
from harvester.grouping import grouped
from harvester.model.execution import Execution
from harvester.model.lineage import label_of
from harvester.replay.engine import Replay


def fast_forward(replay: Replay, findings: Findings, changed: set[str]) -> None:
    """`changed` has the labels for which the rehearsal may not hold, and grows by all that is written here."""
    state = replay.state()
    before = state.played
    changed |= findings.changed
    rows = _needed(findings.work, changed)
    replay.play([*rows.values()], [before + number for number in rows])
    replay.drain()

    # What was left out has only moved clocks and counters.
    state.played = before + findings.count
    state.previous |= findings.previous
    for key in state.sessions.keys() & findings.last_seen.keys():
        state.sessions[key].last_seen = findings.last_seen[key]
    for name, count in findings.write_counts.items():
        if label_of(name) not in changed and (node := state.nodes.get(name)) and node.version is not None:
            node.version += count


def _needed(work: Sequence[Work], changed: set[str]) -> dict[int, Execution]:
    """The executions, in order, of the work that uses something changed. What that writes counts as changed too."""
    users = grouped((label, one) for one in work for label in one.uses - changed)
    needed = [one for one in work if one.is_needed or not one.uses.isdisjoint(changed)]
    for one in needed:
        for label in one.writes - changed:
            changed.add(label)
            needed += users[label]
    return dict(sorted({number: row for one in needed for number, row in one.rows.items()}.items()))
