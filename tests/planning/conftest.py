import pytest

from scheduler_svc.planning import skyline


@pytest.fixture(scope="module", params=[(2, 0), (8, 2), (512, 48)], ids=["numpy", "mixed", "loops"])
def block_sizes(request):
    """Small cases then span many blocks, and take the paths that large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(skyline, "BLOCK", request.param[0])
        patch.setattr(skyline, "FEW", request.param[1])
        patch.setattr(skyline, "REMEMBERED", 3)
        yield
