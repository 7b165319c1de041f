import pytest

from tests.export.runners import INITDB, postgres_server


@pytest.fixture(scope="session")
def postgres():
    if INITDB is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as connection:
        yield connection
