"""One session's state: its defaults, temp tables, variables, prepared statements and open transaction."""

import msgspec

from harvester.model.actions import Change
from harvester.model.catalog import TABLE, CatalogEntry, Key, Table
from harvester.model.lineage import TEMP, VARIABLE, InputEdge, Name, Value, label_of
from harvester.model.run import EdgeSet, Run
from harvester.replay.catalog import CommittedCatalog


class SessionObject(Value, frozen=True):
    """A temp table or a variable, with the edges into it from permanent tables."""

    table: Table
    edges: tuple[InputEdge, ...] = ()
    moved: tuple[tuple[Name, Name], ...] = ()
    """The old and the new name of each source that has been renamed."""


class Effect(Value, frozen=True):
    """A change that waits for its commit, with the edges that it adds."""

    change: Change
    edge_set: EdgeSet | None = None


class Pending(Value, frozen=True):
    """One statement's effects and run, which wait for their transaction to end."""

    effects: tuple[Effect, ...]
    run: Run | None


class Defaults(Value, frozen=True):
    """The database and search path set by USE or SET. They apply until the log reports another database or schema."""

    database: str | None = None
    path: tuple[str, ...] | None = None
    instead_of: tuple[str | None, str | None] = (None, None)
    local_path: tuple[str, ...] | None = None


class Savepoint(Value, frozen=True):
    """The state of a session and its transaction, to which a rollback returns."""

    name: str | None
    pending: int
    entries: dict[Key, CatalogEntry | None]
    temps: dict[Key, SessionObject]
    defaults: Defaults | None


class Transaction(msgspec.Struct, array_like=True):
    """An open transaction: its pending statements and uncommitted catalog entries. Its first savepoint is its start."""

    savepoints: list[Savepoint]
    implicit: bool = False
    aborted: bool = False
    depth: int = 1
    pending: list[Pending] = []
    entries: dict[Key, CatalogEntry | None] = {}


class Session(msgspec.Struct, array_like=True):
    """The state of one client connection."""

    last_seen: int = 0
    transaction: Transaction | None = None
    defaults: Defaults | None = None
    temps: dict[Key, SessionObject] = {}
    variables: dict[str, SessionObject] = {}
    prepared: dict[str, str] = {}
    autocommit: bool = True
    lent: tuple[str, ...] = ()
    """The variables of a traced call, kept for the executions that are its body's statements."""
    settings: tuple[tuple[str, str], ...] = ()

    @property
    def is_blank(self) -> bool:
        holds = self.transaction or self.defaults or self.temps or self.variables or self.prepared or self.settings
        return self.autocommit and not holds

    @property
    def shadows(self) -> bool:
        """Whether the session sees any table or variable that other sessions do not."""
        return bool(self.temps or self.variables or (self.transaction and self.transaction.entries))

    def savepoint(self, name: str | None) -> Savepoint:
        transaction = self.transaction
        pending, entries = (len(transaction.pending), dict(transaction.entries)) if transaction else (0, {})
        return Savepoint(name, pending, entries, dict(self.temps), self.defaults)


class SessionCatalog:
    """The catalog as one session sees it, with its temp tables, variables and uncommitted DDL."""

    def __init__(self, committed: CommittedCatalog, session: Session) -> None:
        self.committed = committed
        self.rules = committed.rules
        self.session = session

    def get(self, key: Key, /) -> CatalogEntry | None:
        session = self.session
        if key[1] == TEMP or key[1] == VARIABLE:
            local = session.temps.get(key) if key[1] == TEMP else session.variables.get(key[2])
            return local.table if local and key[0] == TABLE else None
        if session.transaction and key in session.transaction.entries:
            return session.transaction.entries[key]
        return self.committed.get(key)

    def table(self, name: Name) -> Table | None:
        return self.rules.find_table(self, name)

    def views_mentioning(self, name: str) -> list[Table]:
        """The views that depend on a table of this name, in whichever schema."""
        session, word = self.session, name.lower()
        keys = {*self.committed.views.get(word, ()), *session.temps}
        keys.update(session.transaction.entries if session.transaction else ())
        return [view for view in map(self.get, sorted(keys)) if isinstance(view, Table) and word in view.mentions]

    def mentioned(self, words: set[str]) -> list[Key]:
        session = self.session
        own: list[Name] = [*session.temps, *((TABLE, VARIABLE, name) for name in session.variables)]
        own += session.transaction.entries if session.transaction else ()
        return [*self.committed.mentioned(words), *(key for key in own if label_of(key) in words)]
