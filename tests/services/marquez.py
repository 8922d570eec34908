"""A real Marquez on a Postgres of its own."""

import json
from contextlib import contextmanager, suppress

import httpx

from tests.services import java
from tests.services.fetch import jars
from tests.support import unavailable
from tests.support.postgres import free_port, running_postgres


@contextmanager
def running_marquez(folder):
    if not jars("marquez").exists():
        unavailable("Marquez", "make test-marquez")
    port, admin = free_port(), free_port()

    def is_ready(_):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{admin}/healthcheck").is_success

    with running_postgres() as postgres:
        connector = {"type": "http", "bindHost": "127.0.0.1"}
        settings = {
            "server": {
                "applicationConnectors": [connector | {"port": port, "httpCompliance": "RFC7230_LEGACY"}],
                "adminConnectors": [connector | {"port": admin}],
            },
            "db": {
                "driverClass": "org.postgresql.Driver",
                "url": f"jdbc:postgresql://127.0.0.1:{postgres.port}/postgres",
                "user": "postgres",
                "password": "unused",
            },
            "migrateOnStartup": True,
            "graphql": {"enabled": False},
            "search": {"enabled": False},
        }
        (folder / "marquez.yml").write_text(json.dumps(settings))
        with java.running("marquez", folder, "marquez.MarquezApp", "server", "marquez.yml", is_ready=is_ready):
            yield f"http://127.0.0.1:{port}"
