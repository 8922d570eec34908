"""The database and search path in force for a statement."""

from functools import lru_cache

from msgspec.structs import replace

from harvester.model.actions import Use
from harvester.model.catalog import PATH, SCHEMA, Context, DefaultPath
from harvester.model.execution import Execution
from harvester.model.lineage import OWN
from harvester.replay.catalog import Catalog
from harvester.replay.session import Defaults, Session
from harvester.sql.dialects import Rules

_USER = "$user"


class Contexts:
    def __init__(self, rules: Rules, catalog: Catalog) -> None:
        self.rules = rules
        self.catalog = catalog
        self._epoch = catalog.epoch
        self._context = lru_cache(maxsize=10_000)(self._work_out)

    def of(self, execution: Execution, session: Session) -> Context:
        if self._epoch != self.catalog.epoch and self.rules.search_path:
            self._epoch = self.catalog.epoch
            self._context.cache_clear()
        defaults = session.defaults
        if defaults and defaults.instead_of != (execution.database, execution.schema):
            defaults = None
        return self._context(execution.database, execution.schema, execution.user, defaults)

    def use(self, action: Use, execution: Execution, session: Session) -> None:
        logged = (execution.database, execution.schema)
        current = (
            session.defaults
            if session.defaults and session.defaults.instead_of == logged
            else Defaults(instead_of=logged)
        )
        if not action.until_commit:
            current = Defaults(action.database or current.database, action.path, logged)
        elif session.transaction:
            current = replace(current, local_path=action.path)
        session.defaults = None if current == Defaults(instead_of=logged) else current

    def without_user(self, path: tuple[str, ...], database: str | None, user: str | None) -> tuple[str, ...]:
        """`$user` counts only where a schema of that name is known to exist."""
        exists = user and self.catalog.get(self.rules.key(SCHEMA, (OWN, *filter(None, [database]), user)))
        return tuple(dict.fromkeys(user or "" if name == _USER else name for name in path if exists or name != _USER))

    def _work_out(
        self, database: str | None, schema: str | None, user: str | None, defaults: Defaults | None
    ) -> Context:
        rules = self.rules
        database = (defaults and defaults.database) or (database and rules.default_name(database)) or None
        path = (defaults.path if defaults.local_path is None else defaults.local_path) if defaults else None
        if path is None and schema:
            path = tuple(
                rules.default_name(name.strip()) for name in (schema.split(",") if rules.search_path else [schema])
            )
        if path is None and rules.search_path:
            keys = (
                (PATH, db or "", role or "") for db, role in ((database, user), ("", user), (database, ""), ("", ""))
            )
            path = next((fact.path for key in keys if isinstance(fact := self.catalog.get(key), DefaultPath)), None)
        if path is None:
            # With no database either, a bare name stays as it was written.
            default = (rules.default_schema,) if rules.default_schema and database and rules.depth == 3 else ()
            path = (_USER, *default) if rules.search_path else default
        return Context(database, self.without_user(path, database, user))
