"""The facets of a dataset's present owner, descriptions, other names and tags, from any source."""

from collections import defaultdict

from harvester.model.report import DESCRIPTION
from harvester.openlineage.facets import facet
from harvester.questions.nodes import Place
from harvester.questions.snapshot import Snapshot
from harvester.questions.statements import Statements
from harvester.questions.tables import Tables
from harvester.questions.tags import Tagged, Tags
from harvester.settings import Settings
from harvester.store.queries import Row
from harvester.store.store import Store


class Labels:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._snapshot = Snapshot(Tables(store), None)
        self._tags: dict[Place, list[Tagged]] = defaultdict(list)
        for tag in Tags(Statements(self._snapshot), settings.tags).rows:
            # The others passed an edge that has no columns, and a catalog cannot say "perhaps".
            if tag.certain:
                self._tags[tag.node.place].append(tag)

    def add_to(self, name: Place, facets: Row) -> Row:
        snapshot = self._snapshot
        place = snapshot.known_as(name)
        descriptions = {tag.column: tag.value for tag in snapshot.tags(place) if tag.key == DESCRIPTION}
        spelt = {}
        for field in facets.get("schema", {}).get("fields", ()):
            spelt[column := snapshot.spelt(place, field["name"])] = field["name"]
            if column in descriptions:
                field["description"] = descriptions[column]
        if "" in descriptions:
            facets |= facet("documentation", description=descriptions[""])
        if owner := snapshot.owner(place):
            facets |= facet("ownership", owners=[{"name": owner if ":" in owner else f"user:{owner}"}])
        if tags := [_tag(tag, spelt.get(tag.column, tag.column)) for tag in self._tags.get(place, ())]:
            facets["tags"] = facet("dataset tags", tags=tags)["dataset tags"]
        located = facets.get("symlinks", {}).get("identifiers", [])
        known = {name, *((one["namespace"], one["name"]) for one in located)}
        if others := [other for other in snapshot.names(place) if other not in known]:
            links = [{"namespace": namespace, "name": dataset, "type": "TABLE"} for namespace, dataset in others]
            facets |= facet("symlinks", identifiers=located + links)
        return facets


def _tag(tag: Tagged, column: str | None) -> Row:
    source = tag.inherited and ("INHERITED_MASKED" if tag.masked else "INHERITED")
    return {"key": tag.key, "value": tag.value} | {
        key: one for key, one in {"field": column, "source": source}.items() if one
    }
