import sys

from tests.servers.chromium import chromium
from tests.servers.programs import Missing, mongod, nats_server, nomad

try:
    print(nats_server(), mongod(), nomad(), chromium(), sep="\n")
except Missing as error:
    sys.exit(str(error))
