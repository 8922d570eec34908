"""Works out the database and search path in force for a statement."""

from functools import lru_cache

from msgspec.structs import replace

from harvester.model.actions import Use
from harvester.model.catalog import PATH, SCHEMA, Context, DefaultPath
from harvester.model.execution import Execution
from harvester.model.lineage import OWN
from harvester.replay.calls import TOP, Frame
from harvester.replay.catalog import CommittedCatalog
from harvester.replay.session import Defaults, Session
from harvester.sql import settings
from harvester.sql.names import words

_USER = "$user"


@lru_cache(maxsize=1000)
def variable_names(sql: str) -> frozenset[str]:
    """Every word of a statement that could name a variable."""
    return frozenset(word.lstrip("$") for word in words(sql))


class Contexts:
    """Gives each statement its `Context`, from the log's fields, the session's USE and SET, and role defaults."""

    def __init__(self, catalog: CommittedCatalog) -> None:
        self.rules = catalog.rules
        self.catalog = catalog
        self._epoch = catalog.paths_epoch
        self._context = lru_cache(maxsize=10_000)(self._work_out)

    def of(self, execution: Execution, session: Session) -> Context:
        if self._epoch != self.catalog.paths_epoch:
            self._epoch = self.catalog.paths_epoch
            self._context.cache_clear()
        defaults = session.defaults
        if defaults and defaults.instead_of != (execution.database, execution.schema):
            defaults = None
        context = self._context(execution.database, execution.schema, execution.user, defaults)
        return replace(context, settings=session.settings) if session.settings else context

    def of_statement(self, sql: str, execution: Execution, session: Session, frame: Frame = TOP) -> Context:
        """The session's context, with the search path of the routine that runs the statement, and its variables."""
        context = self.of(execution, session)
        if frame.caller or execution.parent_id:
            context = replace(context, in_body=True)
        if frame.path is not None:
            path = self._with_user(frame.path, context.database, execution.user)
            context = replace(context, database=frame.database or context.database, path=path)
        elif frame.home:
            context = settings.within(context, self.rules, frame.home)
        if session.variables:
            # Only those that the text names, or each new variable would outdate every cached analysis.
            context = replace(context, variables=variable_names(sql).intersection(session.variables))
        return context

    def use(self, action: Use, execution: Execution, session: Session) -> None:
        logged = (execution.database, execution.schema)
        unset = Defaults(instead_of=logged)
        current = session.defaults if session.defaults and session.defaults.instead_of == logged else unset
        if not action.until_commit:
            current = Defaults(action.database or current.database, action.path, logged)
        elif session.transaction:
            current = replace(current, local_path=action.path)
        session.defaults = None if current == unset else current

    def assume(self, shown: Use, execution: Execution, session: Session) -> None:
        """Gives a session that has no known database the one that a later report shows."""
        context = self.of(execution, session)
        if not context.database:
            self.use(Use(shown.database, context.path or shown.path), execution, session)

    def _with_user(self, path: tuple[str, ...], database: str | None, user: str | None) -> tuple[str, ...]:
        """A search path with `$user` replaced by the user's schema, or left out if none is known to exist."""
        exists = user and self.catalog.get(self.rules.key(SCHEMA, (OWN, *filter(None, [database]), user)))
        return tuple(dict.fromkeys(user or "" if name == _USER else name for name in path if exists or name != _USER))

    def _work_out(self, database: str | None, schema: str | None, user: str | None, chosen: Defaults | None) -> Context:
        rules, defaults = self.rules, chosen or Defaults()
        database = defaults.database or (database and rules.default_name(database)) or None
        path = defaults.path if defaults.local_path is None else defaults.local_path
        if path is None and schema:
            names = schema.split(",") if rules.search_path else [schema]
            path = tuple(rules.default_name(name.strip()) for name in names)
        if path is None and rules.search_path:
            keys = ((PATH, db or "", role or "") for role in (user, "") for db in (database, ""))
            path = next((entry.path for key in keys if isinstance(entry := self.catalog.get(key), DefaultPath)), None)
        if path is None:
            # With no database either, a bare name stays as it was written.
            default = (rules.default_schema,) if rules.default_schema and database and rules.depth == 3 else ()
            path = (_USER, *default) if rules.search_path else default
        return Context(database, self._with_user(path, database, user))
