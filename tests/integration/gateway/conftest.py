import uuid

import pytest

from tests.support.deployment import Deployment
from tests.support.gateway import Gateway

ORIGIN = "https://app.example"


@pytest.fixture(scope="package")
def site(servers, tmp_path_factory):
    """Apart from the shared deployment: these tests change settings and claim anybody's tasks."""
    made = Deployment(servers, tmp_path_factory.mktemp("deployment"), partitions=3)
    try:
        options = {"cors_origins": ORIGIN, "task_capacity": 1000, "stall_seconds": 2}
        made.gateways = [Gateway(made, wait=False, **options) for _ in range(2)]
        made.start_all()
        with made.client() as made.hr:
            yield made
    finally:
        made.close()


@pytest.fixture(scope="package")
def gateway(site):
    return site.gateways[0].wait()


@pytest.fixture(scope="package")
def other_gateway(site):
    return site.gateways[1].wait()


@pytest.fixture
def hr(site):
    return site.hr.using(workspace=f"w{uuid.uuid4().hex[:10]}")


@pytest.fixture
def key(hr):
    return hr.keys.create(scopes=["read", "write", "work"], max_priority="critical")


@pytest.fixture
def api(gateway, key):
    return gateway.api(key)


@pytest.fixture(scope="package")
def operator_key(site):
    return site.hr.keys.create(scopes=["admin"], operator=True)


@pytest.fixture
def operator(gateway, operator_key):
    return gateway.api(operator_key)
