import pytest

from tests.backends.kubernetes.users import GRANTS


@pytest.fixture
async def lyon(federation, kubernetes):
    """A peer that offers the cluster's two nodes, and has only the role of deploy/kubernetes-backend."""
    for name in ("n1", "n2"):
        kubernetes.add_node(name, gpu=4)
    site = await federation.site("lyon", **kubernetes.settings)
    backend = {"kind": "kubernetes", "grants": GRANTS}
    await site.offer(instances=["n1", "n2"], cpu=8, memory="16Gi", gpu=4, pack=True, backend=backend)
    await federation.work()
    return site
