import sys

from tests.servers.programs import Missing, mongod, nats_server

try:
    print(nats_server(), mongod(), sep="\n")
except Missing as error:
    sys.exit(str(error))
