"""The state that the replay carries from one harvest to the next."""

import msgspec

from harvester.model.catalog import CatalogEntry, Key
from harvester.model.lineage import Name
from harvester.model.run import Parent
from harvester.replay.graph import Node
from harvester.replay.session import Session, Transaction


class State(msgspec.Struct, array_like=True):
    """The catalog, lineage graph and open sessions at one point in the history.

    The retention checkpoint cannot be rebuilt, because the journal before it is deleted. So every record in here must
    stay decodable: only append fields, with defaults.
    """

    entries: dict[Key, CatalogEntry] = {}
    nodes: dict[Name, Node] = {}
    dropped: dict[Name, Node] = {}
    latest_versions: dict[Name, tuple[str, int]] = {}
    """The signature and the start of each dataset's latest version."""
    sequence: int = 0
    sessions: dict[str, Session] = {}
    two_phase: list[Transaction] = []
    next_sweep: int = 0
    played: int = 0
    callers: dict[str, Parent] = {}
    """Recent calls, by execution id, for the statements that name one as their parent."""
    previous: dict[str, tuple[str, int]] = {}
    """Each session's last SQL and its time, in dialects where the next statement may scan that result."""
    shards: set[Name] = set()
    """The dated shards that exist."""
    scratch_families: set[str] = set()
    """A hash of each distinct content that a scratch object has had."""
    short_lived: dict[Name, int] = {}
    """The scratch objects and backups that are expected to be dropped, and when."""
