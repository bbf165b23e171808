import os
import uuid
from pathlib import Path
from unittest.mock import Mock, patch

import certifi
import pytest
from django.db import connection, transaction
from hypothesis import HealthCheck, settings

from diagnostics.storage.partitions import partition_tables
from tests.installation import Installation, Terminal
from tests.organisation import Organisation
from tests.servers import pgbouncer

pytest_plugins = ["tests.running"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pooler():
    """With HOLACACHE_TEST_SCALED_OUT, the tables are partitioned, and are reached through this PgBouncer."""
    if not os.environ.get("HOLACACHE_TEST_SCALED_OUT"):
        yield None
        return
    with pgbouncer() as running:
        yield running


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker, pooler):
    if pooler is None:
        yield
        return
    with django_db_blocker.unblock():
        partition_tables(4)
        connection.close()
    with patch.dict(connection.settings_dict, PORT=pooler.port):
        yield
    # Its connections would keep the database from being dropped.
    pooler.stop()


@pytest.fixture(scope="class")
def class_db(django_db_setup, django_db_blocker):
    """For rows that a class's tests share. Mark the class `django_db`, so that each test's changes are rolled back."""
    with django_db_blocker.unblock(), transaction.atomic():
        yield
        transaction.set_rollback(True)


@pytest.fixture
def acme(db):
    return Organisation("acme")


@pytest.fixture
def stranger(db):
    """Another tenant, whose workspace has the same slug as acme's."""
    return Organisation("stranger")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("HOLACACHE_TEST_DATA")
    if not folder:
        pytest.skip("HOLACACHE_TEST_DATA does not name the folder of public test data")
    return Path(folder).absolute()


@pytest.fixture
def installation(tmp_path):
    """An empty home and database, with nothing running."""
    with Installation(tmp_path) as empty:
        yield empty


@pytest.fixture(scope="session")
def after_init(tmp_path_factory, pooler):
    """Only for copying, which saves each copy its migrations."""
    with Installation(tmp_path_factory.mktemp("after-init")) as original:
        original.init()
        if pooler:
            original.output("partition", "--partitions", 4)
        yield original


@pytest.fixture
def initialised(tmp_path, after_init, pooler):
    """An installation in which `init` has created the tenant acme, with nothing running."""
    with Installation(tmp_path, after_init) as copy:
        if pooler:
            copy.connect_through(pooler.port)
        yield copy


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, after_init):
    with Installation(tmp_path_factory.mktemp("shared-server"), after_init) as server:
        server.env["HOLACACHE_WEBHOOK_NETWORKS"] = "127.0.0.1"
        # Agents see a new policy within a second, and their leases outlast a clock that a test moves by hours.
        server.env |= {"HOLACACHE_POLL_SECONDS": "1", "HOLACACHE_LEASE_SECONDS": str(2 * 86400)}
        server.serve()
        yield server


@pytest.fixture
def live_tenant(tmp_path, shared_server):
    """A new tenant on a running server that other tests share. Its slug is `live_tenant.tenant`."""
    with Terminal(tmp_path, shared_server.env) as terminal:
        terminal.init(f"tenant-{uuid.uuid4().hex[:8]}")
        yield terminal


@pytest.fixture(scope="session", autouse=True)
def _no_name_resolves():
    """So that no test's webhook asks a real resolver."""
    with patch("diagnostics.alerts.webhooks.resolve", Mock(side_effect=OSError)):
        yield


@pytest.fixture(scope="session", autouse=True)
def _trust_one_authority(tmp_path_factory):
    """Each new HTTP client would parse every trusted certificate, though no test reaches a public host."""
    end = "-----END CERTIFICATE-----\n"
    first_certificate = Path(certifi.where()).read_text().partition(end)[0] + end
    bundle = tmp_path_factory.mktemp("trust") / "bundle.pem"
    bundle.write_text(first_certificate)
    os.environ["SSL_CERT_FILE"] = str(bundle)
