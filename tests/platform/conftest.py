import pytest

from tests.platform.live import Ward, empty_database


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    with empty_database(request.param, tmp_path) as made:
        yield made


@pytest.fixture
def ward(address):
    made = Ward(address)
    with made.database:
        yield made
