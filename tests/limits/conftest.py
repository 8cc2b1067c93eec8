import pytest
import structlog
from structlog.testing import capture_logs


@pytest.fixture
def failures():
    """Gives what has been logged as an error: an exception that no handler expected."""
    with capture_logs([structlog.processors.format_exc_info]) as lines:
        yield lambda: [line.get("exception", line) for line in lines if line["log_level"] == "error"]
