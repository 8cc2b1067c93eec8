import gc
import os
import signal
from pathlib import Path
from uuid import uuid4

import pytest
import structlog
from hypothesis import HealthCheck, settings

from tests.servers import mongo_replica_set, nats_cluster
from tests.servers.kubernetes import control_plane
from tests.servers.nomad import nomad_cluster
from tests.servers.programs import kubernetes_programs, required
from tests.servers.slurm import slurm_cluster, slurm_files
from tests.sites import Federation

CHECKOUT = Path(__file__).resolve().parents[1]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

gc.set_threshold(20_000, 10, 200)  # as in the service: a full collection walks all that pytest has imported

# Otherwise numpy starts threads that spin, in each of the hundreds of programs that the tests run.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

# A shell's background job ignores Ctrl-C, and would pass that on to the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def default_logging():
    """A command that runs in the tests' process sets the level for all of it."""
    yield
    structlog.reset_defaults()


@pytest.fixture(autouse=True)
def no_stored_sign_in(tmp_path_factory):
    """Tests neither read nor change the sign-ins of whoever runs them."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.getbasetemp() / "state" / uuid4().hex)
    os.environ.pop("SCHEDULER_PROJECT", None)


@pytest.fixture(scope="session")
def mongo():
    with mongo_replica_set() as servers:
        yield servers


@pytest.fixture(scope="session")
def nats_server():
    with nats_cluster() as servers:
        yield servers


@pytest.fixture(scope="session")
def slurm_server():
    files = required(slurm_files)
    with slurm_cluster(files) as server:
        yield server


@pytest.fixture
def slurm(slurm_server, monkeypatch):
    """An idle cluster, whose commands are on PATH for the test and for all that it starts."""
    slurm_server.reset()
    for name, value in slurm_server.env.items():
        monkeypatch.setenv(name, value)
    return slurm_server


@pytest.fixture(scope="session")
def nomad_servers():
    with nomad_cluster() as servers:
        yield servers


@pytest.fixture(scope="session")
def kubernetes_server():
    required(kubernetes_programs)
    with control_plane() as server:
        yield server


@pytest.fixture
def kubernetes(kubernetes_server):
    """A cluster with no nodes, pods or bookings."""
    kubernetes_server.clear()
    return kubernetes_server


@pytest.fixture
def mongo_url(mongo):
    return mongo.fresh_url()


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


@pytest.fixture
def shared_data():
    """The folder that holds data/ and cases/."""
    folder = (CHECKOUT / os.environ.get("SCHEDULER_TEST_DATA", "../shared")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no test data at {folder}: set SCHEDULER_TEST_DATA")
    return folder


@pytest.fixture
async def federation(tmp_path):
    federation = Federation(tmp_path)
    yield federation
    await federation.close()


@pytest.fixture
async def lyon(federation):
    return await federation.site("lyon")


@pytest.fixture
async def paris(federation):
    return await federation.site("paris")


@pytest.fixture
async def nice(federation):
    return await federation.site("nice")
