import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support.product import Harvester

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.postgres", "tests.support.s3"]


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """No test reads the developer's settings or cloud credentials, or asks a metadata service for any."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def harvester(tmp_path):
    return Harvester(tmp_path / "store")
