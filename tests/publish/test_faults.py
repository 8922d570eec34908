"""With 30% of requests failing and the publisher killed twice, each destination ends as after a clean publish."""

from tests.publish.site import SAMPLE_FLOWS, SAMPLE_TABLES, Site
from tests.publish.stand_ins.datahub import DataHub
from tests.publish.stand_ins.marquez import Marquez
from tests.publish.stand_ins.openmetadata import OpenMetadata
from tests.publish.stand_ins.server import Recorder


def destinations(site, start):
    servers = {"plain": start(Recorder), "marquez": start(Marquez), "hub": start(DataHub), "om": start(OpenMetadata)}
    for name, columns in SAMPLE_TABLES.items():
        servers["hub"].ingest(name, columns)
        servers["om"].ingest(name, columns)
    patient = {"retries": 30}
    site.configure(
        files={"kind": "files", "path": "events"},
        **{name: {"kind": "openlineage", "url": servers[name].url} | patient for name in ("plain", "marquez")},
        **{name: servers[name].settings() | patient for name in ("hub", "om")},
    )
    return servers


def state(site, servers):
    files = {file.name: file.read_bytes() for file in site.store.with_name("events").glob("*/*")}
    return {name: server.state() for name, server in servers.items()} | {"files": files}


def kill_after_write(site, server, number):
    """The write has taken effect, and its answer never arrives."""
    process, usual, writes = site.start_publishing(), server.after, len(server.writes())

    def after(request):
        if len(server.writes()) >= writes + number:
            process.kill()
            process.wait()
        return usual(request)

    server.after = after
    process.communicate(timeout=300)
    server.after = usual
    assert process.returncode < 0


def test_failing_requests_and_two_kills(tmp_path, start, harvested_sample):
    clean, rough = Site(tmp_path / "clean"), Site(tmp_path / "rough")
    for site in (clean, rough):
        site.copy(harvested_sample)
    expected = destinations(clean, start)
    clean.publish()
    servers = destinations(rough, start)
    for seed, server in enumerate(servers.values()):
        server.fail(0.3, seed)

    # Marquez must have enough left for the second kill, however the threads take turns.
    marquez, flaky = servers["marquez"], servers["marquez"].before
    marquez.before = lambda request: flaky(request) if len(marquez.events) < 60 else (503, {})
    kill_after_write(rough, servers["hub"], 1)
    marquez.before = flaky
    kill_after_write(rough, marquez, 40)
    assert "was killed" in rough.deliveries()["marquez"]["error"]
    rough.publish()
    assert state(rough, servers) == state(clean, expected)
    assert servers["hub"].columns() == servers["om"].columns() == SAMPLE_FLOWS

    for server in servers.values():
        server.recover()
    assert rough.publish().count("nothing new") == 5
    assert [server.requests for server in servers.values()] == [[]] * 4

    # All that was written is known to be ours, so all of it goes when it ends.
    rough.end_all_lineage()
    rough.publish()
    assert servers["hub"].tables() == servers["om"].tables() == servers["hub"].columns() == set()
