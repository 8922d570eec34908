"""Adds up the events of one run."""

from typing import TypeVar

from msgspec.structs import asdict, replace

from harvester_connectors.openlineage.events import Dataset, Event, Part

Facets = TypeVar("Facets", bound=Part)


def accumulated(earlier: Event, later: Event) -> Event:
    """The events of a run add up, and a facet that is sent again replaces the earlier one."""
    assert earlier.run and later.run and earlier.job and later.job  # noqa: PT018
    return replace(
        later,
        run=replace(later.run, facets=_updated(earlier.run.facets, later.run.facets)),
        job=replace(later.job, facets=_updated(earlier.job.facets, later.job.facets)),
        inputs=joined(*earlier.inputs, *later.inputs),
        outputs=joined(*earlier.outputs, *later.outputs),
        malformed=sorted({*earlier.malformed, *later.malformed}),
    )


def joined(*datasets: Dataset) -> list[Dataset]:
    """Each dataset once."""
    found: dict[tuple[str, str], Dataset] = {}
    for later in datasets:
        earlier = found.setdefault((later.namespace, later.name), later)
        if earlier is not later and earlier != later:
            found[later.namespace, later.name] = replace(
                later,
                facets=_updated(earlier.facets, later.facets),
                input_facets=_updated(earlier.input_facets, later.input_facets),
                output_facets=_updated(earlier.output_facets, later.output_facets),
            )
    return list(found.values())


def _updated(earlier: Facets, later: Facets) -> Facets:
    return replace(earlier, **{key: facet for key, facet in asdict(later).items() if facet is not None})
