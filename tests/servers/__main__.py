import sys

from tests.servers.programs import Missing, mongod, nats_server, nomad

try:
    print(nats_server(), mongod(), nomad(), sep="\n")
except Missing as error:
    sys.exit(str(error))
