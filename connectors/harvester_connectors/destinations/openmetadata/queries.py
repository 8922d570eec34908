"""Plans OpenMetadata's queries. It knows a query by its text, and holds each text once over all its services."""

from collections.abc import Iterable
from functools import cache

from harvester.publish import Claim, Difference, Json, Plan, Query, RejectedError, moment
from harvester_connectors.destinations.names import Table
from harvester_connectors.destinations.openmetadata import fqns
from harvester_connectors.destinations.openmetadata.api import Api, Write, reference
from harvester_connectors.destinations.openmetadata.edges import checksum

_LAST_RUN = "Last seen by lineage-harvester on "
_WHOLE = "query"


class Queries:
    """A planner of queries. One that is there already only gains tables, users and a later date.

    A claim is the service that holds the query. It may go on with the query's name there and something that we added:
    the id of a table, or `_WHOLE` for the query itself.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._account = cache(self._find_account)

    def plan(self, query: Query, tables: list[Table], ours: set[Claim], plan: Plan) -> None:
        service = fqns.split(tables[0].name)[0]
        # One that was sent before, and is not in its own service, was found in another.
        others = [*(claim[0] for claim in ours), service, *self._api.services()] if ours else [service]
        stored = self._find(query, others)
        holder = fqns.split(stored["fullyQualifiedName"])[0] if "fullyQualifiedName" in stored else service
        added = {table.id for table in tables} - _tables_of(stored)
        plan.ours |= {(holder,), *((holder, checksum(query.sql), id_) for id_ in added)}
        if not stored:
            plan.ours.add((holder, checksum(query.sql), _WHOLE))
            plan.changes.append(Difference("add", f"query {query.job}"))
            plan.writes.append(Write("", lambda: self._create(query, service, tables)))
        elif writes := self._updates(query, tables, stored):
            plan.changes.append(Difference("update", f"query {query.job}"))
            plan.writes += writes

    def withdraw(self, ours: set[Claim], plan: Plan) -> None:
        """Deletes a query that we made and nobody has added to. Any other only loses the tables that we gave it."""
        for name in sorted({claim[:2] for claim in ours if claim[2:]}):
            added = {claim[2] for claim in ours if claim[:2] == name}
            stored = self._api.named("queries", fqns.joined(name), fields="queryUsedIn,users")
            path, label = f"/queries/{stored.get('id')}", f"query {fqns.joined(name)}"
            if stored and _WHOLE in added and _tables_of(stored) <= added and _has_our_description(stored):
                plan.changes.append(Difference("remove", label))
                plan.writes.append(self._api.write("", "DELETE", path))
            elif ids := sorted(_tables_of(stored) & added):
                plan.changes.append(Difference("update", label))
                plan.writes.append(self._api.write("", "DELETE", f"{path}/usage", [*map(reference, ids)]))

    def _find(self, query: Query, services: Iterable[str]) -> Json:
        names = (fqns.joined([service, checksum(query.sql)]) for service in dict.fromkeys(services))
        return next(filter(None, (self._api.named("queries", name, fields="queryUsedIn,users") for name in names)), {})

    def _create(self, query: Query, service: str, tables: list[Table]) -> None:
        body = {
            "query": query.sql,
            "service": fqns.joined([service]),
            "queryDate": query.last_run // 1000,
            "usedBy": query.users,
            # Or its own workflow would parse the masked text again.
            "processedLineage": True,
        }
        stored = self._api.create("PUT", "queries", body) or self._find(query, self._api.services())
        if not stored:
            raise RejectedError("it has this text already, under a name of its own or in a deleted service")
        for write in self._updates(query, tables, body | stored):
            write.send()

    def _updates(self, query: Query, tables: list[Table], stored: Json) -> list[Write]:
        path, writes = f"/queries/{stored.get('id')}", []
        if ids := {table.id for table in tables} - _tables_of(stored):
            writes.append(self._api.write("", "PUT", f"{path}/usage", [reference(id_) for id_ in sorted(ids)]))
        accounts = {account for user in query.users if (account := self._account(user))}
        if accounts := accounts - {one.get("name") for one in stored.get("users") or ()}:
            writes.append(self._api.write("", "PUT", f"{path}/users", sorted(accounts)))
        changes: Json = {}
        if not set(query.users) <= set(used_by := stored.get("usedBy") or ()):
            changes["usedBy"] = sorted({*used_by, *query.users})
        # It saves a patch only if a field that it tracks has changed. The description is one, and the date is not.
        is_ours = _has_our_description(stored)
        if (stored.get("queryDate") or 0) < query.last_run // 1000 and (is_ours or changes):
            changes["queryDate"] = query.last_run // 1000
            if is_ours:
                changes["description"] = f"{_LAST_RUN}{moment(query.last_run):%Y-%m-%d at %H:%M:%S} UTC."
        if changes:
            patch = [{"op": "add", "path": f"/{key}", "value": value} for key, value in changes.items()]
            writes.append(self._api.write("", "PATCH", path, patch))
        return writes

    def _find_account(self, user: str) -> str | None:
        """The name of the OpenMetadata user that a database user is, if it has one."""
        return self._api.named("users", user.lower().partition("@")[0]).get("name")


def _tables_of(query: Json) -> set[str]:
    return {one["id"] for one in query.get("queryUsedIn") or ()}


def _has_our_description(query: Json) -> bool:
    """True too if it has none."""
    return str(query.get("description") or _LAST_RUN).startswith(_LAST_RUN)
