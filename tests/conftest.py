import pytest

from tests.support.broker import PROGRAMS, Broker
from tests.support.requirements import require


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One real Kafka for all tests. A test that stops it must start it again."""
    for program, what_to_install in {**PROGRAMS, "openssl": "OpenSSL (openssl)"}.items():
        require(program, what_to_install)
    with Broker(tmp_path_factory.mktemp("kafka"), secure=True) as running:
        yield running
