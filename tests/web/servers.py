"""The product's server: as a process on loopback, or as an application that opens no socket."""

import re
import subprocess
import sys
from contextlib import contextmanager

from fastapi.testclient import TestClient

from harvester.settings import Settings
from harvester.web.server import application


@contextmanager
def serving(harvester, *options):
    """Gives the process, with its `url`."""
    command = [sys.executable, "-m", "harvester", "serve", "--port", "0", *map(str, (*harvester.options, *options))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            found = re.search(r"http://127\.0\.0\.1:\d+", said)
            assert found, said + process.stderr.read()
            process.url = found[0]
            yield process
        finally:
            process.terminate()
            assert "Traceback" not in process.stderr.read()


def client_of(harvester, **sections):
    settings = Settings.model_validate({"store": {"path": str(harvester.store)}} | sections)
    return TestClient(application(settings), base_url="http://localhost:8080")
