import pytest

from tests.support.analysis import no_workers  # noqa: F401


@pytest.fixture(autouse=True)
def _quick(request):
    request.getfixturevalue("no_workers")
