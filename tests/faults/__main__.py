import argparse
import signal
import sys
import tempfile
from pathlib import Path

from tests.faults.trial import run_trial

parser = argparse.ArgumentParser(
    prog="python -m tests.faults",
    description="Kill, pause and cut off servers on loopback and fill a disk, under load. Then audit.",
)
parser.add_argument("--seconds", type=int, default=120, help="how long to go on starting faults (120)")
parser.add_argument("--seed", type=int, default=1, help="chooses requests and faults, not their timing (1)")
parser.add_argument("--logs", type=Path, metavar="FOLDER", help="keep the peers' logs here")
options = parser.parse_args()
if options.seconds < 1:
    parser.error("--seconds must be at least 1")

# Leave by an exception, so that the servers are ended too.
signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

with tempfile.TemporaryDirectory(prefix="scheduler-faults-") as scratch:
    folder = (options.logs or Path(scratch)).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    report = run_trial(folder, options.seconds, options.seed)
print(report)
sys.exit(1 if report.failures else 0)
