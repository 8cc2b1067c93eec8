import pytest

from tests.faults.mishaps import CAN_FILL_DISK
from tests.faults.trial import run_trial


@pytest.mark.timeout(300)
def test_the_promises_hold_through_real_faults(tmp_path):
    report = run_trial(tmp_path, seconds=20, seed=1)

    assert not report.failures, str(report)
    assert len(report.faults) == 6 + CAN_FILL_DISK
